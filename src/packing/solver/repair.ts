// biome-ignore-all lint/style/noNonNullAssertion: every index is an item, a host or a dimension of the problem
import type { Effort } from '../effort.ts';
import type { Packing } from './packing.ts';
import { NONE } from './problem.ts';

/** The fixed cost of any overload, as a fraction of a host. It favours few large overloads over many small ones. */
const FIXED_COST = 0.1;
/** An item may not return to its previous host for this many steps, or up to twice as many. */
const TABU_STEPS = 3;
/** The swap partners that one step considers, so that its cost does not grow with the fleet. */
const PARTNERS_PER_STEP = 600;
const SPARE_HOSTS_PER_STEP = 8;
const EPSILON = 1e-9;

/**
 * Weighted tabu search: inserts items even where they overload a host, then removes the overloads by moves and swaps.
 * The weight of a host and dimension grows while no move reduces its overload, until it pays to shift it elsewhere.
 */
export class OverloadRepair {
  readonly #sizes: Float64Array;
  readonly #fixedCosts: Float64Array;
  readonly #initialWeights: Float64Array;
  readonly #weights: Float64Array;
  readonly #costs: Float64Array;
  readonly #previousHosts: Int32Array;
  readonly #tabuUntil: Int32Array;
  readonly #overloaded = new Set<number>();
  readonly #best = { change: 0.5, item: NONE, host: NONE, partner: NONE };
  #step = 0;
  readonly #packing: Packing;
  readonly #effort: Effort;

  constructor(packing: Packing, effort: Effort) {
    this.#packing = packing;
    this.#effort = effort;
    const { dimensions, itemCount, hostCount, sizes, freeCapacities } = packing.problem;
    const { units } = packing.scale;
    // A first row of zeros stands for NONE, so that a move is a swap with nothing.
    this.#sizes = new Float64Array(dimensions + sizes.length);
    this.#sizes.set(sizes, dimensions);
    this.#fixedCosts = units.map((unit) => unit * FIXED_COST);
    this.#initialWeights = freeCapacities.map((_, offset) => 1 / units[offset % dimensions]!);
    this.#weights = new Float64Array(freeCapacities.length);
    this.#costs = new Float64Array(hostCount);
    this.#previousHosts = new Int32Array(itemCount);
    this.#tabuUntil = new Int32Array(itemCount);
  }

  /**
   * Moves `items` onto the `open` hosts within `steps` steps, or changes nothing.
   * An open host may be replaced by a `spare` one that holds its items.
   */
  insertItems(items: readonly number[], open: number[], spare: number[], steps: number): boolean {
    const saved = this.#packing.hostByItem.slice();
    this.#weights.set(this.#initialWeights);
    this.#costs.fill(0);
    this.#overloaded.clear();
    if (items.every((item) => this.#insert(item, open))) {
      for (let left = steps; left > 0 && this.#overloaded.size > 0 && this.#effort.timeLeftMs() > 0; left--) {
        this.#reduceOverload([...this.#overloaded][this.#effort.random(this.#overloaded.size)]!, open, spare);
      }
      if (this.#overloaded.size === 0) return true;
    }
    this.#packing.restore(saved);
    return false;
  }

  #insert(item: number, open: readonly number[]): boolean {
    let best = NONE;
    let minCost = Infinity;
    const start = this.#effort.random(open.length);
    for (let iteration = 0; iteration < open.length && minCost > 0; iteration++) {
      const host = open[(start + iteration) % open.length]!;
      const added = this.#computeCostWith(host, item) - this.#costs[host]!;
      if (added >= minCost || !this.#packing.isAllowed(item, host)) continue;
      minCost = added;
      best = host;
    }
    if (best !== NONE) this.#move(item, best);
    return best !== NONE;
  }

  #reduceOverload(source: number, open: number[], spare: number[]): void {
    const { itemsOn } = this.#packing;
    const best = this.#best;
    this.#step++;
    best.change = EPSILON;
    best.item = NONE;
    const start = this.#effort.random(open.length);
    for (let iteration = 0, partners = 0; iteration < open.length && partners < PARTNERS_PER_STEP; iteration++) {
      const target = open[(start + iteration) % open.length]!;
      partners += itemsOn[target]!.length;
      if (target !== source && this.#computeMinCostChange(source, target) < best.change) this.#trySwaps(source, target);
    }
    if (best.item !== NONE) {
      this.#move(best.item, best.host);
      if (best.partner !== NONE) this.#move(best.partner, source);
    }
    if (best.change > -EPSILON && !this.#replaceHost(source, open, spare)) this.#raiseWeights(source);
  }

  /** A lower bound on the cost change of any swap: it cannot remove the combined overload of the two hosts. */
  #computeMinCostChange(source: number, target: number): number {
    const { excess } = this.#packing;
    const { dimensions } = this.#packing.problem;
    let change = -this.#costs[source]! - this.#costs[target]!;
    for (let d = 0, s = source * dimensions, t = target * dimensions; d < dimensions; d++, s++, t++) {
      const overload = excess[s]! + excess[t]!;
      if (overload > 0) change += Math.min(this.#weights[s]!, this.#weights[t]!) * (overload + this.#fixedCosts[d]!);
    }
    return change;
  }

  /** Nearly all of the search's time is spent here. */
  #trySwaps(source: number, target: number): void {
    const { excess, itemsOn } = this.#packing;
    const { dimensions } = this.#packing.problem;
    const sizes = this.#sizes;
    const weights = this.#weights;
    const fixedCosts = this.#fixedCosts;
    const best = this.#best;
    const partners = itemsOn[target]!;
    const currentCost = this.#costs[source]! + this.#costs[target]!;
    const s = source * dimensions;
    const t = target * dimensions;
    for (const item of itemsOn[source]!) {
      if (this.#isTabu(item, target)) continue;
      const i = (item + 1) * dimensions;
      for (let offset = -1; offset < partners.length; offset++) {
        const partner = offset < 0 ? NONE : partners[offset]!;
        const p = (partner + 1) * dimensions;
        let change = -currentCost;
        for (let d = 0; d < dimensions && change < best.change; d++) {
          const shifted = sizes[i + d]! - sizes[p + d]!;
          const sourceExcess = excess[s + d]! - shifted;
          const targetExcess = excess[t + d]! + shifted;
          // Multiplying by a comparison beats a branch that cannot be predicted.
          change += weights[s + d]! * (sourceExcess + fixedCosts[d]!) * +(sourceExcess > 0);
          change += weights[t + d]! * (targetExcess + fixedCosts[d]!) * +(targetExcess > 0);
        }
        if (change >= best.change || !this.#maySwap(item, source, partner, target)) continue;
        best.change = change;
        best.item = item;
        best.host = target;
        best.partner = partner;
      }
    }
  }

  #maySwap(item: number, source: number, partner: number, target: number): boolean {
    const packing = this.#packing;
    if (partner !== NONE && (this.#isTabu(partner, source) || !packing.isAllowed(partner, source, item))) return false;
    return packing.isAllowed(item, target, partner);
  }

  #isTabu(item: number, host: number): boolean {
    return this.#previousHosts[item] === host && this.#tabuUntil[item]! > this.#step;
  }

  #replaceHost(source: number, open: number[], spare: number[]): boolean {
    if (this.#packing.problem.occupiedHosts.has(source)) return false;
    const items = [...this.#packing.itemsOn[source]!];
    for (let tries = Math.min(spare.length, SPARE_HOSTS_PER_STEP); tries > 0; tries--) {
      const offset = this.#effort.random(spare.length);
      if (!this.#hasCapacityForLoad(spare[offset]!, source) || !this.#packing.moveAll(items, spare[offset]!)) continue;
      open[open.indexOf(source)] = spare[offset]!;
      spare[offset] = source;
      this.#updateCost(source);
      return true;
    }
    return false;
  }

  #hasCapacityForLoad(host: number, source: number): boolean {
    const { dimensions, freeCapacities } = this.#packing.problem;
    for (let d = 0, s = source * dimensions; d < dimensions; d++, s++) {
      if (freeCapacities[s]! + this.#packing.excess[s]! > freeCapacities[host * dimensions + d]!) return false;
    }
    return true;
  }

  #raiseWeights(host: number): void {
    const { dimensions } = this.#packing.problem;
    for (let offset = host * dimensions; offset < (host + 1) * dimensions; offset++) {
      if (this.#packing.excess[offset]! > 0) this.#weights[offset]! += this.#initialWeights[offset]!;
    }
    this.#updateCost(host);
  }

  #move(item: number, to: number): void {
    const from = this.#packing.hostByItem[item]!;
    this.#packing.move(item, to);
    this.#previousHosts[item] = from;
    this.#tabuUntil[item] = this.#step + TABU_STEPS + this.#effort.random(TABU_STEPS + 1);
    if (from !== NONE) this.#updateCost(from);
    this.#updateCost(to);
  }

  #updateCost(host: number): void {
    this.#costs[host] = this.#computeCostWith(host, NONE);
    if (this.#costs[host] > 0) this.#overloaded.add(host);
    else this.#overloaded.delete(host);
  }

  #computeCostWith(host: number, item: number): number {
    const { dimensions } = this.#packing.problem;
    let cost = 0;
    for (let d = 0, offset = host * dimensions; d < dimensions; d++, offset++) {
      const overload = this.#packing.excess[offset]! + this.#sizes[(item + 1) * dimensions + d]!;
      if (overload > 0) cost += this.#weights[offset]! * (overload + this.#fixedCosts[d]!);
    }
    return cost;
  }
}
