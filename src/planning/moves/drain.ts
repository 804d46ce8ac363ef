import type { Unplaced } from '../../commands/schedule-batch.ts';
import type { ConsumerRecord } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import { compareText } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { getOccupiedAllocations } from '../../domain/move.ts';
import type { SchedulingRequest } from '../../domain/scheduling-request.ts';
import { requireProvider } from '../../fleet/lookup.ts';
import { sum } from '../../lib/numbers.ts';
import type { Effort } from '../../packing/effort.ts';
import { placeGang } from '../../packing/gang.ts';
import { StepBudget } from '../../packing/gang-search/step-budget.ts';
import { explainRequest } from '../../scheduler/explain.ts';
import { formatRequestKey, restoreUnplacedRequest } from '../stored-consumers.ts';
import type { TaskContext } from '../task-context.ts';
import { type MovePlan, type MoveStep, stageMoves } from './move-plan.ts';
import { Relocator } from './relocation.ts';
import { MoveSimulation } from './simulation.ts';

/** The most consumers that are displaced for one target in the greedy pass, and for all in the exhaustive search. */
const MAX_DISPLACED_PER_TARGET = 3;
const MAX_DISPLACED_IN_TOTAL = 6;
const MAX_TARGETS_FOR_EXHAUSTIVE_SEARCH = 16;
const EXHAUSTIVE_SEARCH_STEPS = 200_000;
/** The steps for one target in the greedy pass, besides a few scans of the hosts. */
const STEPS_PER_TARGET = 5000;
/** A full explanation searches every host, so one plan gets them only until this many hosts were searched. */
const MAX_HOSTS_EXPLAINED = 30_000;

/** The moves that empty `providerIds` and their descendants. */
export function planDrain(
  context: TaskContext,
  { providerIds }: { readonly providerIds: readonly string[] },
): MovePlan {
  const { transaction, services, consumers, effort } = context;
  const { fleet } = transaction;
  const providers = providerIds.map((id, index) => requireProvider(fleet, id, ['providerIds', index]));
  const drainedIds = new Set(providers.flatMap((provider) => provider.getSubtree().map(({ id }) => id)));
  const isOnDrained = (consumer: ConsumerRecord): boolean =>
    getOccupiedAllocations(consumer).some(({ providerId }) => drainedIds.has(providerId));
  const targets = [...consumers.values().filter(isOnDrained)];
  if (targets.length > LIMITS.consumersPerCall) {
    const message = `These providers have ${targets.length} consumers, and one plan moves at most ${LIMITS.consumersPerCall}. Drain fewer at a time.`;
    throw new DomainError('LIMIT_EXCEEDED', message, { field: ['providerIds'] });
  }

  // The thread reuses its providers for the next task, so the cordons must be rolled back.
  return transaction.runAndRollback(() => {
    for (const { record } of providers) transaction.put('provider', { ...record, cordonReason: 'being drained' });
    const simulation = new MoveSimulation(transaction, services.scheduler, consumers.values());
    const movableTargets = targets.filter(
      (target) =>
        !simulation.findImmobilityReason(target) && !(simulation.createSelector(target) instanceof DomainError),
    );
    new DrainSearch(simulation, sortTargets(simulation, movableTargets), effort).applyBestPlan();
    const unplaced = explainUnplaced(
      simulation,
      targets.filter(({ id }) => !simulation.hasMoved(id)),
    );
    return {
      stages: stageMoves(fleet, simulation.steps),
      unplaced,
      objectiveBefore: targets.length,
      objectiveAfter: unplaced.length,
    };
  });
}

/** Largest first, but those with `sameHostAs` last, because they follow other consumers. */
function sortTargets(simulation: MoveSimulation, targets: readonly ConsumerRecord[]): string[] {
  const sizes = targets.map((target) => simulation.getSizes(target));
  const totals = simulation.table.classes.map((_, dimension) => sum(sizes.map((row) => row[dimension] as number)) || 1);
  return targets
    .map(({ id, hints }, index) => ({
      id,
      isFollower: Number((hints?.sameHostAs?.length ?? 0) > 0),
      size: sum((sizes[index] as number[]).map((size, dimension) => size / (totals[dimension] as number))),
    }))
    .sort((a, b) => a.isFollower - b.isFollower || b.size - a.size || compareText(a.id, b.id))
    .map(({ id }) => id);
}

/** Tries methods of increasing cost, and keeps the plan that moves the most targets, then the fewest other consumers. */
class DrainSearch {
  readonly #simulation: MoveSimulation;
  readonly #targetIds: readonly string[];
  readonly #effort: Effort;
  #best = { steps: [] as readonly MoveStep[], unmovedCount: Infinity, displacedCount: Infinity };

  constructor(simulation: MoveSimulation, targetIds: readonly string[], effort: Effort) {
    this.#simulation = simulation;
    this.#targetIds = targetIds;
    this.#effort = effort;
  }

  applyBestPlan(): void {
    const methods = [
      () => this.#moveGreedily(0),
      () => this.#moveAsGang(),
      () => this.#moveGreedily(MAX_DISPLACED_PER_TARGET),
      () => this.#searchExhaustively(),
    ];
    const start = this.#simulation.createSavepoint();
    for (const method of methods) {
      method();
      this.#keepIfBetter();
      const { unmovedCount, displacedCount, steps } = this.#best;
      const isDone = unmovedCount + displacedCount === 0 || this.#effort.timeLeftMs() <= 0;
      if (isDone && steps.at(-1) === this.#simulation.steps.at(-1)) return;
      this.#simulation.rollback(start);
      if (isDone) break;
    }
    this.#simulation.replaySteps(this.#best.steps);
  }

  #keepIfBetter(): void {
    const { steps } = this.#simulation;
    const unmovedCount = this.#targetIds.filter((id) => !this.#simulation.hasMoved(id)).length;
    const displacedCount = sum(steps.map((step) => step.length)) - (this.#targetIds.length - unmovedCount);
    if ((unmovedCount - this.#best.unmovedCount || displacedCount - this.#best.displacedCount) < 0) {
      this.#best = { steps: [...steps], unmovedCount, displacedCount };
    }
  }

  /** Moves every target that it can directly, then with one displacement, and so on up to `maxDisplaced`. */
  #moveGreedily(maxDisplaced: number): void {
    const simulation = this.#simulation;
    const hostCount = simulation.fleet.trees.hosts.length;
    for (let displacedCount = 0; displacedCount <= maxDisplaced; displacedCount++) {
      const failedKeys = new Set<string>();
      for (const id of this.#targetIds) {
        // Direct moves are always planned in full.
        if (displacedCount > 0 && this.#effort.timeLeftMs() <= 0) return;
        const key = formatDestinationsKey(simulation, simulation.getConsumer(id));
        if (simulation.hasMoved(id) || failedKeys.has(key)) continue;
        const relocator = new Relocator(simulation, new StepBudget(STEPS_PER_TARGET + 2 * hostCount));
        if (relocator.relocate(id, displacedCount).next().done) failedKeys.add(key);
      }
    }
  }

  /** Packs all targets together with the gang search, and moves each to its host in that packing. */
  #moveAsGang(): void {
    const simulation = this.#simulation;
    const { transaction, scheduler } = simulation;
    const result = transaction.runAndRollback(() => {
      const requests = this.#targetIds.map((id) => {
        const request = restoreUnplacedRequest(transaction, simulation.getConsumer(id)) as SchedulingRequest;
        return { ...request, hints: { ...request.hints, topologyLevels: null } };
      });
      for (const id of this.#targetIds) transaction.remove('consumer', id);
      return placeGang(transaction, requests, scheduler);
    });
    for (const [index, { host, totals }] of result.outcome === 'placed' ? result.candidates.entries() : []) {
      const id = this.#targetIds[index] as string;
      const candidates = simulation.findDestinations(id, host);
      // The gang search does not know which sharing providers a consumer has, and should keep.
      const usesPlannedProviders = (candidate: (typeof candidates)[number]): boolean =>
        candidate.totals.every(
          ({ provider }) => provider.isSharing || totals.some((total) => total.provider === provider),
        );
      const candidate = candidates.find(usesPlannedProviders) ?? candidates[0];
      if (candidate) simulation.moveConsumer(id, candidate);
    }
    this.#moveGreedily(0);
  }

  /** Iterative deepening on the number of displaced consumers, over all targets that can move at all. */
  #searchExhaustively(): void {
    const simulation = this.#simulation;
    if (this.#targetIds.length > MAX_TARGETS_FOR_EXHAUSTIVE_SEARCH) return;
    const budget = new StepBudget(EXHAUSTIVE_SEARCH_STEPS, () => this.#effort.timeLeftMs() <= 0);
    const canMoveAlone = (id: string): boolean => {
      const savepoint = simulation.createSavepoint();
      const canMove = !new Relocator(simulation, budget).relocate(id, MAX_DISPLACED_IN_TOTAL).next().done;
      simulation.rollback(savepoint);
      return canMove;
    };
    const movedInBest = new Set(this.#best.steps.flat().map(({ after }) => after.id));
    const targetIds = this.#targetIds.filter(
      (id) => movedInBest.has(id) || simulation.getConsumer(id).hints?.sameHostAs?.length || canMoveAlone(id),
    );

    const relocator = new Relocator(simulation, budget);
    const moveTargets = (index: number, maxDisplaced: number): boolean => {
      const id = targetIds[index];
      if (id === undefined) return true;
      if (simulation.hasMoved(id)) return moveTargets(index + 1, maxDisplaced);
      return relocator.relocate(id, maxDisplaced).some((remaining) => moveTargets(index + 1, remaining));
    };
    const isComplete = targetIds.every((id) => movedInBest.has(id));
    const limit = Math.min(MAX_DISPLACED_IN_TOTAL, isComplete ? this.#best.displacedCount - 1 : Infinity);
    for (let maxDisplaced = 0; maxDisplaced <= limit && !moveTargets(0, maxDisplaced);) maxDisplaced++;
  }
}

/** Equal for consumers that have the same destinations. Those depend on the source, and on the peers in a server group. */
function formatDestinationsKey({ fleet }: MoveSimulation, consumer: ConsumerRecord): string {
  return [formatRequestKey(fleet, consumer), consumer.anchorIds, consumer.serverGroup && consumer.id].join('\0');
}

function explainUnplaced(simulation: MoveSimulation, consumers: readonly ConsumerRecord[]): Unplaced[] {
  let remainingExplanations = Math.ceil(MAX_HOSTS_EXPLAINED / (simulation.fleet.trees.hosts.length + 1));
  const findReason = (consumer: ConsumerRecord): string => {
    const selector = simulation.createSelector(consumer);
    if (selector instanceof DomainError) return selector.message;
    const explanation = remainingExplanations-- > 0 ? explainRequest(selector, { forTenant: false }) : undefined;
    const cause = explanation?.steps.at(-1)?.hostsRemaining === 0 ? explanation.summary : 'No other host can take it.';
    return `${cause} No moves of other consumers that change this were found.`;
  };
  const reasons = new Map<string, string>();
  return consumers.map((consumer) => ({
    consumerId: consumer.id,
    reason:
      simulation.findImmobilityReason(consumer) ??
      reasons.getOrInsertComputed(formatDestinationsKey(simulation, consumer), () => findReason(consumer)),
  }));
}
