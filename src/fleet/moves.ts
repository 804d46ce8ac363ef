import { type Allocation, type ConsumerRecord, formatTotalsKey, type Placement } from '../domain/consumer.ts';
import { DomainError, type FieldPath, withFieldPath } from '../domain/errors.ts';
import { admitTransitions, applyTransitions, checkAmounts, checkNotMoving, selectAnchorIds } from './admission.ts';
import type { IndexTransaction } from './transaction.ts';

/** `request` and `hints` are stored when the move finishes. If they are omitted, the consumer keeps its own. */
export interface MoveClaim extends Partial<Pick<Placement, 'request' | 'hints'>> {
  readonly consumer: ConsumerRecord;
  /** All allocations at the destination, including any that the consumer already has. */
  readonly allocations: readonly Allocation[];
  readonly field?: FieldPath;
}

/** Atomically allocates the destinations while the sources stay allocated. The rules are those of `admit`. */
export function admitMoves(transaction: IndexTransaction, claims: readonly MoveClaim[]): ConsumerRecord[] {
  return admitTransitions(
    transaction,
    claims.map((claim) => {
      const { consumer: before, field = [] } = claim;
      return { before, after: withFieldPath(field, () => createMovingRecord(transaction, claim)), field };
    }),
  );
}

/** The record that `claim` results in. Capacity, quotas and affinity are not checked. */
export function createMovingRecord(
  { fleet, now }: IndexTransaction,
  claim: MoveClaim,
): ConsumerRecord & { move: Placement } {
  const { consumer, allocations, request = consumer.request, hints = consumer.hints } = claim;
  checkNotMoving(consumer, ['consumerId']);
  if (formatTotalsKey(allocations) === formatTotalsKey(consumer.allocations)) {
    throw new DomainError('INVALID', `The destination of consumer ${consumer.id} is the same as its source`);
  }
  const anchorIds = selectAnchorIds(checkAmounts(fleet, allocations));
  if (anchorIds.length === 0) throw new DomainError('INVALID', `The destination of consumer ${consumer.id} is empty`);
  const move = { allocations, anchorIds, request, hints };
  return { ...consumer, move, generation: consumer.generation + 1, updatedAt: now };
}

/** Releases the sources ("finish") or the destinations ("abort"). No usage increases, so no rule is checked. */
export function endMoves(
  transaction: IndexTransaction,
  consumers: readonly ConsumerRecord[],
  outcome: 'finish' | 'abort',
): ConsumerRecord[] {
  const transitions = consumers.map((before) => {
    const placement = outcome === 'finish' ? before.move : null;
    const after = {
      ...before,
      ...placement,
      move: null,
      generation: before.generation + 1,
      updatedAt: transaction.now,
    };
    return { before, after, field: [] };
  });
  applyTransitions(transaction, transitions);
  return transitions.map(({ after }) => after);
}
