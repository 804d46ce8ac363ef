import { type CapabilityFilter, parseCapabilityNumber } from '../domain/capability.ts';
import type { PlacementRequest, RequestGroup } from '../domain/request.ts';
import { BASE_CLASSES, type ResourceAmount } from '../domain/resources.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import type { FleetStatistics } from '../policies/fleet-statistics.ts';
import { SearchBudget } from '../search/budget.ts';
import { CompiledRequest } from '../search/compiled-request.ts';
import { HostSearch } from '../search/host-search.ts';

// Each `describe` function names the closest miss of a constraint that every host failed. The text follows "at best,".

export function describeNearestAmount(
  providers: readonly Provider[],
  { resourceClass, amount }: ResourceAmount,
  isEmpty: boolean,
): string | undefined {
  const nearest = findMax(providers, ({ inventories }) => inventories.get(resourceClass)?.free ?? -Infinity);
  const inventory = nearest?.inventories.get(resourceClass);
  if (!nearest || !inventory) return undefined;
  const text = `"${nearest.name}" has ${inventory.free} ${isEmpty ? 'in total' : 'free'}`;
  if (inventory.free < amount) return text;
  return inventory.allows(amount)
    ? `${text}, but ${inventory.free - inventory.available} of that is set aside or reserved`
    : `${text}, but allocates it ${inventory.unitsDescription}`;
}

export function describeNearestValue(
  providers: readonly Provider[],
  { key, value }: CapabilityFilter,
): string | undefined {
  const providersWithKey = providers.filter(({ capabilities }) => capabilities.has(key));
  if (providersWithKey.length === 0) return `none has the capability ${key}`;
  if (typeof value !== 'number') return undefined;
  const nearest = findMax(
    providersWithKey,
    ({ capabilities }) => -Math.abs(parseCapabilityNumber(capabilities.get(key)) - value),
  );
  return nearest && `"${nearest.name}" has ${nearest.capabilities.get(key)}`;
}

/** How many copies would fit, and where, of the group in a `sameSubtree` set that has the most copies. */
export function describeMaxCopies(
  { fleet, request, options }: CompiledRequest,
  hosts: readonly Host[],
): string | undefined {
  const subtreeGroups = request.groups.filter(({ name }) => request.sameSubtree.some((names) => names.includes(name)));
  const largestGroup = findMax(subtreeGroups, ({ count }) => count) as RequestGroup;
  const compileWithCount = (count: number): CompiledRequest => {
    const groups = request.groups.map((group) => (group === largestGroup ? { ...group, count } : group));
    return new CompiledRequest(fleet, { ...request, groups }, options);
  };
  const budget = new SearchBudget();
  let copyCount = 0;
  let nextRequest = compileWithCount(1);
  let nearest: Host | undefined;
  for (const host of hosts) {
    while (copyCount + 1 < largestGroup.count && HostSearch.open(nextRequest, host, budget)?.next()) {
      nearest = host;
      nextRequest = compileWithCount(++copyCount + 1);
    }
  }
  if (!nearest || budget.isExhausted) return undefined;
  const { count, name } = largestGroup;
  return `"${nearest.root.name}" has room there for ${copyCount} of the ${count} copies of "${name}"`;
}

/**
 * If `request` asks one provider for more of a device class than any has, although a host has as much across several
 * providers, returns a sentence that shows how to ask for that. Otherwise returns the empty string.
 */
export function suggestGroupCount({ groups }: PlacementRequest, statistics: FleetStatistics): string {
  const deviceAmounts = groups
    .flatMap(({ resources, count }) => resources.map((resource) => ({ ...resource, count })))
    .filter(
      ({ resourceClass }) => !BASE_CLASSES.includes(resourceClass) && statistics.deviceClasses.has(resourceClass),
    );
  for (const { resourceClass, amount, count } of deviceAmounts) {
    const profiles = statistics.hardwareProfiles.flatMap(
      ({ classes }) => classes.find((classProfile) => classProfile.resourceClass === resourceClass) ?? [],
    );
    const profile = profiles.find(({ capacity }) => capacity >= amount * count);
    if (!profile || profiles.some(({ maxProviderCapacity }) => maxProviderCapacity >= amount)) continue;
    const unit = computeGcd(amount, profile.maxProviderCapacity);
    const resources = `[{ resourceClass: "${resourceClass}", amount: ${unit} }]`;
    const group = `{ name: "devices", count: ${(count * amount) / unit}, resources: ${resources} }`;
    return ` An amount comes from one provider, and none has ${amount} ${resourceClass}. For several, use the group ${group}.`;
  }
  return '';
}

function computeGcd(a: number, b: number): number {
  return b === 0 ? a : computeGcd(b, a % b);
}

export function findMax<Item>(items: readonly Item[], getValue: (item: Item) => number): Item | undefined {
  let max: { item: Item; value: number } | undefined;
  for (const item of items) {
    const value = getValue(item);
    if (value > (max?.value ?? -Infinity)) max = { item, value };
  }
  return max?.item;
}
