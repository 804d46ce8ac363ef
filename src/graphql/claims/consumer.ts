import type { MaybePromise, ObjectRef } from '@pothos/core';
import type { MetadataEntry } from '../../domain/aggregate.ts';
import {
  type Allocation as AllocationRecord,
  CONSUMER_DEFAULTS,
  consumerIdInput,
  type Eviction as EvictionRecord,
} from '../../domain/consumer.ts';
import { withFieldPath } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { Candidate } from '../../search/candidate.ts';
import { buildVisibilityWhere, redactEviction } from '../../service/visibility.ts';
import { type BerthTypes, builder } from '../builder.ts';
import type { Context } from '../context.ts';
import { ROW_COST } from '../database-page.ts';
import type { Models } from '../models.ts';
import { ResourceProvider } from '../refs.ts';
import { ProviderAllocation, RequestGroupMapping, ResourceAmount } from './allocation.ts';

/** A row with its allocations, or a `ConsumerRecord`. */
export type ConsumerShape = Models['Consumer']['Shape'] & {
  readonly allocations: readonly Pick<Models['Allocation']['Shape'], keyof AllocationRecord>[];
};

/** Retries `read` once the index has caught up: a row can name a provider that another server has just created. */
export function readIndex<T>(
  { fleet, store }: Context,
  read: (fleet: Fleet) => T | undefined,
): MaybePromise<T | undefined> {
  return read(fleet) ?? store.waitForLogHead().then(read);
}

function readCandidate<T>(
  context: Context,
  { allocations }: ConsumerShape,
  select: (candidate: Candidate) => readonly T[],
): MaybePromise<readonly T[]> {
  const items = readIndex(context, (fleet) => {
    const candidate = Candidate.fromAllocations(fleet, allocations as readonly AllocationRecord[]);
    return candidate ? select(candidate) : undefined;
  });
  return items instanceof Promise ? items.then((retried) => retried ?? []) : (items ?? []);
}

const Allocation = builder.prismaObject('Allocation', {
  description: 'The resources that one request group, or one copy of it, holds on one provider.',
  fields: (t) => ({
    group: t.exposeString('group', { description: 'Empty for the unnamed group.' }),
    providerId: t.exposeID('providerId', { description: "The provider's UUID." }),
    provider: t.field({
      type: ResourceProvider,
      nullable: true,
      description: 'The provider. Null if it has since been deleted.',
      resolve: ({ providerId }, _, context) => readIndex(context, ({ trees }) => trees.get(providerId)),
    }),
    resources: t.field({
      type: [ResourceAmount],
      description: 'The amount of each resource class.',
      resolve: ({ resources }) => resources as AllocationRecord['resources'],
    }),
  }),
});

const Label = builder.objectRef<MetadataEntry>('Label').implement({
  description: 'A key and a value that a client attached to a consumer.',
  fields: (t) => ({
    key: t.exposeString('key', { description: 'Unique within the consumer.' }),
    value: t.exposeString('value', { description: 'May be empty.' }),
  }),
});

const Eviction = builder.objectRef<EvictionRecord>('Eviction').implement({
  description:
    'A request to the orchestrator to stop and release a consumer by `deadline`. Berth never releases it unasked.',
  fields: (t) => ({
    preemptorId: t.exposeID('preemptorId', {
      description: 'The `consumerId` of the waiting item that needs its capacity. Empty if you cannot see its project.',
    }),
    deadline: t.expose('deadline', {
      type: 'DateTime',
      description: "The eviction's creation plus `gracePeriodSeconds`.",
    }),
  }),
});

export const LabelInput = builder.inputType('LabelInput', {
  description: 'A label of a consumer.',
  fields: (t) => ({
    key: t.string({ required: true, description: 'Up to 255 characters.' }),
    value: t.string({ required: true, description: 'Up to 255 characters. May be empty.' }),
  }),
});

function buildConsumerWhere(id: string, context: Context): { id: string; projectId?: string } {
  context.budget.spend(ROW_COST);
  const visible = buildVisibilityWhere(context, 'consumer');
  return { ...visible, id: withFieldPath(['id'], () => parseInput(consumerIdInput, id)) };
}

// Give no field its own `select` and use no `t.relation`: the plugin would then reload a payload's record.
const ConsumerNode = builder.prismaNode('Consumer', {
  description: 'An owner of allocations, such as a virtual machine. It exists for as long as it has any.',
  id: { resolve: ({ id }) => id },
  findUnique: buildConsumerWhere,
  nullable: true,
  include: { allocations: { orderBy: { position: 'asc' } } },
  fields: (t) => ({
    id: t.exposeID('id', { description: 'Chosen by the client.' }),
    projectId: t.exposeID('projectId', { description: 'The project whose quota it counts against.' }),
    userId: t.exposeID('userId', { description: 'The user that it belongs to.' }),
    type: t.exposeString('type', { nullable: true, description: 'Such as INSTANCE or MIGRATION.' }),
    generation: t.int({
      description: "Pass it back to change the consumer's allocations.",
      resolve: ({ generation }) => Number(generation),
    }),
    host: t.field({
      type: ResourceProvider,
      nullable: true,
      description: 'The root of the tree that it runs on. Null if that has since been deleted.',
      resolve: ({ anchorIds }, _, context) => readIndex(context, (fleet) => fleet.getHosts(anchorIds)[0]?.root),
    }),
    allocations: t.field({
      type: [ProviderAllocation],
      description: 'Totals for each provider.',
      resolve: (consumer, _, context) => readCandidate(context, consumer, ({ totals }) => totals),
    }),
    mappings: t.field({
      type: [RequestGroupMapping],
      description: 'The allocations of each request group.',
      resolve: (consumer, _, context) => readCandidate(context, consumer, ({ mappings }) => mappings),
    }),
    groupAllocations: t.field({
      type: [Allocation],
      description: 'The allocations as stored. Unlike `mappings`, these remain after a provider is deleted.',
      resolve: ({ allocations }) => allocations,
    }),
    request: t.field({
      type: 'JSON',
      nullable: true,
      description: 'As last scheduled, in the form of the input. Null after a claim that changes its allocations.',
      resolve: ({ request }, _, { budget }) => budget.chargeJson(request),
    }),
    hints: t.field({
      type: 'JSON',
      nullable: true,
      description: 'As last scheduled, like `request`.',
      resolve: ({ hints }, _, { budget }) => budget.chargeJson(hints),
    }),
    labels: t.field({
      type: [Label],
      description: 'Sorted by key.',
      resolve: ({ labels = CONSUMER_DEFAULTS.labels }) => labels as MetadataEntry[],
    }),
    movable: t.boolean({
      description: 'False excludes it from every move plan.',
      resolve: ({ movable = CONSUMER_DEFAULTS.movable }) => movable,
    }),
    preemptible: t.boolean({
      description: 'Whether a waiting item may pre-empt it.',
      resolve: ({ preemptible = CONSUMER_DEFAULTS.preemptible }) => preemptible,
    }),
    eviction: t.field({
      type: Eviction,
      nullable: true,
      description: 'Set while a waiting item pre-empts it.',
      resolve: ({ eviction }, _, context) => redactEviction(context, eviction as EvictionRecord | null),
    }),
    isOverdue: t.boolean({
      description: 'Whether its `runDeadline` has passed. Berth never releases it unasked.',
      resolve: ({ runDeadline }, _, { store }) => runDeadline != null && Number(runDeadline) < store.now(),
    }),
    runDeadline: t.expose('runDeadline', {
      type: 'DateTime',
      nullable: true,
      description: 'The grant time plus `maxRunSeconds`.',
    }),
    serverGroup: t.exposeString('serverGroup', { nullable: true, description: 'The name of its server group.' }),
    queue: t.exposeString('queue', { nullable: true, description: 'The name of the queue that granted it.' }),
    expiresAt: t.expose('expiresAt', {
      type: 'DateTime',
      nullable: true,
      description: 'If it is a hold: when it is released, unless confirmed or renewed.',
    }),
    createdAt: t.expose('createdAt', { type: 'DateTime', description: 'The time of its first claim.' }),
    updatedAt: t.expose('updatedAt', { type: 'DateTime', description: 'When it last changed.' }),
  }),
});

export const Consumer = ConsumerNode as unknown as ObjectRef<BerthTypes, ConsumerShape>;

export const ConsumerInput = builder.inputType('ConsumerInput', {
  description: 'A consumer, new or existing.',
  fields: (t) => ({
    id: t.id({ required: true, description: 'Any text. The REST API accepts only UUIDs.' }),
    projectId: t.id({ required: true, description: 'The project whose quota it counts against.' }),
    userId: t.id({ required: true, description: 'The user that it belongs to.' }),
    type: t.string({ description: 'Such as INSTANCE. If omitted, an existing consumer keeps its type.' }),
    generation: t.int({ description: 'Null for a new consumer.' }),
    labels: t.field({ type: [LabelInput], description: 'Replaces all its labels. If omitted, it keeps them.' }),
    movable: t.boolean({
      description: 'False excludes it from every move plan. If omitted, it is unchanged, or true for a new consumer.',
    }),
    preemptible: t.boolean({
      description:
        'True allows a waiting item to pre-empt it. If omitted, it is unchanged, or false for a new consumer.',
    }),
  }),
});

builder.queryField('consumer', (t) =>
  t.prismaField({
    type: ConsumerNode,
    nullable: true,
    authScopes: { access: 'consumers:read' },
    description: 'One consumer, or null if it has no allocations.',
    args: { id: t.arg.id({ required: true, description: 'Its id.' }) },
    resolve: (query, _, { id }, context) =>
      context.store.reads.prisma.consumer.findUnique({ ...query, where: buildConsumerWhere(id, context) }),
  }),
);
