import { describe, expect, test } from 'vitest';
import { buildClaim, getProviderId, parseAmounts, parseTrees, useBerth } from '../support/berth.ts';

const berth = useBerth();

async function getProvider(name: string, selection: string) {
  return (await berth.queryData(`query($name: String) { resourceProvider(name: $name) { ${selection} } }`, { name }))
    .resourceProvider;
}

async function listProviders(filter: object): Promise<string[]> {
  const query = 'query($filter: ResourceProviderFilterInput) { resourceProviders(filter: $filter) { nodes { name } } }';
  return (await berth.queryData(query, { filter })).resourceProviders.nodes.map(({ name }: any) => name);
}

const getErrorCode = async (name: string, input: object) => (await berth.mutate(name, input)).errors[0]?.code;

describe('syncProviderTrees', () => {
  test('builds trees that can be traversed up and down', async () => {
    const input = { trees: parseTrees('cn{DISK_GB:9} +CUSTOM_X @A cores=8 > (numa{VCPU:4} > gpu{CUSTOM_GPU:1}), nic') };
    expect((await berth.mutateOrThrow('syncProviderTrees', input, 'roots { id }')).roots).toEqual([
      { id: getProviderId('cn') },
    ]);
    expect(await getProvider('gpu', 'parent { name } root { name parent { name } }')).toEqual({
      parent: { name: 'numa' },
      root: { name: 'cn', parent: null },
    });
    const selection = 'traits aggregates { id } capabilities { key value } children { name children { name } }';
    expect(await getProvider('cn', selection)).toEqual({
      traits: ['CUSTOM_X'],
      aggregates: [{ id: getProviderId('A') }],
      capabilities: [{ key: 'cores', value: 8 }],
      children: [
        { name: 'numa', children: [{ name: 'gpu' }] },
        { name: 'nic', children: [] },
      ],
    });
  });

  test('changes nothing when sent again, and keeps the fields that it omits', async () => {
    await berth.syncTrees('cn{VCPU:8} +CUSTOM_X > a');
    const before = await getProvider('cn', 'generation updatedAt traits children { id }');
    await berth.syncTrees('cn{VCPU:8} +CUSTOM_X > a');
    await berth.mutateOrThrow('syncProviderTrees', { trees: [{ name: 'cn' }] });
    expect(await getProvider('cn', 'generation updatedAt traits children { id }')).toEqual(before);
  });

  test('removes the children that it omits, except in a dry run', async () => {
    await berth.syncTrees('cn > a{VCPU:1}, b{VCPU:1}');
    await berth.mutateOrThrow('syncProviderTrees', { trees: parseTrees('cn > a{VCPU:1}'), dryRun: true });
    expect(await listProviders({})).toEqual(['cn', 'a', 'b']);
    await berth.syncTrees('cn > a{VCPU:1}');
    expect(await listProviders({})).toEqual(['cn', 'a']);
  });

  test.each([
    ['a total of 0', 'g{VCPU:8,PGPU:4}', 'g', 'g{VCPU:8,PGPU:0}'],
    ['an omitted inventory', 'g{VCPU:8,PGPU:4}', 'g', 'g{VCPU:8}'],
    ['an omitted child', 'g{VCPU:8} > (numa > card{PGPU:4}, idle{PGPU:1})', 'card', 'g{VCPU:8}'],
  ])('accepts %s for an allocated device, which takes no new work', async (_, initial, owner, reported) => {
    const getUsage = async () => (await getProvider('g', 'treeUsage { resourceClass capacity used }')).treeUsage;
    const cpuUsage = { resourceClass: 'VCPU', capacity: 8, used: 0 };
    await berth.syncTrees(initial);
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { [owner]: 'PGPU:2' })] });
    expect(await getErrorCode('syncProviderTrees', { trees: parseTrees(reported), strict: true })).toMatch(
      /IN_USE|INVALID/,
    );
    await berth.syncTrees(reported);
    expect(await getUsage()).toEqual([{ resourceClass: 'PGPU', capacity: 0, used: 2 }, cpuUsage]);
    expect(await getErrorCode('claim', { claims: [buildClaim('new', { [owner]: 'PGPU:1' })] })).toBe(
      'CAPACITY_EXCEEDED',
    );

    const { sequence } = berth.store.getStatus();
    await berth.syncTrees(reported);
    expect(berth.store.getStatus().sequence).toBe(sequence);
    const { generation } = await getProvider(owner, 'generation');
    const body = { resource_provider_generation: generation, inventories: {} };
    expect((await berth.rest('PUT', `/resource_providers/${getProviderId(owner)}/inventories`, body)).status).toBe(409);

    await berth.mutateOrThrow('release', { consumerIds: ['vm'] });
    await berth.syncTrees(reported);
    expect([await getUsage(), await listProviders({})]).toEqual([[cpuUsage], ['g']]);
  });

  test('lets a replacement device take the name of an allocated one, and restores one that returns', async () => {
    await berth.syncTrees('cn > card{PGPU:1}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { card: 'PGPU:1' })] });
    const children = [{ id: getProviderId('replacement'), name: 'card' }];
    await berth.mutateOrThrow('syncProviderTrees', { trees: [{ name: 'cn', children }] });
    expect(await listProviders({})).toEqual(['cn', `removed-${getProviderId('card')}`, 'card']);
    await berth.syncTrees('cn > card{PGPU:1}');
    expect(await getProvider('card', 'inventories { capacity used }')).toEqual({
      inventories: [{ capacity: 1, used: 1 }],
    });
  });

  test('accepts a tree as deep as the limit', async () => {
    await berth.syncTrees(Array.from({ length: 64 }, (_, level) => `p${level}{VCPU:1}`).join(' > '));
    expect(await getProvider('p63', 'root { name }')).toEqual({ root: { name: 'p0' } });
  });
});

test('a provider is created, reparented, cordoned and deleted, each under its generation', async () => {
  await berth.syncTrees('cn');
  const created = await berth.mutateOrThrow('createResourceProvider', { name: 'nic' }, 'provider { id generation }');
  const { id, generation } = created.provider;
  const change = { id, generation, parentId: getProviderId('cn'), cordonReason: 'repair' };
  expect(
    (await berth.mutateOrThrow('updateResourceProvider', change, 'provider { root { name } cordonReason }')).provider,
  ).toEqual({
    root: { name: 'cn' },
    cordonReason: 'repair',
  });
  expect(await getErrorCode('deleteResourceProvider', { id, generation })).toBe('GENERATION_CONFLICT');
  expect(await getErrorCode('deleteResourceProvider', { id: getProviderId('cn') })).toBe('IN_USE');

  await berth.mutateOrThrow('updateResourceProvider', { id, name: 'card' });
  expect(await getProvider('card', 'parent { name } cordonReason')).toEqual({
    parent: { name: 'cn' },
    cordonReason: 'repair',
  });
  await berth.mutateOrThrow('updateResourceProvider', { id, parentId: null, cordonReason: null });
  expect(await getProvider('card', 'parent { name } cordonReason')).toEqual({ parent: null, cordonReason: null });
  await berth.mutateOrThrow('deleteResourceProvider', { id });
  expect(await getProvider('card', 'id')).toBeNull();
});

test('an inventory keeps every field, and amounts beyond 32 bits', async () => {
  await berth.syncTrees('cn');
  const fields = { total: 2 ** 40, reserved: 2 ** 39, minUnit: 2, maxUnit: 2 ** 36, stepSize: 2, allocationRatio: 1.5 };
  const providerId = getProviderId('cn');
  await berth.mutateOrThrow('setInventory', { providerId, inventory: { resourceClass: 'DISK_GB', ...fields } });
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { cn: `DISK_GB:${2 ** 35}` })] });
  expect(await getProvider('cn', `inventories { ${Object.keys(fields)} capacity used free }`)).toEqual({
    inventories: [{ ...fields, capacity: 1.5 * 2 ** 39, used: 2 ** 35, free: 1.5 * 2 ** 39 - 2 ** 35 }],
  });
  expect(await getErrorCode('deleteInventory', { providerId, resourceClass: 'DISK_GB' })).toBe('IN_USE');
  await berth.mutateOrThrow('release', { consumerIds: ['vm'] });
  await berth.mutateOrThrow('deleteInventory', { providerId, resourceClass: 'DISK_GB' });
  expect(await getProvider('cn', 'inventories { total }')).toEqual({ inventories: [] });
});

test.each([
  ['Trait', 'traits', 'cn +CUSTOM_B', 'HW_NUMA_ROOT'],
  ['ResourceClass', 'resourceClasses', 'cn{CUSTOM_B:1}', 'VCPU'],
])('a custom %s is created, renamed and deleted', async (noun, list, user, standard) => {
  const listCustomNames = async () => (await berth.queryData(`{ ${list}(prefix: "CUSTOM_") }`))[list];
  expect((await berth.mutateOrThrow(`create${noun}`, { name: 'CUSTOM_A' }, 'created')).created).toBe(true);
  expect((await berth.mutateOrThrow(`create${noun}`, { name: 'CUSTOM_A' }, 'created')).created).toBe(false);
  await berth.mutateOrThrow(`rename${noun}`, { name: 'CUSTOM_A', newName: 'CUSTOM_B' });
  expect(await listCustomNames()).toEqual(['CUSTOM_B']);
  await berth.syncTrees(user);
  expect(await getErrorCode(`delete${noun}`, { name: 'CUSTOM_B' })).toBe('IN_USE');
  await berth.syncTrees('cn');
  await berth.mutateOrThrow(`delete${noun}`, { name: 'CUSTOM_B' });
  expect(await listCustomNames()).toEqual([]);
  expect(await getErrorCode(`delete${noun}`, { name: standard })).toBe('INVALID');
  expect((await berth.queryData(`{ ${list} }`))[list]).toContain(standard);
});

test('an aggregate gets a name, a zone, metadata and members', async () => {
  await berth.syncTrees('cn1..3');
  const metadata = [{ key: 'rack', value: '7' }];
  const addProviderIds = [getProviderId('cn3'), getProviderId('cn1')];
  const { aggregate } = await berth.mutateOrThrow(
    'setAggregate',
    { name: 'r7', zone: 'east', metadata, addProviderIds },
    'aggregate { id }',
  );
  await berth.mutateOrThrow('setAggregate', { name: 'other' });
  const selection = 'id metadata { key value } providers { nodes { name } }';
  const expected = { id: aggregate.id, metadata, providers: { nodes: [{ name: 'cn1' }, { name: 'cn3' }] } };
  expect(
    await berth.queryData(
      `{ aggregate(name: "r7") { ${selection} } aggregates(zone: "east") { nodes { ${selection} } } }`,
    ),
  ).toEqual({
    aggregate: expected,
    aggregates: { nodes: [expected] },
  });
  expect(await getErrorCode('deleteAggregate', aggregate)).toBe('IN_USE');
  await berth.mutateOrThrow('setAggregate', { id: aggregate.id, removeProviderIds: addProviderIds });
  await berth.mutateOrThrow('deleteAggregate', aggregate);
  expect(await berth.queryData(`{ aggregate(id: "${aggregate.id}") { id } }`)).toEqual({ aggregate: null });
});

test('providers are filtered', async () => {
  await berth.syncTrees('Big{VCPU:8} @A gpus=4 > card +CUSTOM_FAST; small{VCPU:2} @B gpus=1');
  const cases: [object, string[]][] = [
    [{ rootsOnly: true }, ['Big', 'small']],
    [{ inTree: getProviderId('card') }, ['Big', 'card']],
    [{ ids: [getProviderId('small')] }, ['small']],
    [{ nameContains: 'BI' }, ['Big']],
    [{ traits: { forbidden: ['CUSTOM_FAST'] } }, ['Big', 'small']],
    [{ aggregates: { anyOf: [[getProviderId('B'), getProviderId('unknown')]] } }, ['small']],
    [{ capabilities: [{ key: 'gpus', operator: 'GTE', value: 2 }] }, ['Big']],
    [{ resources: parseAmounts('VCPU:3') }, ['Big']],
  ];
  for (const [filter, names] of cases) expect(await listProviders(filter)).toEqual(names);
});
