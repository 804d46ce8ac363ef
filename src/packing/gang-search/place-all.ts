import { LIMITS } from '../../domain/limits.ts';
import type { ServerGroupRecord } from '../../domain/server-group.ts';
import type { Host } from '../../fleet/provider.ts';
import { MultiMap } from '../../lib/maps.ts';
import type { Item } from '../item.ts';
import { sortLargestFirst } from '../model.ts';
import type { Trial } from '../trial.ts';
import { placeByBacktracking } from './backtracking.ts';
import { DemandBounds, groupByDomain } from './demand.ts';
import { type SearchOutcome, SearchSpace } from './search-space.ts';
import { STEP_COSTS, type StepBudget } from './step-budget.ts';

const MAX_REORDERINGS = 3;

/** The default budget: `LIMITS.gangSearchSteps`, plus about two greedy passes over the items and the hosts. */
export function createDefaultBudget(
  trial: Trial,
  itemCount = trial.items.length,
  hostCount = trial.hosts.length,
): StepBudget {
  return trial.searchLimit.createChild(LIMITS.gangSearchSteps + 3 * (itemCount * STEP_COSTS.placement + hostCount));
}

/**
 * Places all of `items`, none of which is a resize, on `hosts`, or leaves the trial unchanged. It tries counting
 * bounds, then greedy passes, which take near-linear work and solve most inputs, then exhaustive backtracking.
 */
export function placeAll(
  trial: Trial,
  items: readonly Item[],
  hosts: readonly Host[],
  budget: StepBudget,
): SearchOutcome {
  if (items.length === 0) return 'placed';
  if (budget.isExhausted) return 'budgetExhausted';
  budget.spend((items.length + hosts.length) * STEP_COSTS.providerVisit);
  if (!new DemandBounds(trial, items).mayFitOn(hosts)) return 'impossible';

  const space = new SearchSpace(trial, items, hosts, budget);
  const savepoint = trial.steps;
  const excludedHosts = new MultiMap<ServerGroupRecord | undefined, Host>();
  let order = sortHardestFirst(trial, items, new Set());
  for (let reorderings = 0, pass = 0; reorderings <= MAX_REORDERINGS && pass < LIMITS.gangAttempts; pass++) {
    const failedItems = placeGreedily(space, order, excludedHosts, pass === 0);
    if (failedItems.length === 0) return 'placed';
    const failedDomains = findFailedAffinityDomains(space, order, failedItems);
    trial.undo(savepoint);
    if (budget.isExhausted) return 'budgetExhausted';
    if (failedItems[0] === order[0] && excludedHosts.size === 0) return space.failureOutcome;
    if (budget.remainingSteps < budget.stepCount / (pass + 1)) break;

    for (const [group, domain] of failedDomains) for (const host of domain) excludedHosts.add(group, host);
    if (failedDomains.size > 0) continue;
    // Squeaky-wheel optimisation: the items that failed go first in the next pass.
    order = sortHardestFirst(trial, order, new Set(failedItems.map((item) => item.shape)));
    reorderings++;
  }
  return placeByBacktracking(space, order);
}

/**
 * `failedShapes` first, then pinned items, then by decreasing size. Items of one shape are adjacent, and each item
 * follows those that its `sameHostAs` names.
 */
function sortHardestFirst(trial: Trial, items: readonly Item[], failedShapes: ReadonlySet<number>): Item[] {
  const getRank = (item: Item): number => (failedShapes.has(item.shape) ? 0 : item.order.hints.host === null ? 2 : 1);
  const bySize = failedShapes.size === 0 ? sortLargestFirst(trial, items) : items;
  const sorted = [...Map.groupBy(bySize, (item) => item.shape).values()].flat().sort((a, b) => getRank(a) - getRank(b));
  if (sorted.every((item) => item.namedBy.length === 0)) return sorted;

  const pendingIds = new Set(sorted.map((item) => item.order.consumer.id));
  const isReady = ({ order }: Item): boolean =>
    pendingIds.has(order.consumer.id) && !order.hints.sameHostAs.some((id) => pendingIds.has(id));
  const ordered = new Set<Item>();
  for (const first of sorted) {
    const queue = [first];
    for (const item of queue) {
      if (!isReady(item)) continue;
      ordered.add(item);
      pendingIds.delete(item.order.consumer.id);
      queue.push(...item.namedBy);
    }
  }
  // What remains is in a cycle of `sameHostAs`, and fails when it is tried.
  return [...ordered.union(new Set(sorted))];
}

/**
 * One greedy pass, which returns the items that found no host. Each item starts from the host of the previous item
 * with the same shape or, if `isNextFit`, with the same constraints, so no host is searched once for every item.
 */
function placeGreedily(
  space: SearchSpace,
  order: readonly Item[],
  excludedHosts: MultiMap<ServerGroupRecord | undefined, Host>,
  isNextFit: boolean,
): Item[] {
  const { hosts, budget } = space;
  const startIndexes = new Map<string | number, number>();
  const failedShapes = new Set<number>();
  const placeItem = (item: Item): boolean => {
    if (failedShapes.has(item.shape)) return false;
    const key = isNextFit ? item.constraintKey : item.shape;
    const startIndex = startIndexes.get(key) ?? 0;
    const excluded = excludedHosts.get(item.serverGroup);
    for (let offset = 0; offset < hosts.length && !budget.isExhausted; offset++) {
      const index = (startIndex + offset) % hosts.length;
      const host = hosts[index] as Host;
      if (excluded.has(host) || !space.fits(item, host) || !space.place(item, host)) continue;
      startIndexes.set(key, index);
      return true;
    }
    failedShapes.add(item.shape);
    return false;
  };
  const [first, ...others] = order as [Item, ...Item[]];
  return placeItem(first) ? others.filter((item) => !placeItem(item)) : [first];
}

/** For each affinity group that a pass placed only in part, the hosts of the domain that its first member chose. */
function findFailedAffinityDomains(
  { trial, hosts, budget }: SearchSpace,
  items: readonly Item[],
  failedItems: readonly Item[],
): Map<ServerGroupRecord, Host[]> {
  const failedGroups = new Set(failedItems.map((item) => item.serverGroup));
  const domains = new Map<ServerGroupRecord, Host[]>();
  for (const item of items) {
    const { serverGroup: group } = item;
    const host = trial.placed.get(item)?.host;
    if (!host || group?.policy !== 'AFFINITY' || !failedGroups.has(group) || domains.has(group) || budget.isExhausted)
      continue;
    domains.set(
      group,
      groupByDomain(trial.transaction.fleet, hosts, group.domain).find((domain) => domain.includes(host)) ?? [],
    );
    budget.spend(hosts.length * STEP_COSTS.providerVisit);
  }
  return domains;
}
