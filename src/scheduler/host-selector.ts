import type { Allocation } from '../domain/consumer.ts';
import { withFieldPath } from '../domain/errors.ts';
import type { PolicyRecord, WeigherChoice } from '../domain/policy.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import { createTraitQuotaFilter } from '../fleet/accounts.ts';
import type { Claim } from '../fleet/admission.ts';
import { findHost, requireHost, requireServerGroup } from '../fleet/lookup.ts';
import type { Host } from '../fleet/provider.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { FleetStatistics } from '../policies/fleet-statistics.ts';
import { type EffectivePolicies, hasWeighers, type PolicyIndex } from '../policies/policy-index.ts';
import type { Registry } from '../policies/registry.ts';
import type { SchedulingContext } from '../policies/rules.ts';
import { requestsAnyClass } from '../policies/weighers/fullness.ts';
import { createBudgetExceededError } from '../search/budget.ts';
import type { Candidate } from '../search/candidate.ts';
import { type CompiledRequest, checkNames } from '../search/compiled-request.ts';
import { resolveConsumerHints } from './hints.ts';
import { createHintFilters, createPolicyFilters, type HostFilter } from './host-filters.ts';
import type { HostIndex } from './host-index.ts';
import { HostRanking, type RankingCriteria } from './host-ranking.ts';
import { pinCurrentProviders } from './in-place-resize.ts';
import { type RequestScorer, ScoringBudget } from './request-scorer.ts';
import type { ScorerCache } from './scorer-cache.ts';

/** Ranks hosts before any weigher: only those of the highest tier that fits compete, and -Infinity excludes a host. */
export type Tier = (host: Host) => number;

/** Of a larger tier, branch and bound over the index finds the best host sooner than a pass over the tier's hosts. */
const MAX_LISTED_HOSTS = 256;

type HostPredicate = (host: Host) => boolean;
type RankFunction = (index: HostIndex, accepts: HostPredicate) => Candidate | undefined;

export interface SelectorDependencies {
  readonly registry: Registry;
  readonly policies: PolicyIndex;
  readonly scorers: ScorerCache;
}

/**
 * Turns one scheduling request into a placement: filter, score, select, assign providers.
 * It follows changes of usage. Create another after a change to the policies or to a host that the hints name.
 */
export class HostSelector {
  readonly transaction: IndexTransaction;
  readonly context: SchedulingContext;
  readonly policies: EffectivePolicies;
  /** The host that the hint `host` names. */
  readonly pinnedHost: Host | undefined;
  /** The hosts that the consumer runs on already. */
  readonly currentHosts: readonly Host[];
  readonly #currentAllocations: readonly Allocation[];
  readonly #hintFilters: readonly HostFilter[];
  /** The filters of the policies that apply to every host. */
  readonly #policyFilters: readonly HostFilter[];
  readonly #filtersByPolicy = new Map<PolicyRecord, HostFilter[]>();
  readonly #dependencies: SelectorDependencies;
  readonly #weigherOverrides: readonly WeigherChoice[] | undefined;
  readonly #usesPlugin: boolean;
  readonly #schedulingRequest: SchedulingRequest;
  #scorer: RequestScorer | undefined;

  constructor(
    transaction: IndexTransaction,
    schedulingRequest: SchedulingRequest,
    dependencies: SelectorDependencies,
    weigherOverrides?: readonly WeigherChoice[],
  ) {
    const { fleet } = transaction;
    const { policies: policyIndex, registry } = dependencies;
    const { consumer, request } = schedulingRequest;
    const hints = resolveConsumerHints(transaction, schedulingRequest.hints);
    const storedConsumer = transaction.getConsumer(consumer.id);
    const groupName = hints.serverGroup ?? storedConsumer?.serverGroup;
    const serverGroup = groupName
      ? requireServerGroup(fleet, consumer.projectId, groupName, ['hints', 'serverGroup'])
      : undefined;
    withFieldPath(['request'], () => checkNames(fleet, request));

    this.transaction = transaction;
    this.#schedulingRequest = schedulingRequest;
    this.context = { fleet, consumer, request, hints, serverGroup };
    this.pinnedHost = hints.host === null ? undefined : requireHost(fleet, hints.host, ['hints', 'host']);
    this.policies = policyIndex.getEffectivePolicies(consumer.projectId, hints.serviceClass);
    this.currentHosts = fleet.getHosts(storedConsumer?.anchorIds ?? []);
    this.#currentAllocations = storedConsumer?.allocations ?? [];
    this.#dependencies = dependencies;
    this.#weigherOverrides = weigherOverrides;
    const applicablePolicies = policyIndex.getApplicablePolicies(this.policies, undefined);
    this.#usesPlugin = registry.namesPluginRule(applicablePolicies, policyIndex.aggregatePolicies, weigherOverrides);
    this.#hintFilters = createHintFilters(this.context, this.pinnedHost);
    this.#policyFilters = applicablePolicies.flatMap((policy) => this.#getFilters(policy));
  }

  // 1. Filter

  /** The first hint or filter that excludes `host`. For many hosts, prefer `filterHosts`. */
  findFailedFilter(host: Host): HostFilter | undefined {
    return findFailure(this.#hintFilters, host) ?? this.#findFailedPolicyFilter(host);
  }

  /** The hosts that pass every hint and filter, under one plugin timeout. */
  filterHosts(hosts: readonly Host[]): Host[] {
    return this.runGuarded(() => hosts.filter((host) => !this.findFailedFilter(host)));
  }

  /** Every filter in the order applied. Those of an aggregate's policy apply only to that aggregate's hosts. */
  get filters(): HostFilter[] {
    const aggregateFilters = this.#dependencies.policies.aggregatePolicies.flatMap((policy) =>
      this.#getFilters(policy),
    );
    return [...this.#hintFilters, ...this.#policyFilters, ...aggregateFilters];
  }

  #findFailedPolicyFilter(host: Host, onlyByAggregates = false): HostFilter | undefined {
    let failure = findFailure(this.#policyFilters, host, onlyByAggregates);
    for (const policy of this.#dependencies.policies.getHostPolicies(host)) {
      failure ??= findFailure(this.#getFilters(policy), host, onlyByAggregates);
    }
    return failure;
  }

  #getFilters(policy: PolicyRecord): HostFilter[] {
    return this.#filtersByPolicy.getOrInsertComputed(policy, () =>
      createPolicyFilters(policy, this.context, this.#dependencies.registry),
    );
  }

  // 2. Score

  get scorer(): RequestScorer {
    this.#scorer ??= this.#dependencies.scorers.getScorer(this.context.request, this.policies, this.#weigherOverrides);
    return this.#scorer;
  }

  get compiledRequest(): CompiledRequest {
    return this.scorer.compiled;
  }

  get statistics(): FleetStatistics {
    return this.#dependencies.scorers.statistics;
  }

  get requestsDevices(): boolean {
    return requestsAnyClass(this.context.request, this.statistics.deviceClasses);
  }

  /** Whether neither a policy's weighers nor soft hints rank the hosts. */
  get usesDefaultRanking(): boolean {
    const weighers = this.scorer.getWeighers();
    const hasPolicy =
      this.scorer.basePolicy !== undefined || this.#dependencies.policies.aggregatePolicies.some(hasWeighers);
    return !hasPolicy && weighers.createHostTerms(this.context).length === 0;
  }

  // 3. Select

  /**
   * The best candidate in the fleet. With `tier`, every host that has capacity is visited,
   * unless one fits whose tier is `maxTier`, an upper bound for the hosts that can fit.
   */
  selectBest(tier?: Tier, maxTier = Infinity): Candidate | undefined {
    if (!tier) return this.selectBestAmong(() => true);
    const { scorer } = this;
    const namedHosts = this.#getNamedHosts();
    const rankTiers: RankFunction = (index, accepts) => {
      let minTier = maxTier;
      function* listTiers(): Generator<readonly Host[] | 'all'> {
        if (maxTier < Infinity) yield namedHosts ?? 'all';
        const hostsByTier = Map.groupBy(namedHosts ?? index.findHosts((group) => scorer.mayFit(group)), tier as Tier);
        for (const [value, hosts] of [...hostsByTier].sort(([a], [b]) => b - a)) {
          minTier = value;
          yield namedHosts || hosts.length <= MAX_LISTED_HOSTS ? hosts : 'all';
        }
      }
      return this.#rank(index, listTiers(), (host) => tier(host) >= minTier && accepts(host));
    };
    return this.#selectWithinQuota((host) => tier(host) > -Infinity, rankTiers);
  }

  /** The best candidate on the hosts for which `isIncluded` is true. It must not change the fleet. */
  selectBestAmong(isIncluded: HostPredicate): Candidate | undefined {
    return this.#selectWithinQuota(isIncluded, (index, accepts) =>
      this.#rank(index, [this.#getNamedHosts() ?? 'all'], accepts),
    );
  }

  /** A host that would exceed a quota by trait is selected only if no other fits. Admission then names the quota. */
  #selectWithinQuota(isIncluded: HostPredicate, rank: RankFunction): Candidate | undefined {
    const { fleet, consumer, request } = this.context;
    const isWithinQuota = createTraitQuotaFilter(fleet, consumer.projectId, request);
    const preferred = isWithinQuota && this.#select((host) => isIncluded(host) && isWithinQuota(host), rank);
    return preferred ?? this.#select(isIncluded, rank);
  }

  /** A consumer that can stay on its host does. */
  #select(isIncluded: HostPredicate, rank: RankFunction): Candidate | undefined {
    for (const host of this.pinnedHost ? [this.pinnedHost] : this.currentHosts) {
      const budget = new ScoringBudget();
      const candidate = isIncluded(host) && !this.findFailedFilter(host) && this.selectProviders(host, budget);
      if (candidate) return candidate;
      if (this.pinnedHost && budget.isExhausted) throw createBudgetExceededError();
    }
    const winner = this.pinnedHost ? undefined : rank(this.scorer.refresh() as HostIndex, isIncluded);
    // Even on another host, the consumer may reach the sharing provider that it has.
    return winner && this.#currentAllocations.length > 0 ? this.selectProviders(winner.host) : winner;
  }

  /** The only hosts that `inTree` or the hint `onlyHosts` leaves, if the request has either. */
  #getNamedHosts(): readonly Host[] | undefined {
    const { fleet, hints } = this.context;
    if (this.scorer.hasInTree) return this.compiledRequest.hosts;
    return hints.onlyHosts?.flatMap((idOrName) => findHost(fleet, idOrName) ?? []);
  }

  /** The winner of the first of `hostLists` that has one. */
  #rank(
    index: HostIndex,
    hostLists: Iterable<readonly Host[] | 'all'>,
    isIncluded: HostPredicate,
  ): Candidate | undefined {
    const criteria: RankingCriteria = {
      acceptsAggregates: (host) =>
        !findFailure(this.#hintFilters, host, true) && !this.#findFailedPolicyFilter(host, true),
      acceptsHost: (host) => isIncluded(host) && !findFailure(this.#hintFilters, host),
      acceptsLeader: (host) => !this.#findFailedPolicyFilter(host),
      createHostTerms: (weighers) => weighers.createHostTerms(this.context),
    };
    const ranking = new HostRanking(this.scorer, criteria);
    const winner = this.runGuarded(() => {
      for (const hosts of hostLists) {
        if (hosts === 'all') ranking.addIndex(index).next();
        else ranking.addHosts(index, hosts);
        const candidate = ranking.findWinner();
        if (candidate) return candidate;
      }
      return undefined;
    });
    this.scorer.recordSelection(ranking.scoredGroupCount);
    if (!winner && ranking.isUndecided) throw createBudgetExceededError();
    return winner;
  }

  // 4. Assign providers

  /** The best candidate on `host`, if it passes the filters and the request fits. */
  selectOnHost(host: Host): Candidate | undefined {
    return this.findFailedFilter(host) ? undefined : this.selectProviders(host);
  }

  /** The best candidate on `host`, ignoring the filters. A consumer keeps as many of its providers as it can. */
  selectProviders(host: Host, budget = new ScoringBudget()): Candidate | undefined {
    const { scorer } = this;
    return this.runGuarded(() => {
      const best = scorer.findBestCandidate(host, budget)?.candidate;
      if (!best || this.#currentAllocations.length === 0) return best;
      const pinnedRequest = pinCurrentProviders(scorer.compiled, host, this.#currentAllocations);
      return scorer.findBestCandidate(host, new ScoringBudget(), pinnedRequest)?.candidate ?? best;
    });
  }

  /** The argument for `admit`. */
  createClaim(
    { allocations }: Candidate,
    terms?: Pick<Claim, 'expiresAt' | 'queue' | 'grant' | 'runDeadline' | 'field'>,
  ): Claim {
    const { consumer, serverGroup } = this.context;
    return {
      consumer,
      allocations,
      schedulingRequest: this.#schedulingRequest,
      serverGroup: serverGroup?.name,
      ...terms,
    };
  }

  /** Runs `search` as if the consumer held nothing, so that a resize counts what it frees. */
  runWithoutConsumer<Result>(search: () => Result): Result {
    return this.transaction.runAndRollback(() => {
      this.transaction.remove('consumer', this.context.consumer.id);
      return search();
    });
  }

  /** Runs `work` under one timeout if a plugin's rule may apply. See `PluginGuard.runWithTimeout` for its limits. */
  runGuarded<Result>(work: () => Result): Result {
    if (!this.#usesPlugin) return work();
    // This fills the cache that the server group's filter and weigher read, which must not be left half built.
    const { fleet, serverGroup } = this.context;
    if (serverGroup) fleet.serverGroups.getOccupancy(serverGroup);
    return this.#dependencies.registry.pluginGuard.runWithTimeout(work);
  }
}

function findFailure(filters: readonly HostFilter[], host: Host, onlyByAggregates = false): HostFilter | undefined {
  for (const filter of filters) {
    if ((!onlyByAggregates || filter.dependsOn === 'aggregates') && !filter.passes(host)) return filter;
  }
  return undefined;
}
