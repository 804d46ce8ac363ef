import { useMemo } from 'react';
import { type CombinedError, useQuery } from 'urql';
import { type UsageGrouping, UsageSeriesDocument, type UsageSeriesQuery } from '../../api/generated.ts';
import { listClasses } from '../../utils/format.ts';
import { useNow } from '../../utils/use-now.ts';

export const HOUR_MS = 3_600_000;

export interface Period {
  readonly label: string;
  readonly bucketMs: number;
  readonly bucketCount: number;
}

export const DEFAULT_PERIOD: Period = { label: 'Last 24 hours', bucketMs: HOUR_MS / 2, bucketCount: 48 };

export const PERIODS = new Map<string, Period>([
  ['24h', DEFAULT_PERIOD],
  ['1h', { label: 'Last hour', bucketMs: 60_000, bucketCount: 60 }],
  ['7d', { label: 'Last 7 days', bucketMs: 3 * HOUR_MS, bucketCount: 56 }],
  ['30d', { label: 'Last 30 days', bucketMs: 24 * HOUR_MS, bucketCount: 30 }],
]);

export interface UsageSeries {
  readonly startTime: number;
  /** The last bucket ends here, so it is shorter than the others. */
  readonly endTime: number;
  readonly bucketMs: number;
  readonly rows: UsageSeriesQuery['usageReport'];
  readonly resourceClasses: readonly string[];
}

/** A report is expensive, so it runs once a minute instead of after each change. */
export function useUsageSeries(
  period: Period,
  groupBy: UsageGrouping,
): { data: UsageSeries | undefined; error: CombinedError | undefined } {
  const minute = useNow(60_000);
  const variables = useMemo(() => {
    const { bucketMs, bucketCount } = period;
    const startTime = new Date((Math.floor(minute / bucketMs) + 1 - bucketCount) * bucketMs).toISOString();
    return { startTime, endTime: new Date().toISOString(), groupBy, bucketSeconds: bucketMs / 1000 };
  }, [period, groupBy, minute]);
  const [{ data, error, operation }] = useQuery({ query: UsageSeriesDocument, variables });
  // While a query is in flight, `data` is the reply to the previous variables.
  const { startTime, endTime, bucketSeconds } = operation?.variables ?? variables;
  const series = useMemo(
    () =>
      data && {
        startTime: Date.parse(startTime),
        endTime: Date.parse(endTime),
        bucketMs: bucketSeconds * 1000,
        rows: data.usageReport,
        resourceClasses: listClasses(data.usageReport),
      },
    [data, startTime, endTime, bucketSeconds],
  );
  return { data: series, error };
}

/** Returns the resource-hours of each key in `resourceClass`, largest first. */
export function sumHoursByKey({ rows }: UsageSeries, resourceClass: string): Map<string | null, number> {
  const totals = new Map<string | null, number>();
  for (const row of rows) {
    if (row.resourceClass === resourceClass) totals.set(row.key, (totals.get(row.key) ?? 0) + row.resourceHours);
  }
  return new Map([...totals].sort(([, a], [, b]) => b - a));
}
