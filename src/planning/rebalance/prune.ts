import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { InventoryUsage } from '../../fleet/inventory-usage.ts';
import { addToCount } from '../../lib/maps.ts';
import type { MoveStep } from '../moves/move-plan.ts';
import type { MoveSequence } from './move-sequence.ts';

/**
 * Removes steps until removing any one more would increase `computeCost`, which must follow usage overlays.
 * Removing the first of a consumer's two moves merges them.
 */
export function pruneSteps(sequence: MoveSequence, computeCost: () => number): void {
  const cost = computeCost();
  // A removal replays all later steps, so candidates are removed together, and split only if that fails.
  const removeCandidates = (candidates: readonly MoveStep[]): void => {
    const steps = [...sequence.steps];
    sequence.removeSteps(new Set(candidates));
    if (computeCost() <= cost) return;
    sequence.restoreSteps(steps);
    if (candidates.length === 1) return;
    removeCandidates(candidates.slice(0, candidates.length >> 1));
    removeCandidates(candidates.slice(candidates.length >> 1));
  };
  const isUnneeded = ({ step, movesAgain }: RemovableStep): boolean => {
    if (movesAgain) return true;
    using overlay = sequence.simulation.transaction.openOverlay();
    for (const { before, after } of step)
      overlay.addAllocations(after.allocations, -1).addAllocations(before.allocations);
    return computeCost() <= cost;
  };

  for (let previousCount = Infinity; sequence.steps.length < previousCount;) {
    previousCount = sequence.steps.length;
    const candidates = findRemovableSteps(sequence).filter(isUnneeded);
    // Two consumers that stay on one host are likely to conflict, so the first attempt has one for each source.
    const bySource = Map.groupBy(candidates, ({ step }) => sequence.getHost(step, 'before'));
    removeCandidates(Array.from(bySource.values(), ([first]) => first?.step as MoveStep));
    if (sequence.steps.length === previousCount)
      removeCandidates([...bySource.values()].flatMap((others) => others.slice(1).map(({ step }) => step)));
  }
}

interface RemovableStep {
  readonly step: MoveStep;
  readonly movesAgain: boolean;
}

/** The steps, last first, whose sources no later step needs the capacity of before the consumer's next move. */
function findRemovableSteps({ steps, simulation: { fleet } }: MoveSequence): RemovableStep[] {
  const candidates: RemovableStep[] = [];
  const nextIndexes = new Map<string, number>();
  /** The usage after the step at `index`, less the final usage. */
  const deltas = new Map<InventoryUsage, number>();
  /** The later steps that add to an inventory, with what each leaves available. */
  const arrivals = new Map<InventoryUsage, { index: number; available: number }[]>();
  for (const [index, step] of [...steps.entries()].reverse()) {
    const changes = new Map<InventoryUsage, number>();
    for (const { before, after } of step) {
      addAmounts(changes, fleet, before, -1);
      addAmounts(changes, fleet, after, 1);
    }
    const nextIndex = Math.min(...step.map(({ after }) => nextIndexes.get(after.id) ?? Infinity));
    const isNeeded = changes
      .entries()
      .some(([inventory, change]) =>
        arrivals.get(inventory)?.some((arrival) => arrival.index < nextIndex && arrival.available < -change),
      );
    if (!isNeeded) candidates.push({ step, movesAgain: nextIndex < Infinity });

    for (const { after } of step) nextIndexes.set(after.id, index);
    for (const [inventory, change] of changes) {
      const available = inventory.capacity - inventory.promised - inventory.used - (deltas.get(inventory) ?? 0);
      if (change > 0) arrivals.getOrInsertComputed(inventory, () => []).push({ index, available });
      addToCount(deltas, inventory, -change);
    }
  }
  return candidates;
}

function addAmounts(
  amounts: Map<InventoryUsage, number>,
  { trees }: Fleet,
  { allocations }: ConsumerRecord,
  sign: number,
): void {
  for (const { providerId, resources } of allocations) {
    for (const { resourceClass, amount } of resources) {
      addToCount(amounts, trees.get(providerId)?.inventories.get(resourceClass) as InventoryUsage, sign * amount);
    }
  }
}
