import { randomUUID } from 'node:crypto';
import { globSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { sum } from '../../src/lib/numbers.ts';
import { MODELS } from '../../src/store/generated/tables.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import { createTemporaryDirectory } from '../support/processes.ts';
import { BenchServer, buildClaim, buildConsumer } from './berth.ts';
import { buildFlatFleet, generateArray, SMALL_VM, toResourceAmounts } from './fleets.ts';
import { formatFigure, startTable, Timings } from './measure.ts';

const HOST_COUNT = 1000;
const CONSUMER_COUNT = 10_000;
const PROJECT_COUNT = 20;
/** Each tick replaces three consumers and changes a host, so it makes seven writes. */
const TICKS_PER_SECOND = 60;
const SAMPLE_COUNT = 15;
const MEBIBYTE = 2 ** 20;

function measureDirectoryMebibytes(path: string): number {
  const sizes = globSync(join(path, '**')).map((file) => statSync(file, { throwIfNoEntry: false })?.size ?? 0);
  return sum(sizes) / MEBIBYTE;
}

async function printTableSizes(dataDir: string): Promise<void> {
  const database = await openDatabase({ dataDir });
  const printRow = startTable('Tables of at least 1 MiB after the churn', ['Table', 'Rows', 'With its indexes']);
  for (const name of Object.keys(MODELS)) {
    const [size] = await database.query<{ rowCount: number; bytes: number }>(
      `SELECT count(*)::float8 AS "rowCount", pg_total_relation_size('"${name}"')::float8 AS bytes FROM "${name}"`,
    );
    const { rowCount, bytes } = size!;
    if (bytes >= MEBIBYTE) printRow(name, formatFigure(rowCount), formatFigure(bytes / MEBIBYTE, ' MiB'));
  }
  const [log] = await database.query<{ bytes: number }>('SELECT max("totalBytes")::float8 AS bytes FROM "LogEntry"');
  console.log(`\nThe log received ${formatFigure(log!.bytes / MEBIBYTE, ' MiB')} before compression.`);
  await database.close();
}

/** A constant population on the embedded store, replaced at a fixed rate. Every `schedule` has an idempotency key. */
export async function benchChurn(minutes: number): Promise<void> {
  const dataDir = createTemporaryDirectory();
  const { trees, consumers } = buildFlatFleet(HOST_COUNT, CONSUMER_COUNT);
  const berth = await BenchServer.start(['--data-dir', dataDir], { trees, consumers });
  const liveIds = consumers.map(({ id }) => id);
  let timings = new Timings();
  const sendWrite = (name: string, input: object) => timings.measure(() => berth.client.mutateOrThrow(name, input));

  function runTick(tick: number): Promise<unknown> {
    const providerId = trees[tick % HOST_COUNT]!.id;
    const createConsumer = () => ({ ...buildConsumer(randomUUID()), projectId: `project${tick % PROJECT_COUNT}` });
    const [scheduled, claimed, enqueued] = generateArray(3, createConsumer);
    const request = { groups: [{ resources: toResourceAmounts({ ...SMALL_VM, MEMORY_MB: 256 + (tick % 100) }) }] };
    const claim = { ...buildClaim({ id: claimed!.id, providerId, amounts: SMALL_VM }), consumer: claimed };
    liveIds.push(scheduled!.id, claimed!.id, enqueued!.id);
    const traits = Math.floor(tick / HOST_COUNT) % 2 === 0 ? [] : ['HW_CPU_X86_AVX2'];
    return Promise.all([
      sendWrite('schedule', { consumer: scheduled, request, idempotencyKey: scheduled!.id }),
      sendWrite('claim', { claims: [claim] }),
      sendWrite('enqueue', { items: [{ queue: `queue${tick % 4}`, consumer: enqueued, request }] }),
      sendWrite('updateResourceProvider', { id: providerId, traits }),
      ...liveIds.splice(0, 3).map((id) => sendWrite('release', { consumerIds: [id] })),
    ]);
  }

  const title = `Churn of ${formatFigure(CONSUMER_COUNT)} consumers at ${7 * TICKS_PER_SECOND} writes a second`;
  const printRow = startTable(title, [
    'Minute',
    'Writes',
    'Median',
    'p99',
    'Resident memory',
    'Data directory',
    'Its WAL',
  ]);
  const ticksPerSample = Math.ceil((minutes * 60 * TICKS_PER_SECOND) / SAMPLE_COUNT);
  const pendingTicks = new Set<Promise<unknown>>();
  const startMs = performance.now();
  for (let sample = 0, tick = 0; sample < SAMPLE_COUNT; sample++) {
    const sampleStartMs = performance.now();
    for (const endTick = tick + ticksPerSample; tick < endTick; tick++) {
      await sleep(Math.max(0, startMs + (tick * 1000) / TICKS_PER_SECOND - performance.now()));
      // A server that falls a second behind slows the load, so that a release cannot precede its claim.
      if (pendingTicks.size >= TICKS_PER_SECOND) await Promise.all(pendingTicks);
      const pendingTick: Promise<unknown> = runTick(tick).then(() => pendingTicks.delete(pendingTick));
      pendingTicks.add(pendingTick);
    }
    const sizes = [
      berth.residentMebibytes,
      ...[dataDir, join(dataDir, 'postgres/pg_wal')].map(measureDirectoryMebibytes),
    ];
    printRow(
      formatFigure((performance.now() - startMs) / 60_000),
      formatFigure((1000 * timings.count) / (performance.now() - sampleStartMs), '/s'),
      ...[timings.median, timings.p99].map((ms) => formatFigure(ms, ' ms')),
      ...sizes.map((size) => formatFigure(size, ' MiB')),
    );
    timings = new Timings();
  }
  await Promise.all(pendingTicks);
  await berth.stop();
  await printTableSizes(dataDir);
}
