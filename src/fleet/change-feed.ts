import type { Host } from './provider.ts';

const CAPACITY = 1 << 14;

/**
 * The hosts that changed recently. A per-host cache stores the `position` that it has processed, and later
 * re-reads only `getHostsSince(position)`. A reported host may have left the fleet: check `host.isRemoved`.
 */
export class HostChangeFeed {
  readonly #ring: Host[] = [];
  #length = 0;
  /** Callbacks of open usage overlays, which add their hosts only if the feed is read. */
  readonly deferredReports = new Set<() => void>();

  /** The number of entries ever added. */
  get position(): number {
    if (this.deferredReports.size > 0) {
      for (const report of this.deferredReports) report();
      this.deferredReports.clear();
    }
    return this.#length;
  }

  add(host: Host): void {
    host.revision++;
    this.#ring[this.#length++ % CAPACITY] = host;
  }

  /**
   * Returns undefined if entries from `position` on were overwritten, as for a new cache that passes -Infinity.
   * The caller must then treat every host as changed, and any host that it stores as possibly removed.
   */
  getHostsSince(position: number): Set<Host> | undefined {
    const end = this.position;
    if (end - position > CAPACITY) return undefined;
    const hosts = new Set<Host>();
    for (let index = position; index < end; index++) hosts.add(this.#ring[index % CAPACITY] as Host);
    return hosts;
  }
}
