import { computeQuantile, sum } from '../../lib/numbers.ts';
import type { Start } from './arrival.ts';

/** Bounded slowdown counts a shorter run as this long, so that trivial jobs do not dominate the mean. */
const MIN_RUN_SECONDS = 10;

/** Over the requests that were placed. */
export interface WaitSummary {
  readonly meanWaitSeconds: number;
  readonly p95WaitSeconds: number;
  readonly maxWaitSeconds: number;
  readonly meanSlowdown: number;
}

export function summarizeWaits(starts: readonly Start[]): WaitSummary {
  const waits = starts.map(getWaitSeconds);
  return {
    meanWaitSeconds: sum(waits) / (starts.length || 1),
    p95WaitSeconds: computeQuantile(waits, 0.95),
    maxWaitSeconds: computeQuantile(waits, 1),
    meanSlowdown: sum(starts.map(computeSlowdown)) / (starts.length || 1),
  };
}

function getWaitSeconds({ arrival, atSeconds }: Start): number {
  return Math.max(0, atSeconds - arrival.atSeconds);
}

function computeSlowdown(start: Start): number {
  const runSeconds = start.arrival.lifetimeSeconds;
  if (runSeconds === Infinity) return 1;
  return Math.max(1, (getWaitSeconds(start) + runSeconds) / Math.max(runSeconds, MIN_RUN_SECONDS));
}
