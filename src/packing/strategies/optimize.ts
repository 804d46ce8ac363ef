import { range } from '../../lib/numbers.ts';
import { sliceEffort } from '../effort.ts';
import { HostFinder } from '../host-finder.ts';
import { getRelatedConsumerIds, type Item, isConstrained, isOrderDependent } from '../item.ts';
import { type Bundle, buildProblem, computeLowerBound, groupIntoBundles, sortLargestFirst } from '../model.ts';
import { computeHostLowerBound, computeItemUpperBound } from '../solver/bounds.ts';
import { solveProblem } from '../solver/solve.ts';
import { defineStrategy } from '../strategy.ts';
import type { Trial } from '../trial.ts';
import { needsExactPlacement, placeConstrainedItems } from './constrained-items.ts';
import { placeOnFewHosts } from './placement-order.ts';
import { ruinAndRecreate } from './ruin-and-recreate.ts';

/** The share of the time for the vector solver, if the trial rejected part of its first packing. */
const SHARE_IF_INEXACT = 0.25;
/** The same if not all items fit. Ruin and recreate then exchanges placed items for unplaced ones. */
const SHARE_IF_OVERSUBSCRIBED = 0.8;

/**
 * Packs by each host's totals, which is fast, and applies the result to the trial, which is exact. If the trial rejects
 * part of it, the remaining time goes to ruin and recreate on the trial itself.
 */
export const optimize = defineStrategy({
  name: 'optimize',
  description: 'Places as many items as it can, then on as few hosts as it can, until the time limit or the bound.',
  weigher: 'stack',
  plan(trial, effort) {
    const admissible = selectWithinQuotas(trial);
    const isDone = createOptimalityTest(trial, admissible);

    placeConstrainedItems(trial, admissible.filter(needsExactPlacement));
    const savepoint = trial.steps;
    const bundles = groupIntoBundles(admissible.filter((item) => !needsExactPlacement(item)));
    const problem = buildProblem(trial, bundles);
    const timeAtStart = effort.timeLeftMs();
    const isExact = applyPacking(trial, bundles, solveProblem(problem, sliceEffort(effort, 0)));
    const applyMs = timeAtStart - effort.timeLeftMs();

    if (!isDone() && effort.timeLeftMs() > applyMs) {
      const share = isExact
        ? trial.placed.size === admissible.length
          ? 1
          : SHARE_IF_OVERSUBSCRIBED
        : SHARE_IF_INEXACT;
      const firstPlan = trial.savePlacements();
      const firstHostCount = trial.hostsUsed;
      trial.undo(savepoint);
      applyPacking(
        trial,
        bundles,
        solveProblem(problem, sliceEffort(effort, share * (1 - applyMs / 2 / effort.timeLeftMs()))),
      );
      if ((firstPlan.length - trial.placed.size || trial.hostsUsed - firstHostCount) > 0) {
        trial.undo(savepoint);
        trial.restorePlacements(firstPlan);
      }
    }
    ruinAndRecreate(trial, effort, isDone);
  },
});

/** Returns a test of whether the trial's plan meets the bounds, and so is optimal. `trial` must be empty. */
function createOptimalityTest(trial: Trial, items: readonly Item[]): () => boolean {
  const byShape = new Map<number, boolean>();
  const finder = new HostFinder(trial);
  // An item may fit only after an item that it names is placed, or a resize has released capacity.
  const isStatic = !items.some(isOrderDependent);
  const feasible = items.filter((item) =>
    isStatic
      ? byShape.getOrInsertComputed(item.shape, () => finder.findHost(item) !== undefined)
      : trial.getSelector(item) || getRelatedConsumerIds(item.order).length > 0,
  );
  const amounts = buildProblem(
    trial,
    feasible.map((item) => [item]),
  );
  const all = range(feasible.length);
  const maxCount = isStatic ? computeItemUpperBound(amounts, all) : all.length;
  const hasChoice = feasible.some((item) => !isConstrained(item));
  return () =>
    trial.placed.size >= maxCount &&
    (!hasChoice ||
      trial.hostsUsed <=
        (maxCount === all.length ? computeLowerBound(trial) : computeHostLowerBound(amounts, all, maxCount)));
}

/** The items that quotas admit, smallest first so that most are. Packing the others would leave gaps. */
function selectWithinQuotas(trial: Trial): Item[] {
  const quotas = trial.transaction.fleet.getTable('quota');
  const quotaItems = trial.items.filter(({ order }) => quotas.has(order.consumer.projectId));
  placeOnFewHosts(trial, sortLargestFirst(trial, quotaItems).reverse());
  const admissible = trial.items.filter((item) => trial.getError(item)?.code !== 'QUOTA_EXCEEDED');
  trial.undo(0);
  return admissible;
}

/** Places items as in `hostByItem`, then the rest by first fit. Returns whether the trial accepted the whole packing. */
function applyPacking(trial: Trial, bundles: readonly Bundle[], hostByItem: Int32Array): boolean {
  const planned = new Map(
    bundles.flatMap((bundle, index) => bundle.map((item) => [item, trial.hosts[hostByItem[index] as number]])),
  );
  const remaining = sortLargestFirst(trial, [...planned.keys()]).filter((item) => {
    const host = planned.get(item);
    return !host || !trial.place(item, host);
  });
  placeOnFewHosts(trial, remaining);
  return remaining.every((item) => !planned.get(item));
}
