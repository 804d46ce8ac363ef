import { randomUUID } from 'node:crypto';
import { getProviderId } from '../../support/fleet.ts';
import { type Amounts, buildProvider, type Fleet, flattenTrees, generateArray, type Tree } from '../fleets.ts';

export const POOL_AGGREGATE = getProviderId('pooled');
export const getRackId = (host: number) => getProviderId(`rack${host % 1000}`);

function buildSwitchChain(name: string, depth: number): Tree {
  if (depth === 0) return buildProvider(`${name}-nic`, { SRIOV_NET_VF: 8 });
  return buildProvider(`${name}-switch${depth}`, {}, { children: [buildSwitchChain(name, depth - 1)] });
}

/** Of every 20 hosts, 9 are small, 8 large, 2 have NUMA nodes and GPUs, and one is a tree 12 deep. */
function buildHost(n: number): Tree {
  const name = `host${n}`;
  const isPooled = n % 2 === 0;
  const common = {
    aggregates: [getRackId(n), ...(isPooled ? [POOL_AGGREGATE] : [])],
    traits: [
      'HW_CPU_X86_SSE42',
      ...(n % 3 === 0 ? ['HW_CPU_X86_AVX2'] : []),
      ...(n % 997 === 3 ? ['CUSTOM_RARE'] : []),
    ],
    capabilities: [{ key: 'generation', value: n % 7 }],
  };
  const disk: Amounts = isPooled ? {} : { DISK_GB: 4000 };
  const getComputeTotals = (cores: number) => ({ VCPU: cores, MEMORY_MB: cores * 4000 });
  if (n % 20 < 17) return buildProvider(name, { ...getComputeTotals(n % 20 < 9 ? 40 : 160), ...disk }, common);
  if (n % 20 === 17)
    return buildProvider(
      name,
      { ...getComputeTotals(80), ...disk },
      { ...common, children: [buildSwitchChain(name, 10)] },
    );
  const children = generateArray(2, (numa) => {
    const gpus = generateArray(4, (gpu) => buildProvider(`${name}-gpu${numa}${gpu}`, { PGPU: 1 }));
    return buildProvider(`${name}-numa${numa}`, getComputeTotals(80), { children: gpus });
  });
  return buildProvider(name, disk, { ...common, children });
}

/** Mixed hardware that is 95% full, with a rare trait, a thousand aggregates and a pool that half the hosts share. */
export function buildHeterogeneousFleet(hosts: number): Fleet {
  const sharing = { traits: ['MISC_SHARES_VIA_AGGREGATE'], aggregates: [POOL_AGGREGATE] };
  const trees = [...generateArray(hosts, buildHost), buildProvider('pool', { DISK_GB: 1e9 }, sharing)];
  const consumers = flattenTrees(trees).flatMap(({ id, inventories }) => {
    const cores = inventories.find(({ resourceClass }) => resourceClass === 'VCPU')?.total ?? 0;
    const amounts = { VCPU: (cores * 0.95) / 2, MEMORY_MB: cores * 1900 };
    return generateArray(cores > 0 ? 2 : 0, () => ({ id: randomUUID(), providerId: id, amounts }));
  });
  return { trees, consumers };
}
