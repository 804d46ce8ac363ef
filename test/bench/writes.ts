import { randomUUID } from 'node:crypto';
import { hasPlacement, type Postgres } from '../support/processes.ts';
import { BenchServer, buildClaim, buildConsumer, buildRestClaim } from './berth.ts';
import type { Client } from './client.ts';
import { buildFlatFleet, type Fleet, SMALL_VM, type Tree, toResourceAmounts } from './fleets.ts';
import { withBareServer } from './floor.ts';
import { formatFigure, type LoadResult, runUnderLoad, startTable } from './measure.ts';
import { startPeer } from './peer.ts';

const CLIENTS = 64;
const WARM_UP_SECONDS = 3;
const SECONDS = 8;
/** No run fills a host of this size. */
export const OVERSIZED_HOST = { VCPU: 1e6, MEMORY_MB: 2e9, DISK_GB: 1e8 };

type SendWrite = (client: Client, providerId: string) => Promise<boolean>;

export const CLAIMS: Record<string, SendWrite> = {
  async REST(client, providerId) {
    const body = buildRestClaim({ providerId, amounts: SMALL_VM });
    return (await client.send('PUT', `${client.basePath}/allocations/${randomUUID()}`, body)).status === 204;
  },
  async GraphQL(client, providerId) {
    const claims = [buildClaim({ id: randomUUID(), providerId, amounts: SMALL_VM })];
    return (await client.tryMutation('claim', { claims }, 'consumers { id generation }')).errors.length === 0;
  },
};

export const sendSchedule: SendWrite = async (client) => {
  const input = {
    consumer: buildConsumer(randomUUID()),
    request: { groups: [{ resources: toResourceAmounts(SMALL_VM) }] },
  };
  return (await client.tryMutation('schedule', input, 'placement { candidate { host { id } } }')).errors.length === 0;
};

/** One new consumer a request, round-robin over `hosts`. Only successes count. */
export async function measureWriteRate(client: Client, send: SendWrite, hosts: Tree[]): Promise<LoadResult> {
  let sent = 0;
  const sendNext = () => send(client, hosts[sent++ % hosts.length]!.id);
  await runUnderLoad(CLIENTS, WARM_UP_SECONDS, sendNext);
  return runUnderLoad(CLIENTS, SECONDS, sendNext);
}

export async function benchWrites(postgres: Postgres, withPeer = hasPlacement): Promise<void> {
  const printRow = startTable('Claims and scheduling', [
    'Workload',
    'API',
    'Floor',
    'Rate',
    'Median',
    'p99',
    'Placement',
    'Ratio',
    'Goal',
  ]);
  const fleet = buildFlatFleet(1000, 0, OVERSIZED_HOST);
  const hostSets = { claim: fleet.trees, 'claim, one host': fleet.trees.slice(0, 1) };
  const baseline = await withBareServer(0, (client) =>
    measureWriteRate(client, (...call) => CLAIMS.REST!(...call).then(() => true), fleet.trees),
  );
  const peerRates = new Map<string, number>();
  if (withPeer) {
    const peer = await startPeer(postgres, fleet);
    for (const [name, hosts] of Object.entries(hostSets)) {
      peerRates.set(name, (await measureWriteRate(peer.client, CLAIMS.REST!, hosts)).perSecond);
    }
    await peer.stop();
  }

  const reportWorkload = async (
    name: string,
    api: string,
    fleet: Fleet,
    send: SendWrite,
    hosts: Tree[],
    goal: number,
  ) => {
    const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], fleet);
    const { perSecond, timings } = await measureWriteRate(berth.client, send, hosts);
    await berth.stop();
    const peerRate = peerRates.get(name) ?? peerRates.get('claim');
    const rates = [formatFigure(baseline.perSecond, '/s'), formatFigure(perSecond, '/s')];
    const ms = [formatFigure(timings.median, ' ms'), formatFigure(timings.p99, ' ms')];
    printRow(
      name,
      api,
      ...rates,
      ...ms,
      formatFigure(peerRate, '/s'),
      formatFigure(peerRate && perSecond / peerRate, '×'),
      `${goal}×`,
    );
  };
  for (const [name, hosts] of Object.entries(hostSets)) {
    for (const [api, send] of Object.entries(CLAIMS)) await reportWorkload(name, api, fleet, send, hosts, 50);
  }
  const largeFleet = buildFlatFleet(5000);
  await reportWorkload('schedule', 'GraphQL', largeFleet, sendSchedule, largeFleet.trees, 35);
}
