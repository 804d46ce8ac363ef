import type { PlacementRequest } from '../../domain/request.ts';
import { type Effort, sliceEffort } from '../../packing/effort.ts';
import { filterProviders, type ProviderFilter } from '../../search/provider-filter.ts';
import { type MovePlan, stageMoves } from '../moves/move-plan.ts';
import { MoveSimulation } from '../moves/simulation.ts';
import type { TaskContext } from '../task-context.ts';
import { balanceHosts, computeMaxUtilisation } from './balance.ts';
import { consolidateHosts } from './consolidate.ts';
import { searchExhaustively } from './exhaustive-search.ts';
import { HostStates } from './host-states.ts';
import { LocalSearch } from './local-search.ts';
import { compareScores, MoveSequence } from './move-sequence.ts';
import { CONSOLIDATION, Defragmentation, isInUse, type Objective, UtilisationLimit } from './objectives.ts';
import { selectPolicyDestinations } from './policy-destinations.ts';
import { pruneSteps } from './prune.ts';

/** The search ends early after this many iterations without improvement for each consumer, up to a maximum. */
const STALL_COUNT_PER_CONSUMER = 32;
const MAX_STALL_COUNT = 10_000;
const EXHAUSTIVE_TIME_SHARE = 0.5;
/** The time kept after the search for each move: to select its destination by policy, and to validate and prune it. */
const REDIRECTION_MS_PER_MOVE = 0.3;
const VALIDATION_MS_PER_MOVE = 0.3;

export type RebalanceObjective =
  | { readonly defragmentFor: PlacementRequest }
  | { readonly consolidate: true }
  | { readonly balanceClasses: readonly string[] };

interface RebalanceInput {
  readonly objective: RebalanceObjective;
  readonly providerFilter: ProviderFilter;
  readonly maxMoves: number;
}

interface Optimizer {
  /** The value that the plan reports. */
  measureObjective(): number;
  /** The value to minimise: `measureObjective`, or its negative. */
  computeCost(): number;
  search(effort: Effort, maxStallCount: number): void;
  /** The costs of hosts, whose sum increases if the value becomes worse than it is now. */
  createHostObjective(): Objective;
}

/** At most `maxMoves` moves, among the hosts that have a provider matching `providerFilter`, that improve `objective`. */
export function planRebalance(
  { transaction, services, consumers, effort }: TaskContext,
  { objective, providerFilter, maxMoves }: RebalanceInput,
): MovePlan {
  const { fleet } = transaction;
  const matchingHosts = new Set(filterProviders(fleet, providerFilter).map(({ host }) => host));
  const hosts = [...matchingHosts].filter(({ providers }) => providers.some(({ isSharing }) => !isSharing));

  // The thread reuses its providers for the next task, and moves increment their generations.
  return transaction.runAndRollback(() => {
    const simulation = new MoveSimulation(transaction, services.scheduler, consumers.values());
    const sequence = new MoveSequence(simulation, hosts, maxMoves);
    const optimizer = createOptimizer(sequence, objective);
    const objectiveBefore = optimizer.measureObjective();
    const reserveTime = (msPerMove: number): Effort => ({
      ...effort,
      timeLeftMs: () => effort.timeLeftMs() - msPerMove * sequence.steps.length,
    });
    const maxStallCount = Math.min(MAX_STALL_COUNT, STALL_COUNT_PER_CONSUMER * consumers.size);
    searchMoves(sequence, optimizer, reserveTime(REDIRECTION_MS_PER_MOVE + VALIDATION_MS_PER_MOVE), maxStallCount);
    refineMoves(sequence, optimizer, reserveTime(VALIDATION_MS_PER_MOVE));
    return {
      stages: stageMoves(fleet, sequence.steps),
      unplaced: [],
      objectiveBefore,
      objectiveAfter: optimizer.measureObjective(),
    };
  });
}

function searchMoves(sequence: MoveSequence, optimizer: Optimizer, effort: Effort, maxStallCount: number): void {
  const exhaustive = searchExhaustively(sequence, optimizer.computeCost, sliceEffort(effort, EXHAUSTIVE_TIME_SHARE));
  if (!exhaustive?.isOptimal) optimizer.search(effort, maxStallCount);
  if (exhaustive && compareScores(exhaustive.best.score, sequence.savePlan(optimizer.computeCost()).score) < 0)
    sequence.restoreSteps(exhaustive.best.steps);
}

/** Without making the result worse, lets the policy choose the destinations, and removes the moves that gain nothing. */
function refineMoves(sequence: MoveSequence, optimizer: Optimizer, effort: Effort): void {
  const { hosts, simulation } = sequence;
  const steps = [...sequence.steps];
  const cost = optimizer.computeCost();
  const states = new HostStates(simulation.fleet, hosts, optimizer.createHostObjective());
  sequence.executeSteps(selectPolicyDestinations(sequence, states, effort));
  if (optimizer.computeCost() > cost) sequence.executeSteps(steps);
  // The sum is faster to update, but it counts too many copies if a sharing provider limits them.
  const isSumExact = states.totalCost >= Math.min(0, optimizer.computeCost());
  pruneSteps(sequence, isSumExact ? () => states.totalCost : optimizer.computeCost);
}

function createOptimizer(sequence: MoveSequence, objective: RebalanceObjective): Optimizer {
  const { hosts, simulation } = sequence;
  if ('consolidate' in objective) {
    const measureObjective = (): number => hosts.filter(isInUse).length;
    return {
      measureObjective,
      computeCost: measureObjective,
      search: (effort, maxStallCount) => consolidateHosts(sequence, effort, maxStallCount),
      createHostObjective: () => CONSOLIDATION,
    };
  }
  if ('balanceClasses' in objective) {
    const measureObjective = (): number => computeMaxUtilisation(hosts, objective.balanceClasses);
    return {
      measureObjective,
      computeCost: measureObjective,
      search: (effort, maxStallCount) => balanceHosts(sequence, objective.balanceClasses, effort, maxStallCount),
      createHostObjective: () => new UtilisationLimit(simulation.table, objective.balanceClasses, measureObjective()),
    };
  }
  const defragmentation = new Defragmentation(simulation, objective.defragmentFor);
  return {
    measureObjective: () => defragmentation.countCopies(hosts),
    computeCost: () => -defragmentation.countCopies(hosts),
    search(effort, maxStallCount) {
      const search = new LocalSearch(sequence, defragmentation, effort);
      search.constructSolution();
      search.reconstructByMoveCount();
      search.improveSolution(maxStallCount);
    },
    createHostObjective: () => defragmentation,
  };
}
