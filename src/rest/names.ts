import { compareText } from '../domain/input.ts';
import { type NameKind, STANDARD_NAMES } from '../domain/names.ts';
import type { Fleet } from '../fleet/fleet.ts';

/** The standard names, and then the custom ones from oldest to newest. */
export function listNames(fleet: Fleet, kind: NameKind): string[] {
  const custom = [...fleet.getTable(kind).values()].sort(
    (a, b) => a.updatedAt - b.updatedAt || compareText(a.name, b.name),
  );
  return [...STANDARD_NAMES[kind], ...custom.map(({ name }) => name)];
}

/** A provider's traits, in the order in which Placement shows them. */
export function sortStandardFirst(traits: readonly string[]): string[] {
  return traits.toSorted((a, b) => Number(STANDARD_NAMES.trait.has(b)) - Number(STANDARD_NAMES.trait.has(a)));
}
