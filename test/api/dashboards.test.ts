import { expect, test } from 'vitest';
import { buildClaim, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';

const berth = useBerth();

/** Follows the cursors of the connection in `query`, which takes `$after`, and returns the values of each page's nodes. */
async function readPages(query: string, getConnection: (data: any) => any, betweenPages?: () => Promise<unknown>) {
  const pages: string[][] = [];
  for (let after = null; ; await betweenPages?.()) {
    const { nodes, pageInfo }: any = getConnection(
      await berth.queryData(`query($after: String) { ${query} }`, { after }),
    );
    pages.push(nodes.flatMap(Object.values));
    if (!pageInfo.hasNextPage) return pages;
    after = pageInfo.endCursor;
  }
}

const PAGE_INFO = 'pageInfo { hasNextPage endCursor }';

test('paging providers skips none, even if the one at the cursor is deleted', async () => {
  await berth.syncTrees('cn1..5');
  const query = `resourceProviders(first: 2, after: $after) { nodes { name } ${PAGE_INFO} }`;
  const deleteSecond = () => berth.mutate('deleteResourceProvider', { id: getProviderId('cn2') });
  expect(await readPages(query, (data) => data.resourceProviders, deleteSecond)).toEqual([
    ['cn1', 'cn2'],
    ['cn3', 'cn4'],
    ['cn5'],
  ]);
});

test("a host's consumers include those that use only its devices", async () => {
  await berth.syncTrees('cn{VCPU:9} > gpu{PGPU:1}; other{VCPU:9}');
  const claims = [
    buildClaim('a', { cn: 'VCPU:1' }),
    buildClaim('b', { gpu: 'PGPU:1' }),
    buildClaim('c', { other: 'VCPU:1' }),
  ];
  await berth.mutateOrThrow('claim', { claims });
  const { consumers } = await berth.queryData(
    `{ consumers(filter: { inTree: "${getProviderId('cn')}" }) { nodes { id } } }`,
  );
  expect(consumers.nodes).toEqual([{ id: 'a' }, { id: 'b' }]);
});

test('consumers are paged and filtered, globally and on one provider', async () => {
  await berth.syncTrees('cn1..2{VCPU:9}');
  const claims = [...'edcba'].map((id, index) =>
    buildClaim(id, { [id === 'c' ? 'cn2' : 'cn1']: 'VCPU:1' }, { projectId: `p${index % 2}` }),
  );
  await berth.mutateOrThrow('claim', { claims });
  const page = `first: 2, after: $after) { nodes { id } ${PAGE_INFO} }`;
  expect(await readPages(`consumers(filter: { projectId: "p0" }, ${page}`, (data) => data.consumers)).toEqual([
    ['a', 'c'],
    ['e'],
  ]);
  expect(
    await readPages(`resourceProvider(name: "cn1") { consumers(${page} }`, (data) => data.resourceProvider.consumers),
  ).toEqual([
    ['a', 'b'],
    ['d', 'e'],
  ]);
  expect(
    await readPages(
      `projectUsages(first: 1, after: $after) { nodes { projectId } ${PAGE_INFO} }`,
      (data) => data.projectUsages,
    ),
  ).toEqual([['p0'], ['p1']]);
});

test('a three-level query runs as many SQL statements over 1,000 trees as over 10', async () => {
  const level = 'name inventories { free } consumers(first: 2) { nodes { id allocations { provider { name } } } }';
  const query = `{ resourceProviders(filter: { rootsOnly: true }, first: 1000) {
    nodes { ${level} children { ${level} children { ${level} } } }
  } }`;
  const countStatementsOver = async (from: number, to: number) => {
    await berth.syncTrees(`cn${from}..${to}{DISK_GB:9} > numa{VCPU:4} > gpu{PGPU:1}`);
    const claims = Array.from({ length: to - from + 1 }, (_, n) => `cn${from + n}`).map((cn) =>
      buildClaim(`on-${cn}`, { [cn]: 'DISK_GB:1', [`${cn}-numa`]: 'VCPU:1', [`${cn}-gpu`]: 'PGPU:1' }),
    );
    await berth.mutateOrThrow('claim', { claims });
    return berth.countStatements(async () => {
      const { nodes } = (await berth.queryData(query)).resourceProviders;
      expect(nodes).toHaveLength(to);
      expect(nodes.at(-1).children[0].children).toMatchObject([
        { name: `cn${to}-gpu`, inventories: [{ free: 0 }], consumers: { nodes: [{ id: `on-cn${to}` }] } },
      ]);
    });
  };
  const smallFleetCount = await countStatementsOver(1, 10);
  expect(smallFleetCount).toBeGreaterThan(0);
  expect(await countStatementsOver(11, 1000)).toBe(smallFleetCount);
});

test("a candidate's providers cost no SQL", async () => {
  await berth.syncTrees('cn1..3 > numa{VCPU:4}');
  const statements = await berth.countStatements(async () => {
    const { allocationCandidates } =
      await berth.queryData(`{ allocationCandidates(request: { query: "resources=VCPU:1" }) {
    candidates { host { id name traits } allocations { provider { id name generation } } }
  } }`);
    expect(allocationCandidates.candidates).toHaveLength(3);
  });
  expect(statements).toBe(0);
});

test('usage is rolled up by fleet, aggregate, tree, project and consumer type', async () => {
  await berth.syncTrees('cn1 @A > numa0..1{VCPU:4}; cn2{VCPU:16}');
  await berth.mutateOrThrow('claim', {
    claims: [
      buildClaim('a', { numa0: 'VCPU:4' }, { type: 'INSTANCE' }),
      buildClaim('b', { numa1: 'VCPU:1' }, { userId: 'other' }),
      buildClaim('c', { cn2: 'VCPU:2' }, { type: 'INSTANCE', projectId: 'second' }),
    ],
  });
  const overCapacity = { resourceClass: 'VCPU', total: 4, reserved: 2 };
  await berth.mutateOrThrow('setInventory', { providerId: getProviderId('numa0'), inventory: overCapacity });

  const totalFields = '{ resourceClass total capacity used free }';
  const usageFields = 'consumerCount resources { resourceClass amount }';
  const buildUsage = (consumerCount: number, vcpus: number) => ({
    consumerCount,
    resources: parseAmounts(`VCPU:${vcpus}`),
  });
  const tree = [{ resourceClass: 'VCPU', total: 8, capacity: 6, used: 5, free: 3 }];
  expect(
    await berth.queryData(`{
      fleetUsage ${totalFields}
      aggregate(id: "${getProviderId('A')}") { usage ${totalFields} }
      resourceProvider(name: "cn1") { treeUsage ${totalFields} }
      projectUsage(projectId: "project") { ${usageFields} byConsumerType { type ${usageFields} } }
      ofUser: projectUsage(projectId: "project", userId: "other") { ${usageFields} }
      idle: projectUsage(projectId: "nobody") { ${usageFields} }
      consumerTypeUsages { type ${usageFields} }
    }`),
  ).toEqual({
    fleetUsage: [{ resourceClass: 'VCPU', total: 24, capacity: 22, used: 7, free: 17 }],
    aggregate: { usage: tree },
    resourceProvider: { treeUsage: tree },
    projectUsage: {
      ...buildUsage(2, 5),
      byConsumerType: [
        { type: null, ...buildUsage(1, 1) },
        { type: 'INSTANCE', ...buildUsage(1, 4) },
      ],
    },
    ofUser: buildUsage(1, 1),
    idle: { consumerCount: 0, resources: [] },
    consumerTypeUsages: [
      { type: null, ...buildUsage(1, 1) },
      { type: 'INSTANCE', ...buildUsage(2, 6) },
    ],
  });
});

test('hosts are grouped by failure domain, each with the usage of its tree', async () => {
  await berth.syncTrees('a @east @r1 > numa0..1{VCPU:8} +CUSTOM_FAST; b{VCPU:4} @east; pool{DISK_GB:10}');
  await berth.mutateOrThrow('setAggregate', { id: getProviderId('east'), zone: 'east' });
  await berth.mutateOrThrow('setAggregate', { id: getProviderId('r1'), metadata: [{ key: 'rack', value: '1' }] });
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { numa0: 'VCPU:2', numa1: 'VCPU:3' })] });
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('b'), cordonReason: 'repair' });
  const data = await berth.queryData(`{
    failureDomainKinds
    zones: failureDomains {
      name
      usage { resourceClass used cordoned }
      hosts(resourceClass: "VCPU") { name enabled consumerCount capacity used }
    }
    racks: failureDomains(domain: "rack") { name hostCount }
    fast: failureDomains(filter: { traits: { required: ["CUSTOM_FAST"] } }) { name hosts(resourceClass: "VCPU") { name } }
  }`);
  expect(data).toEqual({
    failureDomainKinds: ['zone', 'rack'],
    zones: [
      {
        name: null,
        usage: [{ resourceClass: 'DISK_GB', used: 0, cordoned: 0 }],
        hosts: [{ name: 'pool', enabled: true, consumerCount: 0, capacity: 0, used: 0 }],
      },
      {
        name: 'east',
        usage: [{ resourceClass: 'VCPU', used: 5, cordoned: 4 }],
        hosts: [
          { name: 'a', enabled: true, consumerCount: 1, capacity: 16, used: 5 },
          { name: 'b', enabled: false, consumerCount: 0, capacity: 4, used: 0 },
        ],
      },
    ],
    racks: [
      { name: null, hostCount: 2 },
      { name: '1', hostCount: 1 },
    ],
    fast: [{ name: 'east', hosts: [{ name: 'a' }] }],
  });
  const { errors } = await berth.graphql('{ failureDomains { hosts(resourceClass: "VCUP") { name } } }');
  expect(errors![0].message).toContain('VCUP');
});

test('headroom counts how many more would fit', async () => {
  await berth.syncTrees('cn1..2{VCPU:8,MEMORY_MB:100}');
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { cn1: 'MEMORY_MB:80' })] });
  const request = 'request: { query: "resources=VCPU:2,MEMORY_MB:10" }';
  expect(await berth.queryData(`{ all: headroom(${request}) some: headroom(${request}, most: 3) }`)).toEqual({
    all: 6,
    some: 3,
  });
});

test('a request reaches the search with its copies, isolation, perTree and permutations', async () => {
  await berth.syncTrees('cn > a{VGPU:2}, b{VGPU:2}');
  const findCandidates = async (args: string) => {
    const { allocationCandidates } = await berth.queryData(
      `{ allocationCandidates(${args}) { exhaustive candidates { mappings { allocations { provider { name } } } } } }`,
    );
    const names = allocationCandidates.candidates.map(({ mappings }: any) =>
      mappings.map(({ allocations }: any) => allocations.map(({ provider }: any) => provider.name).join('+')).join(' '),
    );
    return [names.sort(), allocationCandidates.exhaustive];
  };
  const groups = 'groups: [{ name: "gpu", count: 2, resources: [{ resourceClass: "VGPU", amount: 1 }] }]';
  expect(await findCandidates(`request: { ${groups} }`)).toEqual([['a+a', 'a+b', 'b+b'], true]);
  expect(await findCandidates(`request: { ${groups}, isolate: [["gpu"]] }`)).toEqual([['a+b'], true]);
  expect(await findCandidates(`request: { ${groups} }, perTree: 1`)).toEqual([[expect.any(String)], false]);
  const two = 'request: { query: "resources1=VGPU:1&resources2=VGPU:1", groupPolicy: ISOLATE }';
  expect(await findCandidates(two)).toEqual([['a b'], true]);
  expect(await findCandidates(`${two}, permutations: true`)).toEqual([['a b', 'b a'], true]);
});

test('usage is summed over the providers that pass a filter', async () => {
  await berth.syncTrees('cn{VCPU:9} > old{PGPU:1}, new1..2{PGPU:1} +CUSTOM_H100');
  await berth.mutateOrThrow('claim', { claims: [buildClaim('a', { cn: 'VCPU:1', old: 'PGPU:1', new1: 'PGPU:1' })] });
  const queryUsage = (trait: string) =>
    berth.graphql(`{ fleetUsage(filter: { traits: { required: ["${trait}"] } }) { resourceClass capacity used } }`);
  expect((await queryUsage('CUSTOM_H100')).data.fleetUsage).toEqual([{ resourceClass: 'PGPU', capacity: 2, used: 1 }]);
  expect((await queryUsage('CUSTOM_NONE')).errors).toMatchObject([{ extensions: { field: ['filter', 'traits'] } }]);
});

test('headroom counts a pool once, however many hosts share it, and allocates nothing', async () => {
  await berth.syncTrees('cn1..3{VCPU:4} @A; pool{DISK_GB:70} @A shares');
  const query = '{ headroom(request: { query: "resources=VCPU:1,DISK_GB:10" }) fleetUsage { used } }';
  for (const _ of ['once', 'again']) {
    expect(await berth.queryData(query)).toEqual({ headroom: 7, fleetUsage: [{ used: 0 }, { used: 0 }] });
  }
});

test('the fullest hosts are found by one class, or by the fullest of each', async () => {
  await berth.syncTrees('idle{VCPU:4}; cpu{VCPU:4,MEMORY_MB:8}; gpus{VCPU:4} > g0..3{PGPU:1}; empty');
  const claims = [
    buildClaim('a', { cpu: 'VCPU:2,MEMORY_MB:1' }),
    buildClaim('b', { gpus: 'VCPU:1', g0: 'PGPU:1', g1: 'PGPU:1', g2: 'PGPU:1' }),
  ];
  await berth.mutateOrThrow('claim', { claims });
  const findFullestHosts = async (args: string) =>
    (await berth.queryData(`{ fullestHosts${args} { name } }`)).fullestHosts.map(({ name }: any) => name);
  expect(await findFullestHosts('')).toEqual(['gpus', 'cpu', 'idle']);
  expect(await findFullestHosts('(resourceClass: "VCPU", first: 2)')).toEqual(['cpu', 'gpus']);
  const { errors } = await berth.graphql('{ fullestHosts(resourceClass: "VCPUS") { name } }');
  expect(errors).toMatchObject([{ message: 'Unknown resource class: VCPUS' }]);
});
