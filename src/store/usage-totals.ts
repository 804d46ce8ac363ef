import type { Session } from './database.ts';
import { formatZoneJoin } from './provider-zones.ts';

// Only intervals of less than an hour are merged. Their number grows with the rate of writes, whereas the longer ones
// are at most one for each running consumer and hour, and would take more rows as hourly totals than they do now.

export const HOUR_MS = 3_600_000;
/** The condition of the index UsageInterval_short_idx. */
const IS_SHORT = `"endMs" - "startMs" < ${HOUR_MS}`;
const KEY_COLUMNS = '"projectId", "userId", queue, zone, "resourceClass"';

// One statement, so that a report or a backup sees each interval exactly once. Every server upserts in the same order,
// so none can deadlock.
const MERGE_INTERVALS = `WITH deleted AS (
    DELETE FROM "UsageInterval" WHERE ctid = ANY(ARRAY(
      SELECT ctid FROM "UsageInterval" WHERE ${IS_SHORT} AND "endMs" <= $1::int8
      ORDER BY "endMs" LIMIT 1000 FOR UPDATE SKIP LOCKED))
    RETURNING *
  ), parts AS (
    SELECT "projectId", "userId", queue, zone, amounts, hour,
      greatest("startMs", zone_start, hour * ${HOUR_MS}) AS start_ms, least("endMs", zone_end, (hour + 1) * ${HOUR_MS}) AS end_ms
    FROM deleted ${formatZoneJoin('"providerId" = ANY(ARRAY(SELECT "anchorId" FROM deleted))')},
      generate_series("startMs" / ${HOUR_MS}, "endMs" / ${HOUR_MS}) hour
  ), upserted AS (
    INSERT INTO "UsageTotal" AS stored (hour, "keyHash", ${KEY_COLUMNS}, "amountMs", "startMs", "endMs")
    SELECT hour, left(encode(sha256(convert_to(ROW(${KEY_COLUMNS})::text, 'UTF8')), 'hex'), 32)::uuid, ${KEY_COLUMNS},
      sum(amount::float8 * (end_ms - start_ms)), min(start_ms), max(end_ms)
    FROM parts, json_each_text(amounts::json) resource("resourceClass", amount)
    WHERE start_ms < end_ms GROUP BY hour, ${KEY_COLUMNS} ORDER BY 1, 2
    ON CONFLICT (hour, "keyHash") DO UPDATE SET "amountMs" = stored."amountMs" + excluded."amountMs",
      "startMs" = least(stored."startMs", excluded."startMs"), "endMs" = greatest(stored."endMs", excluded."endMs")
  )
  SELECT 1 FROM deleted LIMIT 1`;

/** Returns the end of the newest short interval that is not among the newest `keptCount`, if there is one. */
export async function findMergeCutoff(session: Session, keptCount: number): Promise<number | undefined> {
  const [row] = await session.query<{ cutoffMs: number }>(
    `SELECT "endMs"::float8 AS "cutoffMs" FROM (
      SELECT "endMs" FROM "UsageInterval" WHERE ${IS_SHORT} ORDER BY "endMs" DESC OFFSET $1::int LIMIT 1) newest`,
    [keptCount],
  );
  return row?.cutoffMs;
}

/** Merges a batch of the short intervals that ended by `cutoffMs` into hourly totals. Returns whether there were any. */
export async function mergeIntervalBatch(session: Session, cutoffMs: number): Promise<boolean> {
  return (await session.query(MERGE_INTERVALS, [cutoffMs])).length > 0;
}
