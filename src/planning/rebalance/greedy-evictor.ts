import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { Host } from '../../fleet/provider.ts';
import { countWhile } from '../../lib/sorted-list.ts';
import type { Effort } from '../../packing/effort.ts';
import { StepBudget } from '../../packing/gang-search/step-budget.ts';
import { Relocator } from '../moves/relocation.ts';
import { DestinationSelector, type MoveOptions } from './destinations.ts';
import { findDisplacements } from './displacement.ts';
import { computePrice, DEFAULT_SIZE_WEIGHT, type EvictionSet, type EvictionSetFinder } from './eviction-sets.ts';
import type { HostStates } from './host-states.ts';
import type { MoveSequence } from './move-sequence.ts';

/** A randomised pass ends after this many sets without destinations. */
const MAX_FAILURES = 64;
/** The relative noise on the price of a set, and the absolute noise on the rank of a destination. */
const PRICE_NOISE = 0.1;
const RANK_NOISE = 0.05;
/** A draw of noise above this skips some of a host's sets. */
const SKIP_THRESHOLD = 7 / 8;
/** The budget for one move of an affinity group, besides a few scans of the hosts. */
const GROUP_MOVE_STEPS = 400;
const MAX_DISPLACEMENTS_TRIED = 8;
const LIKELY_SOURCE_MARGIN = 2;

/** A host's next set to try. */
interface QueueEntry {
  readonly sets: readonly EvictionSet[];
  readonly index: number;
  readonly price: number;
}

/** The hosts of the cheapest sets in `queue` that `moveCount` moves suffice for, with a margin for blocked sets. */
function findLikelySources(queue: readonly QueueEntry[], moveCount: number): Set<Host> {
  const hosts = new Set<Host>();
  let remainingMoves = LIKELY_SOURCE_MARGIN * moveCount;
  for (const { sets, index } of queue.toReversed()) {
    const { host, consumers } = sets[index] as EvictionSet;
    remainingMoves -= consumers.length;
    if (remainingMoves < 0) break;
    hosts.add(host);
  }
  return hosts;
}

/** Extends a move sequence by eviction sets, whose consumers go where they increase no host's cost. */
export class GreedyEvictor {
  readonly #destinations: DestinationSelector;
  readonly #sequence: MoveSequence;
  readonly #states: HostStates;
  readonly #finder: EvictionSetFinder;
  readonly #effort: Effort;

  constructor(sequence: MoveSequence, states: HostStates, finder: EvictionSetFinder, effort: Effort) {
    this.#destinations = new DestinationSelector(sequence, states, effort);
    this.#sequence = sequence;
    this.#states = states;
    this.#finder = finder;
    this.#effort = effort;
  }

  /** Applies the sets of `hosts`, cheapest first, while moves remain. Returns those that had no destinations. `noise` is from 0, for a complete pass, to 1. */
  applyCheapestSets(hosts: readonly Host[], noise: number, meanSizeWeight = DEFAULT_SIZE_WEIGHT): EvictionSet[] {
    const effort = this.#effort;
    const sequence = this.#sequence;
    const drawNoise = (): number => (noise * effort.random(1024)) / 1024;
    const sizeWeight = meanSizeWeight * (1 - noise + 2 * drawNoise());
    const createEntry = (sets: readonly EvictionSet[], firstIndex: number): QueueEntry | undefined => {
      if (firstIndex >= sets.length) return undefined;
      const index = firstIndex + (drawNoise() > SKIP_THRESHOLD ? effort.random(sets.length - firstIndex) : 0);
      const price = computePrice(sets[index] as EvictionSet, sizeWeight);
      return { sets, index, price: price * (1 + PRICE_NOISE * drawNoise()) };
    };
    this.#states.refresh();
    const queue = hosts
      .map((host) => createEntry(this.#finder.getSets(host), 0))
      .filter((entry) => entry !== undefined)
      .sort((a, b) => b.price - a.price);

    const blockedSets: EvictionSet[] = [];
    const blockedClasses = new Set<number>();
    const getClass = (consumer: ConsumerRecord): number => sequence.profiles.getProfile(consumer).constraintClass;
    let { remainingMoves } = sequence;
    const avoidedHosts = findLikelySources(queue, remainingMoves);
    let remainingFailures = noise > 0 ? MAX_FAILURES : Infinity;
    while (queue.length > 0 && remainingMoves > 0 && remainingFailures > 0) {
      const { sets, index } = queue.pop() as QueueEntry;
      const set = sets[index] as EvictionSet;
      if (set.consumers.some((consumer) => blockedClasses.has(getClass(consumer)))) blockedSets.push(set);
      else if (set.consumers.length <= remainingMoves && this.#finder.isCurrent(set)) {
        if (effort.timeLeftMs() <= 0) break;
        const blocked = this.applySet(set, { noise: noise * RANK_NOISE, maxDisplaced: 0, avoidedHosts });
        // A later consumer may have failed only because an earlier one took its destination.
        if (blocked && blocked === set.consumers[0]) blockedClasses.add(getClass(blocked));
        if (blocked) remainingFailures--;
        if (blocked) blockedSets.push(set);
        else ({ remainingMoves } = sequence);
        this.#states.refresh();
      }
      const currentSets = this.#finder.getSets(set.host);
      const next = createEntry(currentSets, currentSets === sets ? index + 1 : 0);
      if (next)
        queue.splice(
          countWhile(queue, ({ price }) => price > next.price),
          0,
          next,
        );
    }
    return blockedSets;
  }

  /**
   * Moves all consumers of the set, each after displacing up to `maxDisplaced` others, if that reduces the total cost.
   * Otherwise it changes nothing, and returns the consumer at which it failed.
   */
  applySet(
    { consumers }: EvictionSet,
    { maxDisplaced, ...options }: Pick<MoveOptions, 'noise' | 'avoidedHosts'> & { readonly maxDisplaced: number },
  ): ConsumerRecord | undefined {
    const sequence = this.#sequence;
    const { simulation } = sequence;
    const savepoint = simulation.createSavepoint();
    const costBefore = this.#states.totalCost;
    // An earlier consumer may have displaced a later one, or taken it along in its affinity group.
    const isInPlace = (consumer: ConsumerRecord): boolean => simulation.getConsumer(consumer.id) === consumer;
    const evictConsumer = (consumer: ConsumerRecord, index: number): boolean => {
      const followers = consumers.slice(index + 1).filter(isInPlace);
      if (!isInPlace(consumer) || this.#destinations.moveConsumer(consumer, followers, { ...options, maxLoss: 0 }))
        return true;
      return (
        this.#moveWithGroup(consumer, this.#states.totalCost) ||
        (maxDisplaced > 0 && this.#displaceAndMove(consumer, maxDisplaced))
      );
    };
    const blocked = consumers.find((consumer, index) => !evictConsumer(consumer, index));
    if (!blocked && this.#states.totalCost < costBefore && sequence.remainingMoves >= 0) {
      sequence.addSavepoint();
      return undefined;
    }
    simulation.rollback(savepoint);
    return blocked ?? consumers.at(-1);
  }

  /**
   * Moves `consumers` even at a loss, and then applies the sets of the hosts at both ends, which may complete a swap or a
   * chain. The total cost may increase.
   */
  applyChain(consumers: readonly ConsumerRecord[], options: Omit<MoveOptions, 'maxLoss'>): void {
    const sequence = this.#sequence;
    const { simulation } = sequence;
    const stepCount = sequence.steps.length;
    for (const consumer of consumers) {
      if (sequence.remainingMoves <= 0 || simulation.getConsumer(consumer.id) !== consumer) continue;
      if (this.#destinations.moveConsumer(consumer, [], { ...options, maxLoss: Infinity })) continue;
      if (!this.#moveWithGroup(consumer, Infinity)) break;
    }
    const ends = sequence.steps
      .slice(stepCount)
      .flatMap((step) => [sequence.getHost(step, 'before'), sequence.getHost(step, 'after')]);
    this.applyCheapestSets([...new Set(ends)], options.noise);
  }

  /** Moves `consumer` to a host that up to `maxDisplaced` others leave first. Returns false, unchanged, if it cannot. */
  #displaceAndMove(consumer: ConsumerRecord, maxDisplaced: number): boolean {
    const { simulation } = this.#sequence;
    const source = simulation.getHost(consumer);
    const moveConsumer = (moved: ConsumerRecord, isIncluded: (host: Host) => boolean): boolean =>
      this.#destinations.moveConsumer(moved, [], { maxLoss: 0, noise: 0, isIncluded });
    return findDisplacements(this.#sequence, this.#states, consumer, this.#effort)
      .filter(({ consumers }) => consumers.length <= maxDisplaced)
      .slice(0, MAX_DISPLACEMENTS_TRIED)
      .some(({ host, consumers }) => {
        const savepoint = simulation.createSavepoint();
        const isMoved =
          consumers.every((other) => moveConsumer(other, (one) => one !== source)) &&
          moveConsumer(consumer, (one) => one === host);
        if (!isMoved) simulation.rollback(savepoint);
        return isMoved;
      });
  }

  /** Moves a member of an affinity group with the whole group, as a drain does, if the total cost is then at most `maxCost`. */
  #moveWithGroup(consumer: ConsumerRecord, maxCost: number): boolean {
    const sequence = this.#sequence;
    const { simulation } = sequence;
    if (simulation.getServerGroup(consumer)?.policy !== 'AFFINITY') return false;
    return new Relocator(simulation, new StepBudget(GROUP_MOVE_STEPS + simulation.table.hosts.length / 2))
      .relocate(consumer.id, 0)
      .some(() => sequence.isLastStepAllowed() && this.#states.totalCost <= maxCost);
  }
}
