import { expect, it, vi } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { claimAllocations } from '../../src/commands/claim.ts';
import { updateProvider } from '../../src/commands/providers.ts';
import { parseBatch } from '../../src/commands/schedule-batch.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { runToCompletion } from '../../src/lib/time-slicer.ts';
import { Trial } from '../../src/packing/trial.ts';
import { SeededRandom } from '../search/random.ts';
import { getProviderId, parseAmounts } from '../support/fleet.ts';
import {
  buildItem,
  createCountedEffort,
  createItemsOfSizes,
  createRunner,
  getHostName,
  planBatch,
  STRATEGIES,
} from './support.ts';

/** Cuts `hosts` full hosts into three items each, so that the optimum is known and leaves no slack. */
function createTriplets(hosts: number, seed: number) {
  const random = new SeededRandom(seed);
  const items = Array.from({ length: hosts }).flatMap((_, host) => {
    const cuts = ['VCPU', 'MEMORY_MB', 'DISK_GB'].map((name) => {
      const [first, second] = [random.nextInt(20, 45), random.nextInt(20, 35)];
      return [first, second, 100 - first - second].map((amount) => `${name}:${amount}`);
    });
    return [0, 1, 2].map((part) => buildItem(`c${host}-${part}`, `resources=${cuts.map((cut) => cut[part])}`));
  });
  const shuffled = items.map((entry) => ({ entry, key: random.nextInt(0, 1e9) })).sort((a, b) => a.key - b.key);
  return {
    items: shuffled.map(({ entry }) => entry),
    runner: createRunner(`h1..${2 * hosts}{VCPU:100,MEMORY_MB:100,DISK_GB:100}`),
  };
}

it.each([1, 2, 3])('optimize finds a packing without slack that first fit misses (seed %i)', (seed) => {
  const { runner, items } = createTriplets(40, seed);
  expect(runner.preview(planBatch(runner, { items, strategy: 'first-fit' })).hostsUsed).toBeGreaterThan(42);
  const best = runner.preview(planBatch(runner, { items, strategy: 'optimize' }, createCountedEffort(100_000)));
  expect(best).toMatchObject({ hostsUsed: 40, lowerBound: 40 });
});

it('the same seed and effort give the same plan, and another seed another', () => {
  const { runner, items } = createTriplets(20, 0);
  const planWithSeed = (seed: number) =>
    runner.preview(planBatch(runner, { items, strategy: 'optimize' }, createCountedEffort(300, seed)));
  expect(planWithSeed(1)).toEqual(planWithSeed(1));
  expect(planWithSeed(1)).not.toEqual(planWithSeed(2));
});

it('optimize packs the devices of trees, which their totals overestimate', () => {
  const runner = createRunner('h1..6 > gpu0..1{VGPU:10}');
  const items = [6, 6, 6, 6, 6, 4, 4, 4, 4, 4, 4, 3, 3].map((amount, at) =>
    buildItem(`c${at}`, `resources=VGPU:${amount}`),
  );
  const result = runner.run(planBatch(runner, { items, strategy: 'optimize' }, createCountedEffort(5000)));
  expect(result).toMatchObject({ hostsUsed: 3, lowerBound: 3 });
});

it('optimize keeps an affinity group whole, and counts anti-affinity in its bound', () => {
  const runner = createRunner('small1..3{VCPU:4}; large{VCPU:9}');
  runner.run(setServerGroup({ projectId: 'project', name: 'together', policy: 'AFFINITY' }));
  runner.run(setServerGroup({ projectId: 'project', name: 'apart', policy: 'ANTI_AFFINITY' }));
  const apart = ['x', 'y', 'z'].map((id) => buildItem(id, 'resources=VCPU:1', { serverGroup: 'apart' }));
  const items = [
    buildItem('big', 'resources=VCPU:3'),
    ...createItemsOfSizes([2, 3, 3], { serverGroup: 'together' }),
    ...apart,
  ];
  expect(runner.run(planBatch(runner, { items, strategy: 'optimize' }))).toMatchObject({ hostsUsed: 3, lowerBound: 3 });
});

it.each(['optimize', 'spread', 'stack', 'weigh'])('%s puts a group in the zone that can take all of it', (strategy) => {
  const runner = createRunner('a1..9{VCPU:4} @east; b1..12{VCPU:4} @west');
  for (const zone of ['east', 'west']) runner.run(setAggregate({ id: getProviderId(zone), zone }));
  runner.run(setServerGroup({ projectId: 'project', name: 'near', policy: 'AFFINITY', domain: 'zone' }));
  const items = createItemsOfSizes(Array(10).fill(4), { serverGroup: 'near' });
  expect(runner.run(planBatch(runner, { items, strategy })).hostsUsed).toBe(10);
});

it.each(STRATEGIES)('%s follows a chain of sameHostAs that runs against the given order', (strategy) => {
  const runner = createRunner('h1..3{VCPU:100}');
  const items = Array.from({ length: 50 }, (_, at) =>
    buildItem(`c${at}`, 'resources=VCPU:1', at < 49 ? { sameHostAs: [`c${at + 1}`] } : {}),
  );
  expect(runner.run(planBatch(runner, { items, strategy })).hostsUsed).toBe(1);
});

it("optimize leaves capacity on an item's host for the items whose sameHostAs names it", () => {
  const runner = createRunner('small{VCPU:6}; large{VCPU:9}');
  const items = [buildItem('db', 'resources=VCPU:5'), buildItem('cache', 'resources=VCPU:3', { sameHostAs: ['db'] })];
  expect(runner.run(planBatch(runner, { items, strategy: 'optimize' }, createCountedEffort(0))).hostsUsed).toBe(1);
});

it('optimize takes the smallest host that fits', () => {
  const runner = createRunner('large{VCPU:64}; small{VCPU:8}; tiny{VCPU:2}');
  runner.run(planBatch(runner, { items: createItemsOfSizes([3, 4]), strategy: 'optimize' }));
  expect(getHostName(runner, 'c0')).toBe('small');
});

it('a plan is repaired when its host has lost a trait, and refused when nothing is left', () => {
  const runner = createRunner('h1..2{VCPU:4} +CUSTOM_FAST');
  const command = planBatch(runner, {
    items: [buildItem('c', 'resources=VCPU:4&required=CUSTOM_FAST')],
    strategy: 'first-fit',
  });
  runner.run(updateProvider({ id: getProviderId('h1'), traits: [] }));
  expect(runner.preview(command).consumers[0]!.anchorIds).toEqual([getProviderId('h2')]);

  const allocations = [{ providerId: getProviderId('h2'), resources: parseAmounts('VCPU:1') }];
  runner.run(claimAllocations({ claims: [{ consumer: buildItem('competitor', '').consumer, allocations }] }));
  expect(() => runner.run(command)).toThrow('1 of 1 items cannot be placed');
});

it.each(['first-fit', 'next-fit', 'spread', 'stack'])(
  '%s searches each mismatching host once, not once per item',
  (strategy) => {
    const runner = createRunner('slow1..200{MEMORY_MB:4000}; fast1..200{MEMORY_MB:4000} +CUSTOM_FAST');
    const items = Array.from({ length: 400 }, (_, index) =>
      buildItem(`c${index}`, `resources=MEMORY_MB:${1000 + index}&required=CUSTOM_FAST`),
    );
    using fits = vi.spyOn(Trial.prototype, 'fits');
    expect(runner.run(planBatch(runner, { items, strategy })).consumers).toHaveLength(400);
    expect(fits.mock.calls.length).toBeLessThan(200 + 4 * items.length);
  },
);

it('the host tree finds the same host as a scan of the capacity table', () => {
  for (let seed = 0; seed < 40; seed++) {
    const random = new SeededRandom(seed);
    // Powers of two make the fullness exact, and so the ties too.
    const hostNotations = Array.from(
      { length: random.nextInt(1, 20) },
      (_, index) => `h${index}{VCPU:${random.pick([8, 16])},DISK_GB:${random.pick([8, 32])}}`,
    );
    const runner = createRunner(hostNotations.join(';'));
    const items = Array.from({ length: 30 }, (_, index) =>
      buildItem(`c${index}`, `resources=VCPU:${random.nextInt(1, 6)},DISK_GB:${random.nextInt(1, 6)}`),
    );
    const trial = new Trial(
      runner.beginTransaction(),
      runToCompletion(parseBatch({ items })).items,
      runner.services.scheduler,
    );
    const excludedHosts = random.pickSubset(trial.hosts, 25);
    const excludedNodes = new Set<number>();
    for (const host of excludedHosts) trial.room.tree.exclude(excludedNodes, host);
    for (const next of trial.items) {
      const [direction, minPosition] = [random.pick([1, 0, -1] as const), random.nextInt(0, 3)];
      const [expected] = trial.hosts
        .filter((host) => host.position >= minPosition && !excludedHosts.includes(host) && trial.fits(next, host))
        .sort((a, b) => direction * (trial.room.fullness(b, next) - trial.room.fullness(a, next)));
      const query = { sizes: next.sizes, direction, minPosition, exclusions: [excludedNodes], accepts: () => true };
      expect(trial.room.tree.findBest(query)?.position, `seed ${seed}`).toBe(expected?.position);
      if (expected) trial.place(next, expected);
    }
  }
});
