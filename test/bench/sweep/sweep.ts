import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buildSchema } from 'graphql';
import pMap from 'p-map';
import { ROUTES } from '../../../src/rest/routes.ts';
import type { Postgres } from '../../support/processes.ts';
import { BenchServer, buildRestClaim, STORES } from '../berth.ts';
import { Client } from '../client.ts';
import { formatFigure, runUnderLoad, startTable, Timings } from '../measure.ts';
import { CANDIDATE_APIS } from '../reads.ts';
import { listCommands, runClientCommands, runDatabaseCommands, runOperationCommands } from './commands.ts';
import { loadConsolePages } from './console.ts';
import { buildHeterogeneousFleet } from './fleet.ts';
import { MUTATION_SCENARIOS } from './mutations.ts';
import { QUERY_SCENARIOS, SEARCHES } from './queries.ts';
import { REST_SCENARIOS } from './rest.ts';
import type { Round, Scenario } from './scenario.ts';
import { SUBSCRIPTION_SCENARIOS } from './subscriptions.ts';

const HOST_COUNTS = [1000, 10_000];
const MAX_GROWTH = 12;
const SLOWEST_CALL_COUNT = 20;
const RESULTS_PATH = join(import.meta.dirname, '../../../node_modules/.cache/berth/sweep.tsv');
const MIN_ROUNDS = 3;
const MAX_ROUNDS = 15;
const SECONDS_PER_SCENARIO = 1;

const syncEveryHost: Scenario = ({ client, fleet, measure }) =>
  measure('syncProviderTrees, every host reports unchanged, 64 at a time', () =>
    pMap(fleet.trees, (tree) => client.mutateOrThrow('syncProviderTrees', { trees: [tree] }), { concurrency: 64 }),
  );

const readDuringWrites: Scenario = async ({ client, fleet, measure }) => {
  const writer = new Client(client.url, client.token, client.basePath);
  const claim = buildRestClaim({ providerId: fleet.trees.at(-1)!.id, amounts: { DISK_GB: 1 } });
  let n = 0;
  const readCandidates = () => CANDIDATE_APIS.REST(client, SEARCHES['on a shared pool']!(n++), 1000);
  await Promise.all([
    runUnderLoad(64, SECONDS_PER_SCENARIO, () =>
      writer.callRest('PUT', `/allocations/${randomUUID()}`, claim).then(Boolean),
    ),
    runUnderLoad(1, SECONDS_PER_SCENARIO, () =>
      measure('GET /allocation_candidates while 64 clients claim', readCandidates).then(Boolean),
    ),
  ]);
  await writer.close();
};

const REPEATED_SCENARIOS = [
  ...MUTATION_SCENARIOS,
  ...REST_SCENARIOS,
  ...QUERY_SCENARIOS,
  loadConsolePages,
  ...SUBSCRIPTION_SCENARIOS,
];
const SINGLE_SCENARIOS = [syncEveryHost, runClientCommands, runOperationCommands, readDuringWrites];

/** Returns the median of each call, in milliseconds. */
async function runSweep(createDatabase: Round['createDatabase'], hostCount: number): Promise<Map<string, number>> {
  const fleet = buildHeterogeneousFleet(hostCount);
  const berth = await BenchServer.start(await createDatabase(), fleet);
  const timingsByName = new Map<string, Timings>();
  const measure: Round['measure'] = (name, call) =>
    timingsByName.getOrInsertComputed(name, () => new Timings()).measure(call);
  const runRound = (scenario: Scenario, roundIndex: number): Promise<boolean> =>
    scenario({ client: berth.client, berth, fleet, roundIndex, id: randomUUID(), measure, createDatabase }).then(
      () => true,
      (error) => {
        // The run is long, so the other scenarios continue.
        console.error(error);
        process.exitCode = 1;
        return false;
      },
    );
  for (const scenario of REPEATED_SCENARIOS) {
    const deadline = performance.now() + SECONDS_PER_SCENARIO * 1000;
    for (let index = 0; index < MAX_ROUNDS && (index < MIN_ROUNDS || performance.now() < deadline); index++) {
      if (!(await runRound(scenario, index))) break;
    }
  }
  for (const scenario of SINGLE_SCENARIOS) await runRound(scenario, 0);
  await berth.stop();
  await runRound(runDatabaseCommands, 0);
  return new Map(timingsByName.entries().map(([name, { median }]) => [name, median]));
}

async function findUntimedCalls(names: string[]): Promise<string[]> {
  const schema = buildSchema(readFileSync(new URL('../../../schema.graphql', import.meta.url), 'utf8'));
  const fields = [schema.getQueryType()!, schema.getMutationType()!, schema.getSubscriptionType()!].flatMap((type) =>
    Object.keys(type.getFields()),
  );
  const routes = Object.entries(ROUTES).flatMap(([path, methods]) =>
    Object.keys(methods).map((verb) => `${verb} ${path}`),
  );
  return [...fields, ...routes, ...(await listCommands())].filter(
    (call) => !names.some((name) => `${name.replace(',', ' ')} `.startsWith(`${call} `)),
  );
}

/** Every query, mutation, subscription, route, command and console page, on both stores, at a usual size and at ten times it. */
export async function benchSweep(postgres: Postgres, scale = 1): Promise<void> {
  const headings = ['Call'];
  const mediansByStore: Map<string, number>[][] = [];
  for (const [storeName, createArguments] of Object.entries(STORES)) {
    const medians = [];
    for (const hostCount of HOST_COUNTS.map((count) => count * scale)) {
      medians.push(await runSweep(() => createArguments(postgres), hostCount));
      headings.push(`${storeName}, ${formatFigure(hostCount)} hosts`);
    }
    mediansByStore.push(medians);
  }

  const names = [...new Set(mediansByStore.flat().flatMap((medians) => [...medians.keys()]))];
  const calls = names.map((name) => {
    const cells = mediansByStore.flat().map((medians) => medians.get(name) ?? NaN);
    const growth = Math.max(...mediansByStore.map(([small, large]) => large!.get(name)! / small!.get(name)!));
    return { name, cells, growth, slowestMs: Math.max(...cells.filter(Number.isFinite)) };
  });
  const formatRow = ({ name, cells, growth }: (typeof calls)[number]) => [
    name,
    ...cells.map((ms) => formatFigure(ms)),
    formatFigure(growth, '×'),
  ];
  const printTable = (title: string, rows: typeof calls) => {
    const printRow = startTable(`${title}, median in ms`, [...headings, 'Growth']);
    for (const call of rows) printRow(...formatRow(call));
  };
  const slowest = calls.toSorted((a, b) => b.slowestMs - a.slowestMs).slice(0, SLOWEST_CALL_COUNT);
  printTable(`The slowest ${slowest.length} of ${calls.length} calls`, slowest);
  const superlinear = calls.filter(({ growth }) => growth > MAX_GROWTH);
  printTable(`The ${superlinear.length} calls that grow more than ${MAX_GROWTH} times`, superlinear);

  const lines = [[...headings, 'Growth'], ...calls.map(formatRow)].map((cells) => `${cells.join('\t')}\n`);
  mkdirSync(dirname(RESULTS_PATH), { recursive: true });
  writeFileSync(RESULTS_PATH, lines.join(''));
  console.log(`\nEvery call is in ${RESULTS_PATH}`);
  const missing = await findUntimedCalls(names);
  if (missing.length > 0) {
    console.error(`The sweep does not time: ${missing.join(', ')}`);
    process.exitCode = 1;
  }
}
