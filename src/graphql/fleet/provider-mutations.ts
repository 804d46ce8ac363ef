import { createProvider, deleteProvider, updateProvider } from '../../commands/providers.ts';
import { type ProviderTreeInput as ProviderTree, syncProviderTrees } from '../../commands/sync-provider-trees.ts';
import { builder, type InputFields } from '../builder.ts';
import { defineMutation } from '../mutation.ts';
import { ResourceProvider } from '../refs.ts';
import { InventoryInput } from './inventory.ts';
import { buildGenerationField, buildProviderPayload } from './provider-payload.ts';

const access = 'providers:write';

const CapabilityInput = builder.inputType('CapabilityInput', {
  description: 'A typed attribute of a provider.',
  fields: (t) => ({
    key: t.string({ required: true, description: 'Such as GPU_Count.' }),
    value: t.field({ type: 'CapabilityValue', required: true, description: 'Its value.' }),
  }),
});

const buildContentFields = (t: InputFields) => ({
  inventories: t.field({ type: [InventoryInput], description: 'All its inventories. One in use cannot be dropped.' }),
  traits: t.stringList({ description: 'All its traits.' }),
  aggregates: t.idList({ description: 'The UUIDs of all its aggregates. New ones are created.' }),
  capabilities: t.field({ type: [CapabilityInput], description: 'All its capabilities.' }),
});

const ProviderTreeInput = builder.inputRef<ProviderTree, false>('ProviderTreeInput');
ProviderTreeInput.implement({
  description:
    'Matched by `id`, else by `name`. An omitted field is unchanged. Custom traits, classes and aggregates are created.',
  fields: (t) =>
    ({
      id: t.id({ description: 'Its UUID. Generated for a new provider if omitted.' }),
      name: t.string({ required: true, description: 'Unique in the fleet.' }),
      ...buildContentFields(t),
      cordonReason: t.string({ description: 'Cordons it. Null removes the cordon.' }),
      children: t.field({
        type: [ProviderTreeInput],
        description: 'All its children. Others are deleted, and the call is refused if one of those is in use.',
      }),
    }) as never,
});

defineMutation('syncProviderTrees', {
  description: 'Makes whole trees match the description, atomically. Sending the same again changes nothing.',
  access,
  input: (t) => ({
    trees: t.field({ type: [ProviderTreeInput], required: true, description: 'Other trees stay as they are.' }),
    strict: t.boolean({
      description: 'Refuse to omit an allocated inventory or child. By default it stays, with no capacity.',
    }),
    dryRun: t.boolean({ defaultValue: false, description: 'Validate without committing.' }),
  }),
  run: (input, execute) => execute(syncProviderTrees(input)),
  payload: (t) => ({
    roots: t.field({
      type: [ResourceProvider],
      nullable: true,
      description: 'The root of each tree, in the order given. Null after a dry run.',
      resolve: ({ input, result }, _, { fleet }) =>
        input.dryRun ? null : result?.flatMap((id) => fleet.trees.get(id) ?? []),
    }),
  }),
});

defineMutation('createResourceProvider', {
  description: 'Adds one provider. Its classes and traits must exist.',
  access,
  input: (t) => ({
    id: t.id({ description: 'Its UUID. Generated if omitted.' }),
    name: t.string({ required: true, description: 'Unique in the fleet.' }),
    parentId: t.id({ description: 'Omit it for a root.' }),
    ...buildContentFields(t),
  }),
  run: (input, execute) => execute(createProvider(input)),
  payload: buildProviderPayload,
});

defineMutation('updateResourceProvider', {
  description: 'Changes, moves or cordons a provider. An omitted field is unchanged.',
  access,
  input: (t) => ({
    id: t.id({ required: true, description: 'Which provider.' }),
    generation: buildGenerationField(t),
    name: t.string({ description: 'Its new name.' }),
    parentId: t.id({ description: 'Moves it with its descendants. Null makes it a root.' }),
    cordonReason: t.string({ description: 'Keeps the scheduler from placing anything new here. Null uncordons it.' }),
    ...buildContentFields(t),
  }),
  run: (input, execute) => execute(updateProvider(input)),
  payload: buildProviderPayload,
});

defineMutation('deleteResourceProvider', {
  description: 'Deletes a provider that has neither children nor allocations.',
  access,
  input: (t) => ({ id: t.id({ required: true, description: 'Which provider.' }), generation: buildGenerationField(t) }),
  run: (input, execute) => execute(deleteProvider(input)),
});
