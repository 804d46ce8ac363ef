import { z } from 'zod';
import { allocationsInput, consumerIdInput } from '../domain/consumer.ts';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import {
  labelInput,
  listInput,
  parseInput,
  requireDistinctBy,
  setInput,
  uuidInput,
  withDefault,
  withNullDefault,
} from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { symbolicNameInput } from '../domain/names.ts';
import { providerNameInput } from '../domain/provider.ts';
import type { Command } from './command.ts';
import { putImportedConsumer, putImportedNames, putImportedProvider } from './import-fleet.ts';
import { checkNameIsUnique, removeProvider } from './provider-edits.ts';

/** Placement can store inventories that `inventoryInput` rejects, such as one with `minUnit` above `maxUnit`. */
const inventoryInput = z.object({
  resourceClass: symbolicNameInput,
  total: z.int().min(0),
  reserved: z.int().min(0),
  minUnit: z.int().min(1),
  maxUnit: z.int().min(1),
  stepSize: z.int().min(1),
  allocationRatio: z.number(),
});

const providerInput = z.object({
  id: uuidInput,
  name: providerNameInput,
  parentId: withNullDefault(uuidInput),
  generation: z.int32().min(0),
  inventories: listInput(inventoryInput, LIMITS.inventoriesPerProvider).superRefine(
    requireDistinctBy(({ resourceClass }) => resourceClass),
  ),
  traits: setInput(symbolicNameInput),
  aggregates: setInput(uuidInput),
});

const consumerInput = z.object({
  id: consumerIdInput,
  projectId: labelInput,
  userId: labelInput,
  type: withNullDefault(labelInput),
  generation: z.int32().min(0),
  allocations: allocationsInput.refine(({ length }) => length > 0, 'must not be empty'),
});

const namesInput = withDefault(listInput(symbolicNameInput, LIMITS.providersPerSync), []);

const changesInput = z.object({
  resourceClasses: namesInput,
  traits: namesInput,
  deletedConsumerIds: withDefault(listInput(consumerIdInput, LIMITS.consumersPerCall), []),
  providers: withDefault(listInput(providerInput, LIMITS.providersPerSync), []),
  deletedProviderIds: withDefault(listInput(uuidInput, LIMITS.providersPerSync), []),
  consumers: withDefault(listInput(consumerInput, LIMITS.consumersPerCall), []),
});

/** Copies changes from another service. Like `importFleet`, it keeps generations and bypasses admission. */
export function importChanges(input: unknown): Command<null> {
  const { resourceClasses, traits, deletedConsumerIds, providers, deletedProviderIds, consumers } = parseInput(
    changesInput,
    input,
  );
  return {
    name: 'importChanges',
    consumerIds: [...deletedConsumerIds, ...consumers.map(({ id }) => id)],
    run(transaction) {
      const { fleet, actor } = transaction;
      if (actor.projectScope !== null)
        throw new DomainError('FORBIDDEN', 'This needs the right to fleet:import for all projects');
      putImportedNames(transaction, { resourceClass: resourceClasses, trait: traits });
      for (const id of deletedConsumerIds) if (transaction.getConsumer(id)) transaction.remove('consumer', id);
      for (const [index, provider] of providers.entries()) {
        withFieldPath(['providers', index], () => putImportedProvider(transaction, provider));
      }
      for (const [index, id] of deletedProviderIds.entries()) {
        const provider = fleet.trees.get(id);
        if (provider) withFieldPath(['deletedProviderIds', index], () => removeProvider(transaction, provider));
      }
      for (const [index, { name }] of providers.entries())
        withFieldPath(['providers', index], () => checkNameIsUnique(fleet, name));
      for (const [index, consumer] of consumers.entries()) {
        withFieldPath(['consumers', index], () => putImportedConsumer(transaction, consumer));
      }
      return null;
    },
  };
}
