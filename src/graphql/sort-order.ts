import type { InputObjectRef } from '@pothos/core';
import { z } from 'zod';
import { compareText, labelInput } from '../domain/input.ts';
import { type BerthTypes, builder } from './builder.ts';
import { defineEnum } from './enums.ts';

/** A total order on a list. A cursor holds an item's key, so it stays valid when that item is deleted. */
export interface SortOrder<Node, Key = unknown> {
  readonly keySchema: z.ZodType<Key>;
  getKey(node: Node): Key;
  compare(a: Key, b: Key): number;
}

export interface OrderBy<Field extends string> {
  readonly field: Field;
  readonly direction?: 'ASC' | 'DESC' | null | undefined;
}

const OrderDirection = defineEnum('OrderDirection', 'The direction of a sort.', {
  ASC: 'Ascending.',
  DESC: 'Descending.',
});

/** Adds the types `NounOrderInput` and `NounOrderField`. `fields` maps each sort field to its description. */
export function defineOrderInput<Field extends string>(
  noun: string,
  fields: Record<Field, string>,
): InputObjectRef<BerthTypes, OrderBy<Field>> {
  const type = defineEnum<string>(`${noun}OrderField`, `A value by which to sort a list of \`${noun}\`.`, fields);
  return builder.inputType(`${noun}OrderInput`, {
    description: `The order of a list of \`${noun}\`.`,
    fields: (t) => ({
      field: t.field({ type, required: true, description: 'The value to sort by.' }),
      direction: t.field({ type: OrderDirection, defaultValue: 'ASC', description: 'The direction.' }),
    }),
  }) as never;
}

/** Orders by a unique string. */
export function orderByText<Node>(getKey: (node: Node) => string): SortOrder<Node, string> {
  return { keySchema: z.string(), getKey, compare: compareText };
}

/** The sort field, so that a cursor of another order is rejected; a time; and an id that breaks ties. */
export type TimeKey = [field: string, time: number, id: string];

/** The last millisecond of the year 9999. */
const MAX_TIME = 253_402_300_799_999;

export function orderByTime<Node extends { readonly id: string }>(
  field: string,
  getTime: (node: Node) => number | Date,
): SortOrder<Node, TimeKey> {
  return {
    keySchema: z.tuple([z.literal(field), z.int().min(0).max(MAX_TIME), labelInput]),
    getKey: (node) => [field, Number(getTime(node)), node.id],
    compare: (a, b) => a[1] - b[1] || compareText(a[2], b[2]),
  };
}

/** Returns the member of `orders` that `orderBy` names, reversed for DESC. */
export function selectOrder<Node, Field extends string>(
  orders: Record<Field, SortOrder<Node>>,
  { field, direction }: OrderBy<Field>,
): SortOrder<Node> {
  const order = orders[field];
  return direction === 'DESC' ? { ...order, compare: (a, b) => order.compare(b, a) } : order;
}
