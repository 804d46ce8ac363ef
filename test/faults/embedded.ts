import assert from 'node:assert/strict';
import { existsSync, readdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SeededRandom } from '../search/random.ts';
import { CLI, createTemporaryDirectory, findFreePort, Server, serveBerth } from '../support/processes.ts';
import { createFleet, readServerIndex, verifyRun } from './audit.ts';
import { type ScenarioOptions, waitForReadiness } from './cluster.ts';
import { Workload } from './workload.ts';

/** Runs the workload on one embedded server during `injectFaults`, and verifies the outcome. */
async function runWithWorkload(
  dataDir: string,
  seed: number,
  injectFaults: (workload: Workload, restart: () => Promise<void>) => Promise<void>,
): Promise<object> {
  await createFleet({ dataDir });
  const port = await findFreePort();
  const startServer = () => serveBerth(['--auth', 'none', '--data-dir', dataDir], port);
  let server = await startServer();
  const workload = new Workload([server.url], seed);
  await injectFaults(workload, async () => {
    await server.stop('SIGKILL');
    server = await startServer();
  });
  await workload.waitForWrites(100);
  await workload.stop();
  await waitForReadiness(server);
  const index = await readServerIndex(server.url);
  await server.stop('SIGKILL');
  return verifyRun({ dataDir }, workload, [index]);
}

/** Kills a first start once it has written this many of the cluster's files. */
async function killFirstStart(dataDir: string, files: number): Promise<void> {
  const base = join(dataDir, 'postgres', 'base');
  const server = new Server(dataDir, process.execPath, [CLI, 'serve', '--port', '0', '--data-dir', dataDir]);
  await server.ready(async () => readdirSync(base, { recursive: true }).length >= files);
  await server.stop('SIGKILL');
}

export async function runKilledEmbedded({ seed, seconds }: ScenarioOptions): Promise<object> {
  const random = new SeededRandom(seed);
  const dataDir = join(createTemporaryDirectory(), 'data');
  await killFirstStart(dataDir, random.nextInt(1, 600));
  const wasUnfinished = existsSync(join(dataDir, 'unfinished'));
  return runWithWorkload(dataDir, seed, async (workload, restart) => {
    if (wasUnfinished) workload.count('fault: kill -9 in the first start');
    const end = Date.now() + seconds * 1000;
    do {
      await workload.waitForWrites(random.nextInt(50, 500));
      await restart();
      workload.count('fault: kill -9');
    } while (Date.now() < end);
  });
}

/** A small file system of its own, mounted in a namespace that ends with its one process. */
async function mountSmallFileSystem(): Promise<{ path: string; holder: Server }> {
  const mountPoint = createTemporaryDirectory();
  const script = 'mount -t tmpfs -o size=200m tmpfs "$0" && echo mounted && exec sleep infinity';
  const holder = new Server(mountPoint, 'unshare', ['--map-root-user', '--mount', 'sh', '-c', script, mountPoint]);
  await holder.ready(async () => holder.output.includes('mounted'));
  return { path: `/proc/${holder.child.pid}/root${mountPoint}`, holder };
}

export async function runFullDisk({ seed, seconds }: ScenarioOptions): Promise<object> {
  const random = new SeededRandom(seed);
  const { path, holder } = await mountSmallFileSystem();
  const fillerPath = join(path, 'filler');
  return runWithWorkload(join(path, 'data'), seed, async (workload) => {
    const countFailures = () => (workload.counts.UNAVAILABLE ?? 0) + (workload.counts.OUTCOME_UNKNOWN ?? 0);
    const end = Date.now() + seconds * 1000;
    do {
      await workload.waitForWrites(random.nextInt(50, 500));
      const { bavail, bsize } = statfsSync(path);
      assert.throws(() => writeFileSync(fillerPath, Buffer.alloc((bavail + 1000) * bsize)), { code: 'ENOSPC' });
      const targetCount = countFailures() + 50;
      await holder.ready(async () => countFailures() >= targetCount);
      await sleep(random.nextInt(0, 1000));
      rmSync(fillerPath);
      workload.count('fault: full disk');
    } while (Date.now() < end);
  }).finally(() => holder.stop());
}
