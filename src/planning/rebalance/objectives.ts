import type { PlacementRequest } from '../../domain/request.ts';
import type { Host } from '../../fleet/provider.ts';
import { sumInventories } from '../../fleet/provider.ts';
import type { CapacityTable } from '../../packing/capacity-table.ts';
import { CompiledRequest } from '../../search/compiled-request.ts';
import { countCopies } from '../../search/headroom.ts';
import type { MoveSimulation } from '../moves/simulation.ts';

/** A cost for each host, whose sum the search minimises. Costs are integers, so that sums compare exactly. */
export interface Objective {
  /** The range of a host's cost, whatever its usage. */
  readonly minHostCost: number;
  readonly maxHostCost: number;
  /** Equal for hosts with equal state keys, unless `dependsOnHost`. */
  computeHostCost(host: Host): number;
  readonly dependsOnHost: boolean;
  /** A quick lower bound on the host's cost with `sign` times `sizes` added to its usage. */
  estimateHostCost(host: Host, sizes: readonly number[], sign: number): number;
  /** Orders the sources: low for a host whose `cost` few moves are likely to reduce. */
  estimateDistance(host: Host, cost: number): number;
  /** Orders the destinations, lowest first. If omitted, the tightest fit is first. */
  rankDestination?(host: Host, sizes: readonly number[]): number;
}

/** A host costs -1 for each copy of the request that fits on it. */
export class Defragmentation implements Objective {
  readonly minHostCost = -Infinity;
  readonly maxHostCost = 0;
  readonly dependsOnHost: boolean;
  readonly #compiled: CompiledRequest;
  readonly #table: CapacityTable;
  readonly #amounts: readonly number[];

  constructor({ fleet, table }: MoveSimulation, request: PlacementRequest) {
    this.#compiled = new CompiledRequest(fleet, request);
    this.#table = table;
    this.#amounts = table.classes.map((name) => this.#compiled.totals.get(name) ?? 0);
    this.dependsOnHost = request.groups.some(({ inTree }) => inTree !== null);
  }

  /** Less than the sum over single hosts if they compete for a sharing provider. */
  countCopies(hosts: readonly Host[]): number {
    const counting = countCopies(this.#compiled, hosts, Number.MAX_SAFE_INTEGER);
    let step = counting.next();
    while (!step.done) step = counting.next();
    return step.value;
  }

  computeHostCost(host: Host): number {
    return -this.countCopies([host]);
  }

  estimateHostCost(host: Host, sizes: readonly number[], sign: number): number {
    let copyCount = Infinity;
    for (let dimension = 0; dimension < sizes.length; dimension++) {
      const amount = this.#amounts[dimension] as number;
      const available = this.#table.getAvailable(host, dimension) - sign * (sizes[dimension] as number);
      if (amount > 0) copyCount = Math.min(copyCount, Math.floor(available / amount));
    }
    return -copyCount;
  }

  /** The number of consumers of the host's mean size that must leave before its totals hold one more copy. */
  estimateDistance(host: Host, cost: number): number {
    const table = this.#table;
    const copyCount = 1 - cost;
    const usedFractions = this.#amounts.map((amount, dimension) => {
      const missing = copyCount * amount - table.getAvailable(host, dimension);
      return missing <= 0 ? 0 : missing / (table.getCapacity(host, dimension) - table.getFree(host, dimension));
    });
    const fraction = Math.max(0, ...usedFractions);
    return fraction > 1 ? Infinity : fraction * host.consumerCount;
  }
}

/** A host costs 1 while it is in use. */
export const CONSOLIDATION: Objective = {
  minHostCost: 0,
  maxHostCost: 1,
  dependsOnHost: false,
  computeHostCost: (host) => Number(isInUse(host)),
  estimateHostCost: (_host, _sizes, sign) => Number(sign > 0),
  estimateDistance: (host) => host.consumerCount || Infinity,
};

/** Usage of a sharing provider does not count, because its consumers run elsewhere. */
export function isInUse({ providers }: Host): boolean {
  return providers.some(
    ({ isSharing, inventories }) => !isSharing && inventories.values().some(({ used }) => used > 0),
  );
}

/** The used amount and the capacity of `resourceClass` in the host's tree. */
export function sumHostUsage({ providers }: Host, resourceClass: string): { used: number; capacity: number } {
  return {
    used: sumInventories(providers, resourceClass, 'used'),
    capacity: sumInventories(providers, resourceClass, 'capacity'),
  };
}

/** Less than the difference between any two utilisations that matter. */
export const EPSILON = 1e-9;
/** The scale of the cost of an excess, and the cost of any excess at all. The latter favours finishing a host. */
const EXCESS_COST = 1_000_000;
const FIXED_EXCESS_COST = 50_000;

/** A host costs its utilisation above `maxUtilisation` in each class. The cost is convex, so the highest falls first. */
export class UtilisationLimit implements Objective {
  readonly minHostCost = 0;
  readonly maxHostCost = Infinity;
  readonly dependsOnHost = false;
  readonly #table: CapacityTable;
  readonly #dimensions: readonly number[];
  readonly #maxUtilisation: number;

  constructor(table: CapacityTable, classes: readonly string[], maxUtilisation: number) {
    this.#table = table;
    // The table omits classes that are unused, and no move uses them.
    this.#dimensions = classes.map((name) => table.classes.indexOf(name)).filter((dimension) => dimension >= 0);
    this.#maxUtilisation = maxUtilisation;
  }

  computeHostCost(host: Host): number {
    let cost = 0;
    for (const dimension of this.#dimensions) {
      const { used, capacity } = sumHostUsage(host, this.#table.classes[dimension] as string);
      if (capacity > 0) cost += this.#computeExcessCost(used / capacity);
    }
    return cost;
  }

  estimateHostCost(host: Host, sizes: readonly number[], sign: number): number {
    let cost = 0;
    for (const dimension of this.#dimensions) {
      cost += this.#computeExcessCost(this.#estimateUtilisation(host, dimension, sizes, sign));
    }
    return cost;
  }

  estimateDistance(_host: Host, cost: number): number {
    return -cost;
  }

  rankDestination(host: Host, sizes: readonly number[]): number {
    let max = 0;
    for (const dimension of this.#dimensions) max = Math.max(max, this.#estimateUtilisation(host, dimension, sizes, 1));
    return max;
  }

  #estimateUtilisation(host: Host, dimension: number, sizes: readonly number[], sign: number): number {
    const capacity = this.#table.getCapacity(host, dimension);
    const free = this.#table.getFree(host, dimension);
    // An arriving consumer may take its amount from a sharing provider instead.
    const isLocal = sign < 0 || this.#table.getAvailable(host, dimension) === free;
    return capacity && (capacity - free + (isLocal ? sign * (sizes[dimension] as number) : 0)) / capacity;
  }

  #computeExcessCost(utilisation: number): number {
    const excess = utilisation - this.#maxUtilisation;
    return excess > 0 ? FIXED_EXCESS_COST + Math.ceil(excess * (1 + 2 * excess) * EXCESS_COST) : 0;
  }
}
