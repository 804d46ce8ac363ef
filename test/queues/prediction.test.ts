import { expect, onTestFinished, test } from 'vitest';
import { releaseConsumers } from '../../src/commands/release.ts';
import { type Berth, buildConsumer, startBerth } from '../support/berth.ts';
import { createTestDatabase } from '../support/database.ts';
import { buildJob, QueueHarness } from './harness.ts';
import { buildItem, createQueueClient, NODE } from './support.ts';

test('run times are learned from other servers, and survive a restart', { timeout: 60_000 }, async () => {
  const { database, cleanup } = await createTestDatabase();
  onTestFinished(cleanup);
  let now = Date.UTC(2030, 0, 1);
  const startServer = () => startBerth({ store: { database, now: () => now } });
  const enqueueJob = (berth: Berth, id: string, userId: string) =>
    createQueueClient(berth).enqueue([
      buildItem('q', id, NODE, { maxRunSeconds: 3600, consumer: buildConsumer(id, { userId }) }),
    ]);

  const first = await startServer();
  // An embedded database has one server at a time.
  const peer = process.env.BERTH_TEST_DATABASE_URL ? await startServer() : first;
  await first.syncTrees('cn{VCPU:1}');
  for (const [userId, runSeconds] of Object.entries({ brief: 10, lengthy: 3000 })) {
    await enqueueJob(first, userId, userId);
    now += 1000 * runSeconds;
    await createQueueClient(first).release(userId);
  }
  await enqueueJob(first, 'running', 'other');
  const readOrder = async (berth: Berth) => {
    for (const userId of ['lengthy', 'brief']) await enqueueJob(berth, `${userId}-next`, userId);
    const consumerIds = await createQueueClient(berth).getWaitingIds('q');
    await berth.mutateOrThrow('cancelQueueItems', { consumerIds });
    return consumerIds;
  };
  expect(await readOrder(peer)).toEqual(['brief-next', 'lengthy-next']);
  for (const server of new Set([first, peer])) await server.close();

  const restarted = await startServer();
  onTestFinished(() => restarted.close());
  expect(await readOrder(restarted)).toEqual(['brief-next', 'lengthy-next']);
});

function createHarness() {
  const harness = new QueueHarness([{ name: 'cn', cpu: 8, memory: 8, hasTrait: false }]);
  const { predictor } = harness.services.queues;
  harness.listener = (changes) => predictor.recordCommit(changes, harness.now);
  return { harness, predict: () => predictor.predictSeconds({ projectId: 'project', userId: 'user' }, 3600) };
}

test('a gang counts as one run', () => {
  const [single, gang] = [['job/0'], ['job/0', 'job/1', 'job/2']].map((ids) => {
    const { harness, predict } = createHarness();
    harness.enqueue([buildJob('q', 'job', { size: ids.length, maxRunSeconds: 3600 })]);
    harness.advanceTo(60_000);
    harness.release(...ids);
    return predict();
  });
  expect(single).toBeLessThan(200);
  expect(gang).toBe(single);
});

test('a victim and a release that is rolled back do not count as runs', () => {
  const { harness, predict } = createHarness();
  harness.enqueue([buildJob('q', 'victim', { cpu: 8, maxRunSeconds: 3600, preemptible: true })]);
  harness.commit(releaseConsumers({ consumerIds: ['victim/0'] }), { isAborted: true });
  harness.enqueue([buildJob('q', 'urgent', { priority: 1 })]);
  expect(harness.consumers.get('victim/0')?.eviction).toBeTruthy();
  harness.release('victim/0');
  expect(predict()).toBeCloseTo(3600);
});

test.each([
  { runSeconds: 60, expectedBoundSeconds: 6 * 60 },
  { runSeconds: 30 * 86_400, expectedBoundSeconds: 3 * 86_400 },
])(
  'with runs of $runSeconds s, no item passes one that has waited $expectedBoundSeconds s',
  ({ runSeconds, expectedBoundSeconds }) => {
    const { harness } = createHarness();
    harness.enqueue([buildJob('q', 'finished', { maxRunSeconds: runSeconds })]);
    harness.advanceTo(1000 * runSeconds);
    harness.release('finished/0');
    harness.claim('blocker', 'cn', 8);
    harness.enqueue([buildJob('q', 'costly', { cpu: 4, maxRunSeconds: runSeconds })]);
    harness.enqueue([buildJob('q', 'early', { maxRunSeconds: 1 })]);
    harness.advanceTo(harness.now + 1000 * expectedBoundSeconds);
    harness.enqueue([buildJob('q', 'late', { maxRunSeconds: 1 })]);
    const order = harness.services.queues.pending.queues
      .get('q')!
      .scanAll()
      .map(({ item }) => item.id);
    expect([...order]).toEqual(['early/0', 'costly/0', 'late/0']);
  },
);
