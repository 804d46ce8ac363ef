import { once } from 'node:events';
import { type IncomingMessage, request, STATUS_CODES } from 'node:http';
import { connect } from 'node:net';
import { json } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';

const berth = useBerth();

const repeatText = (count: number, text: (n: number) => string) =>
  Array.from({ length: count }, (_, n) => text(n)).join(' ');
const nestText = (count: number, open: string, inner: string, close: string) =>
  open.repeat(count) + inner + close.repeat(count);
const buildDeepQuery = (depth: number) =>
  `{ resourceProvider(name: "cn") ${nestText(depth - 2, '{ parent ', '{ id }', '}')} }`;
const buildAliasQuery = (count: number) => `{ ${repeatText(count, (n) => `a${n}: __typename`)} }`;
const buildNestedPages = (outer: string, inner: string) =>
  `resourceProviders(first: ${outer}) { nodes { consumers(first: ${inner}) { nodes { id userId projectId } } } }`;

async function expectLimitError(limit: number, query: string, variables?: object) {
  const { errors } = await berth.graphql(query, variables);
  expect(errors).toMatchObject([
    { message: expect.stringContaining(`limit of ${limit} `), extensions: { code: 'LIMIT_EXCEEDED' } },
  ]);
}

describe('a query is refused by the name of its limit', () => {
  const doublingFragments = repeatText(40, (n) => `fragment F${n} on Query { ...F${n + 1} ...F${n + 1} }`);
  test.each<[keyof typeof LIMITS, string]>([
    ['queryDepth', buildDeepQuery(LIMITS.queryDepth + 1)],
    [
      'queryDepth',
      `{ resourceProvider(name: "cn") { ...F0 } } ${repeatText(30, (n) => `fragment F${n} on ResourceProvider { parent { ...F${n + 1} } }`)} fragment F30 on ResourceProvider { id }`,
    ],
    ['queryAliases', buildAliasQuery(LIMITS.queryAliases + 1)],
    ['queryTokens', `{ resourceProviders(filter: { ids: [${'"" '.repeat(LIMITS.queryTokens)}] }) { __typename } }`],
    ['queryCharacters', `{ __typename } #${'x'.repeat(LIMITS.queryCharacters)}`],
    ['inputDepth', `{ headroom(request: { extraSpecs: ${nestText(20_000, '[', '', ']')} }) }`],
    ['queryDefinitions', repeatText(LIMITS.queryDefinitions + 1, (n) => `query Q${n} { __typename }`)],
    ['queryFields', `{ ...F0 } ${doublingFragments} fragment F40 on Query { __typename }`],
    ['queryRepeats', `{ ${'__typename '.repeat(1000)} }`],
    ['queryCost', `{ ${buildNestedPages('1000', '1000')} }`],
    ['queryCost', `{ ...F } fragment F on Query { ... on Query { ${buildNestedPages('1000', '1000')} } }`],
    ['queryCost', `query($n: Int = 1000) { ${buildNestedPages('$n', '$n')} }`],
  ])('%s, case %#', (limit, query) => expectLimitError(LIMITS[limit], query));

  test('and is served just within it', async () => {
    await berth.queryData(buildDeepQuery(LIMITS.queryDepth));
    await berth.queryData(buildAliasQuery(LIMITS.queryAliases));
  });

  test("by the page sizes in each request's variables", async () => {
    const query = `query($n: Int) { ${buildNestedPages('$n', '$n')} }`;
    await berth.queryData(query, { n: 100 });
    await expectLimitError(LIMITS.queryCost, query, { n: 1000 });
    await berth.queryData(query, { n: null });
  });

  test('by the actual length of lists without a page size', async () => {
    await berth.syncTrees('cn > gpu1..200');
    const query = `{ resourceProvider(name: "cn") ${nestText(4, '{ children { parent ', '{ id }', '} }')} }`;
    await expectLimitError(LIMITS.queryCost, query);
  });

  test('for variables with too many values', () =>
    expectLimitError(LIMITS.inputValues, '{ __typename }', { list: Array(LIMITS.inputValues).fill(0) }));

  test.each<[keyof typeof LIMITS, () => object]>([
    ['inputCollectionSize', () => ({ groups: Array(1_900_000).fill({}) })],
    ['inputCollectionSize', () => ({ extraSpecs: { ...Array(LIMITS.inputCollectionSize + 1).fill('') } })],
    ['inputObjects', () => ({ groups: Array(2000).fill({ resources: Array(256).fill({}) }) })],
  ])('%s, before the variables are coerced, case %#', (limit, buildRequest) =>
    expectLimitError(LIMITS[limit], 'query($r: PlacementRequestInput!) { headroom(request: $r) }', {
      r: buildRequest(),
    }),
  );

  test('for variables that are nested too deeply', async () => {
    const query = 'query($specs: JSON) { headroom(request: { extraSpecs: $specs }) }';
    const body = `{"query": "${query}", "variables": {"specs": ${nestText(100_000, '[', '', ']')}}}`;
    expect(await (await berth.fetch('/graphql', { body })).text()).toContain(`limit of ${LIMITS.inputDepth} `);
  });
});

test('fragments that spread one another are refused', async () => {
  const { errors } = await berth.graphql('{ ...A } fragment A on Query { ...B } fragment B on Query { ...A }');
  expect(errors).toMatchObject([{ extensions: { code: 'GRAPHQL_VALIDATION_FAILED' } }]);
});

test('a query yields to the event loop between slow root fields', async () => {
  let iterationCount = 0;
  let isRunning = true;
  const countIterations = () => isRunning && setImmediate(() => ++iterationCount && countIterations());
  countIterations();
  const observedIterations = new Set<number>();
  const { trees } = berth.store.fleet;
  let now = performance.now();
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  vi.spyOn(trees, 'findByName').mockImplementation(() => {
    now += 20;
    observedIterations.add(iterationCount);
    return [];
  });
  await berth.queryData(`{ ${repeatText(10, (n) => `a${n}: resourceProvider(name: "cn") { id }`)} }`);
  isRunning = false;
  vi.restoreAllMocks();
  expect(observedIterations.size).toBeGreaterThanOrEqual(9);
});

test('validation of a long list stops at the first invalid value', async () => {
  const query = 'mutation($input: ClaimInput!) { claim(input: $input) { errors { code } } }';
  const { errors } = await berth.graphql(query, { input: { claims: Array(100_000).fill({}) } });
  expect(errors).toMatchObject([{ message: expect.stringContaining('claims[0]'), extensions: { code: 'INVALID' } }]);
});

test('an error message truncates a large input', async () => {
  const query = 'query($first: Int) { consumers(first: $first) { __typename } }';
  const { errors } = await berth.graphql(query, { first: 'x'.repeat(1_000_000) });
  expect(errors?.[0].message.length).toBeLessThan(3000);
});

/** Sends the headers of a POST. The caller writes the body. */
function startPost(path: string, headers: object) {
  const clientRequest = request(`${berth.url}${path}`, {
    method: 'POST',
    agent: false,
    headers: { 'x-auth-token': berth.adminToken, 'content-type': 'application/json', ...headers },
  });
  clientRequest.on('error', () => {}).flushHeaders();
  return clientRequest;
}

describe.each(['/graphql', '/placement/resource_providers'])('a body for %s', (path) => {
  test('that is declared too large is refused unread', async () => {
    const clientRequest = startPost(path, { 'content-length': LIMITS.bodyBytes + 1 });
    const [response] = await once(clientRequest, 'response');
    expect(response.statusCode).toBe(413);
    expect(String(await response.toArray())).toContain(`limit of ${LIMITS.bodyBytes} `);
    clientRequest.destroy();
  });

  test('with chunked encoding is rejected at the limit', async () => {
    const clientRequest = startPost(path, {});
    const responsePromise = new Promise<any>((resolve) => clientRequest.on('response', resolve));
    const chunk = Buffer.alloc(1024 * 1024, ' ');
    for (let bytes = 0; bytes <= LIMITS.bodyBytes; bytes += chunk.length) clientRequest.write(chunk);
    expect((await responsePromise).statusCode).toBe(413);
    clientRequest.destroy();
  });
});

test('a body of ordinary size may use chunked encoding', async () => {
  const clientRequest = startPost('/graphql', {});
  clientRequest.write(`{"query": "{ __typename }"${' '.repeat(500_000)}`);
  const [response] = await once(clientRequest.end('}'), 'response');
  expect(JSON.parse(String(await response.toArray()))).toEqual({ data: { __typename: 'Query' } });
});

describe('the limit on the bodies of open requests', () => {
  const startUploads = async () => {
    const uploads = Array.from({ length: LIMITS.openBodyBytes / LIMITS.bodyBytes }, () =>
      startPost('/graphql', { 'content-length': LIMITS.bodyBytes, expect: '100-continue' }),
    );
    onTestFinished(() => uploads.forEach((upload) => void upload.destroy()));
    await Promise.all(uploads.map((upload) => once(upload, 'continue')));
    return uploads;
  };
  const sendLargeQuery = async () =>
    (await berth.fetch('/graphql', { body: `{"query": "{ __typename }"}${' '.repeat(100_000)}` })).status;

  test('does not count bytes that are declared but not sent', async () => {
    for (const upload of await startUploads()) upload.write('{"query":');
    expect(await sendLargeQuery()).toBe(200);
  });

  test('rejects the largest incomplete upload, which is never executed', async () => {
    const uploads = await startUploads();
    const body = Buffer.alloc(LIMITS.bodyBytes - 1, ' ');
    body.write(JSON.stringify({ query: 'mutation { createTrait(input: { name: "CUSTOM_CUT" }) { created } }' }));
    const responses: IncomingMessage[] = [];
    for (const upload of uploads) upload.on('response', (response) => responses.push(response)).write(body);
    await vi.waitFor(async () => expect([await sendLargeQuery(), responses.length]).toEqual([200, 1]), 30_000);
    expect([responses[0]!.statusCode, responses[0]!.headers['retry-after']]).toEqual([503, '1']);
    expect(await berth.queryData('{ traits(prefix: "CUSTOM_CUT") }')).toEqual({ traits: [] });
  });
});

test.each([
  [413, `POST /placement/traits HTTP/1.1\r\nHost: a\r\nContent-Length: ${LIMITS.bodyBytes + 1}`],
  [431, `GET /placement/traits?name=${'x'.repeat(LIMITS.headerBytes)} HTTP/1.1\r\nHost: a`],
  [417, 'PUT /placement/traits/CUSTOM_A HTTP/1.1\r\nHost: a\r\nExpect: other'],
  [400, 'GET /placement/traits HTTP/1.1'],
  [400, 'GET /placement/traits HTTP/1.1\r\nHost: a b'],
  [400, 'GET /placement/traits HTTP/1.1\r\nHost: a\r\nnot a header'],
])("an error %i that precedes routing has Placement's members, case %#", async (status, head) => {
  const socket = connect(Number(new URL(berth.url).port), '127.0.0.1');
  let response = '';
  socket.on('data', (chunk) => (response += chunk)).on('error', () => {});
  socket.write(`${head}\r\nConnection: close\r\n\r\n`);
  await new Promise((resolve) => socket.on('close', resolve));
  expect(response).toContain(`HTTP/1.1 ${status} `);
  expect(JSON.parse(response.match(/\{.*\}/)![0]).errors).toMatchObject([
    {
      status,
      title: STATUS_CODES[status],
      detail: expect.any(String),
      code: 'placement.undefined_code',
      request_id: response.match(/x-openstack-request-id: (req-\S+)/)![1],
    },
  ]);
});

test("a project's stored requests, hints and labels are limited in bytes, however they are written", async () => {
  using _limit = vi.spyOn(LIMITS, 'storedBytesPerProject', 'get').mockReturnValue(3000 as never);
  await berth.syncTrees('cn{VCPU:16}');
  const request = { query: 'resources=VCPU:1' };
  const texts = Array.from('abcdefghijkl', (letter) => letter.repeat(250));
  const labels = texts.map((key) => ({ key, value: '' }));
  const largeItems = [
    { consumer: buildConsumer('b', { labels }), request },
    { consumer: buildConsumer('b'), request, hints: { differentHostFrom: texts } },
    {
      consumer: buildConsumer('b'),
      request: { ...request, rootCapabilities: texts.map((key) => ({ key, operator: 'EXISTS' })) },
    },
  ];
  const capabilities = texts.map((key) => ({ key, value: 1 }));
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('cn'), capabilities });
  await berth.mutateOrThrow('schedule', { consumer: buildConsumer('a', { labels }), request });
  for (const item of largeItems) {
    const inputs = { schedule: item, scheduleBatch: { items: [item] }, enqueue: { items: [{ ...item, queue: 'q' }] } };
    for (const [mutation, input] of Object.entries(inputs)) {
      expect((await berth.mutate(mutation, input)).errors).toMatchObject([
        { code: 'LIMIT_EXCEEDED', message: expect.stringContaining('limit of 3000 bytes') },
      ]);
    }
  }
  await berth.mutateOrThrow('schedule', { consumer: buildConsumer('ordinary'), request });
  await berth.mutateOrThrow('schedule', { consumer: buildConsumer('other', { projectId: 'other', labels }), request });
  await berth.mutateOrThrow('schedule', { consumer: buildConsumer('a', { generation: 1 }) });
  await berth.mutateOrThrow('release', { consumerIds: ['a'] });
  await berth.mutateOrThrow('schedule', largeItems[0]!);
});

test('large stored hints count towards the cost of a query, both when they are read and when they are returned', async () => {
  await berth.syncTrees('cn{VCPU:1}');
  const hints = { differentHostFrom: Array.from({ length: 120 }, (_, n) => `${n}`.padEnd(255, 'x')) };
  await berth.mutateOrThrow('schedule', {
    consumer: buildConsumer('a'),
    request: { query: 'resources=VCPU:1' },
    hints,
  });
  using _limit = vi.spyOn(LIMITS, 'queryCost', 'get').mockReturnValue(2500 as never);
  const buildPages = (count: number) =>
    `{ ${repeatText(count, (n) => `a${n}: consumers(first: 1) { nodes { id } }`)} }`;
  await berth.queryData('{ consumer(id: "a") { hints } }');
  await expectLimitError(2500, '{ consumer(id: "a") { hints again: hints } }');
  await berth.queryData(buildPages(5));
  await expectLimitError(2500, buildPages(20));
});

test('an upgrade to another protocol is served as an ordinary request', async () => {
  const clientRequest = startPost('/graphql', { connection: 'Upgrade', upgrade: 'h2c' });
  const [response] = await once(clientRequest.end('{"query": "{ __typename }"}'), 'response');
  expect(await json(response)).toEqual({ data: { __typename: 'Query' } });
});

test('a write to an overloaded store gets 503, unless an earlier write of the request was committed', async () => {
  const buildField = (alias: string) => `${alias}: createTrait(input: { name: "CUSTOM_A" }) { created }`;
  const sendMutation = (fields: string) => berth.fetch('/graphql', { body: { query: `mutation { ${fields} }` } });
  const execute = vi.spyOn(berth.store, 'execute').mockRejectedValueOnce(new UnavailableError('Too many writes wait'));
  const rejectedResponse = await sendMutation(buildField('a'));
  expect([rejectedResponse.status, rejectedResponse.headers.get('retry-after')]).toEqual([503, '1']);
  expect(await rejectedResponse.json()).toMatchObject({ errors: [{ extensions: { code: 'UNAVAILABLE' } }] });

  execute.mockResolvedValueOnce(true).mockRejectedValueOnce(new UnavailableError('Too many writes wait'));
  const partialResponse = await sendMutation(buildField('a') + buildField('b'));
  expect(partialResponse.status).toBe(200);
  expect(await partialResponse.json()).toMatchObject({
    errors: [{ path: ['b'], extensions: { code: 'UNAVAILABLE' } }],
  });
  execute.mockRestore();
});

test('a request of very many groups gets fewer candidates, with exhaustive set to false', async () => {
  await berth.syncTrees('cn1..1000{VCPU:256}');
  const countCandidates = async (count: number) => {
    const groups = `[{ name: "g", count: ${count}, resources: [{ resourceClass: "VCPU", amount: 1 }] }]`;
    const field = `allocationCandidates(request: { groups: ${groups} }, first: 1000) { exhaustive candidates { host { id } } }`;
    const { exhaustive, candidates } = (await berth.queryData(`{ ${field} }`)).allocationCandidates;
    return [candidates.length, exhaustive];
  };
  expect(await countCandidates(32)).toEqual([1000, true]);
  expect(await countCandidates(256)).toEqual([expect.toSatisfy((count) => count > 300 && count < 1000), false]);
});

test('a query of too many fields to compile returns the same result as compiled code', async () => {
  await berth.syncTrees('cn{VCPU:1} > gpu{PGPU:1}');
  const field = 'resourceProvider(name: "cn") { name traits children { name inventories { total } } }';
  const { resourceProvider } = await berth.queryData(`{ ${field} }`);
  const many = await berth.queryData(`{ ${repeatText(90, (n) => `a${n}: ${field}`)} }`);
  expect(Object.values(many)).toEqual(Array(90).fill(resourceProvider));
});

test('enqueue refuses a request that cannot be searched on every host, though schedule needs only the best', async () => {
  await berth.syncTrees('cn1..600{VCPU:40000}');
  const groups = Array.from({ length: 256 }, (_, n) => ({ name: `g${n}`, resources: parseAmounts(`VCPU:${n + 1}`) }));
  const input = { consumer: buildConsumer('vm'), request: { groups } };
  const expected = { errors: [{ code: 'LIMIT_EXCEEDED', message: expect.stringContaining('limit of steps') }] };
  expect(await berth.mutate('enqueue', { items: [{ queue: 'q', ...input }] })).toMatchObject(expected);
  await berth.mutateOrThrow('schedule', input);
});
