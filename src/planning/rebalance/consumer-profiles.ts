import type { ConsumerRecord } from '../../domain/consumer.ts';
import { sum } from '../../lib/numbers.ts';
import { getColumn } from '../../packing/solver/problem.ts';
import type { MoveSimulation } from '../moves/simulation.ts';
import { formatDemandKey, formatRequestKey } from '../stored-consumers.ts';

/** The properties of a consumer that the search reads repeatedly. */
interface ConsumerProfile {
  /** Its amount of each class of the capacity table. */
  readonly sizes: readonly number[];
  /** The mean over those classes of its fraction of an average host. */
  readonly size: number;
  /** Equal for consumers with the same request and sharing providers. */
  readonly shape: number;
  /** Equal for consumers of one shape that the same filters apply to. */
  readonly constraintClass: number;
}

export class ConsumerProfiles {
  readonly #simulation: MoveSimulation;
  readonly #meanCapacities: readonly number[];
  readonly #profilesById = new Map<string, ConsumerProfile>();
  readonly #internedKeys = new Map<string, number>();

  constructor(simulation: MoveSimulation) {
    this.#simulation = simulation;
    const { classes, capacities } = simulation.table;
    this.#meanCapacities = classes.map((_, dimension) => {
      const positive = getColumn(capacities, dimension, classes.length).filter((capacity) => capacity > 0);
      return sum(positive) / positive.length || 1;
    });
  }

  getProfile(consumer: ConsumerRecord): ConsumerProfile {
    return this.#profilesById.getOrInsertComputed(consumer.id, () => this.#createProfile(consumer));
  }

  #createProfile(consumer: ConsumerRecord): ConsumerProfile {
    const { id, serverGroup, allocations } = consumer;
    const { fleet } = this.#simulation;
    const sizes = this.#simulation.getSizes(consumer);
    const size = sum(sizes.map((amount, dimension) => amount / (this.#meanCapacities[dimension] as number)));
    const sharedAllocations = allocations.filter(({ providerId }) => fleet.trees.get(providerId)?.isSharing);
    const shape = this.#internKey([formatDemandKey(consumer), sharedAllocations]);
    // Each member of a server group is constrained by different peers.
    const constraintClass = this.#internKey([shape, formatRequestKey(fleet, consumer), serverGroup && id]);
    return { sizes, size: size / sizes.length, shape, constraintClass };
  }

  #internKey(parts: readonly unknown[]): number {
    return this.#internedKeys.getOrInsert(JSON.stringify(parts), this.#internedKeys.size);
  }
}
