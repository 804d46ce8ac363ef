import type { PlacementRequest } from '../domain/request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { InventoryUsage } from '../fleet/inventory-usage.ts';
import type { Host } from '../fleet/provider.ts';
import { ProviderAmounts } from '../fleet/usage-index.ts';
import { UsageOverlay } from '../fleet/usage-overlay.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import { createBudgetExceededError, SearchBudget } from './budget.ts';
import { Candidate } from './candidate.ts';
import { CompiledRequest, type Demand } from './compiled-request.ts';
import { countFittingCopies } from './eligibility.ts';
import { HostSearch, type HostSearchOptions } from './host-search.ts';

const MOST_AVAILABLE_FIRST: HostSearchOptions = {
  prefer: (options, demand) => {
    const unisolated = { ...demand, isolatedFrom: new Set<Demand>() };
    return options.toSorted((a, b) => countFittingCopies(b, unisolated) - countFittingCopies(a, unisolated) || 0);
  },
};

/**
 * How many more copies of `request` fit on enabled hosts, up to `maxCount`. It fills each host greedily, so that many
 * can be claimed; where groups compete for a host's devices, an optimal packing may fit a few more.
 */
export function computeHeadroom(fleet: Fleet, request: PlacementRequest, maxCount: number): Resumable<number> {
  const compiled = new CompiledRequest(fleet, request);
  return countCopies(compiled, compiled.hosts, maxCount);
}

/** The headroom of `hosts` alone. */
export function* countCopies(compiled: CompiledRequest, hosts: readonly Host[], maxCount: number): Resumable<number> {
  const budget = new SearchBudget();
  const sharedUsage = new ProviderAmounts();
  let count = 0;
  for (const host of hosts) {
    if (count < maxCount && host.isEnabled) count += countOnHost(compiled, host, maxCount - count, budget, sharedUsage);
    if (budget.isExhausted) throw createBudgetExceededError();
    yield;
  }
  return count;
}

/** Counts the copies that fit on `host`. `sharedUsage` is what earlier hosts took from sharing providers. */
function countOnHost(
  compiled: CompiledRequest,
  host: Host,
  maxCount: number,
  budget: SearchBudget,
  sharedUsage: ProviderAmounts,
): number {
  using overlay = new UsageOverlay(compiled.fleet);
  for (const sharingProvider of compiled.fleet.trees.getReachableProviders(host)) {
    if (!sharingProvider.isSharing) continue;
    for (const name of sharingProvider.inventories.keys())
      overlay.addAmount(sharingProvider, name, sharedUsage.get(sharingProvider.id, name));
  }
  let count = 0;
  while (count < maxCount) {
    const search = HostSearch.open(
      compiled,
      host,
      budget,
      host.providers.length > 1 ? MOST_AVAILABLE_FIRST : undefined,
    );
    if (!search?.next()) break;
    const candidate = Candidate.fromPicks(compiled, host, search.picks);
    const amounts = candidate.totals.flatMap(({ provider, resources }) =>
      resources.map(({ resourceClass, amount }) => ({
        inventoryUsage: provider.inventories.get(resourceClass) as InventoryUsage,
        amount,
      })),
    );
    const fits = Math.min(
      maxCount - count,
      ...amounts.map(({ inventoryUsage, amount }) => Math.floor(inventoryUsage.available / amount)),
    );
    // Exhausting one choice while others remain could strand them: three disks hold the most pairs in rotation.
    const copyCount = search.next() ? Math.ceil(fits / 2) : fits;
    for (const { provider, resources } of candidate.totals) {
      for (const { resourceClass, amount } of resources) overlay.addAmount(provider, resourceClass, amount * copyCount);
      if (provider.isSharing) sharedUsage.add([{ providerId: provider.id, resources }], copyCount);
    }
    count += copyCount;
  }
  return count;
}
