// Writes a typed document for each GraphQL operation of the console. It fails if one does not match schema.graphql.
import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { codegen } from '@graphql-codegen/core';
import * as typedDocumentNode from '@graphql-codegen/typed-document-node';
import * as typescriptOperations from '@graphql-codegen/typescript-operations';
import { type DocumentNode, parse } from 'graphql';

const OUTPUT_PATH = 'src/console/api/generated.ts';

function parseFile(path: string): DocumentNode {
  return parse(readFileSync(path, 'utf8'));
}

const output = await codegen({
  filename: OUTPUT_PATH,
  schema: parseFile('schema.graphql'),
  documents: globSync('src/console/**/*.graphql').map((location) => ({ location, document: parseFile(location) })),
  config: {
    scalars: { Amount: 'number', DateTime: 'string', JSON: 'unknown', CapabilityValue: 'unknown' },
    strictScalars: true,
    useTypeImports: true,
    documentNodeImport: 'urql#TypedDocumentNode',
  },
  plugins: [{ typescriptOperations: {} }, { typedDocumentNode: {} }],
  pluginMap: { typescriptOperations, typedDocumentNode },
});
writeFileSync(OUTPUT_PATH, output);
