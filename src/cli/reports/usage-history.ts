import Papa from 'papaparse';
import type { Client, ClientOptions } from '../client/client.ts';
import { escapeUnprintable } from '../escape.ts';
import { formatTable, printJson, printLines } from '../terminal.ts';

export interface UsageHistoryOptions extends ClientOptions {
  readonly by: string;
  readonly since?: Date;
  readonly until?: Date;
  /** In seconds. */
  readonly bucket?: number;
  readonly project?: string;
  readonly csv?: boolean;
}

interface UsageRow {
  readonly key: string | null;
  readonly resourceClass: string;
  readonly resourceHours: number;
  readonly startTime: string;
}

const GROUPINGS: Readonly<Record<string, string>> = {
  class: 'TOTAL',
  project: 'PROJECT',
  user: 'USER',
  queue: 'QUEUE',
  zone: 'ZONE',
};

const QUERY = `query ($since: DateTime!, $until: DateTime!, $groupBy: UsageGrouping, $project: ID, $bucket: Int) {
  rows: usageReport(startTime: $since, endTime: $until, groupBy: $groupBy, projectId: $project, bucketSeconds: $bucket) {
    key resourceClass resourceHours startTime endTime
  }
}`;

/** A spreadsheet evaluates a cell that starts so, even if it is quoted. Papa Parse prefixes it with an apostrophe. */
const FORMULA_START = /^\s*[=+\-@]/;

/** Prints resource-hours between `since` and `until`. */
export async function printUsageHistory(client: Client, options: UsageHistoryOptions): Promise<void> {
  const { by, since, until = new Date(), bucket, project, csv, json } = options;
  const groupBy = GROUPINGS[by];
  if (!groupBy) throw new Error(`With --since, --by must be one of: ${Object.keys(GROUPINGS).join(', ')}`);
  const { rows } = await client.query<{ rows: UsageRow[] }>(QUERY, { since, until, groupBy, project, bucket });
  if (json) return printJson(rows);

  const hasKey = by !== 'class';
  const header = [...(hasKey ? [by] : []), 'class', ...(bucket ? ['start'] : []), 'hours'];
  const cells = rows.map(({ key, resourceClass, startTime, resourceHours }) => [
    ...(hasKey ? [escapeUnprintable(key ?? '')] : []),
    resourceClass,
    ...(bucket ? [startTime] : []),
    resourceHours,
  ]);
  const titles = header.map((title) => title.toUpperCase());
  if (!csv) return printLines([formatTable(titles, cells)]);
  // Every text is quoted, because a spreadsheet in some locales splits an unquoted cell at ";".
  const quotes = (value: unknown): boolean => typeof value === 'string';
  return printLines([Papa.unparse([header, ...cells], { newline: '\n', quotes, escapeFormulae: FORMULA_START })]);
}
