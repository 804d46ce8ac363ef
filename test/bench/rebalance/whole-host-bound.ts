import { sum } from '../../../src/lib/numbers.ts';
import { addPod, GPU_MILLI, GPUS_PER_WHOLE_HOST, type GpuNode, isWhole, type Pod } from './gpu-fleet.ts';

/** The effect of moving a subset of one node's pods away. */
interface Departure {
  moveCount: number;
  /** 1 if the node becomes whole, less 1 for a pod of 8 GPUs, which takes a whole node elsewhere. */
  wholeCount: number;
  /** The slots that the node then offers, less those that the pods need. */
  slotSurplus: number;
}

/**
 * An upper bound on the whole hosts after `maxMoves` moves, by dynamic programming over the nodes. It is exact for a
 * relaxation in which only pods of 4 GPUs need a destination: a slot of the least CPU and memory that any of them has.
 */
export function computeWholeHostBound(nodes: GpuNode[], maxMoves: number): number {
  const slotPods = nodes.flatMap(({ pods }) => pods.filter(needsSlot));
  const slot = {
    cpu: Math.min(...slotPods.map(({ cpu }) => cpu)),
    memory: Math.min(...slotPods.map(({ memory }) => memory)),
  };
  // By slot surplus, then by move count. A surplus beyond `slotPods.length` is never used, so it is clamped.
  const createRow = () => new Float64Array(maxMoves + 1).fill(-Infinity);
  let wholeCounts = new Map([[0, createRow().fill(0)]]);
  for (const node of nodes) {
    const next: typeof wholeCounts = new Map();
    for (const { moveCount, wholeCount, slotSurplus } of listDepartures(structuredClone(node), slot)) {
      for (const [surplus, row] of wholeCounts) {
        const nextRow = next.getOrInsertComputed(Math.min(slotPods.length, surplus + slotSurplus), createRow);
        for (let total = moveCount; total <= maxMoves; total++)
          nextRow[total] = Math.max(nextRow[total]!, row[total - moveCount]! + wholeCount);
      }
    }
    wholeCounts = next;
  }
  return Math.max(...wholeCounts.entries().map(([surplus, row]) => (surplus < 0 ? 0 : row[maxMoves]!)));
}

const needsSlot = ({ gpuCount }: Pod) => gpuCount === GPUS_PER_WHOLE_HOST / 2;

/** For each effect that a subset of the node's pods has, the one with the fewest moves. */
function listDepartures(node: GpuNode, slot: Pick<Pod, 'cpu' | 'memory'>): Departure[] {
  const departures = new Map<string, Departure>();
  const addDeparture = (departed: Pod[], wholeCount: number, slotCount: number): void => {
    const departure = {
      moveCount: departed.length,
      wholeCount: wholeCount - departed.filter(({ gpuCount }) => gpuCount === GPUS_PER_WHOLE_HOST).length,
      slotSurplus: slotCount - departed.filter(needsSlot).length,
    };
    const key = `${departure.wholeCount} ${departure.slotSurplus}`;
    if (departure.moveCount < (departures.get(key)?.moveCount ?? Infinity)) departures.set(key, departure);
  };
  const visitSubsets = ([pod, ...undecided]: Pod[], departed: Pod[]): void => {
    if (pod) {
      visitSubsets(undecided, departed);
      addPod(node, pod, -1);
      visitSubsets(undecided, [...departed, pod]);
      addPod(node, pod, 1);
      return;
    }
    const freeGpuCount = sum(node.gpus.map((free) => Number(free === GPU_MILLI)));
    const slotCount = Math.min(
      freeGpuCount / (GPUS_PER_WHOLE_HOST / 2),
      node.cpu / slot.cpu,
      node.memory / slot.memory,
    );
    addDeparture(departed, 0, Math.floor(slotCount));
    if (isWhole(node)) addDeparture(departed, 1, 0);
  };
  visitSubsets(node.pods, []);
  return [...departures.values()];
}
