import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { addToCount } from '../lib/maps.ts';

const MAX_INTERNED_SETS = 1024;

interface Contents {
  readonly topologyVersion: number;
  readonly hosts: readonly Host[];
  readonly sharingProviders: ReadonlySet<Provider>;
  readonly capacity: ReadonlyMap<string, number>;
}

/** An immutable set of host slots. */
export class HostSet {
  readonly size: number;
  /** By host slot: 1 or 0. */
  readonly mask: Uint8Array;
  #contents: Contents | undefined;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet, mask: Uint8Array) {
    this.#fleet = fleet;
    this.mask = mask;
    this.size = mask.reduce((count, bit) => count + bit, 0);
  }

  /** In order of creation. */
  get hosts(): readonly Host[] {
    return this.#getContents().hosts;
  }

  /** By class, including the sharing providers that the hosts reach. */
  get capacity(): ReadonlyMap<string, number> {
    return this.#getContents().capacity;
  }

  has(host: Host): boolean {
    return this.mask[host.slot] === 1;
  }

  /** Whether a host of the set can allocate from `provider`. */
  reaches(provider: Provider): boolean {
    return this.has(provider.host) || (provider.isSharing && this.#getContents().sharingProviders.has(provider));
  }

  #getContents(): Contents {
    const { topologyVersion, trees } = this.#fleet;
    if (this.#contents?.topologyVersion === topologyVersion) return this.#contents;
    const hosts = trees.hosts.filter((host) => this.has(host));
    const sharingProviders = new Set(hosts.flatMap((host) => trees.getSharingProviders(host)));
    const capacity = new Map<string, number>();
    const addCapacity = ({ inventories }: Provider, count: number): void => {
      for (const [resourceClass, inventory] of inventories)
        addToCount(capacity, resourceClass, count * inventory.capacity);
    };
    for (const identicalHosts of Map.groupBy(hosts, (host) => trees.getConfigurationKey(host)).values()) {
      for (const provider of (identicalHosts[0] as Host).providers) addCapacity(provider, identicalHosts.length);
    }
    for (const provider of sharingProviders) if (!this.has(provider.host)) addCapacity(provider, 1);
    this.#contents = { topologyVersion, hosts, sharingProviders, capacity };
    return this.#contents;
  }
}

/** Interns host sets, so that equal ones share their cached totals. */
export class HostSetTable {
  readonly #sets = new LRUCache<string, HostSet>({ max: MAX_INTERNED_SETS });
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  create(hosts: readonly Host[]): HostSet {
    return this.update(undefined, [], hosts);
  }

  /** `base` without `removed`, and with `added`. */
  update(base: HostSet | undefined, removed: readonly Host[], added: readonly Host[]): HostSet {
    const isUnchanged =
      base && added.every((host) => base.has(host)) && removed.filter((host) => base.has(host)).length === added.length;
    if (isUnchanged) return base;
    const mask = new Uint8Array(this.#fleet.trees.slotCount);
    mask.set(base?.mask ?? []);
    for (const { slot } of base ? removed : []) mask[slot] = 0;
    for (const { slot } of added) mask[slot] = 1;
    const trimmed = mask.subarray(0, mask.lastIndexOf(1) + 1);
    const key = hash('sha256', trimmed);
    const set = this.#sets.get(key) ?? new HostSet(this.#fleet, trimmed);
    this.#sets.set(key, set);
    return set;
  }
}
