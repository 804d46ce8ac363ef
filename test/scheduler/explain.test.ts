import { beforeEach, expect, test } from 'vitest';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';
import { buildRequest } from './support.ts';

const berth = useBerth();

beforeEach(async () => {
  await berth.syncTrees(`
    secret{VCPU:64,MEMORY_MB:64} @vip gpus=8
    alpha{VCPU:8,MEMORY_MB:16} gpus=1 > gpu0..2{PGPU:1}
    beta{VCPU:16,MEMORY_MB:8} +CUSTOM_FAST gpus=2`);
  const filters = [{ name: 'reserved-for-projects', options: { projects: ['acme'] } }];
  await berth.mutateOrThrow('setPolicy', { name: 'acme-only', scope: { aggregateId: getProviderId('vip') }, filters });
  await berth.mutateOrThrow('claim', {
    claims: [buildClaim('theirs', { alpha: 'MEMORY_MB:4' }, { projectId: 'acme' })],
  });
});

const STEPS = 'summary steps { constraint policy hostsRemaining }';
const EVALUATION = 'host { name } failure policy scores { weigher weight score }';
const buildQuery = (selection: string) =>
  `query($request: PlacementRequestInput!) { explain(request: $request) { ${selection} } }`;

async function queryExplanation(request: object, selection = STEPS, token?: string) {
  return (await berth.queryData(buildQuery(selection), { request }, token)).explain;
}

test('a refusal gives the steps, the failed constraint and the nearest miss', async () => {
  const input = { consumer: buildConsumer('vm'), request: buildRequest('VCPU:4,MEMORY_MB:14') };
  const { errors, explanation } = await berth.mutate('schedule', input, `explanation { ${STEPS} }`);
  expect(errors).toMatchObject([{ code: 'NO_VALID_HOST' }]);
  expect(explanation).toEqual({
    summary: 'The last host fails on 14 MEMORY_MB; at best, "alpha" has 12 free.',
    steps: [
      { constraint: 'all hosts', policy: null, hostsRemaining: 3 },
      { constraint: 'not disabled or cordoned', policy: null, hostsRemaining: 3 },
      { constraint: 'filter reserved-for-projects', policy: 'acme-only', hostsRemaining: 2 },
      { constraint: 'enough capacity when empty', policy: null, hostsRemaining: 1 },
      { constraint: '4 VCPU', policy: null, hostsRemaining: 1 },
      { constraint: '14 MEMORY_MB', policy: null, hostsRemaining: 0 },
    ],
  });
});

test.each([
  [buildRequest('VCPU:1'), '2 of 3 hosts can take the request, and "beta" is the best.'],
  [buildRequest('VGPU:1'), 'The last 2 hosts fail on an inventory of VGPU.'],
  [
    { query: 'resources=MEMORY_MB:10&required=CUSTOM_FAST' },
    'The last host fails on 10 MEMORY_MB, even when empty; at best, "beta" has 8 in total.',
  ],
  [{ query: 'resources=PGPU:1&required=CUSTOM_FAST' }, 'The last host fails on traits CUSTOM_FAST.'],
  [
    buildRequest('VCPU:1', { rootCapabilities: [{ key: 'gpus', operator: 'GTE', value: 4 }] }),
    'The last 2 hosts fail on root: gpus >= 4; at best, "beta" has 2.',
  ],
  [
    { groups: [{ name: 'gpu', resources: parseAmounts('PGPU:1'), count: 4 }] },
    'The last host fails on group "gpu": 4 copies of it, even when empty; at best, "alpha" has room for 3.',
  ],
  [
    { query: 'resources1=VCPU:1&resources2=VCPU:2&group_policy=isolate' },
    'The last 2 hosts fail on isolated groups on different providers, even when empty.',
  ],
])('%j has the expected summary', async (request, summary) => {
  expect((await queryExplanation(request)).summary).toBe(summary);
});

test('it says why one host failed, and how the winner scored before its claim', async () => {
  const selection = `explanation { winner { ${EVALUATION} } a: host(id: "alpha") { ${EVALUATION} } s: host(id: "secret") { ${EVALUATION} } }`;
  const { explanation } = await berth.mutateOrThrow(
    'schedule',
    { consumer: buildConsumer('vm'), request: buildRequest('VCPU:12') },
    selection,
  );
  expect(explanation).toEqual({
    winner: {
      host: { name: 'beta' },
      failure: null,
      policy: null,
      scores: [
        { weigher: 'avoid-devices', weight: 100, score: 1 },
        { weigher: 'pack-devices', weight: 1, score: 0.5 },
        { weigher: 'spread', weight: 1, score: 0.25 },
      ],
    },
    a: { host: { name: 'alpha' }, failure: '12 VCPU: "alpha" has 8 in total', policy: null, scores: [] },
    s: { host: { name: 'secret' }, failure: 'filter reserved-for-projects', policy: 'acme-only', scores: [] },
  });
});

test('a tenant learns what it lacks, and nothing of hosts or other tenants', async () => {
  const token = await berth.createToken('member', 'project');
  const refusal = await queryExplanation(buildRequest('MEMORY_MB:14'), STEPS, token);
  expect(refusal.summary).toBe('The last host fails on 14 MEMORY_MB.');
  expect(JSON.stringify([refusal, await queryExplanation(buildRequest('VCPU:1'), STEPS, token)])).not.toMatch(
    /acme|alpha|beta|secret|reserved/,
  );
  const { errors } = await berth.graphql(
    buildQuery('host(id: "secret") { failure }'),
    { request: buildRequest('VCPU:1') },
    token,
  );
  expect(errors).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
});

test('a refusal for a subtree names the groups, and how many copies would fit', async () => {
  await berth.syncTrees(`
    two > (t0{VCPU:4} > ta0..1{VGPU:1}), (t1{VCPU:4} > tb0..2{VGPU:1})
    four > (f0{VCPU:4} > fa0..3{VGPU:1}), (f1{VCPU:4} > fb0..3{VGPU:1})`);
  const groups = [
    { name: 'cpu', resources: parseAmounts('VCPU:1') },
    { name: 'gpu', count: 5, resources: parseAmounts('VGPU:1') },
  ];
  expect((await queryExplanation({ groups, sameSubtree: [['cpu', 'gpu']] })).summary).toBe(
    'The last 2 hosts fail on the same subtree for "cpu" with "gpu", even when empty; at best, "four" has room there for 4 of the 5 copies of "gpu".',
  );
});

test.each([
  [
    'little',
    'MEMORY_MB:64',
    'MEMORY_MB:512',
    'The last 4 hosts fail on group "gpu": 8 copies of it; at best, "g1" has room for 7.',
  ],
  [
    'much',
    'MEMORY_MB:4096',
    'MEMORY_MB:2048',
    'The last 4 hosts fail on 2048 MEMORY_MB, even when empty; at best, "g1" has 1024 in total.',
  ],
])(
  'with %s memory on 50 plain hosts, the reason is about the 4 GPU hosts',
  async (_, plainMemory, memory, expected) => {
    await berth.syncTrees(`g1..4{MEMORY_MB:1024} > gpu0..7{FPGA:1}; p1..50{${plainMemory}}`);
    await berth.mutateOrThrow('claim', {
      claims: [1, 2, 3, 4].map((n) => buildClaim(`c${n}`, { [`g${n}-gpu0`]: 'FPGA:1' })),
    });
    const groups = [{ resources: parseAmounts(memory) }, { name: 'gpu', count: 8, resources: parseAmounts('FPGA:1') }];
    expect((await queryExplanation({ groups })).summary).toBe(expected);
  },
);

test('a request for more devices than one provider has is shown how to use count', async () => {
  await berth.syncTrees('big > big0..7{PGPU:1}');
  const input = { consumer: buildConsumer('vm'), request: { query: 'resources=PGPU:8' } };
  const { errors, explanation } = await berth.mutate('schedule', input, 'explanation { summary }');
  const group = '{ name: "devices", count: 8, resources: [{ resourceClass: "PGPU", amount: 1 }] }';
  expect(errors).toMatchObject([{ code: 'NO_VALID_HOST', message: expect.stringContaining(group) }]);
  expect(explanation.summary).toContain(group);
});

test.each([
  ['host', 'gamma'],
  ['avoidHosts', ['gamma']],
  ['zone', 'north'],
  ['preferredZone', 'north'],
  ['preferredAggregates', [getProviderId('unknown')]],
])('an unknown name in the hint %s is refused by name', async (hint, value) => {
  const input = { consumer: buildConsumer('vm'), request: buildRequest('VCPU:1'), hints: { [hint]: value } };
  expect((await berth.mutate('schedule', input)).errors).toEqual([
    { code: 'NOT_FOUND', message: expect.stringContaining(String(value)), field: ['input', 'hints', hint] },
  ]);
});

test('the nearest miss says when free capacity is promised to a waiting item', async () => {
  await berth.syncTrees('h{PCPU:16}');
  await berth.mutateOrThrow('claim', { claims: ['running', 'ending'].map((id) => buildClaim(id, { h: 'PCPU:4' })) });
  const item = { queue: 'jobs', consumer: buildConsumer('large'), request: buildRequest('PCPU:16') };
  await berth.mutateOrThrow('enqueue', { items: [item] });
  // The release gives the blocked item a provisional set-aside.
  await berth.mutateOrThrow('release', { consumerIds: ['ending'] });
  await expect
    .poll(async () => (await queryExplanation(buildRequest('PCPU:1'))).summary)
    .toBe('The last host fails on 1 PCPU; at best, "h" has 12 free, but 12 of that is set aside or reserved.');
});
