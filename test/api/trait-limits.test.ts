import { beforeEach, expect, test } from 'vitest';
import { createCliRunner } from '../cli/run.ts';
import { buildClaim, buildConsumer, getProviderId, useBerth } from '../support/berth.ts';

const berth = useBerth();

// The model is a trait of the GPUs on a1, and of the root on a2.
beforeEach(() =>
  berth.syncTrees('a1 > a1-gpu{PGPU:4} +CUSTOM_A100; a2{PGPU:4} +CUSTOM_A100; v > v-gpu{PGPU:2} +CUSTOM_V100'),
);

const ANY_GPU = { query: 'resources=PGPU:1' };
const A100 = { query: 'resources=PGPU:1&required=CUSTOM_A100' };

function buildLimit(amount: number, fields: object = {}) {
  return { traitResources: [{ resourceClass: 'PGPU', trait: 'CUSTOM_A100', amount, ...fields }] };
}

async function getResultCode(mutation: string, input: object): Promise<string> {
  return (await berth.mutate(mutation, input)).errors[0]?.code ?? 'OK';
}

const setQuota = (maximum: object) => getResultCode('setQuota', { projectId: 'project', maximum });
const sendClaim = (...args: Parameters<typeof buildClaim>) => getResultCode('claim', { claims: [buildClaim(...args)] });

async function getQuotaUsage(): Promise<number> {
  const { quota } = await berth.queryData('{ quota(projectId: "project") { used { traitResources { amount } } } }');
  return quota.used.traitResources[0].amount;
}

test('a quota counts earlier consumers, and follows the current traits', async () => {
  await sendClaim('one', { 'a1-gpu': 'PGPU:1' });
  await sendClaim('two', { a2: 'PGPU:1' });
  await sendClaim('foreign', { a2: 'PGPU:1' }, { projectId: 'other' });
  await setQuota(buildLimit(2));
  expect((await berth.mutate('claim', { claims: [buildClaim('three', { a2: 'PGPU:1' })] })).errors).toMatchObject([
    { code: 'QUOTA_EXCEEDED', message: expect.stringContaining('is 2 PGPU with CUSTOM_A100') },
  ]);
  expect(await sendClaim('three', { 'v-gpu': 'PGPU:2' })).toBe('OK');
  expect(await getQuotaUsage()).toBe(2);
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('v'), traits: ['CUSTOM_A100'] });
  expect(await getQuotaUsage()).toBe(4);
  await berth.mutateOrThrow('release', { consumerIds: ['one', 'three'] });
  expect(await sendClaim('four', { a2: 'PGPU:1' })).toBe('OK');
});

test.each(['schedule', 'scheduleBatch', 'enqueue'])(
  '%s takes another model once the quota is used up',
  async (mutation) => {
    await setQuota(buildLimit(1));
    await sendClaim('first', { a2: 'PGPU:1' });
    const item = { consumer: buildConsumer('vm'), request: ANY_GPU, ...(mutation === 'enqueue' && { queue: 'q' }) };
    await berth.mutateOrThrow(mutation, mutation === 'schedule' ? item : { items: [item] });
    expect(await berth.queryData('{ consumer(id: "vm") { host { name } } }')).toEqual({
      consumer: { host: { name: 'v' } },
    });
    expect(await getResultCode('schedule', { consumer: buildConsumer('next'), request: A100 })).toBe('QUOTA_EXCEEDED');
  },
);

test('a move between two hosts of the model counts once, and a move onto the model is limited', async () => {
  await setQuota(buildLimit(1));
  await sendClaim('one', { a2: 'PGPU:1' });
  await sendClaim('two', { 'v-gpu': 'PGPU:1' });
  const moveToA1 = (consumerId: string) =>
    getResultCode('startMoves', { moves: [{ consumerId, hints: { host: 'a1' } }] });
  expect([await moveToA1('one'), await moveToA1('two'), await getQuotaUsage()]).toEqual(['OK', 'QUOTA_EXCEEDED', 1]);
  await berth.mutateOrThrow('release', { consumerIds: ['one'] });
  expect([await moveToA1('two'), await getQuotaUsage()]).toEqual(['OK', 1]);
});

test("an item waits for its parent queue's maximum, and is granted after a release", async () => {
  await berth.mutateOrThrow('setQueue', { name: 'department', maximum: buildLimit(1) });
  await berth.mutateOrThrow('setQueue', { name: 'team', parent: 'department' });
  const items = ['one', 'two'].map((id) => ({ queue: 'team', consumer: buildConsumer(id), request: A100 }));
  expect(await berth.mutateOrThrow('enqueue', { items }, 'waiting { consumerId blockedBy { kind } }')).toMatchObject({
    waiting: [{ consumerId: 'two', blockedBy: { kind: 'MAXIMUM' } }],
  });
  await berth.mutateOrThrow('release', { consumerIds: ['one'] });
  expect(
    await berth.queryData(
      '{ consumer(id: "two") { id } queue(name: "department") { held { traitResources { amount } } } }',
    ),
  ).toEqual({
    consumer: { id: 'two' },
    queue: { held: { traitResources: [{ amount: 1 }] } },
  });
});

test('export and apply keep a limit by trait', async () => {
  const runCli = createCliRunner(berth);
  await setQuota(buildLimit(3));
  const { stdout } = await runCli(['export']);
  await berth.deleteAll();
  expect(await runCli(['apply', '-'], { stdin: stdout })).toMatchObject({ code: 0 });
  expect(JSON.parse((await runCli(['export', '--json'])).stdout).quotas).toEqual([
    { projectId: 'project', maximum: buildLimit(3) },
  ]);
});

test('an unknown trait, a base class and a minimum are rejected', async () => {
  expect(await setQuota(buildLimit(1, { trait: 'CUSTOM_H100' }))).toBe('INVALID');
  expect(await setQuota(buildLimit(1, { resourceClass: 'VCPU' }))).toBe('INVALID');
  expect(await getResultCode('setQueue', { name: 'q', minimum: buildLimit(1) })).toBe('INVALID');
});
