// biome-ignore-all lint/style/noNonNullAssertion: every index is an item, a depth or a dimension of the problem
import type { Effort } from '../effort.ts';

/** Sizes are rounded down to this many levels, for the lookup of the items that fit. */
const LEVELS = 256;
const NODES_PER_SEARCH = 200;
/** After the second item of a pattern, only this many of the highest-priced fitting items are tried. */
const BRANCHES = 2;
/** The percentage of second items that are skipped at random, to diversify successive searches. */
const SKIPPED_PERCENT = 30;

/**
 * The pricing problem: finds patterns (sets of items that fit on one host together) with a high total price.
 * Items are ranked by decreasing price and stored in bit sets, so the fitting items cost one AND per dimension.
 */
export class PatternSearch {
  readonly #ranked: readonly number[];
  readonly #words: number;
  /** For each dimension and level, the items that are no larger. */
  readonly #itemsUpToLevel: Int32Array;
  readonly #levelsPerUnit: Float64Array;
  readonly #rows: Int32Array;
  // For each depth of the search: the remaining capacity, the items that may follow, and the item taken.
  readonly #remainingByDepth: Float64Array;
  readonly #options: Int32Array;
  readonly #path: Int32Array;
  #nodesLeft = 0;
  #bestPrice = 0.5;
  #best: Int32Array | undefined;
  readonly #sizes: Float64Array;
  readonly #prices: Float64Array;
  readonly #effort: Effort;

  constructor(
    items: readonly number[],
    sizes: Float64Array,
    capacity: Float64Array,
    prices: Float64Array,
    effort: Effort,
  ) {
    this.#sizes = sizes;
    this.#prices = prices;
    this.#effort = effort;
    const dimensions = capacity.length;
    const words = Math.ceil(items.length / 32);
    this.#words = words;
    this.#ranked = items.toSorted((a, b) => prices[b]! - prices[a]!);
    this.#levelsPerUnit = capacity.map((amount) => Math.min(1, (LEVELS - 1) / amount));
    this.#rows = new Int32Array(dimensions);
    this.#remainingByDepth = new Float64Array((items.length + 1) * dimensions);
    this.#remainingByDepth.set(capacity);
    this.#options = new Int32Array((items.length + 1) * words);
    this.#path = new Int32Array(items.length);
    const table = new Int32Array(dimensions * LEVELS * words);
    for (let d = 0; d < dimensions; d++) {
      this.#ranked.forEach((item, rank) => {
        table[this.#getRowOffset(d, sizes[item * dimensions + d]!) + (rank >> 5)]! |= 1 << rank;
      });
      const end = this.#getRowOffset(d, capacity[d]!) + words;
      for (let offset = this.#getRowOffset(d, 0) + words; offset < end; offset++)
        table[offset]! |= table[offset - words]!;
    }
    this.#itemsUpToLevel = table;
  }

  /** The highest-priced pattern found that contains the item of `rank` and has a price above `floor`. */
  findPatternWith(rank: number, floor: number): number[] | undefined {
    this.#options.fill(-1, 0, this.#words);
    this.#nodesLeft = NODES_PER_SEARCH;
    this.#bestPrice = floor;
    this.#best = undefined;
    this.#take(rank, 0, 0);
    return this.#best && Array.from<number, number>(this.#best, (itemRank) => this.#ranked[itemRank]!);
  }

  #getRowOffset(dimension: number, amount: number): number {
    return (dimension * LEVELS + ((amount * this.#levelsPerUnit[dimension]!) | 0)) * this.#words;
  }

  #take(rank: number, depth: number, priceBefore: number): void {
    const words = this.#words;
    const options = this.#options;
    const rows = this.#rows;
    const dimensions = rows.length;
    const item = this.#ranked[rank]!;
    this.#nodesLeft--;
    options[depth * words + (rank >> 5)]! &= ~(1 << rank);
    for (let d = 0; d < dimensions; d++) {
      const left = this.#remainingByDepth[depth * dimensions + d]! - this.#sizes[item * dimensions + d]!;
      // Rounding to levels admits a few items that are slightly too large.
      if (left < 0) return;
      this.#remainingByDepth[(depth + 1) * dimensions + d] = left;
      rows[d] = this.#getRowOffset(d, left);
    }
    const price = priceBefore + this.#prices[item]!;
    this.#path[depth] = rank;
    if (price > this.#bestPrice) {
      this.#bestPrice = price;
      this.#best = this.#path.slice(0, depth + 1);
    }

    const next = (depth + 1) * words;
    for (let word = 0; word < words; word++) {
      let bits = options[depth * words + word]!;
      for (let d = 0; d < dimensions && bits !== 0; d++) bits &= this.#itemsUpToLevel[rows[d]! + word]!;
      options[next + word] = bits;
    }
    for (let word = 0, tried = 0; word < words; word++) {
      for (let bits = options[next + word]!; bits !== 0; bits &= bits - 1) {
        if (depth === 0 && tried > 0 && this.#effort.random(100) < SKIPPED_PERCENT) continue;
        this.#take(word * 32 + 31 - Math.clz32(bits & -bits), depth + 1, price);
        if (this.#nodesLeft <= 0 || (++tried >= BRANCHES && depth > 0)) return;
      }
    }
  }
}
