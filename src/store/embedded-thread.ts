import { extname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { SqlDriverAdapterFactory } from '@prisma/driver-adapter-utils';
import type { Database, EmbeddedOptions, Statement, Transaction } from './database.ts';
import type { WorkerMethods, WorkerRequest, WorkerResponse } from './embedded-worker.ts';
import { deserializeError, UnavailableError } from './errors.ts';

const ADAPTER_INFO = { provider: 'postgres', adapterName: 'berth-embedded' } as const;

function refuseWrite(): never {
  throw new Error('Prisma may only read: a write must go through Store.execute');
}

/**
 * An `EmbeddedDatabase` on a worker thread, so that the server's thread keeps working during a statement or an fsync.
 * An uncaught exception on that thread ends the process, as one on the server's thread does.
 */
export class ThreadedDatabase implements Database {
  readonly isShared = false;
  readonly prismaAdapter: SqlDriverAdapterFactory = {
    ...ADAPTER_INFO,
    connect: async () => ({
      ...ADAPTER_INFO,
      queryRaw: (query) => this.#call('queryForPrisma', query),
      getConnectionInfo: () => ({ supportsRelationJoins: true }),
      executeRaw: refuseWrite,
      executeScript: refuseWrite,
      startTransaction: refuseWrite,
      dispose: async () => {},
    }),
  };
  readonly #worker = new Worker(join(import.meta.dirname, `embedded-worker${extname(import.meta.filename)}`), {
    // The thread's work is in WebAssembly memory, so the default young generation of 96 MiB would only add to its size.
    resourceLimits: { maxYoungGenerationSizeMb: 24 },
  });
  readonly #pendingCalls = new Map<number, PromiseWithResolvers<unknown>>();
  #lastId = 0;
  #exitError: UnavailableError | undefined;

  private constructor() {
    this.#worker.on('message', ({ id, result, error }: WorkerResponse) => {
      const call = this.#pendingCalls.get(id);
      this.#pendingCalls.delete(id);
      // An idle database must not keep the process alive.
      if (this.#pendingCalls.size === 0) this.#worker.unref();
      if (error) call?.reject(deserializeError(error));
      else call?.resolve(result);
    });
    this.#worker.on('exit', () => {
      this.#exitError = new UnavailableError('The database is closed');
      for (const { reject } of this.#pendingCalls.values()) reject(this.#exitError);
    });
  }

  static async open(options: EmbeddedOptions): Promise<ThreadedDatabase> {
    const database = new ThreadedDatabase();
    try {
      await database.#call('open', options);
      return database;
    } catch (error) {
      await database.#worker.terminate();
      throw error;
    }
  }

  query<Row>(sql: string, parameters: readonly unknown[] = []): Promise<Row[]> {
    return this.#call('query', [sql, parameters]);
  }

  async runTransaction<Result, Row>(
    setupScript: string,
    work: (transaction: Transaction, setupRows: Promise<Row[]>) => Promise<Result>,
  ): Promise<Result> {
    const id = ++this.#lastId;
    const finalStatements: Statement[] = [];
    const transaction: Transaction = {
      query: (sql, parameters = []) => this.#call('queryInTransaction', id, [sql, parameters]),
      runScript: (sql) => this.#call('runScript', id, sql),
      runAtCommit: (...statement) => void finalStatements.push(statement),
    };
    let result: Result;
    try {
      const setupRows = this.#call<'begin', Row[]>('begin', id, setupScript);
      [, result] = await Promise.all([setupRows, work(transaction, setupRows)]);
    } catch (error) {
      await this.#call('end', id, undefined).catch(() => {});
      throw error;
    }
    await this.#call('end', id, finalStatements);
    return result;
  }

  runVacuum(): Promise<void> {
    return this.#call('runVacuum');
  }

  async close(): Promise<void> {
    await this.#call('close').finally(() => this.#worker.terminate());
  }

  async #call<Method extends keyof WorkerMethods, Result>(
    method: Method,
    ...args: Parameters<WorkerMethods[Method]>
  ): Promise<Result> {
    if (this.#exitError) throw this.#exitError;
    const request: WorkerRequest = { id: ++this.#lastId, method, args };
    this.#worker.postMessage(request);
    this.#worker.ref();
    return this.#pendingCalls.getOrInsert(request.id, Promise.withResolvers()).promise as Promise<Result>;
  }
}
