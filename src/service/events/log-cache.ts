import { LRUCache } from 'lru-cache';
import { LIMITS } from '../../domain/limits.ts';
import type { LogEntry } from '../../store/log.ts';
import type { Store } from '../../store/store.ts';
import { ENTRIES_PER_READ } from './logged-change.ts';

function computeEntrySize({ commands }: LogEntry): number {
  const size = commands.reduce((sum, { changes }) => sum + changes.length, 1);
  // LRUCache rejects an entry above `maxSize`, and every reader would then fetch its own copy.
  return Math.min(size, LIMITS.cachedLogChanges / 2);
}

/** Recently read log entries, so that a thousand subscribers share one copy and one statement. */
export class LogCache {
  readonly #store: Store;
  readonly #entries = new LRUCache<number, LogEntry>({
    maxSize: LIMITS.cachedLogChanges,
    sizeCalculation: computeEntrySize,
  });
  #lastRead: Promise<unknown> = Promise.resolve();

  constructor(store: Store) {
    this.#store = store;
  }

  add(entry: LogEntry): void {
    if (!this.#entries.has(entry.sequence)) this.#entries.set(entry.sequence, entry);
  }

  /** Returns undefined for an entry that has been pruned, or that the index has not applied yet. */
  async get(sequence: number): Promise<LogEntry | undefined> {
    const cached = this.#entries.get(sequence);
    if (cached) return cached;
    // Reads are serialized, because one read often fetches the entry that the next caller needs.
    const read = this.#lastRead.then(() => this.#entries.get(sequence) ?? this.#readEntries(sequence));
    this.#lastRead = read.catch(() => {});
    return read;
  }

  async #readEntries(sequence: number): Promise<LogEntry | undefined> {
    // Event fields are resolved from the index, so the range ends at the index's position.
    const range = { after: sequence - 1, before: this.#store.position.sequence + 1, limit: ENTRIES_PER_READ };
    const entries = await this.#store.reads.findLogEntries(range);
    for (const entry of entries) this.add(entry);
    return entries.find((entry) => entry.sequence === sequence);
  }
}
