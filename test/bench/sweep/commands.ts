import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CLI, createTemporaryDirectory } from '../../support/processes.ts';
import type { Round, Scenario } from './scenario.ts';

/** The exit status of a command that ran, and reports a finding such as a consumer that cannot move. */
const FINDING_STATUS = 2;

/** Returns standard output. */
async function runCli(args: string[], env = process.env): Promise<string> {
  const result = promisify(execFile)(process.execPath, [CLI, ...args], { env, maxBuffer: 2 ** 30 });
  return (await result.catch((error) => (error.code === FINDING_STATUS ? error : Promise.reject(error)))).stdout;
}

export async function listCommands(): Promise<string[]> {
  const lines = (await runCli(['--help'])).split('Commands:')[1]!.matchAll(/^ {2}(?!help )([a-z-]+)/gm);
  return Array.from(lines, ([, name]) => `berth ${name}`);
}

/** Times a command, which is the part of `name` before any comma. */
function createCliRunner({ client, measure }: Round) {
  const env = { ...process.env, BERTH_URL: client.url, BERTH_TOKEN: client.token };
  return (name: string, ...args: string[]) =>
    measure(`berth ${name}`, () => runCli([...name.split(',')[0]!.split(' '), ...args], env));
}

function writeTemporaryFile(name: string, text: string): string {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, text);
  return path;
}

export const runClientCommands: Scenario = async (round) => {
  const berth = createCliRunner(round);
  const fleetFile = writeTemporaryFile('fleet.yaml', await berth('export'));
  await berth('apply, unchanged', fleetFile);
  await berth('tree');
  await berth('usage');
  await berth('usage, by user for a day', '--since', '1d', '--by', 'user', '--bucket', '1h');
  for (const command of ['candidates', 'explain']) await berth(command, 'resources=VCPU:1,DISK_GB:10');
  await berth('completion', 'bash');
  const nodes = round.fleet.trees.map(
    ({ name }, index) => `NodeName=${name} CPUs=${40 + (index % 7)} RealMemory=160000`,
  );
  await berth('convert', 'slurm', writeTemporaryFile('slurm.conf', nodes.join('\n')));
  const arrivals = Array.from({ length: 2000 }, (_, n) => `${n},${100 + (n % 500)},${1 + (n % 4)}`);
  const traceFile = writeTemporaryFile('trace.csv', ['arrival_s,lifetime_s,VCPU', ...arrivals].join('\n'));
  await berth('simulate, 2,000 arrivals', fleetFile, traceFile, '--strategy', 'first-fit', '--strategy', 'spread');

  // The source is this server, which responds much faster than Placement would.
  const { url, basePath, token } = round.client;
  const source = [url + basePath, '--token', token];
  await berth('import placement', ...source, ...(await round.createDatabase()));
  await berth('import placement, an update with no change', ...source, '--update', '--overwrite');
  await berth('diff placement', ...source);
};

export const runOperationCommands: Scenario = async (round) => {
  const berth = createCliRunner(round);
  const request = 'resources=VCPU:1,MEMORY_MB:256';
  await berth('schedule', 'vm', request);
  await berth('enqueue, 100 items', 'job[1-100]', request, '--queue', 'jobs');
  await berth('queues');
  await berth('consumers, all');
  await berth('history');
  await berth('audit', writeTemporaryFile('live.txt', round.fleet.consumers.map(({ id }) => id).join('\n')));
  await berth('release, 101 consumers', 'vm', 'job[1-100]');
  await berth('cordon', 'host1');
  await berth('uncordon', 'host1');
  await berth('drain, a plan', 'host0', '--dry-run', '--time-limit-ms', '200');
  await berth('rebalance, a plan', '--consolidate', '--time-limit-ms', '200');
  await berth('failure-impact');
};

/** These open the database themselves, so the server must be stopped. */
export const runDatabaseCommands: Scenario = async (round) => {
  const berth = createCliRunner(round);
  const file = join(createTemporaryDirectory(), 'backup');
  const { args } = round.berth;
  await berth('token create', '--name', 'sweep', '--role', 'reader', ...args);
  const tokens = JSON.parse(await berth('token list', '--json', ...args));
  await berth('token revoke', tokens.at(-1).id, ...args);
  await round.measure('berth serve, until ready', () => round.berth.resume());
  await round.berth.stop();
  await berth('backup', file, ...args);
  await berth('restore', file, ...(await round.createDatabase()));
};
