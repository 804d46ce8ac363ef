import type { Host, Provider } from '../fleet/provider.ts';
import type { ProviderIndex } from '../fleet/provider-index.ts';
import type { UsageModel } from '../fleet/usage-overlay.ts';
import type { Requirement } from './shapes.ts';

/** By class, what some providers have available: in total, and on the provider that has most. */
export type Availability = ReadonlyMap<string, { readonly total: number; readonly largestPart: number }>;

/** The current usage, without promises. */
export const PHYSICAL_USAGE: UsageModel = { getUsed: (_provider, _class, used) => used, getPromised: () => 0 };

/** What `model` leaves of one inventory. It is negative if the inventory is overcommitted. */
export function getAvailable(provider: Provider, resourceClass: string, model: UsageModel): number {
  const inventory = provider.inventories.get(resourceClass);
  if (!inventory) return 0;
  const promised = model.getPromised?.(provider, resourceClass) ?? inventory.promised;
  return inventory.capacity - model.getUsed(provider, resourceClass, inventory.used) - promised;
}

export function sumAvailability(providers: readonly Provider[], model: UsageModel): Availability {
  const availability = new Map<string, { total: number; largestPart: number }>();
  for (const provider of providers) {
    for (const resourceClass of provider.inventories.keys()) {
      const available = getAvailable(provider, resourceClass, model);
      if (available <= 0) continue;
      const sum = availability.getOrInsertComputed(resourceClass, () => ({ total: 0, largestPart: 0 }));
      sum.total += available;
      sum.largestPart = Math.max(sum.largestPart, available);
    }
  }
  return availability;
}

/** The availability of `host` together with its sharing providers. */
export function getHostAvailability(trees: ProviderIndex, host: Host, model: UsageModel): Availability {
  return sumAvailability(trees.getReachableProviders(host), model);
}

/** An upper bound on how many times `requirements` fit. */
export function countCopies(availability: Availability, requirements: readonly Requirement[]): number {
  let copies = Infinity;
  for (const { resourceClass, amount, largestPart } of requirements) {
    const available = availability.get(resourceClass);
    if (!available || available.total < amount || available.largestPart < largestPart) return 0;
    copies = Math.min(copies, Math.floor(available.total / amount));
  }
  return copies;
}
