import { z } from 'zod';
import { capabilityFiltersInput } from '../domain/capability.ts';
import { setInput, uuidInput, withDefault, withNullDefault } from '../domain/input.ts';
import { resourcesInput } from '../domain/resources.ts';
import { aggregateFilterInput, matchesSetFilter, traitFilterInput } from '../domain/set-filter.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { requireClasses, requireTraits } from '../fleet/lookup.ts';
import { compareBySerial, type Provider } from '../fleet/provider.ts';
import { countWhile } from '../lib/sorted-list.ts';
import { hasCapabilities, hasCapacityFor } from './eligibility.ts';

export const providerFilterInput = z.object({
  ids: withNullDefault(setInput(uuidInput)),
  name: withNullDefault(z.string()),
  nameContains: withNullDefault(z.string().toLowerCase()),
  rootsOnly: withDefault(z.boolean(), false),
  cordoned: withNullDefault(z.boolean()),
  inTree: withNullDefault(uuidInput),
  zone: withNullDefault(z.string()),
  traits: traitFilterInput,
  aggregates: aggregateFilterInput,
  capabilities: withDefault(capabilityFiltersInput, []),
  /** Amounts that must fit on the provider. */
  resources: withDefault(resourcesInput, []),
});
export type ProviderFilter = z.output<typeof providerFilterInput>;

/** The providers that match `filter`, in order of creation, whose serial is above `afterSerial`. */
export function* filterProviders(fleet: Fleet, filter: ProviderFilter, afterSerial = 0): Generator<Provider> {
  requireClasses(fleet, filter.resources, ['resources']);
  requireTraits(fleet, filter.traits, ['traits']);
  const { ids, name, nameContains, rootsOnly, cordoned, inTree, zone } = filter;
  const tree = inTree === null ? undefined : fleet.trees.get(inTree)?.host;
  const requestedIds = ids && new Set(ids);
  const providers = findIndexedProviders(fleet, filter);
  const firstIndex = countWhile(providers, ({ record }) => record.serial <= afterSerial);
  for (let index = firstIndex; index < providers.length; index++) {
    const provider = providers[index] as Provider;
    if (
      (requestedIds === null || requestedIds.has(provider.id)) &&
      (name === null || provider.name === name) &&
      (nameContains === null || provider.name.toLowerCase().includes(nameContains)) &&
      (!rootsOnly || provider.parent === null) &&
      (cordoned === null || provider.isCordoned === cordoned) &&
      (inTree === null || provider.host === tree) &&
      (zone === null || fleet.isInZone(provider.host, zone)) &&
      matchesSetFilter(provider.traits, filter.traits) &&
      matchesSetFilter(provider.aggregates, filter.aggregates) &&
      hasCapabilities(provider, filter.capabilities) &&
      hasCapacityFor(provider, filter.resources)
    ) {
      yield provider;
    }
  }
}

/** A superset of the matches, from the most selective index that applies. */
function findIndexedProviders(
  { trees }: Fleet,
  { ids, name, inTree, aggregates }: ProviderFilter,
): readonly Provider[] {
  if (name !== null) return trees.findByName(name);
  if (ids) return ids.flatMap((id) => trees.get(id) ?? []).sort(compareBySerial);
  if (inTree !== null) return trees.get(inTree)?.host.providers ?? [];
  const members = aggregates.anyOf[0]?.map((id) => trees.getAggregateMembers(id));
  const isSelective = members && members.reduce((count, { size }) => count + size, 0) < trees.size / 16;
  return isSelective ? [...new Set(members.flatMap((set) => [...set]))].sort(compareBySerial) : trees.providers;
}
