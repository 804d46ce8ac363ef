import { setTimeout as sleep } from 'node:timers/promises';
import { yieldToReads } from '../lib/time-slicer.ts';
import type { Database, Transaction } from './database.ts';
import { OutcomeUnknownError, UnavailableError } from './errors.ts';
import { CommandGroup, type LoadedRows, loadRows, type Outcome, type Submission } from './group.ts';
import { writeIdempotencyRecords } from './idempotency.ts';
import { BULK_SETTINGS, CHECK_CONSTRAINTS, runUnderLock } from './lock.ts';
import { appendEntry, createEntries, type LogEntry, type LogPosition } from './log.ts';
import { collectZones, writeZoneChanges } from './provider-zones.ts';
import type { Replica } from './replica.ts';
import { TIMEOUTS_MS } from './timeouts.ts';
import { ROWS_PER_STATEMENT, WriteBatch } from './write-batch.ts';
import { writeChanges } from './write-changes.ts';

/** After this long, a group runs no further command, so that reads and other servers can proceed. */
const GROUP_BUDGET_MS = 50;
const CONFIRM_RETRY_MS = 100;

export interface CommitResult {
  /** One for each of the first submissions, at least one. The others exceeded the time budget, and were not run. */
  readonly outcomes: Outcome[];
  /** Undefined if the pre-commit command did not run. */
  readonly preCommitOutcome: Outcome | undefined;
  /** Empty if nothing changed. Only a bulk commit has several. */
  readonly entries: readonly LogEntry[];
}

/** A command that runs after the others of a group, in the same transaction. */
export interface PreCommitCommand extends Submission {
  /** Whether to run even if no command changed anything. */
  readonly isDue: boolean;
}

/** Commits a group of commands as one transaction. */
export class Committer {
  readonly #database: Database;
  readonly #replica: Replica;
  readonly #now: () => number;

  constructor(database: Database, replica: Replica, now: () => number) {
    this.#database = database;
    this.#replica = replica;
    this.#now = now;
  }

  /** On return, the index has the changes. After any error but `OutcomeUnknownError`, nothing was committed. */
  async commit(submissions: readonly Submission[], preCommit: PreCommitCommand | undefined): Promise<CommitResult> {
    const result = await this.#tryCommit(submissions, preCommit);
    if (result) return result;
    // A reload is too slow to run under the lock.
    await this.#replica.refresh();
    const retryResult = await this.#tryCommit(submissions, preCommit);
    if (!retryResult) throw new UnavailableError('The server is catching up with the database');
    return retryResult;
  }

  /** Returns undefined if the log does not lead from the index's position to the head. */
  async #tryCommit(
    submissions: readonly Submission[],
    preCommit: PreCommitCommand | undefined,
  ): Promise<CommitResult | undefined> {
    const isBulk = submissions.some((submission) => submission.isBulk);
    /** Set once only COMMIT remains, which can fail and still have taken effect. */
    let result: CommitResult | undefined;
    try {
      await runUnderLock(this.#database, async (transaction, pendingHead) => {
        const [head, loaded] = await Promise.all([
          pendingHead,
          loadRows(transaction, preCommit ? [...submissions, preCommit] : submissions),
        ]);
        if (isBulk) await transaction.runScript(BULK_SETTINGS);
        await this.#replica.catchUp(transaction, head);
        if (!this.#replica.isAt(head)) return;
        const { batch, ...pendingResult } = await this.#runGroup(head, loaded, submissions, preCommit);
        await batch.run(transaction, { isFinal: !isBulk });
        if (isBulk) await transaction.runScript(CHECK_CONSTRAINTS);
        this.#replica.proposed = pendingResult.entries.at(-1);
        result = pendingResult;
      });
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      this.#replica.isInDoubt = true;
      const lastEntry = result?.entries.at(-1);
      if (!lastEntry) throw error;
      await this.#confirmCommit(lastEntry, error);
    } finally {
      this.#replica.proposed = undefined;
    }
    for (const entry of result?.entries ?? []) this.#replica.apply(entry);
    return result;
  }

  async #runGroup(
    head: LogPosition,
    loaded: LoadedRows,
    submissions: readonly Submission[],
    preCommit: PreCommitCommand | undefined,
  ): Promise<CommitResult & { batch: WriteBatch }> {
    const at = this.#now();
    const group = new CommandGroup(this.#replica.services, at, loaded);
    const deadline = performance.now() + GROUP_BUDGET_MS;
    const outcomes: Outcome[] = [];
    for (const submission of submissions) {
      outcomes.push(group.tryRun(submission));
      if (performance.now() > deadline) break;
    }
    const commands = group.loggedCommands;
    const preCommitOutcome =
      preCommit && (preCommit.isDue || commands.length > 0) ? group.tryRun(preCommit) : undefined;
    const { fleet } = this.#replica;
    const changes = commands.flatMap((command) => command.changes);
    let zones: ReadonlyMap<string, string | null>;
    try {
      zones = collectZones(fleet, changes);
      group.rollback();
    } catch (error) {
      this.#replica.invalidateIndex(error);
      throw error;
    }

    // The index stays at `head` meanwhile, because this transaction holds the lock.
    const isLarge = changes.length > ROWS_PER_STATEMENT;
    if (isLarge) await yieldToReads();
    const batch = new WriteBatch();
    writeIdempotencyRecords(batch, group.newIdempotencyRecords);
    const commit = { sequence: head.sequence + 1, at };
    writeChanges(batch, changes, commit);
    writeZoneChanges(batch, fleet, zones, commit);
    const entries = createEntries(
      head,
      at,
      commands,
      submissions.some(({ isBulk }) => isBulk),
    );
    for (const entry of entries) appendEntry(batch, entry);
    if (isLarge) await yieldToReads();
    return { batch, outcomes, preCommitOutcome, entries };
  }

  /** Returns if `entry` was committed. Its transaction has ended by the time that the lock can be taken again. */
  async #confirmCommit(entry: LogEntry, error: UnavailableError): Promise<void> {
    const deadline = performance.now() + TIMEOUTS_MS.commitInDoubt;
    do {
      const status = await runUnderLock(this.#database, async (transaction, head) =>
        readCommitStatus(transaction, await head, entry),
      ).catch(() => 'unknown');
      if (status === 'committed') return;
      if (status === 'absent') throw error;
      await sleep(CONFIRM_RETRY_MS);
    } while (performance.now() < deadline);
    throw new OutcomeUnknownError({ cause: error });
  }
}

async function readCommitStatus(
  transaction: Transaction,
  head: LogPosition,
  { sequence, id }: LogPosition,
): Promise<'committed' | 'absent' | 'unknown'> {
  if (head.sequence < sequence) return 'absent';
  // The row lock writes WAL, so this transaction's COMMIT waits until a synchronous standby has the entry too.
  const sql = 'SELECT id FROM "LogEntry" WHERE sequence = $1 FOR SHARE';
  const [row] = await transaction.query<{ id: string }>(sql, [sequence]);
  // It may have been pruned, if this server was suspended for long.
  if (!row) return 'unknown';
  return row.id === id ? 'committed' : 'absent';
}
