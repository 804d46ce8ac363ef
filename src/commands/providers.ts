import { z } from 'zod';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { parseInput, uuidInput } from '../domain/input.ts';
import { inventoryInput } from '../domain/inventory.ts';
import { symbolicNameInput } from '../domain/names.ts';
import {
  cordonReasonInput,
  type ProviderRecord,
  providerContentsInput,
  providerNameInput,
} from '../domain/provider.ts';
import type { Command } from './command.ts';
import {
  addProvider,
  checkNameIsUnique,
  editProvider,
  type GenerationUpdate,
  removeProvider,
  requireProviderGeneration,
} from './provider-edits.ts';

const generationInput = z.int().nullish();

const createInput = providerContentsInput.extend({
  id: uuidInput.nullish(),
  name: providerNameInput,
  parentId: uuidInput.nullish(),
});

export function createProvider(input: z.input<typeof createInput>): Command<ProviderRecord> {
  const { id, name, ...edit } = parseInput(createInput, input);
  return {
    name: 'createResourceProvider',
    run(transaction) {
      if (id && transaction.fleet.trees.get(id)) {
        const reason = { is: 'duplicateId', providerId: id } as const;
        throw new DomainError('INVALID', `Another provider has the id ${id}`, { field: ['id'], reason });
      }
      const record = addProvider(transaction, id ?? transaction.generateId(), name, edit);
      checkNameIsUnique(transaction.fleet, name);
      return record;
    },
  };
}

const updateInput = providerContentsInput.extend({
  id: uuidInput,
  generation: generationInput,
  name: providerNameInput.nullish(),
  parentId: uuidInput.nullish(),
  cordonReason: cordonReasonInput,
});

export function updateProvider(
  input: z.input<typeof updateInput>,
  generationUpdate?: GenerationUpdate,
): Command<ProviderRecord> {
  const { id, generation, ...edit } = parseInput(updateInput, input);
  return {
    name: 'updateResourceProvider',
    run(transaction) {
      const record = editProvider(
        transaction,
        requireProviderGeneration(transaction.fleet, id, generation),
        edit,
        generationUpdate,
      );
      checkNameIsUnique(transaction.fleet, record.name);
      return record;
    },
  };
}

const deleteInput = z.object({ id: uuidInput, generation: generationInput });

export function deleteProvider(input: z.input<typeof deleteInput>): Command<null> {
  const { id, generation } = parseInput(deleteInput, input);
  return {
    name: 'deleteResourceProvider',
    run(transaction) {
      const provider = requireProviderGeneration(transaction.fleet, id, generation);
      withFieldPath(['id'], () => removeProvider(transaction, provider));
      return null;
    },
  };
}

const setInventoryInput = z.object({ providerId: uuidInput, generation: generationInput, inventory: inventoryInput });

/** Adds or replaces the inventory of one class. */
export function setInventory(
  input: z.input<typeof setInventoryInput>,
  generationUpdate?: GenerationUpdate,
): Command<ProviderRecord> {
  const { providerId, generation, inventory } = parseInput(setInventoryInput, input);
  return {
    name: 'setInventory',
    run(transaction) {
      const provider = requireProviderGeneration(transaction.fleet, providerId, generation, 'providerId');
      const others = provider.record.inventories.filter((other) => other.resourceClass !== inventory.resourceClass);
      return editProvider(transaction, provider, { inventories: [...others, inventory] }, generationUpdate);
    },
  };
}

const deleteInventoryInput = z.object({
  providerId: uuidInput,
  generation: generationInput,
  resourceClass: symbolicNameInput,
});

export function deleteInventory(input: z.input<typeof deleteInventoryInput>): Command<ProviderRecord> {
  const { providerId, generation, resourceClass } = parseInput(deleteInventoryInput, input);
  return {
    name: 'deleteInventory',
    run(transaction) {
      const provider = requireProviderGeneration(transaction.fleet, providerId, generation, 'providerId');
      if (!provider.inventories.has(resourceClass)) {
        throw new DomainError('NOT_FOUND', `"${provider.name}" has no inventory of ${resourceClass}`, {
          field: ['resourceClass'],
          reason: { is: 'noInventory', providerId, resourceClass },
        });
      }
      const inventories = provider.record.inventories.filter((other) => other.resourceClass !== resourceClass);
      return editProvider(transaction, provider, { inventories });
    },
  };
}
