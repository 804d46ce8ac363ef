import type { PolicyRecord } from '../domain/policy.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { compareBySerial, type Host, sumInventories } from '../fleet/provider.ts';
import { SortedList } from '../lib/sorted-list.ts';
import type { CapacityRange } from '../policies/rules.ts';
import type { WeigherSet } from './weigher-set.ts';

/** The capacities of one size class's hosts differ by less than a factor of 2 ** (1 / this). */
const BUCKETS_PER_DOUBLING = 2;

/** The hosts that the weighers of one policy score, and that have similar capacities. */
export interface SizeClass {
  readonly key: string;
  readonly policy: PolicyRecord | undefined;
  readonly capacities: ReadonlyMap<string, CapacityRange>;
  /** In descending order of `hostBound`. Never empty. */
  readonly partitions: SortedList<Partition>;
  readonly partitionsByAggregates: Map<ReadonlySet<string>, Partition>;
}

/** The hosts of a size class that are in the same aggregates, and so in the same zone and under the same filters. */
export interface Partition {
  readonly id: number;
  readonly sizeClass: SizeClass;
  /** The root's aggregate ids. Hosts with equal sets usually share one object. */
  readonly aggregates: ReadonlySet<string>;
  /** In descending order of `hostBound`. Never empty. */
  readonly groups: SortedList<StateGroup>;
  /** That of its first group. */
  hostBound: number;
  /** Cached by `getTieSummary`. */
  tieSummary: TieSummary | undefined;
}

/** What decides whether a partition can win if its bound only equals the best score so far. */
interface TieSummary {
  /** Of the oldest host in the groups that have the partition's `hostBound`. */
  readonly minSerial: number;
  /** The highest `hostBound` of the other groups. */
  readonly nextHostBound: number;
}

/** Hosts with the same configuration and usage, which every request scores alike. */
export interface StateGroup {
  /** Never reused, so a score that is cached under it cannot become stale. */
  readonly id: number;
  readonly key: string;
  readonly partition: Partition;
  readonly hostBound: number;
  /** For each class of the index, an upper bound of the amount that one request can take. */
  readonly freeAmounts: readonly number[];
  /** Oldest first. */
  readonly hosts: SortedList<Host>;
}

export interface WeigherLookup {
  /** The aggregate policy whose weighers score `host`, if any. */
  findPolicy(host: Host): PolicyRecord | undefined;
  getWeighers(aggregatePolicy: PolicyRecord | undefined): WeigherSet;
}

let nextId = 0;

/**
 * The enabled hosts that have some of each of a set of resource classes free, ordered by an upper bound of their
 * score. It serves all requests for those classes, whatever the amounts, and follows the feed of changed hosts.
 * Its levels are: policy, size class, partition, state group, host.
 */
export class HostIndex {
  readonly sizeClassesByPolicy = new Map<PolicyRecord | undefined, Map<string, SizeClass>>();
  readonly #groupsByKey = new Map<string, StateGroup>();
  readonly #groupsByHost = new Map<Host, StateGroup>();
  /** Changed hosts that have not been indexed yet, last one first. */
  #pendingHosts: Host[] = [];
  #feedPosition = -Infinity;
  readonly #fleet: Fleet;
  readonly #classes: readonly string[];

  constructor(fleet: Fleet, classes: readonly string[]) {
    this.#fleet = fleet;
    this.#classes = classes;
  }

  getGroup(host: Host): StateGroup | undefined {
    return this.#groupsByHost.get(host);
  }

  findHosts(includesGroup: (group: StateGroup) => boolean): Host[] {
    const hosts: Host[] = [];
    for (const group of this.#groupsByKey.values()) {
      if (includesGroup(group)) for (const host of group.hosts.values) hosts.push(host);
    }
    return hosts;
  }

  /** Indexes up to `maxHostCount` changed hosts, and returns whether the index is now current. */
  refresh(lookup: WeigherLookup, maxHostCount = Infinity): boolean {
    const { hostChanges, trees } = this.#fleet;
    if (this.#feedPosition !== hostChanges.position) {
      const changedHosts = hostChanges.getHostsSince(this.#feedPosition);
      // Removed hosts go first: the host that replaces one may have the same serial.
      for (const host of changedHosts ?? this.#groupsByHost.keys()) if (host.isRemoved) this.#removeHost(host);
      if (changedHosts) for (const host of changedHosts) this.#pendingHosts.push(host);
      else this.#pendingHosts = trees.hosts.toReversed();
      this.#feedPosition = hostChanges.position;
    }
    for (let count = 0; count < maxHostCount && this.#pendingHosts.length > 0; count++) {
      // If a plugin's weigher throws, the host stays pending.
      this.#updateHost(this.#pendingHosts.at(-1) as Host, lookup);
      this.#pendingHosts.pop();
    }
    return this.#pendingHosts.length === 0;
  }

  #updateHost(host: Host, lookup: WeigherLookup): void {
    const group = host.isRemoved || !host.isEnabled ? undefined : this.#findOrCreateGroup(host, lookup);
    if (group === this.#groupsByHost.get(host)) return;
    this.#removeHost(host);
    if (!group) return;
    group.hosts.add(host);
    group.partition.tieSummary = undefined;
    this.#groupsByHost.set(host, group);
  }

  #findOrCreateGroup(host: Host, lookup: WeigherLookup): StateGroup | undefined {
    const { trees } = this.#fleet;
    const sharingProviders = trees.getSharingProviders(host);
    const freeAmounts = this.#classes.map((name) =>
      sharingProviders.some(({ inventories }) => inventories.has(name))
        ? Infinity
        : sumInventories(host.providers, name, 'free'),
    );
    if (freeAmounts.includes(0)) return undefined;

    const policy = lookup.findPolicy(host);
    const weighers = lookup.getWeighers(policy);
    const key = weighers.dependsOnHostIdentity ? `${host.root.id} ${host.revision}` : trees.getStateKey(host);
    return this.#groupsByKey.getOrInsertComputed(key, () => {
      const hostBound = weighers.getHostBound(host, trees.getReachableProviders(host));
      const partition = findOrCreatePartition(this.#findOrCreateSizeClass(host, policy, freeAmounts), host);
      const group = { id: nextId++, key, partition, hostBound, freeAmounts, hosts: new SortedList(compareByAge) };
      partition.groups.add(group);
      updatePartitionBound(partition);
      return group;
    });
  }

  /** Also widens the capacity ranges of the size class to include `host`. */
  #findOrCreateSizeClass(host: Host, policy: PolicyRecord | undefined, freeAmounts: readonly number[]): SizeClass {
    const classes = this.#classes;
    const capacities = classes.map((name) => sumInventories(host.providers, name, 'capacity'));
    let key = '';
    capacities.forEach((capacity, index) => {
      key += `${freeAmounts[index] === Infinity ? '+' : ' '}${Math.round(BUCKETS_PER_DOUBLING * Math.log2(capacity))}`;
    });
    const sizeClass = this.sizeClassesByPolicy
      .getOrInsertComputed(policy, () => new Map())
      .getOrInsertComputed(key, () => ({
        key,
        policy,
        capacities: new Map(classes.map((name) => [name, { min: Infinity, max: 0 }])),
        partitions: new SortedList<Partition>(compareByBound),
        partitionsByAggregates: new Map(),
      }));
    capacities.forEach((capacity, index) => {
      const range = sizeClass.capacities.get(classes[index] as string) as CapacityRange;
      range.min = Math.min(range.min, capacity);
      range.max = freeAmounts[index] === Infinity ? Infinity : Math.max(range.max, capacity);
    });
    return sizeClass;
  }

  #removeHost(host: Host): void {
    const group = this.#groupsByHost.get(host);
    if (!group) return;
    const { partition } = group;
    const { sizeClass } = partition;
    this.#groupsByHost.delete(host);
    group.hosts.delete(host);
    partition.tieSummary = undefined;
    if (group.hosts.first) return;
    this.#groupsByKey.delete(group.key);
    partition.groups.delete(group);
    updatePartitionBound(partition);
    if (!sizeClass.partitions.first) this.sizeClassesByPolicy.get(sizeClass.policy)?.delete(sizeClass.key);
  }
}

function findOrCreatePartition(sizeClass: SizeClass, host: Host): Partition {
  return sizeClass.partitionsByAggregates.getOrInsertComputed(host.root.aggregates, (aggregates) => ({
    id: nextId++,
    sizeClass,
    aggregates,
    groups: new SortedList<StateGroup>(compareByBound),
    hostBound: -Infinity,
    tieSummary: undefined,
  }));
}

/** Call it when the groups of `partition` have changed. It moves the partition within its size class, or removes it. */
function updatePartitionBound(partition: Partition): void {
  const { sizeClass, groups } = partition;
  if (groups.first?.hostBound === partition.hostBound) return;
  sizeClass.partitions.delete(partition);
  if (groups.first) {
    partition.hostBound = groups.first.hostBound;
    sizeClass.partitions.add(partition);
  } else {
    sizeClass.partitionsByAggregates.delete(partition.aggregates);
  }
}

export function getTieSummary(partition: Partition): TieSummary {
  if (partition.tieSummary) return partition.tieSummary;
  const summary = { minSerial: Infinity, nextHostBound: -Infinity };
  for (const { hostBound, hosts } of partition.groups.values) {
    if (hostBound < partition.hostBound) {
      summary.nextHostBound = hostBound;
      break;
    }
    summary.minSerial = Math.min(summary.minSerial, (hosts.first as Host).root.record.serial);
  }
  partition.tieSummary = summary;
  return summary;
}

export function compareByAge(a: Host, b: Host): number {
  return compareBySerial(a.root, b.root);
}

function compareByBound(a: StateGroup | Partition, b: StateGroup | Partition): number {
  return b.hostBound - a.hostBound || a.id - b.id;
}
