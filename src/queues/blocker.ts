import { catchDomainError, DomainError } from '../domain/errors.ts';
import { EMPTY_USAGE } from '../fleet/usage-overlay.ts';
import { type Audience, explainRequest } from '../scheduler/explain.ts';
import type { Entry } from './entry.ts';
import { isBlockedByFragmentation } from './fragmentation.ts';
import { PHYSICAL_USAGE } from './host-resources.ts';
import type { HostSet } from './host-set.ts';
import { describeLimit, type ExceededAccount, LimitChecker } from './limits.ts';
import { findPlacements } from './placement.ts';
import type { QueueCursor, ScanContext } from './queue-cursor.ts';
import { getSetAside } from './set-asides.ts';
import type { Shape } from './shapes.ts';
import { type Binding, createBinding } from './usage-models.ts';

export type BlockerKind =
  | 'INVALID'
  | 'NEVER_FITS'
  | 'QUOTA'
  | 'MAXIMUM'
  | 'CAPACITY'
  | 'SET_ASIDE'
  | 'TURN'
  | 'START_AT'
  | 'RESERVATION_LOST'
  | 'PREEMPTION';

export interface Blocker {
  readonly kind: BlockerKind;
  readonly message: string;
}

/** Why `entry` waits: the first obstacle, with those that waiting cannot remove first. `cursor` has its head set. */
export function findBlocker(context: ScanContext, cursor: QueueCursor, entry: Entry, audience: Audience): Blocker {
  const blocker = catchDomainError(() => {
    if (entry.item.startAt !== null) return describeReservation(context, entry);
    const eligible = cursor.getEligibleHosts(entry);
    if (!eligible) return describeInfeasibility(context, entry, audience);
    return findLimitBlocker(context, cursor, entry) ?? findCapacityBlocker(context, entry, eligible, audience);
  });
  return blocker instanceof DomainError ? { kind: 'INVALID', message: blocker.message } : blocker;
}

function describeReservation({ fleet, transaction }: ScanContext, entry: Entry): Blocker {
  if (!getSetAside(fleet, entry)) {
    return {
      kind: 'RESERVATION_LOST',
      message: 'Its reserved hosts became unavailable, and no others can be guaranteed. Berth keeps trying.',
    };
  }
  if ((entry.item.startAt as number) > transaction.now)
    return { kind: 'START_AT', message: 'Its capacity is reserved from its startAt.' };
  return {
    kind: 'CAPACITY',
    message:
      'Its startAt has passed. Consumers that are past their runDeadline, or a lowered limit, may be in the way.',
  };
}

function describeInfeasibility(context: ScanContext, entry: Entry, audience: Audience): Blocker {
  for (const shape of entry.shapes) {
    const hosts = context.eligibility.getShapeHosts(context, shape);
    if (hosts instanceof DomainError) throw hosts;
    if (hosts.size > 0) continue;
    using overlay = context.transaction.openOverlay(EMPTY_USAGE);
    for (const host of context.fleet.trees.hosts) overlay.applyToHost(host);
    return {
      kind: 'NEVER_FITS',
      message: `No host could take it even if it were empty. ${explainShape(context, shape, audience)}`,
    };
  }
  return {
    kind: 'NEVER_FITS',
    message: 'Even if they were empty, its hosts and server groups could not take all of the gang.',
  };
}

function findLimitBlocker(context: ScanContext, { name, first }: QueueCursor, entry: Entry): Blocker | undefined {
  const limits = new LimitChecker(context, name, entry.projectId);
  const describeExceededLimit = (exceeded: ExceededAccount | undefined, cause: string): Blocker | undefined =>
    exceeded && {
      kind: exceeded.account.kind === 'project' ? 'QUOTA' : 'MAXIMUM',
      message: `${describeLimit(exceeded, name)}, and ${cause}.`,
    };
  return (
    describeExceededLimit(limits.findExceededAlone(entry), 'it needs more than that by itself') ??
    describeExceededLimit(limits.findExceeded(entry), 'too little of that is left') ??
    describeExceededLimit(
      first === entry ? undefined : limits.findExceeded(entry, first),
      'what is left of that is kept for an item ahead',
    )
  );
}

function findCapacityBlocker(context: ScanContext, entry: Entry, { hosts }: HostSet, audience: Audience): Blocker {
  const { fleet, transaction, scheduler } = context;
  const evictionCount = fleet.preemptible.byPreemptor.get(entry.item.id).size;
  if (evictionCount)
    return { kind: 'PREEMPTION', message: `It waits for the release of pre-empted consumers: ${evictionCount}.` };
  const fitsUnderBinding = (binds: Binding): boolean => findPlacements(context, entry, { hosts, binds }) !== undefined;
  if (fitsUnderBinding(createBinding(fleet, entry.item)))
    return { kind: 'TURN', message: 'There is room for it, and granting is under way.' };
  if (fleet.timeline.owners.size > 0 && fitsUnderBinding(() => false)) {
    const remedy =
      entry.item.maxRunSeconds === null
        ? 'It has no maxRunSeconds, so it cannot backfill.'
        : 'It would not end in time to backfill.';
    return {
      kind: 'SET_ASIDE',
      message: `The capacity that it could use is set aside or reserved for another item. ${remedy}`,
    };
  }

  const diagnosis = isBlockedByFragmentation(context, entry)
    ? ' It is blocked only by fragmentation: its hosts have enough free capacity in total, so moves may make room.'
    : '';
  using overlay = transaction.openOverlay(PHYSICAL_USAGE);
  if (fleet.timeline.owners.size > 0) for (const host of hosts) overlay.applyToHost(host);
  const shape = entry.shapes.find(({ request }) => !scheduler.createSelector(transaction, request).selectBest());
  const cause = shape
    ? explainShape(context, shape, audience)
    : 'There is room for some of the gang, but not for all of it.';
  return { kind: 'CAPACITY', message: cause + diagnosis };
}

function explainShape({ scheduler, transaction }: ScanContext, { request }: Shape, audience: Audience): string {
  return explainRequest(scheduler.createSelector(transaction, request), audience).summary;
}
