import { addToCount } from '../../lib/maps.ts';
import { range } from '../../lib/numbers.ts';
import { type Effort, sliceEffort } from '../../packing/effort.ts';
import { Packing } from '../../packing/solver/packing.ts';
import { getRow } from '../../packing/solver/problem.ts';
import { solveProblem } from '../../packing/solver/solve.ts';
import { LocalSearch } from './local-search.ts';
import type { MoveSequence } from './move-sequence.ts';
import { CONSOLIDATION } from './objectives.ts';
import { findRepackingTargets, moveToTargets, type Repacking } from './repack.ts';

const MAX_REPACKED_CONSUMERS = 2000;
const REPACKING_TIME_SHARE = 0.6;

/** Empties hosts into the others. If moves remain, it also repacks the emptiest hosts, which finds tighter packings. */
export function consolidateHosts(sequence: MoveSequence, effort: Effort, maxStallCount: number): void {
  const { hosts, maxMoves, simulation } = sequence;
  const search = new LocalSearch(sequence, CONSOLIDATION, effort);
  search.constructSolution();
  search.reconstructByMoveCount();
  if (!sequence.isLimitedByMoves && effort.timeLeftMs() > 0) {
    let best = { steps: [...sequence.steps], cost: search.states.totalCost };
    sequence.restoreSteps([]);
    const emptiestFirst = hosts.toSorted((a, b) => simulation.table.fullness(a) - simulation.table.fullness(b));
    const slice = sliceEffort(effort, REPACKING_TIME_SHARE);
    const maxCount = Math.min(maxMoves, MAX_REPACKED_CONSUMERS);
    const targets = findRepackingTargets(sequence, emptiestFirst, maxCount, (input) => packTightly(input, slice));
    moveToTargets(sequence, targets, effort, () => {
      if (search.states.totalCost < best.cost) best = { steps: [...sequence.steps], cost: search.states.totalCost };
    });
    sequence.restoreSteps(best.steps);
  }
  search.improveSolution(maxStallCount);
}

/** The solver ignores where the items are now, so its result is then relabelled. */
function packTightly({ problem, sources, shapes }: Repacking, effort: Effort): Packing {
  const packing = new Packing(problem);
  packing.restore(solveProblem(problem, effort));
  relabelHosts(packing, sources, shapes);
  return packing;
}

/** Exchanges the contents of hosts of equal free capacity, so that many items are assigned to their current host. */
function relabelHosts(packing: Packing, sources: readonly number[], shapes: readonly number[]): void {
  const { freeCapacities, dimensions, occupiedHosts } = packing.problem;
  const getCapacityKey = (host: number): string =>
    occupiedHosts.has(host) ? `host ${host}` : getRow(freeCapacities, host, dimensions).join();
  const capacityKeys = range(packing.problem.hostCount).map(getCapacityKey);
  const itemsByShape = Map.groupBy(range(shapes.length), (item) => shapes[item]);
  const bins = packing.usedHosts.map((host) => ({ host, items: [...(packing.itemsOn[host] as number[])] }));

  const matches = bins.flatMap((bin) => {
    const overlaps = new Map<number, number>();
    for (const [shape, { length }] of Map.groupBy(bin.items, (item) => shapes[item])) {
      for (const [host, residents] of Map.groupBy(itemsByShape.get(shape) ?? [], (item) => sources[item] as number)) {
        if (capacityKeys[host] === capacityKeys[bin.host])
          addToCount(overlaps, host, Math.min(length, residents.length));
      }
    }
    return Array.from(overlaps, ([host, overlap]) => ({ bin, host, overlap }));
  });

  const fixedHosts = new Set<number>();
  for (const { bin, host } of matches.sort((a, b) => b.overlap - a.overlap)) {
    if (fixedHosts.has(bin.host) || fixedHosts.has(host)) continue;
    const other = bins.find((one) => one.host === host);
    const isAllowed = (items: readonly number[], target: number): boolean =>
      items.every((item) => packing.problem.allows(item, target));
    if (!isAllowed(bin.items, host) || !isAllowed(other?.items ?? [], bin.host)) continue;
    if (other) other.host = bin.host;
    bin.host = host;
    fixedHosts.add(host);
  }
  for (const { host, items } of bins) for (const item of items) packing.move(item, host);
}
