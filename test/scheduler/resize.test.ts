import { describe, expect, test } from 'vitest';
import { setPolicy } from '../../src/commands/policies.ts';
import { scheduleConsumer } from '../../src/commands/schedule.ts';
import { catchDomainError, DomainError } from '../../src/domain/errors.ts';
import { parseInput } from '../../src/domain/input.ts';
import { requestInput } from '../../src/domain/request-input.ts';
import { formatRequest } from '../../src/domain/stored-request.ts';
import { createRegistry } from '../../src/packing/registry.ts';
import { createRandomFleet, createRandomRequest, SeededRandom } from '../search/random.ts';
import { findChoices, formatChoiceKey, formatMappingsKey } from '../search/reference.ts';
import { buildClaim, buildConsumer, getProviderId, parseAmounts, useBerth } from '../support/berth.ts';

const berth = useBerth();

describe.each(['schedule', 'scheduleBatch'])('a resize by %s', (mutation) => {
  const buildRequest = (gpus: number, more: object[] = []) => ({
    groups: [
      { name: 'cpu', resources: parseAmounts('VCPU:2') },
      { name: 'gpu', count: gpus, resources: parseAmounts('PGPU:1') },
      ...more,
    ],
    sameSubtree: [['cpu', 'gpu', ...more.map(({ name }: any) => name)]],
  });

  async function resizeConsumer(request: object, hints?: object): Promise<string> {
    const getConsumer = async () =>
      (await berth.queryData('{ consumer(id: "job") { generation mappings { allocations { provider { name } } } } }'))
        .consumer;
    const input = { consumer: buildConsumer('job', { generation: (await getConsumer()).generation }), request, hints };
    await berth.mutateOrThrow(mutation, mutation === 'schedule' ? input : { items: [input] });
    const { mappings } = await getConsumer();
    return mappings.flatMap(({ allocations }: any) => allocations.map(({ provider }: any) => provider.name)).join(' ');
  }

  test('keeps the devices that it can', async () => {
    await berth.syncTrees(
      'cn > (n0{VCPU:8} > a0..5{PGPU:1}, nic0{SRIOV_NET_VF:1}), (n1{VCPU:8} > b0..3{PGPU:1}, nic1{SRIOV_NET_VF:1})',
    );
    await berth.mutateOrThrow('claim', { claims: [buildClaim('job', { n1: 'VCPU:2', b2: 'PGPU:1', b3: 'PGPU:1' })] });
    const resizeSorted = async (request: object) => (await resizeConsumer(request)).split(' ').sort().join(' ');
    expect(await resizeSorted(buildRequest(2))).toBe('b2 b3 n1');
    expect(await resizeSorted(buildRequest(3))).toBe('b0 b2 b3 n1');
    expect(await resizeSorted(buildRequest(3, [{ name: 'nic', resources: parseAmounts('SRIOV_NET_VF:1') }]))).toBe(
      'b0 b2 b3 n1 nic1',
    );
    await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('b2'), cordonReason: 'failed' });
    expect(await resizeSorted(buildRequest(2))).toBe('b0 b3 n1');
    expect(await resizeSorted(buildRequest(5))).toBe('a0 a1 a2 a3 a4 n0');
  });

  test('keeps its storage pool on another host', async () => {
    await berth.syncTrees('a{VCPU:4} @A; b{VCPU:4} @A; empty{DISK_GB:1000} @A shares; full{DISK_GB:10} @A shares');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('job', { a: 'VCPU:1', full: 'DISK_GB:10' })] });
    const request = { query: 'resources=VCPU:1,DISK_GB:10' };
    expect((await resizeConsumer(request, { avoidHosts: ['a'] })).split(' ').sort()).toEqual(['b', 'full']);
  });

  test('of 256 devices keeps all but the one that failed', async () => {
    await berth.syncTrees('cn > gpu1..300{PGPU:1}');
    const names = Array.from({ length: 256 }, (_, n) => `gpu${300 - n}`);
    await berth.mutateOrThrow('claim', {
      claims: [buildClaim('job', Object.fromEntries(names.map((name) => [name, 'PGPU:1'])))],
    });
    await berth.mutateOrThrow('updateResourceProvider', { id: getProviderId('gpu100'), cordonReason: 'failed' });
    const after = await resizeConsumer({ groups: [{ name: 'gpu', count: 256, resources: parseAmounts('PGPU:1') }] });
    expect(names.filter((name) => !after.split(' ').includes(name))).toEqual(['gpu100']);
  });
});

describe.each(['schedule', 'scheduleBatch'])('placing a consumer again by %s', (mutation) => {
  const STORED = 'generation request hints host { name } mappings { group allocations { provider { name } } }';
  const getConsumer = async () => (await berth.queryData(`{ consumer(id: "job") { ${STORED} } }`)).consumer;

  /** Returns the consumer's host afterwards, or the error's code. */
  async function placeConsumer(fields: object = {}): Promise<string> {
    const item = { consumer: buildConsumer('job', { generation: (await getConsumer())?.generation }), ...fields };
    const { errors } = await berth.mutate(mutation, mutation === 'schedule' ? item : { items: [item] });
    return errors[0]?.code ?? (await getConsumer()).host.name;
  }

  async function createFleet(notation: string): Promise<void> {
    await berth.syncTrees(notation);
    await berth.mutateOrThrow('setAggregate', { id: getProviderId('east'), zone: 'east' });
  }

  const cordonProvider = (name: string) =>
    berth.mutateOrThrow('updateResourceProvider', { id: getProviderId(name), cordonReason: 'repair' });

  test('keeps its traits, zone and service class, but not the hint host', async () => {
    await createFleet(`a{VCPU:4} @east +CUSTOM_FAST tier=2; b{VCPU:4} @east +CUSTOM_FAST tier=2
      slow{VCPU:64} @east tier=2; remote{VCPU:8} +CUSTOM_FAST tier=2; full{VCPU:64} @east +CUSTOM_FAST`);
    await berth.mutateOrThrow('claim', { claims: [buildClaim('other', { full: 'VCPU:1' })] });
    const filters = [{ name: 'max-consumers', options: { max: 1 } }];
    await berth.mutateOrThrow('setPolicy', { name: 'gold', scope: { serviceClass: 'gold' }, filters });
    const request = { groups: [{ resources: parseAmounts('VCPU:2'), traits: { required: ['CUSTOM_FAST'] } }] };
    const hints = { zone: 'east', serviceClass: 'gold' };
    expect(await placeConsumer({ request, hints: { ...hints, host: 'a' } })).toBe('a');
    await cordonProvider('a');
    expect(await placeConsumer()).toBe('b');
    expect(await getConsumer()).toEqual(expect.objectContaining({ request, hints }));

    expect(await placeConsumer({ hints: { avoidHosts: ['b'] } })).toBe('NO_VALID_HOST');
    expect(await placeConsumer({ request, hints: { avoidHosts: ['b'], zone: null } })).toBe('remote');
    await berth.mutateOrThrow('deleteResourceProvider', { id: getProviderId('b') });
    expect(await placeConsumer()).toBe('remote');
    expect((await getConsumer()).hints).toEqual({ serviceClass: 'gold' });
  });

  test('keeps the hints that name other consumers, while those exist', async () => {
    await createFleet('a{VCPU:4}; b{VCPU:4}; big{VCPU:64}');
    await berth.mutateOrThrow('claim', { claims: [buildClaim('other', { big: 'VCPU:1' })] });
    expect(
      await placeConsumer({ request: { query: 'resources=VCPU:1' }, hints: { differentHostFrom: ['other'] } }),
    ).toBe('a');
    await cordonProvider('a');
    expect(await placeConsumer()).toBe('b');
    await berth.mutateOrThrow('release', { consumerIds: ['other'] });
    await cordonProvider('b');
    expect(await placeConsumer()).toBe('big');
  });

  test('keeps the amounts, groups and zone of an explicit claim', async () => {
    await createFleet(`cn1..2{VCPU:8,DISK_GB:9} @east > gpu0..1{PGPU:1}
      remote{VCPU:64,DISK_GB:99} > gpu0..1{PGPU:1}`);
    const claim = buildClaim('job', { cn1: 'VCPU:2', 'cn1-gpu0': 'PGPU:1', 'cn1-gpu1': 'PGPU:1' });
    const disk = { providerId: getProviderId('cn1'), group: 'disk', resources: parseAmounts('DISK_GB:5') };
    await berth.mutateOrThrow('claim', { claims: [{ ...claim, allocations: [...claim.allocations, disk] }] });
    await cordonProvider('cn1');
    expect(await placeConsumer()).toBe('cn2');
    const { request, hints } = await getConsumer();
    expect([request.groups, hints]).toEqual([
      [
        { resources: parseAmounts('VCPU:2') },
        { name: 'disk', resources: parseAmounts('DISK_GB:5') },
        { name: '_1', count: 2, resources: parseAmounts('PGPU:1') },
      ],
      { zone: 'east' },
    ]);
    await berth.mutateOrThrow('claim', { claims: [buildClaim('job', { remote: 'VCPU:1' }, { generation: 2 })] });
    expect(await getConsumer()).toMatchObject({ request: null, hints: null });
  });

  test('needs a request for a new consumer, within the limit in bytes', async () => {
    await createFleet('a{VCPU:4} serial=x');
    const buildRequest = (count: number) => ({
      query: 'resources=VCPU:1',
      rootCapabilities: [{ key: 'serial', operator: 'ONE_OF', value: ['x', ...Array(count).fill('é'.repeat(2000))] }],
    });
    expect(await placeConsumer()).toBe('INVALID');
    expect(await placeConsumer({ request: buildRequest(9) })).toBe('INVALID');
    expect(await placeConsumer({ request: buildRequest(7) })).toBe('a');
  });
});

test('a stored request parses to the request that it was formatted from', () => {
  const normalizeRequest = (request: object) =>
    JSON.stringify(request, (key, value) => (key === 'anyOf' ? [...new Set(value.map(String))].sort() : value));
  for (let seed = 0; seed < 500; seed++) {
    const random = new SeededRandom(seed);
    const request = parseInput(requestInput, createRandomRequest(random, createRandomFleet(random, 2).providers));
    expect(normalizeRequest(parseInput(requestInput, formatRequest(request))), `seed ${seed}`).toBe(
      normalizeRequest(request),
    );
  }
});

test('a resize keeps a maximal set of providers: no other candidate keeps a strict superset', () => {
  const registry = createRegistry();
  const counts = { same: 0, changed: 0, lostSome: 0 };
  for (let seed = 0; seed < 1000; seed++) {
    const random = new SeededRandom(seed);
    const { runner, providers } = createRandomFleet(random, 10);
    const placeConsumer = (weigher: string, request: object, generation: number | null) => {
      runner.run(setPolicy({ name: 'global', weighers: [{ name: weigher }] }, registry));
      const input = { consumer: { id: 'job', projectId: 'p', userId: 'u', generation }, request };
      const result = catchDomainError(() => runner.run(scheduleConsumer(input)));
      return result instanceof DomainError
        ? undefined
        : result.consumer.allocations.map((item) => ({ ...item, name: item.group }));
    };
    const request = createRandomRequest(random, providers);
    const before = placeConsumer('spread', request, null);
    const isLocal = ({ providerId, resources }: any) =>
      resources.length > 0 && !runner.fleet.trees.get(providerId)!.isSharing;
    // With nothing but shared disks, a consumer has no host to stay on.
    if (!before?.some(isLocal)) continue;
    expect(formatMappingsKey(placeConsumer('stack', request, 1) as any), `seed ${seed}`).toBe(
      formatMappingsKey(before as any),
    );
    counts.same++;

    const changed = structuredClone(request);
    for (const { resources } of changed.groups) for (const item of resources) item.amount = random.nextInt(1, 3);
    const after = placeConsumer('stack', changed, runner.consumers.get('job').generation);
    if (!after) continue;
    const getParts = (key: string) => key.split(' ').map((part) => part.replace(/=.*/, ''));
    const previousParts = getParts(formatMappingsKey(before as any));
    const countOccurrences = (parts: string[], part: string) => parts.filter((item) => item === part).length;
    const countKeptParts = (key: string) =>
      previousParts.map((part) =>
        Math.min(countOccurrences(getParts(key), part), countOccurrences(previousParts, part)),
      );
    const keptCounts = countKeptParts(formatMappingsKey(after as any));
    const candidateKeysByHost = providers
      .filter(({ parent }) => !parent)
      .map((root) => findChoices(root, providers, changed).map((choice) => formatChoiceKey(choice)))
      .filter((keys) => keys.includes(formatMappingsKey(after as any)));
    const keepsMore = (key: string) =>
      countKeptParts(key).every((count, index) => count >= keptCounts[index]!) &&
      countKeptParts(key).join() !== keptCounts.join();
    // A candidate of sharing providers alone may belong to several hosts.
    expect(
      candidateKeysByHost.some((keys) => !keys.some(keepsMore)),
      `seed ${seed}`,
    ).toBe(true);
    counts.changed++;
    if (keptCounts.includes(0)) counts.lostSome++;
  }
  expect(counts.same).toBeGreaterThan(166);
  expect(counts.changed).toBeGreaterThan(100);
  expect(counts.lostSome).toBeGreaterThan(16);
});
