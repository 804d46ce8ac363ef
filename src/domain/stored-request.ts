import { type Allocation, type StoredHints, type StoredRequest, sumByProviderId } from './consumer.ts';
import type { Hints } from './hints.ts';
import type { PlacementRequest } from './request.ts';
import type { ResourceAmount } from './resources.ts';
import type { SetFilter } from './set-filter.ts';

/** Drops the fields that are null, undefined or empty lists. Returns undefined if none remains. */
function omitEmptyFields(fields: object): Record<string, unknown> | undefined {
  let result: Record<string, unknown> | undefined;
  for (const name in fields) {
    const value = fields[name as keyof object] as unknown;
    if (value == null || (Array.isArray(value) && value.length === 0)) continue;
    result ??= {};
    result[name] = value;
  }
  return result;
}

function formatSetFilter({ anyOf, forbidden }: SetFilter): object | undefined {
  if (anyOf.length + forbidden.length === 0) return undefined;
  return omitEmptyFields({
    required: anyOf.filter((names) => names.length === 1).flat(),
    forbidden,
    anyOf: anyOf.filter((names) => names.length > 1),
  });
}

/** The inverse of `requestInput`. */
export function formatRequest({ groups, rootTraits, ...constraints }: PlacementRequest): StoredRequest {
  return {
    groups: groups.map(
      (group) =>
        omitEmptyFields({
          ...group,
          name: group.name || null,
          count: group.count > 1 ? group.count : null,
          traits: formatSetFilter(group.traits),
          aggregates: formatSetFilter(group.aggregates),
        }) ?? {},
    ),
    ...omitEmptyFields({ ...constraints, rootTraits: formatSetFilter(rootTraits) }),
  };
}

/** The inverse of `applyHintDefaults`. */
export function formatHints(hints: Hints): StoredHints {
  return omitEmptyFields(hints.unresolved ?? hints) ?? {};
}

interface DerivedGroup {
  readonly name: string;
  readonly resources: readonly ResourceAmount[];
  count: number;
}

/**
 * A request for the amounts and groups of explicit `allocations`. A group cannot split a class over providers, so
 * `gpu0: PGPU 1, gpu1: PGPU 1` in the unnamed group becomes a named group with `count: 2`.
 */
export function deriveRequest(allocations: readonly Allocation[]): StoredRequest {
  const usedNames = new Set(allocations.map(({ group }) => group));
  const groups = new Map<string, DerivedGroup>();
  let suffix = 0;
  const addCopy = (originalName: string, resources: readonly ResourceAmount[]): void => {
    const amounts = resources.map(({ resourceClass, amount }) => `${resourceClass}:${amount}`).sort();
    groups.getOrInsertComputed(`${originalName}\0${amounts}`, () => {
      const isAvailable = originalName !== '' && !groups.values().some(({ name }) => name === originalName);
      let name = originalName;
      while (!isAvailable && usedNames.has(name)) name = `_${++suffix}`;
      usedNames.add(name);
      return { name, resources, count: 0 };
    }).count++;
  };

  for (const { group, resources } of allocations) if (group !== '' && resources.length > 0) addCopy(group, resources);
  const totals = sumByProviderId(allocations.filter(({ group }) => group === ''));
  const byClass = Map.groupBy(
    totals.flatMap(({ resources }) => resources),
    ({ resourceClass }) => resourceClass,
  );
  const unnamedResources: ResourceAmount[] = [];
  for (const { resources } of totals) {
    if (resources.some(({ resourceClass }) => byClass.get(resourceClass)?.length !== 1)) addCopy('', resources);
    else unnamedResources.push(...resources);
  }
  return { groups: [...(unnamedResources.length > 0 ? [{ resources: unnamedResources }] : []), ...groups.values()] };
}
