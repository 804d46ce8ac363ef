import type { ConsumerRecord } from '../domain/consumer.ts';
import { addToCount } from '../lib/maps.ts';

const NO_CONSUMERS: ReadonlyMap<string, ConsumerRecord> = new Map();

/** Consumers by key, and then by id. */
export class ConsumerGroups {
  readonly groups = new Map<string, Map<string, ConsumerRecord>>();

  get(key: string): ReadonlyMap<string, ConsumerRecord> {
    return this.groups.get(key) ?? NO_CONSUMERS;
  }

  add(key: string, consumer: ConsumerRecord, sign: number): void {
    const group = this.groups.getOrInsertComputed(key, () => new Map());
    if (sign > 0) group.set(consumer.id, consumer);
    else group.delete(consumer.id);
    if (group.size === 0) this.groups.delete(key);
  }
}

/** The consumers that can be pre-empted, and those that have an eviction. */
export class PreemptibleIndex {
  /** Preemptible consumers by the id of an anchor provider. */
  readonly byAnchor = new ConsumerGroups();
  /** Preemptible consumers by `grant.gangKey`. */
  readonly byGang = new ConsumerGroups();
  /** Consumers by `eviction.preemptorId`. */
  readonly byPreemptor = new ConsumerGroups();
  /** By `grant.gangKey`, the number of running members, preemptible or not. */
  readonly gangSizes = new Map<string, number>();
  /** By queue name, the number of preemptible consumers with each `sharedPriority`. */
  readonly priorityCounts = new Map<string | null, Map<number, number>>();

  /** `sign` is -1 to remove the consumer. */
  addConsumer(consumer: ConsumerRecord, sign: number): void {
    const { grant, eviction, preemptible, anchorIds, queue } = consumer;
    if (grant?.gangKey) addToCount(this.gangSizes, grant.gangKey, sign);
    if (eviction) this.byPreemptor.add(eviction.preemptorId, consumer, sign);
    if (!preemptible) return;
    for (const id of anchorIds) this.byAnchor.add(id, consumer, sign);
    if (grant?.gangKey) this.byGang.add(grant.gangKey, consumer, sign);
    const counts = this.priorityCounts.getOrInsertComputed(queue, () => new Map());
    addToCount(counts, grant?.sharedPriority ?? 0, sign);
    if (counts.size === 0) this.priorityCounts.delete(queue);
  }
}
