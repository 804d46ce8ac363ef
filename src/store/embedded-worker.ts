import { parentPort } from 'node:worker_threads';
import type { SqlQuery } from '@prisma/driver-adapter-utils';
import type { EmbeddedOptions, Statement, Transaction } from './database.ts';
import { EmbeddedDatabase } from './embedded.ts';
import { type SerializedError, serializeError } from './errors.ts';

// The entry point of the thread that `ThreadedDatabase` starts.

interface OpenTransaction {
  /** Resolves once the transaction has the connection, and has run its setup script. */
  readonly started: Promise<Transaction>;
  readonly commitRequest: PromiseWithResolvers<readonly Statement[]>;
  readonly finished: Promise<void>;
}

let database: EmbeddedDatabase;
const transactions = new Map<number, OpenTransaction>();

/** Calls that await the same transaction resume in the order of their arrival. */
function waitForTransaction(transactionId: number): Promise<Transaction> {
  return transactions.get(transactionId)?.started ?? Promise.reject(new Error('The transaction has ended'));
}

const METHODS = {
  async open(options: EmbeddedOptions): Promise<void> {
    database = await EmbeddedDatabase.open(options);
  },
  query: (statement: Statement) => database.query(...statement),
  queryForPrisma: async (query: SqlQuery): Promise<unknown> => (await database.prismaAdapter.connect()).queryRaw(query),
  runVacuum: () => database.runVacuum(),
  close: () => database.close(),

  /** Returns the rows of `setupScript`. */
  begin(transactionId: number, setupScript: string): Promise<unknown[]> {
    const start = Promise.withResolvers<{ transaction: Transaction; setupRows: Promise<unknown[]> }>();
    const commitRequest = Promise.withResolvers<readonly Statement[]>();
    const finished = database.runTransaction(setupScript, async (transaction, setupRows) => {
      start.resolve({ transaction, setupRows });
      for (const statement of await commitRequest.promise) transaction.runAtCommit(...statement);
    });
    finished.catch(start.reject);
    const started = start.promise.then(({ transaction }) => transaction);
    // Either may be rejected before anything awaits it.
    void Promise.allSettled([started, commitRequest.promise]);
    transactions.set(transactionId, { started, commitRequest, finished });
    return start.promise.then(({ setupRows }) => setupRows);
  },
  queryInTransaction: async (transactionId: number, statement: Statement) =>
    (await waitForTransaction(transactionId)).query(...statement),
  runScript: async (transactionId: number, sql: string) => (await waitForTransaction(transactionId)).runScript(sql),

  /** Runs `finalStatements` and commits. If they are undefined, it rolls back and throws. */
  end(transactionId: number, finalStatements: readonly Statement[] | undefined): Promise<void> {
    const { commitRequest, finished } = transactions.get(transactionId) as OpenTransaction;
    transactions.delete(transactionId);
    if (finalStatements) commitRequest.resolve(finalStatements);
    else commitRequest.reject(new Error('The transaction was rolled back'));
    return finished;
  },
};

export type WorkerMethods = typeof METHODS;
export interface WorkerRequest {
  readonly id: number;
  readonly method: keyof WorkerMethods;
  readonly args: readonly unknown[];
}
export interface WorkerResponse {
  readonly id: number;
  readonly result?: unknown;
  readonly error?: SerializedError;
}

parentPort?.on('message', async ({ id, method, args }: WorkerRequest) => {
  try {
    parentPort?.postMessage({ id, result: await Reflect.apply(METHODS[method], undefined, args) });
  } catch (error) {
    parentPort?.postMessage({ id, error: serializeError(error) });
  }
});
