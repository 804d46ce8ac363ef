import { consumerIdInput } from '../../domain/consumer.ts';
import { withFieldPath } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import type { QueueItemRecord } from '../../domain/queue.ts';
import { sumRequestResources } from '../../domain/request.ts';
import type { BlockerKind, Blocker as BlockerShape } from '../../queues/blocker.ts';
import { findVisible } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { ResourceAmount } from '../claims/allocation.ts';
import { defineEnum } from '../enums.ts';
import { access, getQueueStatus } from './status.ts';

const QueueBlockerKind = defineEnum<BlockerKind>('QueueBlockerKind', 'Why an item waits.', {
  INVALID: 'It refers to a deleted record, or a rule fails on it. It blocks no other item.',
  NEVER_FITS: 'The fleet could not fit it even if it were empty. It blocks no other item.',
  QUOTA: "Its project's quota would be exceeded.",
  MAXIMUM: "Its queue's maximum would be exceeded.",
  CAPACITY: 'No host that it may use has free capacity for it.',
  SET_ASIDE: 'The capacity that it could use is set aside or reserved for another item.',
  PREEMPTION: 'It waits for the release of the consumers that it pre-empts.',
  START_AT: 'It is a reservation, and its `startAt` has not come.',
  RESERVATION_LOST: 'It is a reservation whose capacity is no longer guaranteed. Berth keeps trying to plan it.',
  TURN: 'It fits, and a scheduling cycle is in progress.',
});

const QueueBlocker = builder.objectRef<BlockerShape>('QueueBlocker').implement({
  description: "What blocks an item's grant, besides the items ahead of it.",
  fields: (t) => ({
    kind: t.expose('kind', { type: QueueBlockerKind, description: 'The machine-readable kind.' }),
    message: t.exposeString('message', { description: 'The human-readable cause.' }),
  }),
});

export const QueueItem = builder.objectRef<QueueItemRecord>('QueueItem');

builder.node(QueueItem, {
  description: 'A request that waits in a queue. When it is granted, it becomes a consumer with the same id.',
  id: { resolve: ({ id }) => id },
  loadOne: (id, context) => findVisible(context, context.fleet, 'queueItem', id),
  fields: (t) => ({
    consumerId: t.exposeID('id', { description: 'The id of the consumer that it will become.' }),
    projectId: t.id({ description: 'Its project.', resolve: ({ consumer }) => consumer.projectId }),
    userId: t.id({ description: 'Its user.', resolve: ({ consumer }) => consumer.userId }),
    queue: t.exposeString('queue', { description: 'The name of its queue.' }),
    priority: t.exposeInt('priority', { description: 'Within its queue, higher goes first.' }),
    gang: t.exposeString('gang', { nullable: true, description: 'The name of the gang with which it is granted.' }),
    resources: t.field({
      type: [ResourceAmount],
      description: 'The total requested resources.',
      resolve: ({ request }) => sumRequestResources(request),
    }),
    position: t.int({
      nullable: true,
      description:
        "From 1, among the queue's items that the caller can see. A gang has one. Null once it no longer waits.",
      resolve: (item, _, context) => getQueueStatus(context).getPosition(item),
    }),
    blockedBy: t.field({
      type: QueueBlocker,
      nullable: true,
      description: 'Why it waits. Null once it no longer waits.',
      resolve: (item, _, context) => context.budget.runOrEnqueue(() => getQueueStatus(context).getBlocker(item)),
    }),
    ttlSeconds: t.exposeFloat('ttlSeconds', {
      nullable: true,
      description: 'The time to live that its grant will have.',
    }),
    maxRunSeconds: t.exposeFloat('maxRunSeconds', { nullable: true, description: 'The upper bound on its run time.' }),
    startAt: t.expose('startAt', {
      type: 'DateTime',
      nullable: true,
      description: 'For a reservation: the start of its period.',
    }),
    estimatedStartAt: t.field({
      type: 'DateTime',
      nullable: true,
      description:
        'When it should start. Null if it waits for consumers with no `runDeadline`, or for anything but capacity.',
      resolve: (item, _, context) => context.budget.runOrEnqueue(() => getQueueStatus(context).estimateStart(item)),
    }),
    expiresAt: t.expose('expiresAt', {
      type: 'DateTime',
      nullable: true,
      description: 'When it is dropped, if it has not been granted.',
    }),
    createdAt: t.expose('createdAt', { type: 'DateTime', description: 'When it was enqueued.' }),
  }),
});

builder.queryField('queueItem', (t) =>
  t.field({
    type: QueueItem,
    nullable: true,
    authScopes: { access },
    description: 'One waiting item. Null once it is granted, cancelled or expired.',
    args: { consumerId: t.arg.id({ required: true, description: 'The id of the consumer that it will become.' }) },
    resolve(_, args, context) {
      const id = withFieldPath(['consumerId'], () => parseInput(consumerIdInput, args.consumerId));
      return findVisible(context, context.fleet, 'queueItem', id);
    },
  }),
);
