import { LIMITS } from '../domain/limits.ts';
import type { PolicyRecord, WeigherChoice } from '../domain/policy.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { findNumaNode, getNumaNodes } from '../policies/devices.ts';
import { numaLocality } from '../policies/weighers/locality.ts';
import { createBudgetExceededError, SearchBudget } from '../search/budget.ts';
import { Candidate } from '../search/candidate.ts';
import type { CompiledRequest } from '../search/compiled-request.ts';
import { HostSearch, type HostSearchOptions } from '../search/host-search.ts';
import type { HostIndex, StateGroup, WeigherLookup } from './host-index.ts';
import { SharingProviderWatcher } from './sharing-provider-watcher.ts';
import type { WeigherSet } from './weigher-set.ts';

/** In place of a score: the request does not fit, or the search reached its limit before it could tell. */
export type Unscored = 'no fit' | 'undecided';

const SKIP_SYMMETRIC: HostSearchOptions = { skipSymmetric: true };
const MIN_CANDIDATES_PER_HOST = 8;
/** A request with more slots than this has proportionally fewer candidates compared. */
const TYPICAL_SLOT_COUNT = 16;
/** Up to this many state groups are scored in one step, without a warm-up. */
const MAX_COLD_GROUP_COUNT = 256;

const jsonKeys = new WeakMap<object, string>();

/** The JSON of `value`, which must be immutable. It is cached. */
export function getJsonKey(value: object): string {
  return jsonKeys.getOrInsertComputed(value, JSON.stringify);
}

/** The work that one host selection may still do. */
export class ScoringBudget extends SearchBudget {
  candidateCount: number = LIMITS.rankedInAll;
}

/** What a scorer needs from the cache that owns it. */
export interface ScorerDependencies {
  /** The policy whose weighers apply where no aggregate's do. Undefined for the default weighers and for overrides. */
  readonly basePolicy: PolicyRecord | undefined;
  readonly baseChoices: readonly WeigherChoice[];
  findPolicy: WeigherLookup['findPolicy'];
  createWeighers(choices: readonly WeigherChoice[]): WeigherSet;
  getIndex(): HostIndex;
  onScoreCached(): void;
}

/** Scores hosts for one request, for any consumer and hints. It caches each score by state group. */
export class RequestScorer implements WeigherLookup {
  readonly compiled: CompiledRequest;
  /** Whether the request names a tree, so that hosts in the same state may differ. */
  readonly hasInTree: boolean;
  #lastSelection = { scoredGroupCount: Infinity, feedPosition: -Infinity };
  readonly #amounts: readonly number[];
  /** By the JSON of the weighers, so that policies with equal weighers share a set. */
  readonly #weigherSets = new Map<string, WeigherSet>();
  readonly #scoresByGroupId = new Map<number, number | Unscored>();
  readonly #sharingProviders: SharingProviderWatcher;
  readonly #dependencies: ScorerDependencies;

  constructor(compiled: CompiledRequest, classes: readonly string[], dependencies: ScorerDependencies) {
    this.compiled = compiled;
    this.hasInTree = compiled.request.groups.some(({ inTree }) => inTree !== null);
    this.#amounts = classes.map((name) => compiled.totals.get(name) as number);
    this.#sharingProviders = new SharingProviderWatcher(compiled);
    this.#dependencies = dependencies;
  }

  get basePolicy(): PolicyRecord | undefined {
    return this.#dependencies.basePolicy;
  }

  findPolicy(host: Host): PolicyRecord | undefined {
    return this.#dependencies.findPolicy(host);
  }

  /** Without `aggregatePolicy`, returns the base weighers, which also choose among the winners of each policy. */
  getWeighers(aggregatePolicy?: PolicyRecord): WeigherSet {
    const choices = aggregatePolicy?.weighers ?? this.#dependencies.baseChoices;
    return this.#weigherSets.getOrInsertComputed(getJsonKey(choices), () => this.#dependencies.createWeighers(choices));
  }

  /** Returns the index once it and the cached scores are current, which takes several calls with `maxHostCount`. */
  refresh(maxHostCount?: number): HostIndex | undefined {
    const index = this.#dependencies.getIndex();
    if (!index.refresh(this, maxHostCount)) return undefined;
    if (this.#sharingProviders.consumeChange()) this.clearScores();
    return index;
  }

  /** Whether the next selection may have to score many hosts. */
  get needsWarmUp(): boolean {
    const { scoredGroupCount, feedPosition } = this.#lastSelection;
    const changeCount = this.compiled.fleet.hostChanges.position - feedPosition;
    return Math.min(scoredGroupCount, changeCount) > MAX_COLD_GROUP_COUNT;
  }

  recordSelection(scoredGroupCount: number): void {
    this.#lastSelection = { scoredGroupCount, feedPosition: this.compiled.fleet.hostChanges.position };
  }

  clearScores(): void {
    this.#scoresByGroupId.clear();
  }

  /** False if the totals alone show that the request does not fit. */
  mayFit({ freeAmounts }: StateGroup): boolean {
    const amounts = this.#amounts;
    for (let index = 0; index < amounts.length; index++) {
      if ((amounts[index] as number) > (freeAmounts[index] as number)) return false;
    }
    return true;
  }

  /** The score of the best candidate on `host`, a member of `group`. */
  getScore(group: StateGroup, host: Host, budget: ScoringBudget): number | Unscored {
    const cachedScore = this.#scoresByGroupId.get(group.id);
    if (cachedScore !== undefined) return cachedScore;
    budget.isExhausted = false;
    const score = this.findBestCandidate(host, budget)?.score ?? (budget.isExhausted ? 'undecided' : 'no fit');
    if (budget.steps < 0) throw createBudgetExceededError();
    if (this.hasInTree) return score;
    this.#sharingProviders.watch(host);
    this.#dependencies.onScoreCached();
    this.#scoresByGroupId.set(group.id, score);
    return score;
  }

  /** Searches `host` in its current state. `compiled` may be this scorer's request with pinned providers. */
  findBestCandidate(
    host: Host,
    budget: ScoringBudget,
    compiled = this.compiled,
  ): { candidate: Candidate; score: number } | undefined {
    const weighers = this.getWeighers(this.findPolicy(host));
    const maxCount =
      budget.candidateCount > 0
        ? LIMITS.rankedPerHost * Math.min(1, TYPICAL_SLOT_COUNT / compiled.slotCount)
        : MIN_CANDIDATES_PER_HOST;
    let best: { candidate: Candidate; score: number } | undefined;
    /** Returns whether it compared every candidate. */
    const compareCandidates = (options: HostSearchOptions): boolean => {
      const search = HostSearch.open(compiled, host, budget, options);
      for (let count = 0; count < maxCount; count++) {
        if (!search?.next()) return true;
        budget.candidateCount--;
        const candidate = Candidate.fromPicks(compiled, host, search.picks);
        const score = weighers.scoreCandidate(candidate);
        const isBetter =
          !best ||
          score > best.score ||
          (score === best.score && sumSharedFullness(candidate) < sumSharedFullness(best.candidate));
        if (isBetter) best = { candidate, score };
      }
      return false;
    };
    if (compareCandidates(SKIP_SYMMETRIC)) return best;
    // The candidates that lie within one NUMA node may all come after the first `maxCount`.
    if (weighers.candidateTerms.some(({ name }) => name === numaLocality.name)) {
      for (const node of getNumaNodes(host)) {
        const isLocal = (provider: Provider): boolean => (findNumaNode(provider) ?? node) === node;
        compareCandidates({ ...SKIP_SYMMETRIC, prefer: (providers) => providers.filter(isLocal) });
      }
    }
    return best;
  }
}

/** Weighers ignore the usage of sharing providers, so among equal candidates the one on the emptiest is taken. */
function sumSharedFullness({ host, totals }: Candidate): number {
  let fullness = 0;
  for (const { provider, resources } of totals) {
    if (provider.host === host) continue;
    for (const { resourceClass, amount } of resources) {
      const inventory = provider.inventories.get(resourceClass);
      if (inventory) fullness += (inventory.used + amount) / inventory.capacity;
    }
  }
  return fullness;
}
