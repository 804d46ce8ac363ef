import type { Command } from '../commands/command.ts';
import type { EnqueueResult } from '../commands/enqueue.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { type Actor, SYSTEM_ACTOR } from '../domain/identity.ts';
import { UnavailableError } from '../store/errors.ts';
import type { Store } from '../store/store.ts';

/** A call waits for this many further commits and one for each of its items, so a small call does not wait for a backlog. */
const MIN_COMMIT_COUNT = 4;

/**
 * If granting reached its work limit inside `enqueue`, waits for the commits that continue it, and adds their grants
 * to the result. Other writes commit in between. Those that only a project's large call waits for may be throttled.
 */
export async function finishGranting(store: Store, actor: Actor, result: EnqueueResult): Promise<EnqueueResult> {
  const { granted, waitingIds, unfinished } = result;
  if (!unfinished) return result;
  const isWaiting = (id: string): boolean => store.fleet.getTable('queueItem').has(id);
  try {
    let index = 0;
    for (let count = 0; count < MIN_COMMIT_COUNT + waitingIds.length; count++) {
      while (index < waitingIds.length && !isWaiting(waitingIds[index] as string)) index++;
      if (index === waitingIds.length) break;
      if (!(await store.waitForAfterCommands({ isUrgent: count < MIN_COMMIT_COUNT || actor.projectScope === null })))
        break;
    }
    const later = await store.preview(readConsumers(waitingIds.filter((id) => !isWaiting(id))), SYSTEM_ACTOR);
    const byId = new Map([...granted, ...later].map((consumer) => [consumer.id, consumer]));
    // After a cancellation, another project may have reused an id.
    return {
      waitingIds,
      granted: unfinished.flatMap(([id, projectId]) =>
        byId.get(id)?.projectId === projectId ? (byId.get(id) ?? []) : [],
      ),
    };
  } catch (error) {
    // The items are enqueued, so the call must not appear to have failed.
    if (error instanceof UnavailableError) return result;
    throw error;
  }
}

function readConsumers(consumerIds: readonly string[]): Command<ConsumerRecord[]> {
  return {
    name: 'readConsumers',
    consumerIds,
    run: (transaction) => consumerIds.flatMap((id) => transaction.getConsumer(id) ?? []),
  };
}
