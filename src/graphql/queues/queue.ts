import { deleteQueue, setQueue } from '../../commands/queues.ts';
import type { ItemPlacement, QueueRecord } from '../../domain/queue.ts';
import { listTraitUsage } from '../../fleet/accounts.ts';
import { computeMinimumMet, getSubtreeUsage } from '../../queues/shares.ts';
import { Candidate } from '../../search/candidate.ts';
import { findVisible, listVisible } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { ProviderAllocation } from '../claims/allocation.ts';
import { defineConnection, paginateByKey } from '../connection.ts';
import type { Context } from '../context.ts';
import { defineMutation } from '../mutation.ts';
import { Allowance, AllowanceInput, toAllowance } from './allowance.ts';
import { access, getQueueStatus } from './status.ts';

const SetAside = builder.objectRef<ItemPlacement>('SetAside').implement({
  description:
    'Capacity that is withheld for a waiting item as it is freed, so that smaller ones cannot take it first.',
  fields: (t) => ({
    consumerId: t.exposeID('itemId', { description: 'The item.' }),
    allocations: t.field({
      type: [ProviderAllocation],
      description: 'The withheld allocations. Some of it is still in use.',
      resolve: ({ allocations }, _, { fleet }) => Candidate.fromAllocations(fleet, allocations)?.totals ?? [],
    }),
  }),
});

/** Of a queue that other projects use too, a tenant sees only its own part. */
function canSeeWholeQueue(context: Context, { name }: QueueRecord): boolean {
  const { projectScope } = context.authorize(access);
  const { fleet } = context;
  const isOwn = (member: string): boolean => fleet.getTable('queue').get(member)?.projectId === projectScope;
  return projectScope === null || fleet.queueTree.getSubtreeNames(name).every(isOwn);
}

const PARENT_DESCRIPTION = 'The name of the queue whose share, minimum and maximum it is part of.';
const TENANT_PRIORITY_DESCRIPTION = "Up to this value, a tenant's priority also counts against other projects' items.";
const GRACE_PERIOD_DESCRIPTION = "From the creation of an eviction of one of its grants to the eviction's `deadline`.";
const MIN_RUN_DESCRIPTION = 'How long after its grant a consumer cannot be pre-empted.';
const SHARED_QUEUE_NOTE = 'Null for a tenant if other projects may use the queue.';

export const Queue = builder.objectRef<QueueRecord>('Queue');

builder.node(Queue, {
  description: 'Requests that wait for capacity, and their fair-share settings.',
  id: { resolve: ({ name }) => name },
  loadOne: (name, context) => findVisible(context, context.fleet, 'queue', name),
  fields: (t) => ({
    name: t.exposeString('name', { description: 'Unique among queues.' }),
    projectId: t.exposeID('projectId', {
      nullable: true,
      description: 'The only project that may use it. Null means any.',
    }),
    parent: t.exposeString('parent', { nullable: true, description: PARENT_DESCRIPTION }),
    maxTenantPriority: t.exposeInt('maxTenantPriority', { description: TENANT_PRIORITY_DESCRIPTION }),
    gracePeriodSeconds: t.exposeFloat('gracePeriodSeconds', { description: GRACE_PERIOD_DESCRIPTION }),
    minRunSeconds: t.exposeFloat('minRunSeconds', { description: MIN_RUN_DESCRIPTION }),
    weight: t.exposeFloat('weight', { description: 'Twice the weight gets twice the share.' }),
    minimum: t.expose('minimum', { type: Allowance, description: 'Until it holds this much, it goes before others.' }),
    maximum: t.expose('maximum', { type: Allowance, description: 'Its grants never hold more.' }),
    waitingCount: t.int({
      description: 'Its waiting items that the caller can see.',
      resolve: ({ name }, _, context) => getQueueStatus(context).countWaiting(name),
    }),
    grantedCount: t.int({
      description: 'Its grants that the caller can see, and that have not been released.',
      resolve: ({ name }, _, context) => getQueueStatus(context).countGranted(name),
    }),
    longestWaitSeconds: t.float({
      nullable: true,
      description: 'How long the oldest item that the caller can see has waited. Null if none waits.',
      resolve({ name }, _, context) {
        const oldest = getQueueStatus(context).getOldestArrival(name);
        return oldest === Infinity ? null : Math.max(0, context.store.now() - oldest) / 1000;
      },
    }),
    held: t.field({
      type: Allowance,
      nullable: true,
      description: `What its grants hold, with those of its descendants. ${SHARED_QUEUE_NOTE}`,
      resolve: (queue, _, context) =>
        canSeeWholeQueue(context, queue)
          ? toAllowance(getSubtreeUsage(context.fleet, queue.name), listTraitUsage(context.fleet, 'queue', queue.name))
          : null,
    }),
    share: t.float({
      nullable: true,
      description: `Its dominant share of the capacity that its first item can use. ${SHARED_QUEUE_NOTE}`,
      resolve: (queue, _, context) =>
        canSeeWholeQueue(context, queue)
          ? context.budget.runOrEnqueue(() => getQueueStatus(context).getShare(queue.name))
          : null,
    }),
    entitlement: t.float({
      description:
        "Its target share: its fraction of the weights of the active queues with the same parent, times that parent's.",
      resolve: (queue, _, context) => getQueueStatus(context).fairShare.getEntitlement(queue.name),
    }),
    belowMinimum: t.boolean({
      nullable: true,
      description: `Whether it holds less than it is guaranteed. ${SHARED_QUEUE_NOTE}`,
      resolve: (queue, _, context) =>
        canSeeWholeQueue(context, queue) ? computeMinimumMet(context.fleet, queue) < 1 : null,
    }),
    setAside: t.field({
      type: [SetAside],
      authScopes: { access: 'providers:read' },
      description: 'The capacity that is set aside or reserved for its items.',
      resolve: ({ name }, _, { fleet: { timeline } }) =>
        [...timeline.getOwnerIds(name)].sort().flatMap((id) => timeline.owners.get(id)?.setAside?.places ?? []),
    }),
  }),
});

const QueueConnection = defineConnection(Queue);

builder.queryFields((t) => ({
  queue: t.field({
    type: Queue,
    nullable: true,
    authScopes: { access },
    description: 'One queue, or null.',
    args: { name: t.arg.string({ required: true, description: 'Its name.' }) },
    resolve: (_, { name }, context) => findVisible(context, context.fleet, 'queue', name),
  }),
  queues: t.field({
    type: QueueConnection,
    authScopes: { access },
    description: 'Queues, by name. A tenant sees only those that it may use.',
    args: t.arg.connectionArgs(),
    resolve: (_, args, context) =>
      paginateByKey(args, listVisible(context, context.fleet, 'queue'), ({ name }) => name),
  }),
}));

defineMutation('setQueue', {
  description: 'Creates or updates a queue. An omitted field is unchanged, and null clears it. No grant is revoked.',
  access: 'queues:write',
  input: (t) => ({
    name: t.string({ required: true, description: 'Which queue.' }),
    projectId: t.id({ description: 'The only project that may use it.' }),
    parent: t.string({ description: PARENT_DESCRIPTION }),
    maxTenantPriority: t.int({ description: `${TENANT_PRIORITY_DESCRIPTION} 0 for a new queue.` }),
    gracePeriodSeconds: t.float({ description: `${GRACE_PERIOD_DESCRIPTION} 30 for a new queue.` }),
    minRunSeconds: t.float({ description: `${MIN_RUN_DESCRIPTION} 0 for a new queue.` }),
    weight: t.float({ description: 'From 0.000001 to 1,000,000. A new queue has 1.' }),
    minimum: t.field({ type: AllowanceInput, description: 'It goes before others until it holds any part of this.' }),
    maximum: t.field({ type: AllowanceInput, description: 'The most that its grants may hold.' }),
    dryRun: t.boolean({ description: 'Validates the input, and changes nothing.' }),
  }),
  run: (input, execute) => execute(setQueue(input)),
  payload: (t) => ({
    queue: t.expose('result', { type: Queue, nullable: true, description: 'The queue after the mutation.' }),
  }),
});

defineMutation('deleteQueue', {
  description: 'Deletes a queue that has neither waiting items nor grants.',
  access: 'queues:write',
  input: (t) => ({ name: t.string({ required: true, description: 'Which queue.' }) }),
  run: (input, execute) => execute(deleteQueue(input)),
});
