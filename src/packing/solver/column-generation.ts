// biome-ignore-all lint/style/noNonNullAssertion: every index is an item of the problem

import { range, sum } from '../../lib/numbers.ts';
import { type Effort, sliceEffort } from '../effort.ts';
import { PatternSearch } from './patterns.ts';
import { getRow } from './problem.ts';

/** Rounds of pricing before the first pattern is fixed. */
const INITIAL_ROUNDS = 22;
const INITIAL_TIME_SHARE = 0.55;
/** The percentage of items that get a new pattern in each later round. */
const REPRICED_PERCENT = 30;
/** The fraction of the remaining items that each later round fixes. */
const FIXED_SHARE = 0.04;
const MAX_FIXED_SHARE = 0.5;
const SWEEPS_PER_ROUND = 25;
/** The price change for each unit by which an item is under- or over-covered. */
const PENALTY = 0.04;
/** A pattern enters the problem if its items' prices sum to nearly its cost of one host. */
const PRICE_TO_ENTER = 0.99;
const PRICE_TO_STAY = 0.92;
const INTEGRAL_THRESHOLD = 0.95;

interface Pattern {
  items: number[];
  /** Its value in the fractional solution, in hosts. */
  share: number;
  price: number;
}

/**
 * Packs items onto equal hosts by column generation with diving. The relaxation is a linear program over patterns, whose
 * dual prices measure how hard each item is to place. Each round solves it approximately and fixes the patterns with the
 * highest values. The less time is left, the more patterns a round fixes.
 */
export function solveByColumnGeneration(sizes: Float64Array, capacity: Float64Array, effort: Effort): number[][] {
  const program = new MasterProblem(sizes, capacity, effort);
  const initialEffort = sliceEffort(effort, INITIAL_TIME_SHARE);
  for (let round = 0; round < INITIAL_ROUNDS && initialEffort.timeLeftMs() > 0; round++) {
    program.addPatterns(100);
    program.solve();
  }
  const fixedPatterns: number[][] = [];
  while (program.items.length > 0) {
    const before = effort.timeLeftMs();
    program.addPatterns(REPRICED_PERCENT);
    program.solve();
    // Round times fall with the item count, so all later rounds take about this one's time divided by the fraction.
    const left = effort.timeLeftMs();
    fixedPatterns.push(
      ...program.fixPatterns(left > 0 ? Math.max(FIXED_SHARE, (before - left) / left) : MAX_FIXED_SHARE),
    );
  }
  return fixedPatterns;
}

/** Cover each item once with the least sum of shares, by coordinate descent on an augmented Lagrangian. */
class MasterProblem {
  items: number[];
  readonly #prices: Float64Array;
  /** How far each item is from being covered exactly once, its surplus aside. */
  readonly #shortfalls: Float64Array;
  readonly #surpluses: Float64Array;
  #patterns: Pattern[];
  readonly #sizes: Float64Array;
  readonly #capacity: Float64Array;
  readonly #effort: Effort;

  constructor(sizes: Float64Array, capacity: Float64Array, effort: Effort) {
    this.#sizes = sizes;
    this.#capacity = capacity;
    this.#effort = effort;
    this.items = range(sizes.length / capacity.length);
    this.#prices = Float64Array.from(this.items, (item) => {
      const shares = getRow(sizes, item, capacity.length).map((size, d) => size && size / capacity[d]!);
      return (1.1 * sum(shares)) / capacity.length;
    });
    this.#shortfalls = new Float64Array(this.items.length).fill(1);
    this.#surpluses = new Float64Array(this.items.length);
    this.#patterns = this.items.map((item) => ({ items: [item], share: 0, price: this.#prices[item]! }));
  }

  addPatterns(percent: number): void {
    const search = new PatternSearch(this.items, this.#sizes, this.#capacity, this.#prices, this.#effort);
    for (let rank = 0; rank < this.items.length; rank++) {
      const items = this.#effort.random(100) < percent && search.findPatternWith(rank, PRICE_TO_ENTER);
      if (items && items.length > 1) this.#patterns.push({ items, share: 0, price: PRICE_TO_ENTER });
    }
  }

  solve(): void {
    for (let sweep = 0; sweep < SWEEPS_PER_ROUND; sweep++) {
      this.#adjustShares();
      this.#adjustPrices();
    }
    // Single-item patterns stay, so that the problem remains feasible.
    this.#patterns = this.#patterns.filter(
      (pattern) => pattern.share > 0 || pattern.price > PRICE_TO_STAY || pattern.items.length < 2,
    );
  }

  /** Removes the patterns with the highest values, and their items, from the problem, and returns them. */
  fixPatterns(part: number): number[][] {
    const fixedPatterns: number[][] = [];
    const isFixed = new Uint8Array(this.#prices.length);
    let remainingCount = this.items.length * Math.min(part, MAX_FIXED_SHARE);
    for (const { items, share } of this.#patterns
      .filter((pattern) => pattern.share > 0)
      .sort((a, b) => b.share - a.share)) {
      if (remainingCount <= 0 && share < INTEGRAL_THRESHOLD) break;
      if (items.some((item) => isFixed[item])) continue;
      fixedPatterns.push(items);
      remainingCount -= items.length;
      for (const item of items) isFixed[item] = 1;
    }
    this.items = this.items.filter((item) => !isFixed[item]);
    this.#patterns = this.#patterns.filter((pattern) => {
      if (!pattern.items.some((item) => isFixed[item])) return true;
      pattern.items = pattern.items.filter((item) => !isFixed[item]);
      return pattern.share > 0 && pattern.items.length > 0;
    });
    return fixedPatterns;
  }

  #adjustShares(): void {
    const prices = this.#prices;
    for (const pattern of this.#patterns) {
      const { items } = pattern;
      let price = 0;
      for (let offset = 0; offset < items.length; offset++) price += prices[items[offset]!]!;
      pattern.price = price;
      if (price <= 1 && pattern.share === 0) continue;
      const delta = Math.max(-pattern.share, (price - 1) / (PENALTY * items.length));
      pattern.share += delta;
      for (let offset = 0; offset < items.length; offset++) {
        prices[items[offset]!]! -= PENALTY * delta;
        this.#shortfalls[items[offset]!]! -= delta;
      }
    }
  }

  #adjustPrices(): void {
    for (const item of this.items) {
      // Covering an item twice is free, which keeps its price from falling below zero.
      const delta = Math.max(-this.#surpluses[item]!, -this.#prices[item]! / PENALTY);
      this.#surpluses[item]! += delta;
      this.#shortfalls[item]! += delta;
      this.#prices[item]! += PENALTY * (delta + this.#shortfalls[item]!);
    }
  }
}
