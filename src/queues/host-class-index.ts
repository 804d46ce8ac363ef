import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { type Host, hashConfiguration } from '../fleet/provider.ts';
import type { HostSet, HostSetTable } from './host-set.ts';

const MAX_CACHED_UNIONS = 64;

/** Whether a request can distinguish two empty hosts that have the same configuration. */
export function namesHosts({ request, hints }: SchedulingRequest): boolean {
  const { host, onlyHosts, avoidHosts } = hints;
  return host !== null || onlyHosts !== null || avoidHosts.length > 0 || request.groups.some(({ inTree }) => inTree);
}

/**
 * The hosts that pass the filters of some `Constraints` when empty, in equivalence classes: whatever its amounts, a
 * request with those constraints fits all hosts of a class or none. So a new shape needs one search for each class.
 * It follows the feed of reconfigured hosts, and is valid for one `Fleet.globalVersion`.
 */
export class HostClassIndex {
  readonly #hostsByClass = new Map<string, Set<Host>>();
  readonly #classByHost = new Map<Host, string>();
  /** By `getUnion`'s verdicts on the classes. Cleared when any class changes. */
  readonly #unions = new Map<string, HostSet>();
  /** The class of each configuration in `#pendingHosts` that was seen already. Null if it fails a filter. */
  readonly #classByConfiguration = new Map<string, string | null>();
  #pendingHosts: Host[] = [];
  #feedPosition = -Infinity;
  /** The traits and aggregates, and the capabilities, that the constraints name. */
  readonly #names: readonly string[];
  readonly #capabilityKeys: readonly string[];
  readonly #fleet: Fleet;
  readonly #sets: HostSetTable;

  /** `namesHosts` must be false for the request. */
  constructor(
    fleet: Fleet,
    sets: HostSetTable,
    { request: { groups, rootTraits, rootCapabilities } }: SchedulingRequest,
  ) {
    this.#fleet = fleet;
    this.#sets = sets;
    const setFilters = [rootTraits, ...groups.flatMap(({ traits, aggregates }) => [traits, aggregates])];
    this.#names = [...new Set(setFilters.flatMap(({ anyOf, forbidden }) => [...anyOf.flat(), ...forbidden]))];
    const capabilityFilters = [...rootCapabilities, ...groups.flatMap(({ capabilities }) => capabilities)];
    this.#capabilityKeys = [...new Set(capabilityFilters.map(({ key }) => key))];
  }

  /** Classifies up to `maxHostCount` changed hosts, and returns whether the index is now current. */
  refresh(passesFilters: (host: Host) => boolean, maxHostCount = Infinity): boolean {
    const { configurationChanges, trees } = this.#fleet;
    const changedHosts = configurationChanges.getHostsSince(this.#feedPosition);
    if (changedHosts) for (const host of changedHosts) this.#pendingHosts.push(host);
    else this.#pendingHosts = [...this.#classByHost.keys(), ...trees.hosts];
    this.#feedPosition = configurationChanges.position;
    for (const host of this.#pendingHosts.splice(-maxHostCount)) {
      const classifyHost = (): string | null => (passesFilters(host) ? this.#formatClassKey(host) : null);
      this.#setClass(
        host,
        host.isRemoved
          ? null
          : this.#classByConfiguration.getOrInsertComputed(trees.getConfigurationKey(host), classifyHost),
      );
    }
    if (this.#pendingHosts.length > 0) return false;
    this.#classByConfiguration.clear();
    return true;
  }

  /** The hosts of the classes for which `accepts`, which is called with one host of each, is true. */
  getUnion(accepts: (host: Host) => boolean): HostSet {
    const classes = [...this.#hostsByClass.values()];
    const verdicts = classes.map((hosts) => Number(accepts(hosts.values().next().value as Host)));
    if (this.#unions.size > MAX_CACHED_UNIONS) this.#unions.clear();
    return this.#unions.getOrInsertComputed(verdicts.join(''), () =>
      this.#sets.create(classes.flatMap((hosts, index) => (verdicts[index] ? [...hosts] : []))),
    );
  }

  #setClass(host: Host, key: string | null): void {
    const previous = this.#classByHost.get(host) ?? null;
    if (key === previous) return;
    this.#unions.clear();
    const previousClass = this.#hostsByClass.get(previous as string);
    if (previousClass?.delete(host) && previousClass.size === 0) this.#hostsByClass.delete(previous as string);
    if (key === null) {
      this.#classByHost.delete(host);
    } else {
      this.#classByHost.set(host, key);
      this.#hostsByClass.getOrInsertComputed(key, () => new Set()).add(host);
    }
  }

  /** The configuration of `host`, without the traits, aggregates and capabilities that the constraints do not name. */
  #formatClassKey(host: Host): string {
    const { trees } = this.#fleet;
    const indexes = new Map(host.providers.map((provider, index) => [provider, index]));
    const providers = trees
      .getReachableProviders(host)
      .map((provider) => [
        provider.host === host ? provider.parent && indexes.get(provider.parent) : provider.id,
        [provider.record.inventories, provider.isCordoned, provider.isSharing],
        this.#names.filter((name) => provider.traits.has(name) || provider.aggregates.has(name)),
        this.#capabilityKeys.map((key) => provider.capabilities.get(key)),
      ]);
    return hashConfiguration(JSON.stringify(providers));
  }
}
