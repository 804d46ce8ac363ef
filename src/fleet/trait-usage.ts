import type { ConsumerRecord, ProviderTotal } from '../domain/consumer.ts';
import { BASE_CLASSES, type TraitAmount } from '../domain/resources.ts';
import { sum } from '../lib/numbers.ts';
import type { Provider } from './provider.ts';
import type { FleetTopology } from './topology.ts';
import { ProviderAmounts } from './usage-index.ts';

export type AccountKind = 'project' | 'queue';
type TraitResource = Omit<TraitAmount, 'amount'>;

/** A trait on a root, such as a host's GPU model, applies to its whole tree. */
export function hasTrait(provider: Provider | undefined, trait: string): boolean {
  return provider !== undefined && (provider.traits.has(trait) || provider.host.root.traits.has(trait));
}

function sumWithTrait({ trees }: FleetTopology, allocations: readonly ProviderTotal[], limit: TraitResource): number {
  const matching = allocations.filter(({ providerId }) => hasTrait(trees.get(providerId), limit.trait));
  const resources = matching.flatMap((allocation) => allocation.resources);
  return sum(resources.map(({ resourceClass, amount }) => (resourceClass === limit.resourceClass ? amount : 0)));
}

/** What `consumer` counts against `limit`: during a move, the larger of its two ends. */
export function getChargedTraitAmount(
  fleet: FleetTopology,
  { allocations, move }: ConsumerRecord,
  limit: TraitResource,
): number {
  return Math.max(sumWithTrait(fleet, allocations, limit), sumWithTrait(fleet, move?.allocations ?? [], limit));
}

class AccountUsage {
  readonly byProvider = new ProviderAmounts();
  readonly movingConsumers = new Map<string, ConsumerRecord>();
  /** The sums that have been read, kept up to date while `topologyVersion` is unchanged. */
  readonly sums = new Map<string, TraitResource & { amount: number }>();
  topologyVersion = -1;

  get isEmpty(): boolean {
    return this.movingConsumers.size === 0 && this.byProvider.byClass.values().every(({ size }) => size === 0);
  }
}

/**
 * The usage of each project and queue by provider, for limits that name a trait. Traits are looked up when it is
 * read, so that a limit follows a provider's current traits. `BASE_CLASSES` are omitted, which keeps it small.
 */
export class TraitUsageIndex {
  readonly #accounts: Record<AccountKind, Map<string, AccountUsage>> = { project: new Map(), queue: new Map() };
  readonly #fleet: FleetTopology;

  constructor(fleet: FleetTopology) {
    this.#fleet = fleet;
  }

  getAmount(kind: AccountKind, name: string, limit: TraitResource): number {
    const fleet = this.#fleet;
    const account = this.#accounts[kind].get(name);
    if (!account) return 0;
    if (account.topologyVersion !== fleet.topologyVersion) account.sums.clear();
    account.topologyVersion = fleet.topologyVersion;
    const { amount } = account.sums.getOrInsertComputed(`${limit.resourceClass} ${limit.trait}`, () => ({
      ...limit,
      amount: sumWithTrait(fleet, this.listAllocations(kind, name), limit),
    }));
    const getExcess = (consumer: ConsumerRecord): number =>
      getChargedTraitAmount(fleet, consumer, limit) - sumWithTrait(fleet, consumer.allocations, limit);
    return amount + sum(account.movingConsumers.values().map(getExcess));
  }

  listAllocations(kind: AccountKind, name: string): ProviderTotal[] {
    return [...(this.#accounts[kind].get(name)?.byProvider.byClass ?? [])].flatMap(([resourceClass, amounts]) =>
      Array.from(amounts, ([providerId, amount]) => ({ providerId, resources: [{ resourceClass, amount }] })),
    );
  }

  /** `sign` is -1 to subtract, here and below. */
  addAllocations(kind: AccountKind, name: string, allocations: readonly ProviderTotal[], sign: number): void {
    for (const { providerId, resources } of allocations) {
      for (const resource of resources) {
        if (BASE_CLASSES.includes(resource.resourceClass)) continue;
        const totals = [{ providerId, resources: [resource] }];
        this.#updateAccount(kind, name, ({ byProvider, sums }) => {
          byProvider.add(totals, sign);
          for (const cached of sums.values()) cached.amount += sign * sumWithTrait(this.#fleet, totals, cached);
        });
      }
    }
  }

  /** Adds everything but the source allocations of the consumer's project, which the database sums at startup. */
  addTrackedState(consumer: ConsumerRecord, sign: number): void {
    const { id, projectId, queue, allocations, move } = consumer;
    if (queue !== null) this.addAllocations('queue', queue, allocations, sign);
    if (!move) return;
    const updateMoving = ({ movingConsumers }: AccountUsage): unknown =>
      sign > 0 ? movingConsumers.set(id, consumer) : movingConsumers.delete(id);
    this.#updateAccount('project', projectId, updateMoving);
    if (queue !== null) this.#updateAccount('queue', queue, updateMoving);
  }

  #updateAccount(kind: AccountKind, name: string, update: (account: AccountUsage) => void): void {
    const account = this.#accounts[kind].getOrInsertComputed(name, () => new AccountUsage());
    update(account);
    if (account.isEmpty) this.#accounts[kind].delete(name);
  }
}
