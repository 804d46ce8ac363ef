import assert from 'node:assert/strict';
import type { Change } from '../../src/domain/change.ts';
import type { ConsumerRecord } from '../../src/domain/consumer.ts';
import type { QueueItemRecord } from '../../src/domain/queue.ts';

const getEnd = ({ startAt, maxRunSeconds }: QueueItemRecord) => startAt! + 1000 * maxRunSeconds!;

/** The model of run deadlines, reservations and evictions. It shares no code with the server. */
export class PromiseModel {
  readonly items = new Map<string, QueueItemRecord>();
  readonly counts = { evictions: 0, 'reservation grants': 0, 'grants before a promise': 0 };
  readonly #removedItems = new Map<string, QueueItemRecord>();

  /** `at` is the time of the commit. */
  apply({ kind, before, after }: Change, at: number): void {
    if (kind === 'queueItem') {
      const { id } = (after ?? before)!;
      assert.deepEqual(before, this.items.get(id) ?? null, `a server had a stale item ${id}`);
      if (after) this.items.set(id, after);
      else if (this.items.delete(id)) this.#removedItems.set(id, before!);
    }
    if (kind !== 'consumer' || !after?.queue) return;
    if (!before) this.#checkGrant(after, at);
    else if (after.eviction && !before.eviction) {
      assert(after.preemptible, `${after.id} was evicted, but is not preemptible`);
      assert(
        this.items.get(after.eviction.preemptorId)!.priority > this.#removedItems.get(after.id)!.priority,
        `${after.id} was evicted without a higher priority`,
      );
      this.counts.evictions++;
    }
  }

  /** `getUsed` sums some consumers on a host. */
  check(
    consumers: readonly ConsumerRecord[],
    capacity: number,
    getUsed: (some: ConsumerRecord[], hostId: string) => number,
  ): void {
    for (const { id, eviction } of consumers)
      assert(!eviction || this.items.has(eviction.preemptorId), `the eviction of ${id} outlived its pre-emptor`);
    const reservations = [...this.items.values()].filter(({ startAt }) => startAt !== null);
    for (const { id, startAt, setAside } of reservations) {
      assert(setAside, `reservation ${id} is not guaranteed`);
      const { hostId } = setAside.places[0]!;
      const active = reservations.filter(
        (other) =>
          other.setAside?.places[0]?.hostId === hostId && other.startAt! <= startAt! && startAt! < getEnd(other),
      );
      const reserved = active.reduce((sum, { request }) => sum + request.groups[0]!.resources[0]!.amount, 0);
      const staying = consumers.filter(({ runDeadline }) => (runDeadline ?? Infinity) > startAt!);
      assert(reserved + getUsed(staying, hostId) <= capacity, `the capacity of reservation ${id} was promised twice`);
    }
  }

  #checkGrant({ id, runDeadline, anchorIds }: ConsumerRecord, at: number): void {
    const { startAt, maxRunSeconds } = this.#removedItems.get(id)!;
    assert((startAt ?? at) <= at, `reservation ${id} was granted early`);
    assert.equal(runDeadline, maxRunSeconds === null ? null : (startAt ?? at) + 1000 * maxRunSeconds);
    if (startAt !== null) this.counts['reservation grants']++;
    const isLater = ({ setAside }: QueueItemRecord) =>
      setAside?.places[0]?.hostId === anchorIds[0] && (setAside!.startAt ?? 0) >= (runDeadline ?? Infinity);
    if (this.items.values().some(isLater)) this.counts['grants before a promise']++;
  }
}
