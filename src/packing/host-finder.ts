import type { PlacementRequest } from '../domain/request.ts';
import { hasAny } from '../domain/set-filter.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import { matchesGroupFilters, matchesRoot } from '../search/eligibility.ts';
import type { HostQuery } from './host-tree.ts';
import { type Item, isOrderDependent } from './item.ts';
import type { Trial } from './trial.ts';

type HostPreference = Partial<Pick<HostQuery, 'direction' | 'minPosition' | 'accepts'>>;

/**
 * Finds hosts for a sequence of items through the capacity table's tree. It remembers each rejection for all the items
 * that share its cause, so it is valid only while usage grows: call `reset` after anything is released.
 */
export class HostFinder {
  /** The number of hosts searched. */
  searchCount = 0;
  /** Excluded tree nodes by constraint key, for causes that do not depend on usage. */
  readonly #staticExclusions = new Map<string | number, Set<number>>();
  /** The other excluded nodes, by shape or by constraint key. */
  readonly #exclusions = new Map<string | number, Set<number>>();
  readonly #trial: Trial;
  readonly #maxSearchCount: number;

  /** After `maxSearchCount` searches it finds no more hosts. */
  constructor(trial: Trial, maxSearchCount = Infinity) {
    this.#trial = trial;
    this.#maxSearchCount = maxSearchCount;
  }

  /** The preferred host among those where `item` fits. By default, the oldest. */
  findHost(item: Item, { direction = 0, minPosition = 0, accepts }: HostPreference = {}): Host | undefined {
    const trial = this.#trial;
    const selector = trial.getSelector(item);
    if (!selector || this.searchCount >= this.#maxSearchCount) return undefined;
    const { tree } = trial.room;
    const exclusions = [this.#staticExclusions, this.#exclusions].flatMap((nodesByKey) =>
      nodesByKey.size === 0 ? [] : [item.constraintKey, item.shape].flatMap((key) => nodesByKey.get(key) ?? []),
    );
    const fitsOnHost = (host: Host): boolean => {
      if (accepts?.(host) === false || this.searchCount++ >= this.#maxSearchCount) return false;
      if (trial.fits(item, host)) return true;
      if (trial.getError(item)) return false;
      // A policy's filter may read the amounts; a hint does not.
      const failedFilter = selector.findFailedFilter(host);
      const failsAnyAmount =
        !item.isResize &&
        (failedFilter
          ? !failedFilter.policy
          : !hasMatchingProviders(trial.transaction.fleet, item.order.request, host));
      const isStatic = failsAnyAmount && !item.serverGroup && !isOrderDependent(item);
      const nodesByKey = isStatic ? this.#staticExclusions : this.#exclusions;
      tree.exclude(
        nodesByKey.getOrInsertComputed(failsAnyAmount ? item.constraintKey : item.shape, () => new Set()),
        host,
      );
      return false;
    };
    return tree.findBest({ sizes: item.sizes, direction, minPosition, exclusions, accepts: fitsOnHost });
  }

  reset(): void {
    this.#exclusions.clear();
  }
}

/** A necessary condition for a candidate on `host` that ignores all amounts. */
export function hasMatchingProviders({ trees }: Fleet, request: PlacementRequest, host: Host): boolean {
  const providers = trees.getReachableProviders(host);
  return (
    matchesRoot(host, request) &&
    request.groups.every((group) => {
      const inTree =
        group.inTree === null
          ? providers
          : providers.filter((provider) => provider.host === trees.get(group.inTree as string)?.host);
      return (
        inTree.some((provider) => matchesGroupFilters(provider, group)) &&
        group.traits.anyOf.every((names) => providers.some(({ traits }) => hasAny(traits, names)))
      );
    })
  );
}
