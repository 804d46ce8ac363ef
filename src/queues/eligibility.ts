import { LRUCache } from 'lru-cache';
import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import { EMPTY_USAGE } from '../fleet/usage-overlay.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import { SearchBudget } from '../search/budget.ts';
import { CompiledRequest } from '../search/compiled-request.ts';
import { HostSearch } from '../search/host-search.ts';
import { createUngroupedSelector } from './constraint-filter.ts';
import type { GrantContext } from './context.ts';
import type { Entry } from './entry.ts';
import { findUnchangedHost, listServerGroups, mayFitOn, type SearchResult, searchGang } from './gang-search.ts';
import { HostClassIndex, namesHosts } from './host-class-index.ts';
import { type Availability, countCopies, getHostAvailability } from './host-resources.ts';
import { type HostSet, HostSetTable } from './host-set.ts';
import type { Shape } from './shapes.ts';

/** The hosts of all cached `HostClassIndex`es together. */
const MAX_CLASSIFIED_HOSTS = 500_000;
const MAX_CLASS_INDEXES = 1024;
const HOSTS_PER_STEP = 128;

interface Cached<Result> {
  readonly result: Result;
  readonly configurationPosition: number;
  readonly globalVersion: number;
  readonly ruleVersion: number;
}

interface GangVerdict extends Cached<HostSet | undefined> {
  /** The outcome of the last search on an empty fleet, and the inputs that it had. */
  readonly search?: { readonly result: SearchResult; readonly inputKey: string } | undefined;
}

/**
 * Computes eligible hosts: those that could take a request if they were empty. Results are cached, and after
 * a reconfiguration only the changed hosts are evaluated again.
 */
export class EligibilityCache {
  /** Incremented by changes that can make a request valid or invalid: of policies, aggregates, names and server groups. */
  ruleVersion = 0;
  readonly #shapes = new WeakMap<Shape, Cached<HostSet | DomainError>>();
  readonly #gangs = new WeakMap<Entry, GangVerdict>();
  readonly #capacities = new WeakMap<Host, { readonly configurationKey: string; readonly capacity: Availability }>();
  /** By `Fleet.globalVersion` and the key of the constraints. */
  readonly #classIndexes = new LRUCache<string, HostClassIndex>({
    max: MAX_CLASS_INDEXES,
    maxSize: MAX_CLASSIFIED_HOSTS,
  });
  #allHosts: { readonly set: HostSet; readonly position: number } | undefined;
  readonly #sets: HostSetTable;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#sets = new HostSetTable(fleet);
    fleet.observe(({ kind }) => {
      if (
        kind === 'policy' ||
        kind === 'aggregate' ||
        kind === 'trait' ||
        kind === 'resourceClass' ||
        kind === 'serverGroup'
      )
        this.ruleVersion++;
    });
  }

  get allHosts(): HostSet {
    const { configurationChanges, trees } = this.#fleet;
    const { position } = configurationChanges;
    if (this.#allHosts?.position !== position) {
      const changed = configurationChanges.getHostsSince(this.#allHosts?.position ?? -Infinity);
      const hosts = changed ? [...changed] : trees.hosts;
      this.#allHosts = {
        set: this.#sets.update(
          changed && this.#allHosts?.set,
          hosts,
          hosts.filter(({ isRemoved }) => !isRemoved),
        ),
        position,
      };
    }
    return this.#allHosts.set;
  }

  /** What `host` has when it is empty. */
  getCapacity(host: Host): Availability {
    const { trees } = this.#fleet;
    const configurationKey = trees.getConfigurationKey(host);
    const cached = this.#capacities.get(host);
    if (cached?.configurationKey === configurationKey) return cached.capacity;
    const capacity = getHostAvailability(trees, host, EMPTY_USAGE);
    if (trees.getSharingProviders(host).length === 0) this.#capacities.set(host, { configurationKey, capacity });
    return capacity;
  }

  /** Returns an error if the shape names something that no longer exists, or a rule fails on it. */
  getShapeHosts(context: GrantContext, shape: Shape): HostSet | DomainError {
    const cached = this.#shapes.get(shape);
    if (cached && this.#isCurrent(cached)) return cached.result;
    const result = catchDomainError(() => this.#computeShapeHosts(context, shape, cached));
    this.#shapes.set(shape, { result, ...this.#getVersions() });
    // An update is no checkpoint: frequent reconfigurations could otherwise keep every commit from getting past it.
    if (!cached) context.budget.checkpoint();
    return result;
  }

  /** Does one short step of the work that all shapes with the constraints of `shape` share. Returns whether it is done. */
  warmUp(context: GrantContext, shape: Shape): boolean {
    const isDone = catchDomainError(() => {
      const selector = createUngroupedSelector(context, shape.request);
      const index = this.#getClassIndex(context, shape, selector);
      return index?.refresh(createEmptyHostFilter(context, selector), HOSTS_PER_STEP);
    });
    return isDone !== false;
  }

  /** The hosts that are eligible for any member. Undefined if the entry is invalid, or would not fit an empty fleet. */
  getEntryHosts(context: GrantContext, entry: Entry): HostSet | undefined {
    if (!entry.isGang) return this.#getNonEmptyHosts(context, entry.shapes[0] as Shape);
    const cached = this.#gangs.get(entry);
    if (cached && this.#isCurrent(cached)) return cached.result;

    const parts = new Set(entry.shapes.map((shape) => this.#getNonEmptyHosts(context, shape)));
    const hosts = parts.has(undefined) ? undefined : this.#getUnion([...parts] as HostSet[]);
    const search = hosts && this.#searchEmptyFleet(context, entry, hosts, cached?.search);
    const result = search?.result === 'impossible' ? undefined : hosts;
    this.#gangs.set(entry, { result, search, ...this.#getVersions() });
    if (!cached) context.budget.checkpoint();
    return result;
  }

  #getNonEmptyHosts(context: GrantContext, shape: Shape): HostSet | undefined {
    const hosts = this.getShapeHosts(context, shape);
    return hosts instanceof DomainError || hosts.size === 0 ? undefined : hosts;
  }

  #getUnion(sets: readonly HostSet[]): HostSet {
    if (sets.length === 1) return sets[0] as HostSet;
    return this.#sets.create(this.#fleet.trees.hosts.filter((host) => sets.some((set) => set.has(host))));
  }

  /** Reuses the `previous` search where it can, because a reconfiguration rarely changes the answer. */
  #searchEmptyFleet(
    context: GrantContext,
    entry: Entry,
    { hosts, capacity }: HostSet,
    previous: GangVerdict['search'],
  ): GangVerdict['search'] {
    const fleet = this.#fleet;
    const rules = JSON.stringify([fleet.globalVersion, listServerGroups(fleet, entry)]);
    const memberHostCount = entry.shapes.reduce(
      (count, shape) => count + (this.#getNonEmptyHosts(context, shape)?.size ?? 0),
      0,
    );
    const inputKey = `${rules} ${memberHostCount} ${[...capacity]}`;
    const placements =
      typeof previous?.result === 'object' && previous.inputKey.startsWith(rules) ? previous.result : undefined;
    if (placements?.every((placement) => findUnchangedHost(fleet, placement))) return previous;
    if (previous?.inputKey === inputKey && entry.isLarge) return previous;
    if (placements && entry.isLarge && mayFitOn(context, entry, hosts, EMPTY_USAGE)) return previous;
    const searchHosts = (someHosts: readonly Host[]): SearchResult =>
      searchGang(context, entry, { purpose: 'empty', hosts: someHosts, usage: EMPTY_USAGE, isFleetEmpty: true });
    // A placement on a few hosts proves feasibility too, and most gangs have one.
    const prefixLength = entry.isLarge ? Infinity : 2 * entry.members.length;
    const prefixResult = hosts.length > 2 * prefixLength ? searchHosts(hosts.slice(0, prefixLength)) : undefined;
    return { result: typeof prefixResult === 'object' ? prefixResult : searchHosts(hosts), inputKey };
  }

  #computeShapeHosts(context: GrantContext, shape: Shape, cached: Cached<HostSet | DomainError> | undefined): HostSet {
    const { fleet, transaction, scheduler, budget } = context;
    const { request, requirements } = shape;
    // This throws if the server group is gone.
    if (request.hints.serverGroup !== null) scheduler.createSelector(transaction, request);
    const selector = createUngroupedSelector(context, request);
    const compiled = new CompiledRequest(fleet, request.request);
    const base =
      cached?.globalVersion === fleet.globalVersion && !(cached.result instanceof DomainError)
        ? cached.result
        : undefined;
    const changed = base && fleet.configurationChanges.getHostsSince(cached?.configurationPosition as number);
    budget.spend(STEP_COSTS.selector);

    const fitsWhenEmpty = (host: Host): boolean => {
      if (countCopies(this.getCapacity(host), requirements) === 0) return false;
      budget.spend(STEP_COSTS.hostSearch);
      return transaction.runWithUsageOverlay(
        host,
        EMPTY_USAGE,
        () => HostSearch.open(compiled, host, new SearchBudget(), { skipSymmetric: true })?.next() ?? false,
      );
    };
    const index = changed ? undefined : this.#getClassIndex(context, shape, selector);
    if (index) {
      index.refresh(createEmptyHostFilter(context, selector));
      return index.getUnion(fitsWhenEmpty);
    }

    budget.spend(2 * STEP_COSTS.tableLookup * (changed?.size ?? fleet.trees.hosts.length));
    const namesTree = request.request.groups.some(({ inTree }) => inTree !== null);
    const verdicts = new Map<string | Host, boolean>();
    const hosts = changed ? [...changed] : fleet.trees.hosts;
    const fitting = hosts.filter((host) => {
      const key = namesTree || host.isRemoved ? host : fleet.trees.getConfigurationKey(host);
      return verdicts.get(key) ?? verdicts.getOrInsert(key, !host.isRemoved && fitsWhenEmpty(host));
    });
    using overlay = transaction.openOverlay(EMPTY_USAGE);
    if (selector.filters.some(({ dependsOn }) => dependsOn === 'usage'))
      for (const host of fitting) overlay.applyToHost(host);
    return this.#sets.update(changed && base, hosts, selector.filterHosts(fitting));
  }

  /** Undefined if hosts must be evaluated one by one. A plugin's filter may read a host's name, or the amounts. */
  #getClassIndex(
    { fleet, scheduler }: GrantContext,
    { request, constraints }: Shape,
    selector: HostSelector,
  ): HostClassIndex | undefined {
    const { pluginGuard } = scheduler.registry;
    const usesPlugin = selector.filters.some(({ policy }) =>
      policy?.filters.some(({ name }) => pluginGuard.hasRuleNamed(name)),
    );
    if (usesPlugin || namesHosts(request)) return undefined;
    const key = `${fleet.globalVersion} ${constraints.key}`;
    const index = this.#classIndexes.get(key) ?? new HostClassIndex(fleet, this.#sets, request);
    this.#classIndexes.set(key, index, { size: Math.min(1 + fleet.trees.slotCount, MAX_CLASSIFIED_HOSTS) });
    return index;
  }

  #getVersions(): Omit<Cached<never>, 'result'> {
    const { configurationChanges, globalVersion } = this.#fleet;
    return { configurationPosition: configurationChanges.position, globalVersion, ruleVersion: this.ruleVersion };
  }

  #isCurrent(cached: Cached<unknown>): boolean {
    return (
      cached.ruleVersion === this.ruleVersion &&
      cached.configurationPosition === this.#fleet.configurationChanges.position
    );
  }
}

function createEmptyHostFilter({ transaction, budget }: GrantContext, selector: HostSelector): (host: Host) => boolean {
  return (host) => {
    budget.spend(STEP_COSTS.hostSearch);
    return transaction.runWithUsageOverlay(host, EMPTY_USAGE, () => !selector.findFailedFilter(host));
  };
}
