import { compareNumberLists, sum } from '../lib/numbers.ts';
import type { Entry } from './entry.ts';
import type { PendingQueue } from './pending-index.ts';

/** One queue's entries as a caller sees them: in queue order, followed by the reservations. It reads them lazily. */
export class QueueOrder {
  readonly #ranks = new Map<Entry, { readonly position: number; readonly rank: readonly number[] }>();
  readonly #latestByProject = new Map<string, readonly number[]>();
  readonly #unranked: Iterator<Entry>;
  readonly #queue: PendingQueue;
  readonly #projectId: string | null;

  /** Only the entries of `projectId` are visible, or all if it is null. */
  constructor(queue: PendingQueue, projectId: string | null) {
    this.#queue = queue;
    this.#projectId = projectId;
    this.#unranked = this.scanEntries();
  }

  get itemCount(): number {
    const lists = [...this.#queue.lists.values()].filter((list) => this.#isVisible(list));
    return (
      sum(lists.map(({ itemCount }) => itemCount)) + sum(this.#listReservations().map(({ members }) => members.length))
    );
  }

  *scanEntries(): Generator<Entry> {
    yield* this.#queue.scanAll().filter((entry) => this.#isVisible(entry));
    yield* this.#listReservations();
  }

  /** From 1. */
  getPosition(entry: Entry): number | undefined {
    const { lists } = this.#queue;
    const isOnlyList = (lists.size === 1 || this.#projectId === entry.projectId) && entry.item.startAt === null;
    return isOnlyList ? lists.get(entry.projectId)?.getPosition(entry) : this.#find(entry)?.position;
  }

  /** A sort key that gives this order, and that stays valid as other items come and go. */
  getRank(entry: Entry): readonly number[] | undefined {
    return this.#find(entry)?.rank;
  }

  #find(target: Entry): { readonly position: number; readonly rank: readonly number[] } | undefined {
    while (!this.#ranks.has(target)) {
      const next = this.#unranked.next();
      if (next.done) break;
      const { projectId, item } = next.value;
      const own =
        item.startAt === null ? [0, -item.sharedPriority, item.orderKey, item.serial] : [1, 0, 0, item.serial];
      // Against other projects, an entry stands where the latest arrival ahead of it in its own project does.
      const previous = this.#latestByProject.get(projectId) ?? own;
      const latest = compareNumberLists(own, previous) > 0 ? own : previous;
      this.#latestByProject.set(projectId, latest);
      this.#ranks.set(next.value, {
        position: this.#ranks.size + 1,
        rank: [...latest, -item.priority, item.orderKey, item.serial],
      });
    }
    return this.#ranks.get(target);
  }

  #listReservations(): Entry[] {
    return [...this.#queue.reservations]
      .filter((entry) => this.#isVisible(entry))
      .sort((a, b) => a.item.serial - b.item.serial);
  }

  #isVisible({ projectId }: { readonly projectId: string }): boolean {
    return projectId === (this.#projectId ?? projectId);
  }
}
