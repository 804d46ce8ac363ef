import type { EnumRef } from '@pothos/core';
import { type BerthTypes, builder } from './builder.ts';

/** Adds an enum whose values equal their names. `descriptions` maps each value to its description. */
export function defineEnum<Value extends string>(
  name: string,
  description: string,
  descriptions: Record<Value, string>,
): EnumRef<BerthTypes, Value, Value> {
  const values = Object.entries<string>(descriptions).map(([value, description]) => [value, { value, description }]);
  return builder.enumType(name, { description, values: Object.fromEntries(values) }) as never;
}
