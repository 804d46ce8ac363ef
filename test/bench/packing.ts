import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sum } from '../../src/lib/numbers.ts';
import { SeededRandom } from '../search/random.ts';
import { createTemporaryDirectory, SHARED } from '../support/processes.ts';
import { BenchServer, buildConsumer } from './berth.ts';
import { type Pod, readClusterPods, readClusterTrees } from './cluster.ts';
import { toResourceAmounts } from './fleets.ts';
import { formatFigure, measureSeconds, startTable } from './measure.ts';

const STRATEGIES = ['next-fit', 'first-fit', 'stack', 'subset-match', 'optimize'];
const DEMAND = 1.3;
const MAX_BATCH_SIZE = 10_000;
/** Mutations of one document run one after another, so this saves round trips and changes nothing else. */
const SCHEDULES_PER_CALL = 50;

const readDataFile = (name: string) => readFileSync(join(SHARED, 'packing', name), 'utf8').trim();
const formatPercent = (ratio: number) => `${(100 * ratio).toFixed(2)}%`;
const toInventories = (totals: Record<string, number>) =>
  Object.entries(totals).map(([resourceClass, total]) => ({ resourceClass, total }));

async function withBerth(callback: (berth: BenchServer) => Promise<void>): Promise<void> {
  const berth = await BenchServer.start(['--data-dir', createTemporaryDirectory()]);
  await callback(berth).finally(() => berth.stop());
}

async function benchInstances({ client }: BenchServer): Promise<void> {
  const instances = readDataFile('instances.jsonl')
    .split('\n')
    .map((line) => JSON.parse(line));
  const families = new Map<string, number[][]>();
  for (const { family, capacity, items: shapes, optimum } of instances) {
    const keyByClass = (amounts: number[]) =>
      Object.fromEntries(
        amounts.map((amount, d) => [`CUSTOM_D${d}`, amount] as const).filter(([, amount]) => amount > 0),
      );
    const sizes: number[][] = shapes.flatMap(({ size, count }: any) => Array(count).fill(size));
    const trees = sizes.map((_, index) => ({
      name: `host-${index}`,
      inventories: toInventories(keyByClass(capacity)),
    }));
    const items = sizes.map((size, index) => ({
      consumer: buildConsumer(`item-${index}`),
      request: { groups: [{ resources: toResourceAmounts(keyByClass(size)) }] },
    }));
    await client.mutateOrThrow('syncProviderTrees', { trees });
    const hosts = [optimum];
    for (const strategy of STRATEGIES) {
      hosts.push(
        (await client.mutateOrThrow('scheduleBatch', { items, strategy, dryRun: true }, 'hostsUsed')).hostsUsed,
      );
    }
    await client.mutateOrThrow('syncProviderTrees', { trees: trees.map(({ name }) => ({ name, inventories: [] })) });
    families.set(family, [...(families.get(family) ?? []), hosts]);
  }

  const printRow = startTable(`Hosts used on ${instances.length} instances, 1 s each`, [
    'Family',
    'Optimum',
    ...STRATEGIES,
  ]);
  const sumColumns = (rows: number[][]) => rows[0]!.map((_, column) => sum(rows.map((hosts) => hosts[column]!)));
  for (const [family, rows] of families) printRow(family, ...sumColumns(rows).map(String));
  const [optimum, ...totals] = sumColumns([...families.values()].flat());
  printRow('Total', String(optimum), ...totals.map(String));
  printRow('Over the optimum', '', ...totals.map((total) => formatPercent(total / optimum! - 1)));
}

const getGpuMilli = (pod: Pod): number => pod.gpuMilli;

const toSchedulingRequest = ({ request }: Pod, index: number) => ({ consumer: buildConsumer(`pod-${index}`), request });

/** The trace, with pods drawn from it again until they ask for `demand`, in a random order. */
function resamplePods(pods: Pod[], demand: number, seed: number): Pod[] {
  const random = new SeededRandom(seed);
  const drawn = [...pods];
  for (let requested = sum(pods.map(getGpuMilli)); requested < demand; requested += getGpuMilli(drawn.at(-1)!))
    drawn.push(random.pick(pods));
  return drawn
    .map((pod) => ({ pod, key: random.nextInt(0, 2 ** 30) }))
    .sort((a, b) => a.key - b.key)
    .map(({ pod }) => pod);
}

async function benchGpus(berth: BenchServer, seeds: number): Promise<void> {
  const { client } = berth;
  const [nodes, trace] = [readClusterTrees(), readClusterPods()];
  const capacity = 1000 * sum(nodes.map((node) => node.children.length));
  await berth.load({ trees: nodes, consumers: [] });

  const scheduleSequentially = async (requests: object[]): Promise<string[]> => {
    const placed: string[] = [];
    for (let start = 0; start < requests.length; start += SCHEDULES_PER_CALL) {
      const inputs = requests
        .slice(start, start + SCHEDULES_PER_CALL)
        .map((request, index) => [`p${index}`, request] as const);
      const fields = inputs.map(([name]) => `${name}: schedule(input: $${name}) { placement { consumerId } }`);
      const query = `mutation(${inputs.map(([name]) => `$${name}: ScheduleInput!`)}) { ${fields} }`;
      const payloads: any[] = Object.values(await client.queryData(query, Object.fromEntries(inputs)));
      placed.push(...payloads.flatMap(({ placement }) => placement?.consumerId ?? []));
    }
    return placed;
  };
  const createBatchScheduler =
    (strategy: string) =>
    async (requests: object[]): Promise<string[]> => {
      const placed: string[] = [];
      for (let start = 0; start < requests.length; start += MAX_BATCH_SIZE) {
        const input = {
          items: requests.slice(start, start + MAX_BATCH_SIZE),
          strategy,
          atomic: false,
          timeLimitMs: 10_000,
        };
        const { placements } = await client.mutateOrThrow('scheduleBatch', input, 'placements { consumerId }');
        placed.push(...placements.map(({ consumerId }: any) => consumerId));
      }
      return placed;
    };

  const title = `Alibaba's cluster: ${nodes.length} nodes, pods asking for ${100 * DEMAND}% of the GPUs`;
  const printRow = startTable(title, [
    'Method',
    'Seeds',
    'GPU capacity allocated',
    'Worst seed',
    'Pods placed',
    'Seconds a seed',
  ]);
  const measureMethod = async (method: string, count: number, place: (requests: object[]) => Promise<string[]>) => {
    const [shares, counts, times]: number[][] = [[], [], []];
    for (let seed = 0; seed < count; seed++) {
      const pods = resamplePods(trace, DEMAND * capacity, seed);
      let ids: string[] = [];
      times!.push(await measureSeconds(async () => (ids = await place(pods.map(toSchedulingRequest)))));
      shares!.push(sum(ids.map((id) => getGpuMilli(pods[Number(id.slice('pod-'.length))]))) / capacity);
      counts!.push(ids.length);
      while (ids.length > 0) await client.mutateOrThrow('release', { consumerIds: ids.splice(0, MAX_BATCH_SIZE) });
    }
    const [share, pods, seconds] = [shares, counts, times].map((values) => sum(values!) / count);
    printRow(
      method,
      String(count),
      formatPercent(share!),
      formatPercent(Math.min(...shares!)),
      formatFigure(pods),
      formatFigure(seconds),
    );
  };
  await measureMethod('`schedule` with no policy', seeds, scheduleSequentially);
  await client.mutateOrThrow('setPolicy', { name: 'gpus', weighers: [{ name: 'anti-stranding' }] });
  await measureMethod('`schedule` with `anti-stranding`', seeds, scheduleSequentially);
  await measureMethod('`optimize`, 10 s a batch', 1, createBatchScheduler('optimize'));
  await measureMethod('`subset-match`', 1, createBatchScheduler('subset-match'));
}

export const benchPacking = () => withBerth(benchInstances);
/** The published figures are means of 10 seeds. */
export const benchStranding = () => withBerth((berth) => benchGpus(berth, 10));
