import type { Fleet } from '../../fleet/fleet.ts';
import { QueueStatusReader } from '../../queues/status-reader.ts';
import type { Context } from '../context.ts';

export const access = 'queues:read';

function createStatusCache(): { reader?: QueueStatusReader; fleet?: Fleet; sequence?: number } {
  return {};
}

/** Returns one reader for all fields of an operation, and a new one after each commit. */
export function getQueueStatus(context: Context): QueueStatusReader {
  const { fleet, store, budget } = context;
  const { sequence } = store.position;
  const cache = context.getInstance(createStatusCache);
  if (cache.reader && cache.fleet === fleet && cache.sequence === sequence) return cache.reader;
  const reader = new QueueStatusReader(store.services.queues, {
    projectId: context.authorize(access).projectScope,
    now: store.now(),
    charge: (hostCount) => budget.spend(hostCount),
  });
  Object.assign(cache, { reader, fleet, sequence });
  return reader;
}
