import { deleteInventory, setInventory } from '../../commands/providers.ts';
import type { InventoryUsage } from '../../fleet/inventory-usage.ts';
import { builder } from '../builder.ts';
import { defineMutation } from '../mutation.ts';
import { ResourceProvider } from '../refs.ts';
import { buildGenerationField, buildProviderPayload } from './provider-payload.ts';

const DESCRIPTIONS = {
  resourceClass: 'Such as VCPU or CUSTOM_GOLD.',
  total: 'The total amount.',
  reserved: 'The amount that is never allocated.',
  minUnit: 'The minimum amount of one allocation.',
  maxUnit: 'The maximum amount of one allocation.',
  stepSize: 'Amounts are multiples of this.',
  allocationRatio: 'The overcommit factor.',
};

const Inventory = builder.objectRef<InventoryUsage>('Inventory').implement({
  description: 'How much of one class a provider has, and how much of that is in use.',
  fields(t) {
    const buildAmountField = (name: 'total' | 'reserved' | 'minUnit' | 'maxUnit' | 'stepSize') =>
      t.field({ type: 'Amount', description: DESCRIPTIONS[name], resolve: ({ inventory }) => inventory[name] });
    return {
      resourceClass: t.string({
        description: DESCRIPTIONS.resourceClass,
        resolve: (usage) => usage.inventory.resourceClass,
      }),
      total: buildAmountField('total'),
      reserved: buildAmountField('reserved'),
      minUnit: buildAmountField('minUnit'),
      maxUnit: buildAmountField('maxUnit'),
      stepSize: buildAmountField('stepSize'),
      allocationRatio: t.float({
        description: DESCRIPTIONS.allocationRatio,
        resolve: (usage) => usage.inventory.allocationRatio,
      }),
      capacity: t.expose('capacity', { type: 'Amount', description: '(total - reserved) * allocationRatio.' }),
      used: t.expose('used', {
        type: 'Amount',
        description: 'The allocated amount. It can exceed a lowered capacity.',
      }),
      free: t.expose('free', { type: 'Amount', description: 'capacity - used, and at least 0.' }),
    };
  },
});

builder.objectField(ResourceProvider, 'inventories', (t) =>
  t.field({
    type: [Inventory],
    access: 'providers:read',
    description: 'Its inventories, by class.',
    resolve: (provider, _, context) => context.getSnapshot(provider).inventories,
  }),
);

export const InventoryInput = builder.inputType('InventoryInput', {
  description: 'How much of one class a provider has.',
  fields: (t) => ({
    resourceClass: t.string({ required: true, description: DESCRIPTIONS.resourceClass }),
    total: t.field({ type: 'Amount', required: true, description: DESCRIPTIONS.total }),
    reserved: t.field({ type: 'Amount', description: `${DESCRIPTIONS.reserved} 0 by default.` }),
    minUnit: t.field({ type: 'Amount', description: `${DESCRIPTIONS.minUnit} 1 by default.` }),
    maxUnit: t.field({ type: 'Amount', description: `${DESCRIPTIONS.maxUnit} Unlimited by default.` }),
    stepSize: t.field({ type: 'Amount', description: `${DESCRIPTIONS.stepSize} 1 by default.` }),
    allocationRatio: t.float({ description: `${DESCRIPTIONS.allocationRatio} 1 by default.` }),
  }),
});

defineMutation('setInventory', {
  description: "Adds or replaces a provider's inventory of one class. It may leave the provider over capacity.",
  access: 'providers:write',
  input: (t) => ({
    providerId: t.id({ required: true, description: 'Which provider.' }),
    generation: buildGenerationField(t),
    inventory: t.field({ type: InventoryInput, required: true, description: 'The whole inventory.' }),
  }),
  run: (input, execute) => execute(setInventory(input)),
  payload: buildProviderPayload,
});

defineMutation('deleteInventory', {
  description: "Deletes a provider's inventory of one class, unless it is in use.",
  access: 'providers:write',
  input: (t) => ({
    providerId: t.id({ required: true, description: 'Which provider.' }),
    generation: buildGenerationField(t),
    resourceClass: t.string({ required: true, description: 'Which inventory.' }),
  }),
  run: (input, execute) => execute(deleteInventory(input)),
  payload: buildProviderPayload,
});
