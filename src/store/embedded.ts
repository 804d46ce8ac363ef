import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { PGlite } from '@electric-sql/pglite';
import { PrismaPGlite } from 'pglite-prisma-adapter';
import { DataDirectory } from './data-directory.ts';
import type { Database, EmbeddedOptions, Statement, Transaction } from './database.ts';
import { DurablePGlite } from './durable-pglite.ts';
import { rethrowFromDriver } from './errors.ts';
import { PreparedStatements } from './prepared-statements.ts';
import { TIMEOUTS_MS } from './timeouts.ts';

/** Autovacuum's rules at their default settings. They cover catalogs and TOAST tables: ANALYZE bloats pg_statistic. */
const SELECT_VACUUM_STATEMENTS = `SELECT
    concat_ws(' ', CASE WHEN needs_vacuum THEN 'VACUUM' END, CASE WHEN needs_analyze THEN 'ANALYZE' END, relid::regclass) AS sql
  FROM pg_stat_all_tables JOIN pg_class ON oid = relid, LATERAL (SELECT
    n_dead_tup > 50 + 0.2 * reltuples OR n_ins_since_vacuum > 1000 + 0.2 * reltuples
      OR age(relfrozenxid) > 200000000 AS needs_vacuum,
    n_mod_since_analyze > 50 + 0.1 * reltuples AND relkind = 'r' AND oid <> 'pg_statistic'::regclass AS needs_analyze
  ) rules WHERE needs_vacuum OR needs_analyze`;

/** Bounds the size of the write-ahead log, and so the duration of crash recovery. */
const SELECT_CHECKPOINT_STATEMENT = `SELECT 'CHECKPOINT' AS sql FROM pg_control_checkpoint()
  WHERE pg_current_wal_lsn() - redo_lsn > 32 * 1024 * 1024`;

/** Statements belong to a session, so they end with the instance that crashes. */
const preparedStatements = new WeakMap<PGlite, PreparedStatements>();

/** PostgreSQL on the calling thread, on a directory or in memory. */
export class EmbeddedDatabase implements Database {
  readonly isShared = false;
  readonly prismaAdapter: PrismaPGlite;
  #restart: { readonly done: Promise<void>; readonly retryAt: number } | undefined;
  #pglite: PGlite;
  readonly #directory: DataDirectory | undefined;

  constructor(pglite: PGlite, directory?: DataDirectory) {
    this.#pglite = pglite;
    this.#directory = directory;
    // Reads use only `query`. The indirection keeps the adapter valid across a restart.
    const query: PGlite['query'] = async (...statement) => (await this.#getPGlite()).query(...statement);
    this.prismaAdapter = new PrismaPGlite({ query } as PGlite);
  }

  static async open(options: EmbeddedOptions): Promise<EmbeddedDatabase> {
    if ('memory' in options) return new EmbeddedDatabase(await PGlite.create());
    const directory = new DataDirectory(options.dataDir);
    try {
      return new EmbeddedDatabase(await directory.openCluster(DurablePGlite.open), directory);
    } catch (cause) {
      directory.release();
      const reason = (cause as Partial<Error>).message ?? 'its files could not be read or written';
      throw new Error(`The embedded database in ${options.dataDir} did not start: ${reason}`, { cause });
    }
  }

  async query<Row>(sql: string, parameters: readonly unknown[] = []): Promise<Row[]> {
    const pglite = await this.#getPGlite();
    return (await pglite.query<Row>(sql, [...parameters]).catch(rethrowFromDriver)).rows;
  }

  async runTransaction<Result, Row>(
    setupScript: string,
    work: (transaction: Transaction, setupRows: Promise<Row[]>) => Promise<Result>,
  ): Promise<Result> {
    /** Distinguishes an error of `work` from one of BEGIN or COMMIT. */
    let failure: { error: unknown } | undefined;
    const pglite = await this.#getPGlite();
    const statements = preparedStatements.getOrInsertComputed(pglite, () => new PreparedStatements(pglite));
    return pglite
      .transaction(async (client) => {
        const finalStatements: Statement[] = [];
        const transaction: Transaction = {
          query: async <Row>(sql: string, parameters: readonly unknown[] = []) => {
            if (client.closed) throw new Error('The transaction has ended');
            return statements.query<Row>(sql, parameters).catch(rethrowFromDriver);
          },
          runScript: async <Row>(sql: string) =>
            (await client.exec(sql).catch(rethrowFromDriver)).at(-1)?.rows as Row[],
          runAtCommit: (...statement) => void finalStatements.push(statement),
        };
        try {
          const result = await work(transaction, Promise.resolve(await transaction.runScript<Row>(setupScript)));
          for (const statement of finalStatements) await transaction.query(...statement);
          return result;
        } catch (error) {
          failure = { error };
          throw error;
        }
      })
      .catch((error) => (failure ? Promise.reject(failure.error) : rethrowFromDriver(error)));
  }

  async runVacuum(): Promise<void> {
    await this.query('SELECT pg_stat_force_next_flush()');
    for (const select of [SELECT_VACUUM_STATEMENTS, SELECT_CHECKPOINT_STATEMENT]) {
      for (const { sql } of await this.query<{ sql: string }>(select)) {
        await yieldToEventLoop();
        await this.query(sql);
      }
    }
  }

  async close(): Promise<void> {
    await this.#restart?.done.catch(() => {});
    await this.#pglite.close();
    this.#directory?.release();
  }

  /** Restarts a crashed database, which then recovers from its files. A failed restart is not retried until `retryAt`. */
  async #getPGlite(): Promise<PGlite> {
    const directory = this.#directory;
    const pglite = this.#pglite;
    if (!(directory && pglite instanceof DurablePGlite && pglite.hasCrashed)) return pglite;
    if (!this.#restart || performance.now() > this.#restart.retryAt) {
      const restart = { done: this.#reopen(directory), retryAt: Infinity };
      restart.done.then(
        () => Object.assign(restart, { retryAt: 0 }),
        () => Object.assign(restart, { retryAt: performance.now() + TIMEOUTS_MS.embeddedRestart }),
      );
      this.#restart = restart;
    }
    await this.#restart.done.catch(rethrowFromDriver);
    return this.#pglite;
  }

  async #reopen(directory: DataDirectory): Promise<void> {
    await this.#pglite.close();
    this.#pglite = await DurablePGlite.open(directory.clusterPath);
  }
}
