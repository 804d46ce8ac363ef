import { expect, test, vi } from 'vitest';
import { claimAllocations } from '../../src/commands/claim.ts';
import type { Command } from '../../src/commands/command.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { MODELS } from '../../src/store/generated/tables.ts';
import { loadFleet } from '../../src/store/load.ts';
import { pruneTables } from '../../src/store/prune.ts';
import {
  actor,
  addHost,
  buildClaim,
  executeCommand,
  expectIndexEqualsTables,
  getDatabase,
  getUsedVcpu,
  mockLimits,
  openStore,
  putRecords,
} from './support.ts';

const getOutcomes = async (calls: Promise<unknown>[]) =>
  (await Promise.allSettled(calls)).map((outcome) =>
    outcome.status === 'fulfilled' ? 'ok' : (outcome.reason.code ?? outcome.reason.name),
  );

test('concurrent commands share a commit, and each that fails does so alone', async () => {
  const store = await openStore();
  const host = await addHost(store, 'host', 3);
  const groups: number[] = [];
  store.onGroup((size) => groups.push(size));
  const throwsInRun: Command<never> = {
    name: 'broken',
    run(transaction) {
      buildClaim('half', host).run(transaction);
      throw new TypeError('a bug');
    },
  };
  const throwsInPrepare = { ...buildClaim('early', host), prepare: () => JSON.parse('') };
  const commands = [
    buildClaim('a', host, 2),
    buildClaim('b', host, 2),
    throwsInRun,
    throwsInPrepare,
    buildClaim('c', host),
  ];
  expect(await getOutcomes(commands.map((command) => executeCommand<unknown>(store, command)))).toEqual([
    'ok',
    'CAPACITY_EXCEEDED',
    'TypeError',
    'SyntaxError',
    'ok',
  ]);
  expect(groups.reduce((sum, size) => sum + size)).toBe(2);

  const { sequence } = store.position;
  expect(await executeCommand(store, releaseConsumers({ consumerIds: ['nobody'] }))).toEqual([]);
  expect(await store.preview(releaseConsumers({ consumerIds: ['a'] }), actor)).toEqual(['a']);
  expect([store.position.sequence, getUsedVcpu(store, host)]).toEqual([sequence, 3]);

  // A value that only the database refuses, in a statement and at COMMIT.
  const duplicate = { ...store.fleet.trees.get(host)!.record, id: crypto.randomUUID(), serial: 99 };
  const mixed = [{ name: 'CUSTOM_A' }, { name: 'nul\0' }, { name: 'CUSTOM_B' }].map((trait) =>
    putRecords({ trait: { ...trait, updatedAt: 0 } }),
  );
  const all = [...mixed, putRecords({ provider: duplicate })];
  expect(await getOutcomes(all.map((command) => executeCommand(store, command)))).toEqual([
    'ok',
    'INVALID',
    'ok',
    '23505',
  ]);
  await expectIndexEqualsTables(store);
});

test('an idempotency key returns the first result again, to the same caller and input only, for a day', async () => {
  let now = Date.now();
  const store = await openStore({ now: () => now });
  const host = await addHost(store, 'host', 5);
  const sendCommand = (id: string, input: unknown, key = 'key', caller: any = actor, amount = 1) =>
    store.execute(buildClaim(id, host, amount), { actor: caller, idempotency: { key, input } });

  const [first, duplicate] = await Promise.all([sendCommand('a', { x: 1, y: 2 }), sendCommand('a', { x: 1, y: 2 })]);
  expect([duplicate, await sendCommand('a', { y: 2, x: 1 }), getUsedVcpu(store, host)]).toEqual([first, first, 1]);
  await expect(sendCommand('b', { x: 2 })).rejects.toMatchObject({ code: 'INVALID', field: ['idempotencyKey'] });
  await expect(sendCommand('b', {}, 'nul\0')).rejects.toMatchObject({ code: 'INVALID', field: ['idempotencyKey'] });
  await sendCommand('b', { x: 1, y: 2 }, 'key', { name: 'other', projectScope: null });
  await sendCommand('c', { x: 1, y: 2 }, 'key', { ...actor, projectScope: 'p' });
  await expect(sendCommand('d', {}, 'refused', actor, 5)).rejects.toMatchObject({ code: 'CAPACITY_EXCEEDED' });
  await sendCommand('d', {}, 'refused');
  expect(getUsedVcpu(store, host)).toBe(4);

  now += LIMITS.idempotencySeconds * 1000;
  await pruneTables(getDatabase(store), now);
  expect(await sendCommand('a', { x: 1, y: 2 })).toEqual(first);
  await pruneTables(getDatabase(store), ++now);
  await sendCommand('e', { x: 2 });
});

test('past the byte limit, the oldest results are discarded, and their commands are still not applied twice', async () => {
  const store = await openStore();
  const hostId = await addHost(store, 'host');
  const sendClaim = (key: string) =>
    store.execute(buildClaim(key, hostId), { actor, idempotency: { key, input: key } });
  const results = [...(await Promise.all(['a', 'b', 'c'].map(sendClaim))), await sendClaim('d')];
  const limitBytes = 2 * JSON.stringify(results[0]).length;
  mockLimits({ idempotencyResultBytes: limitBytes, embeddedIdempotencyResultBytes: limitBytes });
  await pruneTables(getDatabase(store), Date.now());
  await executeCommand(store, releaseConsumers({ consumerIds: ['a', 'b', 'c', 'd'] }));
  await expect(sendClaim('b')).rejects.toMatchObject({
    code: 'LIMIT_EXCEEDED',
    message: expect.stringContaining('already succeeded'),
  });
  expect([await sendClaim('c'), await sendClaim('d'), getUsedVcpu(store, hostId)]).toEqual([...results.slice(2), 0]);
});

test('under steady churn for three days, every table but the hourly totals levels off', async () => {
  const roundMs = 2 * 3_600_000;
  const [consumerCount, keptCount] = [5, 20];
  mockLimits({
    logBytes: 20_000,
    embeddedLogBytes: 20_000,
    releasedGenerations: keptCount,
    shortUsageIntervals: keptCount,
    embeddedShortUsageIntervals: keptCount,
  });
  let now = Date.parse('2030-01-01');
  const store = await openStore({ now: () => now });
  const database = getDatabase(store);
  const hostId = await addHost(store, 'host');
  const counts = Object.keys(MODELS).map((name) => `(SELECT count(*)::int FROM "${name}") AS "${name}"`);
  const peaksByDay: Record<string, number>[] = [{}, {}, {}];
  for (const peaks of peaksByDay) {
    for (let round = 0; round < 12; round++, now += roundMs - 60_000) {
      const consumerIds = Array.from({ length: consumerCount }, () => crypto.randomUUID());
      await Promise.all(
        consumerIds.map((key) => store.execute(buildClaim(key, hostId), { actor, idempotency: { key, input: key } })),
      );
      now += 60_000;
      await executeCommand(store, releaseConsumers({ consumerIds }));
      await pruneTables(database, now);
      const [rowCounts] = await database.query<Record<string, number>>(`SELECT ${counts}`);
      for (const [name, count] of Object.entries(rowCounts!)) peaks[name] = Math.max(peaks[name] ?? 0, count);
    }
  }
  expect(peaksByDay[2]).toEqual({ ...peaksByDay[1], UsageTotal: peaksByDay[1]!.UsageTotal! + 12 });
  expect(peaksByDay[2]).toMatchObject({ Receipt: 12 * consumerCount, UsageInterval: keptCount });
  const report = { startTime: 0, endTime: now, groupBy: 'TOTAL', projectId: null } as const;
  expect(await store.usageReporter.computeReport(report)).toMatchObject([{ resourceHours: (36 * consumerCount) / 60 }]);
});

test('the log is pruned by age, keeps its head, and is paged by size', async () => {
  let now = Date.now();
  const store = await openStore({ now: () => now });
  const large = 'x'.repeat(LIMITS.logPageBytes * 0.6);
  for (let index = 0; index < 6; index++) {
    now += 1000;
    await executeCommand(
      store,
      putRecords({ aggregate: { id: crypto.randomUUID(), name: index < 3 ? large : null, zone: null, metadata: [] } }),
    );
  }
  const listSequences = async () =>
    (await store.reads.findLogEntries({ after: 0, limit: 10 })).map(({ sequence }) => sequence);
  expect(await listSequences()).toEqual([1, 2]);
  await pruneTables(getDatabase(store), now + LIMITS.logSeconds * 1000 - 3500);
  expect(await listSequences()).toEqual([3, 4, 5, 6]);
  await pruneTables(getDatabase(store), now + LIMITS.logSeconds * 1000 - 1500);
  expect(await listSequences()).toEqual([5, 6]);
  await pruneTables(getDatabase(store), now + LIMITS.logSeconds * 2000);
  expect(await listSequences()).toEqual([6]);
});

test('a bulk commit is atomic, although it has several statements and log entries', async () => {
  const store = await openStore();
  const providerId = await addHost(store, 'host', 10_000);
  const claims = Array.from({ length: 2100 }, (_, index) => ({
    consumer: { id: `c${index}`, projectId: 'p', userId: 'u' },
    allocations: [{ providerId, resources: [{ resourceClass: 'VCPU', amount: 1 }] }],
  }));
  const command = claimAllocations({ claims });
  const unstorable = putRecords({ token: { id: 'a', name: 'nul\0' } as any });
  const run: typeof command.run = (...args) => [command.run(...args), unstorable.run(...args)][0]!;
  await expect(store.execute({ ...command, run }, { actor, isBulk: true })).rejects.toMatchObject({ code: 'INVALID' });
  expect([await store.reads.prisma.consumer.count(), store.position.sequence]).toEqual([0, 1]);

  await store.execute(command, { actor, isBulk: true });
  const entries = await store.reads.findLogEntries({ after: 1, limit: 10 });
  expect(entries.map(({ commands }) => commands[0]!.changes.length)).toEqual([2000, 101]);
  expect([getUsedVcpu(store, providerId), store.position.sequence]).toEqual([2100, 3]);
  await expectIndexEqualsTables(store);
});

test('the log is pruned by bytes and by count', async () => {
  const store = await openStore();
  const database = getDatabase(store);
  for (const name of 'abcde') await addHost(store, name);
  const readSequences = async () =>
    (await store.reads.findLogEntries({ after: 0, limit: 9 })).map(({ sequence }) => sequence);
  const [sizes] = await database.query<any>(
    'SELECT max("totalBytes")::float8 AS total, sum(octet_length(commands))::float8 AS sum FROM "LogEntry"',
  );
  expect(sizes.total).toBe(sizes.sum);

  // As if entry 2 had the size of the limit.
  await database.query(`UPDATE "LogEntry" SET "totalBytes" = "totalBytes" + ${LIMITS.logBytes} WHERE sequence >= 2`);
  await pruneTables(database, Date.now());
  expect(await readSequences()).toEqual([2, 3, 4, 5]);
  const headSequence = LIMITS.logEntries + 3;
  await database.query(`UPDATE "LogEntry" SET sequence = ${headSequence} WHERE sequence = 5`);
  await pruneTables(database, Date.now());
  expect(await readSequences()).toEqual([4, headSequence]);
});

test('the table of released generations levels off under churn, and no generation of an id repeats', async () => {
  mockLimits({ releasedGenerations: 4 });
  const store = await openStore();
  const hostId = await addHost(store, 'cn');
  const generationsById = new Map<string, number[]>();
  const rowCounts = [];
  for (let round = 0; round < 12; round++) {
    const consumerIds = [`first-${round}`, `second-${round}`, `reused-${round % 4}`];
    for (const id of consumerIds) {
      const [consumer] = await executeCommand(store, buildClaim(id, hostId));
      generationsById.getOrInsert(id, []).push(consumer!.generation);
    }
    await executeCommand(store, releaseConsumers({ consumerIds }));
    await pruneTables(getDatabase(store), Date.now());
    rowCounts.push(await store.reads.prisma.releasedConsumer.count());
  }
  expect(Math.max(...rowCounts)).toBeLessThanOrEqual(4);
  expect(generationsById.get('second-1')).toEqual([1]);
  expect(generationsById.get('reused-0')).toEqual([1, 3, 5]);
});

test('a reloaded index has the stored bytes of each project', async () => {
  const store = await openStore();
  const allocations = [{ providerId: await addHost(store, 'cn'), resources: [{ resourceClass: 'VCPU', amount: 1 }] }];
  const labels = Array.from('abcde', (key) => ({ key, value: 'é'.repeat(100) }));
  await executeCommand(
    store,
    claimAllocations({ claims: [{ consumer: { id: 'a', projectId: 'p', userId: 'u', labels }, allocations }] }),
  );
  const { fleet } = await loadFleet(getDatabase(store));
  expect(fleet.storedBytes.byProject).toEqual(new Map([['p', 1116 - LIMITS.uncountedBytesPerConsumer]]));
});

test('afterCommands runs at the start, joins each commit, repeats while it has more work, and cannot fail a command', async () => {
  let missingNames = ['CUSTOM_START'];
  const afterCommands: Command<boolean> = {
    name: 'after',
    run(transaction) {
      const remaining = missingNames.filter((name) => !transaction.fleet.hasName('trait', name));
      if (remaining[0]) transaction.put('trait', { name: remaining[0], updatedAt: 0 });
      return remaining.length > 1;
    },
  };
  const store = await openStore({ afterCommands });
  await expect.poll(() => store.fleet.hasName('trait', 'CUSTOM_START'), { timeout: 30_000 }).toBe(true);
  const commits: string[][] = [];
  store.onCommit(({ commands }) => commits.push(commands.map((command) => `${command.actor} ${command.name}`)));
  missingNames = ['CUSTOM_A', 'CUSTOM_B'];
  await addHost(store, 'one');
  await expect
    .poll(() => commits, { timeout: 30_000 })
    .toEqual([['tester createResourceProvider', 'berth after'], ['berth after']]);

  missingNames = ['nul\0'];
  await addHost(store, 'two');
  await expectIndexEqualsTables(store);
});

test('writes past the limit are refused at once, and closing finishes the pending ones', async () => {
  const store = await openStore();
  const host = await addHost(store, 'host', 10_000);
  const calls = Array.from({ length: LIMITS.waitingWrites }, (_, index) =>
    executeCommand(store, buildClaim(`c${index}`, host)),
  );
  await expect(executeCommand(store, buildClaim('late', host))).rejects.toThrow(/limit of 4096 waiting writes/);
  const closed = store.close();
  await expect(executeCommand(store, buildClaim('later', host))).rejects.toThrow(UnavailableError);
  await closed;
  expect(new Set(await getOutcomes(calls))).toEqual(new Set(['ok']));
  expect(getUsedVcpu(store, host)).toBe(LIMITS.waitingWrites);
});

test('a preview sees its consumers as the index counts them, whatever commits meanwhile', async () => {
  const store = await openStore();
  const host = await addHost(store, 'host');
  await executeCommand(store, buildClaim('gone', host, 5));
  const { waitForLogHead: originalWait } = store;
  vi.spyOn(store, 'waitForLogHead').mockImplementationOnce(async () => {
    await Promise.all([
      executeCommand(store, releaseConsumers({ consumerIds: ['gone'] })),
      executeCommand(store, buildClaim('new', host, 2)),
    ]);
    return originalWait.call(store);
  });
  expect(await store.preview(releaseConsumers({ consumerIds: ['gone', 'new'] }), actor)).toEqual(['new']);
  expect(getUsedVcpu(store, host)).toBe(2);
});

test("a project's write runs before another project's backlog, which keeps its order", async () => {
  const store = await openStore();
  const order: string[] = [];
  const submitWrite = (projectScope: string, name: string, consumerCount: number) => {
    const consumerIds = Array.from({ length: consumerCount }, (_, index) => `${name}-${index}`);
    return store.execute({ name, consumerIds, run: () => order.push(name) }, { actor: { name, projectScope } });
  };
  await Promise.all([
    submitWrite('loud', 'first', 500),
    submitWrite('loud', 'second', 1),
    submitWrite('loud', 'third', 500),
    submitWrite('quiet', 'other', 1),
  ]);
  expect(order).toEqual(['other', 'first', 'second', 'third']);
});
