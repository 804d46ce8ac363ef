import { Piscina } from 'piscina';
import { expect, it, vi } from 'vitest';
import { range } from '../../src/lib/numbers.ts';
import { buildItem, createItemsOfSizes } from '../packing/support.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';

const berth = useBerth();

const DRAIN = `query ($ids: [ID!]!, $timeLimitMs: Int) {
  planDrain(providerIds: $ids, timeLimitMs: $timeLimitMs) {
    stages { consumerId source { name } destination { name } candidate { token } }
    unplaced { consumerId reason }
    objectiveBefore
    objectiveAfter
  }
}`;
const IMPACT =
  'query ($domain: String, $first: Int) { failureImpact(domain: $domain, first: $first) { name consumerCount unplacedCount } }';

const planDrain = async (...ids: string[]) => (await berth.queryData(DRAIN, { ids })).planDrain;
const scheduleOn = (host: string, id: string, query: string, consumer?: object) =>
  berth.mutateOrThrow('schedule', buildItem(id, query, { host }, consumer));

it('a plan reads the stored consumers, and each stage passes startMoves', async () => {
  await berth.syncTrees('h1..2{VCPU:8} +CUSTOM_FAST; h3{VCPU:8}');
  await scheduleOn('h1', 'fast', 'resources=VCPU:6&required=CUSTOM_FAST');
  await scheduleOn('h1', 'fixed', 'resources=VCPU:1', { movable: false });
  await berth.mutateOrThrow('claim', { claims: [buildClaim('explicit', { h2: 'VCPU:4' })] });

  const plan = await planDrain('h1');
  expect(plan).toMatchObject({
    stages: [
      [{ consumerId: 'explicit', source: { name: 'h2' }, destination: { name: 'h3' } }],
      [{ consumerId: 'fast', source: { name: 'h1' }, destination: { name: 'h2' } }],
    ],
    unplaced: [{ consumerId: 'fixed', reason: 'It has movable: false.' }],
    objectiveBefore: 2,
    objectiveAfter: 1,
  });
  // The thread's copy of the fleet keeps nothing of the last plan, such as the cordon on h1.
  expect((await planDrain('h2')).stages).toMatchObject([[{ destination: { name: 'h3' } }]]);
  expect((await berth.queryData(IMPACT, { first: 1 })).failureImpact).toEqual([
    { name: 'h1', consumerCount: 2, unplacedCount: 1 },
  ]);

  for (const stage of plan.stages) {
    await berth.mutateOrThrow('startMoves', {
      moves: stage.map(({ consumerId, candidate }: any) => ({ consumerId, candidate: candidate.token })),
    });
    await berth.mutateOrThrow('finishMoves', { consumerIds: stage.map(({ consumerId }: any) => consumerId) });
  }
  expect(await planDrain(getProviderId('h1'))).toMatchObject({ stages: [], objectiveBefore: 1 });
});

it('a plan sees every page of consumers, and the commits made while they are read', async () => {
  await berth.syncTrees('h1{VCPU:3000}; h2{VCPU:2000}');
  await berth.mutateOrThrow('claim', { claims: range(2100).map((index) => buildClaim(`c${index}`, { h1: 'VCPU:1' })) });
  const readPages = berth.store.readConsumerPages.bind(berth.store);
  using _spy = vi.spyOn(berth.store, 'readConsumerPages').mockImplementationOnce(async () => {
    const pages = await readPages();
    await berth.mutateOrThrow('release', { consumerIds: ['c1', 'c2'] });
    await scheduleOn('h1', 'late', 'resources=VCPU:1');
    return pages;
  });
  expect((await berth.queryData(IMPACT, { first: 1 })).failureImpact).toEqual([
    { name: 'h1', consumerCount: 2099, unplacedCount: 99 },
  ]);
});

it('a plan takes no reserved capacity, not even that of a consumer that would have ended before it', async () => {
  await berth.syncTrees('old{VCPU:4} +CUSTOM_FAST; reserved{VCPU:8} +CUSTOM_FAST; slow{VCPU:4}');
  await scheduleOn('old', 'a', 'resources=VCPU:4&required=CUSTOM_FAST');
  await berth.mutateOrThrow('schedule', {
    ...buildItem('short', 'resources=VCPU:4', { host: 'reserved' }),
    maxRunSeconds: 3600,
  });
  await berth.mutateOrThrow('setQueue', { name: 'queue' });
  const startAt = new Date(Date.now() + 7_200_000).toISOString();
  await berth.mutateOrThrow('enqueue', {
    items: [{ ...buildItem('later', 'resources=VCPU:8'), queue: 'queue', startAt, maxRunSeconds: 60 }],
  });
  expect(await planDrain('old')).toMatchObject({ stages: [], unplaced: [{ consumerId: 'a' }] });
});

it.each([
  [DRAIN, { ids: ['nowhere'] }, 'INVALID', '"nowhere"'],
  [DRAIN, { ids: [getProviderId('gone')] }, 'NOT_FOUND', getProviderId('gone')],
  [DRAIN, { ids: [], timeLimitMs: 60_001 }, 'INVALID', '60000'],
  [IMPACT, { domain: 'row' }, 'NOT_FOUND', 'Domain kind "row"'],
  [IMPACT, { first: 1001 }, 'INVALID', '1000'],
])('bad input is refused by name (%#)', async (query, variables, code, text) => {
  const { errors } = await berth.graphql(query, variables);
  expect(errors).toMatchObject([{ extensions: { code }, message: expect.stringContaining(text) }]);
});

it("a project's member may not plan, but may keep a batch in one domain", async () => {
  await berth.syncTrees('h1..2{VCPU:8}');
  const token = await berth.createToken('member', 'project');
  for (const query of [DRAIN, IMPACT, REBALANCE]) {
    expect((await berth.graphql(query, { ids: ['h1'] }, token)).errors).toMatchObject([
      { extensions: { code: 'FORBIDDEN' } },
    ]);
  }
  const items = createItemsOfSizes([2, 3], { topologyLevels: ['host'] });
  expect(await berth.mutate('scheduleBatch', { items }, 'strategy hostsUsed', token)).toMatchObject({
    strategy: 'topology',
    hostsUsed: 1,
  });
});

const REBALANCE = `query ($objective: RebalanceObjectiveInput! = { consolidate: true }, $filter: ResourceProviderFilterInput, $maxMoves: Int) {
  planRebalance(objective: $objective, providerFilter: $filter, maxMoves: $maxMoves) {
    stages { consumerId destination { name } }
    objectiveBefore
    objectiveAfter
  }
}`;

it.each([
  [{ objective: { defragmentFor: { query: 'resources=VCPU:8' } } }, 0, 1, 'a', 'h2'],
  [{ objective: { consolidate: true }, filter: { ids: ['h1', 'h2'] } }, 2, 1, 'a', 'h2'],
  [{ objective: { balanceClasses: ['VCPU'] }, maxMoves: 1 }, 0.75, 0.5, 'c', 'h1'],
])(
  'planRebalance optimises each objective (%#)',
  async (variables, objectiveBefore, objectiveAfter, consumerId, name) => {
    await berth.syncTrees('h1..2{VCPU:8}');
    const claims = [
      buildClaim('a', { h1: 'VCPU:1' }),
      buildClaim('b', { h2: 'VCPU:4' }),
      buildClaim('c', { h2: 'VCPU:2' }),
    ];
    await berth.mutateOrThrow('claim', { claims });
    expect((await berth.queryData(REBALANCE, variables)).planRebalance).toEqual({
      stages: [[{ consumerId, destination: { name } }]],
      objectiveBefore,
      objectiveAfter,
    });
  },
);

it.each([
  [{ objective: { consolidate: false } }, 'consolidate must be true'],
  [{ objective: { consolidate: true, balanceClasses: ['VCPU'] } }, 'xactly one'],
  [{ objective: { balanceClasses: [] } }, 'must name a resource class'],
  [{ objective: { balanceClasses: ['CUSTOM_NONE'] } }, 'Unknown resource class: CUSTOM_NONE'],
  [{ objective: { defragmentFor: { query: 'resources=VCPU:1&required=CUSTOM_NONE' } } }, 'Unknown trait: CUSTOM_NONE'],
  [{ filter: { ids: ['nowhere'] } }, '"nowhere"'],
  [{ maxMoves: 10_001 }, '10000'],
  [{ maxMoves: -1 }, 'maxMoves'],
])('planRebalance refuses bad input by name (%#)', async (variables, text) => {
  expect((await berth.graphql(REBALANCE, variables)).errors).toMatchObject([
    { message: expect.stringContaining(text) },
  ]);
});

it('planRebalance stops its thread when the client disconnects', async () => {
  await berth.syncTrees('h0..39{VCPU:1000}');
  const claims = range(200).map((index) => buildClaim(`c${index}`, { [`h${index % 40}`]: `VCPU:${index + 1}` }));
  await berth.mutateOrThrow('claim', { claims });
  using runOnThread = vi.spyOn(Piscina.prototype, 'run');
  const controller = new AbortController();
  const query = '{ planRebalance(objective: { balanceClasses: ["VCPU"] }, timeLimitMs: 60000) { objectiveAfter } }';
  const request = fetch(`${berth.url}/graphql`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'x-auth-token': berth.adminToken },
    body: JSON.stringify({ query }),
    signal: controller.signal,
  });
  await vi.waitUntil(() => runOnThread.mock.calls.length > 0, 30_000);

  controller.abort();
  await expect(request).rejects.toThrow();
  await expect(runOnThread.mock.results[0]!.value).rejects.toMatchObject({ name: 'AbortError' });
});
