import { describe, expect, it } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { claimAllocations } from '../../src/commands/claim.ts';
import { setPolicy } from '../../src/commands/policies.ts';
import { parseBatch } from '../../src/commands/schedule-batch.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { sumByProviderId } from '../../src/domain/consumer.ts';
import { range } from '../../src/lib/numbers.ts';
import { runToCompletion } from '../../src/lib/time-slicer.ts';
import { findCandidates } from '../../src/search/candidates.ts';
import { createRandomFleet, createRandomRequest, SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import {
  buildItem,
  createCountedEffort,
  createRunner,
  getHostName,
  planBatch,
  registry,
  STRATEGIES,
} from './support.ts';

function formatAllocations(allocations: readonly any[]): string {
  return sumByProviderId(allocations)
    .flatMap(({ providerId, resources }) =>
      resources.map((entry) => `${providerId} ${entry.resourceClass} ${entry.amount}`),
    )
    .sort()
    .join();
}

describe.each(STRATEGIES)('%s', (strategy) => {
  it('gives each item a candidate of its request, all claimable together, and leaves out nothing that fits', () => {
    let placed = 0;
    for (const seed of range(75)) {
      const random = new SeededRandom(seed);
      const { runner, providers } = createRandomFleet(random, 12);
      const items = range(random.nextInt(1, 8)).map((index) => ({
        ...buildItem(`c${index}`, ''),
        request: createRandomRequest(random, providers),
      }));
      const requests = new Map(
        runToCompletion(parseBatch({ items })).items.map(({ consumer, request }) => [consumer.id, request]),
      );
      const findCandidateKeys = (id: string) =>
        findCandidates(runner.fleet, requests.get(id)!, { limit: 10_000 }).candidates.map((entry) =>
          formatAllocations(entry.allocations),
        );

      const result = runner.preview(
        planBatch(runner, { items, strategy, atomic: false }, createCountedEffort(60, seed)),
      );

      for (const { id, allocations } of result.consumers) {
        expect(findCandidateKeys(id), `seed ${seed}`).toContain(formatAllocations(allocations));
      }
      const claims = result.consumers.map(({ id, allocations }) => ({
        consumer: buildItem(id, '').consumer,
        allocations,
      }));
      runner.run(claimAllocations({ claims }));
      expect(result.consumers.length + result.unplaced.length).toBe(items.length);
      expect(result.lowerBound, `seed ${seed}`).toBeLessThanOrEqual(result.hostsUsed);
      for (const { consumerId } of result.unplaced) expect(findCandidateKeys(consumerId), `seed ${seed}`).toEqual([]);
      placed += claims.length;
    }
    expect(placed).toBeGreaterThan(50);
  });

  it('keeps capacity, quotas, server groups, filters and hints, also when the fleet changes before the commit', () => {
    let placed = 0;
    for (const seed of range(50)) {
      const random = new SeededRandom(seed);
      const capacities = new Map(range(6).map((index) => [`h${index}`, random.nextInt(4, 16)]));
      const getRack = (host: string) => `r${Number(host.slice(1)) % 3}`;
      const runner = createRunner(
        [...capacities].map(([name, cpus]) => `${name}{VCPU:${cpus}} @${getRack(name)}`).join(';'),
      );
      for (const rack of ['r0', 'r1', 'r2']) {
        runner.run(setAggregate({ id: getProviderId(rack), zone: rack, metadata: [{ key: 'rack', value: rack }] }));
      }
      const projectId = 'project';
      runner.run(setServerGroup({ projectId, name: 'apart', policy: 'ANTI_AFFINITY' }));
      runner.run(
        setServerGroup({ projectId, name: 'racks', policy: 'ANTI_AFFINITY', domain: 'rack', maxPerDomain: 2 }),
      );
      runner.run(setServerGroup({ projectId, name: 'together', policy: 'AFFINITY' }));
      const [maxPerHost, quota] = [random.nextInt(2, 9), random.nextInt(20, 80)];
      runner.run(
        setPolicy({ name: 'cap', filters: [{ name: 'max-consumers', options: { max: maxPerHost } }] }, registry),
      );
      const maximum = { consumers: null, resources: [{ resourceClass: 'VCPU', amount: quota }] };
      runner.beginTransaction().put('quota', { projectId, maximum });

      const count = random.nextInt(5, 24);
      const pickHost = () => random.pick([...capacities.keys()]);
      const hintsByItem = range(count).map((index): any => {
        const other = `c${(index + random.nextInt(1, count - 1)) % count}`;
        return random.pick([
          ...[{}, {}, { host: pickHost() }, { avoidHosts: [pickHost()] }, { zone: getRack(pickHost()) }],
          ...[{ sameHostAs: [other] }, { differentHostFrom: [other] }],
          ...['apart', 'racks', 'together'].map((serverGroup) => ({ serverGroup })),
        ]);
      });
      const items = hintsByItem.map((hints, index) =>
        buildItem(`c${index}`, `resources=VCPU:${random.nextInt(1, 4)}`, hints),
      );
      const command = planBatch(runner, { items, strategy, atomic: false }, createCountedEffort(200, seed));
      if (random.nextBoolean(50)) {
        const allocations = [
          { providerId: getProviderId(pickHost()), resources: [{ resourceClass: 'VCPU', amount: 4 }] },
        ];
        runner.run(
          claimAllocations({
            claims: [{ consumer: buildItem('competitor', '').consumer, allocations, serverGroup: 'apart' }],
          }),
        );
      }
      const result = runner.run(command);

      const all = [...runner.consumers.values()];
      const sumCpus = (some: any[]) => some.reduce((sum, entry) => sum + entry.allocations[0].resources[0].amount, 0);
      const getMemberHosts = (group: string) =>
        all.filter((entry) => entry.serverGroup === group).map(({ id }) => getHostName(runner, id)!);
      const violations: string[] = [];
      const checkRule = (rule: string, holds: boolean) => holds || violations.push(rule);
      for (const [host, capacity] of capacities) {
        const here = all.filter(({ id }) => getHostName(runner, id) === host);
        checkRule('capacity', sumCpus(here) <= capacity);
        checkRule('filter', here.length <= maxPerHost);
        checkRule('racks', getMemberHosts('racks').filter((other) => getRack(other) === getRack(host)).length <= 2);
      }
      checkRule('quota', sumCpus(all) <= quota);
      checkRule('apart', new Set(getMemberHosts('apart')).size === getMemberHosts('apart').length);
      checkRule('together', new Set(getMemberHosts('together')).size <= 1);
      for (const [index, hints] of hintsByItem.entries()) {
        const host = getHostName(runner, `c${index}`);
        if (!host) continue;
        checkRule('host', host === (hints.host ?? host) && host !== hints.avoidHosts?.[0]);
        checkRule('zone', getRack(host) === (hints.zone ?? getRack(host)));
        checkRule('sameHostAs', !hints.sameHostAs || getHostName(runner, hints.sameHostAs[0]) === host);
        checkRule('differentHostFrom', getHostName(runner, hints.differentHostFrom?.[0]) !== host);
        checkRule('serverGroup', runner.consumers.get(`c${index}`).serverGroup === (hints.serverGroup ?? null));
      }
      expect(violations, `seed ${seed}`).toEqual([]);
      expect(result.consumers.length + result.unplaced.length).toBe(count);
      placed += result.consumers.length;
    }
    expect(placed).toBeGreaterThan(250);
  });
});

/** The most items that can be placed, and the fewest hosts for that number, by trying every assignment. */
function findOptimumByBruteForce(
  freeCapacities: number[][],
  sizes: number[][],
  allows: (item: number, host: number) => boolean,
): [number, number] {
  let best: [number, number] = [0, 0];
  const hosts: number[] = [];
  const extendAssignment = (next: number) => {
    if (next === sizes.length) {
      const found: [number, number] = [hosts.length, new Set(hosts).size];
      if (found[0] > best[0] || (found[0] === best[0] && found[1] < best[1])) best = found;
      return;
    }
    const size = sizes[next]!;
    for (const [host, capacity] of freeCapacities.entries()) {
      if (!allows(next, host) || size.some((amount, d) => amount > capacity[d]!)) continue;
      freeCapacities[host] = capacity.map((amount, d) => amount - size[d]!);
      hosts.push(host);
      extendAssignment(next + 1);
      hosts.pop();
      freeCapacities[host] = capacity;
    }
    extendAssignment(next + 1);
  };
  extendAssignment(0);
  return best;
}

it('optimize places as many, on as few hosts, as an exhaustive search of a small mixed fleet', () => {
  for (const seed of range(80)) {
    const random = new SeededRandom(seed);
    const freeCapacities = range(random.nextInt(2, 4)).map(() => [random.nextInt(6, 16), random.nextInt(6, 16)]);
    const sizes = range(random.nextInt(4, 8)).map(() => [random.nextInt(1, 8), random.nextInt(1, 8)]);
    const [isFast, needsFast] = [
      freeCapacities.map(() => random.nextBoolean(50)),
      sizes.map(() => random.nextBoolean(25)),
    ];
    const runner = createRunner(
      freeCapacities
        .map(([cpus, disk], at) => `h${at}{VCPU:${cpus},DISK_GB:${disk}} ${isFast[at] ? '+HW_CPU_X86_AVX' : ''}`)
        .join(';'),
    );
    const items = sizes.map(([cpus, disk], at) =>
      buildItem(`c${at}`, `resources=VCPU:${cpus},DISK_GB:${disk}${needsFast[at] ? '&required=HW_CPU_X86_AVX' : ''}`),
    );

    const result = runner.run(
      planBatch(runner, { items, strategy: 'optimize', atomic: false }, createCountedEffort(3000)),
    );

    expect([result.consumers.length, result.hostsUsed], `seed ${seed}`).toEqual(
      findOptimumByBruteForce(freeCapacities, sizes, (at, host) => isFast[host]! || !needsFast[at]),
    );
  }
});
