import { setTimeout as sleep } from 'node:timers/promises';

/** Work that may be suspended at each `yield`, where shared state may change. It does not read the clock. */
export type Resumable<Result = void> = Generator<void, Result>;

/** Runs `work` to completion in one step. */
export function runToCompletion<Result>(work: Resumable<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

/** The time that all waiting jobs together get in one event loop iteration lies between these two. */
const MIN_SLICE_MS = 0.25;
const MAX_SLICE_MS = 5;
/** If a job does not use up that time, up to this many get what is left. */
const MAX_JOBS_PER_ITERATION = 8;

/** A read needs several event loop iterations and a round trip to the database. */
const YIELD_TO_READS_MS = 3;

/** Awaited between long steps that cannot be sliced, so that a read waits for one of them and not for all. */
export function yieldToReads(): Promise<void> {
  return sleep(YIELD_TO_READS_MS);
}

interface Account {
  spentMs: number;
  readonly waitingJobs: ((sliceEnd: number) => void)[];
}

/**
 * Shares the thread between the long jobs of the process. In each event loop iteration they get as much time as
 * everything else took, and it goes to the owner that has had the least. So the delay that they add to other requests
 * does not grow with their number, and an owner gains nothing by starting more jobs.
 */
class FairQueue {
  readonly #accounts = new Map<unknown, Account>();
  #running: { readonly account: Account; readonly start: number } | undefined;
  #isScheduled = false;

  hasOwner(owner: unknown): boolean {
    return this.#accounts.has(owner);
  }

  add(owner: unknown, resume: (sliceEnd: number) => void): void {
    const createAccount = (): Account => ({ spentMs: this.#findNextAccount()?.spentMs ?? 0, waitingJobs: [] });
    this.#accounts.getOrInsertComputed(owner, createAccount).waitingJobs.push(resume);
    if (!this.#isScheduled) this.#scheduleIteration();
  }

  /** Promise callbacks run between immediates, so each immediate sees the end of the job that the last one resumed. */
  #scheduleIteration(): void {
    const scheduledAt = performance.now();
    let sliceEnd: number | undefined;
    const resumeNextJob = (): void => {
      const now = this.#chargeRunningJob();
      sliceEnd ??= now + Math.min(MAX_SLICE_MS, Math.max(MIN_SLICE_MS, now - scheduledAt));
      const account = now < sliceEnd ? this.#findNextAccount() : undefined;
      this.#running = account && { account, start: now };
      account?.waitingJobs.shift()?.(sliceEnd);
    };
    this.#isScheduled = true;
    for (let count = 0; count < MAX_JOBS_PER_ITERATION; count++) setImmediate(resumeNextJob);
    setImmediate(() => {
      this.#chargeRunningJob();
      for (const [owner, { waitingJobs }] of this.#accounts) if (waitingJobs.length === 0) this.#accounts.delete(owner);
      this.#isScheduled = false;
      if (this.#accounts.size > 0) this.#scheduleIteration();
    });
  }

  /** Returns the current time. */
  #chargeRunningJob(): number {
    const now = performance.now();
    if (this.#running) this.#running.account.spentMs += now - this.#running.start;
    this.#running = undefined;
    return now;
  }

  #findNextAccount(): Account | undefined {
    let next: Account | undefined;
    for (const account of this.#accounts.values()) {
      if (account.waitingJobs.length > 0 && account.spentMs < (next?.spentMs ?? Infinity)) next = account;
    }
    return next;
  }
}

const fairQueue = new FairQueue();

/** Splits one long job into time slices, and yields to the event loop between them. */
export class TimeSlicer {
  readonly #projectId: string | null;
  #slice: { readonly end: number; isUsed: boolean } | undefined;
  #nextSlice: Promise<void> | undefined;

  /** All jobs of one project share one fair share of the thread. A job without a project has a share of its own. */
  constructor(projectId: string | null = null) {
    this.#projectId = projectId;
  }

  /** Undefined while the slice lasts, then a promise of the next slice. Time spent waiting for I/O does not count. */
  yieldIfDue(): Promise<void> | undefined {
    const owner = this.#projectId ?? this;
    // A job starts without waiting, unless its project has jobs waiting already.
    if (!this.#slice && !this.#nextSlice && (owner === this || !fairQueue.hasOwner(owner))) {
      this.#startSlice(performance.now() + (owner === this ? MAX_SLICE_MS : MIN_SLICE_MS));
    }
    // Every slice allows one step, however short it is.
    if (this.#slice && (!this.#slice.isUsed || performance.now() < this.#slice.end)) {
      this.#slice.isUsed = true;
      return undefined;
    }
    this.#nextSlice ??= new Promise((resolve) => {
      fairQueue.add(owner, (sliceEnd) => {
        this.#nextSlice = undefined;
        this.#startSlice(sliceEnd);
        resolve();
      });
    });
    return this.#nextSlice.then(() => this.yieldIfDue());
  }

  async run<Result>(work: Resumable<Result>): Promise<Result> {
    for (;;) {
      const nextSlice = this.yieldIfDue();
      if (nextSlice) await nextSlice;
      const step = work.next();
      if (step.done) return step.value;
    }
  }

  async forEach<Item>(items: Iterable<Item>, work: (item: Item) => void): Promise<void> {
    for (const item of items) {
      const nextSlice = this.yieldIfDue();
      if (nextSlice) await nextSlice;
      work(item);
    }
  }

  #startSlice(end: number): void {
    const slice = { end, isUsed: false };
    this.#slice = slice;
    setImmediate(() => {
      if (this.#slice === slice) this.#slice = undefined;
    });
  }
}
