import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { ItemPlacement } from '../../domain/queue.ts';
import type { Host } from '../../fleet/provider.ts';
import { ProviderAmounts, UsageTotals } from '../../fleet/usage-index.ts';
import type { UsageModel } from '../../fleet/usage-overlay.ts';
import { compareNumberLists, sum } from '../../lib/numbers.ts';
import { STEP_COSTS } from '../../packing/gang-search/step-budget.ts';
import type { GrantContext } from '../context.ts';
import type { Entry } from '../entry.ts';
import { sumAvailability } from '../host-resources.ts';
import { createFitTest, findFirstFit } from '../set-aside-planner.ts';
import type { VictimPolicy, VictimUnit } from './victim-policy.ts';

/** Bounds the exhaustive part of one search, in `WorkBudget` units. Past it, the best result so far stands. */
const MAX_EXHAUSTIVE_WORK = 5000;
/** With more units than this on the hosts of one call, only the greedy result is computed. */
const MAX_EXHAUSTIVE_UNITS = 64;

/** Lower is better, element by element: the victim count, the highest priority, the sum of priorities, and the age of the oldest. */
export type VictimCost = readonly number[];

export interface VictimPlan {
  readonly victims: readonly ConsumerRecord[];
  readonly placements: readonly ItemPlacement[];
  readonly cost: VictimCost;
}

export function getPriority({ grant }: ConsumerRecord): number {
  return grant?.priority ?? 0;
}

function computeCost(victims: readonly ConsumerRecord[]): VictimCost {
  const priorities = victims.map(getPriority);
  const maxPriority = priorities.reduce((max, priority) => Math.max(max, priority), -Infinity);
  return [
    victims.length,
    maxPriority,
    sum(priorities),
    victims.reduce((max, { createdAt }) => Math.max(max, -createdAt), -Infinity),
  ];
}

/** `base`, less what is in `released`. */
export function createReleaseModel(base: UsageModel, released: ProviderAmounts): UsageModel {
  return {
    ...base,
    getUsed: (provider, resourceClass, used) =>
      base.getUsed(provider, resourceClass, used) - released.get(provider.id, resourceClass),
  };
}

/** Of `units`, those without which `placements` would not fit. It tries to spare the units in the given order. */
export function findNeededUnits(
  { fleet }: GrantContext,
  placements: readonly ItemPlacement[],
  units: readonly VictimUnit[],
  base: UsageModel,
): VictimUnit[] {
  const released = new ProviderAmounts();
  const usage = createReleaseModel(base, released);
  const fits = createFitTest(fleet, placements);
  for (const { allocations } of units.flat()) released.add(allocations);
  return units.filter((unit) => {
    for (const { allocations } of unit) released.add(allocations, -1);
    if (
      fits(
        usage,
        unit.flatMap(({ allocations }) => allocations.map(({ providerId }) => providerId)),
      )
    )
      return false;
    for (const { allocations } of unit) released.add(allocations);
    return true;
  });
}

/** Finds the cheapest victims that let one entry start, over one or more calls of `searchHosts`. */
export class VictimSearch {
  best: VictimPlan | undefined;
  readonly #workLimit: number;
  readonly #context: GrantContext;
  readonly #entry: Entry;
  readonly #policy: VictimPolicy;
  readonly #base: UsageModel;

  /** `base` is the usage without any new victim. */
  constructor(context: GrantContext, entry: Entry, policy: VictimPolicy, base: UsageModel) {
    this.#context = context;
    this.#entry = entry;
    this.#policy = policy;
    this.#base = base;
    this.#workLimit = context.budget.stepCount + MAX_EXHAUSTIVE_WORK;
  }

  get isExhausted(): boolean {
    return this.#context.budget.stepCount > this.#workLimit;
  }

  /** Places the whole entry on `hosts`, and keeps the result if it is cheaper than `best`. */
  searchHosts(hosts: readonly Host[]): void {
    const costs = new Map(this.#policy.listUnits(hosts).map((unit) => [unit, computeCost(unit)]));
    const units = [...costs.keys()].sort((a, b) =>
      compareNumberLists(costs.get(a) as VictimCost, costs.get(b) as VictimCost),
    );
    this.#context.budget.spend(units.length * STEP_COSTS.providerVisit);
    const placements = units.length > 0 ? this.#place(hosts, units.flat()) : undefined;
    if (!placements) return;
    this.#recordIfCheaper(
      findNeededUnits(this.#context, placements, units.toReversed(), this.#base).flat(),
      placements,
    );
    if (units.length <= MAX_EXHAUSTIVE_UNITS && !this.#entry.isLarge) {
      this.#searchSubsets(hosts, units);
      return;
    }

    // Sparing small units first tends to leave fewer victims.
    const getSize = (unit: VictimUnit): number =>
      sum(
        unit.flatMap(({ allocations }) =>
          allocations.flatMap(({ resources }) =>
            resources.map(
              ({ resourceClass, amount }) => amount / (this.#entry.totals.resources.get(resourceClass) ?? Infinity),
            ),
          ),
        ),
      ) / unit.length;
    const sizes = new Map(units.map((unit) => [unit, getSize(unit)]));
    const smallestFirst = units.toReversed().sort((a, b) => (sizes.get(a) as number) - (sizes.get(b) as number));
    this.#recordIfCheaper(findNeededUnits(this.#context, placements, smallestFirst, this.#base).flat(), placements);
    if (!this.best) this.#searchPrefix(hosts, units);
  }

  /** For when the greedy choices would take a queue below its minimum: evicts only what each queue can spare. */
  #searchPrefix(hosts: readonly Host[], units: readonly VictimUnit[]): void {
    const spared: VictimUnit[] = [];
    for (const unit of units.slice(0, MAX_EXHAUSTIVE_WORK / 4))
      if (this.#policy.keepsMinimums([...spared.flat(), ...unit])) spared.push(unit);
    const placements = this.#place(hosts, spared.flat());
    if (placements)
      this.#recordIfCheaper(
        findNeededUnits(this.#context, placements, spared.reverse(), this.#base).flat(),
        placements,
      );
  }

  /** Branch and bound over the subsets of `units`, smallest victim count first. */
  #searchSubsets(hosts: readonly Host[], units: readonly VictimUnit[]): void {
    const { fleet, budget } = this.#context;
    const providers = new Set(hosts.flatMap((host) => fleet.trees.getReachableProviders(host)));
    const available = sumAvailability([...providers], this.#base);
    const needs = [...this.#entry.totals.resources];
    const freed = units.map((unit) => {
      const totals = new UsageTotals();
      for (const { allocations } of unit) totals.add(1, allocations);
      return needs.map(([resourceClass]) => totals.resources.get(resourceClass) ?? 0);
    });
    const maxFreed = needs.map((_, dimension) => Math.max(...freed.map((amounts) => amounts[dimension] as number)));

    const visitUnits = (
      startIndex: number,
      victims: readonly ConsumerRecord[],
      count: number,
      missing: readonly number[],
    ): void => {
      budget.spend(STEP_COSTS.providerVisit);
      if (missing.some((amount, dimension) => amount > (count - victims.length) * (maxFreed[dimension] as number)))
        return;
      if (victims.length === count) {
        const placements =
          this.#isCheaper(victims) && this.#policy.keepsMinimums(victims) && this.#place(hosts, victims);
        if (placements) this.#recordIfCheaper(victims, placements);
        return;
      }
      for (let index = startIndex; index < units.length && !this.isExhausted; index++) {
        const unit = units[index] as VictimUnit;
        if (victims.length + unit.length > count) continue;
        visitUnits(
          index + 1,
          [...victims, ...unit],
          count,
          missing.map((amount, dimension) => amount - (freed[index]?.[dimension] as number)),
        );
      }
    };
    const missing = needs.map(([resourceClass, amount]) => amount - (available.get(resourceClass)?.total ?? 0));
    const total = units.flat().length;
    for (let count = 1; count <= Math.min(total, this.best?.victims.length ?? Infinity) && !this.isExhausted; count++)
      visitUnits(0, [], count, missing);
  }

  #place(hosts: readonly Host[], victims: readonly ConsumerRecord[]): readonly ItemPlacement[] | undefined {
    const released = new ProviderAmounts();
    for (const { allocations } of victims) released.add(allocations);
    return findFirstFit(this.#context, this.#entry, {
      purpose: 'preemption',
      hosts,
      usage: createReleaseModel(this.#base, released),
    });
  }

  #isCheaper(victims: readonly ConsumerRecord[]): boolean {
    return !this.best || compareNumberLists(computeCost(victims), this.best.cost) < 0;
  }

  #recordIfCheaper(victims: readonly ConsumerRecord[], placements: readonly ItemPlacement[]): void {
    if (this.#isCheaper(victims) && this.#policy.keepsMinimums(victims))
      this.best = { victims, placements, cost: computeCost(victims) };
  }
}
