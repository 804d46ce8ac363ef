import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import { type ClassUsage, sumUsage } from '../../fleet/usage.ts';
import { addToCount } from '../../lib/maps.ts';

/** Tracks the count and utilisation of the hosts in use. Each sample visits only the hosts that changed. */
export class UtilisationTracker {
  peakHostCount = 0;
  readonly #hostsInUse = new Set<Host>();
  readonly #usageByHost = new Map<Host, ClassUsage[]>();
  readonly #current = { used: new Map<string, number>(), capacity: new Map<string, number>() };
  readonly #sums = { used: new Map<string, number>(), capacity: new Map<string, number>() };
  #feedPosition = 0;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** By class, over all samples. */
  get ratios(): Record<string, number> {
    const { used, capacity } = this.#sums;
    return Object.fromEntries(Array.from(used, ([name, amount]) => [name, amount / (capacity.get(name) ?? 1)]));
  }

  recordSample(): void {
    const { hostChanges, trees } = this.#fleet;
    for (const host of hostChanges.getHostsSince(this.#feedPosition) ?? trees.hosts) this.#updateHost(host);
    this.#feedPosition = hostChanges.position;
    this.peakHostCount = Math.max(this.peakHostCount, this.#hostsInUse.size);
    for (const measure of ['used', 'capacity'] as const) {
      for (const [name, amount] of this.#current[measure]) addToCount(this.#sums[measure], name, amount);
    }
  }

  #updateHost(host: Host): void {
    const isInUse = host.providers.some(({ allocationCount }) => allocationCount > 0);
    const usage = isInUse ? sumUsage(host.providers) : [];
    this.#addUsage(this.#usageByHost.get(host) ?? [], -1);
    this.#addUsage(usage, 1);
    this.#usageByHost.set(host, usage);
    if (host.consumerCount > 0) this.#hostsInUse.add(host);
    else this.#hostsInUse.delete(host);
  }

  #addUsage(usage: readonly ClassUsage[], sign: number): void {
    for (const { resourceClass, used, capacity } of usage) {
      addToCount(this.#current.used, resourceClass, sign * used);
      addToCount(this.#current.capacity, resourceClass, sign * capacity);
    }
  }
}
