import { readFileSync } from 'node:fs';
import { buildClientSchema, getIntrospectionQuery, printSchema } from 'graphql';
import { expect, test } from 'vitest';
import { schema } from '../../src/graphql/schema.ts';
import { useBerth } from '../support/berth.ts';

const berth = useBerth();

test('schema.graphql is what the server serves; `npm run schema` makes it so', async () => {
  const served = buildClientSchema(await berth.queryData(getIntrospectionQuery({ oneOf: true })));
  expect(`${printSchema(served)}\n`).toBe(readFileSync(new URL('../../schema.graphql', import.meta.url), 'utf8'));
});

test('every type, field, argument and enum value has a description', () => {
  const findUndescribed = (part: any, path: string): string[] => {
    const children = part.args ?? part.getValues?.() ?? Object.values(part.getFields?.() ?? {});
    const missing = children.flatMap((child: any) => findUndescribed(child, `${path}.${child.name}`));
    return part.description ? missing : [path, ...missing];
  };
  const types = Object.values(schema.getTypeMap()).filter(({ name }) => !name.startsWith('__'));
  expect(types.flatMap((type) => findUndescribed(type, type.name))).toEqual([]);
});

test('operations of one document are selected by name', async () => {
  const query = 'query A { a: __typename } query B { b: __typename }';
  const runOperation = async (operationName?: string) =>
    (await berth.fetch('/graphql', { body: { query, operationName } })).json();
  expect([await runOperation('A'), await runOperation('B'), await runOperation('A')]).toEqual([
    { data: { a: 'Query' } },
    { data: { b: 'Query' } },
    { data: { a: 'Query' } },
  ]);
  for (const name of [undefined, 'C']) {
    expect(await runOperation(name)).toMatchObject({
      errors: [{ extensions: { code: 'OPERATION_RESOLUTION_FAILURE' } }],
    });
  }
});

test('one compiled operation follows the variables of each request', async () => {
  const query = `query($skip: Boolean!, $prefix: String = "VC") { __typename ...F @skip(if: $skip) }
    fragment F on Query { resourceClasses(prefix: $prefix) }`;
  expect(await berth.queryData(query, { skip: true })).toEqual({ __typename: 'Query' });
  expect((await berth.queryData(query, { skip: false })).resourceClasses).toEqual(['VCPU']);
  expect((await berth.queryData(query, { skip: false, prefix: 'DISK' })).resourceClasses).toEqual(['DISK_GB']);
});

test('a variable is substituted inside a literal of a custom scalar', async () => {
  await berth.syncTrees('cn1 rack=a; cn2 rack=b');
  const query = `query($rack: CapabilityValue) {
    resourceProviders(filter: { capabilities: [{ key: "rack", operator: ONE_OF, value: ["c", $rack] }] }) { nodes { name } }
  }`;
  expect((await berth.queryData(query, { rack: 'b' })).resourceProviders.nodes).toEqual([{ name: 'cn2' }]);
  expect((await berth.queryData(query, { rack: 'a' })).resourceProviders.nodes).toEqual([{ name: 'cn1' }]);
});
