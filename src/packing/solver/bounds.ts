import { addToCount } from '../../lib/maps.ts';
import { sum } from '../../lib/numbers.ts';
import { type ConflictSet, getColumn, type ProblemData } from './problem.ts';

/** A lower bound on the number of hosts for any `count` of `items`. */
export function computeHostLowerBound(
  { dimensions, sizes, freeCapacities, conflictSets }: ProblemData,
  items: readonly number[],
  count = items.length,
): number {
  let bound = Math.min(1, count);
  for (let dimension = 0; dimension < dimensions; dimension++) {
    const demands = Float64Array.from(items, (item) => sizes[item * dimensions + dimension] as number)
      .sort()
      .subarray(0, count);
    const capacities = getColumn(freeCapacities, dimension, dimensions).sort().reverse();
    let hosts = 0;
    for (let remaining = sum(demands); remaining > 0 && hosts < capacities.length; hosts++)
      remaining -= capacities[hosts] as number;
    bound = Math.max(bound, hosts);

    // The largest host holds at most `maxPerHost` items of `size` or more.
    demands.forEach((size, smallerCount) => {
      const maxPerHost = Math.floor((capacities[0] ?? 0) / size);
      if (maxPerHost > 0) bound = Math.max(bound, Math.ceil((demands.length - smallerCount) / maxPerHost));
    });
  }
  const counts = new Map<ConflictSet | undefined, number>();
  for (const item of items) addToCount(counts, conflictSets[item], 1);
  const omittedCount = items.length - count;
  for (const [set, members] of counts)
    if (set) bound = Math.max(bound, Math.ceil((members - omittedCount) / set.maxPerHost));
  return bound;
}

/** The length of the longest prefix of `items` that fits in the sum of all hosts' free capacity. */
export function countWithinCapacity(
  { dimensions, sizes, freeCapacities }: ProblemData,
  items: readonly number[],
): number {
  let count = items.length;
  for (let dimension = 0; dimension < dimensions; dimension++) {
    let remaining = sum(getColumn(freeCapacities, dimension, dimensions));
    const first = items.findIndex((item) => {
      remaining -= sizes[item * dimensions + dimension] as number;
      return remaining < 0;
    });
    if (first >= 0) count = Math.min(count, first);
  }
  return count;
}

/** An upper bound on the number of `items` that can be placed. */
export function computeItemUpperBound(problem: ProblemData, items: readonly number[]): number {
  let bound = items.length;
  for (let dimension = 0; dimension < problem.dimensions; dimension++) {
    const sizes = getColumn(problem.sizes, dimension, problem.dimensions);
    const freeCapacities = getColumn(problem.freeCapacities, dimension, problem.dimensions);
    const smallestFirst = items.toSorted((a, b) => (sizes[a] as number) - (sizes[b] as number));
    const smallest = sizes[smallestFirst[0] as number];
    const slotCount = smallest ? sum(freeCapacities.map((capacity) => Math.floor(capacity / smallest))) : Infinity;
    bound = Math.min(
      bound,
      slotCount,
      countWithinCapacity({ ...problem, dimensions: 1, sizes, freeCapacities }, smallestFirst),
    );
  }
  return bound;
}
