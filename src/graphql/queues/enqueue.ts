import { enqueueItems, updateQueueItems } from '../../commands/enqueue.ts';
import { cancelQueueItems } from '../../commands/release.ts';
import { LIMITS } from '../../domain/limits.ts';
import { finishGranting } from '../../service/granting.ts';
import { resolveSchedulingInputs } from '../../service/scheduling.ts';
import { builder } from '../builder.ts';
import { defineMutation } from '../mutation.ts';
import { buildSchedulingRequestFields, Placement } from '../scheduling/scheduling-request.ts';
import { QueueItem } from './item.ts';

const QueueItemInput = builder.inputType('QueueItemInput', {
  description: 'A request for a new consumer, to be granted in fair-share order.',
  fields: (t) => ({
    queue: t.string({
      required: true,
      description: 'A queue that does not exist yet is created, with weight 1, if the caller has `queues:write`.',
    }),
    ...buildSchedulingRequestFields(t),
    priority: t.int({
      defaultValue: 0,
      description:
        "Within its queue, higher goes first. Above the queue's `maxTenantPriority`, a tenant's orders only its own items.",
    }),
    gang: t.string({
      description: 'The items of one call and project with the same gang are granted together or not at all.',
    }),
    ttlSeconds: t.float({
      description: 'Makes the grant a hold, released after this time unless confirmed or renewed.',
    }),
    maxWaitSeconds: t.float({ description: 'The item is dropped if it has not been granted by then.' }),
    maxRunSeconds: t.float({
      description: "The caller's upper bound on the run time after the grant. Berth plans with it.",
    }),
    startAt: t.field({
      type: 'DateTime',
      description:
        'Makes it a reservation: not granted earlier, with capacity guaranteed from then. Refused if that cannot be guaranteed.',
    }),
  }),
});

defineMutation('enqueue', {
  description: 'Adds requests to their queues, then grants whatever fits, fairly, before it returns.',
  access: 'consumers:schedule',
  input: (t) => ({
    items: t.field({
      type: [QueueItemInput],
      required: true,
      description: `Up to ${LIMITS.consumersPerCall}. All are enqueued, or none.`,
    }),
  }),
  async run(input, execute, context) {
    const items = await resolveSchedulingInputs(context, input.items, 'items');
    const command = enqueueItems({ ...input, items }, { mayCreateQueues: context.hasFleetScope('queues:write') });
    return finishGranting(context.store, context.authorize('consumers:schedule'), await execute(command));
  },
  payload: (t) => ({
    granted: t.field({
      type: [Placement],
      description: 'The items of this call that were granted immediately, in the order given.',
      resolve: ({ result }) => result?.granted ?? [],
    }),
    waiting: t.field({
      type: [QueueItem],
      authScopes: { access: 'queues:read' },
      description: 'The items of this call that are still waiting, in the order given.',
      resolve: ({ result }, _, { fleet }) =>
        result?.waitingIds.flatMap((id) => fleet.getTable('queueItem').get(id) ?? []) ?? [],
    }),
  }),
});

defineMutation('updateQueueItems', {
  description: 'Changes the priority of waiting items, each with its whole gang. They keep their order of arrival.',
  access: 'consumers:schedule',
  input: (t) => ({
    consumerIds: t.idList({ required: true, description: 'Which items. One that does not wait is ignored.' }),
    priority: t.int({ required: true, description: 'As in `enqueue`.' }),
  }),
  run: (input, execute) => execute(updateQueueItems(input)),
  payload: (t) => ({
    updatedIds: t.exposeIDList('result', { nullable: true, description: 'The items that were updated.' }),
  }),
});

defineMutation('cancelQueueItems', {
  description: 'Removes items from their queues, each with its whole gang. One that does not wait is ignored.',
  access: 'consumers:release',
  input: (t) => ({ consumerIds: t.idList({ required: true, description: 'Which items.' }) }),
  run: (input, execute) => execute(cancelQueueItems(input)),
  payload: (t) => ({
    cancelledIds: t.exposeIDList('result', {
      nullable: true,
      description: 'The items that were removed. One that is missing may have been granted meanwhile: release it.',
    }),
  }),
});
