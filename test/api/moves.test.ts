import { describe, expect, test } from 'vitest';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';

const berth = useBerth();

const VM = getProviderId('vm');
const MOVE = 'move { source { name } destination { name } }';

function scheduleConsumer(id: string, query: string, hints: object = {}, consumerFields: object = {}) {
  return berth.mutateOrThrow('schedule', { consumer: buildConsumer(id, consumerFields), request: { query }, hints });
}

/** Returns the destination hosts, or the error's code. */
async function startMoves(...moves: (string | object)[]): Promise<string> {
  const input = { moves: moves.map((move) => (typeof move === 'string' ? { consumerId: move } : move)) };
  const { consumers, errors } = await berth.mutate('startMoves', input, `consumers { ${MOVE} }`);
  return errors[0]?.code ?? consumers.map(({ move }: any) => move.destination.name).join(' ');
}

async function getErrorCode(mutation: string, input: object): Promise<string | undefined> {
  return (await berth.mutate(mutation, input)).errors[0]?.code;
}

/** The nonzero usage of each provider, as in "a VCPU:2". */
async function getUsage(): Promise<string[]> {
  const data = await berth.queryData('{ resourceProviders { nodes { name inventories { resourceClass used } } } }');
  return data.resourceProviders.nodes.flatMap(({ name, inventories }: any) =>
    inventories.flatMap(({ resourceClass, used }: any) => (used > 0 ? `${name} ${resourceClass}:${used}` : [])),
  );
}

async function getConsumer(id: string, selection: string) {
  return (await berth.queryData(`query($id: ID!) { consumer(id: $id) { ${selection} } }`, { id })).consumer;
}

async function findToken(query: string, provider: string): Promise<string> {
  const { allocationCandidates } = await berth.queryData(
    `query($query: String) {
      allocationCandidates(request: { query: $query }) { candidates { token allocations { provider { name } } } }
    }`,
    { query },
  );
  return allocationCandidates.candidates.find(({ allocations }: any) =>
    allocations.some((allocation: any) => allocation.provider.name === provider),
  ).token;
}

function cordonProvider(name: string) {
  return berth.mutateOrThrow('updateResourceProvider', { id: getProviderId(name), cordonReason: 'repair' });
}

function createGroup(policy: string) {
  return berth.mutateOrThrow('setServerGroup', { name: 'web', projectId: 'project', policy });
}

test.each([
  ['finishMoves', 'b'],
  ['abortMoves', 'a'],
])('a move occupies both hosts and a full pool once, until %s leaves it on %s', async (mutation, host) => {
  await berth.syncTrees('a{VCPU:4} @A; b{VCPU:4} @A; pool{DISK_GB:10} @A shares');
  await berth.mutateOrThrow('setQuota', {
    projectId: 'project',
    maximum: { consumers: 1, resources: parseAmounts('VCPU:3') },
  });
  await scheduleConsumer('vm', 'resources=VCPU:3,DISK_GB:10', { host: 'a' });
  await cordonProvider('a');
  expect(await startMoves('vm')).toBe('b');
  expect(await getUsage()).toEqual(['a VCPU:3', 'b VCPU:3', 'pool DISK_GB:10']);
  expect(await getConsumer('vm', `host { name } ${MOVE}`)).toEqual({
    host: { name: 'a' },
    move: { source: { name: 'a' }, destination: { name: 'b' } },
  });
  const { projectUsage } = await berth.queryData(
    '{ projectUsage(projectId: "project") { resources { resourceClass amount } } }',
  );
  expect(projectUsage.resources).toEqual(parseAmounts('DISK_GB:10,VCPU:3'));
  expect(await getErrorCode('deleteResourceProvider', { id: getProviderId('b') })).toBe('IN_USE');

  // Neither outcome checks capacity, cordons or quotas.
  await berth.mutateOrThrow('setQuota', { projectId: 'project', maximum: { consumers: 0 } });
  await berth.syncTrees('a{VCPU:1} @A; b{VCPU:1} @A');
  const selection = `consumers { generation host { name } ${MOVE} }`;
  expect((await berth.mutateOrThrow(mutation, { consumerIds: ['vm'] }, selection)).consumers).toEqual([
    { generation: 3, host: { name: host }, move: null },
  ]);
  expect(await getUsage()).toEqual([`${host} VCPU:3`, 'pool DISK_GB:10']);
  expect(await getErrorCode(mutation, { consumerIds: ['vm'] })).toBe('NOT_FOUND');
});

test("a queue's maximum counts a moving consumer once", async () => {
  await berth.syncTrees('a{VCPU:4}; b{VCPU:4}');
  await berth.mutateOrThrow('setQueue', { name: 'q', maximum: { resources: parseAmounts('VCPU:2') } });
  const buildItem = (id: string) => ({
    queue: 'q',
    consumer: buildConsumer(id),
    request: { query: 'resources=VCPU:1' },
  });
  await berth.mutateOrThrow('enqueue', { items: [buildItem('first')] });
  expect(await startMoves('first')).toBe('b');
  const { granted } = await berth.mutateOrThrow('enqueue', { items: [buildItem('second')] }, 'granted { consumerId }');
  expect(granted).toEqual([{ consumerId: 'second' }]);
});

test('the destination satisfies the stored request, and the moves of one call are atomic', async () => {
  await berth.syncTrees('a{VCPU:4} +CUSTOM_FAST; slow{VCPU:64}; b{VCPU:2} +CUSTOM_FAST');
  for (const id of ['one', 'two']) await scheduleConsumer(id, 'resources=VCPU:2&required=CUSTOM_FAST', { host: 'a' });
  expect(await startMoves('one', 'two')).toBe('NO_VALID_HOST');
  expect(await startMoves('one', 'unknown')).toBe('NOT_FOUND');
  expect(await getUsage()).toEqual(['a VCPU:4']);
  expect(await startMoves('one')).toBe('b');
});

test('a resize is charged at the larger end, and its request is stored only when the move finishes', async () => {
  await berth.syncTrees('a{VCPU:8}; b{VCPU:8}');
  await berth.mutateOrThrow('setQuota', { projectId: 'project', maximum: { resources: parseAmounts('VCPU:4') } });
  await scheduleConsumer('vm', 'resources=VCPU:2');
  const buildRequest = (amount: number) => ({ groups: [{ resources: parseAmounts(`VCPU:${amount}`) }] });
  expect(await startMoves({ consumerId: 'vm', request: buildRequest(5) })).toBe('QUOTA_EXCEEDED');
  expect(await startMoves({ consumerId: 'vm', request: buildRequest(4) })).toBe('b');
  expect(await getErrorCode('claim', { claims: [buildClaim('other', { a: 'VCPU:1' })] })).toBe('QUOTA_EXCEEDED');
  expect(await getConsumer('vm', 'request')).toEqual({ request: buildRequest(2) });
  await berth.mutateOrThrow('finishMoves', { consumerIds: ['vm'] });
  expect([await getConsumer('vm', 'request'), await getUsage()]).toEqual([{ request: buildRequest(4) }, ['b VCPU:4']]);
});

test('a move can stay on its host to replace a device', async () => {
  await berth.syncTrees('cn{VCPU:4} > gpu0..1{PGPU:1}');
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { cn: 'VCPU:4', gpu0: 'PGPU:1' })] });
  const move = { consumerId: 'vm', hints: { host: 'cn' } };
  expect(await startMoves(move)).toBe('INVALID');
  await cordonProvider('gpu0');
  expect(await startMoves(move)).toBe('cn');
  expect(await getUsage()).toEqual(['cn VCPU:4', 'gpu0 PGPU:1', 'gpu1 PGPU:1']);
  await berth.mutateOrThrow('finishMoves', { consumerIds: ['vm'] });
  expect(await getUsage()).toEqual(['cn VCPU:4', 'gpu1 PGPU:1']);
  expect(await getConsumer('vm', 'request hints')).toEqual({ request: null, hints: { host: 'cn' } });
});

describe('a candidate', () => {
  const QUERY = 'resources=VCPU:2&required=CUSTOM_FAST';
  const resizeConsumer = () => scheduleConsumer('vm', 'resources=VCPU:3&required=CUSTOM_FAST', {}, { generation: 1 });
  const filters = [{ name: 'reserved-for-projects', options: { projects: ['other'] } }];

  test.each([
    ['nothing changes', async () => {}, 'b'],
    ['its capacity is taken', () => scheduleConsumer('other', 'resources=VCPU:4', { host: 'b' }), 'CAPACITY_EXCEEDED'],
    ['its host is cordoned', () => cordonProvider('b'), 'POLICY_VIOLATION'],
    ['its host loses a required trait', () => berth.syncTrees('b{VCPU:4}'), 'POLICY_VIOLATION'],
    ['a policy excludes its host', () => berth.mutateOrThrow('setPolicy', { name: 'p', filters }), 'POLICY_VIOLATION'],
    ['the consumer is resized', resizeConsumer, 'INVALID'],
  ])('is checked again if %s', async (_, change, expected) => {
    await berth.syncTrees('a{VCPU:4} +CUSTOM_FAST; b{VCPU:4} +CUSTOM_FAST');
    await scheduleConsumer('vm', QUERY, { host: 'a' });
    const candidate = await findToken(QUERY, 'b');
    await change();
    expect(await startMoves({ consumerId: 'vm', candidate })).toBe(expected);
    expect((await getConsumer('vm', MOVE)).move === null).toBe(expected !== 'b');
  });
});

test('anti-affinity holds at both ends', async () => {
  await berth.syncTrees('a{VCPU:8}; b{VCPU:8}; c{VCPU:8}');
  await createGroup('ANTI_AFFINITY');
  await scheduleConsumer('one', 'resources=VCPU:1', { serverGroup: 'web', host: 'a' });
  await scheduleConsumer('two', 'resources=VCPU:1', { serverGroup: 'web', host: 'b' });
  expect(await startMoves('one')).toBe('c');
  expect(await startMoves('two')).toBe('NO_VALID_HOST');
  for (const host of ['a', 'c']) {
    const claims = [{ ...buildClaim('three', { [host]: 'VCPU:1' }), serverGroup: 'web' }];
    expect(await getErrorCode('claim', { claims })).toBe('POLICY_VIOLATION');
  }
  await berth.mutateOrThrow('finishMoves', { consumerIds: ['one'] });
  expect(await startMoves('two')).toBe('a');
});

test('an affinity group moves only as a whole, to a host that takes every member', async () => {
  await berth.syncTrees('a{VCPU:6} +CUSTOM_FAST; small{VCPU:4} +CUSTOM_FAST; slow{VCPU:64}; b{VCPU:7} +CUSTOM_FAST');
  await createGroup('AFFINITY');
  await scheduleConsumer('one', 'resources=VCPU:2', { serverGroup: 'web', host: 'a' });
  await scheduleConsumer('two', 'resources=VCPU:2', { serverGroup: 'web' });
  await scheduleConsumer('three', 'resources=VCPU:2&required=CUSTOM_FAST', { serverGroup: 'web' });
  const candidate = await findToken('resources=VCPU:2', 'b');
  expect(await startMoves('one', 'two')).toBe('NO_VALID_HOST');
  expect(await startMoves({ consumerId: 'one', candidate }, { consumerId: 'two', candidate })).toBe('POLICY_VIOLATION');
  const claims = ['one', 'two'].map((id) => buildClaim(id, { b: 'VCPU:2' }, { generation: 1 }));
  expect(await getErrorCode('claim', { claims })).toBe('POLICY_VIOLATION');

  expect(await startMoves('one', 'two', 'three')).toBe('b b b');
  await berth.mutateOrThrow('finishMoves', { consumerIds: ['one'] });
  await scheduleConsumer('four', 'resources=VCPU:1', { serverGroup: 'web' });
  expect(await getConsumer('four', 'host { name }')).toEqual({ host: { name: 'b' } });
});

describe('while a consumer is moving', () => {
  async function startMove(): Promise<void> {
    await berth.syncTrees('a{VCPU:4} @A; b{VCPU:4} @A; pool{DISK_GB:10} @A shares');
    const claims = [buildClaim(VM, { a: 'VCPU:2', pool: 'DISK_GB:5' })];
    await berth.mutateOrThrow('claim', { claims, ttlSeconds: 600 });
    expect(await startMoves(VM)).toBe('b');
  }

  const consumer = buildConsumer(VM, { generation: 2 });
  const restBody = { project_id: 'project', user_id: 'user', consumer_generation: 2, consumer_type: 'INSTANCE' };

  test('writes to its allocations are rejected, and its hold can be renewed or confirmed', async () => {
    await startMove();
    const claims = [buildClaim(VM, { a: 'VCPU:1' }, { generation: 2 })];
    for (const [mutation, input] of Object.entries({
      claim: { claims },
      reshape: { providers: [], claims },
      schedule: { consumer },
      scheduleBatch: { items: [{ consumer }] },
      startMoves: { moves: [{ consumerId: VM }] },
    })) {
      expect(await getErrorCode(mutation, input), mutation).toBe('IN_USE');
    }
    const allocations = { [getProviderId('a')]: { resources: { VCPU: 1 } } };
    expect((await berth.rest('PUT', `/allocations/${VM}`, { ...restBody, allocations })).status).toBe(409);
    await berth.mutateOrThrow('renewHolds', { consumerIds: [VM], ttlSeconds: 900 });
    await berth.mutateOrThrow('confirmHolds', { consumerIds: [VM] });
    expect(await getUsage()).toEqual(['a VCPU:2', 'b VCPU:2', 'pool DISK_GB:5']);
  });

  test.each([
    ['release', () => berth.mutateOrThrow('release', { consumerIds: [VM] })],
    ['an empty claim', () => berth.mutateOrThrow('claim', { claims: [{ consumer, allocations: [] }] })],
    ['DELETE', () => berth.rest('DELETE', `/allocations/${VM}`)],
    ['expiry', () => berth.mutateOrThrow('renewHolds', { consumerIds: [VM], ttlSeconds: 0.001 })],
  ])('%s frees both ends', async (_, releaseConsumer) => {
    await startMove();
    await releaseConsumer();
    await expect.poll(getUsage, { timeout: 30_000 }).toEqual([]);
  });

  test("REST's allocations add up to each provider's usage", async () => {
    await startMove();
    const { allocations } = (await berth.rest('GET', `/allocations/${VM}`)).body;
    for (const [name, expected] of Object.entries({ a: { VCPU: 2 }, b: { VCPU: 2 }, pool: { DISK_GB: 5 } })) {
      const path = `/resource_providers/${getProviderId(name)}`;
      expect((await berth.rest('GET', `${path}/usages`)).body.usages).toEqual(expected);
      expect((await berth.rest('GET', `${path}/allocations`)).body.allocations).toEqual({
        [VM]: { resources: expected, consumer_generation: 2 },
      });
      expect(allocations[getProviderId(name)].resources).toEqual(expected);
    }
  });

  test('listings show it at both ends', async () => {
    await startMove();
    await berth.mutateOrThrow('claim', { claims: [buildClaim('other', { a: 'VCPU:1' })] });
    const listing = { nodes: [{ id: VM }], totalCount: 1 };
    expect(
      await berth.queryData(`{
        moving: consumers(filter: { moving: true }) { nodes { id } totalCount }
        settled: consumers(filter: { moving: false }) { nodes { id } }
        inTree: consumers(filter: { inTree: "b" }) { nodes { id } totalCount }
        b: resourceProvider(name: "b") { consumers { nodes { id } totalCount } }
        pool: resourceProvider(name: "pool") { consumers { nodes { id } totalCount } }
      }`),
    ).toEqual({
      moving: listing,
      settled: { nodes: [{ id: 'other' }] },
      inTree: listing,
      b: { consumers: listing },
      pool: { consumers: listing },
    });
  });

  test('the history and subscriptions show its start and its end', async () => {
    const { changeCursor } = await berth.queryData('{ changeCursor }');
    await startMove();
    await berth.mutateOrThrow('abortMoves', { consumerIds: [VM] });
    const { history } = await berth.queryData(
      '{ history(first: 2, filter: { host: "b", kinds: [CONSUMER] }) { nodes { command } } }',
    );
    expect(history.nodes).toEqual([{ command: 'abortMoves' }, { command: 'startMoves' }]);

    const query = `subscription { allocationChanged(after: "${changeCursor}") { consumer { ${MOVE} } } }`;
    const response = await berth.fetch('/graphql', { body: { query }, headers: { accept: 'text/event-stream' } });
    let text = '';
    const parseEvents = () => Array.from(text.matchAll(/^data: (.+)\n/gm), ([, json]) => JSON.parse(json!).data);
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) {
      text += chunk;
      if (parseEvents().length === 3) break;
    }
    expect(parseEvents().map(({ allocationChanged }) => allocationChanged.consumer.move)).toEqual([
      null,
      { source: { name: 'a' }, destination: { name: 'b' } },
      null,
    ]);
  });
});

test('a member cannot start or end a move', async () => {
  const token = await berth.createToken('member', 'project');
  for (const field of ['startMoves(input: { moves: [] })', 'abortMoves(input: { consumerIds: [] })']) {
    const { errors } = await berth.graphql(`mutation { ${field} { errors { code } } }`, {}, token);
    expect(errors?.[0].extensions.code).toBe('FORBIDDEN');
  }
});
