import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import type { Store } from '../../src/store/store.ts';
import { openStore } from './support.ts';

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => void vi.useRealTimers());

/** Returns a function that submits a write of `consumerCount` consumers, and the names of the writes that have run. */
function createSubmitter(store: Store) {
  const completed: string[] = [];
  const submitWrite = (projectScope: string | null, name: string, consumerCount = 0) => {
    const consumerIds = Array.from({ length: consumerCount }, (_, index) => `${name}-${index}`);
    return store.execute({ name, consumerIds, run: () => completed.push(name) }, { actor: { name, projectScope } });
  };
  return { submitWrite, completed };
}

test('beside a light project, a project in debt waits, and its writes keep their order', async () => {
  const { submitWrite, completed } = createSubmitter(await openStore());
  await submitWrite('quiet', 'q1');
  const loud = [submitWrite('loud', 'l1', 500), submitWrite('loud', 'l2', 500), submitWrite('loud', 'l3')];
  await loud[0];
  await submitWrite('quiet', 'q2');
  await submitWrite(null, 'operator', 5000);
  await submitWrite(null, 'operator', 5000);
  expect(completed).toEqual(['q1', 'l1', 'q2', 'operator', 'operator']);
  vi.advanceTimersByTime(300);
  await loud[1];
  await submitWrite('quiet', 'q3');
  expect(completed.slice(5)).toEqual(['l2', 'q3']);
  vi.advanceTimersByTime(400);
  await loud[2];
});

test('a project is not throttled alone, or beside one that is idle or as heavy', async () => {
  const { submitWrite, completed } = createSubmitter(await openStore());
  await submitWrite('quiet', 'idle');
  vi.advanceTimersByTime(1001);
  for (const project of ['a', 'a', 'a', 'b', 'a', 'b']) await submitWrite(project, project, 500);
  expect(completed).toEqual(['idle', 'a', 'a', 'a', 'b', 'a', 'b']);
});

test('closing the store finishes the throttled writes', async () => {
  const store = await openStore();
  const { submitWrite, completed } = createSubmitter(store);
  await submitWrite('quiet', 'q1');
  await submitWrite('loud', 'l1', 500);
  await Promise.all([submitWrite('loud', 'l2'), store.close()]);
  expect(completed).toEqual(['q1', 'l1', 'l2']);
});

test('beside a light project, unfinished granting waits, unless it is urgent, and commits proceed without it', async () => {
  let runCount = 0;
  let remainingRuns = 0;
  const run = () => {
    runCount++;
    if (remainingRuns === 0) return false;
    vi.advanceTimersByTime(100);
    return --remainingRuns > 0;
  };
  const store = await openStore({ afterCommands: { name: 'grant', run } });
  const { submitWrite } = createSubmitter(store);
  await submitWrite('quiet', 'q1');
  remainingRuns = 3;
  expect(await store.waitForAfterCommands()).toBe(true);
  const runCountBefore = runCount;
  const isUnfinished = store.waitForAfterCommands();
  await submitWrite('quiet', 'q2');
  expect(runCount).toBe(runCountBefore);
  expect(await store.waitForAfterCommands({ isUrgent: true })).toBe(true);
  expect(await isUnfinished).toBe(true);
  expect(await store.waitForAfterCommands({ isUrgent: true })).toBe(false);
  // The debt remains, but finished work is not throttled.
  expect(await store.waitForAfterCommands()).toBe(false);
});

test("a project's backlog at the limit of waiting consumers does not exclude another project", async () => {
  const { submitWrite, completed } = createSubmitter(await openStore());
  const backlog = submitWrite('loud', 'l1', LIMITS.waitingConsumers);
  const [refused, accepted] = [submitWrite('loud', 'l2'), submitWrite('quiet', 'q1')];
  await expect(refused).rejects.toThrow('consumers in waiting writes');
  await Promise.all([backlog, accepted]);
  expect(completed).toEqual(['q1', 'l1']);
});
