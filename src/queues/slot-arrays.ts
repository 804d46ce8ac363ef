import { LRUCache } from 'lru-cache';
import type { HostChangeFeed } from '../fleet/change-feed.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import { hasCapacity } from '../policies/devices.ts';

const MAX_ARRAYS = 64;

/** Per-host values in arrays by host slot, which a scan of all hosts reads in a few nanoseconds each. */
export class SlotArrayCache {
  readonly #arrays = new LRUCache<string, { readonly values: Int32Array; readonly position: number }>({
    max: MAX_ARRAYS,
  });
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** The number of the queue's grants on each host. Undefined if it has none. */
  getGrantCounts(queueName: string): Int32Array | undefined {
    const fleet = this.#fleet;
    const counts = fleet.usage.queues.get(queueName)?.byAnchor;
    if (!counts) return undefined;
    return this.#refreshArray(
      `queue ${queueName}`,
      fleet.hostChanges,
      () => fleet.getHosts([...counts.keys()]),
      ({ providers }) => providers.reduce((count, { id }) => count + (counts.get(id) ?? 0), 0),
    );
  }

  /** 1 for each host that has any of `resourceClasses`. */
  getClassFlags(resourceClasses: readonly string[]): Int32Array {
    const { configurationChanges, trees } = this.#fleet;
    return this.#refreshArray(
      `classes ${resourceClasses}`,
      configurationChanges,
      () => trees.hosts,
      (host) => Number(resourceClasses.some((resourceClass) => hasCapacity(host, resourceClass))),
    );
  }

  /** `listHosts` must include every host whose value is not 0, and `feed` every host whose value changed. */
  #refreshArray(
    key: string,
    feed: HostChangeFeed,
    listHosts: () => readonly Host[],
    computeValue: (host: Host) => number,
  ): Int32Array {
    const { slotCount } = this.#fleet.trees;
    const cached = this.#arrays.get(key);
    const changedHosts = cached?.values.length === slotCount ? feed.getHostsSince(cached.position) : undefined;
    const values = cached && changedHosts ? cached.values : new Int32Array(slotCount);
    for (const host of changedHosts ?? listHosts()) if (!host.isRemoved) values[host.slot] = computeValue(host);
    this.#arrays.set(key, { values, position: feed.position });
    return values;
  }
}
