import PQueue from 'p-queue';
import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import { labelInput, parseInput } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Database } from './database.ts';
import { formatZoneJoin } from './provider-zones.ts';
import { AGGREGATION_SETTINGS, SNAPSHOT_SETUP } from './sql.ts';
import { TIMEOUTS_MS } from './timeouts.ts';
import { HOUR_MS } from './usage-totals.ts';

// The best plan depends on the period, so a prepared statement must not reuse one.
const REPORT_SETUP = `${SNAPSHOT_SETUP}; ${AGGREGATION_SETTINGS}; SET LOCAL plan_cache_mode = force_custom_plan;
  SET LOCAL statement_timeout = ${TIMEOUTS_MS.statement}`;

const GROUP_KEYS = { PROJECT: '"projectId"', USER: '"userId"', QUEUE: 'queue', ZONE: 'zone', TOTAL: 'NULL::text' };
export type UsageGrouping = keyof typeof GROUP_KEYS;

const reportInput = z
  .object({
    startTime: z.int(),
    endTime: z.int(),
    groupBy: z.enum(Object.keys(GROUP_KEYS) as UsageGrouping[]),
    projectId: labelInput.nullable(),
    bucketSeconds: z.int().positive().nullish(),
  })
  .refine(({ startTime, endTime }) => startTime <= endTime, {
    path: ['endTime'],
    error: 'must not be before startTime',
  })
  .refine(
    ({ startTime, endTime, bucketSeconds }) =>
      !bucketSeconds || endTime - startTime <= bucketSeconds * 1000 * LIMITS.usageBuckets,
    { path: ['bucketSeconds'], error: `gives more than the limit of ${LIMITS.usageBuckets} buckets` },
  );
export type UsageReportInput = z.input<typeof reportInput>;

export interface UsageRow {
  readonly key: string | null;
  readonly resourceClass: string;
  readonly resourceHours: number;
  readonly startTime: number;
  readonly endTime: number;
}

/** The intervals of one key and class that start or end in one bucket. */
interface BucketChange {
  readonly key: string | null;
  readonly resourceClass: string;
  readonly bucket: number;
  /** The amounts that start in the bucket, minus those that end in it. */
  readonly amountDelta: number;
  /** Amount × milliseconds. It corrects for counting each start and end as if it were at the bucket's start. */
  readonly correction: number;
}

const MATCHES_PROJECT = '($4::text IS NULL OR "projectId" = $4)';

/** Sums the intervals that start, or end, in each bucket. An end on a boundary belongs to the earlier bucket. */
function buildEdgeSql(sign: '+' | '-', offset: string, bucket: string): string {
  return `SELECT key, amounts, ${bucket} AS bucket, ${sign}count(*) AS delta,
      ${sign}sum((${bucket} * $3::int8 - ${offset})::float8) AS correction
    FROM clipped GROUP BY 1, 2, 3`;
}

const SUM_BY_BUCKET = `${buildEdgeSql('+', 'start_offset', 'start_offset / $3::int8')}
  UNION ALL ${buildEdgeSql('-', 'end_offset', '(end_offset - 1) / $3::int8')}`;

/** With one bucket, every start and end cancels out, and one scan is enough. */
const SUM_WHOLE_PERIOD = `SELECT key, amounts, 0 * $3::int8 AS bucket, 0 AS delta,
    sum((end_offset - start_offset)::float8) AS correction
  FROM clipped GROUP BY 1, 2`;

/** Divides each hourly total among the buckets that it overlaps, in proportion to the overlap. */
function buildTotalsSql(groupBy: UsageGrouping): string {
  const overlap = 'least(end_offset, (bucket + 1) * $3::int8) - greatest(start_offset, bucket * $3::int8)';
  return `SELECT ${GROUP_KEYS[groupBy]}, "resourceClass", bucket, 0, "amountMs" * ((${overlap})::float8 / ("endMs" - "startMs"))
    FROM "UsageTotal",
      LATERAL (SELECT greatest("startMs", $1::int8) - $1::int8, least("endMs", $2::int8) - $1::int8) clip(start_offset, end_offset),
      generate_series(start_offset / $3::int8, (end_offset - 1) / $3::int8) bucket
    WHERE hour BETWEEN $1::int8 / ${HOUR_MS} AND $2::int8 / ${HOUR_MS} AND start_offset < end_offset AND ${MATCHES_PROJECT}`;
}

/**
 * Parameters: start, end, bucket length, project. Consumers have few distinct amounts, so the intervals are summed by
 * their amounts as text before that is parsed. `least` and `greatest` ignore nulls. Unless `summed` is materialized,
 * a report with buckets takes twice as long.
 */
function buildReportSql(groupBy: UsageGrouping, hasBuckets: boolean): string {
  const isByZone = groupBy === 'ZONE';
  const start = `greatest("startMs", $1::int8 ${isByZone ? ', zone_start' : ''})`;
  const end = `least("endMs", $2::int8 ${isByZone ? ', zone_end' : ''})`;
  return `WITH clipped AS NOT MATERIALIZED (
      SELECT ${GROUP_KEYS[groupBy]} AS key, amounts, ${start} - $1::int8 AS start_offset, ${end} - $1::int8 AS end_offset
      FROM "UsageInterval" ${isByZone ? formatZoneJoin() : ''}
      WHERE ("endMs" > $1::int8 OR "endMs" IS NULL) AND ${start} < ${end} AND ${MATCHES_PROJECT}
    ), summed AS MATERIALIZED (
      ${hasBuckets ? SUM_BY_BUCKET : SUM_WHOLE_PERIOD}
    ), changes AS MATERIALIZED (
      SELECT key, "resourceClass", bucket::float8, sum(delta) AS "amountDelta", sum(correction) AS correction
      FROM (
        SELECT summed.key, resource.key, bucket, resource.value::float8 * delta, resource.value::float8 * correction
        FROM summed, json_each_text(amounts::json) resource
        UNION ALL ${buildTotalsSql(groupBy)}
      ) parts(key, "resourceClass", bucket, delta, correction)
      GROUP BY 1, 2, 3
    )
    SELECT * FROM changes ORDER BY key COLLATE "C", "resourceClass" COLLATE "C", bucket LIMIT ${LIMITS.usageRows + 1}`;
}

function throwTooManyRows(): never {
  throw new DomainError(
    'LIMIT_EXCEEDED',
    `The report exceeds the limit of ${LIMITS.usageRows} rows. Use a shorter period, longer buckets or one project.`,
  );
}

/** Yields each bucket's usage in amount × milliseconds. The amounts of a key and class return to 0 at its last change. */
function* integrateChanges(
  changes: readonly BucketChange[],
  bucketMs: number,
): Generator<[BucketChange, number, number]> {
  let amount = 0;
  for (const [index, change] of changes.entries()) {
    const next = changes[index + 1];
    const isLast = next?.key !== change.key || next.resourceClass !== change.resourceClass;
    amount = isLast ? 0 : amount + change.amountDelta;
    yield [change, change.bucket, amount * bucketMs + change.correction];
    for (let bucket = change.bucket + 1; amount > 0 && bucket < (next?.bucket ?? 0); bucket++) {
      yield [change, bucket, amount * bucketMs];
    }
  }
}

/** Computes reports from the usage intervals and the hourly totals. */
export class UsageReporter {
  readonly #database: Database;
  readonly #now: () => number;
  /** A report may scan millions of rows, and must leave connections for the writer and the head check. */
  readonly #queue = new PQueue({ concurrency: 1 });

  constructor(database: Database, now: () => number) {
    this.#database = database;
    this.#now = now;
  }

  /** Returns the rows that have any usage, by key, class and time. `signal` cancels a report that has not started. */
  async computeReport(input: UsageReportInput, signal?: AbortSignal): Promise<UsageRow[]> {
    const { startTime, endTime, groupBy, projectId, bucketSeconds } = parseInput(reportInput, input);
    const countedUntil = Math.min(endTime, this.#now());
    if (countedUntil <= startTime) return [];
    const bucketMs = bucketSeconds ? bucketSeconds * 1000 : endTime - startTime;
    const sql = buildReportSql(groupBy, Boolean(bucketSeconds));
    const changes = await this.#queue.add(async () =>
      signal?.aborted
        ? []
        : this.#database.runTransaction(REPORT_SETUP, (transaction) =>
            transaction.query<BucketChange>(sql, [startTime, countedUntil, bucketMs, projectId]),
          ),
    );
    if (changes.length > LIMITS.usageRows) throwTooManyRows();
    const rows: UsageRow[] = [];
    for (const [{ key, resourceClass }, bucket, amountMs] of integrateChanges(changes, bucketMs)) {
      if (amountMs <= 0) continue;
      if (rows.length === LIMITS.usageRows) throwTooManyRows();
      const bucketStart = startTime + bucket * bucketMs;
      const bucketEnd = Math.min(bucketStart + bucketMs, endTime);
      rows.push({ key, resourceClass, resourceHours: amountMs / HOUR_MS, startTime: bucketStart, endTime: bucketEnd });
    }
    return rows;
  }
}
