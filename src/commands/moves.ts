import { z } from 'zod';
import { candidateTokenInput } from '../domain/candidate-token.ts';
import { type ConsumerRecord, consumerIdInput, distinctConsumerIdsInput } from '../domain/consumer.ts';
import { DomainError, type FieldPath } from '../domain/errors.ts';
import { listInput, parseInput, requireDistinctBy, withNullDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { getHintConsumerIds, requestOverridesInput } from '../domain/scheduling-request.ts';
import { checkNotMoving } from '../fleet/admission.ts';
import { endMoves } from '../fleet/moves.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Command } from './command.ts';
import { placeMoves } from './move-destinations.ts';

const moveInput = requestOverridesInput.extend({
  consumerId: consumerIdInput,
  candidate: withNullDefault(candidateTokenInput),
});

const startInput = z.object({
  moves: listInput(moveInput, LIMITS.movesPerCall).superRefine(requireDistinctBy((move) => move.consumerId)),
});

/** Atomically allocates the destinations while the sources stay allocated. */
export function startMoves(input: z.input<typeof startInput>): Command<ConsumerRecord[]> {
  const { moves } = parseInput(startInput, input);
  return {
    name: 'startMoves',
    consumerIds: moves.flatMap(({ consumerId, hints }) => [consumerId, ...getHintConsumerIds(hints)]),
    readsStoredHints: true,
    run(transaction, { scheduler }) {
      const requests = moves.map(({ consumerId, candidate, ...overrides }, index) => {
        const field = ['moves', index];
        const consumer = requireConsumer(transaction, consumerId, [...field, 'consumerId']);
        checkNotMoving(consumer, [...field, 'consumerId']);
        return { consumer, candidate, overrides, field };
      });
      return placeMoves(transaction, scheduler, requests);
    },
  };
}

/** A consumer that is not moving is an error, because its move may have ended with the other `outcome`. */
export function endMovesByIds(
  input: z.input<typeof distinctConsumerIdsInput>,
  outcome: 'finish' | 'abort',
): Command<ConsumerRecord[]> {
  const { consumerIds } = parseInput(distinctConsumerIdsInput, input);
  return {
    name: `${outcome}Moves`,
    consumerIds,
    run(transaction) {
      const consumers = consumerIds.map((id, index) => {
        const field = ['consumerIds', index];
        const consumer = requireConsumer(transaction, id, field);
        if (consumer.move) return consumer;
        throw new DomainError('NOT_FOUND', `Consumer ${id} has no move in progress`, { field });
      });
      return endMoves(transaction, consumers, outcome);
    },
  };
}

function requireConsumer(transaction: IndexTransaction, id: string, field: FieldPath): ConsumerRecord {
  const consumer = transaction.getVisibleConsumer(id);
  if (consumer) return consumer;
  throw new DomainError('NOT_FOUND', `No consumer has the id ${id}`, { field });
}
