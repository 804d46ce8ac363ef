import { z } from 'zod';
import { consumerIdInput } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import { listInput, parseInput, withDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { type QueueScheduler, removeEntry } from '../queues/queue-scheduler.ts';
import type { Command } from './command.ts';
import { listVisibleEntries } from './enqueue.ts';

const idsInput = z.object({ consumerIds: listInput(consumerIdInput, LIMITS.consumersPerCall) });

const releaseInput = idsInput.extend({
  generations: withDefault(
    listInput(z.object({ consumerId: consumerIdInput, generation: z.int() }), LIMITS.consumersPerCall),
    [],
  ),
});

/**
 * Deletes the consumers' allocations, and returns the ids of those that had any, so a retry is safe.
 * One that is still waiting in a queue is cancelled, or it would later be granted to a client that has left.
 */
export function releaseConsumers(input: z.input<typeof releaseInput>): Command<string[]> {
  const { generations, ...parsed } = parseInput(releaseInput, input);
  const ids = new Set(parsed.consumerIds);
  const consumerIds = [...ids];
  const unlistedIndex = generations.findIndex(({ consumerId }) => !ids.has(consumerId));
  if (unlistedIndex >= 0) {
    const message = `${generations[unlistedIndex]?.consumerId} is in generations, but not in consumerIds`;
    throw new DomainError('INVALID', message, { field: ['generations', unlistedIndex, 'consumerId'] });
  }
  return {
    name: 'release',
    consumerIds,
    run(transaction, { queues }) {
      const cancelledIds = new Set(cancelItems(transaction, queues, consumerIds));
      for (const [index, { consumerId, generation }] of generations.entries()) {
        const actual = transaction.getVisibleConsumer(consumerId)?.generation;
        if (actual === undefined ? !cancelledIds.has(consumerId) : actual === generation) continue;
        const state = actual === undefined ? 'waiting in a queue' : `at generation ${actual}`;
        throw new DomainError(
          'GENERATION_CONFLICT',
          `Consumer ${consumerId} is ${state}, not at generation ${generation}`,
          {
            field: ['generations', index, 'generation'],
          },
        );
      }
      const releasedIds = consumerIds.filter((id) => transaction.getVisibleConsumer(id));
      for (const id of releasedIds) transaction.remove('consumer', id);
      return releasedIds;
    },
  };
}

/** Removes waiting items from their queues, each with the rest of its gang, and returns their ids. */
export function cancelQueueItems(input: z.input<typeof idsInput>): Command<string[]> {
  const { consumerIds } = parseInput(idsInput, input);
  return { name: 'cancelQueueItems', run: (transaction, { queues }) => cancelItems(transaction, queues, consumerIds) };
}

function cancelItems(transaction: IndexTransaction, queues: QueueScheduler, consumerIds: readonly string[]): string[] {
  const entries = listVisibleEntries(transaction, queues, consumerIds);
  for (const entry of entries) removeEntry(transaction, entry);
  return entries.flatMap(({ members }) => members.map(({ item }) => item.id));
}
