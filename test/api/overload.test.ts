import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterEach, expect, test, vi } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { useBerth } from '../support/berth.ts';

const berth = useBerth();

const PLACEMENT_503 = {
  status: 503,
  title: 'Service Unavailable',
  code: 'placement.undefined_code',
  request_id: expect.stringMatching(/^req-/),
};

afterEach(() => void vi.restoreAllMocks());

/** Freezes `performance.now`, and returns a function that advances it. */
function freezeClock(): (ms: number) => void {
  let now = performance.now();
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  return (ms) => {
    now += ms;
  };
}

/** Pipelines `count` requests on one connection, so that they arrive in one iteration of the event loop. */
function sendBurst(count: number, lastHeaders = 'Connection: close\r\n') {
  const formatRequest = (headers = '') =>
    `GET /graphql?query={__typename} HTTP/1.1\r\nHost: localhost\r\nX-Auth-Token: ${berth.adminToken}\r\n${headers}\r\n`;
  const socket = connect(Number(new URL(berth.url).port), '127.0.0.1');
  socket.write(formatRequest().repeat(count - 1) + formatRequest(lastHeaders));
  return socket;
}

const parseStatuses = (replies: string) => Array.from(replies.matchAll(/HTTP\/1.1 (\d+)/g), ([, status]) => status);

test('every request of a burst is served', async () => {
  freezeClock();
  expect(parseStatuses(await text(sendBurst(300)))).toEqual(Array(300).fill('200'));
});

test('requests that exceed the queue timeout get 503', async () => {
  const advanceClock = freezeClock();
  const waitForLogHead = berth.store.waitForLogHead.bind(berth.store);
  vi.spyOn(berth.store, 'waitForLogHead').mockImplementation((since) => {
    setImmediate(() => advanceClock(LIMITS.waitToStartSeconds * 1000 + 1));
    return waitForLogHead(since);
  });
  const replies = await text(sendBurst(300));
  expect(parseStatuses(replies).join('')).toMatch(/^(200){64,299}(503)+$/);
  expect(parseStatuses(replies)).toHaveLength(300);
  expect(replies).toContain(`limit of ${LIMITS.waitToStartSeconds} seconds`);
  expect(replies).toContain('Retry-After: 1');
  expect(JSON.parse(replies.match(/\{"errors.*\}/)![0]).errors).toMatchObject([PLACEMENT_503]);
});

test('at the limit of open requests only monitoring is admitted, until the pipelining client disconnects', async () => {
  freezeClock();
  const waitSpy = vi.spyOn(berth.store, 'waitForLogHead').mockReturnValue(new Promise(() => {}));
  const socket = sendBurst(LIMITS.openRequests, '');
  await expect.poll(() => waitSpy.mock.calls.length, { timeout: 60_000 }).toBe(LIMITS.openRequests);
  waitSpy.mockRestore();

  const { errors } = await berth.graphql('{ __typename }');
  expect(errors).toMatchObject([{ message: expect.stringContaining(`limit of ${LIMITS.openRequests} open requests`) }]);
  expect(await berth.rest('GET', '/traits')).toMatchObject({ status: 503, body: { errors: [PLACEMENT_503] } });
  for (const path of ['/healthz', '/readyz', '/metrics']) expect((await berth.fetch(path)).status).toBe(200);

  socket.destroy();
  const getOpenRequestCount = async () =>
    /^berth_open_requests (-?\d+)/m.exec(await (await berth.fetch('/metrics')).text())?.[1];
  await expect.poll(getOpenRequestCount, { timeout: 10_000 }).toBe('1');
  const served = await Promise.all([1, 2, 3].map(() => berth.queryData('{ __typename }')));
  expect(served).toEqual(Array(3).fill({ __typename: 'Query' }));
});

test('a write is refused before its body is read when the write queue is full, and reads continue', async () => {
  const actor = { name: 'test', projectScope: null };
  const consumerIds = Array.from({ length: LIMITS.waitingConsumers }, (_, n) => `c${n}`);
  let isBlocked = true;
  // Each command replaces the previous one, so the write queue stays full.
  const fillWriteQueue = async () => {
    while (isBlocked) await berth.store.execute({ name: 'wait', consumerIds, run: () => null }, { actor });
  };
  const filling = fillWriteQueue();
  const limit = expect.stringContaining(`limit of ${LIMITS.waitingConsumers} consumers`);
  expect(await berth.rest('PUT', '/allocations/not-a-uuid', 'not JSON')).toMatchObject({
    status: 503,
    body: { errors: [{ ...PLACEMENT_503, detail: limit }] },
  });
  const mutation = 'mutation($input: ClaimInput!) { claim(input: $input) { errors { code } } }';
  expect((await berth.graphql(mutation, { input: 'nonsense' })).errors).toMatchObject([{ message: limit }]);
  expect(await berth.queryData('{ caller { roles } }')).toEqual({ caller: { roles: ['admin'] } });
  isBlocked = false;
  await filling;
});
