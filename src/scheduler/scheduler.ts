import { DomainError } from '../domain/errors.ts';
import type { WeigherChoice } from '../domain/policy.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import { PolicyIndex } from '../policies/policy-index.ts';
import type { Registry } from '../policies/registry.ts';
import { HostRanking, type RankingCriteria } from './host-ranking.ts';
import { HostSelector } from './host-selector.ts';
import { ScorerCache } from './scorer-cache.ts';

const HOSTS_PER_STEP = 64;
/** Starting the plugin timeout costs more than scoring one group. */
const GUARDED_GROUPS_PER_STEP = 32;

/** The state that host selection keeps for one fleet, across requests. */
export class Scheduler {
  readonly fleet: Fleet;
  readonly registry: Registry;
  readonly policies: PolicyIndex;
  readonly scorers: ScorerCache;

  constructor(fleet: Fleet, registry: Registry) {
    this.fleet = fleet;
    this.registry = registry;
    this.policies = new PolicyIndex(fleet);
    this.scorers = new ScorerCache(fleet, this.policies, registry);
  }

  /** `weighers`, if given, replace those of every policy. */
  createSelector(
    transaction: IndexTransaction,
    request: SchedulingRequest,
    weighers?: readonly WeigherChoice[],
  ): HostSelector {
    return new HostSelector(transaction, request, this, weighers);
  }

  /**
   * Indexes and scores hosts in short steps, so that the selection that follows finds most of its work cached.
   * A `DomainError` here may come from a stale index, so it is left for that selection to throw.
   */
  *warmUp({ request, consumer, hints }: SchedulingRequest): Resumable {
    try {
      const policies = this.policies.getEffectivePolicies(consumer.projectId, hints.serviceClass);
      const scorer = this.scorers.getScorer(request, policies);
      if (hints.host !== null || scorer.hasInTree) return;
      const criteria: RankingCriteria = {
        acceptsAggregates: (host) => hints.zone === null || this.fleet.isInZone(host, hints.zone),
        acceptsHost: () => true,
        acceptsLeader: () => true,
        createHostTerms: () => [],
      };
      const applicablePolicies = this.policies.getApplicablePolicies(policies, undefined);
      const usesPlugin = this.registry.namesPluginRule(applicablePolicies, this.policies.aggregatePolicies);
      let steps: Resumable | undefined;
      for (;;) {
        const index = scorer.refresh(HOSTS_PER_STEP);
        if (index) {
          if (!steps && !scorer.needsWarmUp) return;
          steps ??= new HostRanking(scorer, criteria).addIndex(index, true);
          if (this.#advance(steps, usesPlugin)) return;
        }
        yield;
      }
    } catch (error) {
      if (!(error instanceof DomainError)) throw error;
    }
  }

  /** Returns whether `steps` has finished. */
  #advance(steps: Resumable, usesPlugin: boolean): boolean {
    if (!usesPlugin) return steps.next().done === true;
    return this.registry.pluginGuard.runWithTimeout(() => {
      for (let count = 0; count < GUARDED_GROUPS_PER_STEP; count++) if (steps.next().done) return true;
      return false;
    });
  }
}
