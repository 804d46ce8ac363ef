import type { ModelProvider } from './random.ts';

// The rules for candidates, by brute force: try every provider for every part, and keep what breaks no rule.

interface Part {
  group: any;
  resources: { resourceClass: string; amount: number }[];
}
export type Choice = (Part & { provider: ModelProvider })[];

export const getRoot = (provider: ModelProvider): ModelProvider =>
  provider.parent ? getRoot(provider.parent) : provider;
const isWithin = (low: ModelProvider | undefined, high: ModelProvider): boolean =>
  low !== undefined && (low === high || isWithin(low.parent, high));

export function getCapacity({ inventories }: ModelProvider, resourceClass: string): number {
  const inventory = inventories[resourceClass];
  return inventory ? (inventory.total - inventory.reserved) * inventory.allocationRatio : 0;
}

function fitsOnProvider(provider: ModelProvider, resourceClass: string, amount: number): boolean {
  const { minUnit, maxUnit, stepSize } = provider.inventories[resourceClass] ?? {};
  const hasCapacity = (provider.used[resourceClass] ?? 0) + amount <= getCapacity(provider, resourceClass);
  return hasCapacity && amount >= minUnit && amount <= maxUnit && amount % stepSize === 0;
}

function matchesFilter(names: string[], filter: any = {}): boolean {
  const hasName = (name: string) => names.includes(name);
  return (
    (filter.required ?? []).every(hasName) &&
    !filter.forbidden?.some(hasName) &&
    (filter.anyOf ?? []).every((any: string[]) => any.some(hasName))
  );
}

const matchesSpeed = (provider: ModelProvider, filters: any[]) =>
  filters.every(({ value }) => (provider.speed ?? 0) >= value);

export function sumByProvider(choice: Choice): Map<ModelProvider, Record<string, number>> {
  const totals = new Map<ModelProvider, Record<string, number>>();
  for (const { provider, resources } of choice) {
    for (const { resourceClass, amount } of resources) {
      const sums = totals.get(provider) ?? {};
      totals.set(provider, { ...sums, [resourceClass]: (sums[resourceClass] ?? 0) + amount });
    }
  }
  return totals;
}

function isValid(choice: Choice, request: any, providers: ModelProvider[]): boolean {
  const getProviders = (names: string[]) =>
    choice.filter(({ group }) => names.includes(group.name)).map((part) => part.provider);
  const named = request.groups.map((group: any) => group.name).filter(Boolean);
  const isGroupServed = (group: any) => {
    const serving = getProviders([group.name]);
    const tree = group.inTree && getRoot(providers.find(({ id }) => id === group.inTree)!);
    if (tree && serving.some((provider) => getRoot(provider) !== tree)) return false;
    if (group.name !== '') {
      return serving.every(
        (entry) =>
          matchesFilter(entry.traits, group.traits) &&
          matchesFilter(entry.aggregates, group.aggregates) &&
          matchesSpeed(entry, group.capabilities),
      );
    }
    return (
      matchesFilter(
        serving.flatMap((entry) => entry.traits),
        group.traits,
      ) &&
      serving.every((entry) => matchesFilter([...entry.aggregates, ...getRoot(entry).aggregates], group.aggregates)) &&
      serving.some((entry) => matchesSpeed(entry, group.capabilities))
    );
  };
  return (
    request.groups.every(isGroupServed) &&
    [...sumByProvider(choice)].every(([provider, sums]) =>
      Object.entries(sums).every(([name, sum]) => fitsOnProvider(provider, name, sum)),
    ) &&
    [...request.isolate, ...(request.groupPolicy === 'ISOLATE' ? [named] : [])]
      .map(getProviders)
      .every((set) => new Set(set).size === set.length) &&
    request.sameSubtree
      .map(getProviders)
      .every(
        (set: ModelProvider[]) => set.length === 0 || set.some((top) => set.every((entry) => isWithin(entry, top))),
      )
  );
}

/** Every valid choice that one tree anchors, with repeats. */
export function findChoices(root: ModelProvider, providers: ModelProvider[], request: any): Choice[] {
  if (!matchesFilter(root.traits, request.rootTraits) || !matchesSpeed(root, request.rootCapabilities)) return [];
  const tree = providers.filter((provider) => getRoot(provider) === root);
  const isLinked = ({ traits, aggregates }: ModelProvider) =>
    traits.includes('MISC_SHARES_VIA_AGGREGATE') &&
    tree.some((own) => own.aggregates.some((id) => aggregates.includes(id)));
  const reachable = providers.filter((provider) => tree.includes(provider) || isLinked(provider));
  const parts: Part[] = request.groups.flatMap((group: any) =>
    group.name === ''
      ? group.resources.map((resource: any) => ({ group, resources: [resource] }))
      : Array(group.count).fill({ group, resources: group.resources }),
  );
  let choices: Choice[] = [[]];
  for (const part of parts) {
    const eligible = reachable.filter((entry) =>
      part.resources.every(({ resourceClass, amount }) => fitsOnProvider(entry, resourceClass, amount)),
    );
    choices = choices.flatMap((choice) => eligible.map((provider) => [...choice, { ...part, provider }]));
  }
  return choices.filter((choice) => isValid(choice, request, providers));
}

/** Equal for candidates with equal mappings. `getCanonicalName` says which groups count as the same. */
export function formatMappingsKey(
  parts: { name: string; providerId: string; resources: Part['resources'] }[],
  getCanonicalName = (name: string) => name,
): string {
  return parts
    .flatMap(({ name, providerId, resources }) =>
      (resources.length > 0 ? resources : [undefined]).map(
        (entry) => `${getCanonicalName(name)}:${providerId.slice(-2)}:${entry?.resourceClass}=${entry?.amount}`,
      ),
    )
    .sort()
    .join(' ');
}

export function formatChoiceKey(choice: Choice, getCanonicalName?: (name: string) => string): string {
  return formatMappingsKey(
    choice.map(({ group, provider, resources }) => ({ name: group.name, providerId: provider.id, resources })),
    getCanonicalName,
  );
}
