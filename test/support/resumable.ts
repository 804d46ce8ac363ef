import type { Resumable } from '../../src/lib/time-slicer.ts';

/** Runs `work` to completion, and calls `onYield` at each yield. */
export function runToCompletion<Result>(work: Resumable<Result>, onYield = () => {}): Result {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    onYield();
  }
}
