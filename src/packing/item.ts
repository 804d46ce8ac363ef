import { sumRequestAmounts } from '../domain/request.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import { formatServerGroupKey, type ServerGroupRecord } from '../domain/server-group.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';

/** One request of a batch or gang, as a strategy sees it. */
export interface Item {
  /** Its index in `trial.items`. */
  readonly index: number;
  readonly order: SchedulingRequest;
  /** The total amount that it requests of each of `trial.classes`. */
  readonly sizes: readonly number[];
  /** Equal for items that differ only in their consumers' ids. */
  readonly shape: number;
  /** Equal for items of one project that differ only in their amounts and consumers. */
  readonly constraintKey: string;
  /** Whether its consumer exists already, and so releases its current allocations. */
  readonly isResize: boolean;
  readonly serverGroup: ServerGroupRecord | undefined;
  /** The items whose `sameHostAs` or `differentHostFrom` names this one. */
  readonly namedBy: readonly Item[];
}

export function getRelatedConsumerIds({ hints }: SchedulingRequest): string[] {
  return [...hints.sameHostAs, ...hints.differentHostFrom];
}

/** Whether its placement and that of other items depend on which is made first. */
export function isOrderDependent({ order, isResize, namedBy }: Item): boolean {
  return isResize || namedBy.length > 0 || getRelatedConsumerIds(order).length > 0;
}

/** Whether hints or current allocations leave it few hosts, so that it should be placed before the others. */
export function isConstrained(item: Item): boolean {
  return item.order.hints.host !== null || isOrderDependent(item);
}

/** The items for `requests`, and the resource classes that any of them requests. */
export function createItems(
  transaction: IndexTransaction,
  requests: readonly SchedulingRequest[],
): { items: Item[]; classes: string[] } {
  const totals = requests.map(({ request }) => sumRequestAmounts(request));
  const classes = [...new Set(totals.flatMap((amounts) => [...amounts.keys()]))];
  const shapes = new Map<string, number>();
  const referencedIds = new Set(requests.flatMap(getRelatedConsumerIds));
  const referrersById = new Map<string, Item[]>();
  const items = requests.map((order, index): Item => {
    const { consumer, request, hints } = order;
    const stored = transaction.getConsumer(consumer.id);
    const groupName = hints.serverGroup ?? stored?.serverGroup;
    const id = stored || referencedIds.has(consumer.id) ? consumer.id : null;
    let shape: number | undefined;
    let constraintKey: string | undefined;
    return {
      index,
      order,
      sizes: classes.map((name) => totals[index]?.get(name) ?? 0),
      // Lazy, because a commit needs it only for the items that it must repair.
      get shape() {
        shape ??= shapes.getOrInsertComputed(JSON.stringify([{ ...consumer, id }, request, hints]), () => shapes.size);
        return shape;
      },
      get constraintKey() {
        constraintKey ??= JSON.stringify([consumer.projectId, request, hints, groupName], (key, value) =>
          key === 'amount' ? undefined : value,
        );
        return constraintKey;
      },
      isResize: stored !== undefined,
      serverGroup: groupName
        ? transaction.fleet.getTable('serverGroup').get(formatServerGroupKey(consumer.projectId, groupName))
        : undefined,
      namedBy: referrersById.getOrInsertComputed(consumer.id, () => []),
    };
  });
  for (const item of items) for (const id of getRelatedConsumerIds(item.order)) referrersById.get(id)?.push(item);
  return { items, classes };
}
