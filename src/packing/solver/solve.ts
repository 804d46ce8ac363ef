import { range } from '../../lib/numbers.ts';
import { type Effort, sliceEffort } from '../effort.ts';
import { fillAligned } from './align.ts';
import { computeHostLowerBound, computeItemUpperBound, countWithinCapacity } from './bounds.ts';
import { solveByColumnGeneration } from './column-generation.ts';
import { Packing } from './packing.ts';
import { getRow, NONE, type Problem } from './problem.ts';
import { OverloadRepair } from './repair.ts';

const INITIAL_REPAIR_STEPS = 200;
const MAX_REPAIR_STEPS = 5000;
/** Column generation takes superlinear time, so a large packing is repacked in parts. */
const MAX_ITEMS_PER_REPACK = 600;
const MIN_ITEMS_PER_REPACK = 80;
/** Column generation that is cut short uses a few extra hosts, so some time is kept for the repair. */
const REPACK_TIME_SHARE = 0.75;

/** Maximises the placed items, then minimises the used hosts, until it meets the bounds or the time limit. */
export function solveProblem(problem: Problem, effort: Effort): Int32Array {
  const solver = new Solver(problem, effort);
  solver.maximizePlacedItems();
  solver.minimizeUsedHosts();
  solver.moveToTightestHosts();
  return solver.packing.hostByItem;
}

class Solver {
  readonly packing: Packing;
  readonly #hostsByFreeCapacity: number[];
  /** For each host, an id that is equal for hosts with equal free capacity. */
  readonly #capacityClasses: number[];
  readonly #problem: Problem;
  readonly #effort: Effort;

  constructor(problem: Problem, effort: Effort) {
    this.#problem = problem;
    this.#effort = effort;
    this.packing = new Packing(problem);
    const { hostWeights } = this.packing.scale;
    const isOccupied = (host: number): number => Number(problem.occupiedHosts.has(host));
    this.#hostsByFreeCapacity = range(problem.hostCount).sort(
      (a, b) => isOccupied(b) - isOccupied(a) || (hostWeights[b] as number) - (hostWeights[a] as number),
    );
    const freeCapacities = range(problem.hostCount).map((host) =>
      getRow(problem.freeCapacities, host, problem.dimensions).join(),
    );
    const classByCapacity = new Map(freeCapacities.map((capacity, host) => [capacity, host]));
    this.#capacityClasses = freeCapacities.map((capacity) => classByCapacity.get(capacity) as number);
  }

  maximizePlacedItems(): void {
    const problem = this.#problem;
    const { packing } = this;
    const hosts = this.#hostsByFreeCapacity;
    const items = packing.scale.sortLargestFirst(range(problem.itemCount));
    this.#tryConstruction(() => packing.placeFirstFit(items, hosts));
    this.#tryConstruction(() => fillAligned(packing, items, hosts));
    if (packing.unplaced.length === 0) return;

    const infeasible = new Set(packing.unplaced.filter((item) => !hosts.some((host) => problem.allows(item, host))));
    const smallestFirst = items.filter((item) => !infeasible.has(item)).reverse();
    const maxCount = computeItemUpperBound(problem, smallestFirst);
    if (packing.placed.length < maxCount) this.#constructFromSmallest(smallestFirst);

    const effort = sliceEffort(this.#effort, 0.8);
    const repair = new OverloadRepair(packing, effort);
    const pending = smallestFirst.filter((item) => packing.hostByItem[item] === NONE);
    for (let failures = 0; smallestFirst.length - pending.length < maxCount && effort.timeLeftMs() > 0;) {
      // The smallest item is the most likely to fit, but few hosts may allow it.
      const offset = effort.random(Math.min(pending.length, 1 + failures ** 2));
      const item = pending[offset] as number;
      const unplacedItem = repair.insertItems([item], hosts, [], computeRepairSteps(failures))
        ? NONE
        : this.#swapWithPlacedItem(item, failures++);
      if (unplacedItem === NONE) pending.splice(offset, 1);
      else pending[offset] = unplacedItem;
      if (unplacedItem === NONE) failures >>= 1;
    }
  }

  minimizeUsedHosts(): void {
    const effort = this.#effort;
    const problem = this.#problem;
    const { packing } = this;
    const bound = Math.max(problem.occupiedHosts.size, computeHostLowerBound(problem, packing.placed));
    const repair = new OverloadRepair(packing, effort);
    for (let failures = 0; packing.usedHosts.length > bound && effort.timeLeftMs() > 0;) {
      const hosts = packing.filterHosts((host) => packing.isUsed(host) && !problem.occupiedHosts.has(host));
      const hostToEmpty = this.#selectLightHost(hosts, failures);
      const items = packing.scale.sortLargestFirst(packing.itemsOn[hostToEmpty] as number[]);
      const open = packing.filterHosts((host) => packing.isUsed(host) && host !== hostToEmpty);
      const spare = packing.filterHosts((host) => !packing.isUsed(host));
      if (!repair.insertItems(items, open, spare, computeRepairSteps(failures))) this.#repackHosts(hosts, failures++);
    }
  }

  /** Moves each host's items to the smallest unused host that holds them, which keeps large and idle hosts free. */
  moveToTightestHosts(): void {
    const problem = this.#problem;
    const { packing } = this;
    const unused = Map.groupBy(
      this.#hostsByFreeCapacity.filter((host) => !packing.isUsed(host)).reverse(),
      (host) => this.#capacityClasses[host] as number,
    );
    const { hostWeights } = packing.scale;
    for (const host of packing.usedHosts.filter((used) => !problem.occupiedHosts.has(used))) {
      const items = [...(packing.itemsOn[host] as number[])];
      for (const [capacityClass, hosts] of unused) {
        if ((hostWeights[capacityClass] as number) >= (hostWeights[host] as number)) break;
        if (!packing.moveAll(items, hosts.at(-1) as number)) continue;
        hosts.pop();
        if (hosts.length === 0) unused.delete(capacityClass);
        break;
      }
    }
  }

  /** Builds a packing from scratch, and keeps it if it is better than the current one. */
  #tryConstruction(build: () => void): void {
    const { packing } = this;
    const computeObjective = (): number =>
      packing.placed.length * (this.#problem.hostCount + 1) - packing.usedHosts.length;
    const before = { objective: computeObjective(), hostByItem: packing.hostByItem.slice() };
    packing.restore(before.hostByItem.map(() => NONE));
    build();
    if (computeObjective() <= before.objective) packing.restore(before.hostByItem);
  }

  /** If not all items fit, leaving out the largest places the most. */
  #constructFromSmallest(smallestFirst: readonly number[]): void {
    const { packing } = this;
    const startFrom = (count: number): void =>
      this.#tryConstruction(() => {
        fillAligned(packing, smallestFirst.slice(0, count).reverse(), this.#hostsByFreeCapacity);
        packing.placeFirstFit(smallestFirst.slice(count), this.#hostsByFreeCapacity);
      });
    const maxCount = countWithinCapacity(this.#problem, smallestFirst);
    startFrom(maxCount);
    // Capacity cannot be used completely, so the number of items that fit is somewhat below the bound.
    for (const share of [0.95, 0.85]) {
      if (packing.placed.length < maxCount && this.#effort.timeLeftMs() > 0) startFrom(Math.floor(maxCount * share));
    }
  }

  /** Replaces a random placed item by `item`, to escape the first choice of items. Returns the unplaced one. */
  #swapWithPlacedItem(item: number, attemptCount: number): number {
    const { packing } = this;
    for (let attempt = 0; attempt < attemptCount; attempt++) {
      const other = this.#effort.random(this.#problem.itemCount);
      const host = packing.hostByItem[other] as number;
      if (host === NONE) continue;
      packing.move(other, NONE);
      if (packing.moveAll([item], host)) return other;
      packing.move(other, host);
    }
    return item;
  }

  /** The least loaded host: of all for an even `failures`, else of a random sample. */
  #selectLightHost(hosts: readonly number[], failures: number): number {
    const { itemsOn, scale } = this.packing;
    const sampled = failures % 2 === 0 ? hosts : range(4).map(() => hosts[this.#effort.random(hosts.length)] as number);
    const loads = sampled.map((host) => scale.sumItemWeights(itemsOn[host] as number[]));
    return sampled[loads.indexOf(loads.reduce((a, b) => Math.min(a, b)))] as number;
  }

  /** Repacks the items of some hosts of equal capacity, and keeps the result unless it uses more hosts. */
  #repackHosts(used: readonly number[], failureCount: number): void {
    const effort = this.#effort;
    const { packing } = this;
    const { dimensions, sizes, freeCapacities } = this.#problem;
    const referenceHost = used[effort.random(used.length)] as number;
    const equalHosts = used.filter((host) => this.#capacityClasses[host] === this.#capacityClasses[referenceHost]);
    const hosts = this.#sampleLightHosts(
      equalHosts,
      failureCount % 4 === 0 ? MAX_ITEMS_PER_REPACK : MIN_ITEMS_PER_REPACK,
    );
    if (hosts.length < 3 || effort.timeLeftMs() <= 0) return;
    const items = hosts.flatMap((host) => packing.itemsOn[host] as number[]);
    const ownSizes = Float64Array.from(items.flatMap((item) => [...getRow(sizes, item, dimensions)]));
    const patterns = solveByColumnGeneration(
      ownSizes,
      getRow(freeCapacities, referenceHost, dimensions),
      sliceEffort(effort, REPACK_TIME_SHARE),
    );
    if (patterns.length > hosts.length) return;

    const saved = packing.hostByItem.slice();
    for (const item of items) packing.move(item, NONE);
    for (const pattern of patterns) {
      const together = pattern.map((index) => items[index] as number);
      if (hosts.some((host) => !packing.isUsed(host) && packing.moveAll(together, host))) continue;
      packing.restore(saved);
      return;
    }
  }

  /** Hosts with at most `maxItemCount` items in total, sampled with a bias towards the least loaded. */
  #sampleLightHosts(hosts: readonly number[], maxItemCount: number): number[] {
    const { itemsOn, scale } = this.packing;
    const sampled = hosts.map((host) => {
      const items = itemsOn[host] as number[];
      return {
        host,
        count: items.length,
        key: scale.sumItemWeights(items) * (1000 + this.#effort.random(100)),
      };
    });
    let remaining = maxItemCount;
    return sampled
      .sort((a, b) => a.key - b.key)
      .filter(({ count }) => {
        remaining -= count;
        return remaining >= 0;
      })
      .map(({ host }) => host);
  }
}

function computeRepairSteps(failures: number): number {
  return Math.min(MAX_REPAIR_STEPS, INITIAL_REPAIR_STEPS * (1 + failures) ** 2);
}
