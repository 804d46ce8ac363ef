import type { ResourceLimit } from '../domain/resources.ts';
import { sum } from '../lib/numbers.ts';
import type { UsageTotals } from './usage-index.ts';

/** The entry of a `ResourceLimit` that an increase would exceed. */
export interface ExceededLimit {
  /** A resource class, or "consumers". */
  readonly name: string;
  readonly maximum: number;
  readonly increase: number;
}

/**
 * The arithmetic of quotas and queue maxima: finds the first entry of `limit` that `increase` would exceed on top of
 * the sum of `usages`. Only a positive increase can exceed an entry, so usage above a lowered limit may stay or shrink.
 */
export function findExceededLimit(
  limit: ResourceLimit | undefined,
  increase: UsageTotals,
  ...usages: readonly (UsageTotals | undefined)[]
): ExceededLimit | undefined {
  if (!limit) return undefined;
  const checkEntry = (name: string, maximum: number, getAmount: (totals: UsageTotals) => number) => {
    const amount = getAmount(increase);
    const isExceeded = amount > 0 && amount + sum(usages.map((usage) => (usage ? getAmount(usage) : 0))) > maximum;
    return isExceeded ? { name, maximum, increase: amount } : undefined;
  };
  let exceeded = checkEntry('consumers', limit.consumers ?? Infinity, (totals) => totals.consumerCount);
  for (const { resourceClass, amount } of limit.resources) {
    exceeded ??= checkEntry(resourceClass, amount, (totals) => totals.resources.get(resourceClass) ?? 0);
  }
  return exceeded;
}
