import assert from 'node:assert/strict';
import { SeededRandom } from '../search/random.ts';
import type { Postgres } from '../support/processes.ts';
import { BenchServer, buildConsumer } from './berth.ts';
import { buildProvider, generateArray } from './fleets.ts';
import { formatFigure, startTable, Timings } from './measure.ts';

const HOST_COUNT = 5000;
const VCPUS_PER_HOST = 16;
const SAMPLE_COUNT = 100;
const ITEMS_PER_CALL = 10_000;

const buildItem = (id: string, vcpus: number, priority: number, preemptible: boolean) => ({
  queue: 'jobs',
  priority,
  consumer: { ...buildConsumer(id), preemptible },
  request: { query: `resources=VCPU:${vcpus}` },
});

/** Compares an `enqueue` that selects victims on a full fleet with a `schedule` that succeeds on that fleet. */
export async function benchPreemption(postgres: Postgres): Promise<void> {
  const trees = generateArray(HOST_COUNT, (index) =>
    buildProvider(`host${index}`, { VCPU: VCPUS_PER_HOST, DISK_GB: 100 }),
  );
  const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], { trees, consumers: [] });
  const { client } = berth;
  try {
    const random = new SeededRandom(0);
    const items: object[] = [];
    for (const { name: host } of trees) {
      for (let free = VCPUS_PER_HOST; free > 0;) {
        const vcpus = Math.min(free, random.pick([1, 2, 2, 4, 4, 8]));
        items.push({ ...buildItem(`job${items.length}`, vcpus, random.nextInt(0, 3), true), hints: { host } });
        free -= vcpus;
      }
    }
    while (items.length > 0) await client.mutateOrThrow('enqueue', { items: items.splice(0, ITEMS_PER_CALL) });
    const isFull = async () => {
      const { fleetUsage } = await client.queryData('{ fleetUsage { resourceClass free } }');
      return fleetUsage.find(({ resourceClass }: any) => resourceClass === 'VCPU').free === 0;
    };
    while (!(await isFull()));

    const printRow = startTable(`Pre-emption on ${formatFigure(HOST_COUNT)} full hosts`, [
      'Item',
      'Victims, mean',
      '`enqueue`',
      '`schedule`',
      'Ratio',
      'Goal',
    ]);
    for (const vcpus of [4, 16]) {
      const [enqueues, schedules] = [new Timings(), new Timings()];
      let victimCount = 0;
      for (let sample = 0; enqueues.count < SAMPLE_COUNT; sample++) {
        const id = `${vcpus}-${sample}`;
        const input = { consumer: buildConsumer(`disk${id}`), request: { query: 'resources=DISK_GB:1' } };
        await schedules.measure(() => client.mutateOrThrow('schedule', input));
        const startedAt = performance.now();
        const items = [buildItem(`urgent${id}`, vcpus, 10, false)];
        const { granted } = await client.mutateOrThrow('enqueue', { items }, 'granted { consumerId }');
        // An earlier victim may have been larger than its preemptor.
        if (granted.length > 0) continue;
        enqueues.add(performance.now() - startedAt);
        const { consumers } = await client.queryData('{ consumers(filter: { evicting: true }) { nodes { id } } }');
        assert.ok(consumers.nodes.length > 0, `enqueue of urgent${id} returned before it had victims`);
        victimCount += consumers.nodes.length;
        await client.mutateOrThrow('release', { consumerIds: consumers.nodes.map(({ id }: any) => id) });
      }
      const medians = [enqueues.median, schedules.median].map((ms) => formatFigure(ms, ' ms'));
      const ratio = formatFigure(enqueues.median / schedules.median, '×');
      printRow(`${vcpus} VCPU`, formatFigure(victimCount / SAMPLE_COUNT), ...medians, ratio, '5× at most');
    }
  } finally {
    await berth.stop();
  }
}
