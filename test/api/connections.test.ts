import { getNamedType, isObjectType } from 'graphql';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { schema } from '../../src/graphql/schema.ts';
import { Berth, buildClaim, buildConsumer, getProviderId } from '../support/berth.ts';

const START = Date.UTC(2030, 0);
const MINUTE = 60_000;
/** In creation order, which differs from the order of the names. */
const NAMES = ['d', 'a', 'e', 'c', 'b'];
const SORTED_NAMES = NAMES.toSorted();

const berth = new Berth();
let now = START;

beforeAll(async () => {
  await berth.start({ store: { now: () => now } });
  await berth.syncTrees('pool{DISK_GB:99} @all shares');
  await berth.mutateOrThrow('setAggregate', { id: getProviderId('all'), name: 'all' });
  for (const [index, name] of NAMES.entries()) {
    // Pairs share a time, so that the id must break ties.
    now = START + (1 + Math.floor(index / 2)) * MINUTE;
    const owner = { projectId: name };
    await berth.syncTrees(`${name} @all @group-${name} > ${name}-numa{VCPU:8}`);
    const claims = [buildClaim(`vm-${name}`, { [`${name}-numa`]: 'VCPU:1', pool: 'DISK_GB:1' }, owner)];
    await berth.mutateOrThrow('claim', { claims });
    await berth.mutateOrThrow('setQueue', { name });
    await berth.mutateOrThrow('setQuota', { ...owner, maximum: { consumers: 9 } });
    await berth.mutateOrThrow('setPolicy', { name, scope: owner });
    await berth.mutateOrThrow('setServerGroup', { ...owner, name, policy: 'AFFINITY' });
    const request = { query: 'resources=VCPU:99' };
    const item = { consumer: buildConsumer(`job-${name}`, owner), request, priority: index };
    await berth.mutateOrThrow('enqueue', { items: [{ ...item, queue: name === 'e' ? 'e' : 'd' }] });
    await berth.createToken('reader');
  }
  return () => berth.close();
});

/** A connection field. `%` in `path` stands for the field with its arguments and selection. */
interface List {
  readonly field: string;
  readonly key: string;
  readonly args?: string;
  readonly path?: string;
}

async function fetchPage({ field, key, args = '', path = '%' }: List, variables: object, token?: string) {
  const page = `page: ${field}(first: $first, last: $last, after: $after, before: $before, ${args}) {
    totalCount nodes { key: ${key} } edges { cursor node { key: ${key} } }
    pageInfo { hasNextPage hasPreviousPage startCursor endCursor }
  }`;
  const query = `query($first: Int, $last: Int, $after: String, $before: String) { ${path.replace('%', page)} }`;
  const data = await berth.queryData(query, variables, token);
  return data.page ?? Object.values<any>(data)[0].page;
}

async function listKeys(list: List, token?: string): Promise<string[]> {
  return (await fetchPage(list, {}, token)).nodes.map(({ key }: any) => key);
}

const withPrefix = (prefix: string, names: string) => [...names].map((name) => prefix + name);
const orderBy = (field: string, direction = 'ASC') => `orderBy: { field: ${field}, direction: ${direction} }`;
const HOSTS = `filter: { ids: ${JSON.stringify(SORTED_NAMES)} }`;

const ORDERED_LISTS: [List, string[]][] = [
  [{ field: 'resourceProviders', key: 'name', args: HOSTS }, NAMES],
  [{ field: 'resourceProviders', key: 'name', args: `${HOSTS} ${orderBy('NAME')}` }, SORTED_NAMES],
  [{ field: 'resourceProviders', key: 'name', args: `${HOSTS} ${orderBy('CREATED_AT', 'DESC')}` }, NAMES.toReversed()],
  [{ field: 'providers', key: 'name', path: 'aggregate(name: "all") { % }' }, ['pool', ...NAMES]],
  [{ field: 'consumers', key: 'id' }, withPrefix('vm-', 'abcde')],
  [{ field: 'consumers', key: 'id', args: orderBy('ID', 'DESC') }, withPrefix('vm-', 'edcba')],
  [{ field: 'consumers', key: 'id', args: orderBy('CREATED_AT') }, withPrefix('vm-', 'adceb')],
  [{ field: 'consumers', key: 'id', args: orderBy('UPDATED_AT', 'DESC') }, withPrefix('vm-', 'becda')],
  [{ field: 'consumers', key: 'id', path: 'resourceProvider(name: "pool") { % }' }, withPrefix('vm-', 'abcde')],
  [{ field: 'queueItems', key: 'consumerId' }, withPrefix('job-', 'adceb')],
  [{ field: 'queueItems', key: 'consumerId', args: orderBy('QUEUE_ORDER') }, withPrefix('job-', 'bcead')],
  [{ field: 'items', key: 'consumerId', path: 'queue(name: "d") { % }' }, withPrefix('job-', 'bcad')],
  [
    { field: 'items', key: 'consumerId', path: 'queue(name: "d") { % }', args: orderBy('CONSUMER_ID', 'DESC') },
    withPrefix('job-', 'dcba'),
  ],
  [{ field: 'queues', key: 'name' }, SORTED_NAMES],
  [{ field: 'quotas', key: 'projectId' }, SORTED_NAMES],
  [{ field: 'policies', key: 'name' }, SORTED_NAMES],
  [{ field: 'serverGroups', key: 'name' }, SORTED_NAMES],
  [{ field: 'projectUsages', key: 'projectId' }, SORTED_NAMES],
  [{ field: 'history', key: 'key', args: 'filter: { kinds: [CONSUMER] }' }, withPrefix('vm-', 'bcead')],
];

const OTHER_LISTS: List[] = [
  { field: 'tokens', key: 'id' },
  { field: 'aggregates', key: 'id' },
  { field: 'resourceProviders', key: 'id', args: orderBy('UPDATED_AT') },
  { field: 'history', key: 'cursor', args: 'filter: { kinds: [PROVIDER] }' },
];

describe('a connection', () => {
  test("has all of Relay's fields and arguments", () => {
    const fields = Object.values(schema.getTypeMap())
      .flatMap((type) => (isObjectType(type) ? Object.values(type.getFields()) : []))
      .filter(({ type }) => getNamedType(type).name.endsWith('Connection'));
    expect(fields.length).toBeGreaterThan(12);
    for (const { args, type } of fields) {
      expect(args.map(({ name }) => name)).toEqual(expect.arrayContaining(['first', 'after', 'last', 'before']));
      expect(Object.keys((getNamedType(type) as any).getFields())).toEqual([
        'edges',
        'nodes',
        'pageInfo',
        'totalCount',
      ]);
    }
  });

  test.each(ORDERED_LISTS)('is in the expected order: %j', async (list, expected) => {
    expect(await listKeys(list)).toEqual(expected);
  });

  test.each([...ORDERED_LISTS.map(([list]) => list), ...OTHER_LISTS])('pages both ways: %j', async (list) => {
    const { edges, totalCount } = await fetchPage(list, {});
    expect(totalCount).toBe(edges.length);
    const expectSlice = async (variables: object, start: number, end: number) => {
      const expected = edges.slice(start, end);
      expect(await fetchPage(list, variables), JSON.stringify(variables)).toEqual({
        totalCount,
        edges: expected,
        nodes: expected.map(({ node }: any) => node),
        pageInfo: {
          hasPreviousPage: start > 0,
          hasNextPage: end < totalCount,
          startCursor: expected[0].cursor,
          endCursor: expected.at(-1).cursor,
        },
      });
    };
    for (let start = 0; start < totalCount; start += 3)
      await expectSlice({ first: 3, after: edges[start - 1]?.cursor }, start, start + 3);
    for (let end = totalCount; end > 0; end -= 3)
      await expectSlice({ last: 3, before: edges[end]?.cursor }, Math.max(0, end - 3), end);
    const bounds = { after: edges[0].cursor, before: edges[3].cursor };
    for (const size of [{ first: 9 }, { last: 9 }])
      expect((await fetchPage(list, { ...bounds, ...size })).edges).toEqual(edges.slice(1, 3));
  });

  test('counts only if `totalCount` is selected, and with one statement for a whole level', async () => {
    const countQueryStatements = (query: string) => berth.countStatements(() => berth.queryData(query));
    expect(await countQueryStatements('{ consumers { nodes { id allocations { provider { name } } } } }')).toBe(1);
    expect(await countQueryStatements('{ consumers { totalCount } }')).toBe(2);
    expect(await countQueryStatements('{ resourceProviders { nodes { consumers { totalCount } } } }')).toBe(2);
  });

  test('accepts cursors in the format of version 0.1', async () => {
    const getKeysAfter = async (field: string, key: string, cursorKey: unknown) => {
      const after = Buffer.from(JSON.stringify(cursorKey)).toString('base64url');
      return (await fetchPage({ field, key }, { after, first: 1 })).nodes;
    };
    expect(await getKeysAfter('resourceProviders', 'name', 1)).toEqual([{ key: 'd' }]);
    expect(await getKeysAfter('consumers', 'id', 'vm-b-deleted')).toEqual([{ key: 'vm-c' }]);
    expect(await getKeysAfter('queues', 'name', 'c')).toEqual([{ key: 'd' }]);
  });

  test.each([
    ['first: 1, last: 1', 'INVALID', 'last'],
    ['last: -1', 'INVALID', 'last'],
    ['last: 1001', 'LIMIT_EXCEEDED', 'last'],
    ['before: "x"', 'INVALID', 'before'],
    [`after: "${btoa('"vm-a"')}", ${orderBy('CREATED_AT')}`, 'INVALID', 'after'],
    [`after: "${btoa('["createdAt",9007199254740991,"a"]')}", ${orderBy('CREATED_AT')}`, 'INVALID', 'after'],
  ])('rejects %s', async (args, code, field) => {
    const { errors } = await berth.graphql(`{ consumers(${args}) { totalCount } }`);
    expect(errors).toMatchObject([{ extensions: { code, field: [field] } }]);
  });
});

describe('a filter', () => {
  const listProviders = (filter: string) =>
    listKeys({ field: 'resourceProviders', key: 'name', args: `filter: ${filter}` });
  const listHistory = (filter: string) => listKeys({ field: 'history', key: 'key', args: `filter: ${filter}` });
  const formatMinute = (minute: number) => `"${new Date(START + minute * MINUTE).toISOString()}"`;

  test('takes names in place of ids', async () => {
    expect(await listProviders(`{ ids: ["b", "${getProviderId('a')}"] }`)).toEqual(['a', 'b']);
    expect(await listProviders('{ inTree: "c-numa" }')).toEqual(['c', 'c-numa']);
    expect(await listProviders('{ aggregates: { anyOf: [["all"]] }, nameContains: "o" }')).toEqual(['pool']);
    expect(await listKeys({ field: 'consumers', key: 'id', args: 'filter: { inTree: "c" }' })).toEqual(['vm-c']);
    expect(await listHistory('{ key: "c-numa" }')).toEqual([getProviderId('c-numa')]);
  });

  test('takes names in a request and its hints', async () => {
    const resources = [{ resourceClass: 'VCPU', amount: 1 }];
    const request = { groups: [{ resources, inTree: 'c', aggregates: { required: ['all'] } }] };
    const query = 'query($request: PlacementRequestInput!) { headroom(request: $request) }';
    expect(await berth.queryData(query, { request })).toEqual({ headroom: 7 });
    const input = { consumer: buildConsumer('new'), request, hints: { preferredAggregates: ['all'] }, dryRun: true };
    const selection = 'placement { candidate { host { name } } } explanation { summary }';
    expect((await berth.mutateOrThrow('schedule', input, selection)).placement.candidate.host.name).toBe('c');
  });

  test('reports an unknown name at its path', async () => {
    const { errors } = await berth.graphql('{ fleetUsage(filter: { aggregates: { forbidden: ["al"] } }) { used } }');
    expect(errors).toMatchObject([
      { extensions: { code: 'INVALID', field: ['filter', 'aggregates', 'forbidden', '0'] } },
    ]);
    const item = { consumer: buildConsumer('new'), request: { groups: [{ inTree: 'z' }] }, queue: 'a' };
    expect((await berth.mutate('enqueue', { items: [item] })).errors).toMatchObject([
      { code: 'INVALID', field: ['input', 'items', '0', 'request', 'groups', '0', 'inTree'] },
    ]);
  });

  test("on a host's `consumers` covers its descendants", async () => {
    expect(await listKeys({ field: 'consumers', key: 'id', path: 'resourceProvider(name: "c") { % }' })).toEqual([
      'vm-c',
    ]);
  });

  test('selects the history of a host', async () => {
    expect(await listHistory('{ host: "c" }')).toEqual(['vm-c', getProviderId('c-numa'), getProviderId('c')]);
  });

  test('selects the history from `since` up to, but excluding, `until`', async () => {
    const listRange = (range: string) => listHistory(`{ kinds: [CONSUMER], ${range} }`);
    expect(await listRange(`since: ${formatMinute(2)}`)).toEqual(withPrefix('vm-', 'bce'));
    expect(await listRange(`until: ${formatMinute(2)}`)).toEqual(withPrefix('vm-', 'ad'));
    expect(await listRange(`since: ${formatMinute(2)}, until: ${formatMinute(3)}`)).toEqual(withPrefix('vm-', 'ce'));
    expect(await listRange(`since: ${formatMinute(9)}`)).toEqual([]);
  });

  test('selects waiting items across queues, and for a tenant only its own', async () => {
    const list = { field: 'queueItems', key: 'consumerId' };
    expect(await listKeys({ ...list, args: 'filter: { queue: "e" }' })).toEqual(['job-e']);
    expect(await listKeys({ ...list, args: 'filter: { projectId: "c" }' })).toEqual(['job-c']);
    expect(await listKeys(list, await berth.createToken('member', 'a'))).toEqual(['job-a']);
  });
});

describe('`node`', () => {
  const NODE = 'query($id: ID!) { node(id: $id) { __typename nodeId } }';
  const ENTITY_LISTS = 'resourceProviders aggregates consumers tokens policies serverGroups quotas queues queueItems';

  async function listEntities(): Promise<{ __typename: string; nodeId: string }[]> {
    const fields = ENTITY_LISTS.split(' ').map((field) => `${field}(first: 2) { nodes { __typename nodeId } }`);
    return Object.values<any>(await berth.queryData(`{ ${fields.join()} }`)).flatMap(({ nodes }) => nodes);
  }

  test('returns an entity of every type by its unique `nodeId`', async () => {
    const entities = await listEntities();
    const typeNames = schema.getPossibleTypes(schema.getType('Node') as any).map(String);
    expect(new Set(entities.map(({ __typename }) => __typename))).toEqual(new Set(typeNames));
    expect(new Set(entities.map(({ nodeId }) => nodeId)).size).toBe(entities.length);
    for (const node of entities) expect(await berth.queryData(NODE, { id: node.nodeId })).toEqual({ node });
  });

  test('returns nothing of the fleet or of another project to a tenant, but for shared queues', async () => {
    const token = await berth.createToken('member', 'other');
    const results = new Map<string, unknown>();
    for (const { __typename, nodeId } of await listEntities()) {
      const { data, errors } = await berth.graphql(NODE, { id: nodeId }, token);
      results.set(__typename, data.node?.__typename ?? errors?.[0].extensions.code ?? null);
    }
    expect(Object.fromEntries(results)).toEqual({
      ...Object.fromEntries(['ResourceProvider', 'Aggregate', 'Token', 'Policy'].map((name) => [name, 'FORBIDDEN'])),
      ...Object.fromEntries(['Consumer', 'ServerGroup', 'Quota', 'QueueItem'].map((name) => [name, null])),
      Queue: 'Queue',
    });
  });

  test.each(['', 'x', getProviderId('a'), ...['Missing:1', 'Caller:1', 'Role:1', 'Consumer:\0', 'Token:\0'].map(btoa)])(
    'rejects the id %j',
    async (id) => {
      expect((await berth.graphql(NODE, { id })).errors).toMatchObject([{ extensions: { code: 'INVALID' } }]);
    },
  );
});

/** Runs `commit` when a reply reads a provider's consumers from the database. */
function commitDuringRead(commit: () => Promise<unknown>) {
  const { reads } = berth.store;
  const findProviderConsumers = reads.findProviderConsumers.bind(reads);
  return vi.spyOn(reads, 'findProviderConsumers').mockImplementation(async (...args) => {
    await commit();
    return findProviderConsumers(...args);
  });
}

test('one reply shows a provider at one commit', async () => {
  const query = `{ resourceProvider(name: "a-numa") { generation inventories { total } consumers { nodes {
    allocations { provider { name generation inventories { total } treeUsage { total } } }
  } } } }`;
  const inventory = { resourceClass: 'VCPU', total: 16 };
  using _ = commitDuringRead(() =>
    berth.mutateOrThrow('setInventory', { providerId: getProviderId('a-numa'), inventory }),
  );
  const { generation, inventories, consumers } = (await berth.queryData(query)).resourceProvider;
  expect(inventories).toEqual([{ total: 8 }]);
  expect(consumers.nodes[0].allocations).toContainEqual({
    provider: { name: 'a-numa', generation, inventories, treeUsage: inventories },
  });
});

test('`treeUsage` does not mix commits within a tree', async () => {
  await berth.syncTrees('tree{DISK_GB:9} > tree-numa{VCPU:8}');
  const claimOnTree = (id: string) =>
    berth.mutateOrThrow('claim', { claims: [buildClaim(id, { tree: 'DISK_GB:1', 'tree-numa': 'VCPU:1' })] });
  await claimOnTree('first');
  using _ = commitDuringRead(() => claimOnTree('second'));
  // The root is read before the second claim, and its child only after it.
  const query = '{ resourceProvider(name: "tree") { name consumers { nodes { host { treeUsage { used } } } } } }';
  const { consumers } = (await berth.queryData(query)).resourceProvider;
  expect(consumers.nodes[0].host.treeUsage).toEqual([{ used: 1 }, { used: 1 }]);
});

test('one reply shows one version of a provider whose entry in the index is replaced', async () => {
  const createProvider = async (total: number) => {
    await berth.syncTrees(`recreated{VCPU:${total}}`);
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { recreated: 'VCPU:1' })] });
  };
  await createProvider(1);
  using _ = commitDuringRead(async () => {
    await berth.mutateOrThrow('release', { consumerIds: ['vm'] });
    await berth.mutateOrThrow('deleteResourceProvider', { id: getProviderId('recreated') });
    await createProvider(2);
  });
  const fields = 'inventories { total }';
  const query = `{ resourceProvider(name: "recreated") { ${fields} consumers { nodes { host { ${fields} } } } } }`;
  const expected = { inventories: [{ total: 1 }] };
  expect((await berth.queryData(query)).resourceProvider).toEqual({
    ...expected,
    consumers: { nodes: [{ host: expected }] },
  });
});

test('each payload of one operation shows the provider after its own mutation', async () => {
  const setTotal = (total: number) => `total${total}: setInventory(input: {
    providerId: "${getProviderId('b-numa')}", inventory: { resourceClass: "VCPU", total: ${total} }
  }) { provider { inventories { total } } }`;
  expect(await berth.queryData(`mutation { ${setTotal(9)} ${setTotal(10)} }`)).toEqual({
    total9: { provider: { inventories: [{ total: 9 }] } },
    total10: { provider: { inventories: [{ total: 10 }] } },
  });
});
