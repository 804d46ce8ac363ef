import { claimAllocations } from '../../commands/claim.ts';
import { releaseConsumers } from '../../commands/release.ts';
import { reshapeInventories } from '../../commands/reshape.ts';
import { builder } from '../builder.ts';
import { InventoryInput } from '../fleet/inventory.ts';
import { buildGenerationField } from '../fleet/provider-payload.ts';
import { defineMutation } from '../mutation.ts';
import { ResourceProvider } from '../refs.ts';
import { Consumer, ConsumerInput } from './consumer.ts';
import { ResourceAmountInput } from './request.ts';

export const ProviderAllocationInput = builder.inputType('ProviderAllocationInput', {
  description: 'The resources to allocate on one provider.',
  fields: (t) => ({
    providerId: t.id({ required: true, description: 'The provider.' }),
    resources: t.field({
      type: [ResourceAmountInput],
      required: true,
      description: 'The amount of each resource class.',
    }),
    group: t.string({ description: 'The request group that it serves, for `mappings`. The unnamed one by default.' }),
  }),
});

const ConsumerClaimInput = builder.inputType('ConsumerClaimInput', {
  description: 'All allocations of one consumer. Give exactly one of `candidate` and `allocations`.',
  fields: (t) => ({
    consumer: t.field({ type: ConsumerInput, required: true, description: 'The consumer.' }),
    candidate: t.string({ description: 'The `token` of an allocation candidate.' }),
    allocations: t.field({ type: [ProviderAllocationInput], description: 'An empty list releases the consumer.' }),
    serverGroup: t.string({
      description: 'A server group of its project to join. If omitted, it stays in its current one.',
    }),
  }),
});

const CONSUMERS_DESCRIPTION = 'The consumers that still have allocations, in the order given.';

defineMutation('claim', {
  description: 'Replaces the allocations of one or more consumers, all or nothing.',
  access: 'consumers:claim',
  input: (t) => ({
    claims: t.field({
      type: [ConsumerClaimInput],
      required: true,
      description: 'They are checked together, so consumers can move or swap hosts.',
    }),
    ttlSeconds: t.float({
      description:
        'Makes it a hold, released after this time unless confirmed or renewed. If omitted, a hold keeps its expiry.',
    }),
  }),
  run: (input, execute) => execute(claimAllocations(input)),
  payload: (t) => ({
    consumers: t.expose('result', { type: [Consumer], nullable: true, description: CONSUMERS_DESCRIPTION }),
  }),
});

const ConsumerGenerationInput = builder.inputType('ConsumerGenerationInput', {
  description: 'The generation that a consumer is expected to have.',
  fields: (t) => ({
    consumerId: t.id({ required: true, description: 'One of `consumerIds`.' }),
    generation: t.int({ required: true, description: 'As last read.' }),
  }),
});

defineMutation('release', {
  description:
    'Deletes all allocations of the consumers, and cancels any that still wait in a queue. ' +
    'One that does not exist is ignored, so a retry is safe.',
  access: 'consumers:release',
  input: (t) => ({
    consumerIds: t.idList({ required: true, description: 'Which consumers.' }),
    generations: t.field({
      type: [ConsumerGenerationInput],
      description: 'If any of these consumers exists at another generation, or is waiting, none is released.',
    }),
  }),
  run: (input, execute) => execute(releaseConsumers(input)),
  payload: (t) => ({
    releasedIds: t.exposeIDList('result', { nullable: true, description: 'The consumers that had allocations.' }),
  }),
});

const ProviderInventoriesInput = builder.inputType('ProviderInventoriesInput', {
  description: "A provider's inventories after a reshape.",
  fields: (t) => ({
    id: t.id({ required: true, description: 'Which provider.' }),
    generation: buildGenerationField(t),
    inventories: t.field({ type: [InventoryInput], required: true, description: 'All its inventories.' }),
  }),
});

defineMutation('reshape', {
  description: "Replaces inventories and allocations together, as when a host's GPUs move from its root to children.",
  access: 'consumers:reshape',
  input: (t) => ({
    providers: t.field({ type: [ProviderInventoriesInput], required: true, description: 'The new inventories.' }),
    claims: t.field({ type: [ConsumerClaimInput], required: true, description: 'The new allocations.' }),
  }),
  run: (input, execute) => execute(reshapeInventories(input)),
  payload: (t) => ({
    providers: t.field({
      type: [ResourceProvider],
      nullable: true,
      description: 'The providers after the mutation.',
      resolve: ({ result }, _, { fleet }) => result?.providers.flatMap(({ id }) => fleet.trees.get(id) ?? []),
    }),
    consumers: t.field({
      type: [Consumer],
      nullable: true,
      description: CONSUMERS_DESCRIPTION,
      resolve: ({ result }) => result?.consumers,
    }),
  }),
});
