import type { QueueItemRecord } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { TimelineView } from '../fleet/timeline-track.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { UsageModel } from '../fleet/usage-overlay.ts';
import { compareItems, type Demand } from './entry.ts';
import { comparePrecedence } from './fair-share.ts';
import { computePathMinimumMet } from './shares.ts';

/** Whether the promise to `owner` applies to some claimant. */
export type Binding = NonNullable<TimelineView['binds']>;

/** The seniority of the set-aside that item `id` stores. Infinity if it has none, or a provisional one. */
export function getSeniority({ timeline }: Fleet, id: string): number {
  return timeline.owners.get(id)?.setAside?.seniority ?? Infinity;
}

/** The promises that a waiting `item` must respect. It holds every rule of precedence between items. */
export function createBinding(
  fleet: Fleet,
  item: QueueItemRecord,
  seniority = getSeniority(fleet, item.id),
  isPreemptor = fleet.timeline.owners.get(item.id)?.setAside?.isPreemption,
): Binding {
  return (owner) => {
    const { id, queue, startAt, setAside } = owner;
    if (id === item.id || !setAside) return false;
    if (startAt !== null) return true;
    // A pre-emptor yields to no later set-aside, or its victims would have been evicted in vain.
    if (setAside.seniority === null || (isPreemptor && setAside.seniority > seniority)) return false;
    if (setAside.isPreemption) return true;
    if (queue === item.queue) return compareItems(owner, item) < 0;
    const theirs = { minimumMet: computePathMinimumMet(fleet, queue), seniority: setAside.seniority };
    return (
      setAside.bindsOthers &&
      comparePrecedence(theirs, { minimumMet: computePathMinimumMet(fleet, item.queue), seniority }) < 0
    );
  };
}

/** Every promise to another item, except provisional set-asides. */
export function createFirmBinding({ id }: QueueItemRecord): Binding {
  return (owner) => owner.id !== id && (owner.startAt !== null || owner.setAside?.seniority !== null);
}

/** The peak usage during `view`. */
export function createTimelineModel({ timeline }: Fleet, view: TimelineView): UsageModel {
  // A negative delta lowers `used`, and not `promised`, because searches rely on `free` as an upper bound.
  const canBeNegative = view.startAt > -Infinity;
  return {
    getUsed: ({ id }, resourceClass, used) =>
      used + (canBeNegative ? Math.min(0, timeline.getPeakDelta(id, resourceClass, view)) : 0),
    getPromised: ({ id }, resourceClass) => Math.max(0, timeline.getPeakDelta(id, resourceClass, view)),
  };
}

/** What limits a `demand` that starts now. Promises that start after it ends do not: that is backfill. */
export function createCurrentModel({ fleet, now }: IndexTransaction, { maxRunMs }: Demand, binds: Binding): UsageModel {
  return createTimelineModel(fleet, { startAt: -Infinity, endAt: now + maxRunMs, binds });
}

/** Lets a direct claim that ends at `endAt` see the capacity that is promised only from then on. */
export function openBackfillOverlay(transaction: IndexTransaction, endAt: number): Disposable {
  const { fleet } = transaction;
  const overlay = transaction.openOverlay(createTimelineModel(fleet, { startAt: -Infinity, endAt }));
  for (const { setAside } of fleet.timeline.owners.values()) {
    if ((setAside?.startAt ?? -Infinity) < endAt) continue;
    for (const host of fleet.getHosts(setAside?.places.map(({ hostId }) => hostId) ?? [])) overlay.applyToHost(host);
  }
  return overlay;
}

/** Who must leave before a set-aside is free, in order of preference. Direct claims tend to outlast grants. */
export const DEPARTURES = ['other queues', 'all but its own queue', 'everybody'] as const;
export type Departure = (typeof DEPARTURES)[number];

/** The usage that remains after `departure`, for an item of `queueName`. */
export function createDepartureModel(
  fleet: Fleet,
  queueName: string,
  departure: Departure,
  binds: Binding,
): UsageModel {
  const { granted, queues } = fleet.usage;
  // Run deadlines are ignored, or a consumer that departs would be subtracted twice.
  const view = { startAt: -Infinity, endAt: Infinity, overdueAt: Infinity, binds };
  return {
    getUsed({ id }, resourceClass, used) {
      if (departure === 'everybody') return 0;
      const own = queues.get(queueName)?.byProvider.get(id, resourceClass) ?? 0;
      return departure === 'other queues' ? used - granted.get(id, resourceClass) + own : own;
    },
    getPromised: ({ id }, resourceClass) => fleet.timeline.getPeakDelta(id, resourceClass, view),
    getConsumerCount: () => 0,
  };
}
