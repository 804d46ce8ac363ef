import type { ServerGroupRecord } from '../../domain/server-group.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import { getMaxPerDomain } from '../../fleet/server-groups.ts';
import { addToCount } from '../../lib/maps.ts';
import { range, sum } from '../../lib/numbers.ts';
import type { Item } from '../item.ts';
import type { Trial } from '../trial.ts';

/** The item sizes per resource class for which the count bound is evaluated. */
const MAX_THRESHOLDS = 8;

interface Threshold {
  readonly size: number;
  /** The number of items of at least `size`. */
  readonly itemCount: number;
}

/** The total demand of some items, with counting bounds that prove that a set of hosts cannot hold them. */
export class DemandBounds {
  /** For each of the trial's classes, the sum and the minimum of the items' sizes. */
  readonly totals: readonly number[];
  readonly minSizes: readonly number[];
  readonly #thresholds: readonly Threshold[][];
  readonly #antiAffinityCounts = new Map<ServerGroupRecord, number>();
  readonly #trial: Trial;

  constructor(trial: Trial, items: readonly Item[]) {
    this.#trial = trial;
    const columns = trial.classes.map((_, dimension) =>
      Float64Array.from(items, ({ sizes }) => sizes[dimension] ?? 0).sort(),
    );
    this.totals = columns.map(sum);
    this.minSizes = columns.map((sizes) => sizes[0] ?? 0);
    this.#thresholds = columns.map(sampleThresholds);
    for (const { serverGroup } of items) {
      if (serverGroup?.policy === 'ANTI_AFFINITY') addToCount(this.#antiAffinityCounts, serverGroup, 1);
    }
  }

  /** False only if the items certainly do not all fit on `hosts` at the current usage. */
  mayFitOn(hosts: readonly Host[]): boolean {
    const { room } = this.#trial;
    const usableHosts = hosts.filter((host) => room.mayFit({ sizes: this.minSizes }, host));
    const hasCapacity = this.#thresholds.every((thresholds, dimension) => {
      const free = usableHosts.map((host) => room.getAvailable(host, dimension));
      return (
        sum(free) >= (this.totals[dimension] as number) &&
        thresholds.every(
          ({ size, itemCount }) => free.reduce((count, amount) => count + Math.floor(amount / size), 0) >= itemCount,
        )
      );
    });
    return (
      hasCapacity &&
      this.#antiAffinityCounts.entries().every(([group, count]) => this.#countSlots(group, usableHosts) >= count)
    );
  }

  /** The fraction of the available capacity of `hosts` that the items take, in the class where it is highest. */
  computeLoad(hosts: readonly Host[]): number {
    const { room } = this.#trial;
    const usableHosts = hosts.filter((host) => host.isEnabled && room.mayFit({ sizes: this.minSizes }, host));
    return Math.max(
      ...this.totals.map(
        (total, dimension) => total && total / sum(usableHosts.map((host) => room.getAvailable(host, dimension))),
      ),
    );
  }

  /** The number of additional members that `group` allows in the domains of `hosts`. */
  #countSlots(group: ServerGroupRecord, hosts: readonly Host[]): number {
    const { serverGroups } = this.#trial.transaction.fleet;
    const occupancy = serverGroups.getOccupancy(group);
    const domains = new Set(hosts.flatMap((host) => serverGroups.getDomains(host, group.domain)));
    return sum(domains.values().map((domain) => Math.max(0, getMaxPerDomain(group) - (occupancy.get(domain) ?? 0))));
  }
}

function sampleThresholds(ascendingSizes: Float64Array): Threshold[] {
  const thresholds = range(ascendingSizes.length)
    .filter((index) => ascendingSizes[index] !== (ascendingSizes[index - 1] ?? 0))
    .map((index) => ({ size: ascendingSizes[index] as number, itemCount: ascendingSizes.length - index }));
  const stride = Math.ceil(thresholds.length / MAX_THRESHOLDS);
  return thresholds.filter((_, index) => index % stride === 0 || index === thresholds.length - 1);
}

/** The hosts of each domain of `kind`: "host", "zone" or an aggregate metadata key. A host in no domain is omitted. */
export function groupByDomain(fleet: Fleet, hosts: readonly Host[], kind: string): Host[][] {
  const hostsByDomain = new Map<string, Host[]>();
  for (const host of hosts) {
    for (const domain of fleet.serverGroups.getDomains(host, kind)) {
      hostsByDomain.getOrInsertComputed(domain, () => []).push(host);
    }
  }
  return [...hostsByDomain.values()];
}
