import { z } from 'zod';
import { type Capability, capabilitiesInput } from './capability.ts';
import { setInput, textInput, uuidInput } from './input.ts';
import { type Inventory, inventoriesInput, sortInventories } from './inventory.ts';
import { symbolicNameInput } from './names.ts';

/** The fields of a provider that every claim on it updates. */
export interface ProviderVersion {
  readonly id: string;
  readonly generation: number;
  readonly updatedAt: number;
}

/** Its lists are sorted, by class, name, id and key, so that equal providers compare equal. */
export interface ProviderRecord extends ProviderVersion {
  /** Its index in the order of creation, which is the order of listings and of search. */
  readonly serial: number;
  readonly name: string;
  readonly parentId: string | null;
  readonly inventories: readonly Inventory[];
  readonly traits: readonly string[];
  readonly aggregates: readonly string[];
  readonly capabilities: readonly Capability[];
  /** While set, the usage of this provider and its descendants cannot increase. */
  readonly cordonReason: string | null;
  readonly createdAt: number;
}

export const providerNameInput = textInput(200);
export const cordonReasonInput = textInput(1000).nullish();

/** The contents of a provider. Each field that is given replaces the whole stored list. */
export const providerContentsInput = z.object({
  inventories: inventoriesInput.nullish(),
  traits: setInput(symbolicNameInput).nullish(),
  aggregates: setInput(uuidInput).nullish(),
  capabilities: capabilitiesInput.nullish(),
});

export type ProviderContents = {
  readonly [Field in keyof z.output<typeof providerContentsInput>]?: ProviderRecord[Field] | null | undefined;
};

/** Whether two records of one provider differ at most in `generation` and `updatedAt`. */
export function isEqualExceptVersion(a: ProviderRecord, b: ProviderRecord): boolean {
  return (
    a.name === b.name &&
    a.parentId === b.parentId &&
    a.cordonReason === b.cordonReason &&
    isEqualJson(a.capabilities, b.capabilities) &&
    isEqualJson(a.traits, b.traits) &&
    isEqualJson(a.aggregates, b.aggregates) &&
    isEqualJson(a.inventories, b.inventories)
  );
}

/** The lists of `record` after `contents` is applied. An unchanged list keeps its identity, which is quick to compare. */
export function mergeContents(
  record: ProviderRecord,
  contents: ProviderContents,
): Pick<ProviderRecord, keyof ProviderContents> {
  const merge = <List>(current: List, given: List | null | undefined): List =>
    !given || isEqualJson(current, given) ? current : given;
  const inventories = merge(record.inventories, contents.inventories);
  return {
    inventories:
      inventories === record.inventories ? inventories : merge(record.inventories, sortInventories(inventories)),
    traits: merge(record.traits, contents.traits),
    aggregates: merge(record.aggregates, contents.aggregates),
    capabilities: merge(record.capabilities, contents.capabilities),
  };
}

/** `isDeepStrictEqual` takes ten times as long, and one sync compares 40,000 lists. */
function isEqualJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) return false;
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => isEqualJson(item, b[index]));
  }
  for (const key in a) if (!isEqualJson(a[key as keyof object], b[key as keyof object])) return false;
  for (const key in b) if (!(key in a)) return false;
  return true;
}

/** Orders providers so that each comes after its parent. One whose parent is missing is omitted. */
export function sortParentsFirst<Node extends Pick<ProviderRecord, 'id' | 'parentId'>>(
  providers: Iterable<Node>,
): Node[] {
  const children = Map.groupBy(providers, ({ parentId }) => parentId);
  const ordered = children.get(null) ?? [];
  for (const { id } of ordered) {
    for (const child of children.get(id) ?? []) ordered.push(child);
  }
  return ordered;
}
