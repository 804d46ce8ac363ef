import type { ConsumerRecord } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import type { ItemPlacement, QueueItemRecord } from '../domain/queue.ts';
import type { TimelineView } from '../fleet/timeline-track.ts';
import type { Entry } from './entry.ts';
import { describeLimit, findExceededDuring } from './limits.ts';
import { admitEntry, findPlacements } from './placement.ts';
import type { ScanContext } from './queue-cursor.ts';
import { createFitTest, findFirstFit } from './set-aside-planner.ts';
import { arePlacementsValid, getSetAside, putSetAside } from './set-asides.ts';
import { type Binding, createBinding, createFirmBinding, createTimelineModel } from './usage-models.ts';

function createReservationBinding({ id }: QueueItemRecord): Binding {
  return (owner) => owner.id !== id && owner.startAt !== null;
}

/** What remains of the reserved period. */
function getPeriod({ transaction: { now } }: ScanContext, { item, maxRunMs }: Entry, binds: Binding): TimelineView {
  const startAt = item.startAt as number;
  return { startAt: Math.max(now, startAt), endAt: startAt + maxRunMs, overdueAt: now, binds };
}

/** Promises capacity to a reservation for its whole period, or returns why that is not possible. */
export function reserveCapacity(
  context: ScanContext,
  entry: Entry,
  initial?: readonly ItemPlacement[],
): DomainError | undefined {
  const { fleet, eligibility } = context;
  const { item } = entry;
  // A reservation yields to every set-aside, or it would be a way around the queues.
  const period = getPeriod(context, entry, createFirmBinding(item));
  const exceeded = findExceededDuring(context, entry, period);
  if (exceeded)
    return new DomainError(
      'QUOTA_EXCEEDED',
      `${describeLimit(exceeded, item.queue)}, and too little of that is left during the reserved period`,
      { field: ['startAt'] },
    );

  const hosts = eligibility.getEntryHosts(context, entry)?.hosts ?? [];
  const placements = findFirstFit(context, entry, {
    purpose: 'reservation',
    hosts,
    usage: createTimelineModel(fleet, period),
    initial,
  });
  if (!placements) {
    const cause =
      hosts.length === 0
        ? 'it would not fit even an empty fleet'
        : 'consumers that do not end by then, reservations or set-asides leave too little';
    return new DomainError('NO_VALID_HOST', `Capacity cannot be guaranteed from startAt: ${cause}`, {
      field: ['startAt'],
    });
  }
  putSetAside(context, entry, { seniority: null, bindsOthers: true, startAt: item.startAt, places: placements });
  return undefined;
}

/** Plans a reservation again if its hosts can no longer serve it. If that fails, it loses its promise until it succeeds. */
export function reviewReservation(context: ScanContext, entry: Entry): void {
  const { fleet } = context;
  const placements = getSetAside(fleet, entry)?.places;
  const period = getPeriod(context, entry, createReservationBinding(entry.item));
  const isValid = placements !== undefined && arePlacementsValid(context, entry, placements);
  if (isValid && createFitTest(fleet, placements)(createTimelineModel(fleet, period))) return;
  // With valid placements, an overdue consumer is in the way. The promise stays, because that may yet end.
  if (reserveCapacity(context, entry, placements) && !isValid) putSetAside(context, entry, null);
}

/** Grants a reservation whose `startAt` has passed: on its reserved placements if they are free, otherwise on any host. */
export function grantReservation(context: ScanContext, entry: Entry): readonly ConsumerRecord[] {
  const { fleet, eligibility } = context;
  const reserved = getSetAside(fleet, entry)?.places;
  const hosts = eligibility.getEntryHosts(context, entry)?.hosts ?? [];
  const isValid = reserved !== undefined && arePlacementsValid(context, entry, reserved);
  let consumers = isValid ? admitEntry(context, entry, reserved) : undefined;
  if (!Array.isArray(consumers)) {
    const placements = findPlacements(context, entry, { hosts, binds: createBinding(fleet, entry.item) });
    consumers = placements && admitEntry(context, entry, placements);
  }
  return Array.isArray(consumers) ? consumers : [];
}
