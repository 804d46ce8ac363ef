import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { SeededRandom } from '../search/random.ts';
import { findFreePort, type Postgres, type Server, serveBerth } from '../support/processes.ts';
import { createFleet, readServerIndex, verifyRun } from './audit.ts';
import { DatabaseProxy } from './proxy.ts';
import { sendGraphql, Workload } from './workload.ts';

export interface ScenarioOptions {
  readonly seed: number;
  readonly seconds: number;
}

/** One `berth serve`, with a proxy of its own in front of the database. */
export class ClusterNode {
  server!: Server;
  readonly proxy: DatabaseProxy;
  readonly #args: string[];
  readonly #port: number;

  private constructor(proxy: DatabaseProxy, args: string[], port: number) {
    this.proxy = proxy;
    this.#args = args;
    this.#port = port;
  }

  static async start(databaseUrl: string): Promise<ClusterNode> {
    const proxy = new DatabaseProxy(databaseUrl);
    const args = ['--auth', 'none', '--database-url', await proxy.listen()];
    const node = new ClusterNode(proxy, args, await findFreePort());
    await node.resume();
    return node;
  }

  async resume(): Promise<void> {
    this.server = await serveBerth(this.#args, this.#port);
  }
}

export async function waitForReadiness(server: Server, isReady = true): Promise<void> {
  await server.ready(async () => (await fetch(`${server.url}/readyz`)).ok === isReady, 60);
}

async function expectUnavailable(server: Server): Promise<void> {
  await waitForReadiness(server, false);
  for (const query of [
    '{ fleetUsage { used } }',
    'mutation { release(input: { consumerIds: ["x"] }) { releasedIds } }',
  ]) {
    const reply = await sendGraphql(server.url, query);
    assert.equal(reply?.errors[0].extensions.code, 'UNAVAILABLE', JSON.stringify(reply));
  }
}

export type Fault = (
  target: ClusterNode,
  context: { postgres: Postgres; workload: Workload; random: SeededRandom },
) => Promise<void>;

export const FAULTS: Record<string, Fault> = {
  async 'kill -9'(target, { random }) {
    if (random.nextBoolean(50)) (await target.proxy.interceptNextCommit()).deliver();
    await target.server.stop('SIGKILL');
    await target.resume();
  },
  async SIGTERM(target) {
    await target.server.stop('SIGTERM');
    assert.equal(target.server.child.exitCode, 0, target.server.output);
    await target.resume();
  },
  async 'freeze with the lock'(target, { workload }) {
    const commit = await target.proxy.interceptNextCommit();
    target.server.child.kill('SIGSTOP');
    try {
      await workload.waitForWrites();
    } finally {
      target.server.child.kill('SIGCONT');
    }
    commit.deliver();
  },
  async 'disconnect before COMMIT'(target) {
    const commit = await target.proxy.interceptNextCommit();
    commit.disconnectServer();
    commit.disconnectDatabase();
  },
  async 'disconnect, and COMMIT arrives late'(target, { random }) {
    const commit = await target.proxy.interceptNextCommit();
    commit.disconnectServer();
    await sleep(random.nextInt(0, 400));
    commit.deliver();
    commit.disconnectDatabase();
  },
  async 'packet loss after COMMIT'(target) {
    const commit = await target.proxy.interceptNextCommit();
    target.proxy.dropsTraffic = true;
    commit.deliver();
    await expectUnavailable(target.server);
    target.proxy.dropsTraffic = false;
  },
  async 'database restart'(target, { postgres, random }) {
    await postgres.stop(random.pick(['SIGQUIT', 'SIGQUIT', 'SIGINT']));
    await expectUnavailable(target.server);
    await postgres.resume();
  },
};

/** Three servers start together on an empty database. Each fault is injected in turn, and then at random. */
export async function runCluster(
  postgres: Postgres,
  url: string,
  faults: Record<string, Fault>,
  { seed, seconds }: ScenarioOptions,
): Promise<object> {
  const random = new SeededRandom(seed);
  const nodes = await Promise.all([1, 2, 3].map(() => ClusterNode.start(url)));
  await createFleet({ url });
  const workload = new Workload(
    nodes.map(({ server }) => server.url),
    seed,
  );
  const names = Object.keys(faults);
  // A disconnection is quick, and reveals a wrong response only if its commit holds a write that is not retried.
  const pendingFaults = names.flatMap((name) => Array(name.startsWith('disconnect') ? 12 : 1).fill(name));
  for (const end = Date.now() + seconds * 1000; pendingFaults.length > 0 || Date.now() < end;) {
    await workload.waitForWrites();
    const name = pendingFaults.shift() ?? random.pick(names);
    await faults[name]!(random.pick(nodes), { postgres, workload, random });
    workload.count(`fault: ${name}`);
    for (const { server } of nodes) await waitForReadiness(server);
  }
  await workload.waitForWrites(100);
  await workload.stop();
  const counts = await verifyRun(
    { url },
    workload,
    await Promise.all(nodes.map(({ server }) => readServerIndex(server.url))),
  );
  await Promise.all(nodes.map(({ server }) => server.stop()));
  return counts;
}
