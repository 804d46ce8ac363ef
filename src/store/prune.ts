import { LIMITS } from '../domain/limits.ts';
import type { Database, Session } from './database.ts';
import { SELECT_TOTAL_RESULT_BYTES } from './idempotency.ts';
import { FLOOR_ID, raiseGenerationFloor } from './released-consumers.ts';
import { toTimestamp } from './sql.ts';
import { findMergeCutoff, mergeIntervalBatch } from './usage-totals.ts';

// It stops before the first entry that must be kept, so the log never has a gap, and never loses its head.
const PRUNE_LOG = `DELETE FROM "LogEntry" WHERE sequence < (
  SELECT coalesce(
    min(oldest.sequence) FILTER (
      WHERE oldest.at > ${toTimestamp('$1::float8')} AND head.sequence - oldest.sequence < ${LIMITS.logEntries}
        AND head."totalBytes" - oldest."totalBytes" < $2::int8
    ),
    max(oldest.sequence))
  FROM (SELECT sequence, at, "totalBytes" FROM "LogEntry" ORDER BY sequence LIMIT 100) oldest,
    (SELECT sequence, "totalBytes" FROM "LogEntry" ORDER BY sequence DESC LIMIT 1) head)`;

/** A condition that selects one batch of the rows of `table`. Servers that prune together take different rows. */
function formatBatch(table: string, condition: string): string {
  return `id = ANY(ARRAY(SELECT id FROM "${table}" WHERE ${condition} LIMIT 2000 FOR UPDATE SKIP LOCKED))`;
}

// ORDER BY makes the planner use the index. With LIMIT alone, it may scan the whole table to find no row.
const PRUNE_IDEMPOTENCY_RECORDS = `DELETE FROM "Receipt"
  WHERE ${formatBatch('Receipt', `"createdAt" < ${toTimestamp('$1::float8')} ORDER BY "createdAt"`)}`;

// The key remains, so that a retry is never applied twice.
const DISCARD_RESULTS = `UPDATE "Receipt" SET result = NULL, "totalBytes" = NULL
  WHERE ${formatBatch('Receipt', `"totalBytes" <= (${SELECT_TOTAL_RESULT_BYTES}) - $1::int8 ORDER BY "totalBytes"`)}`;

const PRUNE_RELEASED_CONSUMERS = `DELETE FROM "ReleasedConsumer"
  WHERE ${formatBatch('ReleasedConsumer', `generation <= $1::float8 AND id <> '${FLOOR_ID}'`)}`;

/** The embedded database keeps less, because it shares the server's disk and vacuums with its only connection. */
function getRetention(isShared: boolean) {
  return {
    logBytes: isShared ? LIMITS.logBytes : LIMITS.embeddedLogBytes,
    resultBytes: isShared ? LIMITS.idempotencyResultBytes : LIMITS.embeddedIdempotencyResultBytes,
    shortIntervalCount: isShared ? LIMITS.shortUsageIntervals : LIMITS.embeddedShortUsageIntervals,
  };
}

/** Deletes or merges every row that has passed its limit, in batches, unless `signal` aborts first. */
export async function pruneTables(
  database: Session & Pick<Database, 'isShared'>,
  now: number,
  signal?: AbortSignal,
): Promise<void> {
  const repeatBatch = async (runBatch: () => Promise<boolean>): Promise<void> => {
    while (!signal?.aborted && (await runBatch()));
  };
  const repeatStatement = (sql: string, ...parameters: number[]): Promise<void> =>
    repeatBatch(async () => {
      const rows = await database.query(
        `WITH changed AS (${sql} RETURNING 1) SELECT 1 FROM changed LIMIT 1`,
        parameters,
      );
      return rows.length > 0;
    });

  const { logBytes, resultBytes, shortIntervalCount } = getRetention(database.isShared);
  await repeatStatement(PRUNE_LOG, now - LIMITS.logSeconds * 1000, logBytes);
  await repeatStatement(PRUNE_IDEMPOTENCY_RECORDS, now - LIMITS.idempotencySeconds * 1000);
  await repeatStatement(DISCARD_RESULTS, resultBytes);
  const floor = await raiseGenerationFloor(database);
  if (floor !== undefined) await repeatStatement(PRUNE_RELEASED_CONSUMERS, floor);
  const cutoffMs = await findMergeCutoff(database, shortIntervalCount);
  if (cutoffMs !== undefined) await repeatBatch(() => mergeIntervalBatch(database, cutoffMs));
}
