import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { importFleet } from '../../src/commands/import-fleet.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { Store } from '../../src/store/store.ts';
import { createTemporaryDirectory, type Postgres } from '../support/processes.ts';
import { BenchServer, buildConsumer, STORES } from './berth.ts';
import { Client } from './client.ts';
import { buildFlatFleet, generateArray, SMALL_VM, toResourceAmounts } from './fleets.ts';
import { formatFigure, measureSeconds, startTable, Timings } from './measure.ts';
import { READS, timeReads } from './reads.ts';
import { CLAIMS, measureWriteRate, OVERSIZED_HOST, sendSchedule } from './writes.ts';

const DAY_MS = 86_400_000;

/** The "embedded" workload: claims and scheduling on the default store, beside PostgreSQL. */
export async function benchEmbedded(postgres: Postgres, scale = 1): Promise<void> {
  const printRow = startTable('The embedded store', ['Workload', ...Object.keys(STORES), 'Ratio', 'Goal']);
  const workloads = [
    ['claim, REST', CLAIMS.REST!, 1000],
    ['claim, GraphQL', CLAIMS.GraphQL!, 1000],
    ['schedule', sendSchedule, 5000],
  ] as const;
  for (const [name, send, hostCount] of workloads) {
    const fleet = buildFlatFleet(hostCount * scale, 0, OVERSIZED_HOST);
    const rates: number[] = [];
    for (const createArguments of Object.values(STORES)) {
      const berth = await BenchServer.start(await createArguments(postgres), fleet);
      rates.push((await measureWriteRate(berth.client, send, fleet.trees)).perSecond);
      await berth.stop();
    }
    printRow(
      name,
      ...rates.map((rate) => formatFigure(rate, '/s')),
      formatFigure(rates[1]! / rates[0]!, '×'),
      '0.7× at least',
    );
  }
}

/** The "large write" workload: the slowest read of another client during a write of 10,000 items. */
export async function benchLargeWrite(postgres: Postgres, scale = 1): Promise<void> {
  const printRow = startTable('Reads during a large write', [
    'Store',
    'Write',
    'It takes',
    'Slowest read',
    'Ratio to quiet',
    'Goal',
  ]);
  const itemCount = 10_000 * scale;
  const fleet = buildFlatFleet(itemCount, 10 * itemCount);
  const buildItems = (fields: object) =>
    generateArray(itemCount, () => ({
      consumer: buildConsumer(randomUUID()),
      request: { query: 'resources=VCPU:1,MEMORY_MB:256' },
      ...fields,
    }));
  const inputs = {
    syncProviderTrees: () => ({
      trees: fleet.trees.map((tree) => ({ ...tree, capabilities: [{ key: 'firmware', value: 2 }] })),
    }),
    scheduleBatch: () => ({ items: buildItems({}) }),
    enqueue: () => ({ items: buildItems({ queue: 'jobs' }) }),
  };
  for (const [storeName, createArguments] of Object.entries(STORES)) {
    const berth = await BenchServer.start(await createArguments(postgres), fleet);
    await berth.client.mutateOrThrow('setQueue', { name: 'jobs' });
    const quietMs = (await timeReads(berth.client, 'REST', READS.large!, fleet, 200 * scale)).timings.median;
    const reader = new Client(berth.client.url, berth.client.token, berth.client.basePath);
    for (const [name, buildInput] of Object.entries(inputs)) {
      // The write is serialized and sent before the first read is timed.
      const pendingSeconds = measureSeconds(() => berth.client.mutateOrThrow(name, buildInput()));
      let isWriting = true;
      const stopReading = () => {
        isWriting = false;
      };
      pendingSeconds.then(stopReading, stopReading);
      const reads = new Timings();
      while (isWriting)
        await reads.measure(() =>
          reader.callRest('GET', `/allocation_candidates?${READS.large!.buildQuery(reads.count % 100)}&limit=1000`),
        );
      printRow(
        storeName,
        name,
        formatFigure(await pendingSeconds, ' s'),
        formatFigure(reads.slowest, ' ms'),
        formatFigure(reads.slowest / quietMs, '×'),
        '10× at most',
      );
    }
    await reader.close();
    await berth.stop();
  }
}

/** Reports on a month with 1,000,000 consumers of 16 sizes, 200 projects and 2,000 users, on 10,000 hosts in 4 zones. */
export async function benchAccounting(postgres: Postgres, scale = 1): Promise<void> {
  const url = await postgres.createDatabase();
  const berth = await BenchServer.start(['--database-url', url]);
  const endMs = Date.now();
  const startMs = endMs - 30 * DAY_MS;
  const consumerCount = 1_000_000 * scale;
  // A tenth are still running. The others ran for up to two days.
  await postgres.sql(
    `INSERT INTO "UsageInterval" ("consumerCreatedAt", "consumerId", sequence, "isDestination", "projectId", "userId", queue,
        "anchorId", amounts, "startMs", "endMs")
      SELECT to_timestamp(start_ms / 1000.0), gen_random_uuid(), n, false, md5((owner % 200)::text), md5(owner::text),
        'queue-' || owner % 20, md5((n % 10000)::text)::uuid,
        format('{"DISK_GB":%s,"MEMORY_MB":%s,"VCPU":%s}', 10 * size, 2048 * size, size), start_ms,
        CASE WHEN random() > 0.1 THEN least(${endMs}, start_ms + (random() * ${2 * DAY_MS})::int8) END
      FROM (
        SELECT n, floor(random() * 2000)::int AS owner, 1 + floor(random() * 16)::int AS size,
          ${startMs} + n::int8 * ${endMs - startMs} / ${consumerCount} AS start_ms
        FROM generate_series(1, ${consumerCount}) n
      ) consumers;
    INSERT INTO "ProviderZone" ("providerId", sequence, zone, "startMs")
      SELECT md5(n::text)::uuid, 0, 'zone-' || n % 4, 0 FROM generate_series(0, 9999) n`,
    [],
    url,
  );
  await postgres.sql('VACUUM ANALYZE', [], url);
  const printRow = startTable('A usage report on a month of 1,000,000 consumers', [
    'Arguments',
    'Rows',
    'Median',
    'Goal',
  ]);
  const range = `startTime: "${new Date(startMs).toISOString()}", endTime: "${new Date(endMs).toISOString()}"`;
  for (const groupBy of [
    'PROJECT',
    'USER',
    'QUEUE',
    'ZONE',
    'TOTAL, bucketSeconds: 86400',
    'TOTAL, bucketSeconds: 3600',
    'PROJECT, bucketSeconds: 86400',
  ]) {
    const timings = new Timings();
    let rowCount = 0;
    for (let round = 0; round < 3; round++) {
      const query = `{ rows: usageReport(${range}, groupBy: ${groupBy}) { key resourceClass resourceHours } }`;
      rowCount = (await timings.measure(() => berth.client.queryData(query))).rows.length;
    }
    printRow(groupBy, formatFigure(rowCount), formatFigure(timings.median / 1000, ' s'), '2 s');
  }
  await berth.stop();
}

/** The commit of `berth import placement` with 400,000 consumers, into the embedded store. */
export async function benchEmbeddedImport(scale = 1): Promise<void> {
  const consumersPerHost = 40;
  const usage = Object.fromEntries(Object.entries(SMALL_VM).map(([name, amount]) => [name, amount * consumersPerHost]));
  const inventories = Object.entries(OVERSIZED_HOST).map(([resourceClass, total]) => {
    return { resourceClass, total, reserved: 0, minUnit: 1, maxUnit: total, stepSize: 1, allocationRatio: 1 };
  });
  const providers = generateArray(10_000 * scale, (index) => {
    return {
      id: randomUUID(),
      name: `host-${index}`,
      parentId: null,
      generation: 1,
      inventories,
      traits: [],
      aggregates: [],
      usage,
    };
  });
  const consumers = providers.flatMap(({ id: providerId }) =>
    generateArray(consumersPerHost, () => ({
      ...buildConsumer(randomUUID()),
      generation: 1,
      allocations: [{ group: '', providerId, resources: toResourceAmounts(SMALL_VM) }],
    })),
  );
  const options = { database: { dataDir: createTemporaryDirectory() }, logger: pino({ level: 'warn' }) };
  let store = await Store.open(options);
  const command = importFleet({ names: { resourceClass: [], trait: [] }, providers, consumers });
  const importSeconds = await measureSeconds(() => store.execute(command, { actor: SYSTEM_ACTOR, isBulk: true }));
  await store.close();
  const startSeconds = await measureSeconds(async () => {
    store = await Store.open(options);
  });
  assert.equal(await store.reads.prisma.consumer.count(), consumers.length);
  await store.close();
  const printRow = startTable('An import into the embedded store', [
    'Consumers',
    'Commit',
    'Next start',
    'Peak memory of this process',
  ]);
  printRow(
    formatFigure(consumers.length),
    formatFigure(importSeconds, ' s'),
    formatFigure(startSeconds, ' s'),
    formatFigure(process.resourceUsage().maxRSS / 1024, ' MiB'),
  );
}
