import { z } from 'zod';
import { compareText } from '../../domain/input.ts';
import type { QueueItemRecord } from '../../domain/queue.ts';
import { compareNumberLists } from '../../lib/numbers.ts';
import { listVisible } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { defineConnection, paginate, paginateSorted } from '../connection.ts';
import type { Context } from '../context.ts';
import { defineOrderInput, orderByText, orderByTime, type SortOrder, selectOrder } from '../sort-order.ts';
import { QueueItem } from './item.ts';
import { Queue } from './queue.ts';
import { access, getQueueStatus } from './status.ts';

const QueueItemConnection = defineConnection(QueueItem);

function getQueueOrder(context: Context): SortOrder<QueueItemRecord, { rank: readonly number[]; id: string }> {
  return {
    keySchema: z.object({ rank: z.array(z.number()), id: z.string() }),
    getKey: (item) => ({ rank: getQueueStatus(context).getRank(item) ?? [], id: item.id }),
    compare: (a, b) => compareNumberLists(a.rank, b.rank) || compareText(a.id, b.id),
  };
}

function getOrders(context: Context) {
  return {
    QUEUE_ORDER: getQueueOrder(context),
    CREATED_AT: orderByTime<QueueItemRecord>('createdAt', ({ createdAt }) => createdAt),
    CONSUMER_ID: orderByText<QueueItemRecord>(({ id }) => id),
  };
}

const QueueItemOrderInput = defineOrderInput<keyof ReturnType<typeof getOrders>>('QueueItem', {
  QUEUE_ORDER: 'The order within its queue. Between queues, fair share decides the grants.',
  CREATED_AT: 'Its `createdAt`.',
  CONSUMER_ID: 'Its `consumerId`.',
});

const QueueItemFilterInput = builder.inputType('QueueItemFilterInput', {
  description: 'Conditions that a waiting item must all meet.',
  fields: (t) => ({
    queue: t.string({ description: 'The name of its queue.' }),
    projectId: t.id({ description: 'Its project.' }),
    userId: t.id({ description: 'Its user.' }),
    gang: t.string({ description: 'The name of its gang.' }),
  }),
});

builder.objectField(Queue, 'items', (t) =>
  t.field({
    type: QueueItemConnection,
    description: 'Its waiting items that the caller can see.',
    args: {
      orderBy: t.arg({ type: QueueItemOrderInput, description: 'QUEUE_ORDER, if omitted.' }),
      ...t.arg.connectionArgs(),
    },
    resolve: ({ name }, args, context) =>
      context.budget.runOrEnqueue(() => {
        const listItems = (): Iterable<QueueItemRecord> =>
          getQueueStatus(context)
            .getOrder(name)
            .scanEntries()
            .flatMap(({ members }) => members.map(({ item }) => item));
        return args.orderBy
          ? paginate(args, listItems(), selectOrder(getOrders(context), args.orderBy))
          : paginateSorted(args, listItems, getQueueOrder(context));
      }),
  }),
);

builder.queryField('queueItems', (t) =>
  t.field({
    type: QueueItemConnection,
    authScopes: { access },
    description: "The waiting items of all queues. A tenant sees only its own project's.",
    args: {
      filter: t.arg({ type: QueueItemFilterInput, description: 'Which items.' }),
      orderBy: t.arg({ type: QueueItemOrderInput, description: 'Oldest first, if omitted.' }),
      ...t.arg.connectionArgs(),
    },
    resolve(_, args, context) {
      const { queue, userId, gang, projectId } = args.filter ?? {};
      context.resolveProject(access, projectId, ['filter', 'projectId']);
      const items = listVisible(context, context.fleet, 'queueItem').filter(
        (item) =>
          (queue == null || item.queue === queue) &&
          (projectId == null || item.consumer.projectId === projectId) &&
          (userId == null || item.consumer.userId === userId) &&
          (gang == null || item.gang === gang),
      );
      return paginate(args, items, selectOrder(getOrders(context), args.orderBy ?? { field: 'CREATED_AT' }));
    },
  }),
);
