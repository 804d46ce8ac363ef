import { z } from 'zod';
import { DomainError } from './errors.ts';
import { asZodTransform, listInput, setInput, uuidInput, withDefault } from './input.ts';
import { symbolicNameInput } from './names.ts';

/** A condition on a provider's traits or aggregates. A required name is an `anyOf` list of one. */
export interface SetFilter {
  readonly anyOf: readonly (readonly string[])[];
  readonly forbidden: readonly string[];
}

export interface SetFilterInput {
  required?: readonly string[] | null | undefined;
  forbidden?: readonly string[] | null | undefined;
  anyOf?: readonly (readonly string[])[] | null | undefined;
}

export const NO_FILTER: SetFilter = { anyOf: [], forbidden: [] };

/** A substring of a query string is a V8 sliced string, which is slow to compare. A search compares it per provider. */
function flattenString(name: string): string {
  return Buffer.from(name, 'latin1').toString('latin1');
}

function setFilterInput(validName: z.ZodType<string, string>): z.ZodType<SetFilter, SetFilterInput> {
  const name = validName.transform(flattenString);
  const choices = setInput(name).refine((names) => names.length > 0, 'must not be empty');
  return z
    .object({
      required: withDefault(setInput(name), []),
      forbidden: withDefault(setInput(name), []),
      anyOf: withDefault(listInput(choices), []),
    })
    .transform(({ required, forbidden, anyOf }) => ({
      anyOf: [...required.map((item) => [item]), ...anyOf],
      forbidden,
    }));
}

/** The choices of which every name is forbidden. */
export function findUnsatisfiableChoices(filter: SetFilter): (readonly string[])[] {
  const forbidden = new Set(filter.forbidden);
  return filter.anyOf.filter((names) => names.every((name) => forbidden.has(name)));
}

function checkSatisfiable(filter: SetFilter): SetFilter {
  const [conflict] = findUnsatisfiableChoices(filter);
  if (conflict) throw new DomainError('INVALID', `${conflict.join(' or ')} is both required and forbidden`);
  return filter;
}

export const traitFilterInput = withDefault(
  setFilterInput(symbolicNameInput).transform(asZodTransform(checkSatisfiable)),
  NO_FILTER,
);
export const aggregateFilterInput = withDefault(setFilterInput(uuidInput), NO_FILTER);

const MAX_LINEAR_SCAN_LENGTH = 8;
const SETS_BY_LIST = new WeakMap<readonly string[], ReadonlySet<string>>();

/** A filter may list hundreds of aggregates where a provider is in two, so this iterates over the smaller collection. */
export function hasAny(set: ReadonlySet<string>, names: readonly string[]): boolean {
  if (names.length <= MAX_LINEAR_SCAN_LENGTH || names.length <= set.size) {
    for (const name of names) if (set.has(name)) return true;
    return false;
  }
  const lookup = SETS_BY_LIST.getOrInsertComputed(names, () => new Set(names));
  for (const name of set) if (lookup.has(name)) return true;
  return false;
}

export function matchesSetFilter(set: ReadonlySet<string>, { anyOf, forbidden }: SetFilter): boolean {
  for (const names of anyOf) if (!hasAny(set, names)) return false;
  return !hasAny(set, forbidden);
}

export function isEmptyFilter({ anyOf, forbidden }: SetFilter): boolean {
  return anyOf.length === 0 && forbidden.length === 0;
}
