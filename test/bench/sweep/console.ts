import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { getOperationAST, parse, print, separateOperations } from 'graphql';
import { parseData } from '../client.ts';
import type { Scenario } from './scenario.ts';

const DOCUMENT_PATHS = globSync(join(import.meta.dirname, '../../../src/console/**/*.graphql'));
const OPERATIONS = separateOperations(parse(DOCUMENT_PATHS.map((path) => readFileSync(path, 'utf8')).join('\n')));

/** Sends each query in the console's own documents. */
export const loadConsolePages: Scenario = async ({ client, fleet, roundIndex, measure }) => {
  const hostId = fleet.trees[18]!.id;
  // A query ignores the variables that it does not declare.
  const variables = {
    first: 100,
    most: 10_000,
    name: 'sweep',
    projectId: 'project',
    canReadQuotas: true,
    canReadProviders: true,
    request: { query: `resources=VCPU:1,MEMORY_MB:${256 + roundIndex},DISK_GB:10` },
    providerIds: [hostId],
    objective: { consolidate: true },
    startTime: new Date(Date.now() - 86_400_000).toISOString(),
    endTime: new Date().toISOString(),
    groupBy: 'PROJECT',
    bucketSeconds: 3600,
    domain: 'zone',
    resourceClass: 'VCPU',
  };
  for (const [name, document] of Object.entries(OPERATIONS)) {
    if (getOperationAST(document)?.operation !== 'query') continue;
    const id = name === 'Consumer' ? fleet.consumers[roundIndex]!.id : hostId;
    const query = print(document);
    parseData(await measure(`console ${name}`, () => client.callGraphql(query, { ...variables, id })));
  }
};
