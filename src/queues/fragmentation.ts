import type { Provider } from '../fleet/provider.ts';
import { addToCount, MultiMap } from '../lib/maps.ts';
import { sum } from '../lib/numbers.ts';
import { matchesGroupFilters } from '../search/eligibility.ts';
import type { Entry } from './entry.ts';
import { getAvailable } from './host-resources.ts';
import { HostSet } from './host-set.ts';
import type { ScanContext } from './queue-cursor.ts';
import { createBinding, createCurrentModel } from './usage-models.ts';

/**
 * For an entry that does not fit now: whether the providers that it may use have enough available in total, so that
 * only the distribution of that capacity blocks it. Hosts that a filter excludes do not count, nor promised capacity.
 */
export function isBlockedByFragmentation(context: ScanContext, entry: Entry): boolean {
  const { fleet, transaction, scheduler, eligibility } = context;
  // The members of a gang may exclude each other, whatever the capacity.
  if (entry.isGang && entry.shapes.some(({ request }) => request.hints.serverGroup !== null)) return false;
  const model = createCurrentModel(transaction, entry, createBinding(fleet, entry.item));
  const hasTotal = (providers: Iterable<Provider>, resourceClass: string, amount: number): boolean =>
    sum(Iterator.from(providers).map((provider) => Math.max(0, getAvailable(provider, resourceClass, model)))) >=
    amount;

  const totals = new Map<string, number>();
  const providersByClass = new MultiMap<string, Provider>();
  for (const [shape, members] of Map.groupBy(entry.members, (member) => member.shape)) {
    const selector = scheduler.createSelector(transaction, shape.request);
    const eligible = eligibility.getShapeHosts(context, shape);
    const hosts = eligible instanceof HostSet ? selector.filterHosts(eligible.hosts) : [];
    const reachable = [...new Set(hosts.flatMap((host) => fleet.trees.getReachableProviders(host)))];
    for (const { group, resources, names } of selector.compiledRequest.demands) {
      const matching = reachable.filter((provider) => !provider.isCordoned && matchesGroupFilters(provider, group));
      for (const { resourceClass, amount } of resources) {
        const providers = matching.filter(({ inventories }) => inventories.get(resourceClass)?.allows(amount));
        const total = amount * names.length * members.length;
        if (!hasTotal(providers, resourceClass, total)) return false;
        addToCount(totals, resourceClass, total);
        for (const provider of providers) providersByClass.add(resourceClass, provider);
      }
    }
  }
  return totals
    .entries()
    .every(([resourceClass, total]) => hasTotal(providersByClass.get(resourceClass), resourceClass, total));
}
