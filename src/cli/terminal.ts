import { createInterface } from 'node:readline';
import { Presets, SingleBar } from 'cli-progress';
import stringWidth from 'string-width';
import { range } from '../lib/numbers.ts';
import { escapeUnprintable } from './escape.ts';
import { UNIT_SECONDS } from './options.ts';

/** Escapes unprintable characters, except line breaks. Inside JSON strings, the escapes decode to the originals. */
export function printLines(lines: readonly string[]): Promise<void> {
  const text = lines.map((line) => `${line.split('\n').map(escapeUnprintable).join('\n')}\n`).join('');
  return new Promise((resolve, reject) => {
    // EPIPE is not an error: a reader such as `head` may exit early.
    const onWritten = (error?: NodeJS.ErrnoException | null): void =>
      error && error.code !== 'EPIPE' ? reject(error) : resolve();
    if (process.stdout.listenerCount('error') === 0) process.stdout.on('error', () => {});
    process.stdout.write(text, onWritten);
  });
}

export function printJson(value: unknown): Promise<void> {
  return printLines([JSON.stringify(value, null, 2)]);
}

/** Prints `value` with `--json`, and otherwise the lines of `formatLines`. */
export function printResult(
  { json }: { readonly json?: boolean },
  value: unknown,
  formatLines: () => string[],
): Promise<void> {
  return json ? printJson(value) : printLines(formatLines());
}

/** Writes to standard error. */
export function printWarnings(lines: readonly string[]): void {
  process.stderr.write(lines.map((line) => `${escapeUnprintable(line)}\n`).join(''));
}

/** Resolves to false if standard input ends without an answer. */
export async function askConfirmation(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  using lines = createInterface({ input: process.stdin });
  for await (const line of lines) return /^\s*y(es)?\s*$/i.test(line);
  return false;
}

const numberFormat = new Intl.NumberFormat('en-US', { maximumFractionDigits: 3 });

export type Cell = string | number;

/** Numeric columns are right-aligned. */
export function formatTable(header: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const formatCell = (cell: Cell): string =>
    typeof cell === 'number' ? numberFormat.format(cell) : escapeUnprintable(cell);
  const columns = header.map((title, index) => {
    const isNumeric = rows.some((row) => typeof row[index] === 'number');
    const texts = [title, ...rows.map((row) => formatCell(row[index] ?? ''))];
    const widths = new Map(Array.from(new Set(texts), (text) => [text, stringWidth(text)]));
    const columnWidth = [...widths.values()].reduce((maximum, width) => Math.max(maximum, width));
    return texts.map((text) => {
      const padding = ' '.repeat(columnWidth - (widths.get(text) as number));
      return isNumeric ? padding + text : text + padding;
    });
  });
  const rowCells = range(1 + rows.length).map((row) => columns.map((cells) => cells[row]));
  return rowCells.map((cells) => cells.join('  ').trimEnd()).join('\n');
}

const BAR_WIDTH = 20;

/** The bar is empty only if `used` is 0, and full only if `used` is at least `capacity`. */
export function formatUsageBar(used: number, capacity: number): string {
  if (used === 0) return `${'░'.repeat(BAR_WIDTH)}   0%`;
  const clamp = (value: number, maximum: number): number =>
    used >= capacity ? maximum : Math.max(1, Math.min(maximum - 1, Math.round(value)));
  const percent = used > capacity ? 'over' : `${clamp((100 * used) / capacity, 100)}%`;
  return `${'█'.repeat(clamp((BAR_WIDTH * used) / capacity, BAR_WIDTH)).padEnd(BAR_WIDTH, '░')} ${percent.padStart(4)}`;
}

export function formatCount(count: number, noun: string, plural = `${noun}s`): string {
  return `${numberFormat.format(count)} ${count === 1 ? noun : plural}`;
}

/** In the largest unit of which there are at least two: "90s", "47h", "3d". */
export function formatDuration(seconds: number): string {
  const [unit, unitSeconds] = Object.entries(UNIT_SECONDS).findLast(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.max(0, Math.floor(seconds / unitSeconds))}${unit}`;
}

export function formatAge(time: string): string {
  return formatDuration((Date.now() - Date.parse(time)) / 1000);
}

/** Shows a progress bar on standard error, if that is a terminal. If `total` is null, shows only a counter. */
export async function runWithProgress<T>(
  label: string,
  total: number | null,
  work: (advance: (steps: number) => void) => Promise<T>,
): Promise<T> {
  const format = total === null ? `${label} {value}` : `${label} {bar} {value}/{total}, {eta_formatted} left`;
  const bar = new SingleBar(
    { format, clearOnComplete: true, linewrap: true, barsize: BAR_WIDTH, etaBuffer: 500 },
    Presets.shades_classic,
  );
  bar.start(total ?? Number.MAX_SAFE_INTEGER, 0);
  try {
    return await work((steps) => bar.increment(steps));
  } finally {
    bar.stop();
  }
}
