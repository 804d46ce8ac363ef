import { existsSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { hasPlacement, hasPostgres, Postgres, SHARED } from '../support/processes.ts';
import { benchBackfill } from './backfill.ts';
import { benchBacklog } from './backlog.ts';
import { benchChangingFleet } from './changing-fleet.ts';
import { benchChurn } from './churn.ts';
import { benchCluster } from './cluster.ts';
import { benchGrowth } from './growth.ts';
import { benchImport } from './import.ts';
import { benchLoudTenant } from './loud-tenant.ts';
import { benchOverload } from './overload.ts';
import { benchPacking, benchStranding } from './packing.ts';
import { benchPlanning } from './planning.ts';
import { benchPreemption } from './preemption.ts';
import { benchQueues } from './queues.ts';
import { benchReads } from './reads.ts';
import { benchRebalance } from './rebalance/rebalance.ts';
import { benchStalls } from './stalls.ts';
import { benchAccounting, benchEmbedded, benchEmbeddedImport, benchLargeWrite } from './store.ts';
import { benchSweep } from './sweep/sweep.ts';
import { benchWrites } from './writes.ts';

const { values, positionals } = parseArgs({
  options: { alone: { type: 'boolean' }, scale: { type: 'string', default: '1' } },
  allowPositionals: true,
});
/** Multiplies the size of the sections that take it, or the duration of `churn`. */
const scale = Number(values.scale);
if (!(scale > 0)) throw new Error(`--scale must be a positive number, not "${values.scale}"`);
const withPeer = hasPlacement && !values.alone;

const SECTIONS: Record<string, (postgres: Postgres) => Promise<void>> = {
  reads: (postgres) => benchReads(postgres, withPeer),
  writes: (postgres) => benchWrites(postgres, withPeer),
  'changing-fleet': benchChangingFleet,
  'loud-tenant': benchLoudTenant,
  embedded: (postgres) => benchEmbedded(postgres, scale),
  'large-write': (postgres) => benchLargeWrite(postgres, scale),
  accounting: (postgres) => benchAccounting(postgres, scale),
  'embedded-import': () => benchEmbeddedImport(scale),
  churn: () => benchChurn(30 * scale),
  growth: (postgres) => benchGrowth(postgres, 'PostgreSQL', scale),
  'embedded-growth': (postgres) => benchGrowth(postgres, 'Embedded', scale),
  queues: benchQueues,
  backlog: (postgres) => benchBacklog(postgres),
  preemption: benchPreemption,
  planning: (postgres) => benchPlanning(postgres),
  overload: benchOverload,
  stalls: benchStalls,
  sweep: (postgres) => benchSweep(postgres, scale),
  ...(withPeer && { import: (postgres) => benchImport(postgres, 10_000 * scale) }),
  ...(existsSync(SHARED) && {
    backfill: benchBackfill,
    cluster: benchCluster,
    packing: benchPacking,
    stranding: benchStranding,
    rebalance: (postgres) => benchRebalance(postgres),
  }),
};

const unknown = positionals.find((name) => !(name in SECTIONS));
if (unknown) throw new Error(`No section is named "${unknown}". There are: ${Object.keys(SECTIONS).join(', ')}`);
if (!hasPostgres) throw new Error("The benchmark needs Debian's postgresql package");

console.log(
  `Node ${process.version} on ${cpus().length} × ${cpus()[0]?.model}${withPeer ? '' : ', without Placement'}`,
);
const postgres = await Postgres.start();
try {
  for (const name of positionals.length > 0 ? positionals : Object.keys(SECTIONS)) await SECTIONS[name]!(postgres);
} finally {
  await postgres.stop();
}
