import { describe, expect, test } from 'vitest';
import { claimAllocations as claimCommand } from '../../src/commands/claim.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';

const berth = useBerth();

const AMOUNT_FIELDS = 'provider { name } resources { resourceClass amount }';
const ALLOCATION_FIELDS = `allocations { ${AMOUNT_FIELDS} } mappings { group allocations { ${AMOUNT_FIELDS} } }`;

async function getUsage(name: string): Promise<Record<string, number>> {
  const query = 'query($name: String) { resourceProvider(name: $name) { inventories { resourceClass used } } }';
  const { inventories } = (await berth.queryData(query, { name })).resourceProvider;
  return Object.fromEntries(inventories.map((inventory: any) => [inventory.resourceClass, inventory.used]));
}

const sendClaims = (...claims: object[]) => berth.mutate('claim', { claims }, 'consumers { id generation }');

test('two disks from one provider keep their own amounts, also after the claim', async () => {
  await berth.syncTrees('cn{DISK_GB:100}');
  const { allocationCandidates } = await berth.queryData(`{
    allocationCandidates(request: { query: "resources1=DISK_GB:50&resources2=DISK_GB:25&group_policy=none" }) {
      exhaustive
      candidates { token host { name } ${ALLOCATION_FIELDS} }
      providerSummaries { id parentId rootId traits resources { resourceClass capacity used } }
    }
  }`);
  const buildDiskAllocations = (size: number) => [
    { provider: { name: 'cn' }, resources: parseAmounts(`DISK_GB:${size}`) },
  ];
  const expected = {
    allocations: buildDiskAllocations(75),
    mappings: [
      { group: '1', allocations: buildDiskAllocations(50) },
      { group: '2', allocations: buildDiskAllocations(25) },
    ],
  };
  const resources = [{ resourceClass: 'DISK_GB', capacity: 100, used: 0 }];
  expect(allocationCandidates).toEqual({
    exhaustive: true,
    candidates: [{ token: expect.any(String), host: { name: 'cn' }, ...expected }],
    providerSummaries: [
      { id: getProviderId('cn'), parentId: null, rootId: getProviderId('cn'), traits: [], resources },
    ],
  });

  const claims = [{ consumer: buildConsumer('vm'), candidate: allocationCandidates.candidates[0].token }];
  const statements = await berth.countStatements(async () => {
    expect((await berth.mutateOrThrow('claim', { claims }, `consumers { ${ALLOCATION_FIELDS} }`)).consumers).toEqual([
      expected,
    ]);
  });
  expect(statements).toBe(0);
  expect(await berth.queryData(`{ consumer(id: "vm") { ${ALLOCATION_FIELDS} } }`)).toEqual({ consumer: expected });
});

describe('on a provider that is over capacity', () => {
  async function exceedCapacity() {
    await berth.syncTrees('cn{VCPU:8}');
    await sendClaims(buildClaim('a', { cn: 'VCPU:8' }));
    const inventory = { resourceClass: 'VCPU', total: 8, reserved: 4 };
    await berth.mutateOrThrow('setInventory', { providerId: getProviderId('cn'), inventory });
  }

  test('allocations can be transferred to another consumer', async () => {
    await exceedCapacity();
    const payload = await sendClaims(buildClaim('a', {}, { generation: 1 }), buildClaim('b', { cn: 'VCPU:8' }));
    expect(payload).toEqual({ errors: [], consumers: [{ id: 'b', generation: 1 }] });
    expect(await berth.queryData('{ consumer(id: "a") { id } }')).toEqual({ consumer: null });
  });

  test('a consumer can shrink, and not grow back', async () => {
    await exceedCapacity();
    expect((await sendClaims(buildClaim('a', { cn: 'VCPU:6' }, { generation: 1 }))).errors).toEqual([]);
    expect((await sendClaims(buildClaim('a', { cn: 'VCPU:7' }, { generation: 2 }))).errors[0].code).toBe(
      'CAPACITY_EXCEEDED',
    );
    expect(await getUsage('cn')).toEqual({ VCPU: 6 });
  });
});

test('claims that fit only one at a time are rejected together', async () => {
  await berth.syncTrees('cn{VCPU:2}');
  const payload = await sendClaims(buildClaim('a', { cn: 'VCPU:2' }), buildClaim('b', { cn: 'VCPU:2' }));
  expect(payload).toMatchObject({ consumers: null, errors: [{ code: 'CAPACITY_EXCEEDED' }] });
  expect(await getUsage('cn')).toEqual({ VCPU: 0 });
});

test('of 200 concurrent claims on 100 units, 100 succeed and the rest get CAPACITY_EXCEEDED', async () => {
  await berth.syncTrees('cn{VCPU:100}');
  const payloads = await Promise.all(
    Array.from({ length: 200 }, (_, n) => sendClaims(buildClaim(`vm${n}`, { cn: 'VCPU:1' }))),
  );
  expect(payloads.flatMap(({ errors }) => errors.map((error: any) => error.code))).toEqual(
    Array(100).fill('CAPACITY_EXCEEDED'),
  );
  expect(await getUsage('cn')).toEqual({ VCPU: 100 });
});

test('two consumers swap full hosts in one call', async () => {
  await berth.syncTrees('cn1..2{VCPU:4}');
  await sendClaims(buildClaim('a', { cn1: 'VCPU:4' }), buildClaim('b', { cn2: 'VCPU:4' }));
  const claims = [
    buildClaim('a', { cn2: 'VCPU:4' }, { generation: 1 }),
    buildClaim('b', { cn1: 'VCPU:4' }, { generation: 1 }),
  ];
  const { consumers } = await berth.mutateOrThrow('claim', { claims }, 'consumers { host { name } }');
  expect(consumers).toEqual([{ host: { name: 'cn2' } }, { host: { name: 'cn1' } }]);
});

test('a stale generation is rejected, with its field', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  await sendClaims(buildClaim('a', { cn: 'VCPU:1' }));
  expect((await sendClaims(buildClaim('a', { cn: 'VCPU:2' }))).errors).toMatchObject([
    { code: 'GENERATION_CONFLICT', field: ['input', 'claims', '0', 'consumer', 'generation'] },
  ]);
});

test('a stale generation does not match a later consumer with the same id', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  const request = { query: 'resources=VCPU:1' };
  const creations = {
    claim: { claims: [buildClaim('a', { cn: 'VCPU:1' })] },
    schedule: { consumer: buildConsumer('a'), request },
    scheduleBatch: { items: [{ consumer: buildConsumer('a'), request }] },
    enqueue: { items: [{ queue: 'q', consumer: buildConsumer('a'), request }] },
  };
  const generations = [];
  for (const [mutation, input] of Object.entries(creations)) {
    await berth.mutateOrThrow('release', { consumerIds: ['a'] });
    await berth.mutateOrThrow(mutation, input);
    generations.push((await berth.queryData('{ consumer(id: "a") { generation } }')).consumer.generation);
  }
  expect(generations).toEqual([1, 2, 3, 4]);
  expect((await sendClaims(buildClaim('a', {}, { generation: 1 }))).errors[0].code).toBe('GENERATION_CONFLICT');

  // Submitted together, these share a commit.
  const commands = [releaseConsumers({ consumerIds: ['a'] }), claimCommand(creations.claim)];
  const results = await Promise.all(
    commands.map((command) => berth.store.execute<unknown>(command, { actor: SYSTEM_ACTOR })),
  );
  expect(results).toMatchObject([['a'], [{ generation: 5 }]]);
});

test('a command that reads a consumer that it did not load fails', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  await sendClaims(buildClaim('a', { cn: 'VCPU:1' }));
  const result = berth.store.execute(
    { name: 'read', run: (transaction) => transaction.getConsumer('a') },
    { actor: SYSTEM_ACTOR },
  );
  await expect(result).rejects.toThrow("not in the command's consumerIds");
});

test('a consumer keeps its labels and flags unless they are given', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  const labels = [
    { key: 'app', value: 'web' },
    { key: 'tier', value: '' },
  ];
  const claimWithFields = async (fields: object) => {
    const claims = [buildClaim('a', { cn: 'VCPU:1' }, fields)];
    await berth.mutateOrThrow('claim', { claims });
    return (await berth.queryData('{ consumer(id: "a") { labels { key value } movable preemptible } }')).consumer;
  };
  const updated = { labels, movable: false, preemptible: true };
  expect(await claimWithFields({})).toEqual({ labels: [], movable: true, preemptible: false });
  expect(await claimWithFields({ ...updated, generation: 1 })).toEqual(updated);
  expect(await claimWithFields({ generation: 2 })).toEqual(updated);
  expect(await claimWithFields({ generation: 3, labels: [] })).toEqual({ ...updated, labels: [] });
});

test('consumers are filtered by label, id list and age', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  const [web, prod] = [
    { key: 'app', value: 'web' },
    { key: 'env', value: 'prod' },
  ];
  await sendClaims(
    buildClaim('a', { cn: 'VCPU:1' }, { labels: [web, prod] }),
    buildClaim('b', { cn: 'VCPU:1' }, { labels: [web] }),
  );
  const createdAt = Date.parse((await berth.queryData('{ consumer(id: "a") { createdAt } }')).consumer.createdAt);
  const getTime = (offsetMs: number) => new Date(createdAt + offsetMs).toISOString();
  for (const [filter, expected] of [
    [{ labels: [web] }, 'ab'],
    [{ labels: [prod, web] }, 'a'],
    [{ labels: [{ key: 'app', value: 'prod' }] }, ''],
    [{ ids: ['b', 'unknown'] }, 'b'],
    [{ ids: [] }, ''],
    [{ createdBefore: getTime(0) }, ''],
    [{ createdAfter: getTime(0) }, ''],
    [{ createdAfter: getTime(-1), createdBefore: getTime(1) }, 'ab'],
  ]) {
    const query = 'query($filter: ConsumerFilterInput) { consumers(filter: $filter) { nodes { id } } }';
    const { consumers } = await berth.queryData(query, { filter });
    expect(consumers.nodes.map(({ id }: any) => id).join(''), JSON.stringify(filter)).toBe(expected);
  }
});

test('release with a stale generation releases nothing', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  await sendClaims(buildClaim('a', { cn: 'VCPU:1' }), buildClaim('b', { cn: 'VCPU:1' }));
  await sendClaims(buildClaim('b', { cn: 'VCPU:2' }, { generation: 1 }));
  const releaseAt = (generation: number, consumerId = 'b') =>
    berth.mutate('release', { consumerIds: ['a', 'b'], generations: [{ consumerId, generation }] }, 'releasedIds');
  expect((await releaseAt(1)).errors).toMatchObject([{ code: 'GENERATION_CONFLICT' }]);
  expect((await releaseAt(2, 'misspelt')).errors).toMatchObject([{ code: 'INVALID' }]);
  expect(await releaseAt(2)).toEqual({ errors: [], releasedIds: ['a', 'b'] });
  expect(await releaseAt(2)).toEqual({ errors: [], releasedIds: [] });
});

test('fleetUsage by aggregate covers whole trees, and separates cordoned capacity', async () => {
  await berth.syncTrees('a @A > n0{VCPU:4}, n1{VCPU:8}; b > n2{VCPU:16}');
  await sendClaims(buildClaim('vm', { n1: 'VCPU:1' }));
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('n1'), cordonReason: 'repair' });
  const selection = 'capacity used free cordoned';
  expect(
    await berth.queryData(`{
      inside: fleetUsage(filter: { aggregates: { required: ["${getProviderId('A')}"] } }) { ${selection} }
      outside: fleetUsage(filter: { aggregates: { forbidden: ["${getProviderId('A')}"] } }) { capacity }
      resourceProvider(name: "a") { consumers { nodes { id } } }
    }`),
  ).toEqual({
    inside: [{ capacity: 12, used: 1, free: 4, cordoned: 7 }],
    outside: [{ capacity: 16 }],
    resourceProvider: { consumers: { nodes: [{ id: 'vm' }] } },
  });
});

test('a retry with the same idempotency key returns the first result, and other input is rejected', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  const input = { claims: [buildClaim('a', { cn: 'VCPU:1' })], idempotencyKey: 'once' };
  const first = await berth.mutateOrThrow('claim', input, `consumers { generation ${ALLOCATION_FIELDS} }`);
  expect(await berth.mutateOrThrow('claim', input, `consumers { generation ${ALLOCATION_FIELDS} }`)).toEqual(first);
  const other = await berth.mutate('claim', { ...input, claims: [buildClaim('b', { cn: 'VCPU:1' })] });
  expect(other.errors).toMatchObject([{ field: ['input', 'idempotencyKey'] }]);
  expect(await getUsage('cn')).toEqual({ VCPU: 1 });
});

test('a stored result of an older release shows the defaults of newer consumer fields', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  const input = { claims: [buildClaim('a', { cn: 'VCPU:1' })], idempotencyKey: 'older' };
  const selection = 'consumers { request hints labels { key } movable preemptible runDeadline move { consumerId } }';
  const expected = await berth.mutateOrThrow('claim', input, selection);
  const newerFields = ['request', 'hints', 'labels', 'movable', 'preemptible', 'runDeadline', 'move'];
  const { receipt } = berth.store.reads.prisma;
  const { id, result } = await receipt.findFirstOrThrow({ orderBy: { createdAt: 'desc' } });
  const olderResult = JSON.stringify(JSON.parse(result), (key, value) =>
    newerFields.includes(key) ? undefined : value,
  );
  await receipt.update({ where: { id }, data: { result: olderResult } });
  expect(await berth.mutateOrThrow('claim', input, selection)).toEqual(expected);
});

test('release frees the allocations, and ignores unknown consumers', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  await sendClaims(buildClaim('a', { cn: 'VCPU:3' }));
  expect((await berth.mutateOrThrow('release', { consumerIds: ['a', 'nobody'] }, 'releasedIds')).releasedIds).toEqual([
    'a',
  ]);
  expect(await getUsage('cn')).toEqual({ VCPU: 0 });
});

test('reshape moves an inventory and its consumer together, or not at all', async () => {
  await berth.syncTrees('cn{VGPU:2} > gpu');
  await sendClaims(buildClaim('a', { cn: 'VGPU:1' }));
  const providers = [
    { id: getProviderId('cn'), inventories: [] },
    { id: getProviderId('gpu'), inventories: [{ resourceClass: 'VGPU', total: 2 }] },
  ];
  expect((await berth.mutate('reshape', { providers, claims: [] })).errors[0].code).toBe('IN_USE');
  expect(await getUsage('gpu')).toEqual({});

  const claims = [buildClaim('a', { gpu: 'VGPU:1' }, { generation: 1 })];
  expect(
    await berth.mutateOrThrow('reshape', { providers, claims }, 'providers { name } consumers { id }'),
  ).toMatchObject({
    providers: [{ name: 'cn' }, { name: 'gpu' }],
    consumers: [{ id: 'a' }],
  });
  expect([await getUsage('cn'), await getUsage('gpu')]).toEqual([{}, { VGPU: 1 }]);
});

test('a later mutation of one request reads what an earlier one wrote', async () => {
  await berth.syncTrees('cn{VCPU:4}');
  const buildMutation = (total: number) =>
    `setInventory(input: { providerId: "${getProviderId('cn')}", inventory: { resourceClass: "VCPU", total: ${total} } }) {
      provider { inventories { total } }
    }`;
  expect(await berth.queryData(`mutation { a: ${buildMutation(5)} b: ${buildMutation(6)} }`)).toEqual({
    a: { provider: { inventories: [{ total: 5 }] } },
    b: { provider: { inventories: [{ total: 6 }] } },
  });
});

describe('a cordon', () => {
  const cordonProvider = (name: string) =>
    berth.mutateOrThrow('updateResourceProvider', { id: getProviderId(name), cordonReason: 'new firmware' });

  test('excludes candidates in both APIs', async () => {
    await berth.syncTrees('a > numa{VCPU:4}; b{VCPU:4}');
    await cordonProvider('a');
    const { allocationCandidates } = await berth.queryData(
      '{ allocationCandidates(request: { query: "resources=VCPU:1" }) { candidates { host { name } } } }',
    );
    expect(allocationCandidates.candidates).toEqual([{ host: { name: 'b' } }]);
    const { body } = await berth.rest('GET', '/allocation_candidates?resources=VCPU:1');
    expect(Object.keys(body.provider_summaries)).toEqual([getProviderId('b')]);
  });

  test('rejects an increase in usage in both APIs, with its reason', async () => {
    await berth.syncTrees('a > numa{VCPU:8}');
    await sendClaims(buildClaim('vm', { numa: 'VCPU:2' }));
    await cordonProvider('a');
    const message = '"a" is cordoned: new firmware';
    expect((await sendClaims(buildClaim('vm', { numa: 'VCPU:3' }, { generation: 1 }))).errors).toMatchObject([
      { code: 'POLICY_VIOLATION', message },
    ]);
    const { status, body } = await berth.rest('PUT', `/allocations/${getProviderId('instance')}`, {
      allocations: { [getProviderId('numa')]: { resources: { VCPU: 1 } } },
      project_id: 'project',
      user_id: 'user',
      consumer_generation: null,
      consumer_type: 'INSTANCE',
    });
    expect([status, body.errors[0].detail]).toEqual([409, expect.stringContaining(message)]);
  });

  test('allows a shrink, a handover and a reshape', async () => {
    await berth.syncTrees('a{VGPU:4} > gpu');
    await sendClaims(buildClaim('vm', { a: 'VGPU:2' }));
    await cordonProvider('a');
    expect((await sendClaims(buildClaim('vm', { a: 'VGPU:1' }, { generation: 1 }))).errors).toEqual([]);
    expect(
      (await sendClaims(buildClaim('vm', {}, { generation: 2 }), buildClaim('b', { a: 'VGPU:1' }))).errors,
    ).toEqual([]);
    await berth.mutateOrThrow('reshape', {
      providers: [{ id: getProviderId('gpu'), inventories: [{ resourceClass: 'VGPU', total: 4 }] }],
      claims: [buildClaim('b', { gpu: 'VGPU:1' }, { generation: 1 })],
    });
  });

  test('moves unused capacity from free to cordoned in the metrics', async () => {
    await berth.syncTrees('a > numa{VCPU:8}; b{VCPU:4}');
    await sendClaims(buildClaim('vm', { numa: 'VCPU:2' }));
    await cordonProvider('a');
    const metrics = await (await berth.fetch('/metrics')).text();
    expect(metrics).toContain('berth_resource_free{resource_class="VCPU"} 4\n');
    expect(metrics).toContain('berth_resource_cordoned{resource_class="VCPU"} 6\n');
  });
});
