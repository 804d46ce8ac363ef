import type { Change } from './change.ts';
import type { QueueItemRecord } from './queue.ts';

/** The queue items that `changes`, which come from one command, replaced with consumers. */
export function findGrantedItems(changes: readonly Change[]): Set<QueueItemRecord> {
  const createdIds = new Set<string>();
  const removedItems: QueueItemRecord[] = [];
  for (const { kind, before, after } of changes) {
    if (kind === 'consumer' && !before && after?.queue) createdIds.add(after.id);
    if (kind === 'queueItem' && before && !after) removedItems.push(before);
  }
  return new Set(removedItems.filter(({ id }) => createdIds.has(id)));
}
