import { range, sum } from '../../../src/lib/numbers.ts';
import { SeededRandom } from '../../search/random.ts';
import { readClusterPods, readClusterTrees } from '../cluster.ts';
import { toResourceAmounts } from '../fleets.ts';
import { createAllocation, type Workload } from './workloads.ts';

// Alibaba's GPU cluster as plain data, so that the baselines and the bound share no code with the planner.

export const GPU_MILLI = 1000;
export const GPUS_PER_WHOLE_HOST = 8;
const REJECTIONS_PER_ROUND = 100;
const CHURN_ROUNDS = 5;

export interface Pod {
  cpu: number;
  memory: number;
  gpuCount: number;
  milliPerGpu: number;
  gpuIndexes: number[];
}

/** `cpu`, `memory` and `gpus` are free amounts. */
export interface GpuNode {
  name: string;
  cpu: number;
  memory: number;
  gpus: number[];
  pods: Pod[];
}

const getAmount = (rows: any[], name: string, field: string) =>
  rows.find((row) => row.resourceClass === name)?.[field] ?? 0;
const isLarge = ({ gpus }: GpuNode) => gpus.length === GPUS_PER_WHOLE_HOST;
export const isWhole = (node: GpuNode) => isLarge(node) && node.gpus.every((free) => free === GPU_MILLI);
const getGpuPods = ({ pods }: GpuNode) => pods.filter(({ gpuCount }) => gpuCount > 0);

/** The fullest GPUs of `node` that hold `pod`, or undefined if it does not fit. */
function selectGpus(node: GpuNode, pod: Pod): number[] | undefined {
  if (pod.cpu > node.cpu || pod.memory > node.memory) return undefined;
  const indexes = range(node.gpus.length).filter((index) => node.gpus[index]! >= pod.milliPerGpu);
  return indexes.length < pod.gpuCount
    ? undefined
    : indexes.sort((a, b) => node.gpus[a]! - node.gpus[b]!).slice(0, pod.gpuCount);
}

/** `sign` is -1 to remove the pod. */
export function addPod(node: GpuNode, pod: Pod, sign: number): void {
  node.cpu -= sign * pod.cpu;
  node.memory -= sign * pod.memory;
  for (const index of pod.gpuIndexes) node.gpus[index]! -= sign * pod.milliPerGpu;
  node.pods = sign > 0 ? [...node.pods, pod] : node.pods.filter((other) => other !== pod);
}

/** Pods drawn from the trace arrive on random nodes until the fleet is full, and then some depart at random. */
export function simulateChurn(departingFraction: number, seed: number): GpuNode[] {
  const random = new SeededRandom(seed);
  const nodes = readClusterTrees().map(({ name, inventories, children }): GpuNode => {
    const [cpu, memory] = ['CUSTOM_CPU_MILLI', 'MEMORY_MB'].map((resourceClass) =>
      getAmount(inventories, resourceClass, 'total'),
    );
    return { name, cpu, memory, gpus: children.map(() => GPU_MILLI), pods: [] };
  });
  const trace = readClusterPods().map(({ gpuMilli, request: { groups } }): Pod => {
    const [cpu, memory] = ['CUSTOM_CPU_MILLI', 'MEMORY_MB'].map((name) =>
      getAmount(groups[0]!.resources, name, 'amount'),
    );
    const gpuCount = groups[1]?.count ?? 0;
    return { cpu, memory, gpuCount, milliPerGpu: gpuMilli / (gpuCount || 1), gpuIndexes: [] };
  });
  const running: { node: GpuNode; pod: Pod }[] = [];
  for (let round = 0; round < CHURN_ROUNDS; round++) {
    for (let rejectionCount = 0; rejectionCount < REJECTIONS_PER_ROUND;) {
      const template = random.pick(trace);
      const start = random.nextInt(0, nodes.length - 1);
      const node = [...nodes.slice(start), ...nodes.slice(0, start)].find((one) => selectGpus(one, template));
      if (node) running.push({ node, pod: { ...template, gpuIndexes: selectGpus(node, template)! } });
      if (node) addPod(node, running.at(-1)!.pod, 1);
      else rejectionCount++;
    }
    for (let count = departingFraction * running.length; count > 0; count--) {
      const { node, pod } = running.splice(random.nextInt(0, running.length - 1), 1)[0]!;
      addPod(node, pod, -1);
    }
  }
  return nodes;
}

export function createGpuWorkload(nodes: GpuNode[]): Workload {
  const consumers = nodes.flatMap(({ name, pods }) =>
    pods.map(({ cpu, memory, milliPerGpu, gpuIndexes }) => ({
      allocations: [
        createAllocation(name, { CUSTOM_CPU_MILLI: cpu, MEMORY_MB: memory }),
        ...gpuIndexes.map((index) => createAllocation(`${name}-gpu${index}`, { CUSTOM_GPU_MILLI: milliPerGpu }, 'gpu')),
      ],
    })),
  );
  const groups = [
    { name: 'gpu', count: GPUS_PER_WHOLE_HOST, resources: toResourceAmounts({ CUSTOM_GPU_MILLI: GPU_MILLI }) },
  ];
  return { trees: readClusterTrees(), consumers, objective: { defragmentFor: { groups } } };
}

/** The order in which each greedy baseline empties the nodes. */
export const GREEDY_ORDERS = {
  leastUsed: (node: GpuNode) => -sum(node.gpus),
  fewestPods: (node: GpuNode) => getGpuPods(node).length,
};

/** Moves the GPU pods of one node after another to the fullest nodes where they fit. Returns the whole hosts. */
export function countWholeHostsByGreedy(
  initial: GpuNode[],
  maxMoves: number,
  getKey: (node: GpuNode) => number,
): number {
  const nodes = structuredClone(initial);
  let remainingMoves = maxMoves;
  for (const source of nodes.filter(isLarge).sort((a, b) => getKey(a) - getKey(b))) {
    const pods = getGpuPods(source).sort((a, b) => b.gpuCount * b.milliPerGpu - a.gpuCount * a.milliPerGpu);
    if (pods.length > remainingMoves) continue;
    const arrivals: [GpuNode, Pod][] = [];
    const isEmptied = pods.every((pod) => {
      const destinations = nodes.filter((node) => node !== source && !isWhole(node) && selectGpus(node, pod));
      const [destination] = destinations.sort((a, b) => sum(a.gpus) - sum(b.gpus));
      if (!destination) return false;
      arrivals.push([destination, { ...pod, gpuIndexes: selectGpus(destination, pod)! }]);
      addPod(...arrivals.at(-1)!, 1);
      return true;
    });
    if (isEmptied) remainingMoves -= pods.length;
    for (const [node, pod] of isEmptied ? pods.map((pod) => [source, pod] as const) : arrivals) addPod(node, pod, -1);
  }
  return nodes.filter(isWhole).length;
}
