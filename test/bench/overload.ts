import { setTimeout as sleep } from 'node:timers/promises';
import type { Postgres } from '../support/processes.ts';
import { BenchServer, buildClaim } from './berth.ts';
import { Client, type Reply } from './client.ts';
import { buildFlatFleet, generateArray } from './fleets.ts';
import { formatFigure, runUnderLoad, startTable, Timings } from './measure.ts';
import { OVERSIZED_HOST } from './writes.ts';

/** Calls are this heavy so that one client process can send ten times what the server sustains. */
const CONSUMERS_PER_CLAIM = 50;
const CLAIM = 'mutation($input: ClaimInput!) { claim(input: $input) { errors { code } } }';
const SEARCH = '{ allocationCandidates(request: { query: "resources=VCPU:1" }, first: 1000) { candidates { token } } }';
const OVERLOAD_SECONDS = 10;
const MAX_MEBIBYTES = 1536;
const FLEET = buildFlatFleet(1000, 0, OVERSIZED_HOST);

const claims = generateArray(CONSUMERS_PER_CLAIM, (n) =>
  buildClaim({ id: `#-${n}`, providerId: FLEET.trees[n]!.id, amounts: { VCPU: 1 } }),
);

const WORKLOADS = [
  {
    name: `Claims of ${CONSUMERS_PER_CLAIM} consumers`,
    /** Each # is replaced by the index of the call. */
    body: JSON.stringify({ query: CLAIM, variables: { input: { claims } } }),
    success: '{"data":{"claim":{"errors":[]}}}',
    vcpus: CONSUMERS_PER_CLAIM,
  },
  {
    name: 'Searches for 1,000 candidates',
    body: JSON.stringify({ query: SEARCH }),
    success: '{"data":{"allocationCandidates":{"candidates":[{',
    vcpus: 0,
  },
];
type Workload = (typeof WORKLOADS)[number];

/** How a call ended: "accepted", "refused" (503 with Retry-After), or what else happened. */
async function classifyResponse(response: Promise<Reply>, { success }: Workload): Promise<string> {
  try {
    const { status, headers, body } = await response;
    if (status === 503 && headers['retry-after']) return 'refused';
    const start = body.toString('utf8', 0, 80);
    return start.startsWith(success) ? 'accepted' : `${status} ${start}`;
  } catch (error: any) {
    return error.code;
  }
}

/** Sends `perSecond` calls a second without waiting for responses. Returns the achieved rate. */
async function sendAtRate(perSecond: number, sendCall: () => Promise<unknown>): Promise<number> {
  const calls: Promise<unknown>[] = [];
  const started = performance.now();
  const seconds = () => (performance.now() - started) / 1000;
  while (calls.length < perSecond * OVERLOAD_SECONDS) {
    const due = Math.min(seconds(), OVERLOAD_SECONDS) * perSecond;
    while (calls.length < due) calls.push(sendCall());
    await sleep(2);
  }
  const offered = calls.length / seconds();
  await Promise.all(calls);
  return offered;
}

/** Finds the rate that a server sustains, and sends it ten times that. Returns the failed checks. */
async function measureOverload(
  berth: BenchServer,
  workload: Workload,
  printRow: (...cells: string[]) => void,
): Promise<string[]> {
  const client = new Client(berth.client.url, berth.client.token, '', null);
  let [calls, accepted] = [0, 0];
  const sendCall = async () => {
    const outcome = await classifyResponse(
      client.sendText('POST', '/graphql', workload.body.replaceAll('#', `${calls++}`)),
      workload,
    );
    if (outcome === 'accepted') accepted++;
    return outcome;
  };
  const runClosedLoop = (seconds: number) => runUnderLoad(16, seconds, async () => (await sendCall()) === 'accepted');
  await runClosedLoop(1);
  const sustained = (await runClosedLoop(2)).perSecond;

  const outcomes: Record<string, Timings> = { accepted: new Timings(), refused: new Timings() };
  const offered = await sendAtRate(10 * sustained, async () => {
    const sent = performance.now();
    const outcome = await sendCall();
    outcomes[outcome] = (outcomes[outcome] ?? new Timings()).add(performance.now() - sent);
  });
  const { accepted: served, refused, ...others } = outcomes as Record<'accepted' | 'refused', Timings>;
  const { peakMebibytes } = berth;
  const afterwards = await sendCall();
  const { fleetUsage } = await client.queryData('{ fleetUsage { resourceClass used } }');
  await client.close();

  const formatCell = ({ count, slowest }: Timings) =>
    `${formatFigure(count)}, within ${formatFigure(slowest / 1000, ' s')}`;
  printRow(
    workload.name,
    formatFigure(sustained, '/s'),
    formatFigure(offered, '/s'),
    formatCell(served),
    formatCell(refused),
    formatFigure(peakMebibytes, ' MiB'),
  );
  const used = fleetUsage.find(({ resourceClass }: any) => resourceClass === 'VCPU').used;
  return [
    refused.count === 0 && 'nothing was refused',
    ...Object.entries<Timings>(others).map(([outcome, { count }]) => `${count} calls ended with ${outcome}`),
    peakMebibytes > MAX_MEBIBYTES && `memory passed ${MAX_MEBIBYTES} MiB`,
    afterwards !== 'accepted' && `the next call was ${afterwards}`,
    used !== accepted * workload.vcpus && 'usage differs from what was acknowledged',
  ].filter((fault) => fault !== false);
}

export async function benchOverload(postgres: Postgres): Promise<void> {
  const printRow = startTable('Overload', ['Calls', 'Sustained', 'Offered', 'Accepted', 'Refused', 'Peak memory']);
  for (const workload of WORKLOADS) {
    const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], FLEET);
    const faults = await measureOverload(berth, workload, printRow).finally(() => berth.stop());
    if (faults.length === 0) continue;
    // The sections that follow still run.
    console.error(`Under overload, ${faults.join('; ')}`);
    process.exitCode = 1;
  }
}
