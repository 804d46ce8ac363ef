import { describe, expect, onTestFinished, test } from 'vitest';
import { createProvider } from '../../src/commands/providers.ts';
import { parseDatabaseUrl } from '../../src/store/database-url.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import { Store } from '../../src/store/store.ts';
import { SeededRandom } from '../search/random.ts';
import { findFreePort, getPostgresProgram, Postgres, runSql } from '../support/processes.ts';
import { executeRandomCommands } from './random-writes.ts';
import {
  addHost,
  buildClaim,
  createDatabase,
  dumpIndex,
  executeCommand,
  expectIndexEqualsTables,
  logger,
  openStore,
} from './support.ts';

test('a database that cannot be reached at the start is named as the cause, without its password', async () => {
  const url = `postgresql://berth:secret@127.0.0.1:${await findFreePort()}/berth`;
  await expect(Store.open({ database: { url }, logger })).rejects.toThrow(
    /^The database is unavailable: connect ECONNREFUSED [\d.:]+$/,
  );
});

test('a URL is parsed as libpq parses it', () => {
  const parsePoolConfig = (url: string) => parseDatabaseUrl(url, {}).poolConfig;
  expect(
    parsePoolConfig('postgres://u%40x:p+?#%2F@[::1]:6432/my%20db?application_name=a+b&connect_timeout=9'),
  ).toMatchObject({
    user: 'u@x',
    password: 'p+?#/',
    host: '::1',
    port: 6432,
    database: 'my db',
    application_name: 'a+b',
    connectionTimeoutMillis: 9000,
  });
  expect(parsePoolConfig('postgresql:///a?host=/run/postgresql&dbname=b')).toMatchObject({
    host: '/run/postgresql',
    database: 'b',
  });
  expect(parseDatabaseUrl('postgresql://localhost?pgbouncer=true&connection_limit=6', {}).maxConnections).toBe(6);
  expect(parseDatabaseUrl('postgresql://localhost', { PGSSLMODE: 'disable' }).tlsAttempts).toEqual([false]);
});

test.each([
  ['postgresql://u:secret@one:5432,two:5432/db', 'several hosts'],
  ['postgresql://u:secret@/db?host=one,two', 'several hosts'],
  ['postgresql://u:secret@localhost/db?sslcrl=list.pem', '"sslcrl" is not supported'],
  ['postgresql://u:secret@localhost/db?sslmode=no-verify', '"sslmode"'],
  ['postgresql://u:secret@localhost/db?target_session_attrs=standby', '"target_session_attrs"'],
  ['postgresql://u:secret/x@localhost/db', '"port"'],
  ['postgresql://u:secret%@localhost/db', '%25'],
  ['host=localhost password=secret', 'must start with postgresql://'],
])('%s is refused, without its password', (url, expectedMessage) => {
  expect(() => parseDatabaseUrl(url, {})).toThrow(expectedMessage);
  expect(() => parseDatabaseUrl(url, {})).not.toThrow('secret');
});

function alterDatabase(url: string, setting: string) {
  return runSql(
    process.env.BERTH_TEST_DATABASE_URL!,
    `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET ${setting}`,
  );
}

/** The URL of a new database with these default settings. */
async function createUrl(...settings: string[]): Promise<string> {
  const { url } = (await createDatabase()) as { url: string };
  for (const setting of settings) await alterDatabase(url, setting);
  return url;
}

describe.runIf(process.env.BERTH_TEST_DATABASE_URL)('on a PostgreSQL server', () => {
  test('stores that start together and write at once agree with each other and the tables', async () => {
    const database = await createDatabase();
    const stores = await Promise.all([1, 2, 3].map(() => openStore({ database })));
    const receivedSequences = stores.map((store) => {
      const sequences: number[] = [];
      store.onCommit(({ sequence }) => sequences.push(sequence));
      return sequences;
    });
    const random = new SeededRandom(3);
    for (let round = 0; round < 40; round++) {
      await Promise.all(stores.map((store) => executeRandomCommands(store, random, random.nextInt(0, 8))));
      const [first, ...others] = await Promise.all(
        stores.map(async (store) => dumpIndex(await store.waitForLogHead())),
      );
      expect(others).toEqual([first, first]);
    }
    await expectIndexEqualsTables(stores[0]!);
    const all = Array.from({ length: stores[0]!.position.sequence }, (_, index) => index + 1);
    expect(receivedSequences).toEqual([all, all, all]);
  });

  test('the tables are in the schema that the URL names, or else in the first of the search path', async () => {
    const url = await createUrl();
    await runSql(url, 'CREATE SCHEMA AUTHORIZATION CURRENT_USER');
    for (const query of ['', '?schema=public', `?schema=${encodeURIComponent('My own\\ schema')}`]) {
      const store = await openStore({ database: { url: url + query } });
      const written = await executeCommand(store, buildClaim('a', await addHost(store, 'host')));
      expect(await store.reads.findConsumers(['a'])).toEqual(written);
    }
    const schemas = await runSql(url, `SELECT schemaname::text FROM pg_tables WHERE tablename = 'Consumer' ORDER BY 1`);
    expect(schemas.map(({ schemaname }) => schemaname)).toEqual(['My own\\ schema', 'postgres', 'public']);
  });

  test("the database's time zone, date style and float digits do not change what is read", async () => {
    const url = await createUrl("timezone = 'Asia/Kolkata'", "DateStyle = 'German'", 'extra_float_digits = 0');
    const now = 1_700_000_000_123;
    const store = await openStore({ database: { url }, now: () => now });
    const inventories = [{ resourceClass: 'VCPU', total: 100, allocationRatio: 0.1 + 0.2 }];
    const { id } = await executeCommand(store, createProvider({ name: 'host', inventories }));
    expect(await executeCommand(store, buildClaim('a', id, 1, { ttlSeconds: 5 }))).toEqual(
      await store.reads.findConsumers(['a']),
    );
    expect(await store.reads.findExpiredConsumerIds(now + 4999, 5)).toEqual([]);
    expect(await store.reads.findExpiredConsumerIds(now + 5000, 5)).toEqual(['a']);
    await expectIndexEqualsTables(store);
  });

  test.each([
    ['off', 'on'],
    ['remote_apply', 'remote_apply'],
  ])('with synchronous_commit = %s, a commit runs with %s', async (configured, expected) => {
    const url = await createUrl(`synchronous_commit = ${configured}`);
    const store = await openStore({ database: { url } });
    // A deferred trigger runs during COMMIT.
    await runSql(
      url,
      `CREATE TABLE observed (setting text);
      CREATE FUNCTION observe() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO observed VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER observe AFTER INSERT ON "LogEntry" INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION observe()`,
    );
    await addHost(store, 'host');
    expect(await runSql(url, 'SELECT setting FROM observed')).toEqual([{ setting: expected }]);
  });

  test('a store on a read-only database is not ready until the database accepts writes', async () => {
    const url = await createUrl();
    await (await openStore({ database: { url } })).close();
    await alterDatabase(url, 'default_transaction_read_only = on');
    const store = await openStore({ database: { url } });
    expect(store.getStatus()).toMatchObject({ ready: false, problem: 'The database is read-only' });
    await expect(store.waitForLogHead()).rejects.toThrow('read-only');
    await alterDatabase(url, 'default_transaction_read_only = off');
    await expect.poll(() => store.getStatus().ready, { timeout: 30_000 }).toBe(true);
    await addHost(store, 'host');
  });

  test('sslmode and sslrootcert have the same effect as in psql', async () => {
    const postgres = await Postgres.start();
    onTestFinished(() => postgres.stop());
    const createCertificate = (name: string) => {
      const args = `req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout data/${name}.key -out data/${name}.crt`;
      postgres.runAsOwner('openssl', args.split(' '));
      return postgres.runAsOwner('realpath', [`data/${name}.crt`]).trim();
    };
    const [trusted, other] = [createCertificate('server'), createCertificate('other')];
    const [{ server_version: version }] = await postgres.sql('SHOW server_version');
    const urls = [
      ...['', 'ssl=true', 'sslmode=verify-ca'],
      // libpq has known this value since version 16.
      ...(Number.parseInt(version, 10) >= 16 ? ['sslrootcert=system', 'sslmode=require&sslrootcert=system'] : []),
      ...['disable', 'allow', 'prefer', 'require', 'verify-full'].map((mode) => `sslmode=${mode}`),
      ...['prefer', 'require', 'verify-ca', 'verify-full'].flatMap((mode) =>
        [trusted, other].map((path) => `sslmode=${mode}&sslrootcert=${path}`),
      ),
      `host=localhost&sslmode=verify-full&sslrootcert=${trusted}`,
    ].map((query) => `${postgres.getUrl()}?${query}`);
    const sql = 'SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
    const connectWithPsql = async (url: string) =>
      postgres.runAsOwner(getPostgresProgram('psql'), ['-XAtc', sql, url]).trim();
    const connectWithBerth = async (url: string) => {
      const database = await openDatabase({ url });
      return (await database.query<{ ssl: string }>(sql).finally(() => database.close()))[0]!.ssl;
    };
    for (const ssl of ['off', 'on']) {
      await postgres.sql(`ALTER SYSTEM SET ssl = ${ssl}`);
      await postgres.stop();
      await postgres.resume();
      const results = new Set<string>();
      for (const url of urls) {
        const expected = await connectWithPsql(url).catch(() => 'refused');
        expect(await connectWithBerth(url).catch(() => 'refused'), `ssl = ${ssl}, ${url}`).toBe(expected);
        results.add(expected);
      }
      expect(results.size).toBe(ssl === 'on' ? 3 : 2);
    }
  });
});
