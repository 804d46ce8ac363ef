import type { Postgres } from '../support/processes.ts';
import { BenchServer } from './berth.ts';
import type { Client } from './client.ts';
import { formatFigure, startTable, Timings } from './measure.ts';

const ITEMS_PER_CALL = 10_000;
const SLOTS_PER_HOST = 4;
const SHAPES = 5;
const GOAL_MS = 50;

const buildConsumer = (id: string) => ({ id, projectId: 'queues', userId: 'user' });

/** Times a release that leads to a grant, with a full fleet and a long backlog, and the backlog's effect on other calls. */
export async function benchQueues(postgres: Postgres): Promise<void> {
  const [items, queues, hosts, samples] = [100_000, 1000, 1000, 200];
  const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()]);
  const { client } = berth;
  try {
    const spareId = await loadHosts(client, hosts);
    const idle = await timeOtherCalls(client, spareId, 'idle', samples);
    const granted = await loadBacklog(client, items + hosts * SLOTS_PER_HOST, queues);
    const busy = await timeOtherCalls(client, spareId, 'busy', samples);

    const releases = new Timings();
    for (const id of granted.slice(0, samples)) {
      // The grant is part of the release's commit, so it has happened when the reply comes.
      await releases.measure(() => client.mutateOrThrow('release', { consumerIds: [id] }));
      const { projectUsage } = await client.queryData('{ projectUsage(projectId: "queues") { consumerCount } }');
      if (projectUsage.consumerCount !== granted.length) throw new Error(`The release of ${id} led to no grant`);
    }

    const printRow = startTable(`${formatFigure(items)} items in ${formatFigure(queues)} queues`, [
      'Call',
      'Median',
      'p99',
      'Median with none waiting',
    ]);
    const printTimings = (name: string, { median, p99 }: Timings, baseline?: Timings) =>
      printRow(name, formatFigure(median, ' ms'), formatFigure(p99, ' ms'), formatFigure(baseline?.median, ' ms'));
    printTimings(`release and the next grant (goal: ${GOAL_MS} ms)`, releases);
    for (const name of ['claim', 'release', 'candidates'] as const)
      printTimings(`${name}, on another host`, busy[name], idle[name]);
  } finally {
    await berth.stop();
  }
}

/** Returns the id of a host that no item can use. */
async function loadHosts(client: Client, count: number): Promise<string> {
  const inventories = [
    { resourceClass: 'VCPU', total: SLOTS_PER_HOST },
    { resourceClass: 'MEMORY_MB', total: 65_536 },
  ];
  await client.mutateOrThrow('syncProviderTrees', {
    trees: Array.from({ length: count }, (_, index) => ({ name: `node${index}`, inventories })),
  });
  const spare = { name: 'spare', inventories: [{ resourceClass: 'DISK_GB', total: 1_000_000 }] };
  return (await client.mutateOrThrow('syncProviderTrees', { trees: [spare] }, 'roots { id }')).roots[0].id;
}

/** Returns the ids of the items that were granted immediately. */
async function loadBacklog(client: Client, count: number, queues: number): Promise<string[]> {
  const granted: string[] = [];
  for (let start = 0; start < count; start += ITEMS_PER_CALL) {
    const items = Array.from({ length: Math.min(ITEMS_PER_CALL, count - start) }, (_, offset) => {
      const index = start + offset;
      const memory = 1024 * (1 + (Math.floor(index / queues) % SHAPES));
      return {
        queue: `queue${index % queues}`,
        consumer: buildConsumer(`item${index}`),
        request: { query: `resources=VCPU:1,MEMORY_MB:${memory}` },
      };
    });
    const payload = await client.mutateOrThrow('enqueue', { items }, 'granted { consumerId }');
    granted.push(...payload.granted.map(({ consumerId }: any) => consumerId));
  }
  return granted;
}

async function timeOtherCalls(client: Client, providerId: string, prefix: string, samples: number) {
  const timings = { claim: new Timings(), release: new Timings(), candidates: new Timings() };
  const allocations = [{ providerId, resources: [{ resourceClass: 'DISK_GB', amount: 1 }] }];
  for (let sample = 0; sample < samples; sample++) {
    const id = `${prefix}${sample}`;
    await timings.claim.measure(() =>
      client.mutateOrThrow('claim', { claims: [{ consumer: buildConsumer(id), allocations }] }),
    );
    await timings.candidates.measure(() =>
      client.queryData('{ allocationCandidates(request: { query: "resources=DISK_GB:1" }) { candidates { token } } }'),
    );
    await timings.release.measure(() => client.mutateOrThrow('release', { consumerIds: [id] }));
  }
  return timings;
}
