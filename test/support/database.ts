import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { PGlite } from '@electric-sql/pglite';
import type { Database, DatabaseOptions } from '../../src/store/database.ts';
import { EmbeddedDatabase } from '../../src/store/embedded.ts';
import { migrateDatabase, readMigrations } from '../../src/store/migrations.ts';
import { runSql } from './processes.ts';

export interface TestDatabase<Source = DatabaseOptions | Database> {
  /** For `Store.open`. */
  database: Source;
  /** Call it after closing the store. */
  cleanup(): Promise<void>;
}

const CACHE_DIRECTORY = fileURLToPath(new URL('../../node_modules/.cache/berth', import.meta.url));

/** Creating a cluster takes seconds, so the result is cached for each PGlite version and set of migrations. */
async function getTemplatePath(name: string, create: (path: string) => Promise<void>): Promise<string> {
  const manifest = await readFile(new URL('../../node_modules/@electric-sql/pglite/package.json', import.meta.url));
  const hash = createHash('sha256').update(manifest).update(JSON.stringify(readMigrations()));
  const path = join(CACHE_DIRECTORY, `${hash.digest('hex').slice(0, 16)}-${name}`);
  if (existsSync(path)) return path;
  const temporaryPath = `${path}.${randomUUID()}`;
  await mkdir(CACHE_DIRECTORY, { recursive: true });
  await create(temporaryPath);
  await rename(temporaryPath, path).catch(async (error) => {
    if (!existsSync(path)) throw error;
    await rm(temporaryPath, { recursive: true });
  });
  return path;
}

/** The in-memory instances that no test is using. Test files share a worker's modules, and so this pool. */
const idleInstances: PGlite[] = [];

/** Empties every table of a model, and leaves the log as the migrations do. */
const RESET_SCRIPT = `DO $$ BEGIN
  EXECUTE (SELECT 'TRUNCATE ' || string_agg(quote_ident(tablename), ',') FROM pg_tables WHERE tablename ~ '^[A-Z]');
  INSERT INTO "LogEntry" SELECT * FROM initial_log;
END $$`;

async function startInstance(): Promise<PGlite> {
  const imagePath = await getTemplatePath('image.tar', async (path) => {
    await using pglite = await PGlite.create();
    await migrateDatabase(new EmbeddedDatabase(pglite));
    await writeFile(path, await (await pglite.dumpDataDir('none')).bytes());
  });
  const pglite = await PGlite.create({ loadDataDir: new Blob([await readFile(imagePath)]) });
  await pglite.exec('CREATE TEMPORARY TABLE initial_log AS SELECT * FROM "LogEntry"');
  return pglite;
}

/** Keeps its data when a store closes it, so that another store can open it. */
class PooledDatabase extends EmbeddedDatabase {
  override async close(): Promise<void> {}
}

async function createMemoryDatabase(): Promise<TestDatabase> {
  const pglite = idleInstances.pop() ?? (await startInstance());
  return {
    database: new PooledDatabase(pglite),
    async cleanup() {
      await pglite.exec(RESET_SCRIPT);
      idleInstances.push(pglite);
    },
  };
}

/** A copy of a migrated data directory. */
export async function createTestDataDirectory(): Promise<TestDatabase<{ dataDir: string }>> {
  const templatePath = await getTemplatePath('directory', async (dataDir) => {
    const database = await EmbeddedDatabase.open({ dataDir });
    await migrateDatabase(database);
    await database.close();
  });
  const dataDir = await mkdtemp(join(tmpdir(), 'berth-'));
  await cp(templatePath, dataDir, { recursive: true });
  return { database: { dataDir }, cleanup: () => rm(dataDir, { recursive: true, force: true }) };
}

/** A new database, without tables, on the PostgreSQL server at `serverUrl`. */
export async function createTestPostgresDatabase(serverUrl: string): Promise<TestDatabase<{ url: string }>> {
  const name = `berth_test_${randomUUID().replaceAll('-', '')}`;
  await runSql(serverUrl, `CREATE DATABASE ${name}`);
  return {
    database: { url: Object.assign(new URL(serverUrl), { pathname: name }).href },
    cleanup: async () => void (await runSql(serverUrl, `DROP DATABASE ${name} WITH (FORCE)`)),
  };
}

/**
 * An empty database: on the server at BERTH_TEST_DATABASE_URL if that is set, and otherwise in memory. Stores may close
 * and reopen it. A test that changes its tables' definitions needs `createTestDataDirectory`.
 */
export function createTestDatabase(): Promise<TestDatabase> {
  const serverUrl = process.env.BERTH_TEST_DATABASE_URL;
  return serverUrl ? createTestPostgresDatabase(serverUrl) : createMemoryDatabase();
}
