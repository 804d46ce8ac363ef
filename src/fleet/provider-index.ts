import { LRUCache } from 'lru-cache';
import { isEqualExceptVersion, type ProviderRecord } from '../domain/provider.ts';
import { MultiMap } from '../lib/maps.ts';
import { compareBySerial, Host, hashConfiguration, Provider } from './provider.ts';

const INTERNED_SET_CHARACTERS = 1 << 22;
const NO_PROVIDERS: readonly Provider[] = [];

/** The provider trees, with lookups by id, name and aggregate. */
export class ProviderIndex {
  readonly #byId = new Map<string, Provider>();
  // Names are unique when a command ends, but two providers may swap theirs within one.
  readonly #byName = new Map<string, readonly Provider[]>();
  readonly #byAggregate = new MultiMap<string, Provider>();
  readonly #sharingByAggregate = new MultiMap<string, Provider>();
  readonly #roots = new Set<Provider>();
  readonly #freeSlots: number[] = [];
  #hosts: Host[] | undefined;
  #providers: Provider[] | undefined;
  #lastSerial = 0;
  readonly #nameSets = new LRUCache<string, ReadonlySet<string>, readonly string[]>({
    memoMethod: (_key, _stale, { context }) => new Set(context),
    maxSize: INTERNED_SET_CHARACTERS,
    sizeCalculation: (_, key) => key.length + 64,
  });
  /** Providers with equal traits or aggregates share one set, which keeps a search in the CPU cache. */
  readonly #internSet = (names: readonly string[]): ReadonlySet<string> =>
    this.#nameSets.memo(names.join(), { context: names });

  get size(): number {
    return this.#byId.size;
  }

  get nextSerial(): number {
    return this.#lastSerial + 1;
  }

  /** One more than the highest `Host.slot`: the length of an array that is indexed by slot. */
  get slotCount(): number {
    return this.#roots.size + this.#freeSlots.length;
  }

  /** Every tree, in the order in which the roots were created. */
  get hosts(): readonly Host[] {
    if (!this.#hosts) {
      const hosts = [...this.#roots].sort(compareBySerial).map((root) => root.host);
      for (const [position, host] of hosts.entries()) host.position = position;
      this.#hosts = hosts;
    }
    return this.#hosts;
  }

  /** Every provider, in order of creation. */
  get providers(): readonly Provider[] {
    this.#providers ??= [...this.#byId.values()].sort(compareBySerial);
    return this.#providers;
  }

  get(id: string): Provider | undefined {
    return this.#byId.get(id);
  }

  findByName(name: string): readonly Provider[] {
    return this.#byName.get(name) ?? NO_PROVIDERS;
  }

  getAggregateMembers(aggregateId: string): ReadonlySet<Provider> {
    return this.#byAggregate.get(aggregateId);
  }

  /** The sharing providers of other trees that have an aggregate in common with any provider of `host`. */
  getSharingProviders(host: Host): readonly Provider[] {
    return this.#sharingByAggregate.size === 0 ? NO_PROVIDERS : this.#getLinks(host).sharingProviders;
  }

  /** The providers of `host`, followed by its sharing providers. */
  getReachableProviders(host: Host): readonly Provider[] {
    return this.#sharingByAggregate.size === 0 ? host.providers : this.#getLinks(host).reachableProviders;
  }

  /**
   * Equal for hosts that differ only in names, ids and usage, and that reach the same sharing providers.
   * Only a request with `inTree` can distinguish two such hosts while they are empty. It is cached.
   */
  getConfigurationKey(host: Host): string {
    host.configurationKey ??= this.#computeConfigurationKey(host);
    return host.configurationKey;
  }

  /**
   * Equal for hosts with the same configuration key and the same usage of each inventory, overlays included.
   * It covers neither consumer counts nor the usage of sharing providers, which is common to such hosts.
   */
  getStateKey(host: Host): string {
    let key = this.getConfigurationKey(host);
    for (const { inventories } of host.providers)
      for (const { used, promised } of inventories.values())
        key += promised === 0 ? ` ${used}` : ` ${used}+${promised}`;
    return key;
  }

  /**
   * Adds or replaces a provider, whose parent must exist. Returns the hosts whose configuration changed:
   * none if `record` differs only in its generation.
   */
  put(record: ProviderRecord): Host[] {
    const parent = record.parentId === null ? null : (this.#byId.get(record.parentId) as Provider);
    const provider = this.#byId.get(record.id);
    if (!provider) return this.#add(record, parent);
    const previous = provider.record;
    if (isEqualExceptVersion(previous, record)) {
      provider.record = record;
      return [];
    }
    const previousHosts = this.#invalidate(provider);
    const changesLookups =
      previous.name !== record.name || previous.aggregates !== record.aggregates || previous.traits !== record.traits;
    if (changesLookups) this.#removeFromLookups(provider);
    provider.record = record;
    provider.refresh(previous, this.#internSet);
    if (changesLookups) this.#addToLookups(provider);
    if (provider.parent !== parent) this.#reparent(provider, parent);
    else if (!changesLookups) return previousHosts;
    return [...new Set([...previousHosts, ...this.#invalidate(provider)])];
  }

  /** Removes a provider that has no children. Returns the hosts whose configuration changed. */
  remove(id: string): Host[] {
    const provider = this.#byId.get(id) as Provider;
    const changedHosts = this.#invalidate(provider);
    this.#removeFromLookups(provider);
    this.#detach(provider);
    this.#byId.delete(id);
    this.#providers = undefined;
    return changedHosts;
  }

  #add(record: ProviderRecord, parent: Provider | null): Host[] {
    const provider = new Provider(record, parent?.host);
    this.#byId.set(record.id, provider);
    this.#lastSerial = Math.max(this.#lastSerial, record.serial);
    this.#providers = undefined;
    this.#attach(provider, parent);
    provider.refresh(undefined, this.#internSet);
    this.#addToLookups(provider);
    return this.#invalidate(provider);
  }

  #computeConfigurationKey(host: Host): string {
    const { providers } = host;
    let key = host.root.configurationKey;
    if (providers.length > 1) {
      const indexes = new Map<Provider | null, number>(providers.map((provider, index) => [provider, index]));
      key = hashConfiguration(
        providers.map(({ parent, configurationKey }) => `${indexes.get(parent)} ${configurationKey}`).join(),
      );
    }
    const sharingProviders = this.getSharingProviders(host);
    if (sharingProviders.length === 0) return key;
    for (const { id, configurationKey, isCordoned, host } of sharingProviders) {
      key += `\n${id} ${configurationKey} ${isCordoned} ${host.root.record.aggregates}`;
    }
    return hashConfiguration(key);
  }

  #getLinks(host: Host): NonNullable<Host['links']> {
    if (!host.links) {
      const linked = new Set<Provider>();
      for (const { aggregates } of host.providers) {
        for (const id of aggregates) {
          for (const provider of this.#sharingByAggregate.get(id)) if (provider.host !== host) linked.add(provider);
        }
      }
      const sharingProviders = [...linked].sort(compareBySerial);
      host.links = { sharingProviders, reachableProviders: host.providers.concat(sharingProviders) };
    }
    return host.links;
  }

  /**
   * Invalidates and returns the host of `provider`, and each host that reaches a sharing provider in its subtree:
   * a sharing provider inherits its tree, its cordon and its root's aggregates from its ancestors.
   */
  #invalidate(provider: Provider): Host[] {
    let hosts: Set<Host> | undefined;
    for (const { isSharing, aggregates } of this.#sharingByAggregate.size === 0
      ? NO_PROVIDERS
      : provider.getSubtree()) {
      if (!isSharing) continue;
      hosts ??= new Set([provider.host]);
      for (const id of aggregates) for (const { host } of this.#byAggregate.get(id)) hosts.add(host);
    }
    const changedHosts = hosts ? [...hosts] : [provider.host];
    for (const host of changedHosts) host.invalidate();
    return changedHosts;
  }

  #reparent(provider: Provider, parent: Provider | null): void {
    this.#detach(provider);
    const host = parent?.host ?? new Host(provider);
    for (const descendant of provider.getSubtree()) descendant.host = host;
    this.#attach(provider, parent);
  }

  #attach(provider: Provider, parent: Provider | null): void {
    provider.parent = parent;
    if (parent) {
      parent.children.push(provider);
    } else {
      provider.host.slot = this.#freeSlots.pop() ?? this.#roots.size;
      this.#roots.add(provider);
      this.#hosts = undefined;
    }
  }

  #detach(provider: Provider): void {
    if (provider.parent) {
      // From the end, because a rollback removes children in the reverse of the order that added them.
      provider.parent.children.splice(provider.parent.children.lastIndexOf(provider), 1);
    } else {
      provider.host.isRemoved = true;
      this.#freeSlots.push(provider.host.slot);
      this.#roots.delete(provider);
      this.#hosts = undefined;
    }
  }

  #addToLookups(provider: Provider): void {
    this.#byName.set(provider.name, this.findByName(provider.name).concat(provider));
    for (const id of provider.aggregates) {
      this.#byAggregate.add(id, provider);
      if (provider.isSharing) this.#sharingByAggregate.add(id, provider);
    }
  }

  #removeFromLookups(provider: Provider): void {
    const sameName = this.findByName(provider.name);
    if (sameName.length === 1) this.#byName.delete(provider.name);
    else this.#byName.set(provider.name, sameName.toSpliced(sameName.indexOf(provider), 1));
    for (const id of provider.aggregates) {
      this.#byAggregate.delete(id, provider);
      this.#sharingByAggregate.delete(id, provider);
    }
  }
}
