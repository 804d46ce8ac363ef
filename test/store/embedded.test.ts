import fs from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { DomainError } from '../../src/domain/errors.ts';
import { DataDirectory } from '../../src/store/data-directory.ts';
import { EmbeddedDatabase } from '../../src/store/embedded.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { Store } from '../../src/store/store.ts';
import {
  addHost,
  buildClaim,
  createDataDirectory,
  dumpIndex,
  executeCommand,
  expectIndexEqualsTables,
  getDatabase,
  getUsedVcpu,
  logger,
  openStore,
} from './support.ts';

afterEach(() => void vi.restoreAllMocks());

/** A spy on `fs` does not apply to a worker thread. */
const openOnThisThread = async () => EmbeddedDatabase.open(await createDataDirectory());

test('a commit is synced before it is acknowledged, the directory is locked, and a restart finds every record', async () => {
  const database = await createDataDirectory();
  const store = await openStore({ database: await EmbeddedDatabase.open(database) });
  const host = await addHost(store, 'host');

  const log = join(database.dataDir, 'postgres', 'pg_wal');
  const logFiles = fs.readdirSync(log).map((name) => fs.statSync(join(log, name)).ino);
  const { fsyncSync } = fs;
  const synced: number[] = [];
  vi.spyOn(fs, 'fsyncSync').mockImplementation((descriptor) => {
    synced.push(fs.fstatSync(descriptor).ino);
    fsyncSync(descriptor);
  });
  await executeCommand(store, buildClaim('a', host));
  expect(synced.filter((file) => logFiles.includes(file))).toHaveLength(1);

  await expect(Store.open({ database, logger })).rejects.toThrow(/Another Berth process is using/);

  await store.close();
  expect(dumpIndex((await openStore({ database })).fleet)).toEqual(dumpIndex(store.fleet));
});

test('after a failed fsync or a stack overflow the database restarts, and a write reports its true outcome', async () => {
  const store = await openStore({ database: await openOnThisThread() });
  const host = await addHost(store, 'host');
  vi.spyOn(fs, 'fsyncSync').mockImplementationOnce(() => {
    throw Object.assign(new Error('I/O error'), { code: 'EIO' });
  });
  // The write reached the file, so recovery finds it, and syncs it.
  await executeCommand(store, buildClaim('a', host));
  expect(vi.mocked(fs.fsyncSync).mock.calls.length).toBeGreaterThan(5);
  // The overflow is a JavaScript exception, which unwinds PostgreSQL's stack without any of its cleanup.
  await expect(getDatabase(store).query("SELECT repeat('[', 200000)::json")).rejects.toMatchObject({
    cause: { message: expect.stringMatching(/has stopped: RangeError/) },
  });
  await executeCommand(store, buildClaim('b', host));
  expect([getUsedVcpu(store, host), (await store.reads.findAllProviderConsumers(host)).length]).toEqual([2, 2]);
  await expectIndexEqualsTables(store);
});

test('on its worker thread, the database keeps transactions atomic, errors typed, and the event loop free', async () => {
  const store = await openStore({ database: await createDataDirectory() });
  const database = getDatabase(store);
  const insertTrait = `INSERT INTO "Trait" VALUES ($1, now())`;
  const runInserts = (name: string, finalName: string, error?: Error) =>
    database.runTransaction('SELECT 1', async (transaction) => {
      await transaction.query(insertTrait, [name]);
      transaction.runAtCommit(insertTrait, [finalName]);
      if (error) throw error;
    });
  const failure = new Error('from work');
  expect(
    await Promise.allSettled([
      runInserts('a', 'b', failure),
      runInserts('c', 'd'),
      runInserts('e', 'c'),
      runInserts('f', 'nul\0'),
      database.runTransaction('SELECT missing', (transaction) => transaction.query(insertTrait, ['g'])),
      database.query('SELECT pg_backup_stop()'),
      store.reads.prisma.$queryRaw`SELECT 1 / 0`,
    ]),
  ).toMatchObject([
    { reason: failure },
    { status: 'fulfilled' },
    { reason: { code: '23505' } },
    { reason: expect.any(DomainError) },
    { reason: { code: '42703' } },
    { reason: expect.any(UnavailableError) },
    { reason: expect.any(DomainError) },
  ]);
  expect(await store.reads.prisma.trait.findMany({ orderBy: { name: 'asc' } })).toEqual(
    ['c', 'd'].map((name) => ({ name, updatedAt: expect.any(Date) })),
  );

  // On this thread, a statement would finish before the event loop's next turn.
  const statement = database.query('SELECT count(*) FROM generate_series(1, 500000)');
  expect(await Promise.race([statement, setImmediate('event loop')])).toBe('event loop');
  await store.close();
  await expect(database.query('SELECT 1')).rejects.toThrow('The database is closed');
});

test('prepared statements are reused, bounded in number, and planned again after a large write', async () => {
  const database = await openOnThisThread();
  onTestFinished(() => database.close());
  const setup =
    'SET LOCAL plan_cache_mode = force_generic_plan; CREATE TABLE items (id text PRIMARY KEY); ANALYZE items';
  await database.runTransaction(setup, async ({ query }) => {
    for (let index = 0; index < 200; index++) expect(await query(`SELECT ${index} AS n`)).toEqual([{ n: index }]);
    const selectItem = () => query('SELECT FROM items WHERE id = $1', ['a']);
    const countIndexScans = () => query("SELECT pg_stat_get_xact_numscans('items_pkey'::regclass)::int AS count");
    await selectItem();
    expect(await countIndexScans()).toEqual([{ count: 0 }]);
    await query('INSERT INTO items SELECT unnest($1::text[])', [
      Array.from({ length: 30_000 }, () => crypto.randomUUID()),
    ]);
    await selectItem();
    expect(await countIndexScans()).toEqual([{ count: 1 }]);
    const [statements] = await query<any>('SELECT count(*)::int, max(generic_plans)::int FROM pg_prepared_statements');
    expect(statements.count).toBeLessThan(130);
    expect(statements.max).toBe(2);
  });
});

test('vacuum covers tables and catalogs, analyzes, and checkpoints', async () => {
  const database = getDatabase(await openStore({ database: await openOnThisThread() }));
  const readCheckpoint = () => database.query('SELECT redo_lsn::text FROM pg_control_checkpoint()');
  await database.query('CREATE TABLE churn AS SELECT n, repeat(n::text, 200) FROM generate_series(1, 40000) n');
  await database.query('DELETE FROM churn WHERE n > 10');
  // Each ANALYZE leaves a dead row in pg_statistic for each column.
  await database.query(`CREATE TABLE wide AS SELECT ${Array.from({ length: 100 }, (_, index) => `1 c${index}`)}`);
  for (let count = 0; count < 10; count++) await database.query('ANALYZE wide');
  const checkpoint = await readCheckpoint();
  await database.runVacuum!();
  expect(await database.query("SELECT relpages, reltuples FROM pg_class WHERE relname = 'churn'")).toEqual([
    { relpages: 1, reltuples: 10 },
  ]);
  expect(await database.query("SELECT vacuum_count FROM pg_stat_all_tables WHERE relname = 'pg_statistic'")).toEqual([
    { vacuum_count: 1 },
  ]);
  expect(await readCheckpoint()).not.toEqual(checkpoint);
});

test('a directory without PG_VERSION is refused, and an interrupted first start is restarted', async () => {
  const { dataDir } = await createDataDirectory();
  fs.rmSync(join(dataDir, 'postgres', 'PG_VERSION'));
  await expect(Store.open({ database: { dataDir }, logger })).rejects.toThrow(/PG_VERSION/);
  fs.writeFileSync(join(dataDir, 'unfinished'), '');
  const directory = new DataDirectory(dataDir);
  expect(await directory.openCluster(async (clusterPath) => fs.readdirSync(clusterPath))).toEqual([]);
  directory.release();
  expect(fs.readdirSync(dataDir)).toEqual(['lock', 'postgres']);
});
