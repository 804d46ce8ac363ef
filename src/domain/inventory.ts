import { z } from 'zod';
import { DomainError } from './errors.ts';
import { asZodTransform, compareText, listInput, requireDistinctBy, withDefault } from './input.ts';
import { LIMITS } from './limits.ts';
import { symbolicNameInput } from './names.ts';
import { nonNegativeAmountInput, positiveAmountInput } from './resources.ts';

/** How much of one class a provider has, and the amounts in which it can be allocated. */
export interface Inventory {
  readonly resourceClass: string;
  readonly total: number;
  readonly reserved: number;
  readonly minUnit: number;
  readonly maxUnit: number;
  readonly stepSize: number;
  readonly allocationRatio: number;
}

/** Placement's "no maximum". It is the default `maxUnit` of any inventory whose total fits in 32 bits. */
const INT32_MAX = 2 ** 31 - 1;

export function computeCapacity({
  total,
  reserved,
  allocationRatio,
}: Pick<Inventory, 'total' | 'reserved' | 'allocationRatio'>): number {
  return Math.min(Math.floor((total - reserved) * allocationRatio), Number.MAX_SAFE_INTEGER);
}

const inventoryFields = z.object({
  resourceClass: symbolicNameInput,
  total: positiveAmountInput,
  reserved: withDefault(nonNegativeAmountInput, 0),
  minUnit: withDefault(positiveAmountInput, 1),
  maxUnit: positiveAmountInput.nullish(),
  stepSize: withDefault(positiveAmountInput, 1),
  allocationRatio: withDefault(z.number().min(0, 'must not be negative'), 1),
});

function toInventory(fields: z.output<typeof inventoryFields>): Inventory {
  const { resourceClass, total, reserved, minUnit, stepSize, allocationRatio } = fields;
  const maxUnit = fields.maxUnit ?? (total > INT32_MAX ? Number.MAX_SAFE_INTEGER : INT32_MAX);
  if (reserved > total && total > 0) throw new DomainError('INVALID', 'must not exceed total', { field: ['reserved'] });
  if (minUnit > maxUnit) throw new DomainError('INVALID', 'must not exceed maxUnit', { field: ['minUnit'] });
  return { resourceClass, total, reserved, minUnit, maxUnit, stepSize, allocationRatio };
}

export const inventoryInput = inventoryFields.transform(asZodTransform(toInventory));

function createInventoryListInput<Item extends z.ZodType<Inventory>>(
  item: Item,
): z.ZodType<Inventory[], readonly z.input<Item>[]> {
  return listInput(item, LIMITS.inventoriesPerProvider).superRefine(
    requireDistinctBy((inventory) => inventory.resourceClass),
  );
}

export const inventoriesInput = createInventoryListInput(inventoryInput);

/** An agent's report, in which a total of 0 means that the device is gone. */
export const reportedInventoriesInput = createInventoryListInput(
  inventoryFields.extend({ total: nonNegativeAmountInput }).transform(asZodTransform(toInventory)),
);

export function sortInventories(inventories: readonly Inventory[]): Inventory[] {
  return inventories.toSorted((a, b) => compareText(a.resourceClass, b.resourceClass));
}
