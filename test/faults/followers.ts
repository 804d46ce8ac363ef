import assert from 'node:assert/strict';
import { join } from 'node:path';
import pg from 'pg';
import { pino } from 'pino';
import { readBackup, writeBackup } from '../../src/cli/backup/run.ts';
import { createProvider } from '../../src/commands/providers.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { formatLockScript } from '../../src/store/lock.ts';
import { pruneTables } from '../../src/store/prune.ts';
import { Store } from '../../src/store/store.ts';
import { TIMEOUTS_MS } from '../../src/store/timeouts.ts';
import { createTemporaryDirectory, type Postgres } from '../support/processes.ts';
import { DatabaseProxy } from './proxy.ts';

const openStore = (url: string) => Store.open({ database: { url }, logger: pino({ level: 'silent' }) });
const addProvider = (store: Store, name: string) => store.execute(createProvider({ name }), { actor: SYSTEM_ACTOR });

async function retryWhileUnavailable<Result>(call: () => Promise<Result>): Promise<Result> {
  for (const deadline = Date.now() + 60_000; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof UnavailableError) || Date.now() > deadline) throw error;
    }
  }
}

async function readProviderNames(store: Store): Promise<string> {
  return (await retryWhileUnavailable(() => store.waitForLogHead())).trees.providers.map(({ name }) => name).join('');
}

/** A partitioned server finds the log pruned past its position, and later restored and grown to the same length. */
export async function runLostFollower(postgres: Postgres): Promise<object> {
  const url = await postgres.createDatabase();
  const proxy = new DatabaseProxy(url);
  const follower = await openStore(await proxy.listen());
  let reloads = 0;
  follower.onReload(() => reloads++);
  const runWhilePartitioned = async (work: () => Promise<unknown>) => {
    proxy.dropsTraffic = true;
    await work();
    proxy.dropsTraffic = false;
    proxy.disconnectAll();
  };
  const file = join(createTemporaryDirectory(), 'backup');

  await runWhilePartitioned(async () => {
    const writer = await openStore(url);
    for (const name of 'abc') await addProvider(writer, name);
    await writer.close();
    await pruneTables(
      { isShared: true, query: (sql, values) => postgres.sql(sql, [...values!], url) },
      Date.now() + LIMITS.logSeconds * 1000,
    );
  });
  assert.deepEqual([await readProviderNames(follower), reloads], ['abc', 1]);

  await writeBackup({ url }, file);
  await retryWhileUnavailable(() => addProvider(follower, 'd'));
  await runWhilePartitioned(async () => {
    await postgres.sql('DROP SCHEMA public CASCADE; CREATE SCHEMA public', [], url);
    await readBackup({ url }, file);
    const writer = await openStore(url);
    await addProvider(writer, 'e');
    await writer.close();
  });
  await retryWhileUnavailable(() => addProvider(follower, 'd'));
  assert.deepEqual([await readProviderNames(follower), reloads], ['abced', 2]);
  await follower.close();
  return { reloads };
}

/** A lock holder that stops within a statement, where no timeout applies, is terminated. A slow import is not. */
export async function runStuckLockHolder(postgres: Postgres): Promise<object> {
  const url = await postgres.createDatabase();
  const store = await openStore(url);
  const stuck = new pg.Client(url).on('error', () => {});
  await stuck.connect();
  await stuck.query(`BEGIN; ${formatLockScript(1000)}`);
  stuck.connection.parse({ name: '', text: 'SELECT 1', types: [] }, false);
  await retryWhileUnavailable(() => addProvider(store, 'a'));
  await assert.rejects(stuck.query('SELECT 1'));

  const slow = createProvider({ name: 'b' });
  const run: typeof slow.run = (transaction) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, TIMEOUTS_MS.idleLockHolder + 500);
    return slow.run(transaction);
  };
  await store.execute({ ...slow, run }, { actor: SYSTEM_ACTOR, isBulk: true });
  await store.close();
  return { commits: store.position.sequence };
}
