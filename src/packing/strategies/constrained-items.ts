import type { ServerGroupRecord } from '../../domain/server-group.ts';
import { sortHostsByDevices } from '../gang-search/host-order.ts';
import { createDefaultBudget, placeAll } from '../gang-search/place-all.ts';
import type { StepBudget } from '../gang-search/step-budget.ts';
import { HostFinder } from '../host-finder.ts';
import { type Item, isConstrained } from '../item.ts';
import { sortLargestFirst } from '../model.ts';
import type { Trial } from '../trial.ts';
import { placeOnFewHosts } from './placement-order.ts';

/** Whether the vector model cannot express the item's constraints: it has no racks or zones. */
export function needsExactPlacement(item: Item): boolean {
  const { policy, domain } = item.serverGroup ?? {};
  return isConstrained(item) || ((policy === 'AFFINITY' || policy === 'ANTI_AFFINITY') && domain !== 'host');
}

/** Places pinned items and resizes, then each set of items that must be together, then the rest. */
export function placeConstrainedItems(trial: Trial, items: readonly Item[]): void {
  const sorted = sortLargestFirst(trial, items);
  const hasHost = ({ order, isResize }: Item): boolean => isResize || order.hints.host !== null;
  placeOnFewHosts(trial, sorted.filter(hasHost));

  const sets = new Map<ServerGroupRecord | Item, Item[]>();
  for (const item of sorted.filter((other) => !hasHost(other) && other.order.hints.sameHostAs.length === 0)) {
    const key = item.serverGroup?.policy === 'AFFINITY' ? item.serverGroup : item;
    sets.getOrInsertComputed(key, () => []).push(...collectColocatedItems(item).filter((other) => !hasHost(other)));
  }
  const budget = createBudgetForSets(trial, sets.size);
  for (const members of sets.values())
    if (members.length > 1) placeAll(trial, members, trial.hosts, budget.slice(1 / 2));
  placeOnFewHosts(trial, sorted);
}

/** Moves each partly placed affinity group to a domain that holds all its members, if the search finds one. */
export function completeAffinityGroups(trial: Trial): void {
  const groups = Map.groupBy(trial.items, (item) => item.serverGroup);
  const budget = createBudgetForSets(trial, groups.size);
  for (const [group, members] of groups) {
    if (group?.policy !== 'AFFINITY' || budget.isExhausted) continue;
    const placed = members.filter((item) => trial.placed.has(item));
    if (placed.length === 0 || placed.length === members.length || members.some((item) => item.isResize)) continue;
    const savepoint = trial.steps;
    const isRemoved = placed.every((item) => trial.remove(item));
    if (!isRemoved || placeAll(trial, members, trial.hosts, budget.slice(1 / 2)) !== 'placed') trial.undo(savepoint);
  }
}

/**
 * If earlier items took the capacity that an unplaced item needs, searches for a placement of all of them together.
 * Items that fit on no host alone, or that a quota refuses, stay unplaced. If the search fails, nothing changes.
 */
export function completeBatch(trial: Trial): void {
  const missingItems = trial.unplaced.filter(
    (item) => !item.isResize && trial.getError(item)?.code !== 'QUOTA_EXCEEDED',
  );
  if (missingItems.length === 0 || trial.placed.size === 0) return;
  const placements = trial.savePlacements();
  const resizes = placements.filter(([item]) => item.isResize);
  trial.undo(0);
  trial.restorePlacements(resizes);

  const finder = new HostFinder(trial);
  const addedItems = missingItems.filter((item) => item.order.hints.sameHostAs.length > 0 || finder.findHost(item));
  const items = [...placements.flatMap(([item]) => (item.isResize ? [] : item)), ...addedItems];
  const isSearchable = addedItems.length > 0 && trial.placed.size === resizes.length;
  if (isSearchable && placeAll(trial, items, sortHostsByDevices(trial), createDefaultBudget(trial)) === 'placed')
    return;
  trial.undo(0);
  trial.restorePlacements(placements);
}

/** Each set costs at least one pass over the hosts. */
function createBudgetForSets(trial: Trial, setCount: number): StepBudget {
  return createDefaultBudget(trial, 2 * trial.items.length, setCount * trial.hosts.length);
}

/** `item`, then the items whose `sameHostAs` names only it, transitively. */
function collectColocatedItems(item: Item): Item[] {
  const colocated = new Set([item]);
  for (const { namedBy, order } of colocated) {
    for (const referrer of namedBy)
      if (referrer.order.hints.sameHostAs.join() === order.consumer.id) colocated.add(referrer);
  }
  return [...colocated];
}
