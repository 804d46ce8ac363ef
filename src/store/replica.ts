import type { Logger } from 'pino';
import { FleetServices } from '../commands/services.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Registry } from '../policies/registry.ts';
import type { Database, Session } from './database.ts';
import { type LoadedFleet, loadFleet } from './load.ts';
import { type LogEntry, type LogPosition, readEntries, readPrimaryHead } from './log.ts';
import { Signal } from './signal.ts';

/** This server's index, and its position in the log. An entry that is applied twice takes effect once. */
export class Replica {
  readonly committed: Signal<LogEntry>;
  readonly reloaded: Signal<Fleet>;
  services: FleetServices;
  position: LogPosition;
  /** The last entry that this server tried to commit. If it becomes the head, it need not be read back. */
  proposed: LogEntry | undefined;
  /** Set when the database failed a write. Until the next check, not even the only writer knows the head. */
  isInDoubt = false;
  /** When, by `performance.now`, the last completed head check started. */
  checkedAt = -Infinity;
  #headSequence = 0;
  #isInvalid = false;
  #currentCheck: Promise<unknown> = Promise.resolve();
  #nextCheck: Promise<void> | undefined;
  readonly #database: Database;
  readonly #logger: Logger;

  constructor(database: Database, logger: Logger, loaded: LoadedFleet, registry?: Registry) {
    this.#database = database;
    this.#logger = logger;
    this.services = createServices(loaded, registry);
    this.position = loaded.position;
    this.committed = new Signal(logger);
    this.reloaded = new Signal(logger);
  }

  get fleet(): Fleet {
    return this.services.fleet;
  }

  /** Entries known to be committed and not yet applied. */
  get lag(): number {
    return Math.max(0, this.#headSequence - this.position.sequence);
  }

  get isInvalid(): boolean {
    return this.#isInvalid;
  }

  isAt(head: LogPosition): boolean {
    return this.position.id === head.id && !this.#isInvalid;
  }

  /**
   * Resolves once the index has all that was committed before the call. A check in progress may have
   * missed such a commit, so callers share the next one.
   */
  refresh(): Promise<void> {
    this.#nextCheck ??= this.#currentCheck.then(() => {
      this.#nextCheck = undefined;
      const startedAt = performance.now();
      const check = this.#checkHead().then(() => {
        this.checkedAt = startedAt;
      });
      this.#currentCheck = check.catch(() => {});
      return check;
    });
    return this.#nextCheck;
  }

  /** Applies the entries up to `head`. Returns false if the log does not continue from `position`. */
  async catchUp(session: Session, head: LogPosition): Promise<boolean> {
    this.#headSequence = head.sequence;
    if (this.proposed?.id === head.id) this.apply(this.proposed);
    while (this.position.sequence < head.sequence && !this.#isInvalid) {
      const { sequence } = this.position;
      for (const entry of await readEntries(session, sequence, head.sequence)) this.apply(entry);
      if (this.position.sequence === sequence) return false;
    }
    return this.isAt(head) || (this.position.sequence > head.sequence && !this.#isInvalid);
  }

  /** Applies a committed entry, if it is the next one. */
  apply(entry: LogEntry): void {
    if (entry.previousId !== this.position.id || this.#isInvalid) return;
    try {
      for (const { changes } of entry.commands) for (const change of changes) this.fleet.apply(change);
    } catch (error) {
      this.invalidateIndex(error);
      return;
    }
    for (const { changes } of entry.commands) this.services.queues.predictor.recordCommit(changes, entry.at);
    this.position = { sequence: entry.sequence, id: entry.id };
    this.committed.emit(entry);
  }

  /** Forces a reload of the index before its next use. */
  invalidateIndex(error: unknown): void {
    this.#logger.error({ err: error }, 'A change could not be applied to the index');
    this.#isInvalid = true;
  }

  async #checkHead(): Promise<void> {
    // The writer may advance the index meanwhile, so only a head behind this position shows that the log was rewound.
    const known = this.position;
    // One failure may mean only a stale connection, or that this process was too busy to read the response in time.
    const head = await readPrimaryHead(this.#database).catch(() => readPrimaryHead(this.#database));
    this.isInDoubt = false;
    const isRewound = head.sequence <= known.sequence && head.id !== known.id;
    if (!isRewound && (await this.catchUp(this.#database, head))) return;

    this.#logger.warn({ index: known, head }, 'The log does not continue from the index: reloading it');
    this.#isInvalid = true;
    const loaded = await loadFleet(this.#database);
    this.services = createServices(loaded, this.services.registry);
    this.position = loaded.position;
    this.#isInvalid = false;
    this.reloaded.emit(this.fleet);
  }
}

function createServices({ fleet, recentRuns }: LoadedFleet, registry: Registry | undefined): FleetServices {
  const services = new FleetServices(fleet, registry);
  for (const { changes, at } of recentRuns) services.queues.predictor.recordCommit(changes, at);
  return services;
}
