import { PrismaPg } from '@prisma/adapter-pg';
import pg from 'pg';
import type { Database, Statement, Transaction } from './database.ts';
import { type ConnectionSettings, parseDatabaseUrl, STORE_CONNECTIONS } from './database-url.ts';
import { appendCause, rethrowFromDriver } from './errors.ts';
import { TIMEOUTS_MS } from './timeouts.ts';

// Prisma's adapter sends and parses timestamps as UTC in ISO style. PgBouncer carries those two settings to whichever
// connection it uses. The others affect speed only: PostgreSQL overestimates reads of a table that has grown since it
// was analyzed, and spends 200 ms compiling each; and pglz compresses log entries several times slower than lz4.
const SESSION_SETUP = `SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET jit = off;
  SELECT set_config(name, 'lz4', false) FROM pg_settings
  WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)`;

/** With fewer digits, a float would not be read back exactly. */
const BEGIN = 'BEGIN; SET LOCAL extra_float_digits = 1';
/** Every other value of synchronous_commit flushes the commit, and says how to wait for standbys, so it is kept. */
const COMMIT = `SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
  COMMIT`;

/** A connection error also fails the connection's statement, if it has one, and is reported there. */
function ignoreError(): void {}

async function runStatement<Row>(
  client: pg.Pool | pg.ClientBase,
  text: string,
  parameters: readonly unknown[] = [],
  timeoutMs: number = TIMEOUTS_MS.statement,
): Promise<Row[]> {
  const config = { text, values: [...parameters], query_timeout: timeoutMs };
  // A script returns a list of results.
  const results = [await client.query(config).catch(rethrowFromDriver)].flat();
  // V8 allocates pg's callbacks in the old generation, and they would retain the values until a major collection.
  config.values.length = 0;
  return results.at(-1)?.rows as Row[];
}

/** Connects with the first of `tlsAttempts` that the server accepts. */
async function connectClient({ poolConfig, tlsAttempts }: ConnectionSettings) {
  const errors: Error[] = [];
  for (const ssl of tlsAttempts) {
    const client = new pg.Client({ ...poolConfig, ssl }).on('error', ignoreError);
    try {
      await client.connect();
      return { client, ssl };
    } catch (error) {
      errors.push(error as Error);
    }
  }
  // The server's own refusal, such as of a password, is more informative than "no TLS".
  return rethrowFromDriver(errors.find((error) => error instanceof pg.DatabaseError) ?? errors.at(-1));
}

async function readCurrentSchema(client: pg.Client): Promise<string | undefined> {
  return (await runStatement<{ name: string | null }>(client, 'SELECT current_schema() AS name'))[0]?.name ?? undefined;
}

/** Returns the pools' configuration, and the schema of the tables. */
async function negotiateConnection(settings: ConnectionSettings): Promise<{ config: pg.PoolConfig; schema?: string }> {
  const { client, ssl } = await connectClient(settings);
  const config = { ...settings.poolConfig, ssl };
  const { schema } = settings;
  try {
    const currentSchema = await readCurrentSchema(client);
    if (!schema || schema === currentSchema) return { config, schema: currentSchema };
    await checkNoMisplacedTables(client, schema);
  } finally {
    await client.end();
  }
  // A start-up option, not SET: a pooler that cannot apply it refuses the connection, and does not lose the setting.
  const searchPath = pg.escapeIdentifier(schema).replace(/[\s\\]/g, '\\$&');
  config.options = `${config.options ?? ''} -c search_path=${searchPath}`;
  const { client: schemaClient } = await connectClient({ ...settings, poolConfig: config });
  await ensureSchema(schemaClient, schema).finally(() => schemaClient.end());
  return { config, schema };
}

/** Release 0.1.0 ignored `schema`. Starting with empty tables beside its own would look like the loss of its data. */
async function checkNoMisplacedTables(client: pg.Client, schema: string): Promise<void> {
  const [misplaced] = await runStatement<{ name: string }>(
    client,
    `SELECT current_schema() AS name WHERE to_regclass('"LogEntry"') IS NOT NULL
      AND to_regclass('"UsageInterval"') IS NULL AND to_regclass(format('%I."LogEntry"', $1::text)) IS NULL`,
    [schema],
  );
  if (!misplaced) return;
  throw new Error(
    `The database URL has schema=${schema}, but Berth 0.1.0 ignored that and put its tables in "${misplaced.name}". ` +
      'Remove the parameter from the URL.',
  );
}

/** Creates `schema` if it is missing, as Prisma Migrate does, and checks that the connection uses it. */
async function ensureSchema(client: pg.Client, schema: string): Promise<void> {
  if (!(await readCurrentSchema(client))) {
    // The lock orders servers that start together.
    const name = pg.escapeIdentifier(schema);
    await runStatement(client, `SELECT pg_advisory_xact_lock(0, 0); CREATE SCHEMA IF NOT EXISTS ${name}`);
  }
  if ((await readCurrentSchema(client)) === schema) return;
  throw new Error(
    `The database URL has schema=${schema}, but that is not the connection's current schema. ` +
      "Check that the role may use it. Behind a pooler, set the role's search_path with ALTER ROLE.",
  );
}

/**
 * A PostgreSQL server. To work behind PgBouncer in transaction mode, it uses no session-level lock, named statement
 * or LISTEN.
 */
export class PostgresDatabase implements Database {
  readonly isShared = true;
  readonly prismaAdapter: PrismaPg;
  readonly #storePool: pg.Pool;
  /** Separate, so that API reads cannot take the writer's connection. */
  readonly #readPool: pg.Pool;
  readonly #clients = new Set<pg.PoolClient>();

  private constructor(config: pg.PoolConfig, maxConnections: number, schema: string | undefined) {
    this.#storePool = this.#createPool({ ...config, max: STORE_CONNECTIONS, pipeline: true });
    this.#readPool = this.#createPool({ ...config, max: maxConnections - STORE_CONNECTIONS });
    // The store's SQL uses the search path. Prisma qualifies each table, with "public" by default.
    this.prismaAdapter = new PrismaPg(this.#readPool, { schema });
  }

  static async open(url: string): Promise<PostgresDatabase> {
    const settings = parseDatabaseUrl(url);
    try {
      const { config, schema } = await negotiateConnection(settings);
      return new PostgresDatabase(config, settings.maxConnections, schema);
    } catch (error) {
      throw appendCause(error);
    }
  }

  query<Row>(sql: string, parameters?: readonly unknown[], timeoutMs?: number): Promise<Row[]> {
    return runStatement(this.#storePool, sql, parameters, timeoutMs);
  }

  async runTransaction<Result, Row>(
    setupScript: string,
    work: (transaction: Transaction, setupRows: Promise<Row[]>) => Promise<Result>,
  ): Promise<Result> {
    const client = await this.#storePool.connect().catch(rethrowFromDriver);
    const finalStatements: Statement[] = [];
    const transaction: Transaction = {
      query: (...statement) => runStatement(client, ...statement),
      runScript: (sql) => runStatement(client, sql, [], TIMEOUTS_MS.bulkStatement),
      runAtCommit: (...statement) => void finalStatements.push(statement),
    };
    try {
      const setupRows = runStatement<Row>(client, `${BEGIN}; ${setupScript}`);
      // After a failed statement, PostgreSQL fails the following ones and turns COMMIT into ROLLBACK.
      const [, result] = await Promise.all([setupRows, work(transaction, setupRows)]);
      await Promise.all([
        ...finalStatements.map((statement) => transaction.query(...statement)),
        transaction.query(COMMIT),
      ]);
      client.release();
      return result;
    } catch (error) {
      // Closing the connection rolls back, and unlike ROLLBACK it cannot hang.
      client.connection.stream.destroy();
      client.release(true);
      throw error;
    }
  }

  resetConnections(): void {
    for (const client of this.#clients) client.connection.stream.destroy();
  }

  async close(): Promise<void> {
    await Promise.all([this.#storePool.end(), this.#readPool.end()]);
  }

  #createPool(config: pg.PoolConfig & { pipeline?: boolean }): pg.Pool {
    const onConnect = (client: pg.ClientBase): Promise<unknown> =>
      runStatement(client.on('error', ignoreError), SESSION_SETUP, [], TIMEOUTS_MS.connect);
    return new pg.Pool({ ...config, onConnect, query_timeout: TIMEOUTS_MS.statement })
      .on('error', ignoreError)
      .on('connect', (client) => this.#clients.add(client))
      .on('remove', (client) => this.#clients.delete(client));
  }
}
