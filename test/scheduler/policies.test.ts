import { expect, test } from 'vitest';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { createScheduleFunction, runSequentially } from './support.ts';

const berth = useBerth();
const scheduleOne = createScheduleFunction(berth);
const previewSchedule = (more: object = {}) => scheduleOne('VCPU:1', { dryRun: true, ...more });
const setPolicy = (name: string, fields: object) => berth.mutateOrThrow('setPolicy', { name, ...fields });
const withWeigher = (name: string, options?: object) => ({ weighers: [{ name, options }] });
const withFilter = (name: string, options: object) => ({ filters: [{ name, options }] });

/** Spread picks `idle`, stack picks `busy`, and each other weigher has a host of its own. */
async function createMixedFleet() {
  await berth.syncTrees(`
    idle{VCPU:64,MEMORY_MB:8} @A speed=2; busy{VCPU:8,MEMORY_MB:8} @A speed=3
    fast{VCPU:16,MEMORY_MB:8} @B speed=9; tiny{VCPU:4,MEMORY_MB:8} @B speed=1`);
  await berth.mutateOrThrow('claim', {
    claims: [buildClaim('old', { busy: 'VCPU:6' }), buildClaim('hog', { fast: 'MEMORY_MB:7' })],
  });
  await berth.mutateOrThrow('setAggregate', { id: getProviderId('B'), metadata: [{ key: 'ssd', value: 'yes' }] });
}

test.each([
  [withWeigher('spread'), 'idle'],
  [withWeigher('stack'), 'busy'],
  [withWeigher('stack', { classes: ['MEMORY_MB'] }), 'fast'],
  [withWeigher('smallest-sufficient'), 'tiny'],
  [withWeigher('capability', { key: 'speed' }), 'fast'],
  [withWeigher('capability', { key: 'speed', prefer: 'low' }), 'tiny'],
  [withWeigher('preferred-aggregate', { aggregates: [getProviderId('B')] }), 'fast'],
  [{ weighers: [{ name: 'stack' }, { name: 'capability', weight: 5, options: { key: 'speed' } }] }, 'fast'],
  [withFilter('aggregate-metadata', { key: 'ssd', value: 'yes' }), 'fast'],
  [withFilter('aggregate-metadata', { key: 'ssd', value: 'no' }), 'NO_VALID_HOST'],
  [
    { ...withFilter('aggregate-metadata', { key: 'ssd', exclude: true }), ...withWeigher('smallest-sufficient') },
    'busy',
  ],
  [withFilter('capabilities', { required: [{ key: 'speed', operator: 'LT', value: 2 }] }), 'tiny'],
  [{ ...withFilter('max-consumers', { max: 1 }), ...withWeigher('stack') }, 'tiny'],
  [withFilter('reserved-for-projects', { projects: ['vip'], aggregateId: getProviderId('A') }), 'fast'],
])('%j picks %s', async (policy, expected) => {
  await createMixedFleet();
  await setPolicy('only', policy);
  expect(await previewSchedule()).toBe(expected);
});

test("an aggregate's filters apply to its hosts, and no hint gets past them", async () => {
  await createMixedFleet();
  await setPolicy('vip', {
    scope: { aggregateId: getProviderId('A') },
    ...withFilter('reserved-for-projects', { projects: ['vip'] }),
  });
  expect(await previewSchedule({ of: { projectId: 'vip' } })).toBe('idle');
  expect(await previewSchedule({ hints: { preferredAggregates: [getProviderId('A')] } })).toBe('fast');
  expect(await previewSchedule({ hints: { host: 'idle' } })).toBe('NO_VALID_HOST');
});

test('filters add up, and the most specific weighers win outright', async () => {
  await createMixedFleet();
  const gold = { hints: { serviceClass: 'gold' } };
  await setPolicy('everyone', withWeigher('stack'));
  await setPolicy('ours', { scope: { projectId: 'project' }, ...withWeigher('smallest-sufficient') });
  await setPolicy('gold', {
    scope: { serviceClass: 'gold' },
    allowedProjects: ['project'],
    ...withWeigher('capability', { key: 'speed' }),
  });
  expect([
    await previewSchedule({ of: { projectId: 'other' } }),
    await previewSchedule(),
    await previewSchedule(gold),
  ]).toEqual(['busy', 'tiny', 'fast']);
  expect(await previewSchedule({ ...gold, of: { projectId: 'other' } })).toBe('POLICY_VIOLATION');

  await setPolicy('urgent', { scope: { projectId: 'project' }, priority: 1, ...withWeigher('spread') });
  expect(await previewSchedule()).toBe('idle');
  await setPolicy('no-ssd', withFilter('aggregate-metadata', { key: 'ssd', exclude: true }));
  expect(await previewSchedule(gold)).toBe('busy');

  const { effectivePolicy } = await berth.queryData(`{ effectivePolicy(projectId: "project", serviceClass: "gold") {
    policies { name } filters { name } weighers { name options } } }`);
  expect(effectivePolicy).toEqual({
    policies: ['gold', 'urgent', 'ours', 'everyone', 'no-ssd'].map((name) => ({ name })),
    filters: [{ name: 'aggregate-metadata' }],
    weighers: [{ name: 'capability', options: { key: 'speed' } }],
  });
});

test('each aggregate policy picks its own winner, and the global weighers choose among those', async () => {
  await createMixedFleet();
  await setPolicy('pack-a', { scope: { aggregateId: getProviderId('A') }, ...withWeigher('stack') });
  expect(await previewSchedule()).toBe('fast');
  await setPolicy('pack-b', { scope: { aggregateId: getProviderId('B') }, ...withWeigher('stack') });
  expect(await previewSchedule()).toBe('tiny');
  await setPolicy('global', withWeigher('capability', { key: 'speed' }));
  expect(await previewSchedule()).toBe('busy');
});

test.each([
  [withFilter('nope', {}), 'nope', ['filters', '0', 'name']],
  [withFilter('max-consumers', { max: 'many' }), 'max', ['filters', '0', 'options', 'max']],
  [withWeigher('stack', { clases: ['VCPU'] }), 'clases', ['weighers', '0', 'options']],
  [withWeigher('capability', { key: 'a\0b' }), 'NUL', ['weighers', '0', 'options']],
  [{ strategy: 'guess' }, 'guess', ['strategy']],
  [{ scope: { projectId: 'p', serviceClass: 'gold' } }, 'at most one', ['scope']],
])('%j is refused by name', async (policy, cause, field) => {
  const { errors } = await berth.mutate('setPolicy', { name: 'bad', ...policy });
  expect(errors).toEqual([{ code: 'INVALID', message: expect.stringContaining(cause), field: ['input', ...field] }]);
  expect(await berth.queryData('{ policy(name: "bad") { name } }')).toEqual({ policy: null });
});

test('policies are versioned, and roll back even after deletion', async () => {
  await createMixedFleet();
  for (const weigher of ['stack', 'stack', 'smallest-sufficient']) await setPolicy('main', withWeigher(weigher));
  await berth.mutateOrThrow('deletePolicy', { name: 'main' });
  expect(await previewSchedule()).toBe('idle');
  await berth.mutateOrThrow('rollbackPolicy', { name: 'main', version: 1 });
  expect(await previewSchedule()).toBe('busy');
  const { policyHistory } = await berth.queryData('{ policyHistory(name: "main") { version weighers { name } } }');
  expect(policyHistory.map(({ version, weighers }: any) => `${version} ${weighers[0].name}`)).toEqual([
    '3 stack',
    '2 smallest-sufficient',
    '1 stack',
  ]);
});

test('an unsaved policy can be tried, by an operator, in a dry run', async () => {
  await createMixedFleet();
  const policy = { name: 'trial', ...withWeigher('stack') };
  expect([await previewSchedule({ policy }), await previewSchedule()]).toEqual(['busy', 'idle']);
  expect(await scheduleOne('VCPU:1', { policy })).toBe('INVALID');
  expect(await previewSchedule({ policy, token: await berth.createToken('member', 'project') })).toBe('FORBIDDEN');
});

test('a policy change under load holds for every request sent after it', async () => {
  await berth.syncTrees('old{VCPU:1000} era=1; new{VCPU:1000} era=2');
  const restrictToEra = (era: number) =>
    setPolicy('era', withFilter('capabilities', { required: [{ key: 'era', operator: 'EQ', value: era }] }));
  await restrictToEra(1);
  let isChanged = false;
  const runClient = () =>
    runSequentially(20, async () => `${isChanged ? 'after' : 'before'} ${await scheduleOne('VCPU:1')}`);
  const load = Promise.all(Array.from({ length: 8 }, runClient));
  await runSequentially(3, () => scheduleOne('VCPU:1'));
  await restrictToEra(2);
  isChanged = true;
  const seen = new Set((await load).flat());
  seen.delete('before new');
  expect(seen).toEqual(new Set(['before old', 'after new']));
});

test('the rules are listed with their options', async () => {
  const { schedulingRules } = await berth.queryData(
    '{ schedulingRules { filters { name options } weighers { name options } } }',
  );
  expect(schedulingRules.filters.find(({ name }: any) => name === 'max-consumers').options.required).toEqual(['max']);
  expect(schedulingRules.weighers.find(({ name }: any) => name === 'stack').options.properties).toHaveProperty(
    'classes',
  );
});
