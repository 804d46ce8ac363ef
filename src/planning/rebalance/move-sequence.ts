import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { Host } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import type { HostSelector } from '../../scheduler/host-selector.ts';
import type { Candidate } from '../../search/candidate.ts';
import { getAcquiredKeys, getReleasedKeys, type MoveStep } from '../moves/move-plan.ts';
import type { MoveSimulation, Savepoint } from '../moves/simulation.ts';
import { ConsumerProfiles } from './consumer-profiles.ts';

/** A plan that uses more than this share of `maxMoves` is limited by moves, and not by capacity. */
const LIMITING_MOVE_SHARE = 0.8;

interface Score {
  readonly cost: number;
  readonly moveCount: number;
  /** Of the moved consumers. It is rounded, so that the order of summation does not matter. */
  readonly size: number;
}

export interface ScoredPlan {
  readonly steps: readonly MoveStep[];
  readonly score: Score;
}

/** Negative if `a` is the better plan. */
export function compareScores(a: Score, b: Score): number {
  return a.cost - b.cost || a.moveCount - b.moveCount || a.size - b.size;
}

/** The plan under construction: the steps of a simulation, of which any can be removed. It is always executable. */
export class MoveSequence {
  readonly simulation: MoveSimulation;
  /** The hosts that moves may leave and enter. */
  readonly hosts: readonly Host[];
  readonly maxMoves: number;
  readonly profiles: ConsumerProfiles;
  readonly #hostSet: ReadonlySet<Host>;
  /** In order of `stepCount`. The first has no steps. */
  readonly #savepoints: Savepoint[];
  readonly #acquiredKeys = new WeakMap<MoveStep, string[]>();

  constructor(simulation: MoveSimulation, hosts: readonly Host[], maxMoves: number) {
    this.simulation = simulation;
    this.hosts = hosts;
    this.maxMoves = maxMoves;
    this.profiles = new ConsumerProfiles(simulation);
    this.#hostSet = new Set(hosts);
    this.#savepoints = [simulation.createSavepoint()];
  }

  get steps(): readonly MoveStep[] {
    return this.simulation.steps;
  }

  get moveCount(): number {
    return this.steps.reduce((count, step) => count + step.length, 0);
  }

  get remainingMoves(): number {
    return this.maxMoves - this.moveCount;
  }

  get isLimitedByMoves(): boolean {
    return this.moveCount > LIMITING_MOVE_SHARE * this.maxMoves;
  }

  /** A copy of the current steps, whose cost is `cost`. */
  savePlan(cost: number): ScoredPlan {
    const size = sum(this.steps.flat().map(({ after }) => this.profiles.getProfile(after).size));
    return { steps: [...this.steps], score: { cost, moveCount: this.moveCount, size: Math.round(size * 1e6) } };
  }

  /** The source or the destination of the first move of `step`. */
  getHost([move]: MoveStep, end: 'before' | 'after'): Host {
    return this.simulation.getHost(move?.[end] as ConsumerRecord);
  }

  /** The consumers on `host` that may move, smallest first. */
  getEvictableConsumers(host: Host): ConsumerRecord[] {
    const { simulation, profiles } = this;
    return simulation
      .getConsumersOn(host)
      .filter((consumer) => simulation.isDisplaceable(consumer) && this.#coversConsumer(consumer))
      .sort((a, b) => profiles.getProfile(a).size - profiles.getProfile(b).size);
  }

  /** The destinations on `host`. One that uses only sharing providers is none, because it would run on their host. */
  findCandidates(selector: HostSelector, host: Host): Candidate[] {
    return this.simulation
      .findCandidates(selector, host)
      .filter(({ totals }) => totals.some(({ provider }) => !provider.isSharing));
  }

  coversHost(host: Host): boolean {
    return this.#hostSet.has(host);
  }

  /** Whether the last step, which a `Relocator` chose from the whole fleet, is within `maxMoves` and `hosts`. */
  isLastStepAllowed(): boolean {
    const isCovered = ({ before, after }: MoveStep[number]): boolean =>
      this.#coversConsumer(before) && this.#coversConsumer(after);
    return this.remainingMoves >= 0 && (this.steps.at(-1) ?? []).every(isCovered);
  }

  /** Makes a later removal of steps cheaper. The simulation must not be rolled back past it directly. */
  addSavepoint(): void {
    if (this.#savepoints.at(-1)?.stepCount !== this.steps.length)
      this.#savepoints.push(this.simulation.createSavepoint());
  }

  /** Replaces the steps by an earlier copy of `this.steps`, or by a prefix of one. */
  restoreSteps(steps: readonly MoveStep[]): void {
    const firstChanged = this.steps.findIndex((step, index) => step !== steps[index]);
    if (firstChanged >= 0) this.#rollBackTo(firstChanged);
    for (const step of steps.slice(this.steps.length)) this.#replayStep(step);
  }

  /** Removes `removedSteps`, and the later steps that are invalid without them. */
  removeSteps(removedSteps: ReadonlySet<MoveStep>): void {
    const { fleet } = this.simulation;
    const steps = [...this.steps];
    const firstRemoved = steps.findIndex((step) => removedSteps.has(step));
    if (firstRemoved < 0) return;
    this.#rollBackTo(firstRemoved);
    const unreleasedKeys = new Set<string>();
    const isDependent = (step: MoveStep): boolean =>
      this.#acquiredKeys
        .getOrInsertComputed(step, () => getAcquiredKeys(fleet, step))
        .some((key) => unreleasedKeys.has(key));
    for (const step of steps.slice(this.steps.length)) {
      if (!removedSteps.has(step) && !isDependent(step)) this.#replayStep(step);
      else if (removedSteps.has(step) || !this.#executeStep(step)) {
        for (const key of getReleasedKeys(fleet, step)) unreleasedKeys.add(key);
      }
    }
  }

  /**
   * Replaces the steps by those of `steps` that pass every rule. `removeSteps` checks only dependent steps, which is
   * not enough for a plugin's filter that reads other hosts, or that rejects a host for being emptier.
   */
  executeSteps(steps: readonly MoveStep[]): void {
    this.#rollBackTo(0);
    for (const step of steps) this.#executeStep(step);
  }

  #coversConsumer({ anchorIds }: ConsumerRecord): boolean {
    return this.simulation.fleet.getHosts(anchorIds).every((host) => this.coversHost(host));
  }

  /** Keeps at most `stepCount` steps. */
  #rollBackTo(stepCount: number): void {
    this.#savepoints.length = this.#savepoints.findLastIndex((savepoint) => savepoint.stepCount <= stepCount) + 1;
    this.simulation.rollback(this.#savepoints.at(-1) as Savepoint);
  }

  #replayStep(step: MoveStep): void {
    this.simulation.replaySteps([step]);
    this.addSavepoint();
  }

  /** Returns false, unchanged, if a rule refuses one of the moves. */
  #executeStep(step: MoveStep): boolean {
    const { simulation } = this;
    const consumerIds = step.map(({ after }) => after.id);
    // The sources of an affinity group that moves together must not tie it to its current domain.
    const memberIds = step.length > 1 ? consumerIds : [];
    const savepoint = simulation.createSavepoint();
    simulation.setServerGroup(memberIds, null);
    const isStarted = step.every(({ after }) => {
      const isAllowed = simulation.findDestinations(after.id, simulation.getHost(after)).length > 0;
      return isAllowed && simulation.startMove(after.id, { allocations: [...after.allocations] });
    });
    if (!isStarted) {
      simulation.rollback(savepoint);
      return false;
    }
    simulation.setServerGroup(memberIds, step[0]?.after.serverGroup ?? null);
    simulation.finishMoves(consumerIds);
    this.addSavepoint();
    return true;
  }
}
