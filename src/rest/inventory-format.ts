import type { z } from 'zod';
import { DomainError, type ErrorReason } from '../domain/errors.ts';
import type { Inventory, inventoryInput } from '../domain/inventory.ts';
import { symbolicNameInput } from '../domain/names.ts';
import { HttpError } from './errors.ts';
import { compareClasses } from './resources.ts';
import type { InventoriesBody, InventoryBody } from './schemas.ts';

type InventoryInUse = ErrorReason & { is: 'inventoryInUse' };
export type InventoryInput = z.input<typeof inventoryInput>;

export function formatInventory(inventory: Inventory): Required<InventoryBody> {
  return {
    total: inventory.total,
    reserved: inventory.reserved,
    min_unit: inventory.minUnit,
    max_unit: inventory.maxUnit,
    step_size: inventory.stepSize,
    allocation_ratio: inventory.allocationRatio,
  };
}

export function readInventory(resourceClass: string, body: InventoryBody): InventoryInput {
  // Placement reports a malformed class name as an unknown class.
  if (!symbolicNameInput.safeParse(resourceClass).success) {
    const reason = { is: 'unknownClass', names: [resourceClass] } as const;
    throw new DomainError('INVALID', `Unknown resource class: ${resourceClass}`, { reason });
  }
  return {
    resourceClass,
    total: body.total,
    reserved: body.reserved,
    minUnit: body.min_unit,
    maxUnit: body.max_unit,
    stepSize: body.step_size,
    allocationRatio: body.allocation_ratio,
  };
}

export function readInventories({ inventories }: Pick<InventoriesBody, 'inventories'>): InventoryInput[] {
  return Object.entries(inventories).map(([resourceClass, body]) => readInventory(resourceClass, body));
}

export function formatInventoryInUse(reason: InventoryInUse): string {
  const classes = reason.resourceClasses.toSorted(compareClasses).join(', ');
  return `Inventory for '${classes}' on resource provider '${reason.providerId}' in use.`;
}

export function createInventoryInUseError(reason: InventoryInUse, preface = 'update conflict: '): HttpError {
  return new HttpError(409, preface + formatInventoryInUse(reason), { code: 'inventory.inuse' });
}
