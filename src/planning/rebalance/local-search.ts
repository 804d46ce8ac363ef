import type { Host } from '../../fleet/provider.ts';
import { addToCount } from '../../lib/maps.ts';
import { type Effort, sliceEffort } from '../../packing/effort.ts';
import { type EvictionSet, EvictionSetFinder } from './eviction-sets.ts';
import { GreedyEvictor } from './greedy-evictor.ts';
import { HostStates } from './host-states.ts';
import { compareScores, type MoveSequence, type ScoredPlan } from './move-sequence.ts';
import type { Objective } from './objectives.ts';

/** While moves remain, sources are examined in batches of this size, nearest to a gain first. */
const SOURCES_PER_BATCH = 512;
/** Each iteration examines this many more. */
const SOURCES_PER_ITERATION = 4;
/** Removing a step replays all later ones, so only this many of the last are candidates. */
const REMOVABLE_STEP_COUNT = 128;
/** While moves remain, a plan with more steps than this has them removed proportionally less often. */
const SHORT_PLAN_STEP_COUNT = 32;
const MAX_REMOVED_SOURCES = 3;
/** About one removal in this many is of all removable steps. */
const RESTART_PERIOD = 8;
/** Enough to break ties, and little more. */
const LOW_NOISE = 0.02;
/** The greedy pass tries no more chains after this many failures in a row. */
const MAX_CHAIN_FAILURES = 32;
const MAX_CHAIN_FAILURES_PER_HOST = 4;
const MAX_BLOCKED_SETS = 32;
/** Sizes only break ties between sets with equally many consumers. */
const LOW_SIZE_WEIGHT = 0.1;

/**
 * Large neighbourhood search over a move sequence. A greedy pass applies the cheapest eviction sets. Each iteration then
 * removes a few steps or forces a move, repeats that pass with noise, and keeps the result unless it is worse: by cost,
 * then by the number of moves, then by their size.
 */
export class LocalSearch {
  readonly states: HostStates;
  readonly #sequence: MoveSequence;
  readonly #finder: EvictionSetFinder;
  readonly #evictor: GreedyEvictor;
  readonly #effort: Effort;
  readonly #sources: Host[] = [];
  readonly #unexaminedSources: Host[];

  constructor(sequence: MoveSequence, objective: Objective, effort: Effort) {
    this.#sequence = sequence;
    this.#effort = effort;
    this.states = new HostStates(sequence.simulation.fleet, sequence.hosts, objective);
    this.#finder = new EvictionSetFinder(sequence, this.states);
    this.#evictor = new GreedyEvictor(sequence, this.states, this.#finder, effort);
    this.#unexaminedSources = sequence.hosts
      .map((host) => ({ host, distance: objective.estimateDistance(host, this.states.getState(host).cost) }))
      .sort((a, b) => a.distance - b.distance || 0)
      .map(({ host }) => host);
  }

  /** Extends the sequence greedily: first by direct moves, then by chains for the sets that those leave blocked. */
  constructSolution(): void {
    const sequence = this.#sequence;
    const blockedSets: EvictionSet[][] = [];
    do blockedSets.push(this.#evictor.applyCheapestSets(this.#addSources(SOURCES_PER_BATCH), 0));
    while (this.#unexaminedSources.length > 0 && sequence.remainingMoves > 0 && this.#effort.timeLeftMs() > 0);

    const failuresByHost = new Map<Host, number>();
    let failureCount = 0;
    for (const set of blockedSets.flat()) {
      const cost = this.states.totalCost;
      if (
        failuresByHost.get(set.host) === MAX_CHAIN_FAILURES_PER_HOST ||
        set.consumers.length >= sequence.remainingMoves ||
        !this.#finder.isCurrent(set)
      )
        continue;
      if (failureCount === MAX_CHAIN_FAILURES || this.#effort.timeLeftMs() <= 0) return;
      const steps = [...sequence.steps];
      this.#evictor.applyChain(set.consumers, { noise: 1 });
      failureCount = this.states.totalCost < cost ? 0 : failureCount + 1;
      if (failureCount === 0) continue;
      sequence.restoreSteps(steps);
      addToCount(failuresByHost, set.host, 1);
    }
  }

  /** If moves are scarcer than capacity, repeats the greedy pass with prices that hardly count sizes. Keeps the better. */
  reconstructByMoveCount(): void {
    const sequence = this.#sequence;
    if (!sequence.isLimitedByMoves || this.#effort.timeLeftMs() <= 0) return;
    const first = this.#savePlan();
    sequence.restoreSteps([]);
    this.#evictor.applyCheapestSets(this.#sources, 0, LOW_SIZE_WEIGHT);
    if (compareScores(this.#savePlan().score, first.score) > 0) sequence.restoreSteps(first.steps);
  }

  /** Iterates until the cost is at most `targetCost`, or `maxStallCount` iterations in a row bring no improvement. */
  improveSolution(maxStallCount: number, targetCost = -Infinity): void {
    const sequence = this.#sequence;
    const effort = this.#effort;
    let best = this.#savePlan();
    let blockedSets: readonly EvictionSet[] = [];
    for (let stallCount = 0; stallCount < maxStallCount && best.score.cost > targetCost && effort.timeLeftMs() > 0;) {
      this.#addSources(SOURCES_PER_ITERATION);
      const removesSteps =
        sequence.remainingMoves < 2 ||
        (effort.random(best.steps.length + 1) < SHORT_PLAN_STEP_COUNT && effort.random(4) > 0);
      const removesAll = removesSteps && effort.random(RESTART_PERIOD) === 0;
      if (removesAll) sequence.restoreSteps(best.steps.slice(0, -REMOVABLE_STEP_COUNT));
      else if (removesSteps) this.#removeRandomSteps();
      const perturbation = effort.random(removesSteps ? 6 : 2);
      if (perturbation === 0) this.#retryBlockedSet(blockedSets);
      if (perturbation === 1) this.#applyRandomChain();
      blockedSets = this.#evictor
        .applyCheapestSets(this.#sources, removesAll || effort.random(2) === 0 ? LOW_NOISE : 1)
        .slice(0, MAX_BLOCKED_SETS);

      const plan = this.#savePlan();
      const change = compareScores(plan.score, best.score);
      stallCount = change < 0 ? 0 : stallCount + 1;
      if (change <= 0) best = plan;
      else sequence.restoreSteps(best.steps);
    }
  }

  #savePlan(): ScoredPlan {
    return this.#sequence.savePlan(this.states.totalCost);
  }

  /** Examines up to `count` more sources, in at most half of the remaining time, and returns them. */
  #addSources(count: number): Host[] {
    const effort = sliceEffort(this.#effort, 0.5);
    const added: Host[] = [];
    this.states.refresh();
    for (const host of this.#unexaminedSources) {
      this.#finder.getSets(host);
      if (added.push(host) === count || effort.timeLeftMs() <= 0) break;
    }
    this.#sources.push(...this.#unexaminedSources.splice(0, added.length));
    return added;
  }

  /** Removes the steps that leave a few random hosts, and sometimes those that leave their destinations. */
  #removeRandomSteps(): void {
    const sequence = this.#sequence;
    const { random } = this.#effort;
    const steps = sequence.steps.slice(-REMOVABLE_STEP_COUNT);
    const hosts = new Set<Host>();
    for (let count = steps.length && 1 + random(MAX_REMOVED_SOURCES); count > 0; count--) {
      const step = this.#pickRandom(steps) ?? [];
      hosts.add(sequence.getHost(step, 'before'));
      if (random(2) === 0) hosts.add(sequence.getHost(step, 'after'));
    }
    sequence.removeSteps(new Set(steps.filter((step) => hosts.has(sequence.getHost(step, 'before')))));
  }

  /** Retries one of `blockedSets`, more likely a cheap one, now with moves of other consumers that make space. */
  #retryBlockedSet(blockedSets: readonly EvictionSet[]): void {
    const { random } = this.#effort;
    const set = this.#pickRandom(blockedSets.slice(0, 1 + random(blockedSets.length || 1)));
    if (!set) return;
    const maxDisplaced = this.#sequence.remainingMoves - set.consumers.length;
    this.states.refresh();
    if (maxDisplaced > 0 && this.#finder.isCurrent(set)) this.#evictor.applySet(set, { noise: 0, maxDisplaced });
  }

  /** Starts a chain at a random source. One call in three ignores costs altogether, to leave a local optimum. */
  #applyRandomChain(): void {
    this.states.refresh();
    const ignoresCosts = this.#effort.random(3) === 0;
    const host = this.#pickRandom(
      this.#sources.filter((source) =>
        ignoresCosts ? source.consumerCount > 0 : this.#finder.getSets(source).length > 0,
      ),
    );
    if (!host) return;
    const choices =
      !ignoresCosts && this.#effort.random(2) === 0
        ? this.#finder.getSets(host).map(({ consumers }) => consumers)
        : this.#sequence.getEvictableConsumers(host).map((consumer) => [consumer]);
    this.#evictor.applyChain(this.#pickRandom(choices) ?? [], { noise: 1, ignoresLoss: ignoresCosts });
  }

  #pickRandom<Item>(items: readonly Item[]): Item | undefined {
    return items[this.#effort.random(items.length || 1)];
  }
}
