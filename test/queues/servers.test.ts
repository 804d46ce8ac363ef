import { expect, onTestFinished, test } from 'vitest';
import { type Berth, buildClaim, buildConsumer, startBerth } from '../support/berth.ts';
import { createTestDatabase } from '../support/database.ts';
import { buildItem, buildItems, createQueueClient } from './support.ts';

const START = Date.UTC(2030, 0, 1);

/** Leaves a set-aside, a reservation and an eviction pending, each on its own resource class. */
async function createPromises(berth: Berth): Promise<void> {
  const { enqueue, release } = createQueueClient(berth);
  await berth.syncTrees('cn{VCPU:2}; disk{DISK_GB:2}; gpu{PGPU:1}');
  await enqueue(buildItems('small', 5));
  await enqueue([buildItem('large', 'big', 'resources=VCPU:2')]);
  await release('small-1');
  await enqueue([
    buildItem('timed', 'early', 'resources=DISK_GB:1', { maxRunSeconds: 60 }),
    buildItem('timed', 'victim', 'resources=PGPU:1', { consumer: buildConsumer('victim', { preemptible: true }) }),
  ]);
  await enqueue([
    buildItem('timed', 'reserved', 'resources=DISK_GB:2', { startAt: new Date(START + 60_000).toISOString() }),
    buildItem('timed', 'urgent', 'resources=PGPU:1', { priority: 1 }),
  ]);
}

const readState = (berth: Berth) =>
  berth.queryData(`{
    queues { nodes { share grantedCount setAside { consumerId } items { nodes { consumerId position estimatedStartAt blockedBy { kind } } } } }
    consumers { nodes { id runDeadline eviction { preemptorId deadline } } }
  }`);

/** `berth` is another server than the one that ran `createPromises`. */
async function checkPromisesAreKept(berth: Berth, advanceClock: () => void): Promise<void> {
  const { release, getGrants } = createQueueClient(berth);
  for (const [provider, amounts] of Object.entries({ cn: 'VCPU:1', disk: 'DISK_GB:1' })) {
    const { errors } = await berth.mutate('claim', { claims: [buildClaim('direct', { [provider]: amounts })] });
    expect(errors).toMatchObject([{ code: 'CAPACITY_EXCEEDED' }]);
  }
  await release('small-2', 'early', 'victim');
  expect([await getGrants('large'), await getGrants('timed')]).toEqual([{ big: 'cn' }, { urgent: 'gpu' }]);
  advanceClock();
  await expect.poll(() => getGrants('timed'), { timeout: 10_000 }).toEqual({ urgent: 'gpu', reserved: 'disk' });
}

test.for(['a restarted', ...(process.env.BERTH_TEST_DATABASE_URL ? ['a second'] : [])])(
  '%s server keeps the order, set-asides, reservations and evictions',
  { timeout: 60_000 },
  async (kind) => {
    const { database, cleanup } = await createTestDatabase();
    onTestFinished(cleanup);
    let now = START;
    const startServer = () => startBerth({ store: { database, now: () => now } });
    const first = await startServer();
    const follower = kind === 'a second' ? await startServer() : undefined;
    await createPromises(first);
    const expected = await readState(first);
    expect(expected.queues.nodes.flatMap(({ setAside }: any) => setAside)).toHaveLength(3);
    await first.close();

    const second = follower ?? (await startServer());
    onTestFinished(() => second.close());
    expect(await readState(second)).toEqual(expected);
    await checkPromisesAreKept(second, () => (now += 60_000));
  },
);

test.runIf(process.env.BERTH_TEST_DATABASE_URL)('two servers never grant an item twice', async () => {
  const { database, cleanup } = await createTestDatabase();
  onTestFinished(cleanup);
  const servers = [await startBerth({ store: { database } }), await startBerth({ store: { database } })];
  for (const server of servers) onTestFinished(() => server.close());
  const clients = servers.map(createQueueClient);
  await servers[0]!.syncTrees('cn1..4{VCPU:1}');
  await clients[1]!.enqueue(buildItems('q', 40));
  const granted: string[] = [];
  for (let wave = 0; wave < 10; wave++) {
    const ids = Object.keys(await clients[wave % 2]!.getGrants('q'));
    granted.push(...ids);
    await Promise.all(ids.map((id, index) => clients[index % 2]!.release(id)));
  }
  expect(granted.sort()).toEqual(
    buildItems('q', 40)
      .map(({ consumer }) => consumer.id)
      .sort(),
  );
});
