import { SeededRandom } from '../search/random.ts';

// Job logs for one pool of processors, and an EASY scheduler that shares no code with Berth.

export interface Job {
  readonly arrivalSeconds: number;
  readonly runSeconds: number;
  readonly maxRunSeconds: number;
  readonly size: number;
  readonly user: string;
}

const HEADER = 'arrival_s,lifetime_s,max_run_s,vcpus,user,queue';

export function formatTrace(jobs: readonly Job[]): string {
  const rows = jobs.map((job) => [job.arrivalSeconds, job.runSeconds, job.maxRunSeconds, job.size, job.user, 'jobs']);
  return [HEADER, ...rows].join('\n');
}

export function parseTrace(text: string): Job[] {
  const [header, ...rows] = text.trim().split('\n');
  if (header !== HEADER) throw new Error(`Expected the header ${HEADER}, found ${header}`);
  return rows.map((row) => {
    const cells = row.split(',');
    const [arrivalSeconds, runSeconds, maxRunSeconds, size] = cells.map(Number);
    return { arrivalSeconds, runSeconds, maxRunSeconds, size, user: cells[4] } as Job;
  });
}

export interface LogOptions {
  readonly seed: number;
  readonly jobCount: number;
  readonly processorCount: number;
  /** The work of all jobs, as a fraction of the pool's capacity until the last arrival. */
  readonly load: number;
  readonly maxRunSeconds: number;
}

/**
 * 40 users submit bursts at exponentially distributed intervals. Each has three kinds of job, with a size that is a power
 * of two and a log-uniform time limit. A run takes a random part of its limit, or fails within a minute.
 */
export function generateJobs({ seed, jobCount, processorCount, load, maxRunSeconds }: LogOptions): Job[] {
  const random = new SeededRandom(seed);
  const drawUniform = () => random.nextInt(1, 2 ** 30) / 2 ** 30;
  const kinds = Array.from({ length: 120 }, (_, index) => ({
    user: `u${index % 40}`,
    size: 2 ** Math.floor(drawUniform() ** 2 * (Math.log2(processorCount) + 0.5)),
    maxRunSeconds: Math.ceil(maxRunSeconds / 200 ** drawUniform()),
    usedFraction: drawUniform(),
    failurePercent: random.nextInt(0, 30),
  }));
  const jobs: Job[] = [];
  for (let time = 0; jobs.length < jobCount; time -= Math.log(drawUniform())) {
    const { usedFraction, failurePercent, ...kind } = random.pick(kinds);
    do {
      const seconds = random.nextBoolean(failurePercent)
        ? random.nextInt(1, 60)
        : kind.maxRunSeconds * usedFraction * (0.5 + drawUniform());
      jobs.push({ ...kind, arrivalSeconds: time, runSeconds: Math.min(kind.maxRunSeconds, Math.ceil(seconds)) });
    } while (jobs.length < jobCount && random.nextBoolean(50));
  }
  const work = jobs.reduce((total, { size, runSeconds }) => total + size * runSeconds, 0);
  return scaleArrivals(jobs, work / (load * processorCount * jobs.at(-1)!.arrivalSeconds));
}

export function scaleArrivals(jobs: readonly Job[], factor: number): Job[] {
  return jobs.map((job) => ({ ...job, arrivalSeconds: Math.round(factor * job.arrivalSeconds) }));
}

interface RunningJob {
  readonly size: number;
  readonly endsAt: number;
  readonly deadline: number;
}

/** The start time of each of `jobs`, which are in order of arrival, under EASY backfilling. */
export function simulateEasy(jobs: readonly Job[], processorCount: number): number[] {
  const starts: number[] = [];
  let running: RunningJob[] = [];
  let waitingIndexes: number[] = [];
  for (let nextIndex = 0; nextIndex < jobs.length || waitingIndexes.length > 0;) {
    const now = Math.min(jobs[nextIndex]?.arrivalSeconds ?? Infinity, ...running.map(({ endsAt }) => endsAt));
    running = running.filter(({ endsAt }) => endsAt > now);
    while (jobs[nextIndex]?.arrivalSeconds === now) waitingIndexes.push(nextIndex++);
    let freeCount = running.reduce((count, { size }) => count - size, processorCount);
    let reservation: { startsAt: number; spareCount: number } | undefined;
    for (const index of waitingIndexes) {
      const { size, runSeconds, maxRunSeconds } = jobs[index]!;
      if (size > freeCount) {
        reservation ??= planReservation(running, freeCount - size);
        continue;
      }
      if (reservation && now + maxRunSeconds > reservation.startsAt) {
        if (size > reservation.spareCount) continue;
        reservation.spareCount -= size;
      }
      starts[index] = now;
      freeCount -= size;
      running.push({ size, endsAt: now + runSeconds, deadline: now + maxRunSeconds });
    }
    waitingIndexes = waitingIndexes.filter((index) => starts[index] === undefined);
  }
  return starts;
}

/** The first deadline at which `spareCount`, which is negative now, is not, and its value then. */
function planReservation(running: readonly RunningJob[], spareCount: number) {
  let startsAt = 0;
  for (const { size, deadline } of running.toSorted((a, b) => a.deadline - b.deadline)) {
    if (spareCount >= 0 && deadline > startsAt) break;
    spareCount += size;
    startsAt = deadline;
  }
  return { startsAt, spareCount };
}

export function summarizeStarts(jobs: readonly Job[], starts: readonly number[]) {
  const waits = jobs.map(({ arrivalSeconds }, index) => starts[index]! - arrivalSeconds);
  const slowdowns = jobs.map(({ runSeconds }, index) =>
    Math.max(1, (waits[index]! + runSeconds) / Math.max(runSeconds, 10)),
  );
  return { meanSlowdown: slowdowns.reduce((a, b) => a + b) / jobs.length, maxWaitSeconds: Math.max(...waits) };
}
