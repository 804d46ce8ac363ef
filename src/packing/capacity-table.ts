import type { Fleet } from '../fleet/fleet.ts';
import { type Host, type Provider, sumInventories } from '../fleet/provider.ts';
import { HostTree } from './host-tree.ts';
import type { Item } from './item.ts';

/**
 * Each host's amounts of some resource classes, summed over its tree, in arrays with one row per host position.
 * It excludes most hosts in a few comparisons; only a search of the tree proves that a request fits.
 */
export class CapacityTable {
  readonly capacities: Float64Array;
  readonly free: Float64Array;
  /** The capacity of the sharing providers that the host can reach. */
  readonly shared: Float64Array;
  readonly hosts: readonly Host[];
  readonly classes: readonly string[];
  readonly #fleet: Fleet;
  #tree: HostTree | undefined;

  /** The rows of hosts that are not in `includedHosts` are zero. */
  constructor(fleet: Fleet, classes: readonly string[], includedHosts = fleet.trees.hosts) {
    this.#fleet = fleet;
    this.classes = classes;
    this.hosts = fleet.trees.hosts;
    this.capacities = new Float64Array(this.hosts.length * classes.length);
    this.free = this.capacities.slice();
    this.shared = this.capacities.slice();
    for (const host of includedHosts) this.reload(host);
  }

  /** An index over the rows, built on first use. */
  get tree(): HostTree {
    this.#tree ??= new HostTree(this);
    return this.#tree;
  }

  /** `getAvailable` for every host and class. */
  get upperBounds(): Float64Array {
    return this.free.map((free, offset) => free + (this.shared[offset] as number));
  }

  /** Updates a row after a change of usage. */
  refresh(host: Host): void {
    this.#sumInto(this.free, host, host.providers, 'free');
    this.#tree?.update(host);
  }

  /** Updates a row after any change. */
  reload(host: Host): void {
    this.#sumInto(this.capacities, host, host.providers, 'capacity');
    this.#sumInto(this.shared, host, this.#fleet.trees.getSharingProviders(host), 'capacity');
    this.refresh(host);
  }

  getCapacity({ position }: Host, dimension: number): number {
    return this.capacities[position * this.classes.length + dimension] as number;
  }

  getFree({ position }: Host, dimension: number): number {
    return this.free[position * this.classes.length + dimension] as number;
  }

  /** An upper bound on what one request can get on `host`, sharing providers included. */
  getAvailable({ position }: Host, dimension: number): number {
    const offset = position * this.classes.length + dimension;
    return (this.free[offset] as number) + (this.shared[offset] as number);
  }

  mayFit({ sizes }: Pick<Item, 'sizes'>, host: Host): boolean {
    for (let dimension = 0; dimension < sizes.length; dimension++) {
      if ((sizes[dimension] as number) > this.getAvailable(host, dimension)) return false;
    }
    return true;
  }

  /** From 0 to 1: the mean utilisation over the classes that `host` has, with `item` on it if one is given. */
  fullness({ position }: Host, item?: Item): number {
    const dimensions = this.classes.length;
    let total = 0;
    let classCount = 0;
    for (let dimension = 0, offset = position * dimensions; dimension < dimensions; dimension++, offset++) {
      const capacity = this.capacities[offset] as number;
      if (capacity === 0) continue;
      const remaining = (this.free[offset] as number) - (item?.sizes[dimension] ?? 0);
      total += remaining > 0 ? 1 - remaining / capacity : 1;
      classCount++;
    }
    return classCount === 0 ? 0 : total / classCount;
  }

  #sumInto(table: Float64Array, host: Host, providers: readonly Provider[], measure: 'capacity' | 'free'): void {
    this.classes.forEach((resourceClass, dimension) => {
      table[host.position * this.classes.length + dimension] = sumInventories(providers, resourceClass, measure);
    });
  }
}

/** Keeps the last table and updates the rows of changed hosts, so that a small batch does not sum the whole fleet. */
export class CapacityTableCache {
  #table: CapacityTable | undefined;
  #feedPosition = 0;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  getTable(classes: readonly string[]): CapacityTable {
    const fleet = this.#fleet;
    // `hosts` is a new array once a host was added or removed, and so positions have shifted.
    const isReusable = this.#table?.hosts === fleet.trees.hosts && this.#table.classes.join() === classes.join();
    const changedHosts = isReusable ? fleet.hostChanges.getHostsSince(this.#feedPosition) : undefined;
    if (this.#table && changedHosts) for (const host of changedHosts) this.#table.reload(host);
    else this.#table = new CapacityTable(fleet, classes);
    this.#feedPosition = fleet.hostChanges.position;
    return this.#table;
  }
}
