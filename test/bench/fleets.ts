import { randomUUID } from 'node:crypto';
import { getProviderId } from '../support/fleet.ts';

export type Amounts = Record<string, number>;

export interface Tree {
  id: string;
  name: string;
  inventories: { resourceClass: string; total: number }[];
  traits: string[];
  aggregates: string[];
  capabilities?: { key: string; value: unknown }[];
  children: Tree[];
}

/** A consumer with allocations on one provider. */
export interface ConsumerAllocation {
  id: string;
  providerId: string;
  amounts: Amounts;
}

export interface Fleet {
  trees: Tree[];
  consumers: ConsumerAllocation[];
}

export const AGGREGATE = getProviderId('aggregate');
export const SMALL_VM = { VCPU: 1, MEMORY_MB: 256, DISK_GB: 10 };
const HOST = { VCPU: 256, MEMORY_MB: 1_048_576, DISK_GB: 20_000 };

export const generateArray = <T>(length: number, createItem: (index: number) => T): T[] =>
  Array.from({ length }, (_, index) => createItem(index));

export function toResourceAmounts(amounts: Amounts) {
  return Object.entries(amounts).map(([resourceClass, amount]) => ({ resourceClass, amount }));
}

export function buildProvider(name: string, totals: Amounts, overrides: Partial<Tree> = {}): Tree {
  const inventories = Object.entries(totals).map(([resourceClass, total]) => ({ resourceClass, total }));
  return { id: getProviderId(name), name, inventories, traits: [], aggregates: [], children: [], ...overrides };
}

export function flattenTrees(trees: Tree[]): Tree[] {
  return trees.flatMap((tree) => [tree, ...flattenTrees(tree.children)]);
}

export function buildFlatFleet(hostCount: number, consumerCount = 0, totals: Amounts = HOST): Fleet {
  const trees = generateArray(hostCount, (index) =>
    buildProvider(`host${index}`, totals, { traits: ['HW_CPU_X86_AVX2'], aggregates: [AGGREGATE] }),
  );
  const consumers = generateArray(consumerCount, (index) => ({
    id: randomUUID(),
    providerId: trees[index % hostCount]!.id,
    amounts: SMALL_VM,
  }));
  return { trees, consumers };
}

/** Trees of 7. Only the NUMA node with two FPGAs has the trait that the request asks for. */
export function buildNestedFleet(hostCount: number): Fleet {
  const trees = generateArray(hostCount, (index) => {
    const buildDevice = (name: string, resourceClass: string) =>
      buildProvider(`host${index}-${name}`, { [resourceClass]: 4 });
    const buildNumaNode = (name: string, overrides: Partial<Tree>) =>
      buildProvider(`host${index}-${name}`, { VCPU: 128, MEMORY_MB: 524_288 }, overrides);
    const children = [
      buildNumaNode('numa0', { children: [buildDevice('fpga0', 'FPGA'), buildDevice('gpu', 'PGPU')] }),
      buildNumaNode('numa1', {
        traits: ['HW_CPU_X86_AVX2'],
        children: [buildDevice('fpga1', 'FPGA'), buildDevice('fpga2', 'FPGA')],
      }),
    ];
    return buildProvider(`host${index}`, { DISK_GB: 20_000 }, { children });
  });
  return { trees, consumers: [] };
}

export function buildWideFleet(hostCount: number): Fleet {
  const buildGpus = (index: number) => generateArray(8, (gpu) => buildProvider(`host${index}-gpu${gpu}`, { PGPU: 1 }));
  return {
    trees: generateArray(hostCount, (index) => buildProvider(`host${index}`, HOST, { children: buildGpus(index) })),
    consumers: [],
  };
}
