import assert from 'node:assert';
import { randomUUID } from 'node:crypto';
import type { Postgres } from '../support/processes.ts';
import { BenchServer, buildConsumer } from './berth.ts';
import { Client } from './client.ts';
import { generateArray } from './fleets.ts';
import { formatFigure, measureSeconds, startTable, Timings } from './measure.ts';
import { benchQueueStalls } from './queue-stalls.ts';
import { buildHeterogeneousFleet } from './sweep/fleet.ts';

const ALLOCATION_FIELDS = 'provider { id name } resources { resourceClass amount }';
const CANDIDATES = `allocationCandidates(request: { query: "resources=VCPU:1&resources1=PGPU:1&resources2=PGPU:1" }, first: 10000) {
  candidates { token allocations { ${ALLOCATION_FIELDS} } mappings { group allocations { ${ALLOCATION_FIELDS} } } } providerSummaries { id traits } }`;
const PROVIDER_FIELDS = 'name inventories { resourceClass used }';
const INFEASIBLE_REQUEST = 'request: { query: "resources=VCPU:1,MEMORY_MB:900000" }';

const formatGroupsRequest = (count: number, copies: number) =>
  `request: { groups: [${generateArray(count, (n) => `{ name: "g${n}", count: ${copies}, resources: [{ resourceClass: "MEMORY_MB", amount: ${n + 1} }] }`)}] }`;
const formatSearch = (request: string) =>
  `allocationCandidates(${request}, first: 10000, permutations: true) { candidates { host { id } } }`;

/** Measures how long the first run of each expensive call delays another client, on 10,000 heterogeneous hosts. */
export async function benchStalls(postgres: Postgres): Promise<void> {
  const fleet = buildHeterogeneousFleet(10_000);
  const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], fleet);
  const { client } = berth;
  const createQueryCall = (fields: string) => () =>
    // The reply is not parsed, because parsing would block the other client too.
    client.callGraphql(`{ ${fields} }`).then(({ body }) => assert.equal(body.toString('utf8', 0, 8), '{"data":'));
  const calls: Record<string, () => Promise<unknown>> = {
    '10,000 candidates with tokens and summaries': createQueryCall(CANDIDATES),
    'The same beside a second root field': createQueryCall(`${CANDIDATES} __typename`),
    '50 searches that fit nowhere': createQueryCall(
      generateArray(50, (n) => `a${n}: allocationCandidates(${INFEASIBLE_REQUEST}) { exhaustive }`).join(),
    ),
    '10,000 candidates of 8 different groups': createQueryCall(formatSearch(formatGroupsRequest(8, 1))),
    'Candidates of 256 copies': createQueryCall(formatSearch(formatGroupsRequest(1, 256))),
    'A search of 256 different groups, until its steps run out': createQueryCall(
      formatSearch(formatGroupsRequest(256, 1)),
    ),
    'Headroom on every host': createQueryCall('headroom(request: { query: "resources=VCPU:1" })'),
    '1,000 trees, three levels deep': createQueryCall(
      `resourceProviders(first: 1000, filter: { rootsOnly: true }) { nodes { ${PROVIDER_FIELDS} children { ${PROVIDER_FIELDS} children { ${PROVIDER_FIELDS} } } } }`,
    ),
    'An explanation of a refusal': createQueryCall(`explain(${INFEASIBLE_REQUEST}) { summary }`),
    'An explanation of a fit': createQueryCall(
      'explain(request: { query: "resources=VCPU:1,MEMORY_MB:256,DISK_GB:1" }) { summary }',
    ),
    'An explanation of 8 different groups': createQueryCall(`explain(${formatGroupsRequest(8, 1)}) { summary }`),
    'The usage of 1,000 aggregates, 20 times over': createQueryCall(
      generateArray(20, (n) => `a${n}: aggregates(first: 1000) { nodes { usage { used } } }`).join(),
    ),
    '1,000 providers with their consumers': createQueryCall(
      `resourceProviders(first: 1000) { nodes { consumers(first: 10) { nodes { id mappings { allocations { ${ALLOCATION_FIELDS} } } } } } }`,
    ),
    '10,000 candidates, over REST': () => client.callRest('GET', `/allocation_candidates?resources=VCPU:1`),
    'Every provider, over REST': () => client.callRest('GET', '/resource_providers'),
    'A write: schedule of 256 copies': () =>
      client.queryData(
        `mutation { schedule(input: { consumer: { id: "a", projectId: "p", userId: "u" }, ${formatGroupsRequest(1, 256)} }) { errors { code } } }`,
      ),
    'A write: sync of 3,800 unchanged trees': () =>
      client.mutateOrThrow('syncProviderTrees', { trees: fleet.trees.slice(0, 3800) }),
    'A write: batch of 10,000': () => {
      const request = { query: 'resources=VCPU:1,MEMORY_MB:256' };
      return client.mutateOrThrow('scheduleBatch', {
        items: generateArray(10_000, () => ({ consumer: buildConsumer(randomUUID()), request })),
      });
    },
  };

  const otherClient = new Client(client.url, client.token);
  // Warms up V8's JIT compiler.
  await otherClient.queryData(`{ ${CANDIDATES.replace('10000', '1000')} }`);
  const printRow = startTable('The longest wait of another client', ['During', 'The call takes', 'The other waits']);
  for (const [name, call] of Object.entries(calls)) {
    const latencies = new Timings();
    let isRunning = true;
    const pollCaller = async () => {
      while (isRunning) await latencies.measure(() => otherClient.queryData('{ caller { name } }'));
    };
    const timed = measureSeconds(call).finally(() => {
      isRunning = false;
    });
    const [seconds] = await Promise.all([timed, pollCaller()]);
    printRow(name, formatFigure(1000 * seconds, ' ms'), formatFigure(latencies.slowest, ' ms'));
  }
  await otherClient.close();
  await berth.stop();
  await benchQueueStalls(postgres);
}
