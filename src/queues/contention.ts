import type { ItemPlacement } from '../domain/queue.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { sumByTrack } from '../fleet/timeline.ts';
import { matchesGroupFilters } from '../search/eligibility.ts';
import type { Entry } from './entry.ts';
import type { QueueCursor, ScanContext } from './queue-cursor.ts';

/** How many of a queue's entries for one host are considered as its head. */
const MAX_HEAD_DEPTH = 32;

/** An inventory of which only `free` is left, or would be. */
export interface Shortage {
  readonly provider: Provider;
  readonly resourceClass: string;
  readonly free: number;
}

/** By host, what `placements` would leave of the inventories that they use, if some waiting entry requests more. */
export function listShortagesAfter(
  { fleet, pending }: ScanContext,
  placements: readonly ItemPlacement[],
): Map<Host, Shortage[]> {
  const taken = sumByTrack(placements.map(({ allocations }) => allocations));
  const shortagesByHost = new Map<Host, Shortage[]>();
  for (const host of new Set(fleet.getHosts(placements.map(({ hostId }) => hostId)))) {
    const shortages = fleet.trees.getReachableProviders(host).flatMap((provider) =>
      [...(taken.get(provider.id) ?? [])].flatMap(([resourceClass, amount]) => {
        const free = (provider.inventories.get(resourceClass)?.free ?? 0) - amount;
        return free < (pending.maxAmounts.get(resourceClass) ?? 0) ? [{ provider, resourceClass, free }] : [];
      }),
    );
    if (shortages.length > 0) shortagesByHost.set(host, shortages);
  }
  return shortagesByHost;
}

/** The inventories of `host` that have some capacity free, but less than some waiting entry requests. */
export function listPartialVacancies({ fleet, pending }: ScanContext, host: Host): Shortage[] {
  return fleet.trees
    .getReachableProviders(host)
    .flatMap((provider) =>
      [...provider.inventories].flatMap(([resourceClass, { free, promised }]) =>
        free > 0 && promised === 0 && free < (pending.maxAmounts.get(resourceClass) ?? 0)
          ? [{ provider, resourceClass, free }]
          : [],
      ),
    );
}

/**
 * The queue's head for `host`: its first entry that could use the host and needs more than one of `shortages` leaves.
 * Entries that wait for other hardware thus have different heads, and each head can have a set-aside.
 */
export function findContender(cursor: QueueCursor, host: Host, shortages: readonly Shortage[]): Entry | undefined {
  return cursor
    .scanEligible(host)
    .take(MAX_HEAD_DEPTH)
    .find((entry) => shortages.some((shortage) => isShortOf(entry, shortage)));
}

function isShortOf({ totals, constraints, shapes }: Entry, { provider, resourceClass, free }: Shortage): boolean {
  if (free >= (totals.resources.get(resourceClass) ?? 0)) return false;
  const groups = (constraints.length === 1 ? shapes.slice(0, 1) : shapes).flatMap(
    ({ request }) => request.request.groups,
  );
  const requesting = groups.filter(({ resources }) =>
    resources.some((resource) => resource.resourceClass === resourceClass),
  );
  return requesting.length === 0 || requesting.some((group) => matchesGroupFilters(provider, group));
}
