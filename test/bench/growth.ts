import assert from 'node:assert/strict';
import { sum } from '../../src/lib/numbers.ts';
import { MODELS } from '../../src/store/generated/tables.ts';
import { BULK_SETTINGS } from '../../src/store/lock.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import type { Table } from '../../src/store/tables.ts';
import type { Postgres } from '../support/processes.ts';
import { BenchServer, buildConsumer, STORES, type StoreName } from './berth.ts';
import { buildFlatFleet, SMALL_VM, toResourceAmounts } from './fleets.ts';
import { formatFigure, measureSeconds, runUnderLoad, startTable } from './measure.ts';
import { type ApiName, READS, timeReads } from './reads.ts';
import { CLAIMS, OVERSIZED_HOST } from './writes.ts';

const APIS = ['REST', 'GraphQL'] as const;
/** The machine's speed drifts by more than the goal allows, so the two sizes alternate. One more round warms up. */
const ROUNDS = 3;
const SECONDS_PER_ROUND = 4;
const CLIENT_COUNT = 64;
const TEMPLATE_ID = 'template';

/** Copies the template consumer's row in `table` for each row of `copies`, with the given columns replaced. */
function buildCopySql({ name, columns }: Table, idColumn: string, replacements: Record<string, string>): string {
  const names = Object.keys(columns);
  const values = names.map((column) =>
    column === idColumn ? 'copies.id' : (replacements[column] ?? `stored."${column}"`),
  );
  return `INSERT INTO "${name}" ("${names.join('","')}")
    SELECT ${values} FROM copies, (SELECT * FROM "${name}" WHERE "${idColumn}" = '${TEMPLATE_ID}') stored`;
}

/** Adds `copyCount` copies of the template consumer, with random ids, to the hosts in turn. */
async function copyTemplateConsumer([option, location]: string[], hostCount: number, copyCount: number): Promise<void> {
  const database = await openDatabase(option === '--data-dir' ? { dataDir: location! } : { url: location! });
  const createdAt = `copies."createdAt"`;
  // The replica role skips the checks of foreign keys.
  await database.runTransaction(`${BULK_SETTINGS}; SET LOCAL session_replication_role = replica`, (transaction) =>
    transaction.runScript(`CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
        SELECT gen_random_uuid()::text AS id, host.id AS host_id, now() - (${copyCount} - n) * interval '1 s' AS "createdAt"
        FROM generate_series(1, ${copyCount}) n
          JOIN (SELECT id, row_number() OVER (ORDER BY serial) - 1 AS ordinal FROM "Provider") host ON ordinal = n % ${hostCount}
        ORDER BY n;
      ${buildCopySql(MODELS.Consumer, 'id', { anchorIds: 'ARRAY[host_id::text]', createdAt })};
      ${buildCopySql(MODELS.Allocation, 'consumerId', { providerId: 'host_id' })};
      ${buildCopySql(MODELS.UsageInterval, 'consumerId', { anchorId: 'host_id', consumerCreatedAt: createdAt })}`),
  );
  for (const sql of ['VACUUM ANALYZE', 'CHECKPOINT']) await database.query(sql, [], 3_600_000);
  await database.close();
}

/** A restarted server whose consumers each have three resource classes and a stored request. */
async function startLoadedServer(args: string[], hostCount: number, consumerCount: number) {
  const fleet = buildFlatFleet(hostCount, 0, OVERSIZED_HOST);
  const berth = await BenchServer.start(args, fleet);
  let readySeconds = NaN;
  if (consumerCount > 0) {
    // Scheduling a million consumers would take most of the benchmark's time, so one is scheduled and SQL copies it.
    await berth.client.mutateOrThrow('schedule', {
      consumer: buildConsumer(TEMPLATE_ID),
      request: { groups: [{ resources: toResourceAmounts(SMALL_VM), traits: { required: ['HW_CPU_X86_AVX2'] } }] },
    });
    await berth.stop();
    await copyTemplateConsumer(args, hostCount, consumerCount - 1);
    readySeconds = await measureSeconds(() => berth.resume());
    const { usages } = JSON.parse((await berth.client.callRest('GET', '/usages?project_id=project')).body.toString());
    assert.equal(usages.INSTANCE.consumer_count, consumerCount);
  }
  let sentCount = 0;
  return {
    berth,
    readySeconds,
    async measureReadMs(api: ApiName): Promise<number> {
      const workload = { ...READS.large!, candidates: Math.min(1000, hostCount) };
      return (await timeReads(berth.client, api, workload, fleet, 200)).timings.median;
    },
    async measureClaimRate(api: ApiName): Promise<number> {
      const sendClaim = () => CLAIMS[api]!(berth.client, fleet.trees[sentCount++ % hostCount]!.id);
      return (await runUnderLoad(CLIENT_COUNT, SECONDS_PER_ROUND, sendClaim)).perSecond;
    },
  };
}

export async function benchGrowth(postgres: Postgres, storeName: StoreName, scale = 1): Promise<void> {
  const startServer = async (hostCount: number, consumerCount: number) =>
    startLoadedServer(await STORES[storeName](postgres), hostCount * scale, consumerCount * scale);
  const huge = await startServer(100_000, 1_000_000);
  const size = `At ${formatFigure(100_000 * scale)} providers and ${formatFigure(1_000_000 * scale)} consumers`;
  const printRow = startTable(`Growth: ${storeName}`, [size, 'Measured', 'Goal']);
  printRow('Ready after a start', formatFigure(huge.readySeconds, ' s'), '15 s');
  printRow('Peak memory when ready', formatFigure(huge.berth.peakMebibytes, ' MiB'), '1,024 MiB');

  const large = await startServer(10_000, 100_000);
  for (const api of APIS) {
    const [largeMs, hugeMs] = [await large.measureReadMs(api), await huge.measureReadMs(api)];
    const ratio = formatFigure(hugeMs / largeMs, '× large');
    printRow(`1,000 candidates, ${api}`, `${formatFigure(hugeMs, ' ms')}, ${ratio}`, '2× at most');
  }
  await large.berth.stop();

  for (const api of APIS) {
    const flat = await startServer(1000, 0);
    const rates = { flat: [] as number[], huge: [] as number[] };
    for (const server of [flat, huge]) await server.measureClaimRate(api);
    for (let round = 0; round < ROUNDS; round++) {
      rates.flat.push(await flat.measureClaimRate(api));
      rates.huge.push(await huge.measureClaimRate(api));
    }
    await flat.berth.stop();
    const rounds = rates.huge.map((rate, round) => (rate / rates.flat[round]!).toFixed(2)).join(', ');
    const ratio = formatFigure(sum(rates.huge) / sum(rates.flat), '× flat');
    printRow(
      `Claims, ${api}`,
      `${formatFigure(sum(rates.huge) / ROUNDS, '/s')}, ${ratio} (by round: ${rounds})`,
      '0.8× at least',
    );
  }
  printRow('Peak memory after all of that', formatFigure(huge.berth.peakMebibytes, ' MiB'), '');
  await huge.berth.stop();
}
