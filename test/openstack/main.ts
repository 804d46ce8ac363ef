// Checks the server against the real Placement and its real clients.
// Usage: node test/openstack/main.ts [cli] [nova] [differential] [import] [--seed N] [--rounds N] [--trees N]
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { createTemporaryDirectory, Postgres, serveBerth, servePlacement } from '../support/processes.ts';
import { checkCommandLine } from './command-line.ts';
import { checkDifferential } from './differential.ts';
import { Endpoint } from './endpoint.ts';
import { checkImport } from './import.ts';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seed: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '6' },
    trees: { type: 'string', default: '30' },
  },
});

const CHECKS: Record<string, () => Promise<void>> = {
  cli: () => checkCommandLine(berth, peer),
  async nova() {
    await berth.deleteAll();
    const script = fileURLToPath(new URL('nova_client.py', import.meta.url));
    console.log((await promisify(execFile)('/usr/bin/python3', [script, berth.url])).stdout.trim());
  },
  differential: () => checkDifferential(berth, peer, postgres, Number(values.seed), Number(values.rounds)),
  import: () => checkImport(peer, postgres, Number(values.trees)),
};
const unknown = positionals.find((name) => !(name in CHECKS));
if (unknown) throw new Error(`No check is called "${unknown}". There are: ${Object.keys(CHECKS).join(', ')}`);

const postgres = await Postgres.start();
const servers = await Promise.all([
  serveBerth(['--data-dir', createTemporaryDirectory(), '--auth', 'none']),
  servePlacement(postgres.getUrl()),
]);
const berth = new Endpoint(`${servers[0].url}/placement`);
const peer = new Endpoint(servers[1].url);
try {
  for (const [name, check] of Object.entries(CHECKS)) {
    if (positionals.length > 0 && !positionals.includes(name)) continue;
    const started = Date.now();
    await check();
    console.log(`ok ${name}, ${Math.round((Date.now() - started) / 1000)} s`);
  }
} finally {
  await Promise.all(servers.map((server) => server.stop()));
  await postgres.stop();
}
