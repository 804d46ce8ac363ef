import type { ConsumerRecord } from '../domain/consumer.ts';
import type { QueueRecord } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { UsageTotals } from '../fleet/usage-index.ts';
import { addToCount } from '../lib/maps.ts';
import type { HostSet } from './host-set.ts';

const MAX_SETS_PER_QUEUE = 16;

/** The usage of a queue and its descendants. */
export function getSubtreeUsage({ usage, queueTree }: Fleet, name: string): UsageTotals | undefined {
  if (queueTree.getChildNames(name).size === 0) return usage.queues.get(name);
  const totals = new UsageTotals();
  for (const member of queueTree.getSubtreeNames(name)) {
    const held = usage.queues.get(member);
    if (held) totals.add(held.consumerCount, [{ resources: held.amounts }]);
  }
  return totals;
}

/** The largest fraction of any class of `hosts` that `held` amounts to. */
export function computeDominantShare(held: ReadonlyMap<string, number> | undefined, { capacity }: HostSet): number {
  let share = 0;
  for (const [resourceClass, amount] of held ?? [])
    share = Math.max(share, amount / (capacity.get(resourceClass) ?? Infinity));
  return share;
}

/** The fraction of its minimum that a queue holds, or would with `usage`, by the entry of the minimum that is nearest to being met. At most 1. */
export function computeMinimumMet(fleet: Fleet, { name, minimum }: QueueRecord, usage?: UsageTotals): number {
  if (!minimum.consumers && minimum.resources.length === 0) return 1;
  const held = usage ?? getSubtreeUsage(fleet, name);
  let met = minimum.consumers ? (held?.consumerCount ?? 0) / minimum.consumers : -1;
  for (const { resourceClass, amount } of minimum.resources) {
    if (amount > 0) met = Math.max(met, (held?.resources.get(resourceClass) ?? 0) / amount);
  }
  return met < 0 ? 1 : Math.min(met, 1);
}

/** The lowest `computeMinimumMet` of a queue and its ancestors. */
export function computePathMinimumMet(fleet: Fleet, name: string): number {
  return Math.min(1, ...fleet.queueTree.getPath(name).map((queue) => computeMinimumMet(fleet, queue)));
}

/** Tracks what each queue holds on the host sets that it was recently measured against. */
export class ShareCache {
  readonly #heldByQueue = new Map<string, Map<HostSet, Map<string, number>>>();
  #topologyVersion = -1;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    fleet.observe(({ kind, before, after }) => {
      if (kind !== 'consumer') return;
      if (before) this.#addConsumer(before, -1);
      if (after) this.#addConsumer(after, 1);
    });
  }

  /**
   * The dominant share of a queue's own grants on `hosts`, or on `allHosts` if that is higher.
   * Otherwise a queue could hide its usage by requesting other hosts.
   */
  getShare(queueName: string, hosts: HostSet, allHosts: HostSet): number {
    const held = this.#fleet.usage.queues.get(queueName);
    const fleetShare = computeDominantShare(held?.resources, allHosts);
    if (!held || hosts.size === allHosts.size) return fleetShare;
    return Math.max(fleetShare, computeDominantShare(this.#getHeld(queueName, hosts), hosts));
  }

  #getHeld(queueName: string, hosts: HostSet): Map<string, number> {
    const { topologyVersion, usage } = this.#fleet;
    if (this.#topologyVersion !== topologyVersion) this.#heldByQueue.clear();
    this.#topologyVersion = topologyVersion;
    const heldBySet = this.#heldByQueue.getOrInsertComputed(queueName, () => new Map());
    if (heldBySet.size >= MAX_SETS_PER_QUEUE && !heldBySet.has(hosts)) heldBySet.clear();
    return heldBySet.getOrInsertComputed(hosts, () => {
      const held = new Map<string, number>();
      for (const [resourceClass, byProvider] of usage.queues.get(queueName)?.byProvider.byClass ?? []) {
        for (const [id, amount] of byProvider) if (this.#reaches(hosts, id)) addToCount(held, resourceClass, amount);
      }
      return held;
    });
  }

  #addConsumer({ queue, allocations }: ConsumerRecord, sign: number): void {
    if (queue === null || this.#topologyVersion !== this.#fleet.topologyVersion) return;
    for (const [hosts, held] of this.#heldByQueue.get(queue) ?? []) {
      for (const { resources } of allocations.filter(({ providerId }) => this.#reaches(hosts, providerId))) {
        for (const { resourceClass, amount } of resources) addToCount(held, resourceClass, sign * amount);
      }
    }
  }

  #reaches(hosts: HostSet, providerId: string): boolean {
    const provider = this.#fleet.trees.get(providerId);
    return provider !== undefined && hosts.reaches(provider);
  }
}
