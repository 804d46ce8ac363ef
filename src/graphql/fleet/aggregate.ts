import { deleteAggregate, setAggregate } from '../../commands/aggregates.ts';
import type { MetadataEntry as MetadataEntryShape } from '../../domain/aggregate.ts';
import { findVisible } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { defineConnection, paginateByKey } from '../connection.ts';
import { defineMutation } from '../mutation.ts';
import { Aggregate, ResourceProvider } from '../refs.ts';
import { parseIdOrName } from './provider.ts';

const access = 'providers:read';

const MetadataEntry = builder.objectRef<MetadataEntryShape>('MetadataEntry').implement({
  description: 'A key-value attribute of an aggregate, for policies and failure domains.',
  fields: (t) => ({
    key: t.exposeString('key', { description: 'Such as "rack".' }),
    value: t.exposeString('value', { description: 'Its value.' }),
  }),
});

builder.node(Aggregate, {
  id: { resolve: ({ id }) => id },
  loadOne: (id, context) => findVisible(context, context.fleet, 'aggregate', id),
  description: 'A set of providers, such as a zone, a rack or the hosts that reach a storage pool.',
  fields: (t) => ({
    id: t.exposeID('id', { description: "The aggregate's UUID." }),
    name: t.exposeString('name', { nullable: true, description: 'Unique among aggregates, if it has one.' }),
    zone: t.exposeString('zone', { nullable: true, description: 'The availability zone of its hosts.' }),
    metadata: t.field({ type: [MetadataEntry], description: 'By key.', resolve: ({ metadata }) => metadata }),
  }),
});

builder.objectField(ResourceProvider, 'aggregates', (t) =>
  t.field({
    type: [Aggregate],
    access,
    description: 'The aggregates that it is in, by id.',
    resolve: (provider, _, context) =>
      context
        .getSnapshot(provider)
        .record.aggregates.flatMap((id) => context.fleet.getTable('aggregate').get(id) ?? []),
  }),
);

const AggregateConnection = defineConnection(Aggregate);

builder.queryFields((t) => ({
  aggregate: t.field({
    type: Aggregate,
    nullable: true,
    authScopes: { access },
    description: 'One aggregate, or null. Give exactly one of `id` and `name`.',
    args: { id: t.arg.id({ description: 'Its UUID.' }), name: t.arg.string({ description: 'Its name.' }) },
    resolve(_, args, { fleet }) {
      const { id, name } = parseIdOrName(args);
      const aggregates = fleet.getTable('aggregate');
      return id ? aggregates.get(id) : [...aggregates.values()].find((aggregate) => aggregate.name === name);
    },
  }),
  aggregates: t.field({
    type: AggregateConnection,
    authScopes: { access },
    description: 'Aggregates, by id.',
    args: { zone: t.arg.string({ description: 'Only those of this zone.' }), ...t.arg.connectionArgs() },
    resolve(_, args, { fleet }) {
      const matches = [...fleet.getTable('aggregate').values()].filter(({ zone }) => zone === (args.zone ?? zone));
      return paginateByKey(args, matches, ({ id }) => id);
    },
  }),
}));

const MetadataEntryInput = builder.inputType('MetadataEntryInput', {
  description: 'A key-value attribute of an aggregate.',
  fields: (t) => ({
    key: t.string({ required: true, description: 'Such as "rack".' }),
    value: t.string({ required: true, description: 'Its value.' }),
  }),
});

defineMutation('setAggregate', {
  description: 'Creates or updates an aggregate. An omitted field is unchanged, and null clears it.',
  access: 'providers:write',
  input: (t) => ({
    id: t.id({ description: 'Its UUID. If omitted, the aggregate is matched by `name`.' }),
    name: t.string({ description: 'Unique among aggregates.' }),
    zone: t.string({ description: 'The availability zone of its hosts.' }),
    metadata: t.field({ type: [MetadataEntryInput], description: 'All its metadata.' }),
    addProviderIds: t.idList({ description: 'Providers that join it.' }),
    removeProviderIds: t.idList({ description: 'Providers that leave it.' }),
  }),
  run: (input, execute) => execute(setAggregate(input)),
  payload: (t) => ({
    aggregate: t.expose('result', {
      type: Aggregate,
      nullable: true,
      description: 'The aggregate after the mutation.',
    }),
  }),
});

defineMutation('deleteAggregate', {
  description: 'Deletes an aggregate that has no members and no policy.',
  access: 'providers:write',
  input: (t) => ({ id: t.id({ required: true, description: 'Which aggregate.' }) }),
  run: (input, execute) => execute(deleteAggregate(input)),
});
