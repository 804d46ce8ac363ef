import { type ConsumerRecord, formatTotalsKey } from '../../domain/consumer.ts';
import type { Host } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import type { HostState, HostStates } from './host-states.ts';
import type { MoveSequence } from './move-sequence.ts';

/** Sets of up to this size are enumerated, while a size has at most `MAX_SETS_ENUMERATED` of them. */
const MAX_ENUMERATED_SIZE = 3;
const MAX_SETS_ENUMERATED = 300;
const MAX_SETS_PER_HOST = 32;
export const DEFAULT_SIZE_WEIGHT = 6;

/** Consumers whose departure reduces the cost of `host`. */
export interface EvictionSet {
  readonly host: Host;
  readonly consumers: readonly ConsumerRecord[];
  readonly size: number;
  /** The reduction of the host's cost. */
  readonly gain: number;
}

/** Moves per unit of gain. Free capacity is as scarce as moves, so a whole host's size counts as `sizeWeight` moves. */
export function computePrice({ consumers, size, gain }: EvictionSet, sizeWeight = DEFAULT_SIZE_WEIGHT): number {
  return (consumers.length + sizeWeight * size) / gain;
}

/** Finds and caches the minimal eviction sets of each host. */
export class EvictionSetFinder {
  readonly #sequence: MoveSequence;
  readonly #states: HostStates;
  readonly #cache = new WeakMap<HostState, Map<Host, readonly EvictionSet[]>>();

  constructor(sequence: MoveSequence, states: HostStates) {
    this.#sequence = sequence;
    this.#states = states;
  }

  /** Cheapest first, for the state at the last `HostStates.refresh`. */
  getSets(host: Host): readonly EvictionSet[] {
    const setsByHost = this.#cache.getOrInsertComputed(this.#states.getState(host), () => new Map());
    return setsByHost.getOrInsertComputed(host, () => this.#findSets(host));
  }

  /** Whether `set` is one of the host's current sets. A host may reach the same state with other consumers. */
  isCurrent(set: EvictionSet): boolean {
    const { simulation } = this.#sequence;
    if (!this.getSets(set.host).includes(set)) return false;
    if (set.consumers.every((consumer) => simulation.getConsumer(consumer.id) === consumer)) return true;
    this.#cache.get(this.#states.getState(set.host))?.delete(set.host);
    return false;
  }

  #findSets(host: Host): EvictionSet[] {
    if (this.#states.getState(host).cost === this.#states.objective.minHostCost) return [];
    const consumers = this.#sequence.getEvictableConsumers(host);
    if (this.#computeGain(host, consumers) <= 0) return [];
    const smallSets = this.#enumerateSmallSets(host, consumers);
    const largeSets =
      smallSets.length > 0 ? [] : [consumers, consumers.toReversed()].map((order) => this.#reduceSet(host, order));
    const getSize = (consumer: ConsumerRecord): number => this.#sequence.profiles.getProfile(consumer).size;
    return [...smallSets, ...largeSets]
      .map((members) => ({
        host,
        consumers: members.toSorted((a, b) => getSize(b) - getSize(a)),
        size: sum(members.map(getSize)),
        gain: this.#computeGain(host, members),
      }))
      .sort((a, b) => computePrice(a) - computePrice(b))
      .slice(0, MAX_SETS_PER_HOST);
  }

  /** Breadth-first, so that only sets without a gain are extended. Interchangeable consumers are taken in order. */
  #enumerateSmallSets(host: Host, consumers: readonly ConsumerRecord[]): ConsumerRecord[][] {
    const classes = [
      ...Map.groupBy(
        consumers,
        (consumer) =>
          `${this.#sequence.profiles.getProfile(consumer).constraintClass} ${formatTotalsKey(consumer.allocations)}`,
      ).values(),
    ];
    const found: ConsumerRecord[][] = [];
    let frontier = [{ members: [] as ConsumerRecord[], classIndex: 0, takenCount: 0 }];
    for (let size = 1; size <= MAX_ENUMERATED_SIZE; size++) {
      const extended = frontier.flatMap(({ members, classIndex, takenCount }) =>
        classes.slice(classIndex).flatMap((equals, offset) => {
          const index = offset === 0 ? takenCount : 0;
          const added = equals[index];
          return added ? { members: [...members, added], classIndex: classIndex + offset, takenCount: index + 1 } : [];
        }),
      );
      if (size > 1 && extended.length > MAX_SETS_ENUMERATED) break;
      frontier = [];
      for (const node of extended) {
        if (found.some((set) => set.every((member) => node.members.includes(member)))) continue;
        if (this.#computeGain(host, node.members) > 0) found.push(node.members);
        else frontier.push(node);
      }
      if (frontier.length * classes.length > MAX_ENUMERATED_SIZE * MAX_SETS_ENUMERATED) break;
    }
    return found;
  }

  /** Starts from all `consumers`, and leaves out each in turn if the rest still have a gain. */
  #reduceSet(host: Host, consumers: readonly ConsumerRecord[]): readonly ConsumerRecord[] {
    return consumers.reduce((members, consumer) => {
      const rest = members.filter((member) => member !== consumer);
      return this.#computeGain(host, rest) > 0 ? rest : members;
    }, consumers);
  }

  #computeGain(host: Host, consumers: readonly ConsumerRecord[]): number {
    const { simulation, profiles } = this.#sequence;
    const { cost } = this.#states.getState(host);
    const totals = simulation.table.classes.map(() => 0);
    for (const consumer of consumers) {
      const { sizes } = profiles.getProfile(consumer);
      for (let dimension = 0; dimension < sizes.length; dimension++)
        (totals[dimension] as number) += sizes[dimension] as number;
    }
    if (this.#states.objective.estimateHostCost(host, totals, -1) >= cost) return 0;
    using overlay = simulation.transaction.openOverlay();
    for (const { allocations } of consumers) overlay.addAllocations(allocations, -1);
    return cost - this.#states.readState(host).cost;
  }
}
