import { describe, expect, test } from 'vitest';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';
import { buildRequest, createScheduleFunction, runSequentially } from './support.ts';

const berth = useBerth();
const scheduleOne = createScheduleFunction(berth);

test('with no policy it spreads, until nothing fits', async () => {
  await berth.syncTrees('a{VCPU:2}; b{VCPU:2}');
  expect(await runSequentially(5, () => scheduleOne('VCPU:1'))).toEqual(['a', 'b', 'a', 'b', 'NO_VALID_HOST']);
});

test('it picks the best providers within the host, and the emptiest shared pool', async () => {
  await berth.syncTrees('cn @A > gpu0..2{VGPU:4}; pool0..1{DISK_GB:100} @A shares');
  await berth.mutateOrThrow('claim', {
    claims: [buildClaim('old', { gpu0: 'VGPU:1', gpu2: 'VGPU:2', pool0: 'DISK_GB:50' })],
  });
  const getProviderNames = async () => {
    const input = { consumer: buildConsumer('vm'), request: buildRequest('VGPU:1,DISK_GB:10'), dryRun: true };
    const { placement } = await berth.mutateOrThrow(
      'schedule',
      input,
      'placement { candidate { allocations { provider { name } } } }',
    );
    return placement.candidate.allocations.map(({ provider }: any) => provider.name);
  };
  await berth.mutateOrThrow('setPolicy', { name: 'global', weighers: [{ name: 'spread' }] });
  expect(await getProviderNames()).toEqual(['gpu1', 'pool1']);
  await berth.mutateOrThrow('setPolicy', { name: 'global', weighers: [{ name: 'stack' }] });
  expect(await getProviderNames()).toEqual(['gpu2', 'pool1']);
});

test('a shared pool that fills up and frees again is noticed on every host', async () => {
  await berth.syncTrees('a{VCPU:8} @A; b{VCPU:8} @A; pool{DISK_GB:20} @A shares');
  expect(await scheduleOne('VCPU:1,DISK_GB:10', { id: 'first' })).toBe('a');
  expect(await runSequentially(2, () => scheduleOne('VCPU:1,DISK_GB:10'))).toEqual(['b', 'NO_VALID_HOST']);
  await berth.mutateOrThrow('release', { consumerIds: ['first'] });
  expect(await scheduleOne('VCPU:1,DISK_GB:10', { hints: { avoidHosts: ['a'] } })).toBe('b');
});

test('racing requests fill the fleet exactly', async () => {
  await berth.syncTrees('cn1..5{VCPU:10}');
  const outcomes = await Promise.all(Array.from({ length: 60 }, () => scheduleOne('VCPU:1')));
  expect(outcomes.filter((outcome) => outcome.startsWith('cn')).length).toBe(50);
  expect(outcomes.filter((outcome) => outcome === 'NO_VALID_HOST').length).toBe(10);
});

test('a dry run changes nothing, and alternates are the next best hosts', async () => {
  await berth.syncTrees('small{VCPU:4}; large{VCPU:16}; medium{VCPU:8}; tiny{VCPU:1}');
  const input = { consumer: buildConsumer('vm'), request: buildRequest('VCPU:2'), dryRun: true, alternates: 5 };
  const payload = await berth.mutateOrThrow(
    'schedule',
    input,
    'placement { candidate { host { name } } } alternates { host { name } }',
  );
  expect([payload.placement.candidate, ...payload.alternates].map(({ host }) => host.name)).toEqual([
    'large',
    'medium',
    'small',
  ]);
  expect(await berth.queryData('{ consumer(id: "vm") { id } }')).toEqual({ consumer: null });
});

test('a retry under the same key places once', async () => {
  await berth.syncTrees('a{VCPU:2}; b{VCPU:2}');
  expect(await runSequentially(2, () => scheduleOne('VCPU:2', { id: 'vm', idempotencyKey: 'once' }))).toEqual([
    'a',
    'a',
  ]);
  expect(await scheduleOne('VCPU:2', { id: 'vm' })).toBe('GENERATION_CONFLICT');
  expect(await scheduleOne('VCPU:2')).toBe('b');
});

test('a resize counts what the consumer holds, stays if it can and moves if it must', async () => {
  await berth.syncTrees('a{VCPU:8}; b{VCPU:16}');
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { a: 'VCPU:6' })] });
  expect(await scheduleOne('VCPU:8', { id: 'vm', of: { generation: 1 } })).toBe('a');
  expect(await scheduleOne('VCPU:99', { id: 'vm', of: { generation: 2 } })).toBe('NO_VALID_HOST');
  expect(await scheduleOne('VCPU:1', { hints: { host: 'a' } })).toBe('NO_VALID_HOST');
  expect(await scheduleOne('VCPU:12', { id: 'vm', of: { generation: 2 } })).toBe('b');
  expect(await scheduleOne('VCPU:8')).toBe('a');
});

test('on bare metal, the smallest sufficient machine wins', async () => {
  await berth.syncTrees([100, 1, 8, 2].map((gpus) => `m${gpus}{CUSTOM_NODE:1} GPU_Count=${gpus}`).join(';'));
  const request = buildRequest('CUSTOM_NODE:1', {
    rootCapabilities: [{ key: 'GPU_Count', operator: 'GTE', value: 2 }],
  });
  expect(await runSequentially(4, () => scheduleOne(request))).toEqual(['m2', 'm8', 'm100', 'NO_VALID_HOST']);
});

test('on bare metal, a class for each hardware mix works too', async () => {
  await berth.syncTrees('gold{CUSTOM_GOLD:1,VCPU:8}; silver{CUSTOM_SILVER:1,VCPU:8}');
  const request = { extraSpecs: { 'resources:VCPU': '0', 'resources:CUSTOM_SILVER': '1' } };
  expect(await runSequentially(2, () => scheduleOne(request))).toEqual(['silver', 'NO_VALID_HOST']);
});

test('disabled hosts, and cordoned hosts and devices, take nothing new', async () => {
  await berth.syncTrees('off +COMPUTE_STATUS_DISABLED > g0{VGPU:8}; shut > g1{VGPU:8}; open > g2{VGPU:8}, g3{VGPU:1}');
  for (const name of ['shut', 'g2'])
    await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId(name), cordonReason: 'repair' });
  const seen =
    '{ headroom(request: { query: "resources=VGPU:1" }) resourceProviders(filter: { cordoned: true }) { nodes { name } } }';
  expect(await berth.queryData(seen)).toEqual({
    headroom: 1,
    resourceProviders: { nodes: ['shut', 'g1', 'g2'].map((name) => ({ name })) },
  });
  expect(await runSequentially(2, () => scheduleOne('VGPU:1'))).toEqual(['open', 'NO_VALID_HOST']);
  await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('shut'), cordonReason: null });
  expect(await scheduleOne('VGPU:1')).toBe('shut');
});

describe('hints', () => {
  async function createTwoZones() {
    await berth.syncTrees('e1{VCPU:16} @east; e2{VCPU:8} @east; w1{VCPU:4} @west');
    for (const zone of ['east', 'west'])
      await berth.mutateOrThrow('setAggregate', { id: getProviderId(zone), name: zone, zone });
    await berth.mutateOrThrow('claim', { claims: [buildClaim('peer', { e2: 'VCPU:1' })] });
  }

  test.each([
    [{}, 'e1'],
    [{ host: getProviderId('w1') }, 'w1'],
    [{ host: 'e2' }, 'e2'],
    [{ host: 'nowhere' }, 'NOT_FOUND'],
    [{ host: 'w1', zone: 'east' }, 'NO_VALID_HOST'],
    [{ zone: 'west' }, 'w1'],
    [{ zone: 'north' }, 'NOT_FOUND'],
    [{ preferredZone: 'west' }, 'w1'],
    [{ preferredZone: 'north' }, 'NOT_FOUND'],
    [{ preferredAggregates: [getProviderId('west')] }, 'w1'],
    [{ avoidHosts: [getProviderId('e1'), 'w1'] }, 'e2'],
    [{ sameHostAs: ['peer'] }, 'e2'],
    [{ sameHostAs: ['nobody'] }, 'NOT_FOUND'],
    [{ differentHostFrom: ['peer'], avoidHosts: ['e1'] }, 'w1'],
    [{ serverGroup: 'missing' }, 'NOT_FOUND'],
    [{ serviceClass: 'missing' }, 'NOT_FOUND'],
  ])('%j gives %s', async (hints, expected) => {
    await createTwoZones();
    expect(await scheduleOne('VCPU:1', { hints })).toBe(expected);
  });

  test('a preferred zone that is full gives way', async () => {
    await createTwoZones();
    expect(await runSequentially(2, () => scheduleOne('VCPU:4', { hints: { preferredZone: 'west' } }))).toEqual([
      'w1',
      'e1',
    ]);
  });
});

test('an unknown class is refused by its field', async () => {
  const request = { groups: [{ resources: parseAmounts('CUSTOM_NOPE:1') }] };
  const { errors, explanation } = await berth.mutate(
    'schedule',
    { consumer: buildConsumer('vm'), request },
    'explanation { summary }',
  );
  expect(errors).toMatchObject([{ code: 'INVALID', field: ['input', 'request', 'groups', '0', 'resources'] }]);
  expect(explanation).toBeNull();
});
