import { isDeepStrictEqual } from 'node:util';
import { type Change, getChangeKey } from '../domain/change.ts';
import { compareText } from '../domain/input.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { MODELS } from './generated/tables.ts';
import type { CommitTime } from './usage-intervals.ts';
import type { WriteBatch } from './write-batch.ts';

// Usage is attributed to zones through a history of each provider's zone. So a change of zone writes one row for each
// provider, and does not have to close the intervals of every consumer on it.

/** A host in several zones counts in the first by name. */
function getZone(fleet: Fleet, providerId: string): string | null {
  const host = fleet.trees.get(providerId)?.host;
  const zones = host ? fleet.getAggregates(host).flatMap(({ zone }) => zone ?? []) : [];
  return zones.sort(compareText)[0] ?? null;
}

/** The roots of the subtrees whose zone `change` can alter. */
function findAffectedIds(fleet: Fleet, change: Change): string[] {
  const { kind, before, after } = change;
  if (kind === 'aggregate' && before?.zone !== after?.zone) {
    return Array.from(fleet.trees.getAggregateMembers(getChangeKey(change)), ({ id }) => id);
  }
  if (kind !== 'provider') return [];
  const isUnchanged = before?.parentId === after?.parentId && isDeepStrictEqual(before?.aggregates, after?.aggregates);
  return isUnchanged ? [] : [getChangeKey(change)];
}

/** Returns the zone of each provider that `changes` may have moved to another zone. `fleet` must have them applied. */
export function collectZones(fleet: Fleet, changes: readonly Change[]): Map<string, string | null> {
  const zones = new Map<string, string | null>();
  for (const rootId of changes.flatMap((change) => findAffectedIds(fleet, change))) {
    if (zones.has(rootId)) continue;
    const zone = getZone(fleet, rootId);
    for (const { id } of fleet.trees.get(rootId)?.getSubtree() ?? [{ id: rootId }]) zones.set(id, zone);
  }
  return zones;
}

/** Adds a row for each of `zones` that differs from the zone in `fleet`, which must have the changes rolled back. */
export function writeZoneChanges(
  batch: WriteBatch,
  fleet: Fleet,
  zones: ReadonlyMap<string, string | null>,
  { sequence, at }: CommitTime,
): void {
  const rows = [...zones]
    .filter(([providerId, zone]) => zone !== getZone(fleet, providerId))
    .map(([providerId, zone]) => ({ providerId, sequence, zone, startMs: at }));
  batch.addRows('insert', MODELS.ProviderZone, rows);
}

/**
 * Joins usage intervals to the consecutive periods of their provider's zone, as `zone`, `zone_start` and `zone_end`.
 * A provider has no zone before its first row. `condition` selects the rows of ProviderZone that are needed.
 */
export function formatZoneJoin(condition = 'true'): string {
  return `LEFT JOIN (
    SELECT "providerId", zone, "startMs" AS zone_start,
      lead("startMs") OVER (PARTITION BY "providerId" ORDER BY sequence) AS zone_end
    FROM (
      SELECT "providerId", sequence, zone, "startMs" FROM "ProviderZone" WHERE ${condition}
      UNION ALL SELECT DISTINCT "providerId", -1, NULL, NULL::int8 FROM "ProviderZone" WHERE ${condition}
    ) changes
  ) periods ON "providerId" = "anchorId"`;
}
