import { writeFile } from 'node:fs/promises';
import Papa from 'papaparse';
import { formatTable } from '../terminal.ts';
import type { Start } from './arrival.ts';
import type { SimulationResult } from './simulation.ts';
import type { WaitSummary } from './waits.ts';

const WAIT_COLUMNS = [
  ['meanWaitSeconds', 'Mean wait s'],
  ['p95WaitSeconds', 'p95 wait s'],
  ['maxWaitSeconds', 'Longest wait s'],
  ['meanSlowdown', 'Mean slowdown'],
] as const;

export function formatResults(results: readonly (SimulationResult & Partial<WaitSummary>)[]): string {
  const classes = [...new Set(results.flatMap(({ utilisation }) => Object.keys(utilisation)))];
  const decimalColumns = [...WAIT_COLUMNS, ['seconds', 'Seconds'] as const].filter(
    ([field]) => results[0]?.[field] !== undefined,
  );
  const titles = [...classes.map((name) => `${name} %`), ...decimalColumns.map(([, title]) => title)];
  const rows = results.map((result) => [
    result.strategy,
    result.placed,
    result.unplaced,
    result.hostsUsed,
    ...classes.map((name) => Math.round(1000 * (result.utilisation[name] ?? 0)) / 10),
    ...decimalColumns.map(([field]) => Math.round(100 * (result[field] ?? 0)) / 100),
  ]);
  return formatTable(['Strategy', 'Placed', 'Unplaced', 'Hosts used', ...titles], rows);
}

/** In the order of the trace's rows. A request that was never placed has no row. */
export async function writePlacements(path: string, starts: readonly Start[]): Promise<void> {
  const rows = starts
    .toSorted((a, b) => a.arrival.row - b.arrival.row)
    .map(({ arrival, atSeconds, hostName }) => [arrival.row, atSeconds, hostName]);
  const text = Papa.unparse([['request', 'start_s', 'host'], ...rows], { newline: '\n', escapeFormulae: true });
  await writeFile(path, `${text}\n`).catch((error: Error) => {
    throw new Error(`Cannot write --placements: ${error.message}`);
  });
}
