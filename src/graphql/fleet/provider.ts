import { z } from 'zod';
import type { Capability as CapabilityShape } from '../../domain/capability.ts';
import { parseInput, uuidInput } from '../../domain/input.ts';
import type { ProviderRecord } from '../../domain/provider.ts';
import type { Provider } from '../../fleet/provider.ts';
import { builder } from '../builder.ts';
import type { Context } from '../context.ts';
import { ResourceProvider } from '../refs.ts';

const access = 'providers:read';

const Capability = builder.objectRef<CapabilityShape>('Capability').implement({
  description: 'A typed attribute of a provider. It is matched, never consumed.',
  fields: (t) => ({
    key: t.exposeString('key', { description: 'Such as GPU_Count.' }),
    value: t.expose('value', { type: 'CapabilityValue', description: 'Its value.' }),
  }),
});

function createRecordResolver<Field extends keyof ProviderRecord>(
  field: Field,
): (provider: Provider, args: object, context: Context) => ProviderRecord[Field] {
  return (provider, _, context) => context.getSnapshot(provider).record[field];
}

// A tenant reaches providers through its own placements, and may read only their ids and names.
builder.node(ResourceProvider, {
  id: { resolve: ({ id }) => id },
  loadOne(id, context) {
    context.authorize(access);
    return context.fleet.trees.get(id);
  },
  // A brand is an extra property, which would make the search's property reads polymorphic.
  brandLoadedObjects: false,
  description: 'Something that has resources, or groups those that do: a host, a NUMA node, a GPU, a storage pool.',
  fields: (t) => ({
    id: t.exposeID('id', { description: "The provider's UUID, as in the REST API." }),
    name: t.string({ description: 'Unique in the fleet.', resolve: createRecordResolver('name') }),
    generation: t.int({
      access,
      description: 'Increases with every change to it and every claim on it.',
      resolve: createRecordResolver('generation'),
    }),
    parent: t.field({
      type: ResourceProvider,
      nullable: true,
      access,
      description: 'Null for a root.',
      resolve: (provider, _, context) => context.getSnapshot(provider).parent,
    }),
    root: t.field({
      type: ResourceProvider,
      access,
      description: 'The root of its tree, which may be itself.',
      resolve: (provider, _, context) => context.getSnapshot(provider).root,
    }),
    children: t.field({
      type: [ResourceProvider],
      access,
      description: 'Its direct children, oldest first.',
      resolve: (provider, _, context) => context.getSnapshot(provider).children,
    }),
    traits: t.stringList({ access, description: 'Its traits, sorted.', resolve: createRecordResolver('traits') }),
    capabilities: t.field({
      type: [Capability],
      access,
      description: 'Its capabilities, by key.',
      resolve: createRecordResolver('capabilities'),
    }),
    cordonReason: t.string({
      nullable: true,
      access,
      description: 'While this is set, the scheduler places nothing new here.',
      resolve: createRecordResolver('cordonReason'),
    }),
    createdAt: t.field({
      type: 'DateTime',
      access,
      description: 'When it was created.',
      resolve: createRecordResolver('createdAt'),
    }),
    updatedAt: t.field({
      type: 'DateTime',
      access,
      description: 'When it last changed.',
      resolve: createRecordResolver('updatedAt'),
    }),
  }),
});

const lookupInput = z
  .object({ id: uuidInput.nullish(), name: z.string().nullish() })
  .refine(({ id, name }) => (id == null) !== (name == null), 'Give exactly one of id and name');

export function parseIdOrName(args: z.input<typeof lookupInput>): z.output<typeof lookupInput> {
  return parseInput(lookupInput, args);
}

builder.queryFields((t) => ({
  resourceProvider: t.field({
    type: ResourceProvider,
    nullable: true,
    authScopes: { access },
    description: 'One provider, or null. Give exactly one of `id` and `name`.',
    args: { id: t.arg.id({ description: 'Its UUID.' }), name: t.arg.string({ description: 'Its name.' }) },
    resolve(_, args, { fleet }) {
      const { id, name } = parseIdOrName(args);
      return id ? fleet.trees.get(id) : fleet.trees.findByName(name ?? '')[0];
    },
  }),
}));
