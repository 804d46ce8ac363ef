import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CLI, createTemporaryDirectory, SHARED } from '../support/processes.ts';
import {
  formatTrace,
  generateJobs,
  type Job,
  parseTrace,
  scaleArrivals,
  simulateEasy,
  summarizeStarts,
} from './job-logs.ts';
import { formatFigure, measureSeconds, startTable } from './measure.ts';

const PROCESSOR_COUNTS = { kth: 100, curie: 93_312 };

type Workload = readonly [name: string, jobs: readonly Job[], processorCount: number];

function* listWorkloads(): Generator<Workload> {
  for (const [name, processorCount] of Object.entries(PROCESSOR_COUNTS)) {
    const jobs = parseTrace(readFileSync(join(SHARED, 'operations', `${name}-jobs.csv`), 'utf8'));
    const shortened = scaleArrivals(jobs, 1 / 20).map((job) => ({
      ...job,
      runSeconds: Math.ceil(job.runSeconds / 20),
      maxRunSeconds: Math.ceil(job.maxRunSeconds / 20),
    }));
    yield [name, jobs, processorCount];
    yield [`${name}, first half`, jobs.slice(0, jobs.length / 2), processorCount];
    yield [`${name}, second half`, jobs.slice(jobs.length / 2), processorCount];
    yield [`${name}, arrival times × 0.9`, scaleArrivals(jobs, 0.9), processorCount];
    yield [`${name}, arrival times × 1.2`, scaleArrivals(jobs, 1.2), processorCount];
    yield [`${name}, all times ÷ 20`, shortened, processorCount];
  }
  for (const [seed, hours] of [1, 12, 48].entries()) {
    const jobs = generateJobs({ seed, jobCount: 10_000, processorCount: 256, load: 0.75, maxRunSeconds: 3600 * hours });
    yield [`synthetic, limits up to ${hours} h`, jobs, 256];
  }
}

/** Runs `berth simulate`, and returns the start time of each job. */
async function simulateBerth(directory: string, jobs: readonly Job[], processorCount: number): Promise<number[]> {
  const [fleetPath, tracePath, placementsPath] = ['fleet', 'trace', 'placements'].map((name) =>
    join(directory, `${name}.csv`),
  ) as [string, string, string];
  writeFileSync(fleetPath, `name,VCPU\npool,${processorCount}\n`);
  writeFileSync(tracePath, formatTrace(jobs));
  await promisify(execFile)(process.execPath, [CLI, 'simulate', fleetPath, tracePath, '--placements', placementsPath]);
  const rows = readFileSync(placementsPath, 'utf8').trim().split('\n').slice(1);
  if (rows.length !== jobs.length) throw new Error(`Only ${rows.length} of ${jobs.length} jobs started`);
  return rows.map((row) => Number(row.split(',')[1]));
}

export async function benchBackfill(): Promise<void> {
  const directory = createTemporaryDirectory();
  const printRow = startTable('Backfill against EASY', [
    'Log',
    'Mean slowdown',
    'EASY',
    'Ratio (goal: 0.5)',
    'Longest wait',
    'EASY',
    'Ratio (goal: 1.5)',
    'Time (goal: 30 s)',
  ]);
  for (const [name, jobs, processorCount] of listWorkloads()) {
    let starts: number[] = [];
    const seconds = await measureSeconds(async () => (starts = await simulateBerth(directory, jobs, processorCount)));
    const berth = summarizeStarts(jobs, starts);
    const easy = summarizeStarts(jobs, simulateEasy(jobs, processorCount));
    printRow(
      name,
      formatFigure(berth.meanSlowdown),
      formatFigure(easy.meanSlowdown),
      (berth.meanSlowdown / easy.meanSlowdown).toFixed(2),
      formatFigure(berth.maxWaitSeconds, ' s'),
      formatFigure(easy.maxWaitSeconds, ' s'),
      (berth.maxWaitSeconds / easy.maxWaitSeconds).toFixed(2),
      formatFigure(seconds, ' s'),
    );
  }
}
