import { describe, expect, it, vi } from 'vitest';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { buildItem, createItemsOfSizes, STRATEGIES } from './support.ts';

const berth = useBerth();
const FIELDS = `strategy hostsUsed lowerBound unplaced { consumerId reason }
  placements { consumerId candidate { host { name } } }`;

const scheduleBatch = (input: object, extraFields = '', token?: string) =>
  berth.mutate('scheduleBatch', input, `${FIELDS} ${extraFields}`, token);
const formatHostNames = ({ placements }: any) => placements.map(({ candidate }: any) => candidate.host.name).join(' ');
const getUsedCpus = (name: string) => berth.store.fleet.trees.get(getProviderId(name))!.inventories.get('VCPU')!.used;

describe('strategies', () => {
  it.each([
    ['first-fit', 'h1 h2 h1 h2 h1'],
    ['next-fit', 'h1 h2 h2 h3 h3'],
    ['spread', 'h1 h2 h3 h3 h1'],
    ['weigh', 'h1 h2 h3 h3 h1'],
    ['stack', 'h1 h2 h2 h1 h1'],
  ])('%s takes the items in the given order', async (strategy, hosts) => {
    await berth.syncTrees('h1..3{VCPU:10}');
    expect(formatHostNames(await scheduleBatch({ items: createItemsOfSizes([5, 6, 3, 4, 1]), strategy }))).toBe(hosts);
  });

  it('subset-match gives a host the subset that fills it, not the largest item', async () => {
    await berth.syncTrees('h{VCPU:10}');
    const result = await scheduleBatch({
      items: createItemsOfSizes([7, 6, 1, 4]),
      strategy: 'subset-match',
      atomic: false,
    });
    expect(result.placements.map((placement: any) => placement.consumerId)).toEqual(['c1', 'c3']);
  });

  it('a thread that keeps its providers plans on the current usage and configuration', async () => {
    await berth.syncTrees('h1..2{VCPU:10}');
    const previewBatch = async () =>
      formatHostNames(
        await scheduleBatch({ items: createItemsOfSizes([6, 4]), strategy: 'subset-match', dryRun: true }),
      );
    expect([await previewBatch(), await previewBatch()]).toEqual(['h1 h1', 'h1 h1']);
    await berth.mutateOrThrow('claim', { claims: [buildClaim('other', { h1: 'VCPU:6' })] });
    expect(await previewBatch()).toBe('h2 h1');
    await berth.syncTrees('h1{VCPU:16}');
    expect(await previewBatch()).toBe('h1 h1');
  });

  it('optimize beats first fit decreasing, and stops at the bound', async () => {
    await berth.syncTrees('h1..4{VCPU:10}');
    const input = { items: createItemsOfSizes([4, 4, 3, 3, 3, 3]), strategy: 'optimize', timeLimitMs: 60_000 };
    expect(await scheduleBatch(input, 'utilisation { resourceClass capacity used ratio }')).toMatchObject({
      errors: [],
      hostsUsed: 2,
      lowerBound: 2,
      utilisation: [{ resourceClass: 'VCPU', capacity: 20, used: 20, ratio: 1 }],
    });
  });

  it('are named by the client, else by the most specific policy that covers the batch', async () => {
    await berth.syncTrees('h1..3{VCPU:10}');
    const getStrategy = async (input: object) =>
      (await scheduleBatch({ items: createItemsOfSizes([1, 1]), dryRun: true, ...input })).strategy;
    expect(await getStrategy({})).toBe('weigh');
    await berth.mutateOrThrow('setPolicy', { name: 'all', weighers: [{ name: 'stack' }] });
    expect(await getStrategy({})).toBe('weigh');
    await berth.mutateOrThrow('setPolicy', { name: 'all', strategy: 'next-fit' });
    await berth.mutateOrThrow('setPolicy', { name: 'ours', scope: { projectId: 'project' }, strategy: 'optimize' });
    expect(await getStrategy({})).toBe('optimize');
    expect(await getStrategy({ strategy: 'stack' })).toBe('stack');
    const foreign = buildItem('x', 'resources=VCPU:1', {}, { projectId: 'other' });
    expect(await getStrategy({ items: [...createItemsOfSizes([1]), foreign] })).toBe('next-fit');
  });

  it('spread and stack follow soft hints', async () => {
    await berth.syncTrees('h1..2{VCPU:10}; h3{VCPU:10} @A');
    const items = createItemsOfSizes([1, 1], { preferredAggregates: [getProviderId('A')] });
    for (const strategy of ['spread', 'stack'])
      expect(formatHostNames(await scheduleBatch({ items, strategy, dryRun: true }))).toBe('h3 h3');
  });
});

describe.each(STRATEGIES)('under %s', (strategy) => {
  it('an atomic batch that does not fit changes nothing, and best effort places the rest', async () => {
    await berth.syncTrees('h{VCPU:8}');
    const items = createItemsOfSizes([3, 9, 5]);
    const unplaced = [{ consumerId: 'c1', reason: expect.stringContaining('VCPU') }];
    expect(await scheduleBatch({ items, strategy })).toMatchObject({
      errors: [{ code: 'NO_VALID_HOST', field: ['input', 'items', '1', 'request'] }],
      placements: [],
      unplaced,
    });
    expect(await scheduleBatch({ items, strategy, atomic: false, dryRun: true })).toMatchObject({
      errors: [],
      unplaced,
    });
    expect(getUsedCpus('h')).toBe(0);
    expect(await scheduleBatch({ items, strategy, atomic: false })).toMatchObject({
      errors: [],
      unplaced,
      hostsUsed: 1,
    });
    expect(getUsedCpus('h')).toBe(8);
  });

  it('a resize counts what the consumer holds, and releases capacity for others', async () => {
    await berth.syncTrees('h{VCPU:8}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('old', { h: 'VCPU:8' })] });
    const items = [buildItem('new', 'resources=VCPU:5'), buildItem('old', 'resources=VCPU:3', {}, { generation: 1 })];
    expect(await scheduleBatch({ items, strategy, timeLimitMs: 50 })).toMatchObject({ errors: [], hostsUsed: 1 });
    expect(getUsedCpus('h')).toBe(8);
  });
});

describe('an external plan', () => {
  const createPinnedItem = (host: string, id: string, cpus: number, hints?: object) =>
    buildItem(id, `resources=VCPU:${cpus}`, { host: getProviderId(host), ...hints });

  it('is claimed as it is', async () => {
    await berth.syncTrees('h1..3{VCPU:8}');
    expect(
      formatHostNames(
        await scheduleBatch({
          items: [createPinnedItem('h3', 'a', 4), createPinnedItem('h2', 'b', 8), createPinnedItem('h3', 'c', 4)],
        }),
      ),
    ).toBe('h3 h2 h3');
  });

  it('is refused whole, with the reason for each item', async () => {
    await berth.syncTrees('h1..2{VCPU:8}; h3{VCPU:8} @A');
    await berth.mutateOrThrow('setServerGroup', { name: 'apart', projectId: 'project', policy: 'ANTI_AFFINITY' });
    const filters = [{ name: 'reserved-for-projects', options: { projects: ['other'] } }];
    await berth.mutateOrThrow('setPolicy', { name: 'theirs', scope: { aggregateId: getProviderId('A') }, filters });
    const apart = { serverGroup: 'apart' };
    const items = [
      createPinnedItem('h1', 'a', 6),
      createPinnedItem('h1', 'b', 6),
      createPinnedItem('h2', 'c', 1, apart),
      createPinnedItem('h2', 'd', 1, apart),
    ];

    const result = await scheduleBatch({
      items: [...items, createPinnedItem('h3', 'e', 1), createPinnedItem('h9', 'f', 1)],
    });

    expect(result.unplaced).toEqual([
      { consumerId: 'b', reason: expect.stringMatching(/"h1".*VCPU/) },
      { consumerId: 'd', reason: expect.stringContaining('server group "apart"') },
      { consumerId: 'e', reason: expect.stringContaining('reserved-for-projects') },
      { consumerId: 'f', reason: expect.stringContaining('No provider') },
    ]);
    expect(['h1', 'h2', 'h3'].map(getUsedCpus)).toEqual([0, 0, 0]);
  });
});

it('a retry with the same key gives the first result, and one without it a conflict', async () => {
  await berth.syncTrees('h1..2{VCPU:8}');
  const input = { items: createItemsOfSizes([4, 4]), strategy: 'optimize', idempotencyKey: 'once' };
  const first = await scheduleBatch(input);
  expect(first.errors).toEqual([]);
  expect(await scheduleBatch(input)).toEqual(first);
  expect((await scheduleBatch({ ...input, idempotencyKey: null })).errors).toMatchObject([
    { code: 'GENERATION_CONFLICT' },
  ]);
  expect(getUsedCpus('h1') + getUsedCpus('h2')).toBe(8);
});

it('a small batch that needs a long search is planned off the write lock, once for its key', async () => {
  await berth.syncTrees('h1..60{VCPU:10}');
  const items = createItemsOfSizes([...Array(150).fill(1), ...Array(45).fill(10)]);
  using preview = vi.spyOn(berth.store, 'preview');
  const result = await scheduleBatch({ items, idempotencyKey: 'long' });
  expect([result.strategy, preview.mock.calls.length]).toEqual(['weigh', 1]);
  expect(result).toMatchObject({ errors: [], hostsUsed: 60 });
  expect(await scheduleBatch({ items, idempotencyKey: 'long' })).toEqual(result);
});

it('ttlSeconds makes holds', async () => {
  await berth.syncTrees('h{VCPU:8}');
  const { placements } = await scheduleBatch(
    { items: createItemsOfSizes([1]), ttlSeconds: 3600 },
    'placements { consumer { expiresAt } }',
  );
  expect(new Date(placements[0].consumer.expiresAt).getTime()).toBeGreaterThan(Date.now());
});

it('concurrent batches that all plan for the same hosts are repaired, and fill the fleet exactly', async () => {
  await berth.syncTrees('h1..6{VCPU:8}');
  const results = await Promise.all(
    [...'abcdef'].map((name) =>
      scheduleBatch({
        items: [1, 2].map((index) => buildItem(name + index, 'resources=VCPU:4')),
        strategy: 'optimize',
      }),
    ),
  );
  expect(results.flatMap(({ errors }) => errors)).toEqual([]);
  expect([1, 2, 3, 4, 5, 6].map((index) => getUsedCpus(`h${index}`))).toEqual([8, 8, 8, 8, 8, 8]);
});

it.each([
  [{ items: createItemsOfSizes([1]), strategy: 'magic' }, ['strategy'], 'Unknown strategy "magic"'],
  [{ items: createItemsOfSizes([1]), timeLimitMs: 60_001 }, ['timeLimitMs'], '60000'],
  [{ items: [...createItemsOfSizes([1]), ...createItemsOfSizes([2])] }, ['items', '1'], 'c0'],
  [{ items: createItemsOfSizes(Array(10_001).fill(1)) }, ['items'], '10000'],
])('bad input is refused by name (%#)', async (input, field, text) => {
  const { errors } = await scheduleBatch(input);
  expect(errors).toEqual([{ code: 'INVALID', field: ['input', ...field], message: expect.stringContaining(text) }]);
});

it('an empty batch, and a batch on an empty fleet, get ordinary results', async () => {
  expect(await scheduleBatch({ items: [], strategy: 'optimize' })).toMatchObject({ errors: [], hostsUsed: 0 });
  for (const strategy of STRATEGIES) {
    const { unplaced } = await scheduleBatch({ items: createItemsOfSizes([1]), strategy, atomic: false });
    expect(unplaced).toEqual([{ consumerId: 'c0', reason: 'The fleet has no hosts.' }]);
  }
});

it('a tenant keeps to its project, names no host, and learns nothing of the usage of others', async () => {
  await berth.syncTrees('secret{VCPU:8}');
  const token = await berth.createToken('member', 'project');
  const sendBatch = (items: object[], fields = 'unplaced { reason }') =>
    berth.mutate('scheduleBatch', { items, strategy: 'optimize' }, fields, token);
  const forbidden = { errors: [{ code: 'FORBIDDEN' }] };
  expect(await sendBatch([buildItem('a', 'resources=VCPU:1', {}, { projectId: 'other' })])).toMatchObject(forbidden);
  expect(await sendBatch(createItemsOfSizes([1], { host: 'secret' }))).toMatchObject(forbidden);
  const refused = await sendBatch(createItemsOfSizes([9]));
  expect(refused.unplaced).toHaveLength(1);
  expect(JSON.stringify(refused)).not.toMatch(/secret|8/);
  const query = 'mutation { scheduleBatch(input: { items: [] }) { utilisation { used } } }';
  expect((await berth.graphql(query, {}, token)).errors).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
});
