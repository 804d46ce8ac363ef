import { z } from 'zod';
import { type ConsumerRecord, consumerIdInput } from '../domain/consumer.ts';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { canAccessProject } from '../domain/identity.ts';
import { listInput, parseInput } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { computeSharedPriority, type QueueItemRecord, type QueueRecord } from '../domain/queue.ts';
import { getReferencedConsumerIds } from '../domain/scheduling-request.ts';
import { formatHints, formatRequest } from '../domain/stored-request.ts';
import type { StoredBytesChange } from '../fleet/stored-bytes.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { addToCount } from '../lib/maps.ts';
import { runToCompletion } from '../lib/time-slicer.ts';
import type { Entry } from '../queues/entry.ts';
import type { QueueScheduler } from '../queues/queue-scheduler.ts';
import { reserveCapacity } from '../queues/reservations.ts';
import type { Command } from './command.ts';
import { parseItems } from './item-list.ts';
import { QueueIntake, type QueueItemInput, queueItemInput } from './queue-intake.ts';

export interface EnqueueResult {
  /** Of this call's items, in the order given. */
  readonly granted: readonly ConsumerRecord[];
  readonly waitingIds: readonly string[];
  /** Set if granting reached its work limit and continues in later commits: all of the call's items. */
  readonly unfinished?: readonly (readonly [id: string, projectId: string])[];
}

/** Adds items to their queues, all or none, and then grants what fits. It validates them in `prepare`. */
export function enqueueItems(
  input: { readonly items: readonly z.input<typeof queueItemInput>[] },
  { mayCreateQueues }: { readonly mayCreateQueues: boolean },
): Command<EnqueueResult> {
  let parsedItems: QueueItemInput[] | undefined;
  let consumerIds: string[] | undefined;
  const getItems = (): QueueItemInput[] => parsedItems ?? runToCompletion(parseItems(queueItemInput, input.items));
  return {
    name: 'enqueue',
    get consumerIds() {
      consumerIds ??= getItems().flatMap(getReferencedConsumerIds);
      return consumerIds;
    },
    *prepare({ queues }) {
      parsedItems = yield* parseItems(queueItemInput, input.items);
      for (const item of parsedItems) {
        queues.shapes.getShape(item);
        yield;
      }
      if (parsedItems[0]) yield* queues.warmUp(parsedItems[0]);
    },
    run(transaction, services) {
      const { queues } = services;
      const items = getItems();
      const table = transaction.fleet.getTable('queueItem');
      checkWaitingCounts(table.size, items, queues);
      const records = new QueueIntake(transaction, services, mayCreateQueues).createRecords(items);
      checkByteCounts(transaction, records, queues);
      for (const record of records) transaction.put('queueItem', record);
      reserveAll(transaction, records, queues);
      const { isFinished } = queues.grant(transaction, LIMITS.queueEffort);
      const ids = records.map(({ id }) => id);
      return {
        granted: ids.flatMap((id) => transaction.getConsumer(id) ?? []),
        waitingIds: ids.filter((id) => table.has(id)),
        ...(!isFinished && { unfinished: records.map(({ id, consumer }) => [id, consumer.projectId] as const) }),
      };
    },
  };
}

function createLimitError(message: string): DomainError {
  return new DomainError('LIMIT_EXCEEDED', message, { field: ['items'] });
}

function checkWaitingCounts(waitingCount: number, items: readonly QueueItemInput[], { pending }: QueueScheduler): void {
  if (waitingCount + items.length > LIMITS.waitingItems)
    throw createLimitError(`No more than the limit of ${LIMITS.waitingItems} items may wait`);
  for (const [projectId, added] of Map.groupBy(items, ({ consumer }) => consumer.projectId)) {
    if ((pending.itemCountByProject.get(projectId) ?? 0) + added.length > LIMITS.waitingItemsPerProject) {
      throw createLimitError(
        `No more than the limit of ${LIMITS.waitingItemsPerProject} items of project "${projectId}" may wait`,
      );
    }
  }
}

function checkByteCounts(
  { fleet }: IndexTransaction,
  records: readonly QueueItemRecord[],
  { pending, shapes }: QueueScheduler,
): void {
  const byteCounts = new Map<string, number>();
  const storedChanges: StoredBytesChange[] = [];
  for (const [index, record] of records.entries()) {
    const { consumer, request, hints } = record;
    const { projectId, labels } = consumer;
    const { byteCount } = shapes.getShape(record);
    addToCount(byteCounts, projectId, byteCount);
    // A consumer stores a shorter form of its shape.
    if (byteCount <= LIMITS.uncountedBytesPerConsumer) continue;
    const after = { projectId, request: formatRequest(request), hints: formatHints(hints), labels: labels ?? [] };
    storedChanges.push({ after, field: ['items', index] });
  }
  for (const [projectId, byteCount] of byteCounts) {
    if ((pending.byteCountByProject.get(projectId) ?? 0) + byteCount <= LIMITS.waitingBytesPerProject) continue;
    throw createLimitError(
      `The waiting items of project "${projectId}" would exceed the limit of ${LIMITS.waitingBytesPerProject} bytes`,
    );
  }
  fleet.storedBytes.checkLimit(storedChanges);
}

/** Promises capacity to each new reservation, or throws. */
function reserveAll(transaction: IndexTransaction, records: readonly QueueItemRecord[], queues: QueueScheduler): void {
  const reservations = records.filter(({ startAt }) => startAt !== null);
  if (reservations.length === 0) return;
  const context = queues.createContext(transaction, LIMITS.reservationEffort);
  const byProject = Map.groupBy(context.pending.reservations.values, ({ projectId }) => projectId);
  if (
    reservations.some(
      ({ consumer }) => (byProject.get(consumer.projectId) as Entry[]).length > LIMITS.reservationsPerProject,
    )
  ) {
    throw createLimitError(
      `A project may have no more than the limit of ${LIMITS.reservationsPerProject} reservations`,
    );
  }
  const isFinished = context.budget.run(() => {
    records.forEach(({ id, startAt }, index) => {
      const entry = context.pending.getEntry(id) as Entry;
      if (startAt === null || entry.item.id !== id) return;
      context.budget.checkpoint();
      withFieldPath(['items', index], () => {
        const error = reserveCapacity(context, entry);
        if (error) throw error;
      });
    });
  });
  if (!isFinished)
    throw createLimitError(
      `Planning the reservations reached the limit of ${LIMITS.reservationEffort} steps. Enqueue fewer at once`,
    );
}

const updateInput = z.object({ consumerIds: listInput(consumerIdInput, LIMITS.consumersPerCall), priority: z.int() });

/** Sets the priority of waiting items, each with its whole gang, and returns their ids. They keep their arrival order. */
export function updateQueueItems(input: z.input<typeof updateInput>): Command<string[]> {
  const { consumerIds, priority } = parseInput(updateInput, input);
  return {
    name: 'updateQueueItems',
    run(transaction, { queues }) {
      const { fleet, actor } = transaction;
      const ids = listVisibleEntries(transaction, queues, consumerIds).flatMap(({ members }) =>
        members.map(({ item }) => item.id),
      );
      for (const id of ids) {
        const item = fleet.getTable('queueItem').get(id) as QueueItemRecord;
        const sharedPriority = computeSharedPriority(
          fleet.getTable('queue').get(item.queue) as QueueRecord,
          priority,
          actor.projectScope,
        );
        // The old priority may have been what justified its evictions.
        const isDemotedPreemptor =
          item.setAside?.isPreemption && (priority < item.priority || sharedPriority < item.sharedPriority);
        transaction.put('queueItem', {
          ...item,
          priority,
          sharedPriority,
          setAside: isDemotedPreemptor ? null : item.setAside,
        });
      }
      return ids;
    },
  };
}

/** The entries of those of `ids` that wait and that the caller can access. */
export function listVisibleEntries(
  { actor }: IndexTransaction,
  { pending }: QueueScheduler,
  ids: readonly string[],
): Entry[] {
  return [...new Set(ids.flatMap((id) => pending.getEntry(id) ?? []))].filter(({ projectId }) =>
    canAccessProject(actor, projectId),
  );
}
