// biome-ignore-all lint/style/noNonNullAssertion: every index is an item, a host or a dimension of the problem
import { range } from '../../lib/numbers.ts';
import { NONE, Normalization, type Problem } from './problem.ts';

/** An assignment of items to hosts. Hosts may be overloaded during a repair. */
export class Packing {
  readonly scale: Normalization;
  readonly hostByItem: Int32Array;
  readonly itemsOn: number[][];
  /** Load minus free capacity, for each host and dimension. */
  readonly excess: Float64Array;
  readonly problem: Problem;

  constructor(problem: Problem) {
    this.problem = problem;
    this.scale = new Normalization(problem);
    this.hostByItem = new Int32Array(problem.itemCount).fill(NONE);
    this.itemsOn = range(problem.hostCount).map(() => []);
    this.excess = problem.freeCapacities.map((capacity) => -capacity);
  }

  isUsed(host: number): boolean {
    return this.itemsOn[host]!.length > 0 || this.problem.occupiedHosts.has(host);
  }

  filterHosts(passes: (host: number) => boolean): number[] {
    const hosts: number[] = [];
    for (let host = 0; host < this.problem.hostCount; host++) if (passes(host)) hosts.push(host);
    return hosts;
  }

  get usedHosts(): number[] {
    return this.filterHosts((host) => this.isUsed(host));
  }

  get placed(): number[] {
    return range(this.hostByItem.length).filter((item) => this.hostByItem[item] !== NONE);
  }

  get unplaced(): number[] {
    return range(this.hostByItem.length).filter((item) => this.hostByItem[item] === NONE);
  }

  /** Checks every constraint except capacity. `leaving` is an item that leaves `host` in the same swap. */
  isAllowed(item: number, host: number, leaving = NONE): boolean {
    const { conflictSets } = this.problem;
    const own = conflictSets[item];
    if (
      own &&
      this.itemsOn[host]!.filter((other) => other !== leaving && conflictSets[other] === own).length >= own.maxPerHost
    ) {
      return false;
    }
    return this.problem.allows(item, host);
  }

  fits(item: number, host: number): boolean {
    const { dimensions, sizes } = this.problem;
    for (let d = 0; d < dimensions; d++) {
      if (this.excess[host * dimensions + d]! + sizes[item * dimensions + d]! > 0) return false;
    }
    return this.isAllowed(item, host);
  }

  move(item: number, to: number): void {
    const from = this.hostByItem[item]!;
    if (from !== NONE) {
      this.itemsOn[from]!.splice(this.itemsOn[from]!.indexOf(item), 1);
      this.#addLoad(item, from, -1);
    }
    if (to !== NONE) {
      this.itemsOn[to]!.push(item);
      this.#addLoad(item, to, 1);
    }
    this.hostByItem[item] = to;
  }

  /** Moves all of the items to the host if they fit there together, and otherwise none. */
  moveAll(items: readonly number[], host: number): boolean {
    const origins: number[] = [];
    for (const item of items) {
      if (!this.fits(item, host)) break;
      origins.push(this.hostByItem[item]!);
      this.move(item, host);
    }
    if (origins.length === items.length) return true;
    for (const [index, origin] of origins.entries()) this.move(items[index]!, origin);
    return false;
  }

  /** Puts each item on the first of the hosts where it fits, if any. */
  placeFirstFit(items: readonly number[], hosts: readonly number[]): void {
    for (const item of items) {
      for (let offset = 0; offset < hosts.length; offset++) {
        if (!this.fits(item, hosts[offset]!)) continue;
        this.move(item, hosts[offset]!);
        break;
      }
    }
  }

  /** Restores an earlier copy of `hostByItem`. */
  restore(saved: Int32Array): void {
    for (let item = 0; item < saved.length; item++) {
      if (this.hostByItem[item] !== saved[item]) this.move(item, saved[item]!);
    }
  }

  #addLoad(item: number, host: number, sign: number): void {
    const { dimensions, sizes } = this.problem;
    for (let d = 0; d < dimensions; d++) this.excess[host * dimensions + d]! += sign * sizes[item * dimensions + d]!;
  }
}
