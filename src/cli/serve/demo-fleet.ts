import { setAggregate } from '../../commands/aggregates.ts';
import { type ProviderTreeInput, syncProviderTrees } from '../../commands/sync-provider-trees.ts';
import type { Capability, CapabilityValue } from '../../domain/capability.ts';
import { SYSTEM_ACTOR } from '../../domain/identity.ts';
import { SHARING_TRAIT } from '../../domain/names.ts';
import type { Store } from '../../store/store.ts';

// Each zone has two racks. Aggregates and roots have fixed ids, so that examples can name them.

const ZONES = ['east', 'west', 'north'] as const;

/** Zones are a000-...1 to 3, racks b000-...1 to 6, and so on for c (compute), d (GPU), e (metal) and f (storage). */
export function getFixedId(kind: string, number: number): string {
  return `00000000-0000-4000-${kind}000-${String(number).padStart(12, '0')}`;
}

function getZoneNumber(rack: number): number {
  return Math.ceil(rack / 2);
}

function getRackAggregateIds(rack: number): string[] {
  return [getFixedId('a', getZoneNumber(rack)), getFixedId('b', rack)];
}

function buildInventories(totals: Record<string, number>): { resourceClass: string; total: number }[] {
  return Object.entries(totals).map(([resourceClass, total]) => ({ resourceClass, total }));
}

function buildCapabilities(values: Record<string, CapabilityValue>): Capability[] {
  return Object.entries(values).map(([key, value]) => ({ key, value }));
}

function buildNumaNodes(
  host: string,
  cores: number,
  buildDevices: (node: number) => ProviderTreeInput[],
): ProviderTreeInput[] {
  return [0, 1].map((node) => ({
    name: `${host}-numa${node}`,
    traits: ['HW_NUMA_ROOT'],
    inventories: buildInventories({ VCPU: cores, MEMORY_MB: cores * 4096 }),
    children: [
      {
        name: `${host}-nic${node}`,
        traits: [node === 0 ? 'CUSTOM_PHYSNET_PUBLIC' : 'CUSTOM_PHYSNET_PRIVATE'],
        inventories: buildInventories({ SRIOV_NET_VF: 8, NET_BW_EGR_KILOBIT_PER_SEC: 25_000_000 }),
      },
      ...buildDevices(node),
    ],
  }));
}

function buildComputeHost(number: number, rack: number): ProviderTreeInput {
  const name = `compute-${number}`;
  const isNew = number % 2 === 0;
  return {
    id: getFixedId('c', number),
    name,
    aggregates: getRackAggregateIds(rack),
    traits: isNew ? ['HW_CPU_X86_AVX2', 'STORAGE_DISK_SSD'] : ['STORAGE_DISK_HDD'],
    capabilities: buildCapabilities({ cpu_generation: isNew ? 5 : 3, cpu_features: isNew ? ['aes', 'avx2'] : ['aes'] }),
    inventories: buildInventories({ DISK_GB: 1000 }),
    children: buildNumaNodes(name, 32, () => []),
  };
}

interface GpuModel {
  readonly name: string;
  readonly memoryGb: number;
  readonly countPerNode: number;
}

const L4: GpuModel = { name: 'L4', memoryGb: 24, countPerNode: 2 };
const H100: GpuModel = { name: 'H100', memoryGb: 80, countPerNode: 4 };
const A100: GpuModel = { name: 'A100', memoryGb: 40, countPerNode: 4 };

function buildGpuHost(number: number, rack: number, model: GpuModel): ProviderTreeInput {
  const name = `gpu-${number}`;
  const buildGpu = (index: number): ProviderTreeInput => ({
    name: `${name}-gpu${index}`,
    traits: [`CUSTOM_GPU_${model.name}`],
    capabilities: buildCapabilities({ gpu_model: model.name, gpu_memory_gb: model.memoryGb }),
    inventories: buildInventories({ PGPU: 1 }),
  });
  return {
    id: getFixedId('d', number),
    name,
    aggregates: getRackAggregateIds(rack),
    traits: ['HW_CPU_X86_AVX2', 'STORAGE_DISK_SSD'],
    capabilities: buildCapabilities({ cpu_generation: 5, cpu_features: ['aes', 'avx2'] }),
    inventories: buildInventories({ DISK_GB: 4000 }),
    children: buildNumaNodes(name, 48, (node) =>
      Array.from({ length: model.countPerNode }, (_, index) => buildGpu(node * model.countPerNode + index)),
    ),
  };
}

function buildBareMetalHost(rack: number): ProviderTreeInput {
  return {
    id: getFixedId('e', rack),
    name: `metal-${rack}`,
    aggregates: getRackAggregateIds(rack),
    capabilities: buildCapabilities({ GPU_Count: rack === 1 ? 0 : 2 ** (rack - 1), SSD_GB: 480 * rack }),
    inventories: buildInventories({ CUSTOM_BAREMETAL: 1 }),
  };
}

function buildStoragePool(zone: string, index: number): ProviderTreeInput {
  return {
    id: getFixedId('f', index + 1),
    name: `storage-${zone}`,
    aggregates: [getFixedId('a', index + 1)],
    traits: [SHARING_TRAIT],
    inventories: buildInventories({ DISK_GB: 100_000 }),
  };
}

async function loadRacks(store: Store, racks: readonly number[], trees: ProviderTreeInput[]): Promise<void> {
  const aggregates = [
    ...Array.from(new Set(racks.map(getZoneNumber)), (number) => {
      const zone = ZONES[number - 1];
      return { id: getFixedId('a', number), name: zone, zone };
    }),
    ...racks.map((rack) => ({
      id: getFixedId('b', rack),
      name: `rack-${rack}`,
      metadata: [{ key: 'rack', value: String(rack) }],
    })),
  ];
  await store.execute(syncProviderTrees({ trees }), { actor: SYSTEM_ACTOR });
  await Promise.all(aggregates.map((aggregate) => store.execute(setAggregate(aggregate), { actor: SYSTEM_ACTOR })));
}

/**
 * Loads the zones east and west, whose providers the examples name. Each of their racks has two compute hosts, a GPU
 * host and a bare-metal machine, and each zone has a storage pool.
 */
export function loadDemoFleet(store: Store): Promise<void> {
  const racks = [1, 2, 3, 4];
  return loadRacks(store, racks, [
    ...racks.flatMap((rack) => [buildComputeHost(2 * rack - 1, rack), buildComputeHost(2 * rack, rack)]),
    ...racks.map((rack) => buildGpuHost(rack, rack, rack % 2 === 0 ? H100 : L4)),
    ...racks.map(buildBareMetalHost),
    ...ZONES.slice(0, 2).map(buildStoragePool),
  ]);
}

/** Loads the zone north. Each of its racks has two compute hosts, and two hosts of the A100s that the demo's queues share. */
export function loadNorthZone(store: Store): Promise<void> {
  const racks = [5, 6];
  return loadRacks(store, racks, [
    ...racks.flatMap((rack) => [buildComputeHost(2 * rack - 1, rack), buildComputeHost(2 * rack, rack)]),
    ...racks.flatMap((rack) => [buildGpuHost(2 * rack - 5, rack, A100), buildGpuHost(2 * rack - 4, rack, A100)]),
  ]);
}
