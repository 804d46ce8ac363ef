import assert from 'node:assert';
import { randomUUID } from 'node:crypto';
import { createEffort } from '../../src/packing/effort.ts';
import { planDrain } from '../../src/planning/moves/drain.ts';
import { countMovesToDrain, createRandomModel } from '../planning/model.ts';
import { createTaskContext, executePlan } from '../planning/support.ts';
import { SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import type { Postgres } from '../support/processes.ts';
import { BenchServer } from './berth.ts';
import type { Client } from './client.ts';
import { buildProvider, generateArray, toResourceAmounts } from './fleets.ts';
import { formatFigure, measureSeconds, startTable, Timings } from './measure.ts';

const HOSTS_PER_RACK = 40;
const CONSUMERS_PER_HOST = 10;
const PROJECT_COUNT = 100;
const ITEMS_PER_BATCH = 10_000;
/** Ten of the largest fill a host, so the fleet is about 60% full. */
const FLAVORS = [2, 4, 6, 8, 12].flatMap((VCPU) =>
  [2048, 4096].map((perCpu) => ({ VCPU, MEMORY_MB: VCPU * perCpu, DISK_GB: 100 })),
);

const DRAIN = `query ($ids: [ID!]!) {
  planDrain(providerIds: $ids) { stages { consumerId candidate { token } } objectiveBefore objectiveAfter }
}`;
const FINISH =
  'mutation ($consumerIds: [ID!]!) { finishMoves(input: { consumerIds: $consumerIds }) { errors { code } } }';
const IMPACT = 'query ($domain: String) { failureImpact(domain: $domain) { name consumerCount unplacedCount } }';

/** Racks of hosts whose consumers have stored requests. A twentieth of them are in anti-affinity groups. */
async function loadFleet(berth: BenchServer, hostCount: number): Promise<void> {
  const getRackId = (host: number) => getProviderId(`rack${Math.floor(host / HOSTS_PER_RACK)}`);
  const trees = generateArray(hostCount, (index) =>
    buildProvider(`host${index}`, { VCPU: 120, MEMORY_MB: 491_520, DISK_GB: 4000 }, { aggregates: [getRackId(index)] }),
  );
  await berth.load({ trees, consumers: [] });
  for (let host = 0; host < hostCount; host += HOSTS_PER_RACK) {
    await berth.client.mutateOrThrow('setAggregate', {
      id: getRackId(host),
      metadata: [{ key: 'rack', value: `rack${host / HOSTS_PER_RACK}` }],
    });
  }
  for (let project = 0; project < PROJECT_COUNT; project++) {
    await berth.client.mutateOrThrow('setServerGroup', {
      projectId: `project${project}`,
      name: 'apart',
      policy: 'ANTI_AFFINITY',
    });
  }
  const random = new SeededRandom(0);
  const items = generateArray(hostCount * CONSUMERS_PER_HOST, (index) => ({
    consumer: { id: randomUUID(), projectId: `project${random.nextInt(0, PROJECT_COUNT - 1)}`, userId: 'user' },
    request: { groups: [{ resources: toResourceAmounts(random.pick(FLAVORS)) }] },
    hints: { host: `host${Math.floor(index / CONSUMERS_PER_HOST)}`, serverGroup: index % 20 === 0 ? 'apart' : null },
  }));
  while (items.length > 0)
    await berth.client.mutateOrThrow('scheduleBatch', { items: items.splice(0, ITEMS_PER_BATCH) });
}

/** The time of `work`, and the slowest trivial query that was sent meanwhile. */
async function measureCall(client: Client, work: () => Promise<unknown>): Promise<string[]> {
  const probes = new Timings();
  let isDone = false;
  const duration = measureSeconds(work).finally(() => {
    isDone = true;
  });
  while (!isDone)
    await Promise.all([
      probes.measure(() => client.queryData('{ __typename }')),
      new Promise((resolve) => setTimeout(resolve, 20)),
    ]);
  return [formatFigure(await duration, ' s'), formatFigure(probes.slowest, ' ms')];
}

async function benchLargeFleet(postgres: Postgres, hostCount: number): Promise<void> {
  const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()]);
  try {
    await loadFleet(berth, hostCount);
    const { client } = berth;
    const row = startTable(
      `Plans on ${formatFigure(hostCount)} hosts and ${formatFigure(hostCount * CONSUMERS_PER_HOST)} consumers`,
      ['Call', 'Time', 'Slowest other query'],
    );
    let plan: any;
    const drainRack = async () => {
      ({ planDrain: plan } = await client.queryData(DRAIN, {
        ids: generateArray(HOSTS_PER_RACK, (index) => `host${index}`),
      }));
      assert.deepEqual([plan.objectiveBefore, plan.objectiveAfter], [HOSTS_PER_RACK * CONSUMERS_PER_HOST, 0]);
    };
    row('`planDrain` of a rack, starting a thread', ...(await measureCall(client, drainRack)));
    row('`planDrain` of a rack', ...(await measureCall(client, drainRack)));
    for (const domain of ['rack', 'host']) {
      row(
        `\`failureImpact\` of every ${domain}`,
        ...(await measureCall(client, () => client.queryData(IMPACT, { domain }))),
      );
    }
    for (const stage of plan.stages) {
      await client.mutateOrThrow('startMoves', {
        moves: stage.map(({ consumerId, candidate }: any) => ({ consumerId, candidate: candidate.token })),
      });
      await client.queryData(FINISH, { consumerIds: stage.map(({ consumerId }: any) => consumerId) });
    }
  } finally {
    await berth.stop();
  }
}

/** In memory, with the default time limit. Every plan is executed through `startMoves` and `finishMoves`. */
function benchQuality(seedCount: number): void {
  const counts = { possible: 0, indirect: 0, found: 0, minimal: 0 };
  for (let seed = 0; seed < seedCount; seed++) {
    const { runner, model } = createRandomModel(seed);
    const moveCount = countMovesToDrain(model);
    if (moveCount === undefined) continue;
    const deadline = performance.now() + 1000;
    const plan = planDrain(
      createTaskContext(
        runner,
        createEffort(0, () => deadline - performance.now()),
      ),
      { providerIds: [getProviderId('h0')] },
    );
    executePlan(runner, plan);
    counts.possible++;
    if (moveCount > plan.objectiveBefore) counts.indirect++;
    if (plan.objectiveAfter === 0) counts.found++;
    if (plan.objectiveAfter === 0 && plan.stages.flat().length === moveCount) counts.minimal++;
  }
  const row = startTable(`Drains of ${formatFigure(seedCount)} small random fleets, against brute force`, [
    'Possible',
    'Needing other moves',
    'Found',
    'With the fewest moves',
  ]);
  row(...Object.values(counts).map(String));
}

export async function benchPlanning(postgres: Postgres, hostCount = 10_000, seedCount = 2000): Promise<void> {
  await benchLargeFleet(postgres, hostCount);
  benchQuality(seedCount);
}
