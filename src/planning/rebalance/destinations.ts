import type { ConsumerRecord } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import type { Host } from '../../fleet/provider.ts';
import type { Effort } from '../../packing/effort.ts';
import type { HostSelector } from '../../scheduler/host-selector.ts';
import { SearchBudget } from '../../search/budget.ts';
import { Candidate } from '../../search/candidate.ts';
import { HostSearch } from '../../search/host-search.ts';
import type { HostState, HostStates } from './host-states.ts';
import type { MoveSequence } from './move-sequence.ts';

/** The destinations compared for one move, so that its cost does not grow with the fleet. */
const MAX_HOSTS_COMPARED = 128;
/** If the objective ranks hosts by their totals, only this many of the best need a search of their trees. */
const MAX_PRERANKED_HOSTS = 3;
const MAX_CANDIDATES_PER_HOST = 8;

/** How well a consumer fits on a host. */
interface Fit {
  /** The increase of the host's cost. */
  readonly loss: number;
  /** From 0 to 1: the mean free fraction of the inventories that it uses, after the move. */
  readonly slack: number;
}

interface RankedHost {
  readonly host: Host;
  readonly loss: number;
  readonly rank: number;
}

function compareRanks(a: RankedHost, b: RankedHost): number {
  return a.loss - b.loss || a.rank - b.rank;
}

export interface MoveOptions {
  /** The greatest increase of the destination's cost. */
  readonly maxLoss: number;
  /** The random error of a destination's rank, and the relative one of its loss, is at most this. */
  readonly noise: number;
  /** Ranks destinations without regard to their loss. */
  readonly ignoresLoss?: boolean;
  /** Among other hosts of equal loss these are last, because an arrival would make their own sets more expensive. */
  readonly avoidedHosts?: ReadonlySet<Host>;
  /** Restricts the destinations to other hosts for which it is true. */
  readonly isIncluded?: (host: Host) => boolean;
}

/** Moves consumers to the destinations where they increase the cost least. */
export class DestinationSelector {
  readonly #sequence: MoveSequence;
  readonly #states: HostStates;
  readonly #effort: Effort;
  /** By consumer shape. Null if it does not fit. */
  readonly #cache = new WeakMap<HostState, Map<number, Fit | null>>();

  constructor(sequence: MoveSequence, states: HostStates, effort: Effort) {
    this.#sequence = sequence;
    this.#states = states;
    this.#effort = effort;
  }

  /**
   * Returns false, unchanged, if `consumer` has no destination. `followers` leave its host next, so a move to other
   * providers of that host is judged by the usage without them.
   */
  moveConsumer(consumer: ConsumerRecord, followers: readonly ConsumerRecord[], options: MoveOptions): boolean {
    const { simulation } = this.#sequence;
    const selector = simulation.createSelector(consumer);
    if (selector instanceof DomainError) return false;
    for (const host of selector.runWithoutConsumer(() => this.#rankHosts(consumer, selector, followers, options))) {
      const candidates = this.#sequence.findCandidates(selector, host);
      const [best] = this.#runWithout([consumer, ...followers], () => this.#rankCandidates(host, candidates));
      if (best && best.loss <= options.maxLoss && simulation.moveConsumer(consumer.id, best.candidate)) return true;
    }
    return false;
  }

  #rankHosts(
    consumer: ConsumerRecord,
    selector: HostSelector,
    followers: readonly ConsumerRecord[],
    { maxLoss, noise, ignoresLoss, avoidedHosts, isIncluded }: MoveOptions,
  ): Host[] {
    const states = this.#states;
    const { objective } = states;
    const { hosts, profiles, simulation } = this.#sequence;
    const profile = profiles.getProfile(consumer);
    const { sizes, shape } = profile;
    const source = selector.currentHosts[0] as Host;
    const rankHost = (host: Host, { loss, slack }: Fit): RankedHost => {
      const error = noise && (noise * this.#effort.random(1024)) / 1024;
      return {
        host,
        loss: ignoresLoss ? 0 : loss * (1 + error),
        rank:
          (objective.rankDestination?.(host, sizes) ?? slack) +
          error +
          Number(host !== source && avoidedHosts?.has(host) === true),
      };
    };
    const ranked: RankedHost[] = [];
    const addHost = (host: Host, fit: Fit | null): void => {
      if (fit && fit.loss <= maxLoss && !selector.findFailedFilter(host)) ranked.push(rankHost(host, fit));
    };
    const getFit = (host: Host, state: HostState): Fit | null => {
      // A state does not tell which tree a host is, which `inTree` depends on.
      if (selector.scorer.hasInTree) return this.#computeFit(selector, host);
      return this.#cache
        .getOrInsertComputed(state, () => new Map())
        .getOrInsertComputed(shape, () => this.#computeFit(selector, host));
    };

    states.refresh();
    const maxCount = objective.rankDestination ? MAX_PRERANKED_HOSTS : MAX_HOSTS_COMPARED;
    const start = this.#effort.random(hosts.length);
    for (let offset = 0; offset < hosts.length && ranked.length < maxCount;) {
      const batch: RankedHost[] = [];
      for (; offset < hosts.length && batch.length < MAX_HOSTS_COMPARED; offset++) {
        const host = hosts[(start + offset) % hosts.length] as Host;
        if (host === source || !simulation.table.mayFit(profile, host) || isIncluded?.(host) === false) continue;
        const loss = objective.estimateHostCost(host, sizes, 1) - states.getState(host).cost;
        if (loss <= maxLoss) batch.push(rankHost(host, { loss, slack: 0 }));
      }
      for (const { host } of objective.rankDestination ? batch.sort(compareRanks) : batch) {
        if (ranked.length < maxCount) addHost(host, getFit(host, states.getState(host)));
      }
    }
    if (simulation.fleet.trees.getReachableProviders(source).length > 1 && !isIncluded) {
      addHost(
        source,
        this.#runWithout(followers, () => getFit(source, states.readState(source))),
      );
    }
    return ranked.sort(compareRanks).map(({ host }) => host);
  }

  #computeFit({ compiledRequest }: HostSelector, host: Host): Fit | null {
    const candidates: Candidate[] = [];
    const search = HostSearch.open(compiledRequest, host, new SearchBudget(), { skipSymmetric: true });
    while (candidates.length < MAX_CANDIDATES_PER_HOST && search?.next()) {
      candidates.push(Candidate.fromPicks(compiledRequest, host, search.picks));
    }
    const [best] = this.#rankCandidates(host, candidates);
    return best ? { loss: best.loss, slack: best.slack } : null;
  }

  /** Least loss first, then tightest fit. */
  #rankCandidates(host: Host, candidates: readonly Candidate[]): (Fit & { candidate: Candidate })[] {
    if (candidates.length === 0) return [];
    const states = this.#states;
    const { cost } = states.readState(host);
    const computeLoss = ({ allocations }: Candidate): number => {
      if (cost === states.objective.maxHostCost) return 0;
      using _overlay = this.#sequence.simulation.transaction.openOverlay().addAllocations(allocations);
      return states.readState(host).cost - cost;
    };
    return candidates
      .map((candidate) => ({ candidate, loss: computeLoss(candidate), slack: computeSlack(candidate) }))
      .sort((a, b) => a.loss - b.loss || a.slack - b.slack);
  }

  #runWithout<Result>(consumers: readonly ConsumerRecord[], work: () => Result): Result {
    using overlay = this.#sequence.simulation.transaction.openOverlay();
    for (const { allocations } of consumers) overlay.addAllocations(allocations, -1);
    return work();
  }
}

/** Sharing providers do not count, so that the scheduler's choice, which keeps the consumer's own, wins a tie. */
function computeSlack({ totals }: Candidate): number {
  let slack = 0;
  let inventoryCount = 0;
  for (const { provider, resources } of totals) {
    for (const { resourceClass, amount } of provider.isSharing ? [] : resources) {
      const { available = 0, capacity = 1 } = provider.inventories.get(resourceClass) ?? {};
      slack += (available - amount) / capacity;
      inventoryCount++;
    }
  }
  return inventoryCount && slack / inventoryCount;
}
