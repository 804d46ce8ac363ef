import type { Logger } from 'pino';
import type { Command, Query } from '../commands/command.ts';
import type { FleetServices } from '../commands/services.ts';
import type { Actor } from '../domain/identity.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { repeatUntil } from '../lib/repeat.ts';
import { TimeSlicer } from '../lib/time-slicer.ts';
import type { Registry } from '../policies/registry.ts';
import { Committer } from './commit.ts';
import { readConsumerPages } from './consumer-dump.ts';
import type { Database, DatabaseOptions } from './database.ts';
import { appendCause, UnavailableError } from './errors.ts';
import type { Submission } from './group.ts';
import { hashIdempotencyKey, type Idempotency } from './idempotency.ts';
import { loadFleet } from './load.ts';
import type { LogEntry, LogPosition } from './log.ts';
import { migrateDatabase } from './migrations.ts';
import { openDatabase } from './open-database.ts';
import { previewSubmission } from './preview.ts';
import { pruneTables } from './prune.ts';
import { Reads } from './reads.ts';
import { Replica } from './replica.ts';
import { UsageReporter } from './usage-report.ts';
import { Writer } from './writer.ts';

export interface StoreOptions {
  /** The store closes the database, also one that is passed already open. */
  readonly database: DatabaseOptions | Database;
  readonly logger: Logger;
  /** Defaults to the built-in filters, weighers and strategies. */
  readonly registry?: Registry | undefined;
  readonly now?: (() => number) | undefined;
  /** Runs at the start, and at the end of each commit that changes something. While it returns true, it runs again. */
  readonly afterCommands?: Command<boolean> | undefined;
}

export interface StoreStatus {
  readonly ready: boolean;
  /** Why it is not ready. */
  readonly problem: string | null;
  /** The last log entry that the index has. */
  readonly sequence: number;
  /** Entries known to be committed and not yet applied. */
  readonly logLag: number;
  readonly waitingWrites: number;
}

/** How often an idle server checks for other servers' commits, and for the end of an outage. */
const POLL_INTERVAL_MS = 100;
const MAINTENANCE_INTERVAL_MS = 10_000;

/** The database, the index that follows it, and the only way to change them. */
export class Store {
  readonly reads: Reads;
  readonly usageReporter: UsageReporter;
  readonly now: () => number;
  readonly #writer: Writer;
  readonly #closing = new AbortController();
  readonly #background: Promise<unknown>;
  #positionAtMaintenance: LogPosition | undefined;
  #closed: Promise<void> | undefined;
  /** While set, calls are refused at once, and do not each wait for a timeout. */
  #outage: UnavailableError | undefined;
  readonly #database: Database;
  readonly #replica: Replica;
  readonly #options: StoreOptions;

  private constructor(database: Database, replica: Replica, options: StoreOptions) {
    this.#database = database;
    this.#replica = replica;
    this.#options = options;
    this.now = options.now ?? Date.now;
    this.reads = new Reads(database);
    this.usageReporter = new UsageReporter(database, this.now);
    this.#writer = new Writer(new Committer(database, replica, this.now), options.logger, options.afterCommands);
    this.#writer.wake();
    this.#background = Promise.all([
      repeatUntil(this.#closing.signal, POLL_INTERVAL_MS, () => this.#poll()),
      repeatUntil(this.#closing.signal, MAINTENANCE_INTERVAL_MS, () => this.#runMaintenance()),
    ]);
  }

  static async open(options: StoreOptions): Promise<Store> {
    const database = 'runTransaction' in options.database ? options.database : await openDatabase(options.database);
    try {
      await migrateDatabase(database);
      const replica = new Replica(database, options.logger, await loadFleet(database), options.registry);
      const store = new Store(database, replica, options);
      // So that a server on a read-only database is never ready.
      await store.#poll();
      return store;
    } catch (error) {
      await database.close();
      throw appendCause(error);
    }
  }

  /** The index as it is, possibly behind other servers. A reload replaces it, so do not keep it. */
  get fleet(): Fleet {
    return this.#replica.fleet;
  }

  /** The caches and schedulers of the current index. A reload replaces them, so do not keep the reference. */
  get services(): FleetServices {
    return this.#replica.services;
  }

  /** The last log entry that the index has. */
  get position(): LogPosition {
    return this.#replica.position;
  }

  /**
   * The index, with every write that any server acknowledged before this call or, if given, before `since` (by
   * `performance.now`). So the check that a request's token needed serves its read as well.
   */
  async waitForLogHead(since = Infinity): Promise<Fleet> {
    if (this.#outage) throw this.#outage;
    const replica = this.#replica;
    if (this.#mayBeBehind && (replica.checkedAt <= since || replica.isInvalid)) await replica.refresh();
    return this.fleet;
  }

  /** Throws if `execute` would refuse a write now. Calling it before the input is parsed makes the refusal cheap. */
  checkAcceptsWrites(projectScope: string | null): void {
    if (this.#outage) throw this.#outage;
    this.#writer.checkCapacity(projectScope);
  }

  /** Resolves once the command's changes are durable and in the index. */
  async execute<Result>(
    command: Command<Result>,
    { actor, idempotency, isBulk }: Pick<Submission, 'actor' | 'isBulk'> & { idempotency?: Idempotency | undefined },
  ): Promise<Result> {
    if (this.#outage) throw this.#outage;
    const key = idempotency && hashIdempotencyKey(command.name, actor, idempotency);
    if (command.prepare) await new TimeSlicer(actor.projectScope).run(command.prepare(this.services));
    return this.#writer.submit({ command, actor, isBulk, idempotencyKey: key }) as Promise<Result>;
  }

  /** Resolves after the next run of `afterCommands`, with whether it left work unfinished. */
  waitForAfterCommands({ isUrgent = false } = {}): Promise<boolean> {
    if (this.#outage) throw this.#outage;
    return this.#writer.waitForPreCommit(isUrgent);
  }

  /** Returns what `execute` would, and changes nothing. */
  async preview<Result>(query: Query<Result>, actor: Actor): Promise<Result> {
    if (query.prepare) await new TimeSlicer(actor.projectScope).run(query.prepare(this.services));
    return previewSubmission(this, this.#database, {
      command: { name: 'preview', ...query },
      actor,
    }) as Promise<Result>;
  }

  /** All consumers, for a worker thread. To match the index, apply the commits that `onCommit` reports meanwhile. */
  readConsumerPages(): Promise<string[]> {
    return readConsumerPages(this.#database);
  }

  /** Calls `listener` for each log entry of any server, once the index has it. Returns a function that unsubscribes. */
  onCommit(listener: (entry: LogEntry) => void): () => void {
    return this.#replica.committed.listen(listener);
  }

  /** Calls `listener` after a reload, when `onCommit` has skipped entries or will repeat their sequences. */
  onReload(listener: (fleet: Fleet) => void): () => void {
    return this.#replica.reloaded.listen(listener);
  }

  /** Calls `listener` with the number of commands in each of this server's commits. */
  onGroup(listener: (size: number) => void): () => void {
    return this.#writer.grouped.listen(listener);
  }

  getStatus(): StoreStatus {
    const problem = this.#problem;
    const { position, lag } = this.#replica;
    return {
      ready: !problem,
      problem,
      sequence: position.sequence,
      logLag: lag,
      waitingWrites: this.#writer.pendingCount,
    };
  }

  /** Finishes the pending writes, and closes the database. */
  close(): Promise<void> {
    this.#closing.abort();
    this.#closed ??= Promise.all([this.#writer.stop(), this.#background]).then(() => this.#database.close());
    return this.#closed;
  }

  get #problem(): string | null {
    if (this.#closing.signal.aborted) return 'The server is shutting down';
    return this.#outage?.message ?? (this.#replica.isInvalid ? 'The index is being reloaded' : null);
  }

  get #mayBeBehind(): boolean {
    return this.#database.isShared || this.#replica.isInvalid || this.#replica.isInDoubt;
  }

  async #poll(): Promise<void> {
    const { logger } = this.#options;
    try {
      if (this.#mayBeBehind) await this.#replica.refresh();
      if (this.#outage) logger.info('The database is available again');
      this.#outage = undefined;
      this.#writer.wake();
    } catch (error) {
      if (this.#outage) this.#database.resetConnections?.();
      else logger.error({ err: error }, 'The database is unavailable');
      this.#outage =
        error instanceof UnavailableError
          ? error
          : new UnavailableError('The database is unavailable', { cause: error });
    }
  }

  async #runMaintenance(): Promise<void> {
    if (this.#outage) return;
    // Another server may have exited while `afterCommands` had work left.
    if (this.#database.isShared && this.position !== this.#positionAtMaintenance) this.#writer.requestPreCommit();
    this.#positionAtMaintenance = this.position;
    try {
      await this.#database.runVacuum?.();
      await pruneTables(this.#database, this.now(), this.#closing.signal);
    } catch (error) {
      this.#options.logger.warn({ err: error }, 'Maintenance failed, and will be retried');
    }
  }
}
