import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Host } from '../fleet/provider.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { Candidate } from '../search/candidate.ts';
import { CapacityTable } from './capacity-table.ts';
import { sortHostsByDevices } from './gang-search/host-order.ts';
import { createDefaultBudget } from './gang-search/place-all.ts';
import type { SearchOutcome } from './gang-search/search-space.ts';
import { STEP_COSTS, StepBudget } from './gang-search/step-budget.ts';
import { getTopologyLevels, placeInTopology } from './gang-search/topology.ts';
import { Trial } from './trial.ts';

const HOSTS_SCORED_PER_SHAPE = 32;

export interface GangOptions {
  /** The only hosts to search, in order of preference. By default all, as `sortHostsByDevices` orders them. */
  readonly hosts?: readonly Host[] | undefined;
  /**
   * Enables a first greedy pass by policy, in request order. `placed` has the candidates of the earlier members.
   * The pass is skipped if the gang has `topologyLevels`, or so many shapes that ranking hosts would use up the budget.
   */
  readonly selectCandidate?:
    | ((selector: HostSelector, placed: readonly Candidate[]) => Candidate | undefined)
    | undefined;
  /** In host searches. By default, `LIMITS.gangSearchSteps` plus about two greedy passes. */
  readonly maxSteps?: number | undefined;
}

/** `candidates` are in request order. */
export type GangResult = { readonly stepCount: number } & (
  | { readonly outcome: 'placed'; readonly candidates: readonly Candidate[] }
  | { readonly outcome: Exclude<SearchOutcome, 'placed'> }
);

/**
 * Finds a placement of all `requests` together, proves that there is none, or exhausts its budget. It changes nothing,
 * and does not check quotas. The requests' consumers must not exist.
 */
export function placeGang(
  transaction: IndexTransaction,
  requests: readonly SchedulingRequest[],
  scheduler: Scheduler,
  options: GangOptions = {},
): GangResult {
  const { fleet } = transaction;
  const { hosts = fleet.trees.hosts, maxSteps } = options;
  const levels = catchDomainError(() => getTopologyLevels(fleet, requests));
  if (levels instanceof DomainError) return { outcome: 'impossible', stepCount: 0 };
  const trial = new Trial(transaction, requests, scheduler, {
    isHypothetical: true,
    tables: { getTable: (classes) => new CapacityTable(fleet, classes, hosts) },
  });

  const budget =
    maxSteps === undefined ? createDefaultBudget(trial, requests.length, hosts.length) : new StepBudget(maxSteps);

  return transaction.runAndRollback((): GangResult => {
    const isPlaced = levels.length === 0 && placeByPolicy(trial, options, budget);
    const outcome: SearchOutcome = isPlaced
      ? 'placed'
      : placeInTopology(trial, trial.items, options.hosts ?? sortHostsByDevices(trial), levels, budget);
    const stepCount = Math.ceil(budget.stepCount);
    if (outcome !== 'placed') return { outcome, stepCount };
    const candidates = trial.items.map(
      (item) => Candidate.fromAllocations(fleet, trial.placed.get(item)?.consumer.allocations ?? []) as Candidate,
    );
    return { outcome, stepCount, candidates };
  });
}

/** Places every item with `selectCandidate`, or none. */
function placeByPolicy(trial: Trial, { selectCandidate }: GangOptions, budget: StepBudget): boolean {
  if (!selectCandidate) return false;
  const { items, hosts } = trial;
  // A new shape scores some hosts, and a tier may read every host for each item.
  const shapeCount = new Set(items.map((item) => item.shape)).size;
  const steps =
    shapeCount * Math.min(hosts.length, HOSTS_SCORED_PER_SHAPE) +
    (items.length - 1) * hosts.length * STEP_COSTS.tableLookup;
  if (steps > budget.remainingSteps / 2) return false;
  budget.spend(steps);

  const placed: Candidate[] = [];
  for (const item of items) {
    const selector = trial.getSelector(item);
    const candidate = selector && catchDomainError(() => selectCandidate(selector, placed));
    budget.spend(STEP_COSTS.placement);
    if (!(candidate instanceof Candidate) || !trial.place(item, candidate.host, candidate.allocations)) {
      trial.undo(0);
      return false;
    }
    placed.push(candidate);
  }
  return true;
}
