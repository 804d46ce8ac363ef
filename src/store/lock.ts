import type { Database, Transaction } from './database.ts';
import { getSqlState, UnavailableError } from './errors.ts';
import { type LogPosition, SELECT_HEAD } from './log.ts';
import { TIMEOUTS_MS } from './timeouts.ts';

/** "brth" in ASCII. Unlike a row lock, an advisory lock is granted in FIFO order, and taking it writes no WAL. */
const WRITE_LOCK = 0x62727468;
const LOCK_NOT_AVAILABLE = '55P03';

/** SQL that takes the lock that every writer holds until its transaction ends. Each later statement sees all earlier commits. */
export function formatLockScript(timeoutMs: number): string {
  return `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = ${timeoutMs};
    SET LOCAL idle_in_transaction_session_timeout = ${TIMEOUTS_MS.idleLockHolder};
    SELECT pg_advisory_xact_lock(${WRITE_LOCK})`;
}

/** Lifts the lock holder's timeouts. A writer that waits for the lock may still terminate it while it is idle. */
export const BULK_SETTINGS = `SET LOCAL idle_in_transaction_session_timeout = 0;
  SET LOCAL statement_timeout = ${TIMEOUTS_MS.bulkStatement}`;

/** Checks the deferred constraints in a statement of its own, which has a longer timeout than COMMIT. */
export const CHECK_CONSTRAINTS = 'SET CONSTRAINTS ALL IMMEDIATE';

// A commit finds every row by its key. Without these settings, the planner would keep scanning a table that was small when
// it was last analyzed, however it has grown since.
const INDEX_SCAN_SETTINGS = ['enable_seqscan', 'enable_hashjoin', 'enable_mergejoin', 'jit'].map(
  (name) => `SET LOCAL ${name} = off`,
);

// The head is read by a statement of its own, because a statement's snapshot is taken before it waits.
const COMMIT_SETUP = [
  formatLockScript(TIMEOUTS_MS.lock),
  `SET LOCAL statement_timeout = ${TIMEOUTS_MS.statement}`,
  ...INDEX_SCAN_SETTINGS,
  // No plan depends on the parameters, so the embedded database can reuse those of its prepared statements.
  'SET LOCAL plan_cache_mode = force_generic_plan',
  SELECT_HEAD,
].join(';');

// No PostgreSQL timeout ends a session whose client is suspended in the middle of sending a statement.
const TERMINATE_IDLE_HOLDER = `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
  WHERE locktype = 'advisory' AND classid = 0 AND objid = ${WRITE_LOCK} AND granted AND datname = current_database()
    AND wait_event_type = 'Client' AND state_change < now() - interval '${TIMEOUTS_MS.idleLockHolder} ms'`;

/** Runs `work` under the write lock, in a transaction that commits if it returns. `work` must await `head`. */
export async function runUnderLock<Result>(
  database: Database,
  work: (transaction: Transaction, head: Promise<LogPosition>) => Promise<Result>,
): Promise<Result> {
  try {
    return await database.runTransaction<Result, LogPosition>(COMMIT_SETUP, (transaction, setupRows) =>
      work(
        transaction,
        setupRows.then(([head]) => head as LogPosition),
      ),
    );
  } catch (error) {
    const timedOut = error instanceof UnavailableError && getSqlState(error.cause) === LOCK_NOT_AVAILABLE;
    if (timedOut) await database.query(TERMINATE_IDLE_HOLDER);
    throw error;
  }
}
