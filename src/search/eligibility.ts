import { type CapabilityFilter, matchesCapability } from '../domain/capability.ts';
import type { PlacementRequest, RequestGroup } from '../domain/request.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import { hasAny, matchesSetFilter } from '../domain/set-filter.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import type { Demand } from './compiled-request.ts';

// Predicates on a single provider. They run for every provider that a search visits,
// so they use plain loops and allocate nothing.

export function hasCapacityFor(provider: Provider, resources: readonly ResourceAmount[]): boolean {
  for (const { resourceClass, amount } of resources) {
    if (!provider.inventories.get(resourceClass)?.fits(amount)) return false;
  }
  return true;
}

export function hasCapabilities(provider: Provider, filters: readonly CapabilityFilter[]): boolean {
  for (const filter of filters) {
    if (!matchesCapability(provider.capabilities.get(filter.key), filter)) return false;
  }
  return true;
}

export function matchesRoot({ root }: Host, { rootTraits, rootCapabilities }: PlacementRequest): boolean {
  return matchesSetFilter(root.traits, rootTraits) && hasCapabilities(root, rootCapabilities);
}

export function canServe(provider: Provider, { group, resources, findRequiredHost }: Demand): boolean {
  if (findRequiredHost && findRequiredHost() !== provider.host) return false;
  // The filters go first, because providers share their sets, which are therefore in the CPU's cache.
  return matchesGroupFilters(provider, group) && hasCapacityFor(provider, resources);
}

/** The filters on traits, aggregates and capabilities that `group` applies to each of its providers. */
export function matchesGroupFilters(provider: Provider, group: RequestGroup): boolean {
  if (group.name === '') return canServeUnnamedGroup(provider, group);
  return (
    matchesSetFilter(provider.traits, group.traits) &&
    matchesSetFilter(provider.aggregates, group.aggregates) &&
    hasCapabilities(provider, group.capabilities)
  );
}

/** In the unnamed group a provider counts its root's aggregates as its own, and required traits may come from others. */
function canServeUnnamedGroup(provider: Provider, { traits, aggregates }: RequestGroup): boolean {
  const own = provider.aggregates;
  const inherited = provider.host.root.aggregates;
  for (const ids of aggregates.anyOf) if (!hasAny(own, ids) && !hasAny(inherited, ids)) return false;
  const { forbidden } = aggregates;
  return !hasAny(own, forbidden) && !hasAny(inherited, forbidden) && !hasAny(provider.traits, traits.forbidden);
}

/** Whether the unnamed group's providers, the first of `picks`, have its traits and capabilities between them. */
export function coversUnnamedGroup(
  picks: readonly Provider[],
  { resources, traits, capabilities }: RequestGroup,
): boolean {
  const count = resources.length;
  for (const names of traits.anyOf) {
    let slot = 0;
    while (slot < count && !hasAny((picks[slot] as Provider).traits, names)) slot++;
    if (slot === count) return false;
  }
  for (const filter of capabilities) {
    let slot = 0;
    while (slot < count && !matchesCapability((picks[slot] as Provider).capabilities.get(filter.key), filter)) slot++;
    if (slot === count) return false;
  }
  return true;
}

/** How many copies of `demand` fit on `provider`, given that it can serve one. */
export function countFittingCopies(provider: Provider, demand: Demand): number {
  let copies = demand.isolatedFrom.has(demand) ? 1 : Infinity;
  for (const { resourceClass, amount } of demand.resources) {
    copies = Math.min(copies, Math.floor((provider.inventories.get(resourceClass)?.maxAllocatable ?? 0) / amount));
  }
  return copies;
}

/** Whether `a` and `b` are sibling leaves that no request can distinguish, such as a host's idle GPUs. */
export function areInterchangeable(a: Provider, b: Provider): boolean {
  if (a.parent === null || a.parent !== b.parent || a.children.length + b.children.length > 0) return false;
  for (const [resourceClass, { used, promised }] of a.inventories) {
    const other = b.inventories.get(resourceClass);
    if (other?.used !== used || other.promised !== promised) return false;
  }
  return a.configurationKey === b.configurationKey;
}
