import { beforeEach, describe, expect, test } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { createCliRunner } from './run.ts';
import { useTemporaryFiles } from './temporary-files.ts';

const berth = useBerth();
const runCli = createCliRunner(berth);
const writeFile = useTemporaryFiles();
const applyYaml = (content: string, ...flags: string[]) =>
  runCli(['apply', writeFile('fleet.yaml', content), ...flags]);
const findProvider = (name: string) => berth.store.fleet.trees.findByName(name)[0];
const NO_CHANGES = 'Nothing to change: the server matches the file.\n';

const FLEET = `
aggregates:
  - { name: east, zone: east }
policies:
  - { name: pack, scope: { aggregate: rack }, weighers: [{ name: stack }] }
providers:
  - name: host
    aggregates: [east, rack]
    inventories: { VCPU: { total: 8, allocationRatio: 4 }, DISK_GB: 100 }
    children:
      - { name: gpu0, inventories: { PGPU: 1 } }
      - { name: gpu1, inventories: { PGPU: 1 }, traits: [CUSTOM_FAST] }
`;

test('makes the server match a file, and then has nothing to do', async () => {
  expect(await applyYaml(FLEET, '--check')).toMatchObject({ code: 2, stderr: '' });
  expect(findProvider('host')).toBeUndefined();

  expect((await applyYaml(FLEET)).stdout).toContain('Done: created 2 aggregates, 3 providers, and 1 policy.');
  const data = await berth.queryData(`{
    aggregate(name: "rack") { id providers { nodes { inventories { capacity } children { name traits } } } }
    policy(name: "pack") { scope { aggregateId } }
  }`);
  expect(data.policy.scope.aggregateId).toBe(data.aggregate.id);
  const children = [
    { name: 'gpu0', traits: [] },
    { name: 'gpu1', traits: ['CUSTOM_FAST'] },
  ];
  expect(data.aggregate.providers.nodes).toEqual([{ inventories: [{ capacity: 100 }, { capacity: 32 }], children }]);
  expect(await applyYaml(FLEET, '--check')).toEqual({ code: 0, stdout: NO_CHANGES, stderr: '' });
});

test('a dry run shows the difference, and what the file leaves out stays', async () => {
  await applyYaml(FLEET);
  const change = `
policies: [{ name: pack, priority: 2 }]
providers:
  - { name: host, inventories: { VCPU: 16 }, children: [{ name: gpu1 }] }
`;
  expect((await applyYaml(change, '--dry-run')).stdout).toBe(`~ provider host
    inventories.DISK_GB: 100 -> (none)
    inventories.VCPU: {"total":8,"allocationRatio":4} -> 16
- provider gpu0
~ policy pack
    scope: {"aggregate":"rack"} -> (none)
    weighers: [{"name":"stack","weight":1}] -> (none)
    priority: (none) -> 2
Would update 1 provider and 1 policy; delete 1 provider. Nothing was changed.
`);
  expect(findProvider('gpu0')).toBeDefined();

  const { applied, differences } = JSON.parse((await applyYaml(change, '--json')).stdout);
  expect([applied, differences[1]]).toEqual([true, { action: 'delete', kind: 'provider', name: 'gpu0', changes: [] }]);
  expect(findProvider('gpu0')).toBeUndefined();
  expect(findProvider('gpu1')!.record.traits).toEqual(['CUSTOM_FAST']);
  expect(findProvider('host')!.record.aggregates).toHaveLength(2);
  expect((await applyYaml('providers: []')).stdout).toBe(NO_CHANGES);
});

test.each([
  ['policies:\n- name: p\n  weighers: [{name: stak}]', ':6: policies[0].weighers[0].name: Unknown weigher "stak"'],
  ['queues:\n- name: q\n  minimum: {consumers: 2}\n  maximum: {consumers: 1}', ':6: queues[0].minimum: The minimum'],
  ['queues:\n- {name: q, parent: typo}', ':5: queues[0].parent: No queue is named "typo"'],
  ['queues:\n- {name: q, parent: r}\n- {name: r, parent: q}', ':5: queues[0].parent: forms a cycle'],
  ['- name: host\n  children: []', ':5: providers[1].children: "gpu" has allocations'],
])("the server's error for %j names the line, and nothing is written", async (rest, message) => {
  const gpu = { id: getProviderId('gpu'), name: 'gpu', inventories: [{ resourceClass: 'PGPU', total: 1 }] };
  await berth.mutateOrThrow('syncProviderTrees', { trees: [{ name: 'host', children: [gpu] }] });
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { gpu: 'PGPU:1' })] });
  for (const flags of [['--dry-run'], []]) {
    const result = await applyYaml(`providers:\n- name: new\n  aggregates: [rack]\n${rest}`, ...flags);
    expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
  }
  expect([findProvider('new'), berth.store.fleet.getTable('aggregate').size]).toEqual([undefined, 0]);
});

test('a capability key in another spelling than the server has is refused', async () => {
  const applyCsv = (key: string) => runCli(['apply', writeFile('hosts.csv', `name,capability:${key}\nspelt,80`)]);
  expect((await applyCsv('gpu_memory')).code).toBe(0);
  for (const key of ['GPU_MEMORY', 'Gpu Memory']) {
    const message = `hosts.csv:2: capability:${key}: "${key}" looks like the capability "gpu_memory"`;
    expect(await applyCsv(key)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  }
  expect((await applyCsv('gpu_memory')).stdout).toBe(NO_CHANGES);
});

test('an export applies back unchanged, and rebuilds the fleet on an empty server', async () => {
  const unusualNames = [
    '007',
    'no',
    'null',
    '<<',
    '__proto__',
    'a: b\n# c',
    ' \u001b[2J\u009b\ufffd\u202e ',
    '=1+1',
    'n[1-2]',
    'e\u0301',
    getProviderId('x'),
  ];
  await berth.mutateOrThrow('syncProviderTrees', {
    trees: unusualNames.map((name) => ({
      name,
      aggregates: [getProviderId(`in ${name}`), getProviderId('nameless')],
      inventories: [{ resourceClass: 'CUSTOM_BYTES', total: 2 ** 50, maxUnit: 8, allocationRatio: 1.125 }],
      capabilities: [
        { key: name, value: name },
        { key: 'list', value: unusualNames },
        { key: 'small', value: 1e-9 },
      ],
    })),
  });
  for (const name of unusualNames) {
    await berth.mutateOrThrow('setAggregate', {
      id: getProviderId(`in ${name}`),
      name,
      zone: name,
      metadata: [{ key: name, value: '' }],
    });
    await berth.mutateOrThrow('setPolicy', {
      name,
      scope: { aggregateId: getProviderId(`in ${name}`) },
      weighers: [{ name: 'stack', weight: 0 }],
    });
  }
  const limit = { consumers: 3, resources: [{ resourceClass: 'CUSTOM_SEATS', amount: 2 }] };
  await berth.mutateOrThrow('createResourceClass', { name: 'CUSTOM_SEATS' });
  await berth.mutateOrThrow('createTrait', { name: 'CUSTOM_AISLE' });
  const traitResources = [{ resourceClass: 'CUSTOM_SEATS', trait: 'CUSTOM_AISLE', amount: 1 }];
  await berth.mutateOrThrow('setQueue', { name: 'org', minRunSeconds: 5, maximum: { traitResources } });
  await berth.mutateOrThrow('setQueue', { name: 'ci', parent: 'org', projectId: 'p', weight: 2.5, maximum: limit });
  await berth.mutateOrThrow('setQuota', { projectId: 'p', maximum: limit });
  await berth.mutateOrThrow('setServerGroup', { projectId: 'p', name: 'db', policy: 'ANTI_AFFINITY', maxPerDomain: 2 });
  await berth.mutateOrThrow('updateResourceProvider', { id: findProvider('no')!.id, cordonReason: 'bad disk' });
  const json = (await runCli(['export', '--json'])).stdout;
  const yaml = (await runCli(['export'])).stdout;
  expect(JSON.parse(json).providers.map(({ name }: any) => name)).toEqual(unusualNames);
  const maximum = { consumers: 3, resources: { CUSTOM_SEATS: 2 } };
  expect(JSON.parse(json)).toMatchObject({
    queues: [
      { name: 'ci', parent: 'org', projectId: 'p', weight: 2.5, minimum: {}, maximum },
      { name: 'org', minRunSeconds: 5, maximum: { traitResources } },
    ],
    quotas: [{ projectId: 'p', maximum }],
    serverGroups: [{ projectId: 'p', name: 'db', policy: 'ANTI_AFFINITY', domain: 'host', maxPerDomain: 2 }],
  });
  expect(JSON.parse(json).providers[1].cordonReason).toBe('bad disk');
  expect(json + yaml).not.toMatch(/[^\n -~]/);

  for (const stdin of [json, yaml]) {
    expect(await runCli(['apply', '-'], { stdin })).toEqual({ code: 0, stdout: NO_CHANGES, stderr: '' });
    await berth.deleteAll();
    expect((await runCli(['apply', '-'], { stdin })).code).toBe(0);
    expect((await runCli(['export', '--json'])).stdout).toBe(json);
  }
});

test('a fleet larger than one call goes in several, and a provider that moves between them is kept', async () => {
  await applyYaml('providers: [{name: first, children: [{name: disk}]}, {name: last}]');
  const { id } = findProvider('disk')!;
  const hosts = Array.from({ length: LIMITS.providersPerSync }, (_, index) => `host-${index},,1`);
  const csv = ['name,parent,VCPU', 'first,,1', 'spare,first,1', ...hosts, 'last,,1', 'disk,last,1'].join('\n');
  const { stdout } = await runCli(['apply', writeFile('hosts.csv', csv)]);
  expect(stdout).toBe('Done: created 10,001 providers; updated 3 providers.\n');
  expect([findProvider('disk')!.id, findProvider('disk')!.parent!.name]).toEqual([id, 'last']);
  expect((await runCli(['apply', '-'], { stdin: (await runCli(['export'])).stdout })).stdout).toBe(NO_CHANGES);
});

test("a spreadsheet's zone column makes zones that requests and usage can name", async () => {
  await berth.mutateOrThrow('setAggregate', { name: 'west', metadata: [{ key: 'owner', value: 'ops' }] });
  const csv = 'Host,Parent,Zone,Aggregates,VCPU\na,,east,rack-1,4\na0,a,east,,4\nb,,west,rack-1,2\nc,,,,1\n';
  const args = ['apply', writeFile('hosts.csv', csv)];
  expect((await runCli(args)).code).toBe(0);
  expect((await runCli(args)).stdout).toBe(NO_CHANGES);
  expect(JSON.parse((await runCli(['usage', '--by', 'zone', '--json'])).stdout)).toMatchObject([
    { name: 'east', usage: [{ capacity: 8 }] },
    { name: 'west', usage: [{ capacity: 2 }] },
  ]);
  expect((await runCli(['explain', 'resources=VCPU:1', '--zone', 'west'])).stdout).toContain('"b" is the best');
  expect((await berth.queryData('{ aggregate(name: "west") { metadata { key } } }')).aggregate.metadata).toHaveLength(
    1,
  );
});

test('a name that the server has in another Unicode normalisation form is the same name', async () => {
  const name = 'zürich'.normalize('NFD');
  await berth.mutateOrThrow('setAggregate', { id: getProviderId('zone'), name });
  await berth.mutateOrThrow('syncProviderTrees', { trees: [{ name, aggregates: [getProviderId('zone')] }] });
  expect((await applyYaml('providers: [{ name: zürich, aggregates: [zürich] }]')).stdout).toBe(NO_CHANGES);
});

test('a CSV sets racks and cordons, and keeps other metadata', async () => {
  await berth.mutateOrThrow('setAggregate', { name: 'rack-1', metadata: [{ key: 'power', value: 'A' }] });
  const applyCsv = (rows: string) =>
    runCli(['apply', writeFile('h.csv', `name,rack,aggregates,cordonReason\n${rows}`)]);
  expect((await applyCsv('a,1,,fan\nb,rack-2,,')).code).toBe(0);
  const { aggregates, providers } = JSON.parse((await runCli(['export', '--json'])).stdout);
  expect(Object.fromEntries(aggregates.map(({ name, metadata }: any) => [name, metadata]))).toEqual({
    'rack-1': { power: 'A', rack: '1' },
    'rack-2': { rack: 'rack-2' },
  });
  expect(providers).toMatchObject([{ aggregates: ['rack-1'], cordonReason: 'fan' }, { aggregates: ['rack-2'] }]);
  expect((await applyCsv('a,1,,\nb,rack-2,,')).stdout).toBe(
    '~ provider a\n    cordonReason: "fan" -> (none)\nDone: updated 1 provider.\n',
  );
});

describe('--prune', () => {
  const REDUCED =
    'aggregates: []\npolicies: []\nqueues: [{ name: team }]\nserverGroups: []\nproviders: [{ name: kept }]';
  const applyWithPrune = (stdin: string, ...flags: string[]) =>
    runCli(['apply', writeFile('reduced.yaml', REDUCED), '--prune', ...flags], { stdin });
  const exportFleet = async () => JSON.parse((await runCli(['export', '--json'])).stdout);

  beforeEach(async () => {
    await applyYaml(`${FLEET}
  - { name: kept, aggregates: [east] }
  - name: busy
    aggregates: [west]
    children: [{ name: idle-gpu }, { name: busy-gpu, id: ${getProviderId('busy-gpu')}, inventories: { PGPU: 1 } }]
queues: [{ name: idle }, { name: nested, parent: idle }, { name: org }, { name: team, parent: org }]
quotas: [{ projectId: other, maximum: { consumers: 1 } }]
serverGroups: [{ projectId: project, name: empty, policy: anti-affinity }]`);
    await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { 'busy-gpu': 'PGPU:1' })] });
  });

  test('changes nothing without confirmation', async () => {
    const before = await exportFleet();
    for (const answer of ['', 'n\n']) {
      expect(await applyWithPrune(answer)).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/- provider host\n.*--yes/s),
      });
    }
    expect(await applyWithPrune('', '--check')).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('- queue idle'),
    });
    expect(await exportFleet()).toEqual(before);
  });

  test.each([['y\n'], ['', '--yes']])('deletes only what is omitted and unused (%j)', async (answer, ...flags) => {
    const { code, stdout, stderr } = await applyWithPrune(answer, ...flags);
    expect(code).toBe(0);
    expect(stdout).toContain('Done: deleted 1 aggregate, 3 providers, 1 policy, 2 queues, and 1 server group.');
    expect(stderr).toContain('Not deleting provider "busy": it is in use');
    const { aggregates, ...sections } = await exportFleet();
    expect(aggregates.map(({ name }: any) => name).sort()).toEqual(['east', 'west']);
    expect(sections).toMatchObject({
      providers: [{ name: 'kept' }, { name: 'busy', children: { length: 2 } }],
      quotas: [{ projectId: 'other' }],
      policies: [],
      queues: [{ name: 'org' }, { name: 'team' }],
      serverGroups: [],
    });
  });
});
