import { expect, test } from 'vitest';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';

const berth = useBerth();

const ALLOCATION = 'provider { name } resources { resourceClass amount }';
const QUERY = `query($request: PlacementRequestInput!, $first: Int, $perTree: Int, $permutations: Boolean) {
  allocationCandidates(request: $request, first: $first, perTree: $perTree, permutations: $permutations) {
    exhaustive
    candidates { token host { name } allocations { ${ALLOCATION} } mappings { group allocations { ${ALLOCATION} } } }
  }
}`;

const formatAllocations = (allocations: any[]) =>
  allocations
    .map(({ provider, resources }) => `${provider.name}(${resources.map((resource: any) => resource.amount)})`)
    .join('+');
const formatMappings = ({ mappings }: any) =>
  mappings.map(({ group, allocations }: any) => `${group}=${formatAllocations(allocations)}`).join(' ');

async function searchCandidates(request: object | string, options: object = {}) {
  const variables = { request: typeof request === 'string' ? { query: request } : request, first: 100, ...options };
  return (await berth.queryData(QUERY, variables)).allocationCandidates;
}

async function findMappings(request: object | string, options?: object): Promise<string[]> {
  return (await searchCandidates(request, options)).candidates.map(formatMappings);
}

const createGroups = (count: number, text: string) =>
  Array.from({ length: count }, (_, index) => ({ name: `g${index}`, resources: parseAmounts(text) }));

test('two disks on one provider keep their own amounts, also after the claim', async () => {
  await berth.syncTrees('cn{DISK_GB:100}');
  const { candidates } = await searchCandidates('resources1=DISK_GB:50&resources2=DISK_GB:25&group_policy=none');
  expect(candidates.map(formatMappings)).toEqual(['1=cn(50) 2=cn(25)']);
  expect(formatAllocations(candidates[0].allocations)).toBe('cn(75)');

  await berth.mutateOrThrow('claim', { claims: [{ consumer: buildConsumer('vm'), candidate: candidates[0].token }] });
  const stored = await berth.queryData(`{ consumer(id: "vm") { mappings { group allocations { ${ALLOCATION} } } } }`);
  expect(formatMappings(stored.consumer)).toBe('1=cn(50) 2=cn(25)');
});

test('isolation does not bind the unnamed group', async () => {
  await berth.syncTrees('cn > a{VCPU:8}, b{VCPU:8}');
  expect((await findMappings('resources=VCPU:1&resources1=VCPU:2&group_policy=isolate')).sort()).toEqual([
    '=a(1) 1=a(2)',
    '=a(1) 1=b(2)',
    '=b(1) 1=a(2)',
    '=b(1) 1=b(2)',
  ]);
});

test('a shared disk serves every host of its aggregate', async () => {
  await berth.syncTrees('cn1..3{VCPU:8} @A; ss{DISK_GB:100} @A shares');
  expect(await findMappings('resources=DISK_GB:10&resources1=VCPU:1')).toEqual(
    [1, 2, 3].map((n) => `=ss(10) 1=cn${n}(1)`),
  );
  const { candidates } = await searchCandidates('resources=DISK_GB:10');
  expect(candidates.map(({ host }: any) => host.name)).toEqual(['ss']);
});

test('a sharing provider may be a child', async () => {
  await berth.syncTrees('cn{VCPU:8} @A; array > pool{DISK_GB:100} @A shares');
  expect(await findMappings('resources=VCPU:1,DISK_GB:10')).toEqual(['=cn(1)+pool(10)']);
});

test('a group without resources keeps its filters', async () => {
  await berth.syncTrees('cn > nic +CUSTOM_NIC > pf{SRIOV_NET_VF:4}; other');
  const findWithFilter = (filter: string) =>
    findMappings(`resources_vf=SRIOV_NET_VF:1&${filter}&same_subtree=_vf,_x&group_policy=none`);
  const expectProviders = (...names: string[]) => names.map((name) => expect.stringContaining(`_x=${name}()`));
  expect(await findWithFilter(`in_tree_x=${getProviderId('cn')}`)).toEqual(expectProviders('cn', 'nic', 'pf'));
  expect(await findWithFilter('required_x=!CUSTOM_NIC')).toEqual(expectProviders('cn', 'pf'));
  expect(await findWithFilter(`in_tree_x=${getProviderId('other')}`)).toEqual([]);
});

test('copies of a group make one mapping, and may be isolated', async () => {
  await berth.syncTrees('cn > a{VGPU:2}, b{VGPU:2}');
  const request = { groups: [{ name: 'gpu', resources: parseAmounts('VGPU:1'), count: 2 }] };
  expect(await findMappings(request)).toEqual(['gpu=a(1)+a(1)', 'gpu=a(1)+b(1)', 'gpu=b(1)+b(1)']);
  expect(await findMappings({ ...request, isolate: [['gpu']] })).toEqual(['gpu=a(1)+b(1)']);
});

test('the sum over groups must fit', async () => {
  await berth.syncTrees('cn > g{VGPU:2}');
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { g: 'VGPU:1' })] });
  expect(await findMappings({ groups: createGroups(2, 'VGPU:1') })).toEqual([]);
});

test('wide trees are decided within the search budget', async () => {
  await berth.syncTrees('cn > gpu1..16{PGPU:1}');
  expect(await searchCandidates({ groups: createGroups(8, 'PGPU:1') }, { first: 1 })).toMatchObject({
    candidates: [{}],
    exhaustive: false,
  });
  expect(await searchCandidates({ groups: createGroups(16, 'PGPU:1') })).toMatchObject({
    candidates: [{}],
    exhaustive: true,
  });
  expect(await searchCandidates({ groups: createGroups(17, 'PGPU:1') })).toEqual({ candidates: [], exhaustive: true });
  const distinctGroups = createGroups(17, 'PGPU:1').map((group) => ({
    ...group,
    aggregates: { forbidden: [getProviderId(group.name)] },
  }));
  expect(await searchCandidates({ groups: distinctGroups })).toEqual({ candidates: [], exhaustive: true });
});

test('interchangeable groups are collapsed unless permutations are asked for, and trees are visited round-robin', async () => {
  await berth.syncTrees('cn1..2 > gpu1..4{PGPU:1}');
  const request = { groups: createGroups(3, 'PGPU:1') };
  const { candidates } = await searchCandidates(request);
  expect(candidates.map(({ host }: any) => host.name).join()).toBe('cn1,cn2,cn1,cn2,cn1,cn2,cn1,cn2');
  expect(new Set(await findMappings(request, { permutations: true })).size).toBe(2 * 4 * 3 * 2);
  expect(await searchCandidates(request, { perTree: 1 })).toMatchObject({ candidates: [{}, {}], exhaustive: false });
});

test('an exhausted budget is reported as such, never as no candidates', async () => {
  // No two groups fit on one disk, but the total capacity suffices, and no two disks or groups are equal.
  await berth.syncTrees(`cn > ${Array.from({ length: 14 }, (_, n) => `d${n}{DISK_GB:${180 + n}}`).join(', ')}`);
  const request = {
    groups: createGroups(15, '').map((group, n) => ({ ...group, resources: parseAmounts(`DISK_GB:${100 + n}`) })),
  };
  const { errors } = await berth.graphql(QUERY, { request, first: 1 });
  expect(errors).toMatchObject([{ extensions: { code: 'LIMIT_EXCEEDED' } }]);
});

test.each([
  [{ query: 'resources=VCPU:100,VCPU:1' }, 'VCPU'],
  [{ query: 'resources=VCPU:1&resources1=VCPU:1&required1=CUSTOM_NOPE' }, 'CUSTOM_NOPE'],
  [{ groups: [{ resources: parseAmounts('CUSTOM_NOPE:1') }] }, 'CUSTOM_NOPE'],
  [{ groups: [{ resources: parseAmounts('VCPU:0') }] }, 'amount'],
  [{ groups: [{ resources: parseAmounts('VCPU:1'), count: 2 }] }, 'count'],
  [{ groups: createGroups(1, 'VCPU:1'), isolate: [['g0', 'typo']] }, 'typo'],
  [{ groups: [...createGroups(1, 'VCPU:1'), { name: 'bare' }] }, 'sameSubtree'],
  [{ groups: createGroups(1, 'VCPU:1'), query: 'resources=VCPU:1' }, 'exactly one'],
  [{ groups: [{ name: 'many', resources: parseAmounts('VCPU:1'), count: 1e9 }] }, 'limit'],
])('%j is an error that names %s', async (request, cause) => {
  const { errors } = await berth.graphql(QUERY, { request, first: 1 });
  expect(errors).toMatchObject([{ message: expect.stringContaining(cause), extensions: { code: 'INVALID' } }]);
});
