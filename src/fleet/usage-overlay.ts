import type { ProviderTotal } from '../domain/consumer.ts';
import type { ServerGroupRecord } from '../domain/server-group.ts';
import type { Fleet } from './fleet.ts';
import type { Host, Provider } from './provider.ts';
import type { GroupMember } from './server-groups.ts';

/** A hypothetical usage, as a function of the current one. */
export interface UsageModel {
  getUsed(provider: Provider, resourceClass: string, currentUsed: number): number;
  /** Replaces `InventoryUsage.promised`. If omitted, that is unchanged. */
  getPromised?(provider: Provider, resourceClass: string): number;
  /** The number of consumers anchored on `provider`. If omitted, it is unchanged. */
  getConsumerCount?(provider: Provider): number;
}

export const EMPTY_USAGE: UsageModel = { getUsed: () => 0, getPromised: () => 0, getConsumerCount: () => 0 };

interface UsageDelta {
  readonly provider: Provider;
  /** Null for the provider's count of anchored consumers. */
  readonly resourceClass: string | null;
  readonly amount: number;
  readonly isPromised?: boolean;
}

/**
 * Hypothetical usage, written into the index so that search, filters and admission see it, and reverted on disposal.
 * Declare it with `using`, and never keep it across an `await` or a `yield`. Overlays nest.
 *
 * The change feed reports the overlaid providers only if a cache reads the feed while the overlay is open, and then
 * again on disposal. So no cache keeps overlaid usage, and an overlay that no cache observes invalidates nothing.
 */
export class UsageOverlay implements Disposable {
  readonly #fleet: Fleet;
  readonly #model: UsageModel | undefined;
  readonly #modelledProviders = new Set<Provider>();
  readonly #deltas: UsageDelta[] = [];
  readonly #memberChanges: [member: GroupMember, sign: number][] = [];
  #reportedDeltaCount = 0;

  constructor(fleet: Fleet, model?: UsageModel) {
    this.#fleet = fleet;
    this.#model = model;
  }

  /** Applies the model to the providers that `host` can allocate from, once per provider. */
  applyToHost(host: Host): this {
    const model = this.#model;
    if (!model) return this;
    for (const provider of this.#fleet.trees.getReachableProviders(host)) {
      if (this.#modelledProviders.has(provider)) continue;
      this.#modelledProviders.add(provider);
      for (const [resourceClass, { used, promised }] of provider.inventories) {
        this.addAmount(provider, resourceClass, model.getUsed(provider, resourceClass, used) - used);
        const amount = (model.getPromised?.(provider, resourceClass) ?? promised) - promised;
        this.#addDelta({ provider, resourceClass, amount, isPromised: true });
      }
      const currentCount = provider.anchoredConsumerCount;
      this.#addDelta({
        provider,
        resourceClass: null,
        amount: (model.getConsumerCount?.(provider) ?? currentCount) - currentCount,
      });
    }
    return this;
  }

  /** Adds `allocations` to the usage `multiplier` times; -1 subtracts them. Unknown providers are skipped. */
  addAllocations(allocations: readonly ProviderTotal[], multiplier = 1): this {
    for (const { providerId, resources } of allocations) {
      const provider = this.#fleet.trees.get(providerId);
      if (!provider) continue;
      for (const { resourceClass, amount } of resources) this.addAmount(provider, resourceClass, amount * multiplier);
    }
    return this;
  }

  addAmount(provider: Provider, resourceClass: string, amount: number): void {
    this.#addDelta({ provider, resourceClass, amount });
  }

  /** Counts `consumer` on its hosts and in its server group; -1 removes it. Its allocations are not affected. */
  addMembership(consumer: GroupMember, sign: 1 | -1): this {
    for (const id of consumer.anchorIds) {
      this.#addDelta({ provider: this.#fleet.trees.get(id) as Provider, resourceClass: null, amount: sign });
    }
    if (consumer.serverGroup !== null) this.#addGroupMember(consumer, sign);
    return this;
  }

  /** Removes the current members from `group`, so that they no longer constrain new ones. Their usage stays. */
  removeGroupMembers(group: ServerGroupRecord): void {
    for (const member of [...this.#fleet.serverGroups.getMembers(group).values()]) this.#addGroupMember(member, -1);
  }

  [Symbol.dispose](): void {
    for (const [member, sign] of this.#memberChanges.reverse()) this.#fleet.serverGroups.addMember(member, -sign);
    this.#fleet.hostChanges.deferredReports.delete(this.#reportNewDeltas);
    for (const delta of this.#deltas) applyDelta(delta, -1);
    this.#reportDeltas(0, this.#reportedDeltaCount);
  }

  #addGroupMember(member: GroupMember, sign: number): void {
    this.#fleet.serverGroups.addMember(member, sign);
    this.#memberChanges.push([member, sign]);
  }

  #addDelta(delta: UsageDelta): void {
    if (delta.amount === 0) return;
    applyDelta(delta, 1);
    this.#deltas.push(delta);
    this.#fleet.hostChanges.deferredReports.add(this.#reportNewDeltas);
  }

  readonly #reportNewDeltas = (): void => {
    this.#reportDeltas(this.#reportedDeltaCount, this.#deltas.length);
    this.#reportedDeltaCount = this.#deltas.length;
  };

  #reportDeltas(start: number, end: number): void {
    if (start === end) return;
    for (const host of new Set(this.#deltas.slice(start, end).map((delta) => delta.provider.host))) {
      this.#fleet.hostChanges.add(host);
    }
  }
}

function applyDelta({ provider, resourceClass, amount, isPromised }: UsageDelta, sign: number): void {
  if (resourceClass === null) {
    provider.anchoredConsumerCount += sign * amount;
    return;
  }
  const inventoryUsage = provider.inventories.get(resourceClass);
  if (inventoryUsage) inventoryUsage[isPromised ? 'promised' : 'used'] += sign * amount;
}
