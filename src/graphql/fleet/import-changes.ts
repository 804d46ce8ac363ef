import { importChanges } from '../../commands/import-changes.ts';
import { builder } from '../builder.ts';
import { ProviderAllocationInput } from '../claims/claim.ts';
import { defineMutation } from '../mutation.ts';
import { InventoryInput } from './inventory.ts';

const GENERATION_DESCRIPTION = 'Its generation in the source, which it also gets here.';

const ImportedProviderInput = builder.inputType('ImportedProviderInput', {
  description: 'A provider of another service. An existing one keeps its capabilities and cordon.',
  fields: (t) => ({
    id: t.id({ required: true, description: 'Its UUID.' }),
    name: t.string({ required: true, description: 'Unique in the fleet.' }),
    parentId: t.id({ description: 'Null for a root.' }),
    generation: t.int({ required: true, description: GENERATION_DESCRIPTION }),
    inventories: t.field({
      type: [InventoryInput],
      required: true,
      description: 'All its inventories, with every field.',
    }),
    traits: t.stringList({ required: true, description: 'All its traits.' }),
    aggregates: t.idList({ required: true, description: 'The UUIDs of all its aggregates.' }),
  }),
});

const ImportedConsumerInput = builder.inputType('ImportedConsumerInput', {
  description: 'A consumer of another service. An existing one keeps its labels.',
  fields: (t) => ({
    id: t.id({ required: true, description: 'Its id.' }),
    projectId: t.id({ required: true, description: 'Its project.' }),
    userId: t.id({ required: true, description: 'Its user.' }),
    type: t.string({ description: 'Its type, such as INSTANCE.' }),
    generation: t.int({ required: true, description: GENERATION_DESCRIPTION }),
    allocations: t.field({ type: [ProviderAllocationInput], required: true, description: 'All its allocations.' }),
  }),
});

defineMutation('importChanges', {
  description:
    'Copies changes from another placement service, atomically, as `berth import placement --update` does. ' +
    'The consumers are already running, so capacity, quotas and cordons are not checked.',
  access: 'fleet:import',
  input: (t) => ({
    resourceClasses: t.stringList({ description: 'Created if missing.' }),
    traits: t.stringList({ description: 'Created if missing.' }),
    deletedConsumerIds: t.idList({ description: 'Released before providers are written.' }),
    providers: t.field({ type: [ImportedProviderInput], description: 'Created or replaced, parents before children.' }),
    deletedProviderIds: t.idList({ description: 'Deleted after `providers` are written, children before parents.' }),
    consumers: t.field({ type: [ImportedConsumerInput], description: 'Created or replaced last.' }),
  }),
  run: (input, execute) => execute(importChanges(input)),
});
