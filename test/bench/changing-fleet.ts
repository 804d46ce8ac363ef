import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import type { Postgres } from '../support/processes.ts';
import { BenchServer, buildConsumer } from './berth.ts';
import type { Client } from './client.ts';
import { buildProvider, generateArray, SMALL_VM, type Tree, toResourceAmounts } from './fleets.ts';
import { formatFigure, type LoadResult, runUnderLoad, startTable } from './measure.ts';

const CLIENT_COUNT = 32;
const CHANGES_PER_SECOND = 20;
const RELEASES_PER_CALL = 50;
export const ZONES = generateArray(4, (index) => `zone${index}`);
const POLICY_COUNT = 16;
const HOST_SIZES = [32, 64, 96, 128, 256].map((vcpus) => ({ VCPU: vcpus, MEMORY_MB: 4096 * vcpus, DISK_GB: 4000 }));
const WEIGHER_LISTS = [
  [{ name: 'spread' }],
  [{ name: 'stack' }],
  [{ name: 'spread', options: { classes: ['MEMORY_MB'] } }],
  [{ name: 'stack', weight: 2 }, { name: 'smallest-sufficient' }],
];

export interface WorkloadSize {
  hostCount: number;
  seconds: number;
}

export function createShape(random: SeededRandom): object {
  const vcpus = random.pick([1, 1, 2, 2, 4, 8]);
  const amounts = { VCPU: vcpus, MEMORY_MB: 256 * random.nextInt(vcpus, 24 * vcpus), DISK_GB: random.nextInt(5, 100) };
  return { groups: [{ resources: toResourceAmounts(amounts) }] };
}

/** Starts a server with hosts of several sizes in 4 zones, under 16 aggregate policies. */
export async function startMixedFleet(
  postgres: Postgres,
  hostCount: number,
): Promise<{ berth: BenchServer; trees: Tree[] }> {
  const random = new SeededRandom(0);
  const trees = generateArray(hostCount, (index) => {
    const aggregates = [random.pick(ZONES), `policy${index % POLICY_COUNT}`].map(getProviderId);
    return buildProvider(`host${index}`, random.pick(HOST_SIZES), { aggregates });
  });
  const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], { trees, consumers: [] });
  for (const zone of ZONES) await berth.client.mutateOrThrow('setAggregate', { id: getProviderId(zone), zone });
  for (let index = 0; index < POLICY_COUNT; index++) {
    await berth.client.mutateOrThrow('setPolicy', {
      name: `policy${index}`,
      scope: { aggregateId: getProviderId(`policy${index}`) },
      filters: [{ name: 'max-consumers', options: { max: 200 } }],
      weighers: WEIGHER_LISTS[index % WEIGHER_LISTS.length],
    });
  }
  return { berth, trees };
}

/** Returns the id of the new consumer, or undefined if the request is refused. */
export async function scheduleConsumer(
  client: Client,
  input: object,
  projectId = 'project',
): Promise<string | undefined> {
  const consumer = { ...buildConsumer(randomUUID()), projectId };
  const { errors } = await client.tryMutation(
    'schedule',
    { consumer, ...input },
    'placement { candidate { host { id } } }',
  );
  return errors.length === 0 ? consumer.id : undefined;
}

async function measureAfterWarmUp(seconds: number, send: () => Promise<boolean>): Promise<LoadResult> {
  await runUnderLoad(CLIENT_COUNT, seconds / 2, send);
  return runUnderLoad(CLIENT_COUNT, seconds, send);
}

/** Changes the traits or the inventory of a random host at a fixed rate. Returns the rate that it achieved. */
async function runAgent(client: Client, trees: Tree[], signal: AbortSignal): Promise<number> {
  const random = new SeededRandom(1);
  const start = performance.now();
  let changeCount = 0;
  for (; !signal.aborted; changeCount++) {
    const { id, inventories } = random.pick(trees);
    const resizedInventories = inventories.map((inventory) =>
      inventory.resourceClass === 'DISK_GB'
        ? { ...inventory, total: inventory.total + random.nextInt(1, 500) }
        : inventory,
    );
    const traits = [random.pick(['HW_CPU_X86_AVX', 'HW_CPU_X86_AVX2', 'HW_CPU_X86_SSE42'])];
    await client.mutateOrThrow('updateResourceProvider', {
      id,
      ...(random.nextBoolean(50) ? { traits } : { inventories: resizedInventories }),
    });
    await sleep(Math.max(0, start + (1000 * (changeCount + 1)) / CHANGES_PER_SECOND - performance.now()));
  }
  return (1000 * changeCount) / (performance.now() - start);
}

export async function benchChangingFleet(
  postgres: Postgres,
  { hostCount, seconds }: WorkloadSize = { hostCount: 10_000, seconds: 8 },
): Promise<void> {
  const printRow = startTable(`A changing fleet of ${formatFigure(hostCount)} hosts`, [
    'Load',
    'Changes',
    'Rate',
    'Median',
    'p99',
    'Ratio',
    'Goal',
  ]);
  const formatLoad = ({ perSecond, timings }: LoadResult) => [
    formatFigure(perSecond, '/s'),
    formatFigure(timings.median, ' ms'),
    formatFigure(timings.p99, ' ms'),
  ];

  const { berth: staticBerth } = await startMixedFleet(postgres, hostCount);
  const oneShape = { request: { groups: [{ resources: toResourceAmounts(SMALL_VM) }] } };
  const baseline = await measureAfterWarmUp(
    seconds,
    async () => !!(await scheduleConsumer(staticBerth.client, oneShape)),
  );
  await staticBerth.stop();
  printRow('One shape, static fleet', '', ...formatLoad(baseline), '', '');

  for (const shapeCount of [400, 40_000]) {
    const { berth, trees } = await startMixedFleet(postgres, hostCount);
    const random = new SeededRandom(shapeCount);
    const inputs = generateArray(shapeCount, (index) => ({
      request: createShape(random),
      hints: { zone: index % 2 === 0 ? random.pick(ZONES) : null },
    }));
    const consumerIds: string[] = [];
    const stopAgent = new AbortController();
    const changeRate = runAgent(berth.client, trees, stopAgent.signal);
    const load = await measureAfterWarmUp(seconds, async () => {
      const id = await scheduleConsumer(berth.client, random.pick(inputs));
      // Once there is a consumer per host, as many are released as are scheduled.
      if (id && consumerIds.push(id) >= hostCount + RELEASES_PER_CALL) {
        const released = generateArray(
          RELEASES_PER_CALL,
          () => consumerIds.splice(random.nextInt(0, consumerIds.length - 1), 1)[0],
        );
        await berth.client.mutateOrThrow('release', { consumerIds: released });
      }
      return id !== undefined;
    });
    stopAgent.abort();
    const ratio = formatFigure(load.perSecond / baseline.perSecond, '×');
    printRow(
      `${formatFigure(shapeCount)} shapes, with releases`,
      formatFigure(await changeRate, '/s'),
      ...formatLoad(load),
      ratio,
      '0.5×',
    );
    await berth.stop();
  }
}
