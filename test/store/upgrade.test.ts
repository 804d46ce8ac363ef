import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliDecompressSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readBackup } from '../../src/cli/backup/run.ts';
import type { DatabaseOptions } from '../../src/store/database.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import { startBerth } from '../support/berth.ts';
import { createTemporaryDirectory, runSql } from '../support/processes.ts';
import { createDatabase, createDataDirectory } from './support.ts';

const FIXTURES = join(import.meta.dirname, 'fixtures/0.1.0');
const usesPostgres = Boolean(process.env.BERTH_TEST_DATABASE_URL);

function readFixture(name: string): Buffer {
  return brotliDecompressSync(readFileSync(join(FIXTURES, `${name}.br`)));
}

const { now, token, exchanges } = JSON.parse(readFixture('exchanges.json').toString(), (key, value) =>
  // The history no longer exposes this internal field.
  key === 'anchorIds' ? undefined : value,
);

/** Opens the fixture's fleet, checks that it is whole, and then uses it. */
async function expectReleasedFleet(database: DatabaseOptions): Promise<void> {
  let clock = now;
  const berth = await startBerth({ store: { database, now: () => clock } });
  onTestFinished(() => berth.close());
  const { sequence } = berth.store.position;

  // Each mutation is answered from its idempotency record.
  for (const { query, variables, data } of exchanges.slice(0, -1)) {
    expect(await berth.queryData(query, variables, token), query).toEqual(data);
  }
  expect(berth.store.position.sequence).toBe(sequence);

  const { history: expectedHistory, tokens: expectedTokens, ...expectedState } = exchanges.at(-1).data;
  const { history, tokens, ...state } = await berth.queryData(exchanges.at(-1).query, undefined, token);
  expect(state).toEqual(expectedState);
  // The test server has added a token and its log entry. Records may have gained fields.
  expect(tokens.nodes).toContainEqual(expectedTokens.nodes[0]);
  expect(history.nodes.slice(-expectedHistory.nodes.length)).toMatchObject(expectedHistory.nodes);

  // Consumers that predate the upgrade are accounted for, in their zones, and their intervals close.
  clock += 3_600_000;
  await berth.mutateOrThrow('release', { consumerIds: ['claimed', 'held'] });
  clock += 1000;
  const input = { startTime: now, endTime: clock, groupBy: 'ZONE', projectId: 'other' } as const;
  expect(await berth.store.usageReporter.computeReport(input)).toMatchObject([
    { key: 'east', resourceClass: 'VCPU', resourceHours: 3 },
    { key: null, resourceClass: 'VCPU', resourceHours: 2 },
  ]);
  const [slots] = await berth.store.usageReporter.computeReport({ ...input, projectId: 'project' });
  expect(slots).toMatchObject({ key: 'east', resourceClass: 'CUSTOM_SLOT' });

  const readConsumerIds = async (queue: string) => {
    const { consumers } = await berth.queryData(`{ consumers(filter: { queue: "${queue}" }) { nodes { id } } }`);
    return consumers.nodes.map(({ id }: any) => id);
  };
  await berth.mutateOrThrow('release', { consumerIds: ['granted'] });
  await expect.poll(() => readConsumerIds('large'), { timeout: 30_000 }).toEqual(['whole']);
  await berth.mutateOrThrow('release', { consumerIds: ['whole'] });
  await expect.poll(() => readConsumerIds('small'), { timeout: 30_000 }).toEqual(['gang-1', 'gang-2']);
}

test.skipIf(usesPostgres)('a data directory of release 0.1.0 opens whole', async () => {
  const dataDir = createTemporaryDirectory();
  execFileSync('tar', ['-xf', '-'], { cwd: dataDir, input: readFixture('data-directory.tar') });
  await expectReleasedFleet({ dataDir });
});

test.runIf(usesPostgres)('a PostgreSQL database of release 0.1.0 opens whole', async () => {
  const { url } = (await createDatabase()) as { url: string };
  await runSql(url, readFixture('database.sql').toString());
  await expect(openDatabase({ url: `${url}?schema=berth` })).rejects.toThrow('put its tables in "public"');
  await expectReleasedFleet({ url });
});

test('a backup of release 0.1.0 restores whole', async () => {
  vi.spyOn(console, 'error').mockImplementationOnce(() => {});
  // The PostgreSQL database has no tables, and the data directory has the current ones.
  const database = usesPostgres ? ((await createDatabase()) as { url: string }) : await createDataDirectory();
  await readBackup(database, join(FIXTURES, 'backup.gz'));
  await expectReleasedFleet(database);
});
