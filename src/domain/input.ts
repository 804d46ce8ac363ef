import { z } from 'zod';
import { catchDomainError, DomainError, type FieldPath } from './errors.ts';
import { LIMITS } from './limits.ts';

const compiledSchemas = new WeakMap<z.ZodType, z.ZodType>();

/** Compiles `schema` on first use, so that startup does not pay for schemas that a process never needs. */
function parseCompiled<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
): z.ZodSafeParseResult<z.output<Schema>> {
  return (compiledSchemas.getOrInsertComputed(schema, z.compile) as Schema).safeParse(input);
}

/** Validates and normalizes `input`, or throws a `DomainError` that names the first invalid field, below `parentField`. */
export function parseInput<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  parentField: FieldPath = [],
): z.output<Schema> {
  const result = parseCompiled(schema, input);
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues as [z.core.$ZodIssue];
  const field = [...parentField, ...path].map(String);
  throw new DomainError('INVALID', field.length > 0 ? `${field.join('.')}: ${message}` : message, { field });
}

/** Adapts a function that throws `DomainError` to a Zod transform. */
export function asZodTransform<In, Out>(convert: (input: In) => Out): (input: In, context: z.RefinementCtx) => Out {
  return (input, context) => {
    const result = catchDomainError(() => convert(input));
    if (!(result instanceof DomainError)) return result;
    context.addIssue({ code: 'custom', message: result.message, path: [...result.field] });
    return z.NEVER;
  };
}

/** Text that PostgreSQL can store: no NUL and no unpaired surrogate. */
export function textInput(maxLength: number, minLength = 1): z.ZodString {
  return z
    .string()
    .regex(
      new RegExp(`^[^\\0\\p{Surrogate}]{${minLength},${maxLength}}$`, 'u'),
      `must be ${minLength} to ${maxLength} characters of valid text, without NUL`,
    );
}

export const labelInput = textInput(255);

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

export function isUuid(value: string): boolean {
  return UUID.test(value);
}

export const uuidInput = z.string().regex(UUID, 'must be a UUID').toLowerCase();

type Defaulted<Schema extends z.ZodType, Out> = z.ZodPipe<
  z.ZodOptional<z.ZodNullable<Schema>>,
  z.ZodTransform<Out, z.output<Schema> | null | undefined>
>;

/** Uses `fallback` for null as well as undefined, because GraphQL clients send both for an omitted field. */
export function withDefault<Schema extends z.ZodType>(
  schema: Schema,
  fallback: z.output<Schema>,
): Defaulted<Schema, z.output<Schema>> {
  return schema.nullish().transform((value) => value ?? fallback) as Defaulted<Schema, z.output<Schema>>;
}

export function withNullDefault<Schema extends z.ZodType>(schema: Schema): Defaulted<Schema, z.output<Schema> | null> {
  return schema.nullish().transform((value) => value ?? null) as Defaulted<Schema, z.output<Schema> | null>;
}

/** A bounded list. The length is checked first, and validation stops at the first invalid item. */
export function listInput<Item extends z.ZodType>(
  itemSchema: Item,
  maxLength: number = LIMITS.namesPerList,
): z.ZodType<z.output<Item>[], readonly z.input<Item>[]> {
  return z.custom<readonly z.input<Item>[]>(Array.isArray, 'must be a list').transform((list, context) => {
    if (list.length > maxLength) {
      context.addIssue({ code: 'custom', message: `has more than the limit of ${maxLength} items` });
      return z.NEVER;
    }
    const items: z.output<Item>[] = [];
    for (const item of list) {
      const result = parseCompiled(itemSchema, item);
      if (!result.success) {
        const [{ path, message }] = result.error.issues as [z.core.$ZodIssue];
        context.addIssue({ code: 'custom', message, path: [items.length, ...path] });
        return z.NEVER;
      }
      items.push(result.data);
    }
    return items;
  });
}

/** Whether a JSON value has at most `maxCount` nested values. The cost is bounded by `maxCount`. */
export function hasAtMostValues(json: unknown, maxCount: number): boolean {
  const values = [json];
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    const keys = Array.isArray(value) ? value.keys() : Object.keys(value);
    for (const key of keys) if (values.push((value as Record<string, unknown>)[key]) > maxCount) return false;
  }
  return true;
}

/** Rejects a list in which two items have the same key. */
export function requireDistinctBy<Item>(
  getKey: (item: Item) => string,
): (items: Item[], context: z.RefinementCtx) => void {
  return (items, context) => {
    const seen = new Set<string>();
    const index = items.findIndex((item) => seen.size === seen.add(getKey(item)).size);
    const duplicate = items[index];
    if (duplicate === undefined) return;
    context.addIssue({ code: 'custom', message: `"${getKey(duplicate)}" is given more than once`, path: [index] });
  };
}

/** A list that represents a set. The output is deduplicated and sorted. */
export function setInput(item: z.ZodType<string, string>): z.ZodType<string[], readonly string[]> {
  return listInput(item).transform((items) => [...new Set(items)].sort());
}

/** A list of keys and values, in which no key repeats. The output is sorted by key. */
export function keyValueListInput<Output, Input>(
  value: z.ZodType<Output, Input>,
  maxLength?: number,
): z.ZodType<{ key: string; value: Output }[], readonly { key: string; value: Input }[]> {
  return listInput(z.object({ key: labelInput, value }), maxLength)
    .superRefine(requireDistinctBy(({ key }) => key))
    .transform((entries) => entries.sort((a, b) => compareText(a.key, b.key)));
}

/** Orders by UTF-16 code units, which unlike a locale is the same on every server. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
