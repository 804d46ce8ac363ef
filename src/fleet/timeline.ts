import type { Change } from '../domain/change.ts';
import type { Allocation, ConsumerRecord } from '../domain/consumer.ts';
import { getMaxRunMs, type QueueItemRecord } from '../domain/queue.ts';
import { addToCount, MultiMap } from '../lib/maps.ts';
import type { HostChangeFeed } from './change-feed.ts';
import type { InventoryUsage } from './inventory-usage.ts';
import type { ProviderIndex } from './provider-index.ts';
import { type Amounts, TimelineTrack, type TimelineView } from './timeline-track.ts';

/** The pseudo-class under which project and queue tracks count consumers. Real class names are upper case. */
export const CONSUMERS = 'consumers';

const UNBOUNDED_VIEW: TimelineView = { startAt: -Infinity, endAt: Infinity };

export function formatTrackKey(kind: 'project' | 'queue', name: string): string {
  return `${kind} ${name}`;
}

/**
 * The expected future of the fleet: capacity that is promised to set-asides and reservations, and capacity that
 * consumers free at their run deadlines. It has a track for each provider (keyed by id), project and queue.
 *
 * Example: 16 VCPU, of which 10 are used until 12:00, and 12 are reserved from 13:00. A claim that ends by 13:00 can
 * take 6. A claim without a deadline can take 4: the peak delta is 12 - 10 = 2. That value, for a claim that starts
 * now and never ends, is kept in `InventoryUsage.promised`, so every search respects it by default.
 */
export class CapacityTimeline {
  /** The items that store a set-aside or a reservation, by id. */
  readonly owners = new Map<string, QueueItemRecord>();
  readonly #ownerIdsByQueue = new MultiMap<string, string>();
  readonly #tracks = new Map<string, TimelineTrack>();
  /** The timeline's own part of `promised`, to which an open overlay may have added. */
  readonly #published = new WeakMap<InventoryUsage, number>();
  readonly #trees: ProviderIndex;
  readonly #hostChanges: HostChangeFeed;

  constructor(trees: ProviderIndex, hostChanges: HostChangeFeed) {
    this.#trees = trees;
    this.#hostChanges = hostChanges;
  }

  getOwnerIds(queueName: string): ReadonlySet<string> {
    return this.#ownerIdsByQueue.get(queueName);
  }

  getTrack(key: string): TimelineTrack | undefined {
    return this.#tracks.get(key);
  }

  /** See `TimelineTrack.getPeakDelta`. */
  getPeakDelta(key: string, resourceClass: string, view: TimelineView): number {
    return this.#tracks.get(key)?.getPeakDelta(resourceClass, view) ?? 0;
  }

  applyItemChange({ before, after }: Change<'queueItem'>): void {
    if (before) this.#addPromise(before, -1);
    if (after) this.#addPromise(after, 1);
  }

  /** `sign` is -1 to remove the consumer. */
  addConsumer({ id, projectId, queue, allocations, runDeadline }: ConsumerRecord, sign: number): void {
    if (runDeadline === null) return;
    this.#updateTracks(sumByTrack([allocations], { projectId, queue }), (track, amounts) => {
      const release = { consumerId: id, time: runDeadline, amounts };
      if (sign > 0) track.addRelease(release);
      else track.removeRelease(release);
    });
  }

  /** Updates `promised` in the inventories of a provider. Call it when those were rebuilt. */
  publish(providerId: string): void {
    const provider = this.#trees.get(providerId);
    if (!provider) return;
    const hasPromises = Boolean(this.#tracks.get(providerId)?.promises.size);
    for (const [resourceClass, inventory] of provider.inventories) {
      const promised = hasPromises ? this.getPeakDelta(providerId, resourceClass, UNBOUNDED_VIEW) : 0;
      const delta = promised - (this.#published.get(inventory) ?? 0);
      if (delta === 0) continue;
      inventory.promised += delta;
      this.#published.set(inventory, promised);
    }
    this.#hostChanges.add(provider.host);
  }

  #addPromise(owner: QueueItemRecord, sign: number): void {
    const { id, setAside, queue, consumer } = owner;
    if (!setAside) return;
    if (sign > 0) this.owners.set(id, owner);
    else this.owners.delete(id);
    this.#ownerIdsByQueue[sign > 0 ? 'add' : 'delete'](queue, id);

    const startAt = setAside.startAt ?? -Infinity;
    const endAt = setAside.startAt === null ? Infinity : startAt + getMaxRunMs(owner);
    // Only reservations count against quotas and queue maxima.
    const account = owner.startAt === null ? undefined : { projectId: consumer.projectId, queue };
    const allocationLists = setAside.places.map(({ allocations }) => allocations);
    this.#updateTracks(sumByTrack(allocationLists, account), ({ promises }, amounts) => {
      if (sign > 0) promises.set(id, { owner, startAt, endAt, amounts });
      else promises.delete(id);
    });
  }

  #updateTracks(amountsByKey: Map<string, Amounts>, update: (track: TimelineTrack, amounts: Amounts) => void): void {
    for (const [key, amounts] of amountsByKey) {
      const track = this.#tracks.getOrInsertComputed(key, () => new TimelineTrack());
      update(track, amounts);
      if (track.isEmpty) this.#tracks.delete(key);
      this.publish(key);
    }
  }
}

/** Sums the allocations of some consumers by provider and, if `account` is given, for its project and queue. */
export function sumByTrack(
  allocationLists: readonly (readonly Allocation[])[],
  account?: Pick<ConsumerRecord, 'projectId' | 'queue'>,
): Map<string, Amounts> {
  const amountsByKey = new Map<string, Map<string, number>>();
  const total = new Map([[CONSUMERS, allocationLists.length]]);
  for (const { providerId, resources } of allocationLists.flat()) {
    for (const { resourceClass, amount } of resources) {
      addToCount(
        amountsByKey.getOrInsertComputed(providerId, () => new Map()),
        resourceClass,
        amount,
      );
      addToCount(total, resourceClass, amount);
    }
  }
  if (account) amountsByKey.set(formatTrackKey('project', account.projectId), total);
  if (account?.queue) amountsByKey.set(formatTrackKey('queue', account.queue), total);
  return amountsByKey;
}
