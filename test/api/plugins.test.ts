import { hash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { createYoga, type Plugin } from 'graphql-yoga';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { createYogaOptions } from '../../src/graphql/app.ts';
import { AccessPolicy } from '../../src/service/access.ts';
import { useBerth } from '../support/berth.ts';

const berth = useBerth({ demo: true });

const postGraphql = async (body: object) => (await berth.fetch('/graphql', { body })).json() as Promise<any>;

test('an ordinary Envelop plugin sees every operation, and can change its result', async () => {
  const observed: unknown[] = [];
  const observer: Plugin = {
    onExecute: ({ args }) => ({
      onExecuteDone({ result, setResult }) {
        observed.push([args.operationName, Object.keys((result as any).data)[0]]);
        setResult({ ...result, extensions: { observed: true } });
      },
    }),
    onSubscribe: ({ args }) => void observed.push([args.operationName]),
  };
  const options = createYogaOptions({
    services: { store: berth.store, access: new AccessPolicy(), logger: pino({ enabled: false }) } as any,
    authenticate: () => ({ name: 'admin', roles: ['admin'], projectId: null }),
    corsOrigins: [],
  });
  const yoga = createYoga({ ...options, plugins: [...options.plugins!, observer] });
  const channel = new EventEmitter();
  const runOperation = (query: string) => {
    const body = JSON.stringify({ query, operationName: query.split(' ')[1] });
    const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
    return yoga.fetch('http://localhost/graphql', init, { channel, trace: { markStreaming() {} } } as any);
  };

  const manyFields = Array.from({ length: 90 }, (_, n) => `a${n}: caller { projectId roles }`).join(' ');
  for (const query of [
    'query Compiled { caller { roles } }',
    `query Interpreted { ${manyFields} }`,
    'query Printed { allocationCandidates(request: { query: "resources=VCPU:1" }) { exhaustive } }',
    'mutation Write { createTrait(input: { name: "CUSTOM_SEEN" }) { created } }',
  ]) {
    expect(await (await runOperation(query)).json()).toEqual({
      ...(await postGraphql({ query: query.replace('SEEN', 'SEEN_2') })),
      extensions: { observed: true },
    });
  }
  await runOperation('subscription Watch { providerChanged { cursor } }');
  channel.emit('close');
  expect(observed).toEqual([
    ['Compiled', 'caller'],
    ['Interpreted', 'a0'],
    ['Printed', 'allocationCandidates'],
    ['Write', 'createTrait'],
    ['Watch'],
  ]);
});

test('Content-Type is case-insensitive', async () => {
  const getStatus = async (type: string) =>
    (await berth.fetch('/graphql', { body: { query: '{ __typename }' }, headers: { 'content-type': type } })).status;
  expect(await getStatus('Application/JSON; Charset=UTF-8')).toBe(200);
  expect(await getStatus('application/x-www-form-urlencoded')).toBe(415);
});

test('an error of a compiled field has its location', async () => {
  const { errors } = await berth.graphql('{\n  consumers(first: -1) { __typename } }');
  expect(errors).toMatchObject([{ path: ['consumers'], locations: [{ line: 2, column: 3 }] }]);
});

describe('a mutation that selects a forbidden field under a directive', () => {
  test.each<[selection: string, variables: object, errorCode: string | undefined]>([
    ['traits @include(if: $flag)', { flag: true }, 'FORBIDDEN'],
    ['traits @include(if: $flag)', {}, 'FORBIDDEN'],
    ['traits @include(if: $flag)', { flag: false }, undefined],
    ['traits @skip(if: $flag)', { flag: false }, 'FORBIDDEN'],
    ['traits @skip(if: $flag)', { flag: true }, undefined],
    ['traits @skip(if: true) @include(if: $flag)', {}, undefined],
    ['traits @skip(if: $flag) traits', {}, 'FORBIDDEN'],
    ['traits name @skip(if: $flag)', {}, 'FORBIDDEN'],
    ['... @include(if: $flag) { traits }', { flag: true }, 'FORBIDDEN'],
    ['... @include(if: $flag) { traits }', { flag: false }, undefined],
    ['name @include(if: $flag)', { flag: null }, 'INVALID'],
  ])('%s with %j is decided before the write', async (selection, variables, errorCode) => {
    const id = crypto.randomUUID();
    const query = `mutation($flag: Boolean = true, $id: ID!) {
      schedule(input: { consumer: { id: $id, projectId: "web", userId: "u" }, request: { query: "resources=VCPU:1" } }) {
        placement { candidate { host { id ${selection} } } }
      }
    }`;
    const { errors } = await berth.graphql(query, { id, ...variables }, await berth.createToken('member', 'web'));
    expect(errors?.[0].extensions.code).toBe(errorCode);
    const { consumer } = await berth.queryData('query($id: ID!) { consumer(id: $id) { id } }', { id });
    expect(consumer).toEqual(errorCode ? null : { id });
  });
});

describe('automatic persisted queries', () => {
  const buildExtensions = (query: string) => ({ persistedQuery: { version: 1, sha256Hash: hash('sha256', query) } });
  const notFound = {
    errors: [{ message: 'PersistedQueryNotFound', extensions: { code: 'PERSISTED_QUERY_NOT_FOUND' } }],
  };

  test('run by hash, with POST or GET, once the text has been sent', async () => {
    const query = '{ caller { roles } }';
    const extensions = buildExtensions(query);
    const expected = { data: { caller: { roles: ['admin'] } } };
    expect(await postGraphql({ extensions })).toEqual(notFound);
    expect(await postGraphql({ query, extensions })).toEqual(expected);
    expect(await postGraphql({ extensions })).toEqual(expected);
    const path = `/graphql?${new URLSearchParams({ extensions: JSON.stringify(extensions) })}`;
    expect(await (await berth.fetch(path)).json()).toEqual(expected);
    expect((await berth.fetch(path, { token: null })).status).toBe(401);
  });

  test('reject a hash of another text', async () => {
    const extensions = buildExtensions('{ a: __typename }');
    const { errors } = await postGraphql({ query: '{ b: __typename }', extensions });
    expect(errors).toMatchObject([{ extensions: { code: 'BAD_REQUEST' } }]);
    expect(await postGraphql({ extensions })).toEqual(notFound);
  });

  test('evict the oldest text at the byte limit', async () => {
    const padding = 'x'.repeat(1_000_000);
    const length = Math.ceil(LIMITS.persistedQueryBytes / (2 * padding.length));
    const queries = Array.from({ length }, (_, n) => `{ __typename } #${n}${padding}`);
    for (const query of queries) await postGraphql({ query, extensions: buildExtensions(query) });
    expect(await postGraphql({ extensions: buildExtensions(queries[0]!) })).toEqual(notFound);
    expect(await postGraphql({ extensions: buildExtensions(queries[1]!) })).toEqual({ data: { __typename: 'Query' } });
  });
});
