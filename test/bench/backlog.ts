import { setTimeout as sleep } from 'node:timers/promises';
import type { Postgres } from '../support/processes.ts';
import { BenchServer } from './berth.ts';
import { Client } from './client.ts';
import { buildProvider, generateArray } from './fleets.ts';
import { formatFigure, startTable, Timings } from './measure.ts';

const ITEMS_PER_CALL = 10_000;
const SLOTS_PER_HOST = 4;
const AGENT_PERIOD_MS = 50;
const GOAL_RATIO = 3;

const buildConsumer = (id: string) => ({ id, projectId: 'backlog', userId: 'user' });
const buildHost = (index: number, extraMemory = 0) =>
  buildProvider(`node${index}`, { VCPU: SLOTS_PER_HOST, MEMORY_MB: 1_000_000 + extraMemory });

/** A full fleet with backlogs of different items, while an agent changes a host's inventory 20 times a second. */
export async function benchBacklog(
  postgres: Postgres,
  { hostCount = 1000, queueCount = 200, backlogSizes = [100, 20_000, 100_000], sampleCount = 200 } = {},
): Promise<void> {
  const spare = buildProvider('spare', { DISK_GB: 1_000_000 });
  const trees = [...generateArray(hostCount, (index) => buildHost(index)), spare];
  const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], { trees, consumers: [] });
  const { client } = berth;
  const agent = new Client(client.url, client.token);
  const slotCount = hostCount * SLOTS_PER_HOST;
  let itemCount = 0;
  let releasedCount = 0;

  async function enqueueItems(count: number): Promise<void> {
    for (let start = 0; start < count; start += ITEMS_PER_CALL) {
      const items = generateArray(Math.min(ITEMS_PER_CALL, count - start), () => ({
        queue: `queue${itemCount % queueCount}`,
        consumer: buildConsumer(`item${itemCount}`),
        request: { query: `resources=VCPU:1,MEMORY_MB:${++itemCount}` },
      }));
      await client.mutateOrThrow('enqueue', { items });
    }
  }

  async function runWithAgent(work: () => Promise<void>): Promise<void> {
    let isRunning = true;
    const reportChanges = async () => {
      for (let count = 1; isRunning; count++) {
        await Promise.all([
          agent.mutateOrThrow('syncProviderTrees', { trees: [buildHost(count % hostCount, itemCount + count)] }),
          sleep(AGENT_PERIOD_MS),
        ]);
      }
    };
    await Promise.all([reportChanges(), work().finally(() => (isRunning = false))]);
  }

  async function measureClaims(): Promise<number> {
    const timings = new Timings();
    const allocations = [{ providerId: spare.id, resources: [{ resourceClass: 'DISK_GB', amount: 1 }] }];
    await runWithAgent(async () => {
      for (let sample = 0; sample < sampleCount; sample++) {
        const consumer = { ...buildConsumer('direct'), projectId: 'other' };
        await timings.measure(() => client.mutateOrThrow('claim', { claims: [{ consumer, allocations }] }));
        await client.mutateOrThrow('release', { consumerIds: ['direct'] });
      }
    });
    return timings.getQuantile(0.95);
  }

  /** The grant is part of the release's commit. Each granted item is replaced, so the backlog keeps its size. */
  async function measureGrants(): Promise<number> {
    const timings = new Timings();
    await runWithAgent(async () => {
      for (let sample = 0; sample < sampleCount; sample++) {
        const id = `item${releasedCount++}`;
        await timings.measure(() => client.mutateOrThrow('release', { consumerIds: [id] }));
        const { projectUsage } = await client.queryData('{ projectUsage(projectId: "backlog") { consumerCount } }');
        if (projectUsage.consumerCount !== slotCount) throw new Error(`The release of ${id} led to no grant`);
        await enqueueItems(1);
      }
    });
    return timings.median;
  }

  try {
    await enqueueItems(slotCount);
    await measureClaims();
    const quietClaimMs = await measureClaims();
    const printRow = startTable(`Backlog in ${queueCount} queues (goal: both ratios at most ${GOAL_RATIO})`, [
      'Waiting items',
      'Unrelated claim, p95',
      'Against none waiting',
      'Release to grant, median',
      `Against ${backlogSizes[0]} waiting`,
    ]);
    let baseGrantMs: number | undefined;
    for (const size of backlogSizes) {
      await enqueueItems(size - (itemCount - slotCount - releasedCount));
      const [claimMs, grantMs] = [await measureClaims(), await measureGrants()];
      baseGrantMs ??= grantMs;
      printRow(
        formatFigure(size),
        formatFigure(claimMs, ' ms'),
        formatFigure(claimMs / quietClaimMs, '×'),
        formatFigure(grantMs, ' ms'),
        formatFigure(grantMs / baseGrantMs, '×'),
      );
    }
  } finally {
    await agent.close();
    await berth.stop();
  }
}
