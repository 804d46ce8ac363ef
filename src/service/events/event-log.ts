import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { LogEntry, LogPosition } from '../../store/log.ts';
import type { Store } from '../../store/store.ts';
import { LogCache } from './log-cache.ts';
import {
  createCursorExpiredError,
  type EventSelector,
  iterateChanges,
  type LogCursor,
  type LoggedChange,
} from './logged-change.ts';

/** The number of changes that a subscriber skips before it yields to the event loop. */
const CHANGES_PER_SLICE = 1000;

/** The change log as a source of subscriptions. A subscriber holds only its position, however far it lags. */
export class EventLog {
  readonly #store: Store;
  /** One callback for each subscriber that is waiting at the head of the log. */
  readonly #waiters = new Set<() => void>();
  #cache: LogCache;

  constructor(store: Store) {
    this.#store = store;
    this.#cache = new LogCache(store);
    store.onCommit((entry) => {
      if (this.#waiters.size > 0) this.#cache.add(entry);
      this.#wakeSubscribers();
    });
    store.onReload(() => {
      // After a restore, sequence numbers are reused for different entries.
      this.#cache = new LogCache(store);
      this.#wakeSubscribers();
    });
  }

  /** Returns the cursor before the oldest change that the log retains. */
  async findStart(): Promise<LogCursor> {
    const [{ sequence, id }] = (await this.#store.reads.findLogEntries({ after: 0, limit: 1 })) as [LogEntry];
    return { sequence, id, index: -1 };
  }

  /** Streams the events after `cursor`, or from now if it is null. An expired cursor is rejected before the stream starts. */
  async subscribe<Event>(
    cursor: LogCursor | null,
    select: EventSelector<Event>,
  ): Promise<AsyncIterableIterator<Event>> {
    let changes: Iterator<LoggedChange> = cursor ? await this.#readRemainingChanges(cursor) : [].values();
    let position: LogPosition = cursor ?? this.#store.position;
    let isClosed = false;
    let wake = (): void => {};
    const end = { done: true, value: undefined } as const;

    // Not an async generator: `return` on one that awaits a commit would not take effect until that commit.
    const events: AsyncIterableIterator<Event> = {
      next: async () => {
        for (let skippedCount = 0; ;) {
          for (let next = changes.next(); !next.done; next = changes.next()) {
            const value = select(next.value);
            if (value !== undefined) return { value };
            if (++skippedCount % CHANGES_PER_SLICE === 0) await yieldToEventLoop();
          }
          while (!isClosed && this.#store.position.id === position.id) {
            const { promise, resolve } = Promise.withResolvers<void>();
            wake = resolve;
            this.#waiters.add(resolve);
            await promise;
          }
          if (isClosed) return end;
          const entry = await this.#requireNextEntry(position);
          position = { sequence: entry.sequence, id: entry.id };
          changes = iterateChanges(entry);
        }
      },
      return: async () => {
        isClosed = true;
        this.#waiters.delete(wake);
        wake();
        return end;
      },
      [Symbol.asyncIterator]: () => events,
    };
    return events;
  }

  #wakeSubscribers(): void {
    for (const wake of this.#waiters) wake();
    this.#waiters.clear();
  }

  /** Checks `previousId`, so that a subscriber sees neither a gap nor a duplicate. */
  async #requireNextEntry({ sequence, id }: LogPosition): Promise<LogEntry> {
    const entry = await this.#cache.get(sequence + 1);
    if (entry?.previousId !== id) throw createCursorExpiredError();
    return entry;
  }

  async #readRemainingChanges(cursor: LogCursor): Promise<Iterator<LoggedChange>> {
    if (cursor.index === null) {
      if (this.#store.position.id !== cursor.id) await this.#requireNextEntry(cursor);
      return [].values();
    }
    const entry = await this.#cache.get(cursor.sequence);
    if (entry?.id !== cursor.id) throw createCursorExpiredError();
    return iterateChanges(entry, cursor.index);
  }
}
