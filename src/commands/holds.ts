import { z } from 'zod';
import { type ConsumerRecord, computeExpiry, distinctConsumerIdsInput, ttlSecondsInput } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import { parseInput } from '../domain/input.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Command } from './command.ts';

/** Atomically makes holds permanent. Confirming a permanent consumer changes nothing. */
export function confirmHolds(input: z.input<typeof distinctConsumerIdsInput>): Command<ConsumerRecord[]> {
  const { consumerIds } = parseInput(distinctConsumerIdsInput, input);
  return {
    name: 'confirmHolds',
    consumerIds,
    run: (transaction) =>
      consumerIds.map((id, index) => {
        const consumer = setExpiry(transaction, id, null);
        if (consumer) return consumer;
        const message = `No consumer has the id ${id}. If it was a hold, it has expired`;
        throw new DomainError('NOT_FOUND', message, { field: ['consumerIds', index] });
      }),
  };
}

const renewInput = distinctConsumerIdsInput.extend({ ttlSeconds: ttlSecondsInput.pipe(z.number()) });

/**
 * Sets the holds' time to live, from now, and returns the consumers that have not expired.
 * A permanent consumer stays permanent, so that a late renewal cannot undo a confirmation.
 */
export function renewHolds(input: z.input<typeof renewInput>): Command<ConsumerRecord[]> {
  const { consumerIds, ttlSeconds } = parseInput(renewInput, input);
  return {
    name: 'renewHolds',
    consumerIds,
    run: (transaction) =>
      consumerIds.flatMap((id) => setExpiry(transaction, id, computeExpiry(transaction.now, ttlSeconds)) ?? []),
  };
}

/** Returns undefined if the consumer is missing or expired. The generation is unchanged, as the allocations are. */
function setExpiry(transaction: IndexTransaction, id: string, expiresAt: number | null): ConsumerRecord | undefined {
  const consumer = transaction.getVisibleConsumer(id);
  if (!consumer || hasExpired(transaction, consumer)) return undefined;
  if (consumer.expiresAt === null) return consumer;
  const updated = { ...consumer, expiresAt, updatedAt: transaction.now };
  transaction.put('consumer', updated);
  return updated;
}

/** Releases those of `consumerIds` that have expired, and returns their count. */
export function expireHolds(consumerIds: readonly string[]): Command<number> {
  return {
    name: 'expireHolds',
    consumerIds,
    run(transaction) {
      const expired = consumerIds
        .flatMap((id) => transaction.getConsumer(id) ?? [])
        .filter((consumer) => hasExpired(transaction, consumer));
      for (const { id } of expired) transaction.remove('consumer', id);
      return expired.length;
    },
  };
}

function hasExpired({ now }: IndexTransaction, { expiresAt }: ConsumerRecord): boolean {
  return expiresAt !== null && expiresAt <= now;
}
