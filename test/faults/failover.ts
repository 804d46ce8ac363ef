import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { CLI, findFreePort, type Postgres, Server } from '../support/processes.ts';
import { createFleet, readServerIndex, verifyRun } from './audit.ts';
import { ClusterNode, type ScenarioOptions, waitForReadiness } from './cluster.ts';
import { Workload } from './workload.ts';

/** Starts a server on the standby, and checks that it reports the reason for not being ready. */
async function startUnreadyServer(databaseUrl: string): Promise<Server> {
  const port = String(await findFreePort());
  const args = [CLI, 'serve', '--auth', 'none', '--port', port, '--database-url', databaseUrl];
  const server = new Server(`http://127.0.0.1:${port}`, process.execPath, args);
  await server.ready(() => fetch(`${server.url}/healthz`));
  const response = await fetch(`${server.url}/readyz`);
  assert.equal(response.status, 503);
  assert.match(await response.text(), /read-only/);
  return server;
}

/**
 * The primary crashes under load while it has commits that its synchronous standby lacks, and the standby is promoted.
 * The primary's `synchronous_commit` is off, so only Berth's own setting makes a commit wait for the standby.
 */
export async function runFailover(primary: Postgres, { seed }: ScenarioOptions): Promise<object> {
  const primaryUrl = await primary.createDatabase();
  await createFleet({ url: primaryUrl });
  const standby = await primary.startStandby();
  const standbyUrl = Object.assign(new URL(primaryUrl), { port: standby.port }).href;
  await primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'");
  await primary.sql('ALTER SYSTEM SET synchronous_commit = off');
  await primary.sql('SELECT pg_reload_conf()');
  await primary.server.ready(
    async () => (await primary.sql("SELECT FROM pg_stat_replication WHERE sync_state = 'sync'")).length > 0,
  );
  const [node, standbyServer] = await Promise.all([ClusterNode.start(primaryUrl), startUnreadyServer(standbyUrl)]);
  const servers = [node.server, standbyServer];
  const workload = new Workload(
    servers.map(({ url }) => url),
    seed,
  );
  await workload.waitForWrites(100);

  await standby.stop('SIGQUIT');
  await sleep(500);
  await primary.stop('SIGQUIT');
  node.proxy.targetUrl = standbyUrl;
  await standby.resume();
  await standby.sql('SELECT pg_promote()');
  workload.count('fault: failover');

  for (const server of servers) await waitForReadiness(server);
  await workload.waitForWrites(100);
  await workload.stop();
  const counts = await verifyRun(
    { url: standbyUrl },
    workload,
    await Promise.all(servers.map(({ url }) => readServerIndex(url))),
  );
  await Promise.all(servers.map((server) => server.stop()));
  await standby.stop();
  return counts;
}
