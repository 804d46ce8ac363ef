import { getChangeKey } from '../../domain/change.ts';
import { findGrantedItems } from '../../domain/grants.ts';
import type { QueueItemRecord } from '../../domain/queue.ts';
import type { LoggedCommand } from '../../store/log.ts';
import type { Principal } from '../principal.ts';
import { type ChangeEvent, createKindSelector, isReservationChange } from './change-events.ts';
import type { EventSelector, LoggedChange } from './logged-change.ts';

export type QueueAction =
  | 'ENQUEUED'
  | 'GRANTED'
  | 'WITHDRAWN'
  | 'EXPIRED'
  | 'CONFIGURED'
  | 'DELETED'
  | 'EVICTING'
  | 'EVICTION_WITHDRAWN'
  | 'RESERVATION_LOST'
  | 'RESERVATION_RESTORED';

export interface QueueEvent extends ChangeEvent {
  readonly action: QueueAction;
  readonly queue: string;
}

export interface QueueEventFilter {
  readonly projectId?: string | null | undefined;
  readonly queue?: string | null | undefined;
}

export function createQueueSelector(principal: Principal, filter: QueueEventFilter): EventSelector<QueueEvent> {
  const selectQueue = createKindSelector(principal, 'queue', filter.projectId);
  const selectItem = createKindSelector(principal, 'queueItem', filter.projectId);
  const selectConsumer = createKindSelector(principal, 'consumer', filter.projectId, { action: 'queues:read' });
  const grantedItems = new WeakMap<LoggedCommand, Set<QueueItemRecord>>();

  return (logged: LoggedChange) => {
    const { command, change } = logged;
    const { kind, before, after } = change;
    const toEvent = (
      select: EventSelector<ChangeEvent>,
      action: QueueAction,
      queue: string,
    ): QueueEvent | undefined => {
      const event = queue === (filter.queue ?? queue) ? select(logged) : undefined;
      return event && { ...event, action, queue };
    };
    if (kind === 'queue') return toEvent(selectQueue, after ? 'CONFIGURED' : 'DELETED', getChangeKey(change));
    if (kind === 'consumer' && !before && after?.queue) return toEvent(selectConsumer, 'GRANTED', after.queue);
    if (kind === 'consumer' && before?.queue && command.name === 'expireHolds')
      return toEvent(selectConsumer, 'EXPIRED', before.queue);
    if (kind === 'consumer' && before && after?.queue && before.eviction?.preemptorId !== after.eviction?.preemptorId)
      return toEvent(selectConsumer, after.eviction ? 'EVICTING' : 'EVICTION_WITHDRAWN', after.queue);
    if (kind !== 'queueItem') return undefined;
    if (before && after && isReservationChange(logged))
      return toEvent(selectItem, after.setAside ? 'RESERVATION_RESTORED' : 'RESERVATION_LOST', after.queue);
    if (after) return toEvent(selectItem, 'ENQUEUED', after.queue);
    const withdrawal = before && toEvent(selectItem, 'WITHDRAWN', before.queue);
    if (!withdrawal) return undefined;
    // A grant deletes its item too, and is reported once, as the creation of the consumer.
    const isGranted = grantedItems.getOrInsertComputed(command, () => findGrantedItems(command.changes)).has(before);
    return isGranted ? undefined : withdrawal;
  };
}
