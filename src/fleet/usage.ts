import { compareText } from '../domain/input.ts';
import { isEmptyFilter, matchesSetFilter, type SetFilter } from '../domain/set-filter.ts';
import type { Fleet } from './fleet.ts';
import type { InventoryUsage } from './inventory-usage.ts';
import type { Host, Provider } from './provider.ts';
import { UsageTotals } from './usage-index.ts';

/** The sum of the inventories of one class. */
export interface ClassUsage {
  readonly resourceClass: string;
  total: number;
  capacity: number;
  used: number;
  /** Unused capacity of providers that are not cordoned. An over-capacity provider adds 0. */
  free: number;
  /** Unused capacity of cordoned providers. */
  cordoned: number;
}

/** A `Provider`, or a snapshot of one. */
interface UsageSource {
  readonly inventories: { values(): Iterable<InventoryUsage> };
  readonly isCordoned: boolean;
}

/** Capacity and usage of `providers`, sorted by class. */
export function sumUsage(providers: Iterable<UsageSource>): ClassUsage[] {
  const sums = new Map<string, ClassUsage>();
  for (const { inventories, isCordoned } of providers) {
    for (const { inventory, capacity, used, free } of inventories.values()) {
      const sum = sums.getOrInsertComputed(inventory.resourceClass, createClassUsage);
      sum.total += inventory.total;
      sum.capacity += capacity;
      sum.used += used;
      if (isCordoned) sum.cordoned += free;
      else sum.free += free;
    }
  }
  return [...sums.values()].sort((a, b) => compareText(a.resourceClass, b.resourceClass));
}

function createClassUsage(resourceClass: string): ClassUsage {
  return { resourceClass, total: 0, capacity: 0, used: 0, free: 0, cordoned: 0 };
}

/** An aggregate's members, and the whole tree of each member that is a root. */
export function getAggregateProviders(fleet: Fleet, aggregateId: string): Set<Provider> {
  const members = [...fleet.trees.getAggregateMembers(aggregateId)];
  return new Set(members.flatMap((member) => (member.parent ? member : member.host.providers)));
}

/** Tests `filter` against the aggregates of `provider` together with those of its root. */
export function matchesInheritedAggregates({ aggregates, host }: Provider, filter: SetFilter): boolean {
  return isEmptyFilter(filter) || matchesSetFilter(aggregates.union(host.root.aggregates), filter);
}

/** Hosts by descending utilisation of `resourceClass` or, if it is null, of their fullest class. Ties: oldest first. */
export function findFullestHosts({ trees }: Fleet, resourceClass: string | null): Host[] {
  const rankedHosts = trees.hosts.flatMap((host) => {
    const sums = sumUsage(host.providers).filter((sum) => sum.resourceClass === (resourceClass ?? sum.resourceClass));
    const ratios = sums.filter(({ capacity }) => capacity > 0).map(({ used, capacity }) => used / capacity);
    return ratios.length === 0 ? [] : { host, ratio: Math.max(...ratios) };
  });
  return rankedHosts.sort((a, b) => b.ratio - a.ratio).map(({ host }) => host);
}

export interface OwnerFilter {
  /** Null for every project. */
  readonly projectId: string | null;
  /** Null for every user. */
  readonly userId: string | null;
}

/** Usage by consumer type. The key null is for consumers without a type. */
export function sumUsageByType({ usage }: Fleet, { projectId, userId }: OwnerFilter): Map<string | null, UsageTotals> {
  const byType = new Map<string | null, UsageTotals>();
  const projects = projectId === null ? usage.projects.values() : [usage.projects.get(projectId)];
  for (const project of projects) {
    for (const totals of project?.byUserAndType.values() ?? []) {
      if (userId !== null && totals.userId !== userId) continue;
      byType
        .getOrInsertComputed(totals.type, () => new UsageTotals())
        .add(totals.consumerCount, [{ resources: totals.amounts }]);
    }
  }
  return byType;
}
