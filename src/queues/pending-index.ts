import { getChangeKey } from '../domain/change.ts';
import { compareText } from '../domain/input.ts';
import type { QueueItemRecord } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { addToCount } from '../lib/maps.ts';
import { SortedList } from '../lib/sorted-list.ts';
import { compareItems, Entry, type Member } from './entry.ts';
import { EntryList } from './entry-list.ts';
import { type Constraints, intersectRequirements, type Requirement, ShapeTable } from './shapes.ts';

/** The waiting items that have the same constraints. */
interface ConstraintGroup {
  readonly constraints: Constraints;
  /** A lower bound for the requirements of each item. */
  requirements: readonly Requirement[];
  itemCount: number;
}

/** What waits in one queue. */
export class PendingQueue {
  /** By project id. Reservations are not in these lists. */
  readonly lists = new Map<string, EntryList>();
  readonly reservations = new Set<Entry>();
  lastSerial = 0;
  /** The highest `orderKey` of any item, and of any item without `maxRunSeconds`. */
  maxOrderKey = 0;
  maxUntimedOrderKey = 0;

  /** Merges, in queue order, the entries that `scan` yields for each project. */
  merge(scan: (list: EntryList) => Generator<Entry>): Generator<Entry> {
    const [onlyList] = this.lists.size === 1 ? this.lists.values() : [];
    return onlyList ? scan(onlyList) : mergeEntries(Array.from(this.lists.values(), scan));
  }

  /** Every entry, in queue order. */
  scanAll(): Generator<Entry> {
    return this.merge(function* ({ blocks }) {
      for (const { entries } of blocks) yield* entries;
    });
  }
}

function* mergeEntries(iterators: readonly Generator<Entry>[]): Generator<Entry> {
  const heads = new SortedList<{ entry: Entry; iterator: Generator<Entry> }>((a, b) =>
    compareItems(a.entry.item, b.entry.item),
  );
  const advanceIterator = (iterator: Generator<Entry>): void => {
    const next = iterator.next();
    if (!next.done) heads.add({ entry: next.value, iterator });
  };
  iterators.forEach(advanceIterator);
  for (let head = heads.shift(); head; head = heads.shift()) {
    yield head.entry;
    advanceIterator(head.iterator);
  }
}

function createTimer(field: 'expiresAt' | 'startAt'): SortedList<Entry> {
  return new SortedList(({ item: a }, { item: b }) => (a[field] ?? 0) - (b[field] ?? 0) || compareText(a.id, b.id));
}

/** Whether two records of one id differ at most in their `setAside`. */
function isSameItem(a: QueueItemRecord, b: QueueItemRecord): boolean {
  return a.request === b.request && a.priority === b.priority && a.sharedPriority === b.sharedPriority;
}

/**
 * The waiting items, grouped into entries and ordered. `sync` applies the net effect of the fleet's changes,
 * so a gang is indexed whole, and a change that is rolled back and reapplied costs nothing.
 */
export class PendingIndex {
  /** By name. None is empty. */
  readonly queues = new Map<string, PendingQueue>();
  /** The entries with `expiresAt`, earliest first. */
  readonly expiring = createTimer('expiresAt');
  /** The entries with `startAt`, earliest first. */
  readonly reservations = createTimer('startAt');
  readonly itemCountByProject = new Map<string, number>();
  readonly byteCountByProject = new Map<string, number>();
  /** By class, an upper bound on the total of any entry. */
  readonly maxAmounts = new Map<string, number>();
  /** By the key of the constraints. */
  readonly constraintGroups = new Map<string, ConstraintGroup>();
  readonly shapes = new ShapeTable();
  /** Incremented when an entry is added or removed. */
  version = 0;
  readonly #indexed = new Map<string, { readonly item: QueueItemRecord; readonly entry: Entry }>();
  readonly #staleIds: Set<string>;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#staleIds = new Set(fleet.getTable('queueItem').keys());
    fleet.observe((change) => {
      if (change.kind === 'queueItem') this.#staleIds.add(getChangeKey(change));
    });
  }

  getEntry(itemId: string): Entry | undefined {
    return this.#indexed.get(itemId)?.entry;
  }

  /** The list of an entry that is indexed and is not a reservation. */
  getList({ item, projectId }: Entry): EntryList {
    return this.queues.get(item.queue)?.lists.get(projectId) as EntryList;
  }

  /** See `Entry.checkedAt`. Here and in `setCheckedAt`, `entry` must be in a list. */
  getCheckedAt(entry: Entry): number {
    return this.getList(entry).getBlock(entry).getCheckedAt(entry);
  }

  setCheckedAt(entry: Entry, time: number): void {
    this.getList(entry).getBlock(entry).setCheckedAt(entry, time);
  }

  /** Brings the index up to date. Call it before reading. */
  sync(): this {
    if (this.#staleIds.size === 0) return this;
    const table = this.#fleet.getTable('queueItem');
    const removed = new Set<Entry>();
    const addedIds = new Set<string>();
    for (const id of this.#staleIds) {
      const [indexed, current] = [this.#indexed.get(id), table.get(id)];
      if (!indexed) addedIds.add(id);
      else if (!current || !isSameItem(indexed.item, current)) removed.add(indexed.entry);
    }
    this.#staleIds.clear();
    for (const entry of removed) {
      this.#remove(entry);
      for (const { item } of entry.members) addedIds.add(item.id);
    }
    const added = [...addedIds].flatMap((id) => table.get(id) ?? []);
    const getEntryKey = (item: QueueItemRecord) => (item.gang === null ? item : `${item.serial} ${item.queue}`);
    for (const items of Map.groupBy(added, getEntryKey).values()) {
      items.sort((a, b) => compareText(a.id, b.id));
      this.#add(new Entry(items.map((item): Member => ({ item, shape: this.shapes.getShape(item) }))));
    }
    if (table.size === 0) this.maxAmounts.clear();
    return this;
  }

  #add(entry: Entry): void {
    const { item, projectId } = entry;
    const queue = this.queues.getOrInsertComputed(item.queue, () => new PendingQueue());
    queue.lastSerial = Math.max(queue.lastSerial, item.serial);
    if (item.startAt === null) {
      queue.lists.getOrInsertComputed(projectId, () => new EntryList(projectId)).add(entry);
      queue.maxOrderKey = Math.max(queue.maxOrderKey, item.orderKey);
      if (item.maxRunSeconds === null) queue.maxUntimedOrderKey = Math.max(queue.maxUntimedOrderKey, item.orderKey);
    } else {
      queue.reservations.add(entry);
      this.reservations.add(entry);
    }
    if (item.expiresAt !== null) this.expiring.add(entry);
    for (const member of entry.members) this.#indexed.set(member.item.id, { item: member.item, entry });
    for (const [resourceClass, amount] of entry.totals.resources) {
      this.maxAmounts.set(resourceClass, Math.max(amount, this.maxAmounts.get(resourceClass) ?? 0));
    }
    this.#count(entry, 1);
  }

  #remove(entry: Entry): void {
    const { item, projectId } = entry;
    const queue = this.queues.get(item.queue) as PendingQueue;
    if (queue.reservations.delete(entry)) {
      this.reservations.delete(entry);
    } else {
      const list = this.getList(entry);
      list.delete(entry);
      if (list.itemCount === 0) queue.lists.delete(projectId);
    }
    if (queue.lists.size + queue.reservations.size === 0) this.queues.delete(item.queue);
    if (item.expiresAt !== null) this.expiring.delete(entry);
    for (const member of entry.members) this.#indexed.delete(member.item.id);
    this.#count(entry, -1);
  }

  #count({ members, projectId }: Entry, sign: number): void {
    this.version++;
    addToCount(this.itemCountByProject, projectId, sign * members.length);
    for (const { shape } of members) {
      const { constraints, requirements, byteCount } = shape;
      addToCount(this.byteCountByProject, projectId, sign * byteCount);
      const group = this.constraintGroups.getOrInsert(constraints.key, { constraints, requirements, itemCount: 0 });
      group.itemCount += sign;
      if (group.itemCount === 0) this.constraintGroups.delete(constraints.key);
      else if (sign > 0 && group.requirements !== requirements)
        group.requirements = intersectRequirements([group.requirements, requirements]);
    }
  }
}
