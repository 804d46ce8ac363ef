import type { ConsumerRecord } from '../domain/consumer.ts';
import { getDestinationExcess } from '../domain/move.ts';
import { type ResourceAmount, sumResources } from '../domain/resources.ts';
import { MODELS } from './generated/tables.ts';
import type { LogEntry } from './log.ts';
import { toTimestamp } from './sql.ts';
import type { TableRow } from './tables.ts';
import type { WriteBatch } from './write-batch.ts';

// A consumer has one open interval, and during a move a second one for the destination. A change of its owner, host or
// amounts closes them and opens new ones. The primary key starts with the consumer's creation time, so a claim appends
// to the index, and does not touch a random page of it.

type Interval = TableRow<'UsageInterval'>;
export type CommitTime = Pick<LogEntry, 'sequence' | 'at'>;

function formatAmounts(allocations: readonly { readonly resources: readonly ResourceAmount[] }[]): string {
  const amounts: Record<string, number> = {};
  for (const { resourceClass, amount } of sumResources(allocations)) amounts[resourceClass] = amount;
  return JSON.stringify(amounts);
}

function buildIntervals(consumer: ConsumerRecord | null, { sequence, at }: CommitTime): Interval[] {
  if (!consumer) return [];
  const source: Interval = {
    consumerCreatedAt: consumer.createdAt,
    consumerId: consumer.id,
    sequence,
    isDestination: false,
    projectId: consumer.projectId,
    userId: consumer.userId,
    queue: consumer.queue,
    anchorId: consumer.anchorIds[0] ?? null,
    amounts: formatAmounts(consumer.allocations),
    startMs: at,
    endMs: null,
  };
  if (!consumer.move) return [source];
  const amounts = formatAmounts(getDestinationExcess(consumer));
  return [source, { ...source, isDestination: true, anchorId: consumer.move.anchorIds[0] ?? null, amounts }];
}

/** Adds the writes that make the usage intervals follow each consumer from `before` to `after`. */
export function writeUsageIntervals(
  batch: WriteBatch,
  transitions: Iterable<{ readonly before: ConsumerRecord | null; readonly after: ConsumerRecord | null }>,
  commit: CommitTime,
): void {
  const closed: object[] = [];
  const opened: Interval[] = [];
  for (const { before, after } of transitions) {
    const intervals = buildIntervals(after, commit);
    if (before && after && JSON.stringify(buildIntervals(before, commit)) === JSON.stringify(intervals)) continue;
    if (before) closed.push({ id: before.id, createdAt: before.createdAt, endMs: commit.at });
    opened.push(...intervals);
  }
  // Closing comes first, so that it cannot see the new rows. Another server's clock may be ahead of this one's.
  // The num_nulls test has no index and looks unselective, so the planner finds the rows by primary key. With IS NULL
  // or "= 1", it may scan every open interval.
  batch.addJsonRows(
    closed,
    (placeholder) => `UPDATE "UsageInterval" stored SET "endMs" = greatest(stored."startMs", input."endMs")
      FROM json_to_recordset(${placeholder}::json) AS input(id text, "createdAt" float8, "endMs" int8)
      WHERE "consumerCreatedAt" = ${toTimestamp('input."createdAt"')}::timestamptz(3) AND "consumerId" = input.id
        AND num_nulls(stored."endMs") <> 0`,
  );
  batch.addRows('insert', MODELS.UsageInterval, opened);
}
