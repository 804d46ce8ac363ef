import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { openSubscription } from '../ops/events.ts';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';
import { buildItem, buildItems, countValues, createQueueClient, NODE } from './support.ts';

let now = Date.UTC(2030, 0, 1);
const berth = useBerth({ store: { now: () => now } });
const { enqueue, release, getGrants, getGrantedCounts, getQueue, getWaitingIds, getBlocker } = createQueueClient(berth);

const formatVcpuQuery = (amount: number) => `resources=VCPU:${amount}`;
const formatTimeAfter = (seconds: number) => new Date(now + 1000 * seconds).toISOString();
const getErrorCode = async (name: string, input: object) => (await berth.mutate(name, input)).errors[0]?.code;
const sendSchedule = (id: string, query: string, fields: object = {}) =>
  getErrorCode('schedule', { consumer: buildConsumer(id), request: { query }, ...fields });
const getEstimate = async (id: string) =>
  (await berth.queryData(`{ queueItem(consumerId: "${id}") { estimatedStartAt } }`)).queueItem.estimatedStartAt;
const listConsumerIds = async (filter: string) =>
  (await berth.queryData(`{ consumers(filter: { ${filter} }) { nodes { id } } }`)).consumers.nodes.map(
    ({ id }: any) => id,
  );
const getCursor = async () => (await berth.queryData('{ changeCursor }')).changeCursor;

/** The first `count` queue events after `cursor`, as "ACTION id". */
async function readEvents(cursor: string, count: number): Promise<string[]> {
  const events = await (await openSubscription(berth, `queueChanged(after: "${cursor}") { action consumerId }`)).take(
    count,
  );
  return events.map(({ action, consumerId }: any) => `${action} ${consumerId}`);
}

describe('a gang', () => {
  const buildGang = (queries: string[]) =>
    queries.map((query, index) => buildItem('q', `m${index}`, query, { gang: 'g' }));

  test('is granted where first fit decreasing fails', async () => {
    await berth.syncTrees('a{VCPU:10}; b{VCPU:7}; c{VCPU:7}');
    expect(await enqueue(buildGang([7, 5, 5, 4, 3].map(formatVcpuQuery)))).toHaveLength(5);
  });

  test.each([false, true])('leaves a device to the member that needs it (reversed: %s)', async (isReversed) => {
    await berth.syncTrees('cn > x{PGPU:1} +CUSTOM_X, y{PGPU:1} +CUSTOM_Y');
    const queries = ['resources=PGPU:1', 'resources=PGPU:1&required=CUSTOM_X'];
    expect(await enqueue(buildGang(isReversed ? queries.reverse() : queries))).toHaveLength(2);
  });

  test('that passes every counting bound but cannot fit holds no quota', async () => {
    await berth.syncTrees('cn1..2{VCPU:8}');
    await berth.mutateOrThrow('setQuota', { projectId: 'project', maximum: { resources: parseAmounts('VCPU:16') } });
    expect(await enqueue([...buildGang([5, 5, 4].map(formatVcpuQuery)), ...buildItems('q', 16)])).toHaveLength(16);
    expect((await getBlocker('m0')).kind).toBe('NEVER_FITS');
  });
});

describe('with no policy', () => {
  test('device work packs', async () => {
    await berth.syncTrees('g1..30{VCPU:96} > gpu1..8{PGPU:1}');
    await enqueue(buildItems('q', 30, 'resources=VCPU:4,PGPU:1'));
    expect(new Set(Object.values(await getGrants('q'))).size).toBe(4);
  });

  test('plain work spreads, and stays off device hosts', async () => {
    await berth.syncTrees('g1..3{VCPU:96} > gpu1..8{PGPU:1}; f{VCPU:96,FPGA:1}; cn1..6{VCPU:16}');
    await enqueue(buildItems('q', 24, formatVcpuQuery(2)));
    expect(countValues(Object.values(await getGrants('q')))).toEqual({
      cn1: 4,
      cn2: 4,
      cn3: 4,
      cn4: 4,
      cn5: 4,
      cn6: 4,
    });
  });

  test('the reason for waiting names the devices, and not the memory of other hosts', async () => {
    await berth.syncTrees('g1..4{MEMORY_MB:9000} > gpu1..8{PGPU:1}; cn1..50{MEMORY_MB:100}');
    await berth.mutateOrThrow('claim', {
      claims: [1, 2, 3, 4].map((n) => buildClaim(`vm${n}`, { [`g${n}-gpu1`]: 'PGPU:1' })),
    });
    const groups = [
      { resources: parseAmounts('MEMORY_MB:8000') },
      { name: 'gpu', count: 8, resources: parseAmounts('PGPU:1') },
    ];
    await enqueue([buildItem('q', 'big', NODE, { request: { groups } })]);
    expect(await getBlocker('big')).toEqual({
      kind: 'CAPACITY',
      message: expect.stringMatching(/4 hosts fail on group "gpu".*only by fragmentation/),
    });
  });

  test.each([
    ['two hosts have enough between them', 'a{VCPU:8}; b{VCPU:8}', formatVcpuQuery(6), true],
    ['two devices of a host have enough between them', 'cn > a{VCPU:8}, b{VCPU:8}', formatVcpuQuery(6), true],
    ['the total is too little', 'a{VCPU:8}; b{VCPU:8}', formatVcpuQuery(7), false],
    [
      'the rest is on a host without the trait',
      'a{VCPU:8} +CUSTOM_X; b{VCPU:8}',
      `${formatVcpuQuery(6)}&required=CUSTOM_X`,
      false,
    ],
    [
      'the rest is on a device without the trait',
      'cn > a{VCPU:8} +CUSTOM_X, b{VCPU:8}',
      'resources1=VCPU:6&required1=CUSTOM_X',
      false,
    ],
  ])('the reason for waiting tells whether it is fragmentation, if %s', async (_, trees, query, expected) => {
    await berth.syncTrees(trees);
    await berth.mutateOrThrow('claim', { claims: ['a', 'b'].map((name) => buildClaim(name, { [name]: 'VCPU:5' })) });
    await enqueue([buildItem('q', 'big', query)]);
    const { kind, message } = await getBlocker('big');
    expect([kind, message.includes('only by fragmentation')]).toEqual(['CAPACITY', expected]);
  });
});

describe('a set-aside', () => {
  test.each([
    ['separate hosts', 'x{PGPU:1} +CUSTOM_X; y{PGPU:1} +CUSTOM_Y; z{PGPU:4} +CUSTOM_Z'],
    ['one host', 'cn > x{PGPU:1} +CUSTOM_X, y{PGPU:1} +CUSTOM_Y, z{PGPU:4} +CUSTOM_Z'],
  ])('is made for an item behind heads that wait for other devices, on %s', async (_, trees) => {
    await berth.syncTrees(trees);
    const formatGpuQuery = (model: string, count = 1) => `resources1=PGPU:${count}&required1=CUSTOM_${model}`;
    await enqueue([
      buildItem('busy', 'x', formatGpuQuery('X')),
      buildItem('busy', 'y', formatGpuQuery('Y')),
      ...buildItems('busy', 4, formatGpuQuery('Z')),
    ]);
    await enqueue([
      buildItem('q', 'first', formatGpuQuery('X')),
      buildItem('q', 'second', formatGpuQuery('Y')),
      buildItem('q', 'third', formatGpuQuery('Z', 4)),
      ...buildItems('q', 20, formatGpuQuery('Z')),
    ]);
    for (const number of [1, 2, 3, 4]) await release(`busy-${number}`);
    expect(Object.keys(await getGrants('q'))).toEqual(['third']);
  });

  test.each([
    ['of its own queue', 'q', 16],
    ['of another queue', 'small', 16],
    ['and more wait', 'small', 30],
  ])('binds schedule, claim, batches and candidates while small grants leave: %s', async (_, queue, count) => {
    await berth.syncTrees('cn{VCPU:16}');
    const grantedIds = await enqueue(buildItems(queue, count));
    await enqueue([buildItem('q', 'big', formatVcpuQuery(16))]);
    await release(...grantedIds.slice(0, 3));
    expect(await sendSchedule('direct', NODE)).toBe('NO_VALID_HOST');
    expect((await berth.mutate('claim', { claims: [buildClaim('direct', { cn: 'VCPU:1' })] })).errors).toMatchObject([
      { code: 'CAPACITY_EXCEEDED', message: expect.stringContaining('set aside') },
    ]);
    const batch = await berth.mutate(
      'scheduleBatch',
      { items: [{ consumer: buildConsumer('direct'), request: { query: NODE } }] },
      'placements { consumerId }',
    );
    expect(batch.placements ?? []).toEqual([]);
    expect((await berth.rest('GET', `/allocation_candidates?${NODE}`)).body.allocation_requests).toEqual([]);
    await release(...grantedIds.slice(3));
    expect(await getGrants('q')).toEqual({ big: 'cn' });
  });
});

describe('priority', () => {
  const buildOwnItem = (projectId: string, id: string, priority = 0) =>
    buildItem('q', id, NODE, { consumer: buildConsumer(id, { projectId }), priority });

  test("of a tenant orders only its own items, up to the queue's maxTenantPriority", async () => {
    await berth.mutateOrThrow('setQueue', { name: 'q' });
    const [a, b] = [await berth.createToken('member', 'a'), await berth.createToken('member', 'b')];
    await enqueue([buildOwnItem('b', 'b1')], b);
    await enqueue([buildOwnItem('a', 'a1'), buildOwnItem('a', 'a2', 1_000_000)], a);
    await enqueue([buildOwnItem('b', 'b2')], b);
    expect(await getWaitingIds('q')).toEqual(['b1', 'a2', 'a1', 'b2']);
    await berth.mutateOrThrow('setQueue', { name: 'q', maxTenantPriority: 5 });
    await enqueue([buildOwnItem('a', 'a3', 1_000_000)], a);
    await enqueue([buildOwnItem('b', 'operator', 6)]);
    const expectedIds = ['operator', 'a3', 'b1', 'a2', 'a1', 'b2'];
    const pagedIds = [];
    for (let after = ''; pagedIds.length < expectedIds.length;) {
      const { items } = await getQueue('q', `items(first: 1${after}) { nodes { consumerId } pageInfo { endCursor } }`);
      pagedIds.push(items.nodes[0].consumerId);
      after = `, after: "${items.pageInfo.endCursor}"`;
    }
    expect(pagedIds).toEqual(expectedIds);
    await berth.syncTrees('cn{VCPU:1}');
    for (const id of expectedIds) {
      expect(Object.keys(await getGrants('q'))).toEqual([id]);
      await release(id);
    }
  });

  test('can be changed, for a whole gang, without losing the arrival order', async () => {
    await enqueue([buildItem('q', 'a'), ...buildItems('q', 2, NODE, { gang: 'g' }), buildItem('q', 'b')]);
    const setPriority = (priority: number) =>
      berth.mutateOrThrow('updateQueueItems', { consumerIds: ['q-2', 'none'], priority }, 'updatedIds');
    expect((await setPriority(1)).updatedIds).toEqual(['q-1', 'q-2']);
    expect(await getWaitingIds('q')).toEqual(['q-1', 'q-2', 'a', 'b']);
    await setPriority(0);
    expect(await getWaitingIds('q')).toEqual(['a', 'q-1', 'q-2', 'b']);
  });
});

test('enqueue returns every grant, also when granting takes several commits', async () => {
  await berth.syncTrees('cn1..4{VCPU:300}');
  const items = buildItems('q', 1000);
  expect(items.length * 25).toBeGreaterThan(LIMITS.queueEffort);
  expect(await enqueue(items)).toEqual(items.map(({ consumer }) => consumer.id));
});

describe('backfill', () => {
  test('lends a set-aside to items and requests that end in time, and estimates start times', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    await enqueue([buildItem('q', 'running', formatVcpuQuery(4), { maxRunSeconds: 100 })]);
    await enqueue([
      buildItem('q', 'head', formatVcpuQuery(8), { maxRunSeconds: 50, priority: 2 }),
      buildItem('q', 'next', formatVcpuQuery(8), { maxRunSeconds: 50, priority: 1 }),
    ]);
    const behind = [101, null, 100].map((maxRunSeconds) =>
      buildItem('q', `for-${maxRunSeconds}`, NODE, { maxRunSeconds }),
    );
    expect(await enqueue(behind)).toEqual(['for-100']);
    expect((await getBlocker('for-101')).kind).toBe('SET_ASIDE');
    expect([
      await sendSchedule('long', NODE, { maxRunSeconds: 101 }),
      await sendSchedule('short', NODE, { maxRunSeconds: 99 }),
    ]).toEqual(['NO_VALID_HOST', undefined]);
    expect(await Promise.all(['head', 'next', 'for-101'].map(getEstimate))).toEqual(
      [100, 150, 200].map(formatTimeAfter),
    );

    now += 101_000;
    expect(await listConsumerIds('overdue: true')).toEqual(['for-100', 'running', 'short']);
    await release('running', 'short');
    expect(await getEstimate('head')).toBeNull();
    await release('for-100');
    expect((await berth.queryData('{ consumer(id: "head") { runDeadline isOverdue } }')).consumer).toEqual({
      runDeadline: formatTimeAfter(50),
      isOverdue: false,
    });
  });

  test('estimates a start in a gap before a reservation', async () => {
    await berth.syncTrees('cn{VCPU:4}');
    const limits = [
      [2, 40],
      [1, 80],
      [1, 560],
    ];
    await enqueue(
      limits.map(([amount, maxRunSeconds]) =>
        buildItem('q', `for-${maxRunSeconds}`, formatVcpuQuery(amount!), { maxRunSeconds }),
      ),
    );
    await enqueue([buildItem('q', 'reserved', formatVcpuQuery(3), { startAt: formatTimeAfter(120) })]);
    await enqueue([buildItem('q', 'gap', formatVcpuQuery(2), { maxRunSeconds: 50 })]);
    expect(await getEstimate('gap')).toBe(formatTimeAfter(40));
  });

  test('lends nothing if the start of the set-aside is unknown', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    await enqueue([buildItem('q', 'running', formatVcpuQuery(4)), buildItem('q', 'head', formatVcpuQuery(8))]);
    expect(await enqueue([buildItem('q', 'short', NODE, { maxRunSeconds: 1 })])).toEqual([]);
    expect(await getEstimate('head')).toBeNull();
  });

  test('orders short items first, but never past an item without maxRunSeconds', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await sendSchedule('running', NODE);
    const limits = { long: 36_000, short: 60, unlimited: null, longer: 72_000, shorter: 30 };
    await enqueue(
      Object.entries(limits).map(([id, maxRunSeconds]) =>
        buildItem('q', id, NODE, { maxRunSeconds, consumer: buildConsumer(id, { userId: 'new' }) }),
      ),
    );
    expect(await getWaitingIds('q')).toEqual(['short', 'long', 'unlimited', 'shorter', 'longer']);
  });
});

describe('a reservation', () => {
  const enqueueReservation = (id: string, amount: number, startSeconds: number, maxRunSeconds: number | null = 60) =>
    getErrorCode('enqueue', {
      items: [buildItem('q', id, formatVcpuQuery(amount), { startAt: formatTimeAfter(startSeconds), maxRunSeconds })],
    });

  test('is never promised twice, is lent until its start, and is granted then', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    expect([
      await enqueueReservation('first', 8, 100),
      await enqueueReservation('overlap', 1, 159),
      await enqueueReservation('second', 8, 160),
    ]).toEqual([undefined, 'NO_VALID_HOST', undefined]);
    expect([
      await sendSchedule('unlimited', NODE),
      await sendSchedule('short', formatVcpuQuery(8), { maxRunSeconds: 100 }),
    ]).toEqual(['NO_VALID_HOST', undefined]);
    const extension = { consumer: buildConsumer('short', { generation: 1 }), maxRunSeconds: 101 };
    expect(await getErrorCode('schedule', extension)).toBe('NO_VALID_HOST');
    await release('short');
    expect([(await getBlocker('first')).kind, await getEstimate('first')]).toEqual(['START_AT', formatTimeAfter(100)]);
    now += 100_200;
    await expect.poll(() => getGrants('q')).toEqual({ first: 'cn' });
    now += 60_000;
    await release('first');
    expect(await getGrants('q')).toEqual({ second: 'cn' });
  });

  test('is refused if a consumer without a deadline is in the way', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    await sendSchedule('unlimited', NODE);
    expect(await enqueueReservation('r', 8, 1000)).toBe('NO_VALID_HOST');
    expect(await getQueue('q', 'name')).toBeNull();
  });

  test('counts against the quota during its period', async () => {
    await berth.syncTrees('cn{VCPU:100}');
    await berth.mutateOrThrow('setQuota', { projectId: 'project', maximum: { resources: parseAmounts('VCPU:8') } });
    expect([
      await enqueueReservation('first', 6, 100),
      await enqueueReservation('overlap', 3, 130),
      await enqueueReservation('later', 6, 160),
    ]).toEqual([undefined, 'QUOTA_EXCEEDED', undefined]);
    expect([
      await sendSchedule('unlimited', formatVcpuQuery(3)),
      await sendSchedule('short', formatVcpuQuery(3), { maxRunSeconds: 100 }),
    ]).toEqual(['QUOTA_EXCEEDED', undefined]);
  });

  test('moves off a cordoned host, and its owner is told if it cannot', async () => {
    await berth.syncTrees('a{VCPU:8}; b{VCPU:8}');
    const cursor = await getCursor();
    await enqueueReservation('r', 8, 100);
    const setCordon = (name: string, cordonReason: string | null) =>
      berth.mutateOrThrow('updateResourceProvider', { id: getProviderId(name), cordonReason });
    await setCordon('a', 'repair');
    expect((await getQueue('q', 'setAside { allocations { provider { name } } }')).setAside).toEqual([
      { allocations: [{ provider: { name: 'b' } }] },
    ]);
    await berth.mutateOrThrow('deleteResourceProvider', { id: getProviderId('b') });
    expect((await getBlocker('r')).kind).toBe('RESERVATION_LOST');
    await setCordon('a', null);
    expect(await readEvents(cursor, 4)).toEqual([
      'CONFIGURED null',
      'ENQUEUED r',
      'RESERVATION_LOST r',
      'RESERVATION_RESTORED r',
    ]);
  });
});

describe('pre-emption', () => {
  const buildVictim = (queue: string, id: string, amount: number, fields: object = {}) =>
    buildItem(queue, id, formatVcpuQuery(amount), { consumer: buildConsumer(id, { preemptible: true }), ...fields });
  const getVictimIds = () => listConsumerIds('evicting: true');

  test('gives notice, keeps the capacity from the victim, and releases nothing itself', async () => {
    await berth.syncTrees('cn{VCPU:4}');
    await berth.mutateOrThrow('setQueue', { name: 'q', gracePeriodSeconds: 5 });
    await enqueue([buildVictim('q', 'a', 2), buildVictim('q', 'b', 2)]);
    const cursor = await getCursor();
    await enqueue([buildItem('q', 'urgent', formatVcpuQuery(4), { priority: 1 })]);
    expect(
      (await berth.queryData('{ consumer(id: "a") { generation eviction { preemptorId deadline } } }')).consumer,
    ).toEqual({
      generation: 1,
      eviction: { preemptorId: 'urgent', deadline: formatTimeAfter(5) },
    });
    expect([(await getBlocker('urgent')).kind, await getEstimate('urgent')]).toEqual([
      'PREEMPTION',
      formatTimeAfter(5),
    ]);
    expect((await readEvents(cursor, 3)).sort()).toEqual(['ENQUEUED urgent', 'EVICTING a', 'EVICTING b']);
    now += 60_000;
    await release('a');
    expect(await enqueue([buildVictim('other', 'a', 2, { maxRunSeconds: 1 })])).toEqual([]);
    expect(await getVictimIds()).toEqual(['b']);
    await release('b');
    expect(await getGrants('q')).toEqual({ urgent: 'cn' });
  });

  test.each([
    ['cancelled', () => berth.mutateOrThrow('cancelQueueItems', { consumerIds: ['urgent'] })],
    ['placed elsewhere', () => berth.syncTrees('other{VCPU:1}')],
    ['demoted', () => berth.mutateOrThrow('updateQueueItems', { consumerIds: ['urgent'], priority: 0 })],
  ])('is withdrawn when the item is %s', async (_, change) => {
    await berth.syncTrees('cn{VCPU:1}');
    await enqueue([buildVictim('q', 'victim', 1)]);
    await enqueue([buildItem('q', 'urgent', NODE, { priority: 1 })]);
    expect(await getVictimIds()).toEqual(['victim']);
    await change();
    expect(await getVictimIds()).toEqual([]);
  });

  test('takes one whole gang, also of two that were granted at the same instant', async () => {
    await berth.syncTrees('cn{VCPU:4}');
    for (const gang of ['a', 'b'])
      await enqueue([1, 2].map((number) => buildVictim('q', `${gang}${number}`, 1, { gang })));
    await enqueue([buildItem('q', 'urgent', NODE, { priority: 1 })]);
    expect([
      ['a1', 'a2'],
      ['b1', 'b2'],
    ]).toContainEqual(await getVictimIds());
  });

  test('waits for minRunSeconds', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await berth.mutateOrThrow('setQueue', { name: 'q', minRunSeconds: 60 });
    await enqueue([buildVictim('q', 'victim', 1)]);
    now += 59_000;
    await enqueue([buildItem('q', 'urgent', NODE, { priority: 1 })]);
    expect(await getVictimIds()).toEqual([]);
    now += 1000;
    await expect.poll(getVictimIds).toEqual(['victim']);
  });

  test("takes back a queue's minimum and no more, and not from another minimum", async () => {
    await berth.syncTrees('cn{VCPU:6}');
    await berth.mutateOrThrow('setQueue', { name: 'entitled', minimum: { consumers: 3 } });
    await berth.mutateOrThrow('setQueue', { name: 'protected', minimum: { consumers: 2 } });
    await enqueue([1, 2, 3, 4].map((number) => buildVictim('borrower', `borrower-${number}`, 1)));
    now += 1000;
    await enqueue([1, 2].map((number) => buildVictim('protected', `protected-${number}`, 1)));
    await enqueue(buildItems('entitled', 6));
    await release(...(await getVictimIds()));
    expect(await getGrantedCounts('entitled', 'protected', 'borrower')).toEqual([3, 2, 1]);
    expect(await getVictimIds()).toEqual([]);
  });

  test("is not open to a tenant against another project's grants", async () => {
    await berth.syncTrees('cn{VCPU:2}');
    await enqueue([
      buildVictim('q', 'theirs', 1),
      buildItem('q', 'own', NODE, { consumer: buildConsumer('own', { projectId: 'a', preemptible: true }) }),
    ]);
    const items = ['first', 'second'].map((id) =>
      buildItem('q', id, NODE, { consumer: buildConsumer(id, { projectId: 'a' }), priority: 1_000_000 }),
    );
    await enqueue(items, await berth.createToken('member', 'a'));
    expect(await getVictimIds()).toEqual(['own']);
  });
});

describe('a parent', () => {
  async function createDepartments(physics: object = {}) {
    await berth.syncTrees('cn{VCPU:12}');
    await berth.mutateOrThrow('setQueue', { name: 'physics', ...physics });
    await berth.mutateOrThrow('setQueue', { name: 'biology' });
    for (const name of ['p1', 'p2', 'p3']) await berth.mutateOrThrow('setQueue', { name, parent: 'physics' });
    await berth.mutateOrThrow('setQueue', { name: 'b1', parent: 'biology' });
    await enqueue(['p1', 'p2', 'p3', 'b1'].flatMap((name) => buildItems(name, 12)));
  }

  test.each([
    [{}, [2, 2, 2, 6]],
    [{ weight: 3 }, [3, 3, 3, 3]],
    [{ maximum: { consumers: 3 } }, [1, 1, 1, 9]],
    [{ minimum: { consumers: 9 } }, [3, 3, 3, 3]],
  ])('with %j shares among departments before teams', async (physics, expected) => {
    await createDepartments(physics);
    expect(await getGrantedCounts('p1', 'p2', 'p3', 'b1')).toEqual(expected);
  });

  test('shows its subtree, and can be neither deleted nor part of a cycle', async () => {
    await createDepartments();
    expect(await getQueue('physics', 'share entitlement held { consumers }')).toEqual({
      share: 0.5,
      entitlement: 0.5,
      held: { consumers: 6 },
    });
    expect(await getQueue('p1', 'parent entitlement')).toEqual({ parent: 'physics', entitlement: 0.5 / 3 });
    expect(await getErrorCode('setQueue', { name: 'physics', parent: 'p1' })).toBe('INVALID');
    expect(await getErrorCode('setQueue', { name: 'physics', parent: 'none' })).toBe('NOT_FOUND');
    expect(await getErrorCode('deleteQueue', { name: 'physics' })).toBe('IN_USE');
  });
});
