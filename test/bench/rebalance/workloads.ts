import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { range, sum } from '../../../src/lib/numbers.ts';
import { SeededRandom } from '../../search/random.ts';
import { getProviderId } from '../../support/fleet.ts';
import { SHARED } from '../../support/processes.ts';
import { type Amounts, buildProvider, type Tree, toResourceAmounts } from '../fleets.ts';

export interface Workload {
  trees: Tree[];
  /** `request` is stored on a consumer whose allocations do not imply all its constraints. */
  consumers: { allocations: object[]; request?: object; movable?: boolean }[];
  objective: object;
}

const readLines = (path: string) => readFileSync(join(SHARED, path), 'utf8').trim().split('\n');

export function createAllocation(providerName: string, amounts: Amounts, group = '') {
  const resources = toResourceAmounts(amounts).filter(({ amount }) => amount > 0);
  return { group, providerId: getProviderId(providerName), resources };
}

/** ByteDance's VMs. One that spans both NUMA nodes must do so at its destination too. */
export function readNumaWorkload(): Workload {
  const rows = readLines('operations/bytedance-vms.csv')
    .slice(1)
    .map((line) => line.split(','));
  const trees = [...new Set(rows.map(([host]) => `host${host}`))].map((name) => {
    const children = range(2).map((node) => buildProvider(`${name}-numa${node}`, { VCPU: 44, MEMORY_MB: 184_388 }));
    return buildProvider(name, {}, { children });
  });
  const consumers = rows.map(([host, numa, vcpus, memory, movable]) => {
    const amounts = { VCPU: Number(vcpus), MEMORY_MB: Number(memory) };
    const nodes = numa === 'both' ? [0, 1] : [numa];
    const groups = [{ name: 'numa', count: 2, resources: toResourceAmounts(amounts) }];
    return {
      allocations: nodes.map((node) => createAllocation(`host${host}-numa${node}`, amounts, 'numa')),
      request: numa === 'both' ? { groups, groupPolicy: 'ISOLATE' } : undefined,
      movable: movable === '1',
    };
  });
  const groups = [{ name: 'numa', resources: toResourceAmounts({ VCPU: 16, MEMORY_MB: 32_768 }) }];
  return { trees, consumers, objective: { defragmentFor: { groups } } };
}

/** The vector bin packing instances, placed by next fit on exactly as many hosts as that needs. */
export function readPackingWorkloads(): (Workload & { family: string; optimum: number })[] {
  const toAmounts = (vector: number[]) =>
    Object.fromEntries(vector.map((amount, index) => [`CUSTOM_D${index}`, amount]));
  return readLines('packing/instances.jsonl').map((line) => {
    const { family, capacity, items, optimum } = JSON.parse(line);
    const trees: Tree[] = [];
    let free: number[] = capacity.map(() => -1);
    const consumers = items
      .flatMap(({ size, count }: any) => Array(count).fill(size))
      .map((size: number[]) => {
        if (size.some((amount, index) => amount > free[index]!)) {
          trees.push(buildProvider(`host${trees.length}`, toAmounts(capacity)));
          free = capacity;
        }
        free = free.map((amount, index) => amount - size[index]!);
        return { allocations: [createAllocation(trees.at(-1)!.name, toAmounts(size))] };
      });
    return { family, optimum, trees, consumers, objective: { consolidate: true } };
  });
}

/**
 * Flat hosts of three sizes, each filled with VMs of random shapes up to a random level between `minLevel` and 100%.
 * `lowerBound` is the lowest utilisation at which the hosts hold the total of each class, in whole VCPUs and units of 2 GiB.
 */
export function createSkewedWorkload(
  hostCount: number,
  seed: number,
  minLevel = 0.1,
): Workload & { lowerBound: number } {
  const random = new SeededRandom(seed);
  const classes = ['VCPU', 'MEMORY_MB'];
  const consumers: Workload['consumers'] = [];
  const hosts = range(hostCount).map((index) => {
    const cpuCount = random.pick([48, 64, 96]);
    const capacity: Amounts = { VCPU: cpuCount, MEMORY_MB: 4096 * cpuCount };
    const used: Amounts = { VCPU: 0, MEMORY_MB: 0 };
    const level = random.nextInt(100 * minLevel, 100) / 100;
    for (;;) {
      const vcpus = random.pick([1, 2, 2, 4, 4, 8, 16]);
      const amounts: Amounts = { VCPU: vcpus, MEMORY_MB: vcpus * random.pick([2048, 2048, 4096, 8192]) };
      if (classes.some((name) => used[name]! + amounts[name]! > level * capacity[name]!)) break;
      for (const name of classes) used[name]! += amounts[name]!;
      consumers.push({ allocations: [createAllocation(`host${index}`, amounts)] });
    }
    return { capacity, used };
  });
  const computeLowerBound = (name: string, unit: number): number => {
    const total = sum(hosts.map(({ used }) => used[name]!));
    const limits = [...new Set(hosts.map(({ capacity }) => capacity[name]! / unit))].flatMap((unitCount) =>
      range(unitCount + 1).map((count) => count / unitCount),
    );
    const holdsTotal = (limit: number) =>
      sum(hosts.map(({ capacity }) => unit * Math.floor((limit * capacity[name]!) / unit + 1e-9))) >= total;
    return Math.min(...limits.filter(holdsTotal));
  };
  const trees = hosts.map(({ capacity }, index) => buildProvider(`host${index}`, capacity));
  return {
    trees,
    consumers,
    objective: { balanceClasses: classes },
    lowerBound: Math.max(computeLowerBound('VCPU', 1), computeLowerBound('MEMORY_MB', 2048)),
  };
}
