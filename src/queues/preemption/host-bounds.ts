import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import { UsageTotals } from '../../fleet/usage-index.ts';
import { type Availability, getHostAvailability, PHYSICAL_USAGE } from '../host-resources.ts';
import type { Requirement } from '../shapes.ts';
import { getPriority, type VictimCost } from './victim-search.ts';

interface HostSummary {
  readonly revision: number;
  /** Undefined if it may be stale or too low: the host has sharing providers or evictions. */
  readonly free: Availability | undefined;
  /** By class. Element `k - 1` is the most that any `k` preemptible consumers hold. */
  readonly maxAmounts: ReadonlyMap<string, readonly number[]>;
  /** Element `k - 1` is a lower bound on the cost of any `k` victims. */
  readonly costs: readonly VictimCost[];
}

/** Lower bounds on the cost of pre-empting on a host, so that most hosts need no search. */
export class HostBounds {
  readonly #summaries = new WeakMap<Host, HostSummary>();
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** Undefined if evicting every preemptible consumer of `host` would not free `requirements`. */
  getLowerBound(host: Host, requirements: readonly Requirement[]): VictimCost | undefined {
    let summary = this.#summaries.get(host);
    if (summary?.revision !== host.revision) {
      summary = this.#summarize(host);
      this.#summaries.set(host, summary);
    }
    const { free, maxAmounts, costs } = summary;
    let count = 1;
    for (const { resourceClass, amount } of free ? requirements : []) {
      const missing = amount - (free?.get(resourceClass)?.total ?? 0);
      if (missing <= 0) continue;
      const index = maxAmounts.get(resourceClass)?.findIndex((total) => total >= missing) ?? -1;
      if (index < 0) return undefined;
      count = Math.max(count, index + 1);
    }
    return costs[count - 1];
  }

  #summarize(host: Host): HostSummary {
    const { trees, preemptible } = this.#fleet;
    const consumers = host.providers.flatMap(({ id }) => [...preemptible.byAnchor.get(id).values()]);
    const maxAmounts = new Map<string, number[]>();
    for (const { allocations } of consumers) {
      const totals = new UsageTotals();
      totals.add(1, allocations);
      for (const [resourceClass, amount] of totals.resources)
        maxAmounts.getOrInsertComputed(resourceClass, () => []).push(amount);
    }
    for (const amounts of maxAmounts.values()) {
      for (const [index, amount] of amounts.sort((a, b) => b - a).entries())
        amounts[index] = amount + (amounts[index - 1] ?? 0);
    }
    const ages = consumers.map(({ createdAt }) => -createdAt).sort((a, b) => a - b);
    let prioritySum = 0;
    const costs = consumers
      .map(getPriority)
      .sort((a, b) => a - b)
      .map((priority, index) => {
        prioritySum += priority;
        return [index + 1, priority, prioritySum, ages[index] as number];
      });
    const isExact = trees.getSharingProviders(host).length === 0 && !consumers.some(({ eviction }) => eviction);
    return {
      revision: host.revision,
      free: isExact ? getHostAvailability(trees, host, PHYSICAL_USAGE) : undefined,
      maxAmounts,
      costs,
    };
  }
}
