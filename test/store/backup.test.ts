import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { readBackup, writeBackup } from '../../src/cli/backup/run.ts';
import { pruneTables } from '../../src/store/prune.ts';
import type { Store } from '../../src/store/store.ts';
import { SeededRandom } from '../search/random.ts';
import { createTemporaryDirectory } from '../support/processes.ts';
import { executeRandomCommands } from './random-writes.ts';
import {
  addHost,
  buildClaim,
  createDatabase,
  createDataDirectory,
  dumpIndex,
  executeCommand,
  getDatabase,
  mockLimits,
  openStore,
} from './support.ts';

/** Lists the tables from the catalog, so that one which the backup omits is detected. */
async function readAllRows(store: Store) {
  const database = getDatabase(store);
  const tables = await database.query<any>("SELECT tablename FROM pg_tables WHERE tablename ~ '^[A-Z]' ORDER BY 1");
  const rows = tables.map(({ tablename }) =>
    database.query(`SELECT t::text FROM "${tablename}" t ORDER BY t::text COLLATE "C"`),
  );
  return Promise.all(rows);
}

test('a backup of an embedded database restores everything, into an empty database only, and whole or not at all', async () => {
  vi.spyOn(console, 'error').mockImplementation(() => {});
  const source = await createDataDirectory();
  const original = await openStore({ database: source });
  const random = new SeededRandom(2);
  for (let round = 0; round < 40; round++) await executeRandomCommands(original, random, 5);
  await executeCommand(original, buildClaim('kept', await addHost(original, 'kept')));
  mockLimits({ embeddedShortUsageIntervals: 0 });
  await pruneTables(getDatabase(original), Date.now());
  const rows = await readAllRows(original);
  expect(rows.filter((table) => table.length === 0)).toEqual([]);
  await original.close();

  const directory = createTemporaryDirectory();
  const file = join(directory, 'backup.gz');
  await writeBackup(source, file);
  if (process.platform !== 'win32') expect(statSync(file).mode & 0o777).toBe(0o600);
  await expect(writeBackup(source, file)).rejects.toThrow(/exists/);
  await expect(writeBackup({ dataDir: join(directory, 'typo') }, `${file}2`)).rejects.toThrow(/no database/);
  expect(existsSync(join(directory, 'typo'))).toBe(false);

  const target = process.env.BERTH_TEST_DATABASE_URL
    ? ((await createDatabase()) as { url: string })
    : await createDataDirectory();
  const compressed = readFileSync(file);
  const text = gunzipSync(compressed).toString();
  const damaged: [Buffer, RegExp][] = [
    [Buffer.from('name,total\n'), /damaged, or cannot be read/],
    [gzipSync('name,total\n'), /not a file that "berth backup" wrote/],
    [gzipSync(text.replace('"version":1', '"version":2')), /newer release/],
    [gzipSync(text.replace('],"sequence"', ',"9999_future"],"sequence"')), /newer release/],
    [gzipSync(text.replace('"table":"Trait"', '"table":"_prisma_migrations"')), /has no table/],
    [compressed.subarray(0, -4), /damaged, or cannot be read/],
    [gzipSync(text.replace(/\{"rowCount".*\n$/, '')), /incomplete/],
  ];
  for (const [bytes, expectedMessage] of damaged) {
    writeFileSync(join(directory, 'bad'), bytes);
    await expect(readBackup(target, join(directory, 'bad'))).rejects.toThrow(expectedMessage);
  }
  await expect(readBackup(target, join(directory, 'missing'))).rejects.toThrow(/no such file/);

  await readBackup(target, file);
  await expect(readBackup(target, file)).rejects.toThrow(/not empty/);
  const copy = await openStore({ database: target });
  expect(await readAllRows(copy)).toEqual(rows);
  expect([dumpIndex(copy.fleet), copy.position]).toEqual([dumpIndex(original.fleet), original.position]);
  await addHost(copy, 'new');
});
