import { expect, test } from 'vitest';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { createScheduleFunction, runSequentially } from './support.ts';

const berth = useBerth();
const place = createScheduleFunction(berth);
const scheduleMember = (id?: string, more: object = {}) =>
  place('VCPU:1', { id, hints: { serverGroup: 'web' }, ...more });
const setGroup = (policy: string, more: object = {}) =>
  berth.mutate('setServerGroup', { name: 'web', projectId: 'project', policy, ...more });
const claimAll = async (...claims: object[]) => (await berth.mutate('claim', { claims })).errors[0]?.code;

async function createTwoRacks() {
  await berth.syncTrees('a1..2{VCPU:8} @rack-a; b1..2{VCPU:8} @rack-b; stray{VCPU:64}');
  for (const rack of ['a', 'b']) {
    await berth.mutateOrThrow('setAggregate', {
      id: getProviderId(`rack-${rack}`),
      metadata: [{ key: 'rack', value: rack }],
    });
  }
}

test('of 20 concurrent members of an anti-affinity group, 5 hosts take exactly 5', async () => {
  await berth.syncTrees('cn1..5{VCPU:100}');
  await setGroup('ANTI_AFFINITY');
  const outcomes = await Promise.all(Array.from({ length: 20 }, () => scheduleMember()));
  expect(outcomes.sort()).toEqual([...Array(15).fill('NO_VALID_HOST'), 'cn1', 'cn2', 'cn3', 'cn4', 'cn5']);
});

test('affinity keeps members on one host, even when it is full', async () => {
  await berth.syncTrees('a{VCPU:2}; b{VCPU:2}');
  await setGroup('AFFINITY');
  expect(await runSequentially(3, scheduleMember)).toEqual(['a', 'a', 'NO_VALID_HOST']);
});

test('a failure domain takes maxPerDomain, and a host in none takes no member', async () => {
  await createTwoRacks();
  await setGroup('ANTI_AFFINITY', { domain: 'rack', maxPerDomain: 2 });
  expect(await runSequentially(5, scheduleMember)).toEqual(['a1', 'a2', 'b1', 'b2', 'NO_VALID_HOST']);
});

test('soft rules outweigh the policy, and yield to capacity', async () => {
  await berth.syncTrees('a{VCPU:3}; b{VCPU:3}');
  await setGroup('SOFT_AFFINITY');
  expect(await runSequentially(4, scheduleMember)).toEqual(['a', 'a', 'a', 'b']);
  await berth.deleteAll();

  await berth.syncTrees('a{VCPU:3}; b{VCPU:30}');
  await berth.mutateOrThrow('setPolicy', { name: 'pack', weighers: [{ name: 'stack' }] });
  await setGroup('SOFT_ANTI_AFFINITY');
  expect(await runSequentially(8, scheduleMember)).toEqual(['a', 'b', 'a', 'b', 'a', 'b', 'b', 'b']);
});

test('a direct claim cannot break anti-affinity, but members may swap hosts', async () => {
  await berth.syncTrees('a{VCPU:8} @A; b{VCPU:8} @A; pool{DISK_GB:100} @A shares');
  await setGroup('ANTI_AFFINITY');
  expect([await scheduleMember('one'), await scheduleMember('two')]).toEqual(['a', 'b']);
  const buildClaimOn = (id: string, host: string) =>
    buildClaim(id, { [host]: 'VCPU:1', pool: 'DISK_GB:1' }, { generation: 1 });
  expect(await claimAll(buildClaimOn('one', 'b'))).toBe('POLICY_VIOLATION');
  expect(await claimAll({ ...buildClaim('three', { a: 'VCPU:1' }), serverGroup: 'web' })).toBe('POLICY_VIOLATION');
  expect(await claimAll(buildClaimOn('one', 'b'), buildClaimOn('two', 'a'))).toBeUndefined();
});

test('an affinity group moves only as a whole', async () => {
  await berth.syncTrees('a{VCPU:8}; b{VCPU:8}');
  await setGroup('AFFINITY');
  expect([await scheduleMember('one'), await scheduleMember('two')]).toEqual(['a', 'a']);
  const buildClaimOnB = (id: string) => buildClaim(id, { b: 'VCPU:1' }, { generation: 1 });
  expect(await claimAll(buildClaimOnB('one'))).toBe('POLICY_VIOLATION');
  expect(await claimAll(buildClaimOnB('one'), buildClaimOnB('two'))).toBeUndefined();
});

test('a member keeps its group through a resize, and its host is available once it is released', async () => {
  await berth.syncTrees('a{VCPU:2}; b{VCPU:8}');
  await setGroup('ANTI_AFFINITY');
  expect([await scheduleMember('one'), await scheduleMember('two')]).toEqual(['b', 'a']);
  const resizeMember = () => place('VCPU:4', { id: 'two', of: { generation: 1 } });
  expect(await resizeMember()).toBe('NO_VALID_HOST');
  await berth.mutateOrThrow('release', { consumerIds: ['one'] });
  expect(await resizeMember()).toBe('b');
});

test('a group rejects a rule that its members violate, and can be deleted only when it is empty', async () => {
  await berth.syncTrees('a{VCPU:8}');
  await setGroup('SOFT_AFFINITY');
  await scheduleMember('one');
  await scheduleMember('two');
  const deleteGroup = () => berth.mutate('deleteServerGroup', { name: 'web', projectId: 'project' });
  expect((await setGroup('ANTI_AFFINITY')).errors).toMatchObject([{ code: 'POLICY_VIOLATION' }]);
  expect((await deleteGroup()).errors).toMatchObject([{ code: 'IN_USE' }]);
  const { serverGroups } = await berth.queryData('{ serverGroups { nodes { name policy memberCount } } }');
  expect(serverGroups.nodes).toEqual([{ name: 'web', policy: 'SOFT_AFFINITY', memberCount: 2 }]);
  await berth.mutateOrThrow('release', { consumerIds: ['one', 'two'] });
  expect((await deleteGroup()).errors).toEqual([]);
});
