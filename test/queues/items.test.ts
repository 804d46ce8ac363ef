import { describe, expect, test } from 'vitest';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';
import { buildItem, buildItems, countValues, createQueueClient, NODE } from './support.ts';

let now = Date.UTC(2030, 0, 1);
const berth = useBerth({ store: { now: () => now } });
const { enqueue, release, getGrants, getGrantedCounts, getQueue, getWaitingIds, getBlocker } = createQueueClient(berth);

async function getError(name: string, input: object, token?: string) {
  const [{ code, field }] = (await berth.mutate(name, input, '', token)).errors;
  return `${code} ${field.slice(1).join('.')}`;
}

describe('waiting items', () => {
  test('go by priority, then by arrival, and show their position and what blocks them', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await enqueue([
      buildItem('q', 'z'),
      buildItem('q', 'y'),
      buildItem('q', 'low', NODE, { priority: -1 }),
      buildItem('q', 'x'),
    ]);
    now += 30_000;
    const urgent = { items: [buildItem('q', 'urgent', NODE, { priority: 5 })] };
    const payload = await berth.mutateOrThrow('enqueue', urgent, 'waiting { position blockedBy { kind message } }');
    expect(payload.waiting).toEqual([
      { position: 1, blockedBy: { kind: 'CAPACITY', message: expect.stringContaining('VCPU') } },
    ]);
    const shown = await getQueue('q', 'longestWaitSeconds items { nodes { consumerId position } }');
    expect(shown.longestWaitSeconds).toBe(30);
    expect(shown.items.nodes).toEqual(
      ['urgent', 'y', 'x', 'low'].map((consumerId, at) => ({ consumerId, position: at + 1 })),
    );

    for (const [held, next] of [
      ['z', 'urgent'],
      ['urgent', 'y'],
      ['y', 'x'],
      ['x', 'low'],
    ]) {
      await release(held!);
      expect(Object.keys(await getGrants('q'))).toEqual([next]);
    }
  });

  test('are paged, also through a gang', async () => {
    await enqueue([buildItem('q', 'a'), ...buildItems('q', 3, NODE, { gang: 'g' }), buildItem('q', 'b')]);
    const selection = '{ nodes { consumerId } pageInfo { endCursor hasNextPage } }';
    const first = (await getQueue('q', `items(first: 3) ${selection}`)).items;
    const second = (await getQueue('q', `items(first: 3, after: "${first.pageInfo.endCursor}") ${selection}`)).items;
    expect([...first.nodes, ...second.nodes].map(({ consumerId }) => consumerId)).toEqual([
      'a',
      'q-1',
      'q-2',
      'q-3',
      'b',
    ]);
    expect(second.pageInfo.hasNextPage).toBe(false);
  });

  test('pass an item that waits for something else', async () => {
    await berth.syncTrees('gpu{PGPU:1}; cpu{VCPU:1}');
    expect(await enqueue([...buildItems('q', 2, 'resources=PGPU:1'), buildItem('q', 'plain')])).toEqual([
      'q-1',
      'plain',
    ]);
  });

  test('are granted when capacity, a maximum or a policy allows', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await berth.mutateOrThrow('setQueue', { name: 'q', maximum: { consumers: 2 } });
    await berth.mutateOrThrow('setPolicy', { name: 'few', filters: [{ name: 'max-consumers', options: { max: 3 } }] });
    await enqueue(buildItems('q', 5));
    const counts = [];
    for (const step of [
      () => berth.syncTrees('cn{VCPU:8}'),
      () => berth.mutateOrThrow('setQueue', { name: 'q', maximum: null }),
      () => berth.mutateOrThrow('deletePolicy', { name: 'few' }),
    ]) {
      await step();
      counts.push(...(await getGrantedCounts('q')));
    }
    expect(counts).toEqual([2, 3, 5]);
  });

  test('are cancelled with their whole gang', async () => {
    await enqueue([...buildItems('q', 2, NODE, { gang: 'g' }), buildItem('q', 'other')]);
    const { cancelledIds } = await berth.mutateOrThrow(
      'cancelQueueItems',
      { consumerIds: ['q-2', 'q-1', 'none'] },
      'cancelledIds',
    );
    expect(cancelledIds).toEqual(['q-1', 'q-2']);
    expect(await getWaitingIds('q')).toEqual(['other']);
  });

  test('are cancelled by a release', async () => {
    await enqueue(buildItems('q', 2));
    await berth.mutateOrThrow('release', { consumerIds: ['q-1'] });
    expect(await getWaitingIds('q')).toEqual(['q-2']);
  });

  test('expire at their deadline, if they have one, and are never granted after it', async () => {
    await enqueue(
      [10, 20, null].map((maxWaitSeconds) => buildItem('q', `after-${maxWaitSeconds}`, NODE, { maxWaitSeconds })),
    );
    now += 10_000;
    await expect.poll(() => getWaitingIds('q')).toEqual(['after-20', 'after-null']);
    now += 10_000;
    await berth.syncTrees('cn{VCPU:8}');
    expect(Object.keys(await getGrants('q'))).toEqual(['after-null']);
  });

  test.each([
    ['trait', { request: { query: `${NODE}&required=!CUSTOM_OLD` } }, 'deleteTrait', { name: 'CUSTOM_OLD' }],
    ['server group', { hints: { serverGroup: 'old' } }, 'deleteServerGroup', { name: 'old', projectId: 'project' }],
    ['host', { hints: { host: 'old' } }, 'deleteResourceProvider', { id: getProviderId('old') }],
  ])('whose %s is gone block only themselves, and say so', async (_, fields, mutation, input) => {
    await berth.syncTrees('cn{VCPU:1}; old');
    await berth.mutateOrThrow('createTrait', { name: 'CUSTOM_OLD' });
    await berth.mutateOrThrow('setServerGroup', { name: 'old', projectId: 'project', policy: 'AFFINITY' });
    await enqueue([buildItem('q', 'first'), buildItem('q', 'broken', NODE, fields), buildItem('q', 'next')]);
    await berth.mutateOrThrow(mutation, input);
    await release('first');
    expect(Object.keys(await getGrants('q'))).toEqual(['next']);
    expect(await getBlocker('broken')).toEqual({ kind: 'INVALID', message: expect.stringMatching(/old/i) });
  });

  test('stay near the consumer that their hints named', async () => {
    await berth.syncTrees('a{VCPU:8}; b{VCPU:1}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('db', { b: 'VCPU:1' })] });
    expect(await enqueue([buildItem('q', 'near', NODE, { hints: { sameHostAs: ['db'] } })])).toEqual([]);
    await release('db');
    expect(await getGrants('q')).toEqual({ near: 'b' });
  });
});

describe('enqueue', () => {
  test.each([
    [buildItem('q', 'fine'), 'INVALID items.1'],
    [buildItem('q', 'waits'), 'IN_USE items.1.consumer.id'],
    [buildItem('q', 'runs'), 'IN_USE items.1.consumer.id'],
    [buildItem('q', 'x', 'resources=CUSTOM_NONE:1'), 'INVALID items.1.request.groups.0.resources'],
    [buildItem('q', 'x', NODE, { hints: { serverGroup: 'none' } }), 'NOT_FOUND items.1.hints.serverGroup'],
    [buildItem('q', 'x', NODE, { maxWaitSeconds: 0 }), 'INVALID items.1.maxWaitSeconds'],
    [buildItem('q\0', 'x'), 'INVALID items.1.queue'],
    [buildItem('q', 'x', NODE, { gang: 'g' }), 'INVALID items.1.queue'],
    [buildItem('new', 'x', NODE, { gang: 'g', priority: 1 }), 'INVALID items.1.priority'],
    [buildItem('theirs', 'x'), 'INVALID items.1.queue'],
  ])('refuses the whole call for %j', async (bad, expected) => {
    await berth.syncTrees('cn{VCPU:1}');
    await berth.mutateOrThrow('setQueue', { name: 'theirs', projectId: 'other' });
    await enqueue([buildItem('q', 'runs'), buildItem('q', 'waits')]);
    expect(await getError('enqueue', { items: [buildItem('new', 'fine', NODE, { gang: 'g' }), bad] })).toBe(expected);
    expect(await getQueue('new', 'name')).toBeNull();
    expect(await getWaitingIds('q')).toEqual(['waits']);
  });

  test('can be retried under an idempotency key', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    const sendEnqueue = () =>
      berth.mutateOrThrow('enqueue', { items: buildItems('q', 2), idempotencyKey: 'once' }, 'granted { consumerId }');
    expect(await sendEnqueue()).toEqual(await sendEnqueue());
    expect(await getWaitingIds('q')).toEqual(['q-2']);
  });

  test('keeps the id of a waiting item from other claims', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await enqueue([buildItem('q', 'waits', 'resources=VCPU:2')]);
    expect(await getError('claim', { claims: [buildClaim('waits', { cn: 'VCPU:1' })] })).toBe(
      'IN_USE claims.0.consumer.id',
    );
  });
});

describe('queues', () => {
  test('keep the settings that an update leaves out', async () => {
    await berth.mutateOrThrow('setQueue', { name: 'q', weight: 2, projectId: 'p', minimum: { consumers: 1 } });
    const selection = 'queue { weight projectId minimum { consumers } }';
    expect((await berth.mutateOrThrow('setQueue', { name: 'q', projectId: null }, selection)).queue).toEqual({
      weight: 2,
      projectId: null,
      minimum: { consumers: 1 },
    });
  });

  test('refuse bad settings, and deletion while in use', async () => {
    await enqueue(buildItems('q', 1));
    const getSetQueueError = (fields: object) => getError('setQueue', { name: 'q', ...fields });
    expect(await getSetQueueError({ weight: 0 })).toBe('INVALID weight');
    expect(await getSetQueueError({ minimum: { consumers: 3 }, maximum: { consumers: 2 } })).toBe('INVALID minimum');
    expect(await getSetQueueError({ maximum: { resources: parseAmounts('CUSTOM_NONE:1') } })).toBe(
      'INVALID maximum.resources',
    );
    expect(await getSetQueueError({ projectId: 'other' })).toBe('IN_USE projectId');
    expect(await getError('deleteQueue', { name: 'q' })).toBe('IN_USE name');
    await berth.mutateOrThrow('cancelQueueItems', { consumerIds: ['q-1'] });
    await berth.mutateOrThrow('deleteQueue', { name: 'q' });
    expect(await getError('deleteQueue', { name: 'q' })).toBe('NOT_FOUND name');
  });
});

describe('a member', () => {
  const buildOwnItem = (name: string, id: string, fields: object = {}) =>
    buildItem(name, id, NODE, { consumer: buildConsumer(id, { projectId: 'mine' }), ...fields });

  test('enqueues only for its project, in queues that exist and are open to it, and pins no host', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    await berth.mutateOrThrow('setQueue', { name: 'open' });
    await berth.mutateOrThrow('setQueue', { name: 'theirs', projectId: 'other' });
    const token = await berth.createToken('member', 'mine');
    const getEnqueueError = (item: object) => getError('enqueue', { items: [item] }, token);
    expect(await getEnqueueError(buildItem('open', 'x'))).toBe('FORBIDDEN items.0.consumer.projectId');
    expect(await getEnqueueError(buildOwnItem('new', 'x'))).toBe('NOT_FOUND items.0.queue');
    expect(await getEnqueueError(buildOwnItem('theirs', 'x'))).toBe('NOT_FOUND items.0.queue');
    expect(await getEnqueueError(buildOwnItem('open', 'x', { hints: { host: 'cn' } }))).toBe(
      'FORBIDDEN items.0.hints.host',
    );
    expect(await enqueue([buildOwnItem('open', 'x')], token)).toEqual(['x']);
    const { errors } = await berth.graphql(
      'mutation { setQueue(input: { name: "open", weight: 9 }) { errors { code } } }',
      {},
      token,
    );
    expect(errors?.[0].extensions.code).toBe('FORBIDDEN');
  });

  test('sees and cancels only its own part of a shared queue', async () => {
    await berth.syncTrees('secret-host{VCPU:1}');
    await berth.mutateOrThrow('setQueue', { name: 'theirs', projectId: 'other' });
    await enqueue([...buildItems('open', 3), buildOwnItem('open', 'own')]);
    const token = await berth.createToken('member', 'mine');
    expect(
      await getQueue(
        'open',
        'waitingCount grantedCount share held { consumers } items { nodes { consumerId position } }',
        token,
      ),
    ).toEqual({
      waitingCount: 1,
      grantedCount: 0,
      share: null,
      held: null,
      items: { nodes: [{ consumerId: 'own', position: 1 }] },
    });
    expect(
      await berth.queryData(
        '{ queues { nodes { name } } queue(name: "theirs") { name } queueItem(consumerId: "open-2") { queue } }',
        {},
        token,
      ),
    ).toEqual({
      queues: { nodes: [{ name: 'open' }] },
      queue: null,
      queueItem: null,
    });
    expect((await getBlocker('own')).message).toContain('secret-host');
    expect((await getBlocker('own', token)).message).not.toContain('secret-host');
    const { cancelledIds } = await berth.mutateOrThrow(
      'cancelQueueItems',
      { consumerIds: ['open-2', 'own'] },
      'cancelledIds',
      token,
    );
    expect(cancelledIds).toEqual(['own']);
  });
});

describe('a gang that no empty fleet could take', () => {
  const gang = (sizes: number[], serverGroup?: string) =>
    sizes.map((size, n) =>
      buildItem('q', `gang-${n}`, `resources=VCPU:${size}`, { gang: 'g', hints: { serverGroup } }),
    );

  async function setUp(policy: string, domain: string) {
    await berth.syncTrees('a1..2{VCPU:12} @east; b1..2{VCPU:12} @west');
    for (const zone of ['east', 'west']) await berth.mutateOrThrow('setAggregate', { id: getProviderId(zone), zone });
    await berth.mutateOrThrow('setServerGroup', { name: 'set', projectId: 'project', policy, domain });
    await berth.mutateOrThrow('setQuota', { projectId: 'project', maximum: { resources: parseAmounts('VCPU:48') } });
  }

  test.each([
    ['in the gaps', [8, 8, 8, 8, 8], 'SOFT_AFFINITY', 'host'],
    ['in one zone', [8, 8, 8], 'AFFINITY', 'zone'],
    ['in one zone, of different sizes', [12, 12, 1], 'AFFINITY', 'zone'],
    ['on a host each', [1, 1, 1, 2, 2], 'ANTI_AFFINITY', 'host'],
  ])('%s keeps none of the quota from those behind', async (_, sizes, policy, domain) => {
    await setUp(policy, domain);
    expect(await enqueue([...gang(sizes, 'set'), ...buildItems('q', 48)])).toHaveLength(48);
    expect((await getBlocker('gang-0')).kind).toBe('NEVER_FITS');
  });

  test('is distinguished from one that needs the last of many hosts', async () => {
    await berth.syncTrees('cn1..300{VCPU:3}');
    await enqueue(gang(Array(301).fill(2)));
    expect((await getBlocker('gang-0')).kind).toBe('NEVER_FITS');
    await berth.syncTrees('last{VCPU:3}');
    // A gang of this size is planned over several commits.
    await expect.poll(() => getGrantedCounts('q'), { timeout: 10_000 }).toEqual([301]);
  });

  test('is granted once its group allows it', async () => {
    await setUp('AFFINITY', 'zone');
    expect(await enqueue(gang([8, 8, 8], 'set'))).toEqual([]);
    await berth.mutateOrThrow('setServerGroup', {
      name: 'set',
      projectId: 'project',
      policy: 'ANTI_AFFINITY',
      domain: 'host',
    });
    expect(await getGrantedCounts('q')).toEqual([3]);
  });
});

test('an item whose only host is cordoned says so, and is granted afterwards', async () => {
  await berth.syncTrees('x86{VCPU:8}; arm{VCPU:8,CUSTOM_ARM:4}');
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('arm'), cordonReason: 'maintenance' });
  await enqueue([buildItem('q', 'job', 'resources=CUSTOM_ARM:1')]);
  expect((await getBlocker('job')).message).toMatch(/ But for being cordoned or disabled, 1 host could take it\.$/);
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('arm'), cordonReason: null });
  expect(await getGrants('q')).toEqual({ job: 'arm' });
});

test('a granted consumer stores sameHostAs and differentHostFrom as they were given', async () => {
  await berth.syncTrees('cn1..2{VCPU:4}');
  await berth.mutateOrThrow('schedule', { consumer: buildConsumer('db'), request: { query: NODE } });
  const hints = [{ sameHostAs: ['db'] }, { differentHostFrom: ['db'] }];
  await enqueue(hints.map((itemHints, index) => buildItem('q', `vm${index}`, NODE, { hints: itemHints })));
  const { consumers } = await berth.queryData(
    '{ consumers(filter: { queue: "q" }) { nodes { hints host { name } } } }',
  );
  expect(consumers.nodes).toEqual([
    { hints: hints[0], host: { name: 'cn1' } },
    { hints: hints[1], host: { name: 'cn2' } },
  ]);
});

test.each([
  ['project', 'urgent'],
  ['other', ''],
])('a tenant sees the id of a pre-emptor of "%s" as "%s"', async (projectId, preemptorId) => {
  await berth.syncTrees('cn{VCPU:1}');
  const id = `victim-of-${projectId}`;
  await enqueue([buildItem('q', id, NODE, { consumer: buildConsumer(id, { preemptible: true }) })]);
  await enqueue([buildItem('q', 'urgent', NODE, { priority: 1, consumer: buildConsumer('urgent', { projectId }) })]);
  const query = `{
    consumer(id: "${id}") { eviction { preemptorId } }
    history(filter: { key: "${id}", kinds: [CONSUMER] }) { nodes { after } }
  }`;
  const readIds = async (token?: string) =>
    Array.from(
      JSON.stringify(await berth.queryData(query, {}, token)).matchAll(/"preemptorId":"(\w*)"/g),
      ([, id]) => id,
    );
  expect(await readIds(await berth.createToken('member', 'project'))).toEqual([preemptorId, preemptorId]);
  expect(await readIds()).toEqual(['urgent', 'urgent']);
});

describe.each([
  ['scheduleBatch', {}, 'placements'],
  ['enqueue', { queue: 'q' }, 'granted'],
  ['enqueue', { queue: 'q', gang: 'g' }, 'granted'],
])('with no policy, %s %j', (mutation, fields, payloadField) => {
  let nextId = 0;
  /** Places a job of CPU, memory and GPUs for each of `gpuCounts`, and returns the providers of each. */
  async function placeJobs(gpuCounts: number[]): Promise<{ name: string; root: { name: string } }[][]> {
    const items = gpuCounts.map((count) => {
      const gpuGroups = count > 0 ? [{ name: 'gpu', count, resources: parseAmounts('PGPU:1') }] : [];
      const request = { groups: [{ resources: parseAmounts('VCPU:4,MEMORY_MB:8') }, ...gpuGroups] };
      return { consumer: buildConsumer(`job-${nextId++}`), request, ...fields };
    });
    const selection = `${payloadField} { candidate { allocations { provider { name root { name } } } } }`;
    const payload = await berth.mutateOrThrow(mutation, { items }, selection);
    return payload[payloadField].map(({ candidate }: any) =>
      candidate.allocations.map(({ provider }: any) => provider),
    );
  }
  const countByHost = async (jobCount: number, gpuCount: number) =>
    countValues((await placeJobs(Array(jobCount).fill(gpuCount))).map(([provider]) => provider!.root.name));

  test('packs GPU jobs, and leaves whole hosts', async () => {
    await berth.syncTrees('g1..30{VCPU:96,MEMORY_MB:960} > gpu0..7{PGPU:1}');
    expect(Object.values(await countByHost(30, 1)).sort()).toEqual([6, 8, 8, 8]);
    expect(Object.keys(await countByHost(26, 8))).toHaveLength(26);
  });

  test('spreads plain jobs over the plain hosts', async () => {
    await berth.syncTrees(`g1..3{VCPU:96,MEMORY_MB:960} > gpu0..7{PGPU:1}
      f{VCPU:96,MEMORY_MB:960} > fpga{FPGA:1}; p1..6{VCPU:32,MEMORY_MB:64}`);
    expect(await countByHost(24, 0)).toEqual({ p1: 4, p2: 4, p3: 4, p4: 4, p5: 4, p6: 4 });
  });

  test('keeps each job on one NUMA node', async () => {
    await berth.syncTrees('h > (a{VCPU:48,MEMORY_MB:64} > a0..3{PGPU:1}), (b{VCPU:48,MEMORY_MB:64} > b0..3{PGPU:1})');
    const nodesByJob = (await placeJobs([1, 4])).map((providers) => providers.map(({ name }) => name[0]).join(''));
    expect([
      ['aa', 'bbbbb'],
      ['bb', 'aaaaa'],
    ]).toContainEqual(nodesByJob);
  });
});
