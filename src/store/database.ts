import type { Prisma } from './generated/client.ts';

export type EmbeddedOptions = { readonly dataDir: string } | { readonly memory: true };
export type DatabaseOptions = { readonly url: string } | EmbeddedOptions;

export type Statement = [sql: string, parameters: readonly unknown[]];

export interface Session {
  /** Runs one statement. `timeoutMs` replaces the default statement timeout. */
  query<Row>(sql: string, parameters?: readonly unknown[], timeoutMs?: number): Promise<Row[]>;
}

export interface Transaction extends Session {
  /** Runs several statements in one round trip, and returns the rows of the last. */
  runScript<Row>(sql: string): Promise<Row[]>;
  /** Runs one statement just before COMMIT, in the same round trip. If it fails, the transaction fails. */
  runAtCommit(...statement: Statement): void;
}

/** PostgreSQL, as a server or embedded. A failure that the statement did not cause is thrown as `UnavailableError`. */
export interface Database extends Session {
  /** Whether other Berth servers may write to it. */
  readonly isShared: boolean;
  readonly prismaAdapter: NonNullable<Prisma.PrismaClientOptions['adapter']>;
  /**
   * Begins with `setupScript`, and commits if `work` returns. `setupRows` are those of the script's last statement.
   * A statement that `work` sends before awaiting them runs after the script, in the same round trip.
   */
  runTransaction<Result, Row = never>(
    setupScript: string,
    work: (transaction: Transaction, setupRows: Promise<Row[]>) => Promise<Result>,
  ): Promise<Result>;
  /** Closes every connection. Statements in progress fail at once, and later ones resolve the host name again. */
  resetConnections?(): void;
  /** Does the work of autovacuum and the checkpointer, for a database that has neither. */
  runVacuum?(): Promise<void>;
  close(): Promise<void>;
}
