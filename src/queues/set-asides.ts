import { isDeepStrictEqual } from 'node:util';
import { DomainError } from '../domain/errors.ts';
import type { ItemPlacement, QueueItemRecord, SetAside } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { GrantContext } from './context.ts';
import { compareItems, type Entry } from './entry.ts';
import { findUnchangedHost } from './gang-search.ts';
import type { HostSet } from './host-set.ts';
import type { ScanContext } from './queue-cursor.ts';
import { SetAsidePlanner } from './set-aside-planner.ts';
import { createBinding } from './usage-models.ts';

export function getSetAside({ timeline }: Fleet, { item }: Entry): SetAside | null {
  return timeline.owners.get(item.id)?.setAside ?? null;
}

/** Writes the entry's set-aside, unless it is unchanged. */
export function putSetAside({ fleet, transaction }: GrantContext, { item }: Entry, setAside: SetAside | null): void {
  const current = fleet.getTable('queueItem').get(item.id) as QueueItemRecord;
  if (!isDeepStrictEqual(current.setAside, setAside)) transaction.put('queueItem', { ...current, setAside });
}

export function getNextSeniority({ timeline }: Fleet): number {
  return 1 + timeline.owners.values().reduce((max, { setAside }) => Math.max(max, setAside?.seniority ?? 0), 0);
}

/** Whether the host of each of `placements` is unchanged, and still eligible for its member. */
export function arePlacementsValid(
  context: ScanContext,
  { members }: Entry,
  placements: readonly ItemPlacement[],
): boolean {
  return members.every(({ item, shape }, index) => {
    const placement = placements[index];
    const host = placement?.itemId === item.id && findUnchangedHost(context.fleet, placement);
    const eligible = context.eligibility.getShapeHosts(context, shape);
    return host && !(eligible instanceof DomainError) && eligible.has(host);
  });
}

/** The set-asides of entries behind `entry` in its queue, on hosts that are eligible for it. */
export function listCompetingOwners({ fleet, pending }: GrantContext, entry: Entry, eligible: HostSet): Entry[] {
  return [...fleet.timeline.getOwnerIds(entry.item.queue)].flatMap((id) => {
    const owner = pending.getEntry(id) as Entry;
    const { places, isPreemption } = getSetAside(fleet, owner) as SetAside;
    if (owner.item.startAt !== null || isPreemption || compareItems(entry.item, owner.item) >= 0) return [];
    return fleet.getHosts(places.map(({ hostId }) => hostId)).some((host) => eligible.has(host)) ? [owner] : [];
  });
}

/** Sets capacity aside for `entry`, in place of that of the competing entries behind it. Returns whether it could. */
export function createSetAside(
  context: ScanContext,
  entry: Entry,
  eligible: HostSet,
  { isProvisional = false } = {},
): boolean {
  const { fleet, vacancies, budget } = context;
  if (entry.planFailedAt === vacancies.structuralVersion) return false;
  const planner = new SetAsidePlanner(context, entry, createBinding(fleet, entry.item, Infinity));
  const placements = planner.plan(eligible.hosts);
  const assessment = placements && planner.assessPlacements(placements);
  if (assessment) {
    const seniority = isProvisional ? null : getNextSeniority(fleet);
    if (!isProvisional)
      for (const owner of listCompetingOwners(context, entry, eligible)) putSetAside(context, owner, null);
    putSetAside(context, entry, { seniority, ...assessment });
  } else {
    entry.planFailedAt = vacancies.structuralVersion;
  }
  budget.checkpoint();
  return assessment !== undefined;
}

/** Updates a set-aside after its hosts changed. If its placements are no longer valid, it is planned again or removed. */
export function reviewSetAside(context: ScanContext, entry: Entry, eligible: HostSet): void {
  const { fleet } = context;
  const { seniority, places } = getSetAside(fleet, entry) as SetAside;
  const planner = new SetAsidePlanner(context, entry, createBinding(fleet, entry.item));
  let assessment = arePlacementsValid(context, entry, places) ? planner.assessPlacements(places) : undefined;
  if (!assessment) {
    const replanned = planner.plan(eligible.hosts, entry.isGang ? places : undefined);
    assessment = replanned && planner.assessPlacements(replanned);
  }
  putSetAside(context, entry, assessment ? { seniority, ...assessment } : null);
}
