import type { AggregateRecord } from '../domain/aggregate.ts';
import { type Change, getChangeKey, type RecordKind, type Records } from '../domain/change.ts';
import type { Allocation, ConsumerRecord, ProviderTotal } from '../domain/consumer.ts';
import { getDestinationExcess, getResizeExcess } from '../domain/move.ts';
import { type NameKind, STANDARD_NAMES } from '../domain/names.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import { HostChangeFeed } from './change-feed.ts';
import type { InventoryUsage } from './inventory-usage.ts';
import { MoveIndex } from './move-index.ts';
import { PreemptibleIndex } from './preemptible-index.ts';
import type { Host, Provider } from './provider.ts';
import { ProviderIndex } from './provider-index.ts';
import { QueueTree } from './queue-tree.ts';
import { ServerGroupIndex } from './server-groups.ts';
import { StoredBytesIndex } from './stored-bytes.ts';
import { CapacityTimeline } from './timeline.ts';
import { TraitUsageIndex } from './trait-usage.ts';
import { type ConsumerOwner, UsageIndex } from './usage-index.ts';

/** The kinds of record that the index stores unchanged, by key. */
export type TableKind = Exclude<RecordKind, 'provider' | 'stamp' | 'consumer'>;

/** The usage of all consumers, summed by the database, so that startup does not read each consumer. */
export interface UsageSnapshot {
  readonly inventoryUsage: Iterable<ResourceAmount & { readonly providerId: string }>;
  readonly allocationCounts: Iterable<{ readonly providerId: string; readonly allocations: number }>;
  readonly anchors: Iterable<{ readonly providerId: string; readonly consumers: number }>;
  readonly accounts: Iterable<
    ConsumerOwner & { readonly consumers: number; readonly resources: readonly ResourceAmount[] }
  >;
  /** The usage of each project by provider. `BASE_CLASSES` may be omitted. */
  readonly projectAllocations: Iterable<ProviderTotal & { readonly projectId: string }>;
  /** The consumers that have a server group, queue, move or other indexed field. The sums include their sources. */
  readonly tracked: Iterable<ConsumerRecord>;
}

/**
 * The in-memory index of all that search and admission need. It holds totals, not consumers,
 * and changes only through `apply`, which serves transactions, rollbacks and the change log.
 */
export class Fleet {
  readonly usage = new UsageIndex();
  readonly serverGroups = new ServerGroupIndex(this);
  readonly moves = new MoveIndex();
  readonly traitUsage = new TraitUsageIndex(this);
  readonly preemptible = new PreemptibleIndex();
  readonly storedBytes = new StoredBytesIndex();
  /**
   * Hosts whose usage or configuration changed. A change of a sharing provider's usage reports only its own host;
   * a change of its configuration also reports every host that reaches it.
   */
  readonly hostChanges = new HostChangeFeed();
  /** The subset of `hostChanges` that ignores usage: hosts that were added, removed or reconfigured. */
  readonly configurationChanges = new HostChangeFeed();
  /** Incremented when a policy or an aggregate's record changes. Only this invalidates a whole per-host cache. */
  globalVersion = 0;
  readonly #tables = new Map<TableKind, Map<string, unknown>>();
  readonly #observers: ((change: Change) => void)[] = [];
  readonly trees: ProviderIndex;
  readonly timeline: CapacityTimeline;
  readonly queueTree = new QueueTree(this.getTable('queue'));

  constructor(trees = new ProviderIndex()) {
    this.trees = trees;
    this.timeline = new CapacityTimeline(trees, this.hostChanges);
  }

  /** Changes with anything but usage. It suits a copy of the whole fleet; a per-host cache reads the feeds. */
  get topologyVersion(): number {
    return this.globalVersion + this.configurationChanges.position;
  }

  getTable<K extends TableKind>(kind: K): ReadonlyMap<string, Records[K]> {
    return this.#getMutableTable(kind) as Map<string, Records[K]>;
  }

  hasName(kind: NameKind, name: string): boolean {
    return STANDARD_NAMES[kind].has(name) || this.getTable(kind).has(name);
  }

  /** A host is in the aggregates that its root is in. */
  getAggregates(host: Host): AggregateRecord[] {
    const aggregates = this.getTable('aggregate');
    return host.root.record.aggregates.map((id) => aggregates.get(id)).filter((aggregate) => aggregate !== undefined);
  }

  isInZone(host: Host, zone: string): boolean {
    const aggregates = this.getTable('aggregate');
    return host.root.record.aggregates.some((id) => aggregates.get(id)?.zone === zone);
  }

  getHosts(anchorIds: readonly string[]): Host[] {
    // `flatMap` takes several times as long, and planning calls this for every simulated move.
    const hosts: Host[] = [];
    for (const id of anchorIds) {
      const provider = this.trees.get(id);
      if (provider) hosts.push(provider.host);
    }
    return hosts;
  }

  /** Calls `observer` after every change is applied, including uncommitted changes and their rollback. */
  observe(observer: (change: Change) => void): void {
    this.#observers.push(observer);
  }

  apply(change: Change): void {
    switch (change.kind) {
      case 'consumer':
        if (change.before) this.#addConsumer(change.before, -1);
        if (change.after) this.#addConsumer(change.after, 1);
        break;
      case 'stamp': {
        const provider = this.#getProvider(getChangeKey(change));
        provider.record = { ...provider.record, ...change.after };
        break;
      }
      case 'provider':
        for (const host of change.after ? this.trees.put(change.after) : this.trees.remove(getChangeKey(change))) {
          this.hostChanges.add(host);
          this.configurationChanges.add(host);
        }
        if (this.timeline.getTrack(getChangeKey(change))) this.timeline.publish(getChangeKey(change));
        break;
      default:
        if (change.after) this.#getMutableTable(change.kind).set(getChangeKey(change), change.after);
        else this.#getMutableTable(change.kind).delete(getChangeKey(change));
        if (change.kind === 'queue') this.queueTree.applyChange(change);
        if (change.kind === 'queueItem') this.timeline.applyItemChange(change);
        if (change.kind === 'serverGroup') this.serverGroups.applyGroupChange(change);
        if (change.kind === 'aggregate' || change.kind === 'policy') this.globalVersion++;
    }
    for (const observer of this.#observers) observer(change);
  }

  /** Completes a new index, to which every record except the consumers has been applied. */
  loadUsage(snapshot: Partial<UsageSnapshot>): void {
    const { inventoryUsage = [], allocationCounts = [], anchors = [], accounts = [], tracked = [] } = snapshot;
    for (const usage of inventoryUsage) this.#addUsage(this.#getProvider(usage.providerId), usage, 1);
    for (const { providerId, allocations } of allocationCounts) {
      this.#getProvider(providerId).allocationCount += allocations;
    }
    for (const { providerId, consumers } of anchors) this.#getProvider(providerId).anchoredConsumerCount += consumers;
    for (const account of accounts) this.usage.addToProject(account, account.consumers, [account]);
    for (const total of snapshot.projectAllocations ?? [])
      this.traitUsage.addAllocations('project', total.projectId, [total], 1);
    for (const consumer of tracked) this.#addTrackedState(consumer, 1);
  }

  /** For each provider in order of creation: its anchored consumers, then `used` and `promised` of each inventory. */
  saveProviderUsage({ includesPromised }: { readonly includesPromised: boolean }): Float64Array {
    const usage: number[] = [];
    for (const { anchoredConsumerCount, inventories } of this.trees.providers) {
      usage.push(anchoredConsumerCount);
      for (const { used, promised } of inventories.values()) usage.push(used, includesPromised ? promised : 0);
    }
    return Float64Array.from(usage);
  }

  /** Starts a new index on reused `trees`, with the `saveProviderUsage` of an index that has the same providers. */
  restoreProviderUsage(usage: Float64Array): void {
    let offset = 0;
    for (const provider of this.trees.providers) {
      provider.anchoredConsumerCount = usage[offset++] as number;
      provider.allocationCount = 0;
      for (const inventory of provider.inventories.values()) {
        inventory.used = usage[offset++] as number;
        inventory.promised = usage[offset++] as number;
      }
    }
  }

  /** `sign` is -1 to remove the consumer, here and below. */
  #addConsumer(consumer: ConsumerRecord, sign: number): void {
    this.#addAllocations(consumer.allocations, consumer.anchorIds, sign);
    this.usage.addToProject(consumer, 1, consumer.allocations, sign);
    this.traitUsage.addAllocations('project', consumer.projectId, consumer.allocations, sign);
    this.#addTrackedState(consumer, sign);
  }

  /** The part of a consumer's state that the sums of a `UsageSnapshot` do not cover. */
  #addTrackedState(consumer: ConsumerRecord, sign: number): void {
    this.usage.addToQueue(consumer, sign);
    this.serverGroups.addMember(consumer, sign);
    this.moves.addConsumer(consumer, sign);
    this.traitUsage.addTrackedState(consumer, sign);
    this.timeline.addConsumer(consumer, sign);
    this.preemptible.addConsumer(consumer, sign);
    this.storedBytes.addConsumer(consumer, sign);
    if (!consumer.move) return;
    const anchorIds = consumer.move.anchorIds.filter((id) => !consumer.anchorIds.includes(id));
    this.#addAllocations(getDestinationExcess(consumer), anchorIds, sign);
    this.usage.addToProject(consumer, 0, [{ resources: getResizeExcess(consumer) }], sign);
  }

  #addAllocations(allocations: readonly Allocation[], anchorIds: readonly string[], sign: number): void {
    for (const { providerId, resources } of allocations) {
      const provider = this.#getProvider(providerId);
      for (const resource of resources) this.#addUsage(provider, resource, sign);
      provider.allocationCount += sign;
      this.hostChanges.add(provider.host);
    }
    for (const id of anchorIds) this.#getProvider(id).anchoredConsumerCount += sign;
  }

  #addUsage(provider: Provider, { resourceClass, amount }: ResourceAmount, sign: number): void {
    (provider.inventories.get(resourceClass) as InventoryUsage).used += sign * amount;
  }

  #getProvider(id: string): Provider {
    const provider = this.trees.get(id);
    if (!provider) throw new Error(`A change names provider ${id}, which is not in the index`);
    return provider;
  }

  #getMutableTable(kind: TableKind): Map<string, unknown> {
    return this.#tables.getOrInsertComputed(kind, () => new Map());
  }
}
