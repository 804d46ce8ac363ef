import { catchDomainError, DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import type { ItemPlacement } from '../domain/queue.ts';
import { formatServerGroupKey, type ServerGroupRecord } from '../domain/server-group.ts';
import { createConsumerRecord } from '../fleet/admission.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import type { UsageModel } from '../fleet/usage-overlay.ts';
import { type GangOptions, placeGang } from '../packing/gang.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import { Candidate } from '../search/candidate.ts';
import { hasCapacityFor } from '../search/eligibility.ts';
import { type GrantContext, getPlaceholderRequest } from './context.ts';
import type { Entry, Member } from './entry.ts';
import { countCopies, getHostAvailability, sumAvailability } from './host-resources.ts';

/** `unknown` means that the search gave up. */
export type SearchResult = readonly ItemPlacement[] | 'impossible' | 'unknown';

export interface GangSearchOptions extends Pick<GangOptions, 'selectCandidate'> {
  /** Ignores the current members of the gang's server groups. */
  readonly isFleetEmpty?: boolean;
  /** The key under which an interrupted search keeps its progress in `Entry.partialPlacements`. */
  readonly purpose: string;
  /** In order of preference. */
  readonly hosts: readonly Host[];
  readonly usage: UsageModel;
  /** The hosts on which `usage` can differ from the current usage. By default, `hosts`. */
  readonly overlaidHosts?: readonly Host[];
  /** Earlier placements, to be kept where they are still valid. */
  readonly initial?: readonly ItemPlacement[] | undefined;
}

/** How many searches for each entry exhausted their budget. */
const inconclusiveCounts = new WeakMap<Entry, number>();

export function createPlacement({ trees }: Fleet, { item }: Member, { host, allocations }: Candidate): ItemPlacement {
  return { itemId: item.id, hostId: host.root.id, configurationKey: trees.getConfigurationKey(host), allocations };
}

/** The placement's host, unless it or one of its sharing providers was removed or reconfigured. */
export function findUnchangedHost({ trees }: Fleet, { hostId, configurationKey }: ItemPlacement): Host | undefined {
  const host = trees.get(hostId)?.host;
  return host && trees.getConfigurationKey(host) === configurationKey ? host : undefined;
}

/** The server groups that the entry's hints name, and that exist. */
export function listServerGroups(fleet: Fleet, { shapes, projectId }: Entry): ServerGroupRecord[] {
  const names = new Set(shapes.flatMap(({ request }) => request.hints.serverGroup ?? []));
  return [...names].flatMap((name) => fleet.getTable('serverGroup').get(formatServerGroupKey(projectId, name)) ?? []);
}

/** A counting bound: false only if `hosts` cannot take the whole entry under `usage`. */
export function mayFitOn(
  { fleet: { trees }, budget }: GrantContext,
  entry: Entry,
  hosts: readonly Host[],
  usage: UsageModel,
): boolean {
  const providers = new Set<Host['root']>();
  const missingAmounts = new Map(entry.totals.resources);
  let missingCount = entry.members.length;
  return hosts.some((host) => {
    budget.spend(STEP_COSTS.providerVisit);
    const copies = countCopies(getHostAvailability(trees, host, usage), entry.requirements);
    if (copies === 0) return false;
    missingCount -= copies;
    const uncounted = trees
      .getReachableProviders(host)
      .filter((provider) => !providers.has(provider) && providers.add(provider));
    for (const [resourceClass, { total }] of sumAvailability(uncounted, usage)) {
      const missing = (missingAmounts.get(resourceClass) ?? 0) - total;
      if (missing > 0) missingAmounts.set(resourceClass, missing);
      else missingAmounts.delete(resourceClass);
    }
    return missingCount <= 0 && missingAmounts.size === 0;
  });
}

/**
 * Places a gang with `placeGang`, and changes nothing. A gang of more than `LIMITS.gangChunkSize` members is placed
 * in chunks, largest members first, and the search can be interrupted between chunks and resumed in a later commit.
 */
export function searchGang(context: GrantContext, entry: Entry, options: GangSearchOptions): SearchResult {
  const { fleet, transaction, scheduler, budget } = context;
  const { purpose, hosts, usage, selectCandidate } = options;
  const initial = entry.partialPlacements?.get(purpose) ?? options.initial ?? [];
  entry.partialPlacements?.delete(purpose);
  if (!mayFitOn(context, entry, hosts, usage)) return 'impossible';

  const serverGroups = listServerGroups(fleet, entry);
  // A chunk would select the failure domain for members that it has not seen.
  const isIndivisible =
    serverGroups.some(({ policy }) => policy === 'AFFINITY') ||
    entry.shapes.some(({ request }) => request.hints.topologyLevels?.length);
  const chunkSize = isIndivisible ? Infinity : LIMITS.gangChunkSize;
  using overlay = transaction.openOverlay(usage);
  for (const host of options.overlaidHosts ?? hosts) overlay.applyToHost(host);
  if (options.isFleetEmpty) for (const group of serverGroups) overlay.removeGroupMembers(group);

  return transaction.runAndRollback(() => {
    const placements = new Map<Member, ItemPlacement>();
    const initialById = new Map(initial.map((placement) => [placement.itemId, placement]));
    for (const member of entry.members) {
      const placement = initialById.get(member.item.id);
      if (placement && occupyIfValid(context, member, placement)) placements.set(member, placement);
    }
    const remaining = entry.members.filter((member) => !placements.has(member));
    if (remaining.length > chunkSize) sortLargestFirst(entry, remaining);
    while (remaining.length > 0) {
      const chunk = remaining.splice(0, chunkSize);
      const maxSteps = getMaxSteps(entry, chunk.length, hosts.length);
      const result = placeGang(transaction, chunk.map(getPlaceholderRequest), scheduler, {
        hosts,
        selectCandidate,
        maxSteps,
      });
      budget.spend(result.stepCount);
      if (result.outcome === 'budgetExhausted') inconclusiveCounts.set(entry, (inconclusiveCounts.get(entry) ?? 0) + 1);
      if (result.outcome !== 'placed')
        return result.outcome === 'impossible' && placements.size === 0 ? 'impossible' : 'unknown';
      chunk.forEach((member, index) => {
        const placement = createPlacement(fleet, member, result.candidates[index] as Candidate);
        if (remaining.length === 0 || occupyIfValid(context, member, placement)) placements.set(member, placement);
      });
      if (!entry.isLarge) break;
      // After the last chunk too, so that admitting a large gang can have a commit to itself.
      entry.partialPlacements ??= new Map();
      entry.partialPlacements.set(purpose, [...placements.values()]);
      budget.checkpoint();
      entry.partialPlacements.delete(purpose);
    }
    return placements.size === entry.members.length
      ? entry.members.map((member) => placements.get(member) as ItemPlacement)
      : 'unknown';
  });
}

/** Exponential backoff for a gang that exhausts the search budget: most of its later searches are only greedy. */
function getMaxSteps(entry: Entry, memberCount: number, hostCount: number): number | undefined {
  const isFullSearch = Number.isInteger(Math.log2((inconclusiveCounts.get(entry) ?? 0) + 1));
  return isFullSearch ? undefined : 3 * (memberCount * STEP_COSTS.placement + hostCount);
}

/** Adds a hypothetical consumer for `placement`, if its host is unchanged, passes the filters and has the capacity. */
function occupyIfValid(
  { fleet, transaction, scheduler }: GrantContext,
  member: Member,
  placement: ItemPlacement,
): boolean {
  const host = findUnchangedHost(fleet, placement);
  const candidate = host && Candidate.fromAllocations(fleet, placement.allocations);
  if (!host || !candidate?.totals.every(({ provider, resources }) => hasCapacityFor(provider, resources))) return false;
  const consumer = catchDomainError(() => {
    const selector = scheduler.createSelector(transaction, getPlaceholderRequest(member));
    return selector.findFailedFilter(host)
      ? undefined
      : createConsumerRecord(transaction, selector.createClaim(candidate), undefined);
  });
  if (!consumer || consumer instanceof DomainError) return false;
  transaction.put('consumer', consumer);
  return true;
}

/** By each member's largest fraction of the gang's total in any class. */
function sortLargestFirst({ totals, shapes }: Entry, members: Member[]): void {
  const getFraction = ({ resourceClass, amount }: { resourceClass: string; amount: number }): number =>
    amount / (totals.resources.get(resourceClass) as number);
  const sizes = new Map(shapes.map((shape) => [shape, Math.max(...shape.requirements.map(getFraction))]));
  members.sort((a, b) => (sizes.get(b.shape) as number) - (sizes.get(a.shape) as number));
}
