import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { labelInput } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Connection, Page } from './connection.ts';
import type { Context } from './context.ts';
import type { TimeKey } from './sort-order.ts';

/** The cost of reading one row, in fields of a reply. It is charged before the read. */
export const ROW_COST = 25;

/** The cost of one counting statement. */
export const COUNT_COST = ROW_COST * LIMITS.pageSize;

/** Prisma converts a statement's rows synchronously, and more than this would block the event loop. */
const ROWS_PER_STATEMENT = 5000;

/** Keys for a table that is paged by its text primary key. */
export const ID_KEYS = { keySchema: labelInput, getKey: ({ id }: { readonly id: string }): string => id };

/** A Prisma model's reads, with the rows that they return. */
interface Table<Row> {
  findMany(query: { where: object; orderBy: Record<string, 'asc' | 'desc'>[]; take: number }): Promise<Row[]>;
  count(query: { where: object }): Promise<number>;
}

/** Reads `page` of the rows that match `where`, sorted by `id`, or by `timeColumn` and then `id`. */
export async function readPage<Row>(
  { budget }: Context,
  table: Table<Row>,
  page: Page<Row, string | TimeKey>,
  {
    where,
    timeColumn,
    isDescending = false,
  }: { where: object; timeColumn?: string | undefined; isDescending?: boolean },
): Promise<Connection<Row>> {
  const buildBound = (key: string | TimeKey | undefined, operator: 'gt' | 'lt'): object[] => {
    if (key === undefined) return [];
    if (typeof key === 'string') return [{ id: { [operator]: key } }];
    const [column, time] = [timeColumn as string, new Date(key[1])];
    return [{ OR: [{ [column]: { [operator]: time } }, { [column]: time, id: { [operator]: key[2] } }] }];
  };
  const [lower, upper] = isDescending ? [page.before, page.after] : [page.after, page.before];
  const direction = isDescending === page.isBackward ? 'asc' : 'desc';
  budget.spend(ROW_COST * page.size);
  const rows = await table.findMany({
    where: { AND: [where, ...buildBound(lower, 'gt'), ...buildBound(upper, 'lt')] },
    orderBy: (timeColumn ? [timeColumn, 'id'] : ['id']).map((column) => ({ [column]: direction })),
    take: page.size + 1,
  });
  return page.toConnection(rows, () => {
    budget.spend(COUNT_COST);
    return table.count({ where });
  });
}

/** Calls `load` once for each run of `keys` that is estimated to return `ROWS_PER_STATEMENT` rows. */
export async function loadInChunks<Key, Value>(
  keys: readonly Key[],
  estimateRows: (key: Key) => number,
  load: (keys: readonly Key[]) => Promise<Value[]>,
): Promise<Value[]> {
  const chunks: Value[][] = [];
  for (let start = 0, end = 0; start < keys.length; start = end) {
    for (let rowCount = 0; end < keys.length && rowCount < ROWS_PER_STATEMENT;)
      rowCount += estimateRows(keys[end++] as Key) || 1;
    chunks.push(await load(keys.slice(start, end)));
  }
  return chunks.flat();
}

function createBarrier(): { released?: Promise<void> | undefined } {
  return {};
}

/**
 * The items of a long list are resolved over several ticks, and DataLoader batches within one. Await this before a
 * load: it releases all callers in the same tick, after the last queued item.
 */
export function waitForSiblings(context: Context): Promise<void> {
  const barrier = context.getInstance(createBarrier);
  barrier.released ??= context.budget.enqueueTask(yieldToEventLoop).then(() => {
    barrier.released = undefined;
  });
  return barrier.released;
}
