// Runs relay-compiler and graphql-codegen against schema.graphql: node test/clients/generators.ts
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codegen } from '@graphql-codegen/core';
import * as typedDocumentNode from '@graphql-codegen/typed-document-node';
import * as typescriptOperations from '@graphql-codegen/typescript-operations';
import { parse, validate } from 'graphql';
import { schema } from '../../src/graphql/schema.ts';

const ROOT = join(import.meta.dirname, '..', '..');

// Inside node_modules, so that the generated code resolves its imports.
mkdirSync(join(ROOT, 'node_modules', '.cache'), { recursive: true });
using directory = mkdtempDisposableSync(join(ROOT, 'node_modules', '.cache', 'generators-'));

function writeFile(name: string, text: string): void {
  writeFileSync(join(directory.path, name), text);
}

function runTool(name: string, ...args: string[]): void {
  const tool = join(ROOT, 'node_modules', '.bin', name);
  const { status, stdout, stderr } = spawnSync(tool, args, { cwd: directory.path, encoding: 'utf8' });
  assert.equal(status, 0, `${name} failed:\n${stdout}${stderr}`);
}

function checkRelayCompiler(): void {
  mkdirSync(join(directory.path, 'src'));
  copyFileSync(join(ROOT, 'schema.graphql'), join(directory.path, 'schema.graphql'));
  const schemaConfig = { nodeInterfaceIdField: 'nodeId' };
  writeFile(
    'relay.config.json',
    JSON.stringify({ src: 'src', schema: 'schema.graphql', language: 'javascript', excludes: [], schemaConfig }),
  );
  writeFile(
    'src/Host.js',
    `graphql\`
      fragment Host_provider on ResourceProvider
        @argumentDefinitions(first: { type: "Int" }, after: { type: "String" }, last: { type: "Int" }, before: { type: "String" })
        @refetchable(queryName: "HostConsumersQuery") {
        name
        consumers(first: $first, after: $after, last: $last, before: $before) @connection(key: "Host_consumers") {
          totalCount
          edges { node { id projectId } }
        }
      }
    \``,
  );
  runTool('relay-compiler', 'relay.config.json');
  const artifact = readFileSync(join(directory.path, 'src', '__generated__', 'HostConsumersQuery.graphql.js'), 'utf8');
  const query = JSON.parse(artifact.match(/"text": (".*")/)![1]!);
  assert.match(query, /node\(id: \$\w+\)/);
  assert.deepEqual(validate(schema, parse(query)), []);
}

async function checkCodegen(): Promise<void> {
  const document = parse(`
    query Consumers($filter: ConsumerFilterInput, $orderBy: ConsumerOrderInput) {
      consumers(filter: $filter, orderBy: $orderBy) { totalCount edges { node { id createdAt } } }
    }
    query Entity($id: ID!) { node(id: $id) { __typename ... on Queue { weight } } }
    mutation Schedule($input: ScheduleInput!) { schedule(input: $input) { errors { code } } }
  `);
  const scalars = { Amount: 'number', DateTime: 'string', JSON: 'unknown', CapabilityValue: 'unknown' };
  const output = await codegen({
    filename: 'generated.ts',
    schema: parse(readFileSync(join(ROOT, 'schema.graphql'), 'utf8')),
    documents: [{ document }],
    config: { scalars, strictScalars: true },
    plugins: [{ typescriptOperations: {} }, { typedDocumentNode: {} }],
    pluginMap: { typescriptOperations, typedDocumentNode },
  });
  writeFile('generated.ts', output);
  writeFile(
    'usage.ts',
    `import type { ConsumersQuery, ConsumersQueryVariables, EntityQuery } from './generated';
    export const getTimes = ({ consumers }: ConsumersQuery): string[] => consumers.edges.map(({ node }) => node.createdAt);
    export const getWeight = ({ node }: EntityQuery): number => (node?.__typename === 'Queue' ? node.weight : 0);
    export const valid: ConsumersQueryVariables = { orderBy: { field: 'CREATED_AT' } };
    // @ts-expect-error
    export const invalid: ConsumersQueryVariables = { orderBy: { field: 'NAME' } };`,
  );
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: 'preserve', types: [] };
  writeFile('tsconfig.json', JSON.stringify({ compilerOptions, files: ['usage.ts'] }));
  runTool('tsc', '-p', '.');
}

checkRelayCompiler();
await checkCodegen();
console.log('relay-compiler and graphql-codegen accept the schema');
