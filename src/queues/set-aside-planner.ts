import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { ItemPlacement, SetAside } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { sumByTrack } from '../fleet/timeline.ts';
import type { UsageModel } from '../fleet/usage-overlay.ts';
import { countWhile } from '../lib/sorted-list.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import { type GrantContext, getPlaceholderRequest } from './context.ts';
import type { Entry, Member } from './entry.ts';
import { createPlacement, type GangSearchOptions, mayFitOn, searchGang } from './gang-search.ts';
import { countCopies, getAvailable, getHostAvailability } from './host-resources.ts';
import { type Binding, createDepartureModel, createTimelineModel, DEPARTURES } from './usage-models.ts';

const MAX_GAP_TIMES = 32;

/** Places `entry` on the first of `options.hosts` that take it under `options.usage`. It changes nothing. */
export function findFirstFit(
  context: GrantContext,
  entry: Entry,
  options: GangSearchOptions,
): readonly ItemPlacement[] | undefined {
  const { fleet, transaction, scheduler, budget } = context;
  if (entry.isGang) {
    const result = searchGang(context, entry, options);
    return typeof result === 'string' ? undefined : result;
  }
  const member = entry.members[0] as Member;
  const placements = catchDomainError(() => {
    const selector = scheduler.createSelector(transaction, getPlaceholderRequest(member));
    for (const host of options.hosts) {
      budget.spend(STEP_COSTS.providerVisit);
      if (countCopies(getHostAvailability(fleet.trees, host, options.usage), entry.requirements) === 0) continue;
      budget.spend(STEP_COSTS.hostSearch);
      const candidate = transaction.runWithUsageOverlay(host, options.usage, () => selector.selectOnHost(host));
      if (candidate) return [createPlacement(fleet, member, candidate)];
    }
    return undefined;
  });
  return placements instanceof DomainError ? undefined : placements;
}

/** Tests whether every provider, or each of `providerIds`, has its part of `placements` available under `usage`. */
export function createFitTest(
  { trees }: Fleet,
  placements: readonly ItemPlacement[],
): (usage: UsageModel, providerIds?: readonly string[]) => boolean {
  const parts = sumByTrack(placements.map(({ allocations }) => allocations));
  return (usage, providerIds) =>
    (providerIds?.values() ?? parts.keys()).every((id) => {
      const provider = trees.get(id);
      const amounts = parts.get(id)?.entries() ?? [].values();
      return (
        provider && amounts.every(([resourceClass, amount]) => getAvailable(provider, resourceClass, usage) >= amount)
      );
    });
}

/** Plans where and when one entry can start, beside the promises that bind it. It changes nothing. */
export class SetAsidePlanner {
  readonly #context: GrantContext;
  readonly #entry: Entry;
  readonly #binds: Binding;

  constructor(context: GrantContext, entry: Entry, binds: Binding) {
    this.#context = context;
    this.#entry = entry;
    this.#binds = binds;
  }

  /**
   * Selects among `eligibleHosts` those that are free earliest by run deadlines or, if that is unknown,
   * those that are nearest to being free.
   */
  plan(eligibleHosts: readonly Host[], initial?: readonly ItemPlacement[]): readonly ItemPlacement[] | undefined {
    const { fleet } = this.#context;
    const entry = this.#entry;
    const hosts = this.#sortNearestFirst(eligibleHosts);
    const times = this.#listReleaseTimes(hosts.flatMap((host) => fleet.trees.getReachableProviders(host)));
    const firstIndex = this.#findFirstFitting(times, (usage) => mayFitOn(this.#context, entry, hosts, usage));
    const attempts: { purpose: string; usage: UsageModel }[] = [];
    // The counting bound is optimistic, so later times are tried too, at exponentially growing distances.
    for (let offset = 0, index = firstIndex; index < times.length; offset = 2 * offset + 1) {
      index = Math.min(firstIndex + offset, times.length - 1);
      attempts.push({ purpose: `deadline ${offset}`, usage: this.#getUsageAt(times[index++] as number) });
    }
    for (const purpose of DEPARTURES)
      attempts.push({ purpose, usage: createDepartureModel(fleet, entry.item.queue, purpose, this.#binds) });

    const resumedIndex = attempts.findIndex(({ purpose }) => entry.partialPlacements?.has(purpose));
    for (const attempt of attempts.slice(Math.max(0, resumedIndex))) {
      const placements = findFirstFit(this.#context, entry, { ...attempt, hosts, initial });
      if (placements) return placements;
    }
    return undefined;
  }

  /** The set-aside for `placements` in the current state. Undefined if they would not fit even after everybody left. */
  assessPlacements(
    placements: readonly ItemPlacement[],
  ): Pick<SetAside, 'bindsOthers' | 'startAt' | 'places'> | undefined {
    const { fleet } = this.#context;
    const { queue } = this.#entry.item;
    const fits = createFitTest(fleet, placements);
    const providers = placements.flatMap(({ allocations }) =>
      allocations.flatMap(({ providerId }) => fleet.trees.get(providerId) ?? []),
    );
    const times = this.#listReleaseTimes(providers);
    const startAt = times[this.#findFirstFitting(times, fits)] ?? null;
    if (startAt === null && !fits(createDepartureModel(fleet, queue, 'everybody', this.#binds))) return undefined;
    return {
      startAt,
      places: placements,
      bindsOthers: fits(createDepartureModel(fleet, queue, 'all but its own queue', this.#binds)),
    };
  }

  /** The index of the first of `times` at which the entry fits, or their count. */
  #findFirstFitting(times: readonly number[], fits: (usage: UsageModel) => boolean): number {
    const fitsAt = (time: number): boolean => fits(this.#getUsageAt(time));
    const index = countWhile(times, (time) => !fitsAt(time));
    // Bisection can skip a gap before another promise, which only an entry with a time limit can use.
    const mayUseGap = this.#entry.maxRunMs < Infinity && this.#context.fleet.timeline.owners.values().some(this.#binds);
    const gapIndex = mayUseGap ? times.slice(0, Math.min(index, MAX_GAP_TIMES)).findIndex(fitsAt) : -1;
    return gapIndex < 0 ? index : gapIndex;
  }

  #getUsageAt(startAt: number): UsageModel {
    const { fleet, transaction } = this.#context;
    return createTimelineModel(fleet, {
      startAt,
      endAt: startAt + this.#entry.maxRunMs,
      overdueAt: transaction.now,
      binds: this.#binds,
    });
  }

  /** Ascending, and without past times. */
  #listReleaseTimes(providers: readonly Provider[]): number[] {
    const { fleet, transaction } = this.#context;
    const tracks = new Set(providers.flatMap(({ id }) => fleet.timeline.getTrack(id) ?? []));
    const times = new Set([...tracks].flatMap((track) => track.listReleaseTimes(this.#binds)));
    return [...times].filter((time) => time >= transaction.now && time < Infinity).sort((a, b) => a - b);
  }

  /** By the fraction of the entry that a host has available now: first in its scarcest class, then in all. */
  #sortNearestFirst(hosts: readonly Host[]): Host[] {
    const { fleet, budget } = this.#context;
    const usage = createTimelineModel(fleet, { startAt: -Infinity, endAt: Infinity, binds: this.#binds });
    budget.spend(hosts.length * STEP_COSTS.providerVisit);
    const rated = hosts.map((host) => {
      let [min, sum] = [1, 0];
      for (const [resourceClass, amount] of this.#entry.totals.resources) {
        let available = 0;
        for (const provider of fleet.trees.getReachableProviders(host))
          available += getAvailable(provider, resourceClass, usage);
        min = Math.min(min, available / amount);
        sum += Math.min(1, available / amount);
      }
      return { host, min, sum };
    });
    return rated.sort((a, b) => b.min - a.min || b.sum - a.sum).map(({ host }) => host);
  }
}
