import { type ConsumerRecord, formatTotalsKey } from '../../domain/consumer.ts';
import { range } from '../../lib/numbers.ts';
import type { Effort } from '../../packing/effort.ts';
import { StepBudget } from '../../packing/gang-search/step-budget.ts';
import type { MoveStep } from '../moves/move-plan.ts';
import { Relocator } from '../moves/relocation.ts';
import { compareScores, type MoveSequence, type ScoredPlan } from './move-sequence.ts';

/** The search is attempted only if movable consumers times hosts is at most this. */
const MAX_ASSIGNMENTS = 64;
/** It ends, without a proof, once it has simulated this many moves. */
const MAX_SIMULATED_MOVES = 2000;

/**
 * Breadth-first search, by number of moves, over the states that a small fleet can reach. `computeCost` must follow
 * usage overlays. Returns the best plan that it found, and leaves the sequence without steps, as it must be at first.
 */
export function searchExhaustively(
  sequence: MoveSequence,
  computeCost: () => number,
  effort: Effort,
): { best: ScoredPlan; isOptimal: boolean } | undefined {
  const { hosts, maxMoves, simulation } = sequence;
  if (hosts.length > MAX_ASSIGNMENTS) return undefined;
  const consumerIds = [...new Set(hosts.flatMap((host) => sequence.getEvictableConsumers(host).map(({ id }) => id)))];
  if (consumerIds.length * hosts.length > MAX_ASSIGNMENTS) return undefined;

  let best = sequence.savePlan(computeCost());
  const relocator = new Relocator(simulation, new StepBudget(Infinity));
  const plansByMoveCount = new Map<number, (readonly MoveStep[])[]>([[0, [[]]]]);
  const moveCountsByState = new Map<string, number>();
  const formatStateKey = (): string =>
    consumerIds.map((id) => formatTotalsKey(simulation.getConsumer(id).allocations)).join('\n');
  // An arrival never reduces the cost, so the last move is useless unless the departure alone matches the best plan.
  const mayBeLastMove = ({ allocations }: ConsumerRecord): boolean => {
    using _overlay = simulation.transaction.openOverlay().addAllocations(allocations, -1);
    return (computeCost() - best.score.cost || maxMoves - best.score.moveCount) <= 0;
  };
  let simulatedMoveCount = 0;
  /** Tries every next move. Returns false if a limit interrupts it. */
  const expandPlan = (steps: readonly MoveStep[]): boolean => {
    sequence.restoreSteps(steps);
    for (const id of consumerIds) {
      if (sequence.remainingMoves === 1 && !mayBeLastMove(simulation.getConsumer(id))) continue;
      if (simulatedMoveCount >= MAX_SIMULATED_MOVES || effort.timeLeftMs() <= 0) return false;
      for (const _ of relocator.relocate(id, 0)) {
        simulatedMoveCount++;
        if (!sequence.isLastStepAllowed()) continue;
        const plan = sequence.savePlan(computeCost());
        if (compareScores(plan.score, best.score) < 0) best = plan;
        const { moveCount } = plan.score;
        const key = formatStateKey();
        if (moveCount === maxMoves || moveCount >= (moveCountsByState.get(key) ?? Infinity)) continue;
        moveCountsByState.set(key, moveCount);
        plansByMoveCount.getOrInsert(moveCount, []).push(plan.steps);
      }
    }
    return true;
  };

  moveCountsByState.set(formatStateKey(), 0);
  const isOptimal = range(maxMoves).every((moveCount) => plansByMoveCount.get(moveCount)?.every(expandPlan) ?? true);
  sequence.restoreSteps([]);
  return { best, isOptimal };
}
