import assert from 'node:assert';
import type { Postgres } from '../support/processes.ts';
import { BenchServer } from './berth.ts';
import { Client } from './client.ts';
import { buildFlatFleet, buildWideFleet, type Fleet, generateArray } from './fleets.ts';
import { formatFigure, measureSeconds, startTable, Timings } from './measure.ts';

/** Items that all differ, in their memory. */
const buildItems = (count: number, resources: string, fields: object = {}) =>
  generateArray(count, (index) => ({
    queue: 'large',
    consumer: { id: `item${index}`, projectId: 'large', userId: 'user' },
    request: { query: `resources=${resources},MEMORY_MB:${1 + index}` },
    ...fields,
  }));

async function enqueueItems(client: Client, items: object[], expectedGrantCount: number): Promise<void> {
  const { granted } = await client.mutateOrThrow('enqueue', { items }, 'granted { consumerId }');
  assert.equal(granted.length, expectedGrantCount);
}

/** How long large enqueues delay another project's small item, which needs the write lock and a scheduling cycle. */
export async function benchQueueStalls(postgres: Postgres, scale = 1): Promise<void> {
  const cases: [name: string, fleet: Fleet, call: (client: Client) => Promise<void>][] = [
    [
      '1,000 different GPU items',
      buildWideFleet(1000 * scale),
      (client) => enqueueItems(client, buildItems(1000 * scale, 'VCPU:1,PGPU:1'), 1000 * scale),
    ],
    [
      'A gang of 2,000 such items',
      buildWideFleet(1000 * scale),
      (client) => enqueueItems(client, buildItems(2000 * scale, 'VCPU:1,PGPU:1', { gang: 'gang' }), 2000 * scale),
    ],
    [
      '10,000 different items that a quota blocks',
      buildFlatFleet(5000 * scale),
      async (client) => {
        await client.mutateOrThrow('setQuota', { projectId: 'large', maximum: { consumers: 1 } });
        await enqueueItems(client, buildItems(10_000 * scale, 'VCPU:1'), 1);
      },
    ],
  ];
  const printRow = startTable("The longest wait of another project's item (goal: 1,000 ms)", [
    'During',
    'The call takes',
    'The other waits',
  ]);
  for (const [name, fleet, call] of cases) {
    const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], fleet);
    const other = new Client(berth.client.url, berth.client.token);
    const small = {
      queue: 'small',
      consumer: { id: 'small', projectId: 'small', userId: 'user' },
      request: { query: 'resources=VCPU:1' },
    };
    const runSmallItem = async (waits: Timings) => {
      await waits.measure(() => other.mutateOrThrow('enqueue', { items: [small] }));
      await waits.measure(() => other.mutateOrThrow('release', { consumerIds: ['small'] }));
    };
    try {
      await runSmallItem(new Timings());
      const waits = new Timings();
      let isRunning = true;
      const probeLatency = async () => {
        while (isRunning) await runSmallItem(waits);
      };
      const [seconds] = await Promise.all([
        measureSeconds(() => call(berth.client)).finally(() => (isRunning = false)),
        probeLatency(),
      ]);
      await waits.measure(() => enqueueItems(other, [small], 1));
      printRow(name, formatFigure(1000 * seconds, ' ms'), formatFigure(waits.slowest, ' ms'));
    } finally {
      await other.close();
      await berth.stop();
    }
  }
}
