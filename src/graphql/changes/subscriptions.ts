import { getChangeKey } from '../../domain/change.ts';
import { DomainError } from '../../domain/errors.ts';
import { type ChangeEvent, createKindSelector, getChangeAction } from '../../service/events/change-events.ts';
import { createHistorySelector } from '../../service/events/history-filter.ts';
import type { EventSelector } from '../../service/events/logged-change.ts';
import { createQueueSelector, type QueueEvent as QueueEventShape } from '../../service/events/queue-events.ts';
import { builder } from '../builder.ts';
import { Consumer } from '../claims/consumer.ts';
import type { Context } from '../context.ts';
import { defineEnum } from '../enums.ts';
import { ResourceProvider } from '../refs.ts';
import { buildChangeFields, ChangeAction } from './change-fields.ts';
import { Change, HistoryFilterInput } from './history.ts';
import { decodeLogCursor } from './log-cursor.ts';

const ProviderEvent = builder.objectRef<ChangeEvent<'provider'>>('ProviderEvent').implement({
  description: 'A provider was created, updated or deleted. A claim on it is an `AllocationEvent` instead.',
  fields: (t) => ({
    ...buildChangeFields(t),
    action: t.field({ type: ChangeAction, description: 'What happened.', resolve: getChangeAction }),
    providerId: t.id({ description: "The provider's UUID.", resolve: ({ change }) => getChangeKey(change) }),
    provider: t.field({
      type: ResourceProvider,
      nullable: true,
      description: 'The current state of the provider, including later changes. Null if it has been deleted.',
      resolve: ({ change }, _, { fleet }) => fleet.trees.get(getChangeKey(change)),
    }),
  }),
});

const AllocationEvent = builder.objectRef<ChangeEvent<'consumer'>>('AllocationEvent').implement({
  description: 'A consumer was created, updated or released.',
  fields: (t) => ({
    ...buildChangeFields(t),
    action: t.field({ type: ChangeAction, description: 'What happened.', resolve: getChangeAction }),
    consumerId: t.id({ description: "The consumer's id.", resolve: ({ change }) => getChangeKey(change) }),
    before: t.field({
      type: Consumer,
      nullable: true,
      description: 'The consumer before this change. Null if it is new.',
      resolve: ({ change }) => change.before,
    }),
    consumer: t.field({
      type: Consumer,
      nullable: true,
      description: 'The consumer after this change. Null if it was released.',
      resolve: ({ change }) => change.after,
    }),
  }),
});

const QueueAction = defineEnum<QueueEventShape['action']>('QueueAction', 'What happened in a queue.', {
  ENQUEUED: 'An item was enqueued, or updated while waiting.',
  GRANTED: 'An item became a consumer.',
  WITHDRAWN: 'An item was cancelled, or reached its `maxWaitSeconds`.',
  EXPIRED: 'A grant was a hold, and expired. Its item is not requeued.',
  EVICTING: 'A grant is pre-empted. Release it by the `deadline` of its `eviction`.',
  EVICTION_WITHDRAWN: 'A grant is no longer pre-empted.',
  RESERVATION_LOST: "A reservation's hosts became unavailable, and no others can be guaranteed.",
  RESERVATION_RESTORED: 'A reservation that was lost is guaranteed again.',
  CONFIGURED: 'The queue was created, or its settings were updated.',
  DELETED: 'The queue was deleted.',
});

const QueueEvent = builder.objectRef<QueueEventShape>('QueueEvent').implement({
  description: 'A change to a queue or to one of its items.',
  fields: (t) => ({
    ...buildChangeFields(t),
    action: t.expose('action', { type: QueueAction, description: 'What happened.' }),
    queue: t.exposeString('queue', { description: 'The name of the queue.' }),
    consumerId: t.id({
      nullable: true,
      description: 'Which item. Null if the event is about the queue itself.',
      resolve: ({ change }) => (change.kind === 'queue' ? null : getChangeKey(change)),
    }),
    consumer: t.field({
      type: Consumer,
      nullable: true,
      authScopes: { access: 'consumers:read' },
      description: 'For a grant or an eviction: the consumer, with its allocations.',
      resolve: ({ change }) => (change.kind === 'consumer' ? change.after : null),
    }),
  }),
});

async function subscribeToLog<Event>(
  { services: { eventLog } }: Context,
  { after, fromStart }: { after?: string | null | undefined; fromStart?: boolean | null | undefined },
  select: EventSelector<Event>,
): Promise<AsyncIterable<Event>> {
  if (after == null) return eventLog.subscribe(fromStart ? await eventLog.findStart() : null, select);
  if (fromStart) throw new DomainError('INVALID', 'Give either after or fromStart, not both', { field: ['fromStart'] });
  return eventLog.subscribe(decodeLogCursor(after), select);
}

builder.subscriptionFields((t) => {
  const after = t.arg.string({ description: 'A `cursor` or a `changeCursor` to resume from. By default, now.' });
  const fromStart = t.arg.boolean({
    defaultValue: false,
    description: 'Start with the oldest change that the log retains.',
  });
  const projectId = t.arg.id({ description: "Only this project's events. A tenant receives only its own." });
  return {
    providerChanged: t.field({
      type: ProviderEvent,
      authScopes: { access: 'providers:read' },
      description: 'Changes to providers, with their inventories, traits, aggregates and capabilities.',
      args: { after, fromStart },
      subscribe: (_, args, context) => subscribeToLog(context, args, createKindSelector(context, 'provider', null)),
      resolve: (event) => event,
    }),
    allocationChanged: t.field({
      type: AllocationEvent,
      authScopes: { access: 'consumers:read' },
      description: 'Changes to consumers and their allocations.',
      args: { after, fromStart, projectId },
      subscribe: (_, args, context) =>
        subscribeToLog(context, args, createKindSelector(context, 'consumer', args.projectId)),
      resolve: (event) => event,
    }),
    queueChanged: t.field({
      type: QueueEvent,
      authScopes: { access: 'queues:read' },
      description: 'Changes to queues and their items, including grants.',
      args: { after, fromStart, projectId, queue: t.arg.string({ description: 'Only the queue of this name.' }) },
      subscribe: (_, args, context) => subscribeToLog(context, args, createQueueSelector(context, args)),
      resolve: (event) => event,
    }),
    recordChanged: t.field({
      type: Change,
      authScopes: { access: 'history:read' },
      description: 'Every change that `history` lists, including those to aggregates, policies and quotas.',
      args: { after, fromStart, filter: t.arg({ type: HistoryFilterInput, description: 'Which changes.' }) },
      subscribe: (_, args, context) =>
        subscribeToLog(context, args, createHistorySelector(context, context.store, args.filter ?? {})),
      resolve: (event) => event,
    }),
  };
});
