export class Timings {
  readonly #ms: number[] = [];

  async measure<T>(task: () => Promise<T>): Promise<T> {
    const start = performance.now();
    const result = await task();
    this.add(performance.now() - start);
    return result;
  }

  add(ms: number): this {
    this.#ms.push(ms);
    return this;
  }

  get count(): number {
    return this.#ms.length;
  }

  get median(): number {
    return this.getQuantile(0.5);
  }

  get p99(): number {
    return this.getQuantile(0.99);
  }

  get slowest(): number {
    return this.getQuantile(1);
  }

  getQuantile(fraction: number): number {
    return this.#ms.toSorted((a, b) => a - b)[Math.ceil(fraction * this.#ms.length) - 1] ?? NaN;
  }
}

export interface LoadResult {
  perSecond: number;
  timings: Timings;
}

/** Keeps `clientCount` requests in flight for `seconds`. `send` returns whether its request succeeded. */
export async function runUnderLoad(
  clientCount: number,
  seconds: number,
  send: () => Promise<boolean>,
): Promise<LoadResult> {
  const timings = new Timings();
  const start = performance.now();
  let successCount = 0;
  await Promise.all(
    Array.from({ length: clientCount }, async () => {
      while (performance.now() < start + seconds * 1000) if (await timings.measure(send)) successCount++;
    }),
  );
  return { perSecond: (1000 * successCount) / (performance.now() - start), timings };
}

export async function measureSeconds(task: () => Promise<unknown>): Promise<number> {
  const timings = new Timings();
  await timings.measure(task);
  return timings.median / 1000;
}

/** Three significant digits. */
export function formatFigure(value: number | undefined, unit = ''): string {
  return value === undefined || Number.isNaN(value) ? '' : Number(value.toPrecision(3)).toLocaleString('en') + unit;
}

/** Prints a Markdown table, a row at a time. */
export function startTable(title: string, headings: string[]): (...cells: string[]) => void {
  const printRow = (...cells: string[]) => console.log(`| ${cells.join(' | ')} |`);
  console.log(`\n## ${title}\n`);
  printRow(...headings);
  printRow(...headings.map(() => '---'));
  return printRow;
}
