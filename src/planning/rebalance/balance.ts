import type { Host } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import { type Effort, sliceEffort } from '../../packing/effort.ts';
import type { MoveStep } from '../moves/move-plan.ts';
import { levelLoad } from './load-levelling.ts';
import { LocalSearch } from './local-search.ts';
import type { MoveSequence } from './move-sequence.ts';
import { EPSILON, sumHostUsage, UtilisationLimit } from './objectives.ts';
import { findRepackingTargets, moveToTargets } from './repack.ts';

/** The bisection ends when its interval is this narrow. */
const RESOLUTION = 0.01;
/** The stall limit of a probe during the bisection, and its growth afterwards. */
const INITIAL_STALL_COUNT = 8;
const STALL_GROWTH = 4;
const PROBE_TIME_SHARE = 0.85;
const LEVELLING_TIME_SHARE = 0.4;
/** Levelling gains nothing until most of its moves are simulated, so it needs this much time for each consumer. */
const LEVELLING_MS_PER_CONSUMER = 0.25;

export function computeMaxUtilisation(hosts: readonly Host[], classes: readonly string[]): number {
  let max = 0;
  for (const host of hosts) {
    for (const resourceClass of classes) {
      const { used, capacity } = sumHostUsage(host, resourceClass);
      if (capacity > 0) max = Math.max(max, used / capacity);
    }
  }
  return max;
}

/**
 * Minimises the highest utilisation. With many moves it starts from `levelLoad`, which sees only the hosts' totals.
 * It continues by bisection: each probe searches for moves that bring every host under a limit.
 */
export function balanceHosts(
  sequence: MoveSequence,
  classes: readonly string[],
  effort: Effort,
  maxStallCount: number,
): void {
  const { hosts, maxMoves, simulation } = sequence;
  const lowerBound = computeLowerBound(sequence, classes);
  let best = { steps: [] as readonly MoveStep[], utilisation: computeMaxUtilisation(hosts, classes) };
  const keepIfBetter = (): number => {
    const utilisation = computeMaxUtilisation(hosts, classes);
    if (utilisation < best.utilisation) best = { steps: [...sequence.steps], utilisation };
    return utilisation;
  };
  const consumerCount = sum(hosts.map((host) => host.consumerCount));
  if (maxMoves >= hosts.length && effort.timeLeftMs() > LEVELLING_MS_PER_CONSUMER * consumerCount) {
    const slice = sliceEffort(effort, LEVELLING_TIME_SHARE);
    const goal = { balancedClasses: classes, lowerBound };
    const targets = findRepackingTargets(sequence, hosts, Infinity, (input) => levelLoad(input, sequence, goal, slice));
    moveToTargets(sequence, targets, effort);
    keepIfBetter();
  }

  const createSearch = (steps: readonly MoveStep[], limit: number, slice: Effort): LocalSearch => {
    sequence.restoreSteps(steps);
    const search = new LocalSearch(sequence, new UtilisationLimit(simulation.table, classes, limit), slice);
    search.constructSolution();
    return search;
  };

  const probeEffort = sliceEffort(effort, PROBE_TIME_SHARE);
  const searchFrom = (steps: readonly MoveStep[], limit: number, stallCount: number): boolean => {
    // A probe that runs out of time leaves a few hosts far above its limit, and the next needs time to relieve those.
    createSearch(steps, limit, sliceEffort(probeEffort, 0.7)).improveSolution(stallCount, 0);
    return keepIfBetter() <= limit;
  };
  // Moves that were chosen for another limit may be more than this one needs, so if they run out, it starts again.
  const probeLimit = (limit: number, stallCount: number): boolean => {
    if (sequence.steps.length > 0 && sequence.remainingMoves > 0) {
      if (searchFrom([...sequence.steps], limit, stallCount)) return true;
      if (sequence.remainingMoves > 0 && sequence.moveCount >= stallCount) return false;
    }
    return searchFrom([], limit, stallCount);
  };

  for (let low = lowerBound, fraction = 1 / 2; best.utilisation - low > RESOLUTION && probeEffort.timeLeftMs() > 0;) {
    const limit = low + fraction * (best.utilisation - low);
    const isReached = probeLimit(limit, INITIAL_STALL_COUNT);
    if (!isReached) low = limit;
    // While moves are plentiful, the optimum is near the lower bound.
    fraction = isReached && sequence.moveCount < maxMoves / 4 ? 1 / 8 : 1 / 2;
  }
  // A failed probe proves nothing, so the limit now descends from the best plan, with a longer search after each failure.
  let stallCount = INITIAL_STALL_COUNT;
  for (let decrement = EPSILON; best.utilisation > lowerBound && probeEffort.timeLeftMs() > 0;) {
    sequence.restoreSteps(best.steps);
    const limit = Math.max(lowerBound, best.utilisation - decrement);
    if (probeLimit(limit, decrement > EPSILON ? INITIAL_STALL_COUNT : stallCount))
      decrement = Math.max(RESOLUTION / 4, 2 * decrement);
    else if (decrement > EPSILON) decrement = EPSILON;
    else if (stallCount < maxStallCount) stallCount *= STALL_GROWTH;
    else break;
  }

  // The fewest moves for the utilisation that was reached.
  sequence.restoreSteps(best.steps);
  if (effort.timeLeftMs() <= 0) return;
  const restarted = createSearch([], best.utilisation, effort);
  const isShorter = restarted.states.totalCost === 0 && sequence.moveCount <= best.steps.flat().length;
  (isShorter ? restarted : createSearch(best.steps, best.utilisation, effort)).improveSolution(maxStallCount);
}

/** The greater of the mean utilisation of a class, and the utilisation of the first host that no move remains for. */
function computeLowerBound({ hosts, maxMoves }: MoveSequence, classes: readonly string[]): number {
  const means = classes.map((resourceClass) => {
    const totals = hosts.map((host) => sumHostUsage(host, resourceClass));
    return sum(totals.map(({ used }) => used)) / sum(totals.map(({ capacity }) => capacity)) || 0;
  });
  const utilisations = hosts.map((host) => computeMaxUtilisation([host], classes)).sort((a, b) => b - a);
  return Math.max(utilisations[maxMoves] ?? 0, ...means.filter(Number.isFinite));
}
