import { beforeEach, describe, expect, test } from 'vitest';
import { expireHolds } from '../../src/commands/holds.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';
import { buildItem, buildItems, countValues, createQueueClient, NODE } from './support.ts';

let now = Date.UTC(2030, 0, 1);
const berth = useBerth({ store: { now: () => now } });
const { enqueue, release, getGrants, getGrantedCounts, getBlocker } = createQueueClient(berth);

beforeEach(() => berth.syncTrees('cn{VCPU:100}'));

const getResultCode = async (name: string, input: object, token?: string) =>
  (await berth.mutate(name, input, '', token)).errors[0]?.code ?? 'OK';
const sendClaim = (id: string, text: string, fields?: object) =>
  getResultCode('claim', { claims: [buildClaim(id, { cn: text }, fields)] });
const sendSchedule = (id: string, fields: object = {}) =>
  getResultCode('schedule', { consumer: buildConsumer(id), request: { query: NODE }, ...fields });

describe('a quota', () => {
  const setQuota = (maximum: object) => berth.mutateOrThrow('setQuota', { projectId: 'project', maximum });

  async function claimByRest(name: string): Promise<string> {
    const { status, body } = await berth.rest('PUT', `/allocations/${getProviderId(name)}`, {
      allocations: { [getProviderId('cn')]: { resources: { VCPU: 1 } } },
      project_id: 'project',
      user_id: 'user',
      consumer_generation: null,
      consumer_type: 'INSTANCE',
    });
    if (status === 204) return 'OK';
    expect([status, body.errors[0].detail]).toEqual([409, expect.stringContaining('quota')]);
    return 'QUOTA_EXCEEDED';
  }

  test.each([{ consumers: 10 }, { resources: parseAmounts('VCPU:10') }])(
    'of %j is enforced under concurrent claims through every API',
    async (maximum) => {
      await setQuota(maximum);
      const claimFunctions = [(id: string) => sendClaim(id, 'VCPU:1'), sendSchedule, claimByRest];
      const codes = await Promise.all(
        Array.from({ length: 45 }, (_, index) => claimFunctions[index % 3]!(`vm${index}`)),
      );
      expect(countValues(codes)).toEqual({ OK: 10, QUOTA_EXCEEDED: 35 });
      for (const claimFunction of claimFunctions) expect(await claimFunction('late')).toBe('QUOTA_EXCEEDED');
      expect(await sendClaim('foreign', 'VCPU:50', { projectId: 'other' })).toBe('OK');
    },
  );

  test.each(['1.28', '1.38'])(
    'lets Nova migrate an instance at microversion %s, and rejects a new one',
    async (version) => {
      await berth.syncTrees('destination{VCPU:100}');
      await setQuota({ consumers: 1, resources: parseAmounts('VCPU:2') });
      const postAllocations = async (
        claims: Record<string, [provider: string | null, amount: number, generation?: number]>,
      ) => {
        const entries = Object.entries(claims).map(([name, [provider, amount, generation = null]]) => [
          getProviderId(name),
          {
            allocations: provider ? { [getProviderId(provider)]: { resources: { VCPU: amount } } } : {},
            project_id: 'project',
            user_id: 'user',
            consumer_generation: generation,
            ...(version === '1.38' && { consumer_type: name === 'migration' ? 'MIGRATION' : 'INSTANCE' }),
          },
        ]);
        const headers = { 'openstack-api-version': `placement ${version}` };
        return (await berth.fetch('/placement/allocations', { body: Object.fromEntries(entries), headers })).status;
      };
      expect(await postAllocations({ instance: ['cn', 2] })).toBe(204);
      expect(await postAllocations({ migration: ['cn', 1] })).toBe(409);
      expect(await postAllocations({ instance: [null, 0, 1], migration: ['cn', 2] })).toBe(204);
      expect(await postAllocations({ other: ['destination', 1] })).toBe(409);
      expect(await postAllocations({ instance: ['destination', 3] })).toBe(409);
      expect(await postAllocations({ instance: ['destination', 2] })).toBe(204);
      expect(await postAllocations({ other: ['destination', 1] })).toBe(409);

      expect(await postAllocations({ instance: ['cn', 2, 2], migration: [null, 0, 1] })).toBe(204);
      expect(await postAllocations({ other: ['destination', 1] })).toBe(409);
    },
  );

  test('below usage blocks only growth', async () => {
    await sendClaim('vm', 'VCPU:8');
    await setQuota({ resources: parseAmounts('VCPU:2') });
    expect(await sendClaim('vm', 'VCPU:9', { generation: 1 })).toBe('QUOTA_EXCEEDED');
    expect(await sendClaim('vm', 'VCPU:6', { generation: 1 })).toBe('OK');
    const { quota } = await berth.queryData(
      '{ quota(projectId: "project") { used { consumers resources { resourceClass amount } } } }',
    );
    expect(quota.used).toEqual({ consumers: 1, resources: parseAmounts('VCPU:6') });
  });

  test('is shared fairly by queues, which resume when it allows', async () => {
    await setQuota({ consumers: 4 });
    await enqueue([
      ...buildItems('a', 5),
      ...buildItems('b', 5),
      buildItem('a', 'foreign', NODE, { consumer: buildConsumer('foreign', { projectId: 'other' }) }),
    ]);
    expect(Object.keys({ ...(await getGrants('a')), ...(await getGrants('b')) })).toEqual([
      'a-1',
      'a-2',
      'foreign',
      'b-1',
      'b-2',
    ]);
    expect((await getBlocker('b-3')).kind).toBe('QUOTA');
    await release('b-1');
    expect(await getGrantedCounts('a', 'b')).toEqual([3, 2]);
    await berth.mutateOrThrow('deleteQuota', { projectId: 'project' });
    expect(await getGrantedCounts('a', 'b')).toEqual([6, 4]);
  });

  test('can be read, but not set, by a member of its project alone', async () => {
    await setQuota({ consumers: 1 });
    await berth.mutateOrThrow('setQuota', { projectId: 'other', maximum: { consumers: 2 } });
    const token = await berth.createToken('member', 'project');
    expect((await berth.queryData('{ quotas { nodes { projectId } } }', {}, token)).quotas.nodes).toEqual([
      { projectId: 'project' },
    ]);
    for (const query of [
      '{ quota(projectId: "other") { projectId } }',
      'mutation { deleteQuota(input: { projectId: "project" }) { errors { code } } }',
    ]) {
      expect((await berth.graphql(query, {}, token)).errors?.[0].extensions.code).toBe('FORBIDDEN');
    }
  });
});

describe('a hold', () => {
  const createHold = (id: string) =>
    berth.mutateOrThrow('claim', { claims: [buildClaim(id, { cn: 'VCPU:1' })], ttlSeconds: 60 });
  const listConsumerIds = async () =>
    (await berth.queryData('{ consumers { nodes { id } } }')).consumers.nodes.map(({ id }: any) => id);

  test('by claim, schedule or grant is released at its expiry, and nothing else is', async () => {
    await createHold('claimed');
    await sendSchedule('scheduled', { ttlSeconds: 60 });
    await enqueue([buildItem('q', 'granted', NODE, { ttlSeconds: 60 })]);
    await sendClaim('permanent', 'VCPU:1');
    await enqueue([buildItem('q', 'next', 'resources=VCPU:99', { ttlSeconds: 60 })]);
    now += 60_000;
    await expect.poll(listConsumerIds).toEqual(['next', 'permanent']);
    const { consumer: next } = await berth.queryData('{ consumer(id: "next") { expiresAt } }');
    expect(Date.parse(next.expiresAt)).toBe(now + 60_000);
  });

  test('is kept if it is confirmed, and extended if it is renewed', async () => {
    for (const id of ['confirmed', 'forgotten', 'renewed']) await createHold(id);
    now += 59_000;
    await berth.mutateOrThrow('confirmHolds', { consumerIds: ['confirmed'] });
    await berth.mutateOrThrow('renewHolds', { consumerIds: ['renewed', 'confirmed'], ttlSeconds: 60 });
    // Another server may have listed them as expired by its own clock.
    expect(await berth.store.execute(expireHolds(['confirmed', 'renewed']), { actor: SYSTEM_ACTOR })).toBe(0);
    now += 59_000;
    await expect.poll(listConsumerIds).toEqual(['confirmed', 'renewed']);
    now += 1000;
    await expect.poll(listConsumerIds).toEqual(['confirmed']);
  });

  test('is renewed although another in the call has expired', async () => {
    await createHold('expired');
    now += 30_000;
    await createHold('renewed');
    now += 30_000;
    const input = { consumerIds: ['expired', 'renewed', 'unknown'], ttlSeconds: 60 };
    expect(await berth.mutate('renewHolds', input, 'expiredIds consumers { id expiresAt }')).toEqual({
      errors: [],
      expiredIds: ['expired', 'unknown'],
      consumers: [{ id: 'renewed', expiresAt: new Date(now + 60_000).toISOString() }],
    });
  });

  test('stays a hold when it is resized or moved, by whichever call', async () => {
    await createHold('vm');
    const buildItem = (generation: number) => ({
      consumer: buildConsumer('vm', { generation }),
      request: { query: NODE },
    });
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { cn: 'VCPU:2' }, { generation: 1 })] });
    await berth.mutateOrThrow('schedule', buildItem(2));
    await berth.mutateOrThrow('scheduleBatch', { items: [buildItem(3)] });
    now += 60_000;
    await expect.poll(listConsumerIds).toEqual([]);
  });

  test('cannot be confirmed late, nor by another project, and the call is atomic', async () => {
    await createHold('early');
    now += 30_000;
    await createHold('late');
    expect(
      await getResultCode('confirmHolds', { consumerIds: ['late'] }, await berth.createToken('member', 'other')),
    ).toBe('NOT_FOUND');
    now += 30_000;
    expect(await getResultCode('confirmHolds', { consumerIds: ['late', 'early'] })).toBe('NOT_FOUND');
    now += 30_000;
    await expect.poll(listConsumerIds).toEqual([]);
  });
});
