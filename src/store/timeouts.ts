/** The store's timeouts, in milliseconds. */
export const TIMEOUTS_MS = {
  connect: 3000,
  headCheck: 2000,
  /** A session that holds the write lock and is idle for this long is terminated. */
  idleLockHolder: 10_000,
  lock: 12_000,
  statement: 60_000,
  /** For a statement that reads or rewrites a whole table. */
  bulkStatement: 3_600_000,
  /** For learning the outcome of a commit whose connection was lost. */
  commitInDoubt: 5000,
  /** Between attempts to start an embedded database that has crashed. */
  embeddedRestart: 3000,
} as const;
