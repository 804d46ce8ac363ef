import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Postgres } from './support/processes.ts';

// Runs vitest, with this script's arguments, on a temporary PostgreSQL in place of the embedded database.

const postgres = await Postgres.start();
const env = { ...process.env, BERTH_TEST_DATABASE_URL: postgres.getUrl() };
const [status] = await once(
  spawn('npx', ['vitest', 'run', ...process.argv.slice(2)], { env, stdio: 'inherit' }),
  'exit',
);
await postgres.stop();
process.exitCode = status ?? 1;
