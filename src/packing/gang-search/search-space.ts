import type { ServerGroupRecord } from '../../domain/server-group.ts';
import type { Host } from '../../fleet/provider.ts';
import { SearchBudget } from '../../search/budget.ts';
import type { HostSearch } from '../../search/host-search.ts';
import type { Item } from '../item.ts';
import type { Trial } from '../trial.ts';
import { DemandBounds, groupByDomain } from './demand.ts';
import { STEP_COSTS, type StepBudget } from './step-budget.ts';

export type SearchOutcome = 'placed' | 'impossible' | 'budgetExhausted';

/** The hosts that some items may take, and the operations on them, each charged to a budget. */
export class SearchSpace {
  readonly trial: Trial;
  /** In order of preference. */
  readonly hosts: readonly Host[];
  readonly budget: StepBudget;
  /** For each affinity group, the hosts in domains that pass the counting bounds for its members. */
  readonly #hostsByGroup = new Map<ServerGroupRecord | undefined, ReadonlySet<Host>>();
  readonly #providerBudget = new SearchBudget();

  constructor(trial: Trial, items: readonly Item[], hosts: readonly Host[], budget: StepBudget) {
    this.trial = trial;
    this.hosts = hosts;
    this.budget = budget;
    for (const [group, members] of Map.groupBy(items, (item) => item.serverGroup)) {
      if (group?.policy !== 'AFFINITY' || members.length === 1 || budget.isExhausted) continue;
      const demand = new DemandBounds(trial, members);
      const domains = groupByDomain(trial.transaction.fleet, hosts, group.domain).filter((domain) =>
        demand.mayFitOn(domain),
      );
      this.#hostsByGroup.set(group, new Set(domains.flat()));
      budget.spend(hosts.length * STEP_COSTS.hostSearch);
    }
  }

  /** The outcome of a search that found no placement: a proof only if no budget cut it short. */
  get failureOutcome(): SearchOutcome {
    return this.budget.isExhausted || this.#providerBudget.isExhausted ? 'budgetExhausted' : 'impossible';
  }

  /** A quick necessary condition for `fits`. */
  mayFit(item: Item, host: Host): boolean {
    this.budget.spend(STEP_COSTS.tableLookup);
    return this.trial.room.mayFit(item, host) && (this.#hostsByGroup.get(item.serverGroup)?.has(host) ?? true);
  }

  fits(item: Item, host: Host): boolean {
    return this.mayFit(item, host) && (this.openSearch(item, host)?.next() ?? false);
  }

  openSearch(item: Item, host: Host): HostSearch | undefined {
    // A search checks each provider of the host against each request group.
    this.budget.spend(STEP_COSTS.hostSearch + (host.providers.length * item.order.request.groups.length) / 32);
    return this.trial.openSearch(item, host, this.#providerBudget);
  }

  place(...placement: Parameters<Trial['place']>): boolean {
    this.budget.spend(STEP_COSTS.placement);
    return this.trial.place(...placement);
  }
}
