import { LRUCache } from 'lru-cache';
import { LIMITS } from '../domain/limits.ts';
import type { WeigherChoice } from '../domain/policy.ts';
import type { PlacementRequest } from '../domain/request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { FleetStatistics } from '../policies/fleet-statistics.ts';
import { type EffectivePolicies, hasWeighers, type PolicyIndex } from '../policies/policy-index.ts';
import type { Registry } from '../policies/registry.ts';
import { DEFAULT_WEIGHERS } from '../policies/weighers/built-in.ts';
import { CompiledRequest } from '../search/compiled-request.ts';
import { HostIndex } from './host-index.ts';
import { getJsonKey, RequestScorer } from './request-scorer.ts';
import { WeigherSet } from './weigher-set.ts';

// Estimates, which keep each of the three caches within `LIMITS.rankingCacheBytes`.
const BYTES_PER_WEIGHER_SET = 2048;
const BYTES_PER_SCORE = 64;
const BYTES_PER_INDEXED_HOST = 256;
const MIN_INDEX_COUNT = 4;
const MAX_INDEX_COUNT = 64;

/** Everything that is computed from one version of the policies, aggregates and fleet statistics. */
interface Generation {
  readonly globalVersion: number;
  readonly statistics: FleetStatistics;
  readonly scorers: LRUCache<string, RequestScorer>;
  readonly indexes: LRUCache<string, HostIndex, readonly string[]>;
  scoreCount: number;
}

/** The scorers of recent requests, and the host indexes that they share. */
export class ScorerCache {
  #generation: Generation | undefined;
  readonly #fleet: Fleet;
  readonly #policyIndex: PolicyIndex;
  readonly #registry: Registry;

  constructor(fleet: Fleet, policyIndex: PolicyIndex, registry: Registry) {
    this.#fleet = fleet;
    this.#policyIndex = policyIndex;
    this.#registry = registry;
  }

  get statistics(): FleetStatistics {
    return this.#getGeneration().statistics;
  }

  /** `overrides`, if given, replace the weighers of every policy. */
  getScorer(
    request: PlacementRequest,
    policies: EffectivePolicies,
    overrides?: readonly WeigherChoice[],
  ): RequestScorer {
    const generation = this.#getGeneration();
    const clientPolicy = overrides ? undefined : policies.clientPolicies.find(hasWeighers);
    const weighersKey = JSON.stringify(overrides ?? clientPolicy?.name ?? null);
    const key = weighersKey + getJsonKey(request);
    const cachedScorer = generation.scorers.get(key);
    if (cachedScorer) return cachedScorer;

    const compiled = new CompiledRequest(this.#fleet, request);
    const classes = [...compiled.totals.keys()].sort();
    const indexKey = `${weighersKey} ${classes}`;
    const context = { statistics: generation.statistics, request };
    const basePolicy = overrides ? undefined : (clientPolicy ?? policies.global.find(hasWeighers));
    const scorer = new RequestScorer(compiled, classes, {
      basePolicy,
      baseChoices: overrides ?? basePolicy?.weighers ?? DEFAULT_WEIGHERS,
      findPolicy: (host) =>
        overrides || clientPolicy ? undefined : this.#policyIndex.getHostPolicies(host).find(hasWeighers),
      createWeighers: (choices) => new WeigherSet(choices, context, this.#registry),
      getIndex: () => generation.indexes.memo(indexKey, { context: classes }),
      onScoreCached: () => generation.scoreCount++,
    });
    const size = BYTES_PER_WEIGHER_SET * (2 + this.#policyIndex.aggregatePolicies.length) + 8 * key.length;
    generation.scorers.set(key, scorer, { size });
    return scorer;
  }

  #getGeneration(): Generation {
    let generation = this.#generation;
    if (generation?.globalVersion !== this.#fleet.globalVersion) {
      generation = this.#createGeneration(new FleetStatistics(this.#fleet));
    } else if (generation.statistics.refresh()) {
      generation = this.#createGeneration(generation.statistics);
    } else if (generation.scoreCount * BYTES_PER_SCORE > LIMITS.rankingCacheBytes) {
      // Most of the scores belong to state groups that no longer exist.
      for (const scorer of generation.scorers.values()) scorer.clearScores();
      generation.scoreCount = 0;
    }
    this.#generation = generation;
    return generation;
  }

  #createGeneration(statistics: FleetStatistics): Generation {
    const maxSize = LIMITS.rankingCacheBytes;
    const fleet = this.#fleet;
    return {
      globalVersion: fleet.globalVersion,
      statistics,
      scorers: new LRUCache({ maxSize }),
      indexes: new LRUCache<string, HostIndex, readonly string[]>({
        max: MAX_INDEX_COUNT,
        maxSize,
        sizeCalculation: () => Math.min(1 + BYTES_PER_INDEXED_HOST * fleet.trees.slotCount, maxSize / MIN_INDEX_COUNT),
        memoMethod: (_key, _stale, { context }) => new HostIndex(fleet, context),
      }),
      scoreCount: 0,
    };
  }
}
