import { z } from 'zod';
import type { Database, Transaction } from './database.ts';
import { MODELS } from './generated/tables.ts';
import { BULK_SETTINGS, CHECK_CONSTRAINTS, formatLockScript } from './lock.ts';
import { readHead } from './log.ts';
import { applyMigrations, findPendingMigrations, readMigrations } from './migrations.ts';
import { readPages, SNAPSHOT_SETUP, selectRows } from './sql.ts';
import type { Table } from './tables.ts';
import { TIMEOUTS_MS } from './timeouts.ts';
import { WriteBatch } from './write-batch.ts';

// A backup is JSON lines: a header, pages of rows, and a trailer with the row count, which proves that it is complete.

const FORMAT = 'berth-backup';
const VERSION = 1;

const ALL_TABLES: Table[] = Object.values(MODELS);

const headerSchema = z.object({ format: z.literal(FORMAT), version: z.int(), migrations: z.array(z.string()) });
const pageSchema = z.object({ table: z.string(), rows: z.array(z.looseObject({})) });
const lineSchema = z.union([pageSchema, z.object({ rowCount: z.int() })]);

export interface BackupSummary {
  readonly rowCount: number;
  /** The last commit in the backup. */
  readonly sequence: number;
}

/** A single log entry or idempotency record may hold megabytes. */
function getRowsPerLine(table: Table): number {
  return table.name === MODELS.LogEntry.name || table.name === MODELS.Receipt.name ? 32 : 2000;
}

/** Passes the lines of a consistent backup to `consume`. Servers on PostgreSQL may continue to write meanwhile. */
export async function createBackup(
  database: Database,
  consume: (lines: AsyncIterable<string>) => Promise<void>,
): Promise<BackupSummary> {
  if ((await findPendingMigrations(database)).length > 0) {
    throw new Error('The database is empty, or belongs to an older release of Berth. Back it up with that release.');
  }
  return database.runTransaction(SNAPSHOT_SETUP, async (transaction) => {
    const { sequence } = await readHead(transaction);
    const migrations = readMigrations().map(({ name }) => name);
    let rowCount = 0;
    async function* generateLines(): AsyncGenerator<string> {
      yield `${JSON.stringify({ format: FORMAT, version: VERSION, migrations, sequence })}\n`;
      for (const table of ALL_TABLES) {
        for await (const rows of readPages(transaction, selectRows(table), getRowsPerLine(table))) {
          rowCount += rows.length;
          yield `${JSON.stringify({ table: table.name, rows })}\n`;
        }
      }
      yield `${JSON.stringify({ rowCount })}\n`;
    }
    await consume(generateLines());
    return { rowCount, sequence };
  });
}

function parseLine<Line>(schema: z.ZodType<Line>, line: string | undefined, errorMessage: string): Line {
  try {
    return schema.parse(JSON.parse(line ?? ''));
  } catch {
    throw new Error(errorMessage);
  }
}

/** Returns the number of migrations that the backup's database had. Throws if this release lacks any of them. */
export function parseBackupHeader(line: string | undefined): number {
  const { version, migrations } = parseLine(headerSchema, line, 'This is not a file that "berth backup" wrote');
  const known = readMigrations();
  if (version === VERSION && migrations.every((name, index) => known[index]?.name === name)) return migrations.length;
  throw new Error('A newer release of Berth wrote this backup. Restore it with that release, or a later one.');
}

/** Describes the tables of the current schema from the catalog, because schema.prisma describes only the latest ones. */
function readTables(transaction: Transaction): Promise<Table[]> {
  return transaction.query(`SELECT relname::text AS name, '[]'::json AS key, json_object_agg(attname,
      CASE WHEN atttypid = 'timestamptz'::regtype THEN 'time' ELSE format_type(atttypid, NULL) END) AS columns
    FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE nspname = current_schema() AND relkind = 'r' AND attnum > 0 AND NOT attisdropped
      AND relname <> '_prisma_migrations'
    GROUP BY 1`);
}

function formatTableList(tables: readonly Table[]): string {
  return tables.map(({ name }) => `"${name}"`).join();
}

/** Creates the tables as the first `migrationCount` migrations define them, without rows. Refuses a used database. */
async function createEmptyTables(transaction: Transaction, migrationCount: number): Promise<Table[]> {
  const migrations = readMigrations();
  if ((await findPendingMigrations(transaction)).length < migrations.length) {
    if ((await readHead(transaction)).sequence > 0) {
      throw new Error(
        'The database is not empty, and was left untouched. Restore into a new one, before any server starts.',
      );
    }
    await applyMigrations(transaction);
    if (migrationCount === migrations.length) return deleteAllRows(transaction, ALL_TABLES);
    await transaction.runScript(`DROP TABLE ${formatTableList(ALL_TABLES)}; DELETE FROM _prisma_migrations`);
  }
  const foreignNames = new Set((await readTables(transaction)).map(({ name }) => name));
  await applyMigrations(transaction, migrationCount);
  return deleteAllRows(
    transaction,
    (await readTables(transaction)).filter(({ name }) => !foreignNames.has(name)),
  );
}

/** Deletes the rows that migrations insert. The backup has them too. */
async function deleteAllRows(transaction: Transaction, tables: Table[]): Promise<Table[]> {
  await transaction.runScript(tables.map(({ name }) => `DELETE FROM "${name}"`).join(';'));
  return tables;
}

/**
 * Fills an empty database from the lines after the header, in one transaction. It loads the rows into the tables of
 * the backup's release, and then applies the later migrations, as an upgrade of that release's database would.
 */
export async function restoreBackup(
  database: Database,
  migrationCount: number,
  lines: AsyncIterable<string>,
): Promise<BackupSummary> {
  const summary = await database.runTransaction(
    `${formatLockScript(TIMEOUTS_MS.lock)}; ${BULK_SETTINGS}`,
    async (transaction, locked) => {
      await locked;
      const tables = await createEmptyTables(transaction, migrationCount);
      let rowCount = 0;
      let expectedRowCount: number | undefined;
      for await (const line of lines) {
        const parsed = parseLine(lineSchema, line, 'The backup is damaged');
        if ('rowCount' in parsed) {
          expectedRowCount = parsed.rowCount;
          continue;
        }
        const table = tables.find(({ name }) => name === parsed.table);
        if (!table) throw new Error(`The backup is damaged: its release has no table "${parsed.table}"`);
        const batch = new WriteBatch();
        batch.addRows('insert', table, parsed.rows);
        await batch.run(transaction);
        rowCount += parsed.rows.length;
      }
      if (rowCount !== expectedRowCount) throw new Error('The backup is incomplete');
      await transaction.runScript(`ANALYZE ${formatTableList(tables)}; ${CHECK_CONSTRAINTS}`);
      await applyMigrations(transaction);
      return { rowCount, sequence: (await readHead(transaction)).sequence };
    },
  );
  await database.runVacuum?.();
  return summary;
}
