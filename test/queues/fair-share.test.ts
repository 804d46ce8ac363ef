import { describe, expect, test } from 'vitest';
import { SeededRandom } from '../search/random.ts';
import { buildClaim, parseAmounts, useBerth } from '../support/berth.ts';
import { buildItem, buildItems, countValues, createQueueClient, NODE, shuffle } from './support.ts';

const berth = useBerth();
const { enqueue, release, getGrants, getGrantedCounts, getQueue, getWaitingIds, getBlocker } = createQueueClient(berth);

const ORDERS: Record<string, (given: object[]) => object[]> = {
  'as listed': (given) => given,
  reversed: (given) => given.toReversed(),
  shuffled: (given) => shuffle(given, new SeededRandom(1)),
};

describe.each(Object.entries(ORDERS))('two clouds of 10 nodes, items %s', (_, arrange) => {
  const syncTwoClouds = () => berth.syncTrees('cloud1{VCPU:10} +CUSTOM_FEDORA; cloud2{VCPU:10}');

  test.each([10, 50])('%i each get 10 and 10, five on each cloud', async (asked) => {
    await syncTwoClouds();
    await enqueue(arrange([...buildItems('fedora', asked), ...buildItems('ubuntu', asked)]));
    for (const name of ['fedora', 'ubuntu'])
      expect(countValues(Object.values(await getGrants(name)))).toEqual({ cloud1: 5, cloud2: 5 });
  });

  test.each([20, 29, 30, 5000])('1 against %i gets 1 and 19', async (asked) => {
    await syncTwoClouds();
    expect(await enqueue(arrange([...buildItems('fedora', 1), ...buildItems('ubuntu', asked)]))).toHaveLength(20);
    expect(await getGrantedCounts('fedora', 'ubuntu')).toEqual([1, 19]);
    expect(await getQueue('ubuntu', 'waitingCount')).toEqual({ waitingCount: asked - 19 });
  });

  test('a new queue gets the next node that is released', async () => {
    await syncTwoClouds();
    const [held] = await enqueue(arrange(buildItems('ubuntu', 120)));
    expect(await enqueue(buildItems('fedora', 1))).toEqual([]);
    await release(held!);
    expect(await getGrantedCounts('fedora', 'ubuntu')).toEqual([1, 19]);
  });

  test('ubuntu avoids the only cloud that fedora can use', async () => {
    await syncTwoClouds();
    await enqueue(
      arrange([...buildItems('fedora', 10, `${NODE}&required=CUSTOM_FEDORA`), ...buildItems('ubuntu', 10)]),
    );
    expect(countValues(Object.values(await getGrants('fedora')))).toEqual({ cloud1: 10 });
    expect(countValues(Object.values(await getGrants('ubuntu')))).toEqual({ cloud2: 10 });
  });
});

describe('shares', () => {
  test('follow the dominant resource', async () => {
    // The example of Ghodsi et al., "Dominant Resource Fairness" (2011).
    await berth.syncTrees('cn{VCPU:9,MEMORY_MB:18}');
    await enqueue([
      ...buildItems('a', 9, 'resources=VCPU:1,MEMORY_MB:4'),
      ...buildItems('b', 9, 'resources=VCPU:3,MEMORY_MB:1'),
    ]);
    expect(await getGrantedCounts('a', 'b')).toEqual([3, 2]);
    expect(await getQueue('a', 'share entitlement')).toEqual({ share: 2 / 3, entitlement: 0.5 });
  });

  test('are not distorted by capacity that the requests cannot use', async () => {
    await berth.syncTrees('arm{VCPU:9,MEMORY_MB:18} +CUSTOM_ARM; x86{VCPU:9,MEMORY_MB:10000}');
    const onArm = (resources: string) => `resources=${resources}&required=CUSTOM_ARM`;
    await enqueue([
      ...buildItems('a', 9, onArm('VCPU:1,MEMORY_MB:4')),
      ...buildItems('b', 9, onArm('VCPU:3,MEMORY_MB:1')),
    ]);
    expect(await getGrantedCounts('a', 'b')).toEqual([3, 2]);
  });

  test('follow weights, after minimums and up to maxima', async () => {
    await berth.syncTrees('cn1..4{VCPU:6}');
    await berth.mutateOrThrow('setQueue', { name: 'heavy', weight: 3 });
    await berth.mutateOrThrow('setQueue', {
      name: 'sure',
      weight: 0.01,
      minimum: { resources: parseAmounts('VCPU:6') },
    });
    await berth.mutateOrThrow('setQueue', { name: 'capped', weight: 100, maximum: { consumers: 2 } });
    await enqueue(['heavy', 'light', 'sure', 'capped'].flatMap((name) => buildItems(name, 30)));
    expect(await getGrantedCounts('heavy', 'light', 'sure', 'capped')).toEqual([12, 4, 6, 2]);
    expect(await getBlocker('capped-3')).toEqual({
      kind: 'MAXIMUM',
      message: "The queue's maximum is 2 consumers, and too little of that is left.",
    });
  });

  test('an unused minimum is lent, and is reclaimed release by release', async () => {
    await berth.syncTrees('cn{VCPU:4}');
    await berth.mutateOrThrow('setQueue', { name: 'sure', minimum: { consumers: 3 } });
    expect(await enqueue(buildItems('other', 20))).toHaveLength(4);
    await enqueue(buildItems('sure', 5));
    expect(await getQueue('sure', 'belowMinimum')).toEqual({ belowMinimum: true });
    for (const id of ['other-1', 'other-2', 'other-3', 'other-4']) await release(id);
    expect(await getGrantedCounts('sure', 'other')).toEqual([3, 1]);
  });

  test('a provider over capacity counts as having none free, and does not reduce that of the others', async () => {
    await berth.syncTrees('full{VCPU:8}; free{VCPU:3}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { full: 'VCPU:8' })] });
    await berth.syncTrees('full{VCPU:2}');
    await enqueue(buildItems('q', 9));
    expect(countValues(Object.values(await getGrants('q')))).toEqual({ free: 3 });
  });
});

describe('large items', () => {
  test('are not starved: freed capacity is set aside, and nothing else', async () => {
    await berth.syncTrees('cn{VCPU:6}');
    await enqueue(buildItems('small', 30));
    await enqueue([buildItem('large', 'big', 'resources=VCPU:3')]);
    await release('small-1');
    await release('small-2');
    expect(await getGrantedCounts('small', 'large')).toEqual([4, 0]);
    const selection = 'setAside { consumerId allocations { provider { name } resources { resourceClass amount } } }';
    expect((await getQueue('large', selection)).setAside).toEqual([
      { consumerId: 'big', allocations: [{ provider: { name: 'cn' }, resources: parseAmounts('VCPU:3') }] },
    ]);
    expect((await getBlocker('small-7')).kind).toBe('SET_ASIDE');
    expect((await getBlocker('big')).kind).toBe('CAPACITY');

    await release('small-3', 'small-4');
    expect(await getGrantedCounts('small', 'large')).toEqual([3, 1]);
    expect((await getQueue('large', selection)).setAside).toEqual([]);
  });

  test('do not block a later item from freed capacity that only it can use', async () => {
    await berth.syncTrees('cpu{VCPU:1}; disk{DISK_GB:1}');
    await berth.mutateOrThrow('claim', {
      claims: [buildClaim('a', { cpu: 'VCPU:1' }), buildClaim('b', { disk: 'DISK_GB:1' })],
    });
    await enqueue([buildItem('q', 'lead', 'resources=VCPU:1'), buildItem('q', 'behind', 'resources=DISK_GB:1')]);
    await release('b');
    expect(await getGrants('q')).toEqual({ behind: 'disk' });
  });

  test('release their set-aside when they are cancelled', async () => {
    await berth.syncTrees('cn{VCPU:4}');
    await enqueue(buildItems('small', 9));
    await enqueue([buildItem('large', 'big', 'resources=VCPU:4')]);
    await release('small-1', 'small-2');
    await berth.mutateOrThrow('cancelQueueItems', { consumerIds: ['big'] });
    expect(await getGrantedCounts('small')).toEqual([4]);
  });

  test('wait on a host that grants fill, rather than beside a direct claim', async () => {
    await berth.syncTrees('a{VCPU:3}; b{VCPU:3}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('pet', { a: 'VCPU:1' })] });
    await enqueue(buildItems('small', 30));
    await enqueue([buildItem('large', 'big', 'resources=VCPU:3')]);
    const held = Object.entries(await getGrants('small')).sort(([, x], [, y]) => x.localeCompare(y));
    for (const [id] of held) await release(id);
    expect(await getGrants('large')).toEqual({ big: 'b' });
  });

  test('block no other queue while their own queue occupies the capacity', async () => {
    await berth.syncTrees('cn{VCPU:4}');
    await enqueue([buildItem('large', 'pet'), ...buildItems('small', 9)]);
    await enqueue([buildItem('large', 'big', 'resources=VCPU:4')]);
    await release('small-1');
    expect(await getGrantedCounts('small')).toEqual([3]);

    for (const id of ['pet', 'small-2', 'small-3', 'small-4']) await release(id);
    expect(await getGrants('large')).toEqual({ big: 'cn' });
  });

  test("are not starved of their queue's maximum", async () => {
    await berth.syncTrees('cn{VCPU:100}');
    await berth.mutateOrThrow('setQueue', { name: 'q', maximum: { resources: parseAmounts('VCPU:3') } });
    await enqueue([
      buildItem('q', 'one'),
      buildItem('q', 'two'),
      buildItem('q', 'big', 'resources=VCPU:3'),
      ...buildItems('q', 5),
    ]);
    await release('one');
    expect((await getBlocker('q-1')).message).toMatch(/kept for an item ahead/);
    await release('two');
    expect(Object.keys(await getGrants('q'))).toEqual(['big']);
  });

  test('that can never fit block nothing', async () => {
    await berth.syncTrees('cn1..2{VCPU:2}');
    const gang = buildItems('gang', 8, NODE, { gang: 'g' });
    expect(await enqueue([buildItem('q', 'huge', 'resources=VCPU:3'), ...gang, ...buildItems('q', 4)])).toHaveLength(4);
    expect((await getBlocker('huge')).kind).toBe('NEVER_FITS');
    expect((await getBlocker('gang-1')).kind).toBe('NEVER_FITS');
    await berth.syncTrees('cn3{VCPU:3}');
    expect(await getWaitingIds('q')).toEqual([]);
  });
});

describe('gangs', () => {
  test('are granted whole, out of slots that are freed one by one', async () => {
    await berth.syncTrees('cn1..4{VCPU:1}');
    await enqueue(buildItems('small', 20));
    await enqueue(buildItems('mpi', 3, NODE, { gang: 'job' }));
    const seen = [];
    for (const id of ['small-4', 'small-1', 'small-2']) {
      await release(id);
      seen.push(await getGrantedCounts('mpi', 'small'));
    }
    expect(seen).toEqual([
      [0, 3],
      [0, 2],
      [3, 1],
    ]);
  });

  test('are packed tightly where spreading would not fit them', async () => {
    await berth.syncTrees('cn1..2{VCPU:6}');
    const gang = [2, 3, 2, 3, 2].map((size, index) =>
      buildItem('q', `m${index}`, `resources=VCPU:${size}`, { gang: 'g' }),
    );
    expect(await enqueue(gang)).toHaveLength(5);
  });

  test.each([
    ['ANTI_AFFINITY', { a: 1, b: 1, c: 1 }],
    ['AFFINITY', { c: 3 }],
  ])('keep the rule of a server group: %s', async (policy, expected) => {
    await berth.syncTrees('a{VCPU:2}; b{VCPU:2}; c{VCPU:9}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { c: 'VCPU:6' })] });
    await berth.mutateOrThrow('setServerGroup', { name: 'group', projectId: 'project', policy });
    await enqueue(buildItems('q', 3, NODE, { gang: 'g', hints: { serverGroup: 'group' } }));
    expect(countValues(Object.values(await getGrants('q')))).toEqual(expected);
  });
});

describe('the choice of host', () => {
  test("is a policy's, if one names weighers", async () => {
    await berth.syncTrees('cn1..3{VCPU:4}');
    await berth.mutateOrThrow('setPolicy', { name: 'pack', weighers: [{ name: 'stack' }] });
    await enqueue(buildItems('q', 4));
    expect(countValues(Object.values(await getGrants('q')))).toEqual({ cn1: 4 });
  });

  test('counts a sharing provider, also when only that one frees capacity', async () => {
    await berth.syncTrees('cn1..2{VCPU:8} @A; pool{DISK_GB:20} @A shares');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('volume', { pool: 'DISK_GB:10' })] });
    expect(await enqueue(buildItems('q', 3, 'resources=VCPU:1,DISK_GB:10'))).toEqual(['q-1']);
    await release('volume');
    expect(await getGrants('q')).toEqual({ 'q-1': 'cn1', 'q-2': 'cn2' });
  });
});
