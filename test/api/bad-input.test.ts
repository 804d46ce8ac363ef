import { crc32 } from 'node:zlib';
import * as fc from 'fast-check';
import { beforeEach, expect, test } from 'vitest';
import { buildClaim, buildConsumer, getProviderId, parseTrees, useBerth } from '../support/berth.ts';

const berth = useBerth();
beforeEach(() => berth.syncTrees('cn{VCPU:8} > child'));

const cn = getProviderId('cn');
const buildClaimInput = (resources: string) => ({ claims: [buildClaim('vm', { cn: resources })] });
const RESOURCES = 'claims.0.allocations.0.resources';

const MUTATIONS: [description: string, mutation: string, input: object, code: string, field: string][] = [
  ['an unknown class', 'claim', buildClaimInput('CUSTOM_NOPE:1'), 'INVALID', RESOURCES],
  ['a zero amount', 'claim', buildClaimInput('VCPU:0'), 'INVALID', `${RESOURCES}.0.amount`],
  ['a negative amount', 'claim', buildClaimInput('VCPU:-1'), 'INVALID', `${RESOURCES}.0.amount`],
  ['a class given twice', 'claim', buildClaimInput('VCPU:1,VCPU:1'), 'INVALID', `${RESOURCES}.1`],
  ['a consumer given twice', 'claim', { claims: [buildClaim('a', {}), buildClaim('a', {})] }, 'INVALID', 'claims.1'],
  [
    'an unknown provider',
    'claim',
    { claims: [buildClaim('a', { x: 'VCPU:1' })] },
    'NOT_FOUND',
    'claims.0.allocations.0.providerId',
  ],
  [
    'a forged token',
    'claim',
    { claims: [{ consumer: buildConsumer('a'), candidate: 'W10.0' }] },
    'INVALID',
    'claims.0.candidate',
  ],
  [
    'a claim with neither candidate nor allocations',
    'claim',
    { claims: [{ consumer: buildConsumer('a') }] },
    'INVALID',
    'claims.0',
  ],
  ['NUL in an id', 'claim', { claims: [buildClaim('a\0', { cn: 'VCPU:1' })] }, 'INVALID', 'claims.0.consumer.id'],
  ['NUL in a key', 'claim', { ...buildClaimInput('VCPU:1'), idempotencyKey: '\0' }, 'INVALID', 'idempotencyKey'],
  ['NUL in a name', 'createResourceProvider', { name: 'a\0b' }, 'INVALID', 'name'],
  ['an unpaired surrogate', 'createResourceProvider', { name: '\ud800' }, 'INVALID', 'name'],
  ['a duplicate name', 'createResourceProvider', { name: 'cn' }, 'INVALID', 'name'],
  ['an id that is not a UUID', 'createResourceProvider', { id: '7', name: 'x' }, 'INVALID', 'id'],
  ['an unknown trait', 'updateResourceProvider', { id: cn, traits: ['NOPE'] }, 'INVALID', 'traits'],
  ['a cycle', 'updateResourceProvider', { id: cn, parentId: getProviderId('child') }, 'INVALID', 'parentId'],
  [
    'an object as a capability',
    'updateResourceProvider',
    { id: cn, capabilities: [{ key: 'k', value: {} }] },
    'INVALID',
    'capabilities.0.value',
  ],
  ['a name given twice', 'syncProviderTrees', { trees: parseTrees('a > b; b') }, 'INVALID', 'trees.1.name'],
  [
    'a total of zero',
    'syncProviderTrees',
    { trees: parseTrees('a > b{VCPU:0}') },
    'INVALID',
    'trees.0.children.0.inventories.0.total',
  ],
];

test.each(MUTATIONS)('%s is rejected with its field, and changes nothing', async (_, name, input, code, field) => {
  const { sequence } = berth.store.getStatus();
  expect((await berth.mutate(name, input)).errors).toMatchObject([{ code, field: ['input', ...field.split('.')] }]);
  expect(berth.store.getStatus().sequence).toBe(sequence);
});

test('bad input never fails the other commands of its commit', async () => {
  const calls = MUTATIONS.map(([, name, input], index) => [
    berth.mutate(name, input),
    berth.mutate('createResourceProvider', { name: `good${index}` }),
  ]);
  const payloads = await Promise.all(calls.flat());
  expect(payloads.map(({ errors }) => errors.length)).toEqual(MUTATIONS.flatMap(() => [1, 0]));
});

const buildCandidatesField = (args: string) => `allocationCandidates(${args}) { exhaustive }`;
const ONE_VCPU = 'request: { query: "resources=VCPU:1" }';

test.each([
  [buildCandidatesField('request: { query: "resources=VCPU:100,VCPU:1" }'), 'INVALID', 'VCPU'],
  [buildCandidatesField('request: { query: "resources1=VCPU:1&required1=CUSTOM_NOPE" }'), 'INVALID', 'CUSTOM_NOPE'],
  [buildCandidatesField('request: { query: "resources=VCPU:1", groups: [] }'), 'INVALID', 'exactly one'],
  [buildCandidatesField('request: { extraSpecs: [1] }'), 'INVALID', 'extraSpecs'],
  [buildCandidatesField(`${ONE_VCPU}, first: -1`), 'INVALID', 'first'],
  [buildCandidatesField(`${ONE_VCPU}, first: 10001`), 'LIMIT_EXCEEDED', '10000'],
  [buildCandidatesField(`${ONE_VCPU}, perTree: 0`), 'INVALID', 'perTree'],
  [
    buildCandidatesField('request: { groups: [{ resources: [{ resourceClass: "VCPU", amount: 1.5 }] }] }'),
    'GRAPHQL_VALIDATION_FAILED',
    'whole number',
  ],
  ['resourceProvider { id }', 'INVALID', 'exactly one'],
  ['resourceProvider(id: "cn") { id }', 'INVALID', 'UUID'],
  ['resourceProviders(first: 1001) { nodes { id } }', 'LIMIT_EXCEEDED', '1000'],
  ['resourceProviders(after: "x") { nodes { id } }', 'INVALID', 'cursor'],
  ['resourceProviders(filter: { traits: { required: ["NOPE"] } }) { nodes { id } }', 'INVALID', 'NOPE'],
  ['consumer(id: "\\u0000") { id }', 'INVALID', 'NUL'],
  ['nothing', 'GRAPHQL_VALIDATION_FAILED', 'nothing'],
  ['(', 'GRAPHQL_PARSE_FAILED', 'Syntax'],
])('{ %s } is an error with a code', async (field, code, cause) => {
  const { errors } = await berth.graphql(`{ ${field} }`);
  expect(errors).toMatchObject([{ message: expect.stringContaining(cause), extensions: { code } }]);
});

// Every element is invalid too, so an error about size shows that no element was validated.
test.each([
  ['extraSpecs', Object.fromEntries(Array.from({ length: 60_000 }, (_, index) => [`key${index}`, null]))],
  ['groups', [{ traits: { anyOf: Array(100).fill(Array(1000).fill('lower case')) } }]],
])('the size of %s is checked before its elements', async (field, value) => {
  const { errors } = await berth.mutate('schedule', { consumer: buildConsumer('vm'), request: { [field]: value } });
  expect(errors).toMatchObject([
    { message: expect.stringContaining('limit of 50000 values'), field: ['input', 'request', field] },
  ]);
});

test('a variable of the wrong type is named', async () => {
  const query = 'mutation($input: ClaimInput!) { claim(input: $input) { errors { code } } }';
  const { errors } = await berth.graphql(query, { input: buildClaimInput(`VCPU:${2 ** 53}`) });
  expect(errors).toMatchObject([{ message: expect.stringContaining('amount'), extensions: { code: 'INVALID' } }]);
});

test('text in a query stays text in the code that is compiled from it', async () => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it must not be evaluated
  for (const name of ['`${1 + 1}`', '"); throw 1; ("', "\\'\u2028*/ $& $'"]) {
    const literal = JSON.stringify(name);
    await berth.queryData(`mutation { createResourceProvider(input: { name: ${literal} }) { errors { code } } }`);
    const byDefault = `query($name: String = ${literal}) { resourceProvider(name: $name) { name } }`;
    expect(await berth.queryData(byDefault)).toEqual({ resourceProvider: { name } });
  }
});

const anyText = fc.string({ unit: 'binary', maxLength: 40 });
const base64Texts = fc.oneof(fc.json(), anyText).map((text) => Buffer.from(text).toString('base64url'));
const FUZZ = { seed: 1, numRuns: 100 };

test('any cursor returns a page or is rejected as invalid', async () => {
  await berth.mutateOrThrow('claim', buildClaimInput('VCPU:1'));
  const page = '(after: $after) { pageInfo { endCursor } }';
  const fields = ['resourceProviders', 'consumers', 'aggregates', 'projectUsages'].map((name) => name + page);
  fields.push(`resourceProvider(name: "cn") { consumers${page} }`);
  const property = fc.asyncProperty(
    fc.constantFrom(...fields),
    fc.oneof(base64Texts, anyText),
    async (field, after) => {
      const { errors = [] } = await berth.graphql(`query($after: String) { ${field} }`, { after });
      for (const { extensions } of errors) expect(extensions).toEqual({ code: 'INVALID', field: ['after'] });
    },
  );
  await fc.assert(property, { ...FUZZ, examples: [[fields[1]!, Buffer.from('"\\u0000"').toString('base64url')]] });
});

test('a corrupt candidate token is rejected, even with a valid checksum', async () => {
  const { allocationCandidates } = await berth.queryData(
    `{ allocationCandidates(${ONE_VCPU}) { candidates { token } } }`,
  );
  const { token } = allocationCandidates.candidates[0];
  const truncatedTokens = fc.nat(token.length - 1).map((index) => token.slice(0, index) + token.slice(index + 1));
  const checksummedTokens = base64Texts
    .filter((body) => body !== 'W10')
    .map((body) => `${body}.${crc32(body).toString(36)}`);
  const property = fc.asyncProperty(fc.oneof(truncatedTokens, checksummedTokens, anyText), async (candidate) => {
    const { errors } = await berth.mutate('claim', { claims: [{ consumer: buildConsumer('vm'), candidate }] });
    expect(errors).toMatchObject([{ code: 'INVALID' }]);
  });
  await fc.assert(property, FUZZ);
});

test('any body gets a response that is not a server error', async () => {
  const params = fc.record(
    {
      query: fc.oneof(
        fc.constant('query A($first: Int) { consumers(first: $first) { nodes { id } } }'),
        fc.jsonValue(),
      ),
      operationName: fc.oneof(fc.constant('A'), fc.jsonValue()),
      variables: fc.oneof(fc.record({ first: fc.jsonValue() }), fc.jsonValue()),
    },
    { requiredKeys: ['query'] },
  );
  const property = fc.asyncProperty(
    fc.oneof(
      anyText,
      fc.json(),
      params.map((value) => JSON.stringify(value)),
    ),
    async (body) => {
      const response = await berth.fetch('/graphql', { body });
      expect(await response.text()).not.toContain('INTERNAL');
      expect(response.status).toBeLessThan(500);
    },
  );
  await fc.assert(property, { ...FUZZ, numRuns: 300 });
});

test.each([
  {},
  { consolidate: null },
  { consolidate: true, balanceClasses: null },
  { consolidate: true, balanceClasses: [] },
])('a @oneOf variable is refused unless exactly one field is set: %j', async (objective) => {
  const query =
    'query ($objective: RebalanceObjectiveInput!) { planRebalance(objective: $objective) { objectiveAfter } }';
  expect(await berth.graphql(query, { objective })).toMatchObject({
    errors: [{ message: expect.stringContaining('OneOf'), extensions: { code: 'INVALID' } }],
  });
});
