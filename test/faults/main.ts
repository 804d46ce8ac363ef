// Runs real servers under injected faults, and checks the responses that their clients received. See docs/storage.md.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Argument, program } from 'commander';
import pMap from 'p-map';
import { Postgres } from '../support/processes.ts';
import { FAULTS, runCluster, type ScenarioOptions } from './cluster.ts';
import { runFullDisk, runKilledEmbedded } from './embedded.ts';
import { runFailover } from './failover.ts';
import { runLostFollower, runStuckLockHolder } from './followers.ts';
import { runBehindPgBouncer } from './pgbouncer.ts';

function withPostgres(scenario: (postgres: Postgres, options: ScenarioOptions) => Promise<object>) {
  return async (options: ScenarioOptions) => {
    const postgres = await Postgres.start();
    return scenario(postgres, options).finally(() => postgres.stop());
  };
}

/** Longest first. */
const SCENARIOS: Record<string, (options: ScenarioOptions) => Promise<object>> = {
  cluster: withPostgres(async (postgres, options) =>
    runCluster(postgres, await postgres.createDatabase(), FAULTS, options),
  ),
  'stuck-holder': withPostgres(runStuckLockHolder),
  'full-disk': runFullDisk,
  pgbouncer: withPostgres(runBehindPgBouncer),
  embedded: runKilledEmbedded,
  failover: withPostgres(runFailover),
  'lost-follower': withPostgres(runLostFollower),
};

program
  .addArgument(new Argument('[scenarios...]', 'all, if none is named').choices(Object.keys(SCENARIOS)))
  .option('--seed <number>', 'determines the faults and the requests', Number, 1)
  .option('--seconds <number>', 'keep injecting faults for this long; each is injected at least once', Number, 0)
  .option('--jobs <number>', 'scenarios to run at once; they mostly wait for timeouts', Number, 3)
  .parse();
const { seed, seconds, jobs } = program.opts<ScenarioOptions & { jobs: number }>();
const names = program.args.length > 0 ? program.args : Object.keys(SCENARIOS);

/** Each scenario gets a process, because one of them blocks its thread. */
async function runInChildProcess(name: string): Promise<void> {
  const [exitCode] = await once(fork(import.meta.filename, [name, `--seed=${seed}`, `--seconds=${seconds}`]), 'exit');
  if (exitCode !== 0) process.exitCode = 1;
}

if (names.length > 1) await pMap(names, runInChildProcess, { concurrency: jobs });
else {
  const title = `${names[0]}, seed ${seed}:`;
  try {
    console.log(title, await SCENARIOS[names[0]!]!({ seed, seconds }));
  } catch (error) {
    console.error(title, error);
    // Clients are still retrying. The servers stop when this process exits.
    process.exit(1);
  }
}
