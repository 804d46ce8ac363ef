import type { ServerGroupRecord } from '../domain/server-group.ts';
import type { Host } from '../fleet/provider.ts';
import { range, sum } from '../lib/numbers.ts';
import type { Item } from './item.ts';
import { computeHostLowerBound } from './solver/bounds.ts';
import { type ConflictSet, Normalization, type Problem, type ProblemData } from './solver/problem.ts';
import type { Trial } from './trial.ts';

// The relaxation of a trial to vector bin packing over each host's totals. It allows every placement that the trial
// allows, but not conversely: the sums lose trees, sharing providers, quotas and domains wider than a host.

/** Items that must share a host. Most bundles have one item. */
export type Bundle = readonly Item[];

export function groupIntoBundles(items: readonly Item[]): Bundle[] {
  const getBundleKey = (item: Item): Item | ServerGroupRecord =>
    item.serverGroup?.policy === 'AFFINITY' && item.serverGroup.domain === 'host' ? item.serverGroup : item;
  return [...Map.groupBy(items, getBundleKey).values()];
}

function sumSizes(bundle: Bundle): number[] {
  return (bundle[0] as Item).sizes.map((_, dimension) => sum(bundle.map(({ sizes }) => sizes[dimension] as number)));
}

/** The problem of adding `bundles` to `trial`. It is valid while the trial is unchanged. */
export function buildProblem(trial: Trial, bundles: readonly Bundle[]): Problem {
  const { hosts } = trial;
  const byShape = new Map<number, Int8Array>();
  const fitsOnHost = (item: Item, host: number): boolean => {
    const verdicts = byShape.getOrInsertComputed(item.shape, () => new Int8Array(hosts.length));
    verdicts[host] ||= trial.fits(item, hosts[host] as Host) ? 1 : -1;
    return verdicts[host] === 1;
  };
  return {
    ...buildProblemData(trial, bundles),
    occupiedHosts: new Set([...trial.placed.values()].map(({ host }) => host.position)),
    allows: (bundle, host) => (bundles[bundle] as Bundle).every((item) => fitsOnHost(item, host)),
  };
}

/** A lower bound on the number of hosts for the placed items. */
export function computeLowerBound(trial: Trial): number {
  const amounts = buildProblemData(trial, groupIntoBundles([...trial.placed.keys()]));
  for (const [{ sizes }, { host }] of trial.placed) {
    for (const [dimension, size] of sizes.entries())
      (amounts.freeCapacities[host.position * sizes.length + dimension] as number) += size;
  }
  return computeHostLowerBound(amounts, range(amounts.itemCount));
}

export function sortLargestFirst(trial: Trial, items: readonly Item[]): Item[] {
  const bundles = items.map((item) => [item]);
  return new Normalization(buildProblemData(trial, bundles))
    .sortLargestFirst(range(items.length))
    .map((index) => items[index] as Item);
}

function buildProblemData({ classes, hosts, room }: Trial, bundles: readonly Bundle[]): ProblemData {
  const conflictSets = new Map<ServerGroupRecord, ConflictSet>();
  const getConflictSet = (group: ServerGroupRecord | undefined): ConflictSet | undefined =>
    group?.policy === 'ANTI_AFFINITY'
      ? conflictSets.getOrInsertComputed(group, () => ({ maxPerHost: group.maxPerDomain ?? 1 }))
      : undefined;
  return {
    dimensions: classes.length,
    itemCount: bundles.length,
    hostCount: hosts.length,
    sizes: Float64Array.from(bundles.flatMap(sumSizes)),
    freeCapacities: room.upperBounds,
    conflictSets: bundles.map(([item]) => getConflictSet(item?.serverGroup)),
  };
}
