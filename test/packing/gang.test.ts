import { describe, expect, it } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { claimAllocations } from '../../src/commands/claim.ts';
import { parseBatch } from '../../src/commands/schedule-batch.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { admit } from '../../src/fleet/admission.ts';
import { EMPTY_USAGE, type UsageModel } from '../../src/fleet/usage-overlay.ts';
import { range } from '../../src/lib/numbers.ts';
import { runToCompletion } from '../../src/lib/time-slicer.ts';
import { type GangOptions, placeGang } from '../../src/packing/gang.ts';
import { SeededRandom } from '../search/random.ts';
import type { CommandRunner } from '../support/command-runner.ts';
import { getProviderId, parseAmounts } from '../support/fleet.ts';
import { buildItem, createItemsOfSizes, createRunner, getHostName, planBatch } from './support.ts';

const projectId = 'project';

type SearchOptions = GangOptions & { usage?: UsageModel };

function searchGang(runner: CommandRunner, items: any[], options?: SearchOptions) {
  const transaction = runner.beginTransaction();
  using overlay = transaction.openOverlay(options?.usage);
  for (const host of runner.fleet.trees.hosts) overlay.applyToHost(host);
  if (options?.usage === EMPTY_USAGE)
    for (const group of runner.fleet.getTable('serverGroup').values()) overlay.removeGroupMembers(group);
  const requests = runToCompletion(parseBatch({ items })).items;
  const result = placeGang(transaction, requests, runner.services.scheduler, options);
  expect(transaction.changes).toEqual([]);
  if (result.outcome !== 'placed') return { ...result, hostNames: [] };
  const claims = requests.map(({ consumer, hints }, index) => ({
    consumer,
    allocations: result.candidates[index]!.allocations,
    serverGroup: hints.serverGroup ?? undefined,
  }));
  transaction.runAndRollback(() => admit(transaction, claims));
  return { ...result, hostNames: result.candidates.map(({ host }) => host.root.name) };
}

function claimOn(runner: CommandRunner, providerName: string, amounts: string, serverGroup?: string) {
  const allocations = [{ providerId: getProviderId(providerName), resources: parseAmounts(amounts) }];
  runner.run(
    claimAllocations({
      claims: [{ consumer: buildItem(`on-${providerName}`, '').consumer, allocations, serverGroup }],
    }),
  );
}

/** Gives each aggregate "rack1", "pod2" and so on the metadata `rack=rack1`, `pod=pod2`. */
function labelDomains(runner: CommandRunner, names: string[]) {
  for (const name of names) {
    runner.run(setAggregate({ id: getProviderId(name), metadata: [{ key: name.replace(/\d+/, ''), value: name }] }));
  }
}

describe.each([
  ['a gang', (runner: CommandRunner, items: any[]) => searchGang(runner, items).hostNames],
  [
    'a default batch',
    (runner: CommandRunner, items: any[]) =>
      runner.run(planBatch(runner, { items })).consumers.map(({ id }) => getHostName(runner, id)),
  ],
])('%s', (_, placeMembers) => {
  it('finds mixed sizes that first fit decreasing misses', () => {
    const hostNames = placeMembers(
      createRunner('a{VCPU:10}; b{VCPU:7}; c{VCPU:7}'),
      createItemsOfSizes([7, 5, 5, 4, 3]),
    );
    expect(hostNames).toEqual([expect.not.stringMatching('a'), 'a', 'a', hostNames[4], expect.any(String)]);
  });

  it.each([false, true])('gives a flexible member the device that no other needs (reversed: %s)', (isReversed) => {
    const items = [buildItem('any', 'resources=PGPU:1'), buildItem('x', 'resources=PGPU:1&required=CUSTOM_X')];
    const runner = createRunner('h > x{PGPU:1} +CUSTOM_X, y{PGPU:1} +CUSTOM_Y');
    expect(placeMembers(runner, isReversed ? items.reverse() : items)).toEqual(['h', 'h']);
  });

  it('packs one-GPU jobs, and keeps plain jobs off GPU hosts', () => {
    const runner = createRunner('g1..30{VCPU:96} > gpu1..8{PGPU:1}; plain{VCPU:16}');
    const items = range(34).map((index) => buildItem(`c${index}`, `resources=VCPU:4${index < 30 ? ',PGPU:1' : ''}`));
    const hostNames = placeMembers(runner, items);
    expect([new Set(hostNames.slice(0, 30)).size, hostNames.slice(30)]).toEqual([4, Array(4).fill('plain')]);
  });

  it('finds the right devices for hundreds of members', () => {
    const items = range(200).map((index) =>
      buildItem(`c${index}`, `resources=PGPU:1${index < 100 ? '' : '&required=CUSTOM_X'}`),
    );
    expect(placeMembers(createRunner('h1..100 > x{PGPU:1} +CUSTOM_X, y{PGPU:1}'), items)).toHaveLength(200);
  });
});

it.each([
  ['h1..2{VCPU:8}', [5, 5, 4]],
  ['h1..200{VCPU:8}', [...Array(200).fill(5), 4]],
  // No counting bound proves these: each 6 wastes 4, and the 3s are too few to use it.
  ['h1..12{VCPU:10}', [...Array(8).fill(6), ...Array(9).fill(5)]],
  ['h1..9{VCPU:10}', [...Array(9).fill(6), ...Array(5).fill(4), ...Array(5).fill(3)]],
])('symmetry proves a gang impossible on %s', (notation, sizes) => {
  expect(searchGang(createRunner(notation), createItemsOfSizes(sizes)).outcome).toBe('impossible');
});

it.each([{ zone: 'nowhere' }, { avoidHosts: ['nowhere'] }])('a batch refuses the unknown name in %o', (hints) => {
  const runner = createRunner('h{VCPU:8}');
  expect(() => runner.run(planBatch(runner, { items: createItemsOfSizes([1], hints) }))).toThrow('"nowhere"');
});

it('reports an exhausted budget, not impossibility', () => {
  const runner = createRunner('a{VCPU:10}; b{VCPU:7}; c{VCPU:7}');
  const outcomes = range(60).map(
    (index) => searchGang(runner, createItemsOfSizes([7, 5, 5, 4, 3]), { maxSteps: 10 * index }).outcome,
  );
  expect(new Set(outcomes)).toEqual(new Set(['budgetExhausted', 'placed']));
});

it('is impossible if a member names a missing server group', () => {
  const result = searchGang(createRunner('h{VCPU:8}'), createItemsOfSizes([1, 1], { serverGroup: 'missing' }));
  expect(result.outcome).toBe('impossible');
});

it('searches an empty fleet or a usage model, and no cache keeps either', () => {
  const runner = createRunner('h1..2{VCPU:8}');
  runner.run(setServerGroup({ projectId, name: 'apart', policy: 'ANTI_AFFINITY' }));
  claimOn(runner, 'h1', 'VCPU:8', 'apart');
  const items = createItemsOfSizes([8, 8], { serverGroup: 'apart' });
  const selectCandidate: GangOptions['selectCandidate'] = (selector) => selector.selectBest();
  const searchOne = (options?: SearchOptions) =>
    searchGang(runner, createItemsOfSizes([8]), { selectCandidate, ...options }).hostNames;

  expect(searchGang(runner, items).outcome).toBe('impossible');
  expect(searchGang(runner, items, { usage: EMPTY_USAGE, selectCandidate }).outcome).toBe('placed');
  expect(
    searchGang(runner, items.slice(1), { usage: { getUsed: () => 0 }, hosts: runner.fleet.trees.hosts.slice(0, 1) })
      .outcome,
  ).toBe('impossible');
  expect(searchOne({ usage: { getUsed: (_provider, _class, used) => used + 1 } })).toEqual([]);
  expect(searchOne()).toEqual(['h2']);
});

it('a cache that is read under an overlay is correct then and afterwards', () => {
  const runner = createRunner('h1..2{VCPU:8}');
  const readFree = () => [...runner.services.capacityTables.getTable(['VCPU']).free];
  expect(readFree()).toEqual([8, 8]);
  {
    using overlay = runner.beginTransaction().openOverlay();
    overlay.addAllocations([{ providerId: getProviderId('h2'), resources: parseAmounts('VCPU:3') }]);
    expect(readFree()).toEqual([8, 5]);
  }
  expect(readFree()).toEqual([8, 8]);
});

it('an overlay that no cache observes reports no change', () => {
  const runner = createRunner('h{VCPU:8}');
  claimOn(runner, 'h', 'VCPU:8');
  const { position } = runner.fleet.hostChanges;
  expect(searchGang(runner, createItemsOfSizes([9]), { usage: EMPTY_USAGE }).outcome).toBe('impossible');
  expect(runner.fleet.hostChanges.position).toBe(position);
});

it('the work for members of different sizes grows linearly, also if most hosts do not match', () => {
  const countSteps = (hostCount: number) => {
    const runner = createRunner(
      `y1..${hostCount / 2}{MEMORY_MB:65536} > gpu1..8{PGPU:1}; x1..${hostCount / 2}{MEMORY_MB:65536} > gpu1..8{PGPU:1} +CUSTOM_X`,
    );
    const items = range(2 * hostCount).map((index) =>
      buildItem(`c${index}`, `resources=MEMORY_MB:${1024 + index},PGPU:1&required=CUSTOM_X`),
    );
    const result = searchGang(runner, items, { selectCandidate: (selector) => selector.selectBest() });
    expect(result.outcome).toBe('placed');
    return result.stepCount;
  };
  expect(countSteps(1000)).toBeLessThan(12 * countSteps(100));
});

describe('topologyLevels', () => {
  const topologyLevels = ['host', 'rack', 'pod'];
  const createFleet = () => {
    const runner = createRunner(`a1..4{VCPU:8} @rack1 @pod1; b1..2{VCPU:8} @rack2 @pod1; c1..3{VCPU:8} @rack3 @pod2
      d1..1{VCPU:6} @rack4 @pod2; e1..1{VCPU:4} @rack5 @pod3`);
    labelDomains(runner, ['rack1', 'rack2', 'rack3', 'rack4', 'rack5', 'pod1', 'pod2', 'pod3']);
    return runner;
  };
  const getRacks = (hostNames: (string | undefined)[]) =>
    [...new Set(hostNames.map((name) => name![0]))].sort().join('');

  it.each([
    ['the tightest host', [2, 3], 'd'],
    ['the tightest rack', [8, 8], 'b'],
    ['a rack where the sizes fit, not just their sum', [5, 5, 5], 'c'],
    ['the tightest pod', [6, 6, 6, 6, 6], 'ab'],
    ['the fewest pods', Array(8).fill(8), 'abc'],
  ])('selects %s', (_, sizes, expectedRacks) => {
    const items = createItemsOfSizes(sizes, { topologyLevels });
    const runner = createFleet();
    expect(getRacks(searchGang(runner, items).hostNames)).toBe(expectedRacks);
    const { consumers, strategy } = runner.run(planBatch(runner, { items }));
    expect([strategy, getRacks(consumers.map(({ id }) => getHostName(runner, id)))]).toEqual([
      'topology',
      expectedRacks,
    ]);
  });

  it('uses hosts in no domain only as a last resort', () => {
    const runner = createRunner('loose1..2{VCPU:8}; a1..2{VCPU:8} @rack1');
    labelDomains(runner, ['rack1']);
    const placeMembers = (count: number) =>
      searchGang(runner, createItemsOfSizes(Array(count).fill(8), { topologyLevels: ['rack'] })).hostNames;
    expect([getRacks(placeMembers(2)), placeMembers(4).length]).toEqual(['a', 4]);
  });

  it('refuses an unknown level, different lists, and another strategy', () => {
    const runner = createFleet();
    const items = createItemsOfSizes([1], { topologyLevels });
    expect(() => planBatch(runner, { items: createItemsOfSizes([1], { topologyLevels: ['row'] }) })).toThrow(
      'Domain kind "row"',
    );
    expect(() =>
      planBatch(runner, { items: [...items, buildItem('x', 'resources=VCPU:1', { topologyLevels: ['rack'] })] }),
    ).toThrow('the same topologyLevels');
    expect(() => planBatch(runner, { items, strategy: 'optimize' })).toThrow('does not support hints.topologyLevels');
  });
});

interface ModelHost {
  rack: number;
  freeCpus: number;
  gpus: { model: string; free: number }[];
}
interface ModelMember {
  cpus: number;
  gpuAmount: number;
  model: string | undefined;
  group: string | undefined;
}

/** Tries every host and device for every member. */
function fitsByBruteForce(
  hosts: ModelHost[],
  members: ModelMember[],
  placed: [ModelMember, ModelHost][] = [],
): boolean {
  const member = members[placed.length];
  if (!member) return true;
  const peers = placed.filter(([other]) => other.group === member.group).map(([, host]) => host);
  return hosts.some((host) => {
    if (host.freeCpus < member.cpus) return false;
    if (member.group === 'apart' && peers.includes(host)) return false;
    if (member.group === 'rack' && peers.some(({ rack }) => rack !== host.rack)) return false;
    if (member.group === 'two-per-rack' && peers.filter(({ rack }) => rack === host.rack).length >= 2) return false;
    const gpus =
      member.gpuAmount === 0
        ? [{ model: '', free: 0 }]
        : host.gpus.filter(({ model }) => model === (member.model ?? model));
    return gpus.some((gpu) => {
      if (gpu.free < member.gpuAmount) return false;
      host.freeCpus -= member.cpus;
      gpu.free -= member.gpuAmount;
      const fits = fitsByBruteForce(hosts, members, [...placed, [member, host]]);
      host.freeCpus += member.cpus;
      gpu.free += member.gpuAmount;
      return fits;
    });
  });
}

function createRandomFleet(random: SeededRandom, hostCount: number) {
  const hosts: ModelHost[] = [];
  for (const index of range(hostCount)) {
    const gpus = range(random.nextInt(1, 3)).map(() => ({
      model: random.pick(['X', 'Y']),
      free: random.nextInt(3, 4),
    }));
    const host =
      index > 0 && random.nextBoolean(70) ? structuredClone(hosts.at(-1)!) : { freeCpus: random.nextInt(8, 14), gpus };
    hosts.push({ ...host, rack: random.nextInt(0, 1) });
  }
  const notation = hosts.map(({ freeCpus, gpus, rack }, index) => {
    const children = gpus.map(({ model, free }, gpuIndex) => `h${index}g${gpuIndex}{VGPU:${free}} +CUSTOM_${model}`);
    return `h${index}{VCPU:${freeCpus}} @rack${rack} > ${children}`;
  });
  const runner = createRunner(`${notation.join(';')}; traits +CUSTOM_X +CUSTOM_Y`);
  labelDomains(runner, ['rack0', 'rack1']);
  runner.run(setServerGroup({ projectId, name: 'apart', policy: 'ANTI_AFFINITY' }));
  runner.run(setServerGroup({ projectId, name: 'rack', policy: 'AFFINITY', domain: 'rack' }));
  runner.run(
    setServerGroup({ projectId, name: 'two-per-rack', policy: 'ANTI_AFFINITY', domain: 'rack', maxPerDomain: 2 }),
  );
  if (random.nextBoolean(30)) {
    claimOn(runner, 'h0g0', 'VGPU:1');
    hosts[0]!.gpus[0]!.free--;
  }
  return { runner, hosts };
}

/** Members that together take every VCPU and most of the GPUs, so that few packings exist and greedy passes miss them. */
function cutIntoMembers(random: SeededRandom, hosts: ModelHost[]): ModelMember[] {
  return structuredClone(hosts).flatMap(({ freeCpus, gpus }) => {
    const [first, second] = [random.nextInt(2, 4), random.nextInt(2, freeCpus - 5)];
    return [first, second, freeCpus - first - second].map((cpus) => {
      const gpu = random.pick(gpus);
      const gpuAmount = Math.min(gpu.free, random.nextInt(0, 3));
      gpu.free -= gpuAmount;
      const group = random.nextBoolean(20) ? random.pick(['apart', 'rack', 'two-per-rack']) : undefined;
      return { cpus, gpuAmount, model: gpuAmount > 0 && random.nextBoolean(35) ? gpu.model : undefined, group };
    });
  });
}

it('places a gang exactly if brute force does, on random fleets with devices and server groups', () => {
  const outcomeCounts = { placed: 0, impossible: 0, budgetExhausted: 0 };
  for (const seed of range(150)) {
    const random = new SeededRandom(seed);
    const { runner, hosts } = createRandomFleet(random, random.nextInt(2, 3));
    const members = cutIntoMembers(random, hosts);
    if (random.nextBoolean(40))
      members[0] = { ...members[0]!, gpuAmount: random.nextInt(1, 4), model: random.pick(['X', 'Y']) };
    if (random.nextBoolean(40)) members[1] = members.at(-1)!;
    const items = members.map(({ cpus, gpuAmount, model, group }, index) =>
      buildItem(
        `c${index}`,
        `resources=VCPU:${cpus}${gpuAmount ? `,VGPU:${gpuAmount}` : ''}${model ? `&required=CUSTOM_${model}` : ''}`,
        { serverGroup: group },
      ),
    );
    const { outcome } = searchGang(runner, items);
    expect(outcome, `seed ${seed}`).toBe(fitsByBruteForce(hosts, members) ? 'placed' : 'impossible');
    outcomeCounts[outcome]++;
  }
  expect(Math.min(outcomeCounts.placed, outcomeCounts.impossible)).toBeGreaterThan(30);
});
