import { z } from 'zod';
import { listInput, requireDistinctBy, withDefault, withNullDefault } from './input.ts';
import { LIMITS } from './limits.ts';
import { internClassName, symbolicNameInput } from './names.ts';

export interface ResourceAmount {
  readonly resourceClass: string;
  readonly amount: number;
}

export const positiveAmountInput = z.int().min(1, 'must be at least 1');
export const nonNegativeAmountInput = z.int().min(0, 'must not be negative');

function createAmountListInput(amount: z.ZodInt): z.ZodType<ResourceAmount[], readonly ResourceAmount[]> {
  return listInput(
    z.object({ resourceClass: symbolicNameInput.overwrite(internClassName), amount }),
    LIMITS.inventoriesPerProvider,
  ).superRefine(requireDistinctBy((resource) => resource.resourceClass));
}

export const resourcesInput = createAmountListInput(positiveAmountInput);

/** Sums `parts` by class, in order of first appearance. */
export function sumResources(parts: Iterable<{ readonly resources: readonly ResourceAmount[] }>): ResourceAmount[] {
  const totals = new Map<string, number>();
  for (const { resources } of parts) {
    for (const { resourceClass, amount } of resources) {
      totals.set(resourceClass, (totals.get(resourceClass) ?? 0) + amount);
    }
  }
  return Array.from(totals, ([resourceClass, amount]) => ({ resourceClass, amount }));
}

/** The positive differences `minuend - subtrahend`, by class. */
export function subtractResources(
  minuend: readonly ResourceAmount[],
  subtrahend: readonly ResourceAmount[],
): ResourceAmount[] {
  const subtracted = new Map(subtrahend.map(({ resourceClass, amount }) => [resourceClass, amount]));
  return minuend
    .map(({ resourceClass, amount }) => ({ resourceClass, amount: amount - (subtracted.get(resourceClass) ?? 0) }))
    .filter(({ amount }) => amount > 0);
}

/** An amount of one class on the providers that have `trait`. */
export interface TraitAmount extends ResourceAmount {
  readonly trait: string;
}

/** Nearly every consumer has these, so usage is not indexed by provider for them, and no limit by trait can name them. */
export const BASE_CLASSES: readonly string[] = ['VCPU', 'MEMORY_MB', 'DISK_GB'];

/** The name under which limit arithmetic and its messages treat a `TraitAmount` as a class of its own. */
export function formatTraitResource({ resourceClass, trait }: Omit<TraitAmount, 'amount'>): string {
  return `${resourceClass} with ${trait}`;
}

/** A limit on the usage of a project or a queue. A class that it omits is unlimited. */
export interface ResourceLimit {
  readonly consumers: number | null;
  readonly resources: readonly ResourceAmount[];
  /** Only in a maximum. */
  readonly traitResources?: readonly TraitAmount[] | null | undefined;
}

const traitAmountInput = z.object({
  resourceClass: symbolicNameInput.refine((name) => !BASE_CLASSES.includes(name), {
    error: ({ input }) => `${input} cannot be limited by trait`,
  }),
  trait: symbolicNameInput,
  amount: nonNegativeAmountInput,
});

export const resourceLimitInput = z.object({
  traitResources: listInput(traitAmountInput).superRefine(requireDistinctBy(formatTraitResource)).nullish(),
  consumers: withNullDefault(nonNegativeAmountInput),
  resources: withDefault(createAmountListInput(nonNegativeAmountInput), []),
});

export interface QuotaRecord {
  readonly projectId: string;
  readonly maximum: ResourceLimit;
}
