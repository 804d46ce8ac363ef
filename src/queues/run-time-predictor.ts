import { LRUCache } from 'lru-cache';
import type { Change } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';

const MAX_USERS = 100_000;
const MAX_QUEUES = 10_000;
const HISTORY_LENGTH = 16;
/** The weight of a user's run, relative to the next newer one. */
const USER_DECAY = 0.75;
/** The weight of a queue's run, relative to the next newer one. */
const QUEUE_DECAY = 0.999;
/** The extra factor for a run that had the same `maxRunSeconds`. */
const SAME_LIMIT_WEIGHT = 3;
/** The weight of `maxRunSeconds` itself, relative to the newest run. */
const PRIOR_WEIGHT = 0.7;
const MIN_RUN_SECONDS = 10;

type User = Pick<ConsumerRecord, 'projectId' | 'userId'>;

interface FinishedRun {
  readonly gangKey: string | null;
  readonly runSeconds: number;
  readonly maxRunMs: number;
}

/** Decayed sums of run times in seconds. */
interface RunMoments {
  readonly sum: number;
  readonly sumOfSquares: number;
}

const NO_RUNS: RunMoments = { sum: 0, sumOfSquares: 0 };

/**
 * Learns run times from committed releases. Every server feeds it from the change log,
 * so it does not matter which server took a release, and a release that was rolled back is never seen.
 */
export class RunTimePredictor {
  /** Newest first. */
  readonly #historiesByUser = new LRUCache<string, readonly FinishedRun[]>({ max: MAX_USERS });
  readonly #momentsByQueue = new LRUCache<string, RunMoments>({ max: MAX_QUEUES });

  recordCommit(changes: readonly Change[], committedAt: number): void {
    for (const change of changes) {
      if (isFinishedRun(change, committedAt)) this.#recordRun(change.before as ConsumerRecord, committedAt);
    }
  }

  /** A weighted geometric mean of `maxRunSeconds` and the user's recent run times. */
  predictSeconds(user: User, maxRunSeconds: number): number {
    let totalWeight = PRIOR_WEIGHT;
    let logSum = PRIOR_WEIGHT * Math.log(maxRunSeconds);
    this.#historiesByUser.get(formatUserKey(user))?.forEach((run, age) => {
      const isSameLimit = run.maxRunMs === Math.ceil(1000 * maxRunSeconds);
      const weight = USER_DECAY ** age * (isSameLimit ? SAME_LIMIT_WEIGHT : 1);
      totalWeight += weight;
      logSum += weight * Math.log(Math.min(maxRunSeconds, Math.max(MIN_RUN_SECONDS, run.runSeconds)));
    });
    return Math.exp(logSum / totalWeight);
  }

  /**
   * The mean of the queue's recent run times and `predictedSeconds`, each weighted by its own length.
   * That is the expected length of a run that is in progress at a random instant.
   */
  getTypicalRunSeconds(queue: string, predictedSeconds: number): number {
    const { sum, sumOfSquares } = this.#momentsByQueue.get(queue) ?? NO_RUNS;
    return (sumOfSquares + predictedSeconds ** 2) / (sum + predictedSeconds);
  }

  #recordRun(consumer: ConsumerRecord, endedAt: number): void {
    const { createdAt, runDeadline, queue, grant } = consumer;
    const gangKey = grant?.gangKey ?? null;
    const history = this.#historiesByUser.get(formatUserKey(consumer)) ?? [];
    // A gang counts as one run.
    if (gangKey !== null && history.some((run) => run.gangKey === gangKey)) return;
    // The clock of the server that granted it may be ahead.
    const runSeconds = Math.max(0, endedAt - createdAt) / 1000;
    const run = { gangKey, runSeconds, maxRunMs: (runDeadline as number) - createdAt };
    this.#historiesByUser.set(formatUserKey(consumer), [run, ...history].slice(0, HISTORY_LENGTH));
    if (queue === null) return;
    const { sum, sumOfSquares } = this.#momentsByQueue.get(queue) ?? NO_RUNS;
    this.#momentsByQueue.set(queue, {
      sum: QUEUE_DECAY * sum + runSeconds,
      sumOfSquares: QUEUE_DECAY * sumOfSquares + runSeconds ** 2,
    });
  }
}

/** Whether `change` ends a consumer that has a run deadline. A victim or an expired hold did not run to its end. */
export function isFinishedRun({ kind, before, after }: Change, committedAt: number): boolean {
  if (kind !== 'consumer' || after || !before?.runDeadline) return false;
  return !before.eviction && (before.expiresAt ?? Infinity) > committedAt;
}

function formatUserKey({ projectId, userId }: User): string {
  return `${projectId}\0${userId}`;
}
