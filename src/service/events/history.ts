import { LIMITS } from '../../domain/limits.ts';
import type { Store } from '../../store/store.ts';
import type { Principal } from '../principal.ts';
import type { ChangeEvent } from './change-events.ts';
import { createHistorySelector, type HistoryFilter } from './history-filter.ts';
import {
  createCursorExpiredError,
  ENTRIES_PER_READ,
  type EventSelector,
  iterateChanges,
  type LogCursor,
  type LoggedChange,
} from './logged-change.ts';

/** The fixed cost of reading one log entry, in changes. */
const ENTRY_COST = 10;

/** Each server stamps its own commits, so `at` can decrease along the log by up to the servers' clock skew. */
const MAX_CLOCK_SKEW_MS = 10_000;

/** A range of the history, which is listed newest first: `after` is its newer bound. Both bounds are exclusive. */
export interface HistoryRange {
  readonly after?: LogCursor | undefined;
  readonly before?: LogCursor | undefined;
  /** True scans from the older bound. */
  readonly isBackward?: boolean;
}

export interface HistoryPage {
  /** In scan order. */
  readonly events: readonly ChangeEvent[];
  readonly hasMore: boolean;
  /** Set if the scan reached `LIMITS.historyScan`: the last change that it examined. */
  readonly stoppedAt?: LoggedChange | undefined;
}

/** Reads the changes that one caller can see and that pass one filter. */
export class HistoryReader {
  readonly #store: Store;
  readonly #filter: HistoryFilter;
  readonly #select: EventSelector<ChangeEvent>;
  readonly #charge: (cost: number) => void;

  /** `charge` receives the cost of each entry that is read, and may throw to stop the scan. */
  constructor(principal: Principal, store: Store, filter: HistoryFilter, charge: (cost: number) => void) {
    this.#store = store;
    this.#filter = filter;
    this.#select = createHistorySelector(principal, store, filter);
    this.#charge = charge;
  }

  async readPage(range: HistoryRange, size: number): Promise<HistoryPage> {
    const events: ChangeEvent[] = [];
    let scanCost = 0;
    for await (const changes of this.#scan(range)) {
      for (const logged of changes) {
        const event = this.#select(logged);
        if (event && events.length === size) return { events, hasMore: true };
        if (event) events.push(event);
      }
      scanCost += ENTRY_COST + changes.length;
      if (scanCost >= LIMITS.historyScan && changes.length > 0)
        return { events, hasMore: true, stoppedAt: changes.at(-1) };
    }
    return { events, hasMore: false };
  }

  async countAll(): Promise<number> {
    let count = 0;
    for await (const changes of this.#scan({})) count += changes.filter(this.#select).length;
    return count;
  }

  /** Yields the changes of one entry at a time, in scan order. */
  async *#scan({ after, before, isBackward = false }: HistoryRange): AsyncGenerator<LoggedChange[]> {
    const { reads, position } = this.#store;
    const { since, until } = this.#filter;
    const start = isBackward ? before : after;
    let oldest = before?.sequence ?? 1;
    let newest = (after ?? position).sequence;
    // A scan that resumes from a cursor keeps that bound, so that the cursor's entry is verified.
    if (since != null && !(isBackward && before))
      oldest = Math.max(oldest, await reads.findLogSequenceAt(since - MAX_CLOCK_SKEW_MS));
    if (until != null && !(!isBackward && after))
      newest = Math.min(newest, (await reads.findLogSequenceAt(until + MAX_CLOCK_SKEW_MS)) - 1);

    for (let unverified = start; oldest <= newest; unverified = undefined) {
      const bounds = { after: oldest - 1, before: newest + 1, limit: ENTRIES_PER_READ };
      const entries = await reads.findLogEntries({ ...bounds, order: isBackward ? 'ASC' : 'DESC' });
      if (entries.length === 0) return;
      if (unverified && entries[0]?.id !== unverified.id)
        throw createCursorExpiredError(isBackward ? 'before' : 'after');
      for (const entry of entries) {
        const changes = [...iterateChanges(entry)];
        this.#charge(ENTRY_COST + changes.length);
        const from = entry.id === before?.id ? (before.index ?? Infinity) + 1 : 0;
        const inRange = changes.slice(from, entry.id === after?.id ? (after.index ?? Infinity) : Infinity);
        yield isBackward ? inRange : inRange.reverse();
        if (isBackward) oldest = entry.sequence + 1;
        else newest = entry.sequence - 1;
      }
    }
  }
}
