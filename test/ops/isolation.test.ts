import { beforeAll, describe, expect, it } from 'vitest';
import { ROUTES } from '../../src/rest/routes.ts';
import { Berth, buildConsumer, getProviderId, parseAmounts } from '../support/berth.ts';
import { openSubscription } from './events.ts';
import { buildSelection, isAllowedForMember, ROOT_FIELDS } from './schema-walk.ts';

// Two servers are identical, except that the project "rival" exists on only one. A member of "mine" makes the same calls
// on both, and selects every field that it may. Any difference between the replies is a leak of the other project's data.

/** Documented fleet-wide values, and log positions, which count every project's changes. */
const MAY_DIFFER = ['entitlement', 'cursor', 'startCursor', 'endCursor', 'changeCursor', 'sequence'];

const RIVAL_VM = getProviderId('rival-vm');
const smallRequest = { query: 'resources=VCPU:1' };
const oversizedRequest = { query: 'resources=VCPU:5000' };

function buildItem(projectId: string, id: string, overrides: object = {}) {
  return {
    consumer: buildConsumer(id, { projectId, userId: `${projectId}-user`, type: projectId }),
    request: smallRequest,
    ...overrides,
  };
}

async function populateProject(berth: Berth, projectId: string, vm: string): Promise<string> {
  const token = await berth.createToken('member', projectId);
  await berth.mutateOrThrow('setQueue', { name: `${projectId}-queue`, projectId });
  await berth.mutateOrThrow('setQuota', { projectId, maximum: { consumers: 100 } });
  const filters = [{ name: 'max-consumers', options: { max: 500 } }];
  await berth.mutateOrThrow('setPolicy', { name: `${projectId}-policy`, scope: { projectId }, filters });
  await berth.mutateOrThrow('setServerGroup', { projectId, name: `${projectId}-group`, policy: 'AFFINITY' }, '', token);
  const hints = { serverGroup: `${projectId}-group` };
  await berth.mutateOrThrow('schedule', buildItem(projectId, vm, { hints, ttlSeconds: 600 }), '', token);
  const items = ['shared', `${projectId}-queue`].flatMap((queue) => [
    buildItem(projectId, `${projectId}-granted-${queue}`, { queue }),
    buildItem(projectId, `${projectId}-waiting-${queue}`, { queue, request: oversizedRequest, gang: queue }),
  ]);
  await berth.mutateOrThrow('enqueue', { items }, '', token);
  return token;
}

class TestServer {
  readonly berth = new Berth();
  token!: string;

  async start(hasRival: boolean): Promise<void> {
    const { berth } = this;
    await berth.start({ store: { now: () => Date.UTC(2030, 0) } });
    await berth.syncTrees('cn{VCPU:1000} @all > gpu{PGPU:4}');
    await berth.mutateOrThrow('setQueue', { name: 'shared', maximum: { resources: parseAmounts('VCPU:50') } });
    const filters = [{ name: 'reserved-for-projects', options: { projects: ['mine', 'rival'] } }];
    await berth.mutateOrThrow('setPolicy', {
      name: 'with-rival',
      scope: { aggregateId: getProviderId('all') },
      filters,
    });
    if (hasRival) await populateProject(berth, 'rival', RIVAL_VM);
    this.token = await populateProject(berth, 'mine', 'mine-vm');
  }
}

const buildOwnItem = (id: string, overrides?: object) => buildItem('mine', id, overrides);
const toInputArguments = (...all: object[]) => all.map((input) => ({ input }));
const rivalIds = { consumerIds: [RIVAL_VM, 'rival-waiting-shared', 'rival-granted-shared'] };
const HINTS = [{ sameHostAs: [RIVAL_VM] }, { differentHostFrom: [RIVAL_VM] }, { serverGroup: 'rival-group' }];
const ITEM_BUILDERS = [
  (id: string) => buildOwnItem(id),
  (id: string) => buildOwnItem(id, { request: oversizedRequest }),
  (id: string) => buildItem('rival', id),
  () => buildItem('rival', RIVAL_VM),
  ...HINTS.map((hints) => (id: string) => buildOwnItem(id, { hints })),
];
const buildItems = (prefix: string) => ITEM_BUILDERS.map((build, index) => build(`${prefix}${index}`));
const resize = {
  consumer: { ...buildOwnItem('mine-granted-shared').consumer, generation: 1 },
  request: { query: 'resources=VCPU:60' },
};

/** The arguments with which each root field that a member may use is called. */
const CALLS: Record<string, object[]> = {
  caller: [{}],
  changeCursor: [{}],
  consumer: [{ id: RIVAL_VM }, { id: 'mine-vm' }],
  consumers: [
    {},
    ...[
      { projectId: 'rival' },
      { userId: 'rival-user' },
      { type: 'rival' },
      { queue: 'shared' },
      { serverGroup: 'rival-group' },
    ].map((filter) => ({ filter })),
  ],
  projectUsage: [{ projectId: 'rival' }, { projectId: 'mine' }, { projectId: 'mine', userId: 'rival-user' }],
  projectUsages: [{}],
  usageReport: [{}, { groupBy: 'USER' }, { groupBy: 'QUEUE' }, { projectId: 'rival' }].map((args) => ({
    startTime: '2000-01-01T00:00:00Z',
    endTime: '2100-01-01T00:00:00Z',
    ...args,
  })),
  consumerTypeUsages: [{}],
  serverGroup: ['rival', 'mine'].flatMap((projectId) =>
    ['rival-group', 'mine-group'].map((name) => ({ projectId, name })),
  ),
  serverGroups: [{}, { projectId: 'rival' }],
  quota: [{ projectId: 'rival' }, { projectId: 'mine' }],
  quotas: [{}],
  queue: [{ name: 'shared' }, { name: 'rival-queue' }, { name: 'mine-queue' }],
  queues: [{}],
  queueItem: [{ consumerId: 'rival-waiting-shared' }, { consumerId: 'mine-waiting-shared' }],
  queueItems: [
    {},
    ...[{ queue: 'shared' }, { projectId: 'rival' }, { userId: 'rival-user' }].map((filter) => ({ filter })),
  ],
  node: ['rival', 'mine'].flatMap((projectId) =>
    [
      `Consumer:${projectId}-granted-shared`,
      `QueueItem:${projectId}-waiting-shared`,
      `Queue:${projectId}-queue`,
      `Quota:${projectId}`,
      `ServerGroup:${projectId}\0${projectId}-group`,
      `Policy:${projectId}-policy\u00001`,
    ].map((id) => ({ id: btoa(id) })),
  ),
  explain: [
    { request: smallRequest },
    { request: oversizedRequest },
    { request: smallRequest, projectId: 'rival' },
    ...HINTS.map((hints) => ({ request: smallRequest, hints })),
  ],
  history: [
    {},
    ...[
      { projectId: 'rival' },
      { key: RIVAL_VM },
      { actor: 'berth' },
      { host: 'cn' },
      { kinds: ['POLICY'] },
      { kinds: ['QUEUE', 'QUOTA'] },
    ].map((filter) => ({ filter })),
  ],
  schedule: toInputArguments(...buildItems('one'), resize, buildOwnItem('dry', { dryRun: true, alternates: 3 })),
  scheduleBatch: toInputArguments(...buildItems('batch').map((item) => ({ items: [item] })), {
    items: [resize],
    atomic: false,
  }),
  enqueue: toInputArguments(
    ...buildItems('item').map((item) => ({ items: [{ ...item, queue: 'shared' }] })),
    { items: [buildOwnItem('intruder', { queue: 'rival-queue' })] },
    { items: [buildOwnItem('greedy', { queue: 'shared', request: resize.request })] },
  ),
  renewHolds: toInputArguments({ ...rivalIds, ttlSeconds: 1 }, { consumerIds: ['mine-vm'], ttlSeconds: 900 }),
  confirmHolds: toInputArguments(rivalIds, { consumerIds: ['mine-vm'] }),
  updateQueueItems: toInputArguments(
    { ...rivalIds, priority: 1 },
    { consumerIds: ['mine-waiting-shared'], priority: 1 },
  ),
  cancelQueueItems: toInputArguments(rivalIds, { consumerIds: ['mine-waiting-shared'] }),
  release: toInputArguments(rivalIds, { consumerIds: ['one0'] }),
  setServerGroup: toInputArguments(
    ...['rival', 'mine'].map((projectId) => ({ projectId, name: 'rival-group', policy: 'AFFINITY' })),
  ),
  deleteServerGroup: toInputArguments(...['rival', 'mine'].map((projectId) => ({ projectId, name: 'rival-group' }))),
};

function normalizeReply(reply: unknown): unknown {
  const text = JSON.stringify(reply, (key, value) => (MAY_DIFFER.includes(key) ? undefined : value));
  return JSON.parse(text.replace(/(token:\w+):[\w-]+|req-[\w-]+/g, '$1'));
}

describe('a member', () => {
  const [shared, isolated] = [new TestServer(), new TestServer()];
  const allowedFields = ROOT_FIELDS.filter(({ field }) => isAllowedForMember(field));
  const fetchRivalHistory = () =>
    shared.berth.queryData('{ history(filter: { projectId: "rival" }) { nodes { cursor } } }');
  let rivalBefore: unknown;

  async function expectSameReply(call: (server: TestServer) => Promise<unknown>, label: unknown): Promise<any> {
    const reply = await call(shared);
    expect.soft(normalizeReply(reply), JSON.stringify(label)).toEqual(normalizeReply(await call(isolated)));
    return reply;
  }

  beforeAll(async () => {
    await shared.start(true);
    await isolated.start(false);
    rivalBefore = await fetchRivalHistory();
    return () => Promise.all([shared.berth.close(), isolated.berth.close()]);
  });

  it('is tested on every query and mutation that it may use', () => {
    const names = allowedFields.filter(({ operation }) => operation !== 'subscription').map(({ field }) => field.name);
    expect(Object.keys(CALLS).sort()).toEqual(names.sort());
  });

  it.each(Object.entries(CALLS))('sees no data of another project in %s', async (name, calls) => {
    const { operation, field } = allowedFields.find(({ field }) => field.name === name)!;
    const declared = field.args.map(({ name, type }) => `$${name}: ${type}`).join();
    const passed = field.args.map(({ name }) => `${name}: $${name}`).join();
    const query = declared
      ? `${operation}(${declared}) { ${name}(${passed})${buildSelection(field)} }`
      : `{ ${name}${buildSelection(field)} }`;
    let successCount = 0;
    for (const args of calls) {
      const { data, errors = [] } = await expectSameReply(
        ({ berth, token }) => berth.graphql(query, args, token),
        args,
      );
      for (const { extensions } of errors) expect(['FORBIDDEN', 'NOT_FOUND']).toContain(extensions.code);
      if (data?.[name] && !data[name].errors?.length) successCount++;
      if (!JSON.stringify(args).includes('rival')) expect.soft(JSON.stringify(data)).not.toContain('rival');
    }
    expect(successCount).toBeGreaterThan(0);
  });

  it('sees no data of another project in events', async () => {
    for (const { berth, token } of [shared, isolated]) {
      await berth.mutateOrThrow('enqueue', { items: [buildOwnItem('last', { queue: 'mine-queue' })] }, '', token);
    }
    const fields = allowedFields.filter(({ operation }) => operation === 'subscription');
    expect(fields).toHaveLength(3);
    for (const { field } of fields) {
      const received = await expectSameReply(async ({ berth, token }) => {
        const stream = await openSubscription(berth, `${field.name}(fromStart: true)${buildSelection(field)}`, token);
        const events = [];
        while ((events.at(-1)?.consumerId ?? events.at(-1)?.key) !== 'last') events.push(...(await stream.take(1)));
        return events;
      }, field.name);
      expect(received.length).toBeGreaterThan(5);
    }
  });

  it('is refused all of the REST API but its own usage', async () => {
    const allowed = [];
    for (const [pattern, methods] of Object.entries(ROUTES)) {
      const path = pattern
        .replace(':uuid', pattern.startsWith('/allocations') ? RIVAL_VM : getProviderId('cn'))
        .replace(':name', 'VCPU');
      for (const method of Object.keys(methods)) {
        for (const query of ['', '?project_id=mine', '?project_id=rival', '?project_id=mine&project_id=rival']) {
          const body = ['PUT', 'POST'].includes(method) ? {} : undefined;
          const { status } = await expectSameReply(
            ({ berth, token }) => berth.rest(method, path + query, body, token),
            path,
          );
          if (status !== 403) allowed.push(`${method} ${path}${query}`);
        }
      }
    }
    expect(allowed).toEqual(['GET /usages?project_id=mine']);
  });

  it.each([
    { hints: { host: 'cn' } },
    { request: { query: `resources=VCPU:1&in_tree=${getProviderId('cn')}` } },
    { request: { groups: [{ resources: parseAmounts('VCPU:1'), inTree: getProviderId('cn') }] } },
  ])('cannot pin a host with %j', async (pin) => {
    const { berth, token } = shared;
    const item = buildOwnItem('pinned', pin);
    const calls = {
      schedule: item,
      scheduleBatch: { items: [item] },
      enqueue: { items: [{ ...item, queue: 'shared' }] },
    };
    for (const [name, input] of Object.entries(calls)) {
      expect((await berth.mutate(name, input, '', token)).errors, name).toMatchObject([{ code: 'FORBIDDEN' }]);
    }
    const explain =
      'query($request: PlacementRequestInput!, $hints: HintsInput) { explain(request: $request, hints: $hints) { summary } }';
    const { errors } = await berth.graphql(explain, { request: smallRequest, ...pin }, token);
    expect(errors).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
  });

  it("cannot take over another project's consumer, and is told only that the id is taken", async () => {
    const { berth, token } = shared;
    for (const id of rivalIds.consumerIds) {
      for (const generation of [null, 1]) {
        const item = { ...buildOwnItem(id), consumer: { ...buildOwnItem(id).consumer, generation } };
        const refused = { errors: [{ code: 'IN_USE', message: `The id ${id} is not available` }] };
        expect(await berth.mutate('schedule', item, 'explanation { summary }', token)).toMatchObject({
          ...refused,
          explanation: null,
        });
        expect(await berth.mutate('scheduleBatch', { items: [item] }, '', token)).toMatchObject(refused);
        expect(await berth.mutate('enqueue', { items: [{ ...item, queue: 'shared' }] }, '', token)).toMatchObject(
          refused,
        );
      }
    }
  });

  it('has not changed the other project with any of these calls', async () => {
    expect(await fetchRivalHistory()).toEqual(rivalBefore);
  });
});
