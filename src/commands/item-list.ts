import { z } from 'zod';
import type { ConsumerSpec } from '../domain/consumer.ts';
import { listInput, parseInput, requireDistinctBy } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Resumable } from '../lib/time-slicer.ts';

interface Item {
  readonly consumer: ConsumerSpec;
}

const boundedInput = z.object({ items: listInput(z.unknown(), LIMITS.consumersPerCall) });
const distinctInput = z.object({
  items: z.custom<Item[]>().superRefine(requireDistinctBy(({ consumer }) => consumer.id)),
});

/** Validates the `items` of a batch or an enqueue, one in each step. */
export function* parseItems<Schema extends z.ZodType<Item>>(
  itemSchema: Schema,
  inputs: readonly z.input<Schema>[],
): Resumable<z.output<Schema>[]> {
  const items: z.output<Schema>[] = [];
  for (const input of parseInput(boundedInput, { items: inputs }).items) {
    items.push(parseInput(itemSchema, input, ['items', items.length]));
    yield;
  }
  parseInput(distinctInput, { items });
  return items;
}
