import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { Database, Session, Transaction } from './database.ts';
import { BULK_SETTINGS, CHECK_CONSTRAINTS, formatLockScript } from './lock.ts';
import { TIMEOUTS_MS } from './timeouts.ts';

export interface Migration {
  readonly name: string;
  readonly sql: string;
  readonly checksum: string;
}

const DIRECTORY = new URL('../../prisma/migrations/', import.meta.url);

/** Prisma Migrate's own table, so that `prisma migrate status` reports the same history. */
const CREATE_HISTORY = `CREATE TABLE IF NOT EXISTS _prisma_migrations (
  id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz,
  migration_name varchar(255) NOT NULL, logs text, rolled_back_at timestamptz,
  started_at timestamptz NOT NULL DEFAULT now(), applied_steps_count integer NOT NULL DEFAULT 0)`;

export function readMigrations(): Migration[] {
  const names = readdirSync(DIRECTORY, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? entry.name : [],
  );
  return names.sort().map((name) => {
    // Git may have changed the line endings.
    const sql = readFileSync(new URL(`${name}/migration.sql`, DIRECTORY), 'utf8').replaceAll('\r\n', '\n');
    return { name, sql, checksum: createHash('sha256').update(sql).digest('hex') };
  });
}

/** Returns the migrations that the database lacks. Throws if it has one that this release does not know. */
export async function findPendingMigrations(session: Session): Promise<Migration[]> {
  const pending = new Map(readMigrations().map((migration) => [migration.name, migration]));
  const history = await session.query("SELECT 1 WHERE to_regclass('_prisma_migrations') IS NOT NULL");
  if (history.length === 0) return [...pending.values()];
  const applied = await session.query<Omit<Migration, 'sql'>>(
    'SELECT migration_name AS name, checksum FROM _prisma_migrations WHERE finished_at IS NOT NULL',
  );
  for (const { name, checksum } of applied) {
    if (pending.get(name)?.checksum !== checksum) {
      throw new Error(
        `The database has a migration "${name}" that this release of Berth does not know, and was left untouched. ` +
          'It belongs to a newer release, or to another program.',
      );
    }
    pending.delete(name);
  }
  return [...pending.values()];
}

async function checkEncoding(session: Session): Promise<void> {
  const [row] = await session.query<{ server_encoding: string }>('SHOW server_encoding');
  if (row?.server_encoding === 'UTF8') return;
  throw new Error(`The database's encoding is ${row?.server_encoding}. Berth needs one created with ENCODING 'UTF8'.`);
}

/** Applies the pending ones among the first `count` migrations. The caller holds the write lock. */
export async function applyMigrations(transaction: Transaction, count = Infinity): Promise<void> {
  await checkEncoding(transaction);
  await transaction.runScript(CREATE_HISTORY);
  const selectedNames = new Set(
    readMigrations()
      .slice(0, count)
      .map(({ name }) => name),
  );
  for (const { name, sql, checksum } of await findPendingMigrations(transaction)) {
    if (!selectedNames.has(name)) continue;
    // A table with deferred checks pending cannot be altered by the next migration.
    await transaction.runScript(`${sql}\n; ${CHECK_CONSTRAINTS}; SET CONSTRAINTS ALL DEFERRED`);
    await transaction.query(
      `INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at, applied_steps_count)
        VALUES ($1, $2, $3, now(), 1)`,
      [randomUUID(), checksum, name],
    );
  }
}

/** Brings the tables up to date in one transaction. Of servers that start together, one migrates and the others wait. */
export async function migrateDatabase(database: Database): Promise<void> {
  if ((await findPendingMigrations(database)).length === 0) return;
  await database.runTransaction(BULK_SETTINGS, async (transaction) => {
    await transaction.runScript(formatLockScript(TIMEOUTS_MS.bulkStatement));
    await applyMigrations(transaction);
  });
}
