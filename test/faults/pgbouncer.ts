import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createTemporaryDirectory, findFreePort, type Postgres, Server } from '../support/processes.ts';
import { FAULTS, runCluster, type ScenarioOptions } from './cluster.ts';

/** The cluster behind PgBouncer in transaction mode, with fewer connections than the servers open. */
export async function runBehindPgBouncer(postgres: Postgres, run: ScenarioOptions): Promise<object> {
  const url = Object.assign(new URL(await postgres.createDatabase()), { port: await findFreePort() });
  const directory = createTemporaryDirectory();
  const settings = join(directory, 'pgbouncer.ini');
  chmodSync(directory, 0o755);
  writeFileSync(
    settings,
    `[databases]
* = host=127.0.0.1 port=${postgres.port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${url.port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
; Resets the session after each transaction, which reveals any dependence on session state.
server_reset_query_always = 1
`,
  );
  const asUser = process.getuid?.() === 0 ? ['--user', 'nobody'] : [];
  const pooler = new Server(url.href, '/usr/sbin/pgbouncer', [...asUser, settings]);
  await pooler.ready(() => postgres.sql('SELECT 1', [], url.href));
  const faults = Object.fromEntries(Object.entries(FAULTS).filter(([name]) => /^(disconnect|kill)/.test(name)));
  return runCluster(postgres, url.href, faults, run).finally(() => pooler.stop());
}
