import type { Fleet } from '../fleet/fleet.ts';
import type { Entry } from './entry.ts';
import { reviewEvictions } from './preemption/evictions.ts';
import type { QueueCursor, ScanContext } from './queue-cursor.ts';
import { reviewReservation } from './reservations.ts';
import { putSetAside, reviewSetAside } from './set-asides.ts';
import { computeMinimumMet } from './shares.ts';
import { getSeniority } from './usage-models.ts';

/** Keeps set-asides and reservations true. It reviews only those whose hosts changed. */
export class PromiseReviewer {
  readonly #staleIds = new Set<string>();
  #feedPosition = -Infinity;
  /** The names of the queues that were below their minimum at the last review. */
  #belowMinimum = '';
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** Returns whether any promise needs a review. */
  collectStale({ fleet: { hostChanges, timeline } }: ScanContext, isGlobal = false): boolean {
    const changedHosts =
      isGlobal || timeline.owners.size === 0 ? undefined : hostChanges.getHostsSince(this.#feedPosition);
    this.#feedPosition = hostChanges.position;
    const isAllStale = !changedHosts || changedHosts.values().some(({ isRemoved }) => isRemoved);
    const tracks = isAllStale
      ? []
      : [...changedHosts].flatMap(({ providers }) => providers.flatMap(({ id }) => timeline.getTrack(id) ?? []));
    for (const promises of isAllStale ? [timeline.owners] : tracks.map((track) => track.promises)) {
      for (const id of promises.keys()) this.#staleIds.add(id);
    }
    for (const id of this.#staleIds) if (!timeline.owners.has(id)) this.#staleIds.delete(id);
    return this.#staleIds.size > 0;
  }

  /** Also retries the reservations that have lost their promise, if any host improved. */
  reviewReservations(context: ScanContext): void {
    const { fleet, pending, vacancies, budget } = context;
    this.collectStale(context);
    for (const entry of pending.reservations.values) {
      const isLost = !fleet.timeline.owners.has(entry.item.id);
      if (isLost ? entry.planFailedAt === vacancies.time : !this.#staleIds.has(entry.item.id)) continue;
      const changeCount = context.transaction.changes.length;
      reviewReservation(context, entry);
      this.#staleIds.delete(entry.item.id);
      entry.planFailedAt = vacancies.time;
      if (context.transaction.changes.length > changeCount) budget.checkpoint();
    }
  }

  /** A set-aside is lifted when its entry no longer waits for capacity alone. */
  reviewSetAsides(context: ScanContext, cursors: ReadonlyMap<string, QueueCursor>): void {
    const { fleet, pending, transaction, budget } = context;
    this.#trackMinimums(context);
    this.collectStale(context);
    const owners = [...fleet.timeline.owners.values()].filter(({ startAt }) => startAt === null);
    for (const { id, queue, setAside } of owners.sort(
      (a, b) => getSeniority(fleet, a.id) - getSeniority(fleet, b.id) || 0,
    )) {
      const [entry, cursor] = [pending.getEntry(id) as Entry, cursors.get(queue) as QueueCursor];
      const eligible = cursor.isWithinLimits(entry) ? cursor.getEligibleHosts(entry) : undefined;
      const changeCount = transaction.changes.length;
      if (!eligible) putSetAside(context, entry, null);
      else if (this.#staleIds.has(id) && setAside?.isPreemption) reviewEvictions(context, entry);
      else if (this.#staleIds.has(id)) reviewSetAside(context, entry, eligible);
      this.#staleIds.delete(id);
      if (transaction.changes.length > changeCount) budget.checkpoint();
    }
  }

  /** Which set-asides bind a queue depends on which queues are below their minimum. */
  #trackMinimums({ vacancies }: ScanContext): void {
    const fleet = this.#fleet;
    const queues = fleet.getTable('queue').values();
    const belowMinimum = JSON.stringify([
      ...queues.filter((queue) => computeMinimumMet(fleet, queue) < 1).map(({ name }) => name),
    ]);
    if (belowMinimum === this.#belowMinimum) return;
    this.#belowMinimum = belowMinimum;
    const owners = [...fleet.timeline.owners.values()];
    for (const { id } of owners) this.#staleIds.add(id);
    vacancies.sync();
    vacancies.markImproved(
      new Set(fleet.getHosts(owners.flatMap(({ setAside }) => setAside?.places.map(({ hostId }) => hostId) ?? []))),
    );
  }
}
