import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Transaction } from './database.ts';
import { toTimestamp } from './sql.ts';
import type { Table } from './tables.ts';

/** Bounds the memory of one statement, and the time that serializing it takes. */
export const ROWS_PER_STATEMENT = 2000;

/** Adds a parameter to the statement, and returns its placeholder. */
export type Bind = (value: unknown) => string;

function formatValue({ columns }: Table, name: string): string {
  return columns[name] === 'time' ? toTimestamp(`input."${name}"`) : `input."${name}"`;
}

/** The rows in the JSON parameter `placeholder`, as a table named `input`. */
function formatInput({ columns }: Table, names: readonly string[], placeholder: string): string {
  const fields = names.map((name) => `"${name}" ${columns[name] === 'time' ? 'float8' : columns[name]}`);
  return `json_to_recordset(${placeholder}::json) AS input(${fields.join()})`;
}

function formatKeyMatch({ key }: Table): string {
  return key.map((name) => `stored."${name}" = input."${name}"`).join(' AND ');
}

const SQL_BUILDERS = {
  insert(table: Table, placeholder: string): string {
    const names = Object.keys(table.columns);
    return `INSERT INTO "${table.name}" ("${names.join('","')}")
      SELECT ${names.map((name) => formatValue(table, name)).join()} FROM ${formatInput(table, names, placeholder)}`;
  },
  update(table: Table, placeholder: string): string {
    const names = Object.keys(table.columns);
    const assignments = names
      .filter((name) => !table.key.includes(name))
      .map((name) => `"${name}" = ${formatValue(table, name)}`);
    return `UPDATE "${table.name}" stored SET ${assignments.join()}
      FROM ${formatInput(table, names, placeholder)} WHERE ${formatKeyMatch(table)}`;
  },
  delete(table: Table, placeholder: string): string {
    return `DELETE FROM "${table.name}" stored
      USING ${formatInput(table, table.key, placeholder)} WHERE ${formatKeyMatch(table)}`;
  },
};
export type Operation = keyof typeof SQL_BUILDERS;

/**
 * The writes of a transaction, sent as one statement for each `ROWS_PER_STATEMENT` rows. The writes of one statement
 * run in no order and do not see each other, so no two may change the same row.
 */
export class WriteBatch {
  readonly #writes: { readonly rowCount: number; readonly buildSql: (bind: Bind) => string }[] = [];

  /** `buildSql` is called when its statement is sent, so that a large batch is never serialized all at once. */
  add(rowCount: number, buildSql: (bind: Bind) => string): void {
    this.#writes.push({ rowCount, buildSql });
  }

  /** Adds a write that reads `rows` from one JSON parameter. */
  addJsonRows(rows: readonly object[], buildSql: (placeholder: string) => string): void {
    for (let start = 0; start < rows.length; start += ROWS_PER_STATEMENT) {
      const chunk = rows.slice(start, start + ROWS_PER_STATEMENT);
      this.add(chunk.length, (bind) => buildSql(bind(JSON.stringify(chunk))));
    }
  }

  addRows(operation: Operation, table: Table, rows: readonly object[]): void {
    this.addJsonRows(rows, (placeholder) => SQL_BUILDERS[operation](table, placeholder));
  }

  /** With `isFinal`, the last statement shares the round trip of COMMIT. */
  async run(transaction: Transaction, { isFinal = false } = {}): Promise<void> {
    const writes = this.#writes;
    for (let index = 0; index < writes.length;) {
      const parameters: unknown[] = [];
      const bind: Bind = (value) => `$${parameters.push(value)}`;
      const clauses: string[] = [];
      for (let rowCount = 0, write = writes[index]; write && rowCount < ROWS_PER_STATEMENT; write = writes[++index]) {
        clauses.push(`write${clauses.length} AS (${write.buildSql(bind)})`);
        rowCount += write.rowCount;
      }
      const sql = `WITH ${clauses.join()} SELECT 1`;
      if (isFinal && index === writes.length) return transaction.runAtCommit(sql, parameters);
      await transaction.query(sql, parameters);
      await yieldToEventLoop();
    }
  }
}
