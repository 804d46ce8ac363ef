import { type ConsumerRecord, computeExpiry } from '../domain/consumer.ts';
import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { ItemPlacement } from '../domain/queue.ts';
import { admit, type Claim } from '../fleet/admission.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import { type GrantContext, getPlaceholderRequest } from './context.ts';
import type { Entry, Member } from './entry.ts';
import { createPlacement, type GangSearchOptions, searchGang } from './gang-search.ts';
import { createFitTest } from './set-aside-planner.ts';
import { type Binding, createCurrentModel } from './usage-models.ts';

/** Branch and bound searches about this many hosts, however many there are. */
const SEARCHES_PER_SELECTION = 32;

export interface PlacementOptions {
  /** Must include every host on which a member fits. */
  readonly hosts: readonly Host[];
  readonly binds: Binding;
  /** By default, the weighers alone choose. */
  readonly selectCandidate?: NonNullable<GangSearchOptions['selectCandidate']>;
}

/** Where a whole entry can start now. It changes nothing. */
export function findPlacements(
  context: GrantContext,
  entry: Entry,
  { hosts, binds, selectCandidate = (selector) => selector.selectBest() }: PlacementOptions,
): readonly ItemPlacement[] | undefined {
  const { fleet, transaction, scheduler, budget } = context;
  const usage = createCurrentModel(transaction, entry, binds);
  const overlaidHosts = listPromisedHosts(fleet, hosts);
  if (entry.isGang) {
    const setAsidePlacements = fleet.timeline.owners.get(entry.item.id)?.setAside?.places;
    // A search may miss the arrangement that is set aside, so once that is free it is the starting point.
    const initial =
      setAsidePlacements && createFitTest(fleet, setAsidePlacements)(usage) ? setAsidePlacements : undefined;
    const result = searchGang(context, entry, {
      purpose: 'now',
      hosts,
      usage,
      overlaidHosts,
      initial,
      selectCandidate,
    });
    return typeof result === 'string' ? undefined : result;
  }

  const member = entry.members[0] as Member;
  using overlay = transaction.openOverlay(usage);
  for (const host of overlaidHosts) overlay.applyToHost(host);
  budget.spend(STEP_COSTS.selector + STEP_COSTS.hostSearch * Math.min(hosts.length, SEARCHES_PER_SELECTION));
  const candidate = catchDomainError(() => {
    const selector = scheduler.createSelector(transaction, getPlaceholderRequest(member));
    return hosts.length === 1 ? selector.selectOnHost(hosts[0] as Host) : selectCandidate(selector, []);
  });
  return candidate && !(candidate instanceof DomainError) ? [createPlacement(fleet, member, candidate)] : undefined;
}

/** Hosts that together reach every provider of `hosts` that has a promise. */
function listPromisedHosts(fleet: Fleet, hosts: readonly Host[]): readonly Host[] {
  if (fleet.timeline.owners.size === 0) return [];
  if (hosts.length <= SEARCHES_PER_SELECTION) return hosts;
  const placements = [...fleet.timeline.owners.values()].flatMap(({ setAside }) => setAside?.places ?? []);
  return fleet.getHosts(placements.flatMap(({ allocations }) => allocations.map(({ providerId }) => providerId)));
}

/** Replaces the entry's items by consumers, atomically. `placements` are in member order. */
export function admitEntry(
  context: GrantContext,
  entry: Entry,
  placements: readonly ItemPlacement[],
): ConsumerRecord[] | DomainError {
  const { transaction, pending, budget } = context;
  budget.spend(placements.length * STEP_COSTS.grant);
  const claims = entry.members.map(({ item }, index): Claim => {
    const { consumer, queue, hints, ttlSeconds, maxRunSeconds, startAt, sharedPriority, priority } = item;
    return {
      consumer,
      allocations: (placements[index] as ItemPlacement).allocations,
      schedulingRequest: item,
      queue,
      serverGroup: hints.serverGroup ?? undefined,
      expiresAt: computeExpiry(transaction.now, ttlSeconds),
      // A reservation ends with its period even if it is granted late, because the next one may start then.
      runDeadline: computeExpiry(startAt ?? transaction.now, maxRunSeconds),
      grant: { priority, sharedPriority, gangKey: entry.isGang ? `${item.createdAt} ${entry.item.id}` : null },
    };
  });
  const consumers = catchDomainError(() =>
    transaction.runAtomically(() => {
      for (const { item } of entry.members) transaction.remove('queueItem', item.id);
      return admit(transaction, claims);
    }),
  );
  pending.sync();
  return consumers;
}
