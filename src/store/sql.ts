import type { Transaction } from './database.ts';
import { POSITION, type RecordTable, type Row, type Table } from './tables.ts';
import { TIMEOUTS_MS } from './timeouts.ts';

// SELECT statements built from the descriptions in tables.ts. Rows are returned as JSON.

export function toTimestamp(milliseconds: string): string {
  return `to_timestamp(${milliseconds} / 1000)`;
}

function formatFields({ columns }: Table, alias: string, omitted: readonly unknown[] = []): string[] {
  return Object.entries(columns)
    .filter(([name]) => !omitted.includes(name))
    .map(([name, type]) => {
      const column = `${alias}."${name}"`;
      return type === 'time' ? `round(date_part('epoch', ${column}) * 1000)::int8 AS "${name}"` : column;
    });
}

/** Selects the rows of a table, aliased `stored`, without their lists. */
export function selectRows(table: Table): string {
  return `SELECT ${formatFields(table, 'stored').join()} FROM "${table.name}" stored`;
}

/** Selects whole records, aliased `stored`. */
export function selectRecords(table: RecordTable): string {
  const { list } = table;
  if (!list) return selectRows(table);
  const [owner, order] = list.key;
  const items = `SELECT ${formatFields(list, 'item', [owner, POSITION]).join()} FROM "${list.name}" item
    WHERE item."${owner}" = stored.id ORDER BY item."${order}"`;
  return `SELECT ${formatFields(table, 'stored').join()}, ${formatJsonArray(items)} AS "${list.field}"
    FROM "${table.name}" stored`;
}

/** An expression for the rows of `select` as a JSON array. Through JSON, both drivers return numbers as numbers. */
export function formatJsonArray(select: string): string {
  return `array_to_json(ARRAY(SELECT selected_row FROM (${select}) selected_row))`;
}

/** Sets up a transaction that reads one snapshot. */
export const SNAPSHOT_SETUP = `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
  SET LOCAL statement_timeout = ${TIMEOUTS_MS.bulkStatement}; SET LOCAL cursor_tuple_fraction = 1;
  SET LOCAL work_mem = '64MB'; SET LOCAL jit = off`;

/** Yields the rows of `select` in pages, so that a large table is never in memory twice. */
export async function* readPages<Result = Row>(
  transaction: Transaction,
  select: string,
  pageSize = 5000,
): AsyncGenerator<Result[]> {
  const fetch = `FETCH ${pageSize} FROM pages`;
  let page = await transaction.runScript<{ result: Result }>(
    `DECLARE pages NO SCROLL CURSOR FOR SELECT row_to_json(selected_row) AS result FROM (${select}) selected_row; ${fetch}`,
  );
  while (page.length > 0) {
    yield page.map(({ result }) => result);
    page = page.length < pageSize ? [] : await transaction.runScript(fetch);
  }
  await transaction.runScript('CLOSE pages');
}

/** For sums over whole tables, hashing is several times faster than the sorting that the planner tends to prefer. */
export const AGGREGATION_SETTINGS = ['sort', 'incremental_sort', 'indexscan']
  .map((method) => `SET LOCAL enable_${method} = off`)
  .join(';');
