import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { TimeSlicer } from '../../src/lib/time-slicer.ts';

/** Runs jobs whose steps advance a simulated clock, until that reaches `durationMs`. */
async function simulateJobs(jobs: { projectId: string | null; stepMs: number }[], durationMs = 200) {
  let now = 0;
  using _clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  const spentMs = new Map<string | null, number>();
  function* runJob({ projectId, stepMs }: (typeof jobs)[number]) {
    while (now < durationMs) {
      now += stepMs;
      spentMs.set(projectId, (spentMs.get(projectId) ?? 0) + stepMs);
      yield;
    }
  }
  const finished = Promise.all(jobs.map((job) => new TimeSlicer(job.projectId).run(runJob(job))));
  const iterationMs: number[] = [];
  while (now < durationMs) {
    const start = now;
    await setImmediate();
    iterationMs.push(now - start);
  }
  await finished;
  // The iteration that is in progress still holds times from this clock.
  await setImmediate();
  return { spentMs, iterationMs };
}

test('a project gets the same time whatever the number and the step size of its jobs', async () => {
  const loudJobs = Array.from({ length: 32 }, () => ({ projectId: 'loud', stepMs: 2 }));
  const { spentMs } = await simulateJobs([...loudJobs, { projectId: 'quiet', stepMs: 0.125 }]);
  expect(Math.abs(spentMs.get('quiet')! - spentMs.get('loud')!)).toBeLessThan(10);
});

test('32 long jobs of one project delay an event loop iteration no more than one does', async () => {
  const { iterationMs } = await simulateJobs(Array.from({ length: 32 }, () => ({ projectId: 'loud', stepMs: 0.125 })));
  expect(Math.max(...iterationMs)).toBeLessThanOrEqual(0.5);
});
