import { sum } from '../../lib/numbers.ts';

/** Vector bin packing. Items and hosts are numbered from 0, and a table has a row of `dimensions` amounts for each. */
export interface ProblemData {
  readonly dimensions: number;
  readonly itemCount: number;
  readonly hostCount: number;
  readonly sizes: Float64Array;
  /** The free capacity of each host. */
  readonly freeCapacities: Float64Array;
  /** For each item, its anti-affinity set, of which a host may hold only `maxPerHost` items. */
  readonly conflictSets: readonly (ConflictSet | undefined)[];
}

export interface Problem extends ProblemData {
  /** Hosts that count as used even with no items. */
  readonly occupiedHosts: ReadonlySet<number>;
  /** Whether `item` fits on `host` alone. It may be slow, so it is called only for improving moves. */
  allows(item: number, host: number): boolean;
}

export interface ConflictSet {
  readonly maxPerHost: number;
}

/** The index for no host or no item. */
export const NONE = -1;

export function getRow(table: Float64Array, index: number, dimensions: number): Float64Array {
  return table.subarray(index * dimensions, (index + 1) * dimensions);
}

export function getColumn(table: Float64Array, dimension: number, dimensions: number): Float64Array {
  return new Float64Array(table.length / dimensions).map((_, row) => table[row * dimensions + dimension] as number);
}

/** Makes amounts of different dimensions comparable. */
export class Normalization {
  /** For each dimension, the mean free capacity of the hosts that have any. */
  readonly units: Float64Array;
  /** A scalar size for each item. Each dimension is weighted by its total demand. */
  readonly itemWeights: Float64Array;
  readonly #problem: ProblemData;
  /** For each dimension, the total demand in `units`. */
  readonly #demands: Float64Array;
  readonly #dimensionWeights: Float64Array;
  #hostWeights: Float64Array | undefined;

  constructor(problem: ProblemData) {
    const { dimensions, itemCount, sizes, freeCapacities } = problem;
    this.#problem = problem;
    this.units = new Float64Array(dimensions).map((_, dimension) => {
      const positive = getColumn(freeCapacities, dimension, dimensions).filter((capacity) => capacity > 0);
      return positive.length > 0 ? sum(positive) / positive.length : 1;
    });
    const demands = this.units.map((unit, dimension) => sum(getColumn(sizes, dimension, dimensions)) / unit);
    this.#demands = demands;
    this.#dimensionWeights = demands.map(
      (demand, dimension) => demand / sum(demands) / (this.units[dimension] as number),
    );
    this.itemWeights = new Float64Array(itemCount).map((_, item) =>
      this.#computeWeight(getRow(sizes, item, dimensions)),
    );
  }

  /** A scalar size for each host's free capacity, with a bonus for capacity in the proportions of the demand. */
  get hostWeights(): Float64Array {
    const { dimensions, hostCount, freeCapacities } = this.#problem;
    const demands = this.#demands;
    this.#hostWeights ??= new Float64Array(hostCount).map((_, host) => {
      const row = getRow(freeCapacities, host, dimensions);
      const shares = row.map(
        (capacity, offset) => capacity / (this.units[offset] as number) / (demands[offset] as number),
      );
      return this.#computeWeight(row) + Math.min(...shares) * Math.max(...demands);
    });
    return this.#hostWeights;
  }

  #computeWeight(row: Float64Array): number {
    return row.reduce((total, amount, offset) => total + amount * (this.#dimensionWeights[offset] as number), 0);
  }

  sortLargestFirst(items: readonly number[]): number[] {
    return items.toSorted((a, b) => (this.itemWeights[b] as number) - (this.itemWeights[a] as number));
  }

  sumItemWeights(items: readonly number[]): number {
    return items.reduce((total, item) => total + (this.itemWeights[item] as number), 0);
  }
}
