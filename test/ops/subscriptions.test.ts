import { once } from 'node:events';
import { createClient } from 'graphql-ws';
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { LIMITS } from '../../src/domain/limits.ts';
import { encodeLogCursor } from '../../src/graphql/changes/log-cursor.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import { pruneTables } from '../../src/store/prune.ts';
import { type Berth, buildClaim, buildConsumer, getProviderId, startBerth, useBerth } from '../support/berth.ts';
import { createTestDatabase } from '../support/database.ts';
import { buildErrorResults, openStream, openSubscription } from './events.ts';

const selectAllocations = (after?: string) =>
  `allocationChanged${after ? `(after: "${after}")` : ''} { cursor consumerId }`;
const getConsumerIds = (events: any[]) => events.map(({ consumerId }) => consumerId);
const generateNames = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}${index}`);

function claimAll(berth: Berth, ids: string[], projectId = 'project') {
  return berth.mutateOrThrow('claim', { claims: ids.map((id) => buildClaim(id, { cn: 'VCPU:1' }, { projectId })) });
}

async function getSubscriptionCount(berth: Berth): Promise<number> {
  return Number((await (await berth.fetch('/metrics')).text()).match(/^berth_subscriptions (\d+)/m)![1]);
}

const getWebSocketUrl = (berth: Berth) => `${berth.url.replace('http', 'ws')}/graphql`;

function connectClient(berth: Berth, token = berth.adminToken) {
  const connectionParams = { Authorization: `Bearer ${token}` };
  const client = createClient({ url: getWebSocketUrl(berth), connectionParams, retryAttempts: 0 });
  onTestFinished(async () => void (await Promise.allSettled([client.dispose()])));
  return client;
}

const waitForSubscriptions = (berth: Berth, count: number) =>
  vi.waitFor(async () => expect(await getSubscriptionCount(berth)).toBe(count), 30_000);

const WATCH = { query: 'subscription { allocationChanged { consumerId } }' };

describe('a subscription', () => {
  let clockOffsetMs = 0;
  const berth = useBerth({
    store: { now: () => Date.now() + clockOffsetMs },
    server: { corsOrigins: ['https://dash.example'] },
  });

  it('reports provider changes, but not claims', async () => {
    const events = await openSubscription(
      berth,
      'providerChanged { action command providerId provider { inventories { total } } }',
    );
    await berth.syncTrees('cn{VCPU:8}');
    const provider = { inventories: [{ total: 8 }] };
    expect(await events.take(1)).toEqual([
      { action: 'CREATED', command: 'syncProviderTrees', providerId: getProviderId('cn'), provider },
    ]);
    await claimAll(berth, ['vm']);
    await berth.mutateOrThrow('release', { consumerIds: ['vm'] });
    await berth.syncTrees('cn{VCPU:16}');
    await berth.mutateOrThrow('deleteResourceProvider', { id: getProviderId('cn') });
    expect(await events.take(2)).toMatchObject([{ action: 'UPDATED' }, { action: 'DELETED', provider: null }]);
  });

  it("reports allocations, and to a tenant only its project's", async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const fields = '{ action consumerId before { generation } consumer { host { name } } }';
    const tenant = await openSubscription(berth, `allocationChanged ${fields}`, await berth.createToken('member', 'a'));
    const filtered = await openSubscription(berth, `allocationChanged(projectId: "a") ${fields}`);
    await claimAll(berth, ['theirs'], 'b');
    await claimAll(berth, ['mine'], 'a');
    await berth.mutateOrThrow('release', { consumerIds: ['theirs', 'mine'] });
    const expected = [
      { action: 'CREATED', consumerId: 'mine', before: null, consumer: { host: { name: 'cn' } } },
      { action: 'DELETED', consumerId: 'mine', before: { generation: 1 }, consumer: null },
    ];
    expect(await tenant.take(2)).toEqual(expected);
    expect(await filtered.take(2)).toEqual(expected);
  });

  it('reports queues and their items, but not fair-share state', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    const events = await openSubscription(
      berth,
      'queueChanged(queue: "ci") { action consumerId consumer { host { name } } }',
    );
    const request = { query: 'resources=VCPU:1' };
    await berth.mutateOrThrow('setQueue', { name: 'another' });
    await berth.mutateOrThrow('enqueue', {
      items: generateNames('job', 3).map((id) => ({ queue: 'ci', consumer: buildConsumer(id), request })),
    });
    await berth.mutateOrThrow('cancelQueueItems', { consumerIds: ['job1'] });
    await berth.mutateOrThrow('release', { consumerIds: ['job0'] });
    await berth.mutateOrThrow('release', { consumerIds: ['job2'] });
    await berth.mutateOrThrow('deleteQueue', { name: 'ci' });
    const received = await events.take(8);
    expect(
      received.map((event) => [event.action, event.consumerId, event.consumer?.host.name].join(' ').trim()),
    ).toEqual([
      'CONFIGURED',
      'ENQUEUED job0',
      'ENQUEUED job1',
      'ENQUEUED job2',
      'GRANTED job0 cn',
      'WITHDRAWN job1',
      'GRANTED job2 cn',
      'DELETED',
    ]);
  });

  it("reports the expiry of a queue's hold", async () => {
    await berth.syncTrees('cn{VCPU:1}');
    const events = await openSubscription(berth, 'queueChanged { action consumerId }');
    const item = {
      queue: 'ci',
      consumer: buildConsumer('job'),
      request: { query: 'resources=VCPU:1' },
      ttlSeconds: 0.01,
    };
    await berth.mutateOrThrow('enqueue', { items: [item] });
    expect((await events.take(4)).at(-1)).toEqual({ action: 'EXPIRED', consumerId: 'job' });
  });

  it('reports any kind of record that its filter names', async () => {
    const events = await openSubscription(
      berth,
      'recordChanged(filter: { kinds: [AGGREGATE, QUOTA] }) { kind key after }',
    );
    await berth.syncTrees('cn{VCPU:1}');
    await berth.mutateOrThrow('setAggregate', { id: getProviderId('rack'), zone: 'east' });
    await berth.mutateOrThrow('setQuota', { projectId: 'web', maximum: { consumers: 1 } });
    expect(await events.take(2)).toMatchObject([
      { kind: 'AGGREGATE', key: getProviderId('rack'), after: { zone: 'east' } },
      { kind: 'QUOTA', key: 'web' },
    ]);
  });

  it('resumes from any cursor, in the middle of a commit too, during concurrent writes', async () => {
    await berth.syncTrees('cn{VCPU:1000}');
    let { changeCursor: cursor } = await berth.queryData('{ changeCursor }');
    const batches = generateNames('batch', 100).map((batch) => generateNames(`${batch}-`, 3));
    for (const ids of batches.slice(0, 70)) await claimAll(berth, ids);
    const writing = (async () => {
      for (const ids of batches.slice(70)) await claimAll(berth, ids);
    })();
    const received = [];
    for (const count of [1, 1, 1, 200, 2, 5, 40, 50]) {
      const events = await openSubscription(berth, selectAllocations(cursor));
      received.push(...(await events.take(count)));
      events.close();
      cursor = received.at(-1).cursor;
    }
    await writing;
    expect(getConsumerIds(received)).toEqual(batches.flat());
  });

  it('shares its reads of the log with others that resume', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const { changeCursor } = await berth.queryData('{ changeCursor }');
    for (const id of generateNames('vm', 3)) await claimAll(berth, [id]);
    const statementCount = await berth.countStatements(async () => {
      const streams = await Promise.all(
        generateNames('reader', 20).map(() => openSubscription(berth, selectAllocations(changeCursor))),
      );
      for (const events of streams) expect(getConsumerIds(await events.take(3))).toEqual(generateNames('vm', 3));
    });
    expect(statementCount).toBeLessThanOrEqual(2);
  });

  it('is refused a cursor of another log, or a right that it lacks', async () => {
    const { sequence } = berth.store.position;
    for (const cursor of [0, null].flatMap((index) =>
      [1, sequence, sequence + 9].map((at) => encodeLogCursor({ sequence: at, id: 'other' }, index)),
    )) {
      expect(await (await openSubscription(berth, selectAllocations(cursor))).readRemaining()).toMatchObject(
        buildErrorResults('NOT_FOUND', 'restored'),
      );
    }
    expect(await (await openSubscription(berth, selectAllocations('junk'))).readRemaining()).toMatchObject(
      buildErrorResults('INVALID'),
    );
    const member = await berth.createToken('member', 'a');
    for (const query of [
      'providerChanged { at }',
      'allocationChanged(projectId: "b") { at }',
      'queueChanged(projectId: "b") { at }',
    ]) {
      expect(await (await openSubscription(berth, query, member)).readRemaining()).toMatchObject(
        buildErrorResults('FORBIDDEN'),
      );
    }
  });

  it('ends when its token is revoked, and delivers no later event', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const { secret, token } = await berth.mutateOrThrow(
      'createToken',
      { name: 'x', role: 'READER' },
      'secret token { id }',
    );
    const events = await openSubscription(berth, selectAllocations(), secret);
    await berth.mutateOrThrow('revokeToken', token);
    await claimAll(berth, ['vm']);
    expect(await events.readRemaining()).toMatchObject(buildErrorResults('UNAUTHENTICATED', 'revoked'));
  });

  it('ends when its token expires', async () => {
    const events = await openSubscription(
      berth,
      selectAllocations(),
      await berth.createToken('reader', undefined, berth.store.now() + 60_000),
    );
    clockOffsetMs += 60_000;
    expect(await events.readRemaining()).toMatchObject(buildErrorResults('UNAUTHENTICATED', 'expired'));
  });

  it('is disconnected if it stops reading, over either transport, while a slow reader loses no event', async () => {
    await berth.syncTrees('cn{VCPU:100000}');
    const aliasFields = generateNames('a', 90).map((alias) => `${alias}: cursor`);
    await openStream(berth, `allocationChanged { ${aliasFields.join()} }`);
    const stalledSocket = new WebSocket(getWebSocketUrl(berth), 'graphql-transport-ws', {
      headers: { 'x-auth-token': berth.adminToken },
    });
    onTestFinished(() => stalledSocket.terminate());
    await once(stalledSocket, 'open');
    stalledSocket.send('{"type": "connection_init"}');
    await once(stalledSocket, 'message');
    const payload = { query: `subscription { allocationChanged { ${aliasFields.join()} } }` };
    stalledSocket.send(JSON.stringify({ type: 'subscribe', id: '1', payload }));
    stalledSocket.pause();
    await waitForSubscriptions(berth, 2);
    const late = await openSubscription(berth, selectAllocations());
    const batches = generateNames('batch', 4).map((batch) => generateNames(`${batch}-`, 3000));
    for (const ids of batches) await claimAll(berth, ids);
    expect(getConsumerIds(await late.take(12_000))).toEqual(batches.flat());

    const advanceClock = async () => {
      clockOffsetMs += (LIMITS.stalledReaderSeconds + 1) * 1000;
      expect(await getSubscriptionCount(berth)).toBe(1);
    };
    await vi.waitFor(advanceClock, { timeout: 60_000, interval: 200 });
    await claimAll(berth, ['after']);
    expect(getConsumerIds(await late.take(1))).toEqual(['after']);
  });

  it('is subject to a limit for each project and for the server', async () => {
    const openStreams = async (count: number, token?: string) => {
      const streams = [];
      while (streams.length < count) streams.push(await openStream(berth, selectAllocations(), token));
      return streams;
    };
    const subscribeOnce = async (token?: string) =>
      (await openSubscription(berth, selectAllocations(), token)).readRemaining();
    const member = await berth.createToken('member', 'a');
    const [first] = await openStreams(LIMITS.subscriptionsPerProject, member);
    expect(await subscribeOnce(member)).toMatchObject(buildErrorResults('LIMIT_EXCEEDED', 'for one project'));
    await openStreams(LIMITS.subscriptions - LIMITS.subscriptionsPerProject);
    expect(await subscribeOnce()).toMatchObject(
      buildErrorResults('LIMIT_EXCEEDED', `${LIMITS.subscriptions} subscriptions`),
    );

    first!.destroy();
    await vi.waitFor(async () => expect(await getSubscriptionCount(berth)).toBe(LIMITS.subscriptions - 1), 30_000);
    await openStreams(1, member);
    expect(await getSubscriptionCount(berth)).toBe(LIMITS.subscriptions);
    await expect(connectClient(berth).iterate(WATCH).next()).rejects.toMatchObject([
      { message: expect.stringContaining(`${LIMITS.subscriptions} subscriptions`) },
    ]);
  });

  describe('over graphql-ws', () => {
    beforeEach(() => waitForSubscriptions(berth, 0));

    it("delivers a tenant's own events, and frees its slot on completion or disconnection", async () => {
      await berth.syncTrees('cn{VCPU:8}');
      const client = connectClient(berth, await berth.createToken('member', 'a'));
      const [first, second] = [client.iterate(WATCH), client.iterate(WATCH)];
      await waitForSubscriptions(berth, 2);
      await claimAll(berth, ['theirs'], 'b');
      await claimAll(berth, ['mine'], 'a');
      for (const events of [first, second]) {
        expect((await events.next()).value).toEqual({ data: { allocationChanged: { consumerId: 'mine' } } });
      }
      await first.return!();
      await waitForSubscriptions(berth, 1);
      await client.dispose();
      await waitForSubscriptions(berth, 0);
    });

    it('ends when its token is revoked, and the connection accepts no other', async () => {
      await berth.syncTrees('cn{VCPU:8}');
      const { secret, token } = await berth.mutateOrThrow(
        'createToken',
        { name: 'x', role: 'READER' },
        'secret token { id }',
      );
      const client = createClient({
        url: getWebSocketUrl(berth),
        connectionParams: { 'X-Auth-Token': secret },
        lazy: false,
      });
      onTestFinished(() => client.dispose());
      const events = client.iterate(WATCH);
      await waitForSubscriptions(berth, 1);
      await berth.mutateOrThrow('revokeToken', token);
      await claimAll(berth, ['vm']);
      const errors = [{ message: expect.stringContaining('revoked'), extensions: { code: 'UNAUTHENTICATED' } }];
      expect(await Array.fromAsync(events)).toEqual([{ errors }]);
      await expect(client.iterate(WATCH).next()).rejects.toEqual(errors);
    });

    it.each([
      ['FORBIDDEN', 'subscription { providerChanged { cursor } }'],
      ['GRAPHQL_VALIDATION_FAILED', 'subscription { unknown }'],
      [
        'LIMIT_EXCEEDED',
        `subscription { allocationChanged { ${generateNames('a', 101).map((alias) => `${alias}: cursor`)} } }`,
      ],
      ['INVALID', 'mutation { release(input: { consumerIds: ["vm"] }) { releasedIds } }'],
    ])('fails with %s, case %#', async (code, query) => {
      const client = connectClient(berth, await berth.createToken('member', 'a'));
      await expect(client.iterate({ query }).next()).rejects.toMatchObject([{ extensions: { code } }]);
      expect(await (await berth.fetch('/metrics')).text()).toMatch(/^berth_open_requests 1$/m);
    });

    it('closes the connection on an invalid token or an oversized message', async () => {
      await expect(connectClient(berth, 'wrong').iterate(WATCH).next()).rejects.toMatchObject({ code: 4403 });
      const query = WATCH.query + ' '.repeat(LIMITS.webSocketMessageBytes);
      await expect(connectClient(berth).iterate({ query }).next()).rejects.toMatchObject({ code: 1009 });
    });

    it('accepts only its own origin and those of --cors-origin', async () => {
      const connectFrom = async (origin: string) => {
        const socket = new WebSocket(getWebSocketUrl(berth), 'graphql-transport-ws', { origin });
        await once(socket, 'open');
        socket.close();
      };
      await connectFrom(berth.url);
      await connectFrom('https://dash.example');
      await expect(connectFrom('https://other.example')).rejects.toThrow('403');
    });
  });
});

it('ends subscriptions at shutdown, and resumes them after a restart', async () => {
  const { database, cleanup } = await createTestDatabase();
  onTestFinished(cleanup);
  const first = await startBerth({ store: { database } });
  await first.syncTrees('cn{VCPU:8}');
  const events = await openSubscription(first, selectAllocations());
  await claimAll(first, ['one', 'two']);
  const [{ cursor }] = await events.take(2);
  const nextMessage = connectClient(first)
    .iterate(WATCH)
    .next()
    .catch((closeEvent) => closeEvent);
  await waitForSubscriptions(first, 2);
  await first.close();
  expect(await nextMessage).toMatchObject({ code: 1001 });
  expect(await events.readRemaining()).toEqual([]);

  const second = await startBerth({ store: { database } });
  onTestFinished(() => second.close());
  await claimAll(second, ['three']);
  expect(getConsumerIds(await (await openSubscription(second, selectAllocations(cursor))).take(2))).toEqual([
    'two',
    'three',
  ]);
  const all = await openSubscription(second, 'allocationChanged(fromStart: true) { consumerId }');
  expect(getConsumerIds(await all.take(3))).toEqual(['one', 'two', 'three']);
});

it('rejects a cursor that the log has been pruned past', async () => {
  const { database, cleanup } = await createTestDatabase();
  onTestFinished(cleanup);
  const first = await startBerth({ store: { database } });
  await first.syncTrees('cn{VCPU:8}');
  const cursors = [(await first.queryData('{ changeCursor }')).changeCursor];
  for (const id of generateNames('vm', 3)) await claimAll(first, [id]);
  const { history } = await first.queryData('{ history(first: 3) { nodes { cursor } } }');
  cursors.push(...history.nodes.map(({ cursor }: any) => cursor).reverse());
  await first.close();

  const session = 'runTransaction' in database ? database : await openDatabase(database);
  await session.query(`UPDATE "LogEntry" SET at = 'epoch' WHERE sequence < $1`, [first.store.position.sequence - 1]);
  await pruneTables(session, Date.now());
  await session.close();

  const second = await startBerth({ store: { database } });
  onTestFinished(() => second.close());
  for (const cursor of cursors.slice(0, 2)) {
    expect(await (await openSubscription(second, selectAllocations(cursor))).readRemaining()).toMatchObject(
      buildErrorResults('NOT_FOUND', 'pruned'),
    );
  }
  expect(getConsumerIds(await (await openSubscription(second, selectAllocations(cursors[2]))).take(1))).toEqual([
    'vm2',
  ]);
});

it.runIf(process.env.BERTH_TEST_DATABASE_URL)('delivers the same sequence on every server of a database', async () => {
  const { database, cleanup } = await createTestDatabase();
  onTestFinished(cleanup);
  const [one, other] = [await startBerth({ store: { database } }), await startBerth({ store: { database } })];
  onTestFinished(async () => void (await Promise.all([one.close(), other.close()])));
  await one.syncTrees('cn{VCPU:1000}');
  const { secret, token } = await one.mutateOrThrow(
    'createToken',
    { name: 'x', role: 'READER' },
    'secret token { id }',
  );
  const [localEvents, remoteEvents] = [
    await openSubscription(one, selectAllocations()),
    await openSubscription(other, selectAllocations(), secret),
  ];
  const ids = generateNames('vm', 100);
  await Promise.all(ids.map((id, index) => claimAll(index % 2 ? one : other, [id])));

  const sequence = await localEvents.take(100);
  expect(getConsumerIds(sequence).sort()).toEqual(ids.sort());
  expect(await remoteEvents.take(100)).toEqual(sequence);
  expect(await (await openSubscription(other, selectAllocations(sequence[49].cursor))).take(50)).toEqual(
    sequence.slice(50),
  );

  await one.mutateOrThrow('revokeToken', token);
  await claimAll(one, ['later']);
  expect(await remoteEvents.readRemaining()).toMatchObject(buildErrorResults('UNAUTHENTICATED'));
});
