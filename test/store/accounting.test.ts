import { describe, expect, test } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import type { ConsumerRecord } from '../../src/domain/consumer.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { pruneTables } from '../../src/store/prune.ts';
import type { UsageGrouping } from '../../src/store/usage-report.ts';
import { createCliRunner } from '../cli/run.ts';
import { SeededRandom } from '../search/random.ts';
import { buildClaim, buildConsumer, getProviderId, useBerth } from '../support/berth.ts';
import { formatUuid } from '../support/command-runner.ts';
import { executeRandomCommands } from './random-writes.ts';
import {
  addHost,
  buildClaim as buildClaimCommand,
  executeCommand,
  getDatabase,
  mockLimits,
  openStore,
} from './support.ts';

const HOUR_MS = 3_600_000;

describe('usageReport', () => {
  let now = 0;
  const berth = useBerth({ store: { now: () => now } });
  const runCli = createCliRunner(berth);

  /** Each test has a day of its own, because usage outlives the fleet. */
  function startDay(day: string) {
    const setHour = (hour: number) => {
      now = Date.parse(day) + hour * HOUR_MS;
    };
    setHour(0);
    const queryReport = async (args = '', token?: string) => {
      const range = `startTime: "${day}T00:00:00Z", endTime: "${day}T20:00:00Z"`;
      const { rows } = await berth.queryData(
        `{ rows: usageReport(${range} ${args}) { key resourceClass resourceHours } }`,
        undefined,
        token,
      );
      return rows.map((row: object) => Object.values(row).map(String).join(' '));
    };
    return { setHour, report: queryReport };
  }

  test('follows a resize, a move, a change of zone and a release', async () => {
    const { setHour, report } = startDay('2030-01-01');
    await berth.syncTrees('a{VCPU:8}; b{VCPU:8}');
    await berth.mutateOrThrow('setAggregate', { name: 'west', zone: 'west', addProviderIds: [getProviderId('b')] });
    const sendSchedule = (amount: number, generation?: number) =>
      berth.mutateOrThrow('schedule', {
        consumer: buildConsumer('vm', { generation }),
        request: { query: `resources=VCPU:${amount}` },
        hints: { host: 'a' },
      });
    await sendSchedule(2);
    setHour(1);
    expect(await report()).toEqual(['project VCPU 2']);
    await sendSchedule(4, 1);
    setHour(2);
    await berth.mutateOrThrow('setAggregate', { name: 'east', zone: 'east', addProviderIds: [getProviderId('a')] });
    setHour(3);
    await berth.mutateOrThrow('startMoves', { moves: [{ consumerId: 'vm' }] });
    setHour(3.5);
    await berth.mutateOrThrow('finishMoves', { consumerIds: ['vm'] });
    setHour(6);
    await berth.mutateOrThrow('release', { consumerIds: ['vm'] });
    setHour(9);
    expect(await report('groupBy: ZONE')).toEqual(['east VCPU 6', 'west VCPU 12', 'null VCPU 6']);
    expect(await report('groupBy: USER')).toEqual(['user VCPU 24']);
    expect(await report('groupBy: TOTAL, bucketSeconds: 7200')).toEqual(['null VCPU 6', 'null VCPU 10', 'null VCPU 8']);
  });

  test('counts grants by queue, and shows a tenant only its project', async () => {
    const { setHour, report } = startDay('2030-01-02');
    await berth.syncTrees('a{VCPU:8}');
    await berth.mutateOrThrow('setQueue', { name: 'jobs' });
    const item = { queue: 'jobs', consumer: buildConsumer('job'), request: { query: 'resources=VCPU:3' } };
    await berth.mutateOrThrow('enqueue', { items: [item] });
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { a: 'VCPU:1' }, { projectId: 'other' })] });
    setHour(2);
    expect(await report('groupBy: QUEUE')).toEqual(['jobs VCPU 6', 'null VCPU 2']);
    const token = await berth.createToken('member', 'other');
    expect(await report('', token)).toEqual(['other VCPU 2']);
    expect(await report('groupBy: QUEUE', token)).toEqual(['null VCPU 2']);
  });

  test.each([
    ['endTime: "2029-01-01T00:00:00Z"', 'must not be before startTime'],
    ['endTime: "2031-01-01T00:00:00Z", bucketSeconds: 3600', 'limit of 1000 buckets'],
    ['endTime: "2031-01-01T00:00:00Z", bucketSeconds: 0', 'bucketSeconds'],
  ])('refuses %s', async (args, expectedMessage) => {
    const { errors } = await berth.graphql(`{ usageReport(startTime: "2030-01-01T00:00:00Z", ${args}) { key } }`);
    expect(errors?.[0].message).toContain(expectedMessage);
  });

  test('berth usage prints a table, and CSV in which no text is a formula', async () => {
    const { setHour } = startDay('2030-01-03');
    await berth.syncTrees('a{VCPU:8}');
    const claims = ['=1+1', ' @a;=b', 'c,"d"\n=e'].map((userId) => buildClaim(userId, { a: 'VCPU:1' }, { userId }));
    await berth.mutateOrThrow('claim', { claims });
    setHour(1.5);
    const range = ['usage', '--since', '2030-01-03', '--until', '2030-01-04T01:00+01:00'];
    expect((await runCli(range)).stdout).toBe('CLASS  HOURS\nVCPU     4.5\n');
    expect((await runCli([...range, '--by', 'user', '--csv'])).stdout.split('\n')).toEqual([
      '"user","class","hours"',
      `"' @a;=b","VCPU",1.5`,
      `"'=1+1","VCPU",1.5`,
      String.raw`"c,""d""\u000a=e","VCPU",1.5`,
      '',
    ]);
    expect((await runCli([...range, '--bucket', '1h', '--csv'])).stdout).toContain(
      '"VCPU","2030-01-03T01:00:00.000Z",1.5',
    );
    expect((await runCli(['usage', '--csv'])).stderr).toContain('--csv needs --since');
    expect((await runCli([...range, '--by', 'host'])).stderr).toContain('--by must be one of');
    expect((await runCli(['usage', '--since', '2030-02-30'])).stderr).toContain('Expected 2030-01-31');
  });
});

test('before and after intervals are merged, a report equals the sum of what was allocated in each tick', async () => {
  const random = new SeededRandom(5);
  const tickMs = HOUR_MS / 12;
  let now = Date.parse('2030-01-01');
  const firstMs = now;
  const store = await openStore({ now: () => now });
  const consumers = new Map<string, ConsumerRecord>();
  store.onCommit(({ commands }) => {
    for (const { kind, before, after } of commands.flatMap(({ changes }) => changes)) {
      if (kind === 'consumer' && after) consumers.set(after.id, after);
      else if (kind === 'consumer') consumers.delete(before!.id);
    }
  });

  /** One for each tick, provider and class of each consumer. */
  const samples: (Record<UsageGrouping, string | null> & { at: number; resourceClass: string; amount: number })[] = [];
  function sampleConsumer({ projectId, userId, queue, allocations, anchorIds, move }: ConsumerRecord) {
    const sumOn = (list: typeof allocations, providerId: string, name: string) =>
      list
        .flatMap((allocation) => (allocation.providerId === providerId ? allocation.resources : []))
        .reduce((sum, { resourceClass, amount }) => sum + (resourceClass === name ? amount : 0), 0);
    const addSample = (anchorId: string | undefined, resourceClass: string, amount: number) => {
      if (amount <= 0) return;
      const zones = store.fleet.getAggregates(store.fleet.trees.get(anchorId!)!.host).flatMap(({ zone }) => zone ?? []);
      const keys = { PROJECT: projectId, USER: userId, QUEUE: queue, ZONE: zones.sort()[0] ?? null, TOTAL: null };
      samples.push({ ...keys, at: now, resourceClass, amount });
    };
    for (const { id, inventories } of store.fleet.trees.providers) {
      for (const name of inventories.keys()) {
        addSample(anchorIds[0], name, sumOn(allocations, id, name));
        if (move) addSample(move.anchorIds[0], name, sumOn(move.allocations, id, name) - sumOn(allocations, id, name));
      }
    }
  }
  for (let round = 0; round < 60; round++) {
    await executeRandomCommands(store, random, random.nextInt(1, 15));
    if (round % 7 === 0) await executeCommand(store, setAggregate({ id: formatUuid(92), zone: `zone${round}` }));
    for (let ticks = random.nextInt(0, 3); ticks > 0; ticks--, now += tickMs)
      consumers.values().forEach(sampleConsumer);
  }
  await pruneTables(getDatabase(store), now + LIMITS.logSeconds * 1000);
  expect(new Set(samples.map(({ ZONE }) => ZONE)).size).toBeGreaterThan(3);

  /** Every boundary of the report is a multiple of `unitMs`. */
  async function checkRandomReport(unitMs: number) {
    const unitCount = Math.ceil((now - firstMs) / unitMs);
    const startTime = firstMs + random.nextInt(-2, unitCount - 2) * unitMs;
    const endTime = startTime + random.nextInt(1, unitCount) * unitMs;
    const groupBy = random.pick<UsageGrouping>(['PROJECT', 'USER', 'QUEUE', 'ZONE', 'ZONE', 'TOTAL']);
    const input = {
      startTime,
      endTime,
      groupBy,
      projectId: random.pick([null, 'p']),
      bucketSeconds: random.pick([null, unitMs / 1000, (3 * unitMs) / 1000]),
    };
    const expected = new Map<string, number>();
    for (const sample of samples) {
      if (sample.at < startTime || sample.at >= endTime || sample.PROJECT !== (input.projectId ?? sample.PROJECT))
        continue;
      const bucketStart = input.bucketSeconds
        ? sample.at - ((sample.at - startTime) % (input.bucketSeconds * 1000))
        : startTime;
      const key = JSON.stringify([sample[groupBy], sample.resourceClass, bucketStart]);
      expected.set(key, (expected.get(key) ?? 0) + sample.amount * tickMs);
    }
    const rows = await store.usageReporter.computeReport(input);
    const actual = rows.map(
      (row) =>
        [JSON.stringify([row.key, row.resourceClass, row.startTime]), Math.round(row.resourceHours * HOUR_MS)] as const,
    );
    expect(new Map(actual), JSON.stringify(input)).toEqual(expected);
  }
  for (let round = 0; round < 25; round++) await checkRandomReport(tickMs);
  const { usageInterval } = store.reads.prisma;
  for (const keptCount of [20, 0]) {
    const intervalCount = await usageInterval.count();
    mockLimits({ shortUsageIntervals: keptCount, embeddedShortUsageIntervals: keptCount });
    await pruneTables(getDatabase(store), now);
    expect(await usageInterval.count()).toBeLessThan(intervalCount);
    for (let round = 0; round < 15; round++) await checkRandomReport(HOUR_MS);
  }
});

test('a report that ends inside an hourly total counts it in proportion', async () => {
  const firstMs = Date.parse('2030-01-01');
  const getTime = (minute: number) => firstMs + minute * 60_000;
  let now = firstMs;
  const store = await openStore({ now: () => now });
  const hostId = await addHost(store, 'host');
  for (const startMinute of [0, 30]) {
    now = getTime(startMinute);
    await executeCommand(store, buildClaimCommand('vm', hostId, 6));
    now = getTime(startMinute + 10);
    await executeCommand(store, releaseConsumers({ consumerIds: ['vm'] }));
  }
  const readHours = async () => {
    const input = { startTime: firstMs, endTime: getTime(60), projectId: null, bucketSeconds: 600 };
    return (await store.usageReporter.computeReport({ ...input, groupBy: 'TOTAL' })).map((row) => row.resourceHours);
  };
  expect(await readHours()).toEqual([1, 1]);
  mockLimits({ shortUsageIntervals: 0, embeddedShortUsageIntervals: 0 });
  await pruneTables(getDatabase(store), now);
  expect(await readHours()).toEqual([0.5, 0.5, 0.5, 0.5]);
});
