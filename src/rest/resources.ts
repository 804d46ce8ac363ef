import { STANDARD_NAMES } from '../domain/names.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import type { Amounts } from './schemas.ts';

const CLASS_RANKS = new Map(Array.from(STANDARD_NAMES.resourceClass, (name, rank) => [name, rank]));

/** Placement lists the standard classes in the order of their definition, and then the custom ones. */
export function compareClasses(a: string, b: string): number {
  return (CLASS_RANKS.get(a) ?? CLASS_RANKS.size) - (CLASS_RANKS.get(b) ?? CLASS_RANKS.size);
}

export function keyByClass<Item extends { readonly resourceClass: string }, Value>(
  items: readonly Item[],
  formatItem: (item: Item) => Value,
): Record<string, Value> {
  const ordered = items.toSorted((a, b) => compareClasses(a.resourceClass, b.resourceClass));
  return Object.fromEntries(ordered.map((item) => [item.resourceClass, formatItem(item)]));
}

export function toAmounts(resources: readonly ResourceAmount[]): Amounts {
  return keyByClass(resources, ({ amount }) => amount);
}

export function fromAmounts(amounts: Amounts): ResourceAmount[] {
  return Object.entries(amounts).map(([resourceClass, amount]) => ({ resourceClass, amount }));
}
