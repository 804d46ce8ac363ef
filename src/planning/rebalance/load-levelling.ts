import { range, sum } from '../../lib/numbers.ts';
import { type Effort, sliceEffort } from '../../packing/effort.ts';
import { Packing } from '../../packing/solver/packing.ts';
import { getRow, NONE } from '../../packing/solver/problem.ts';
import { OverloadRepair } from '../../packing/solver/repair.ts';
import type { MoveSequence } from './move-sequence.ts';
import { EPSILON, sumHostUsage } from './objectives.ts';
import type { Repacking } from './repack.ts';

/** The repair abandons a limit after this many steps for each item that it must insert. */
const REPAIR_STEPS_PER_ITEM = 16;
const MIN_REPAIR_STEPS = 500;

interface LevellingGoal {
  readonly balancedClasses: readonly string[];
  readonly lowerBound: number;
}

/**
 * Minimises the highest utilisation by bisection, from the current assignment and within `maxMoves`. Each probe evicts
 * the items above its limit, and inserts them with the solver's swaps. Those only add amounts, so they are cheap
 * enough for the many exchanges that a limit close to the mean requires.
 */
export function levelLoad(
  { problem, classes, sources }: Repacking,
  { hosts, maxMoves, simulation }: MoveSequence,
  { balancedClasses, lowerBound }: LevellingGoal,
  effort: Effort,
): Packing {
  const positions = hosts.map(({ position }) => position);
  const coveredHosts = new Set(hosts);
  /** For each offset in `freeCapacities` that the limit applies to, the usage without the items. */
  const baseUsages = simulation.table.hosts
    .flatMap((host) => classes.map((name) => ({ host, name, ...sumHostUsage(host, name) })))
    .map((usage, offset) => ({ ...usage, offset }))
    .filter(({ host, name, capacity }) => coveredHosts.has(host) && balancedClasses.includes(name) && capacity > 0);
  const createPacking = (limit: number, hostByItem: Int32Array): Packing => {
    const freeCapacities = problem.freeCapacities.slice();
    for (const { offset, used, capacity } of baseUsages)
      freeCapacities[offset] = Math.max(
        0,
        Math.min(freeCapacities[offset] as number, Math.floor(limit * capacity) - used),
      );
    const packing = new Packing({ ...problem, freeCapacities });
    packing.restore(hostByItem);
    return packing;
  };
  const computeUtilisation = ({ excess, problem: { freeCapacities } }: Packing): number =>
    baseUsages.reduce((max, { offset, used, capacity }) => {
      const load = (freeCapacities[offset] as number) + (excess[offset] as number);
      return Math.max(max, (used + load) / capacity);
    }, 0);

  let best = createPacking(Infinity, Int32Array.from(sources));
  let low = baseUsages.reduce((max, { used, capacity }) => Math.max(max, used / capacity), lowerBound);
  for (let high = computeUtilisation(best); high - EPSILON > low && effort.timeLeftMs() > 0;) {
    // A failed probe takes much longer than a successful one, so the last steps are small.
    const limit = high - low > 1 / 16 ? low + (high - low) / 4 : high - EPSILON;
    const packing = createPacking(limit, best.hostByItem);
    const evicted = packing.scale.sortLargestFirst(positions.flatMap((host) => evictExcess(packing, host)));
    const stepCount = MIN_REPAIR_STEPS + REPAIR_STEPS_PER_ITEM * evicted.length;
    const isReached =
      new OverloadRepair(packing, sliceEffort(effort, 0.5)).insertItems(evicted, positions, [], stepCount) &&
      sources.filter((source, item) => packing.hostByItem[item] !== source).length <= maxMoves;
    if (isReached) [best, high] = [packing, computeUtilisation(packing)];
    else low = limit;
  }
  return best;
}

/** Removes items from `host` until it is not overloaded: each time the smallest of those that reduce the overload most. */
function evictExcess(packing: Packing, host: number): number[] {
  const { dimensions, sizes } = packing.problem;
  const excess = getRow(packing.excess, host, dimensions);
  const computeReduction = (item: number): number =>
    sum(
      range(dimensions).map((dimension) => {
        const amount = Math.min(excess[dimension] as number, sizes[item * dimensions + dimension] as number);
        return Math.max(0, amount) / (packing.scale.units[dimension] as number);
      }),
    );
  const evicted: number[] = [];
  while (excess.some((amount) => amount > 0)) {
    const item = packing.scale
      .sortLargestFirst(packing.itemsOn[host] as number[])
      .reduce((best, other) => (computeReduction(other) >= computeReduction(best) ? other : best));
    packing.move(item, NONE);
    evicted.push(item);
  }
  return evicted;
}
