import type { ConsumerRecord } from '../domain/consumer.ts';
import { compareText } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { getOccupiedAllocations } from '../domain/move.ts';
import { getHintConsumerIds } from '../domain/scheduling-request.ts';
import { selectAnchorIds } from '../fleet/admission.ts';
import type { Host } from '../fleet/provider.ts';
import type { UsageOverlay } from '../fleet/usage-overlay.ts';
import { addToCount } from '../lib/maps.ts';
import { placeAll } from '../packing/gang-search/place-all.ts';
import { STEP_COSTS, StepBudget } from '../packing/gang-search/step-budget.ts';
import { HostFinder } from '../packing/host-finder.ts';
import type { Item } from '../packing/item.ts';
import { sortLargestFirst } from '../packing/model.ts';
import { placeInOrder } from '../packing/strategies/placement-order.ts';
import { Trial } from '../packing/trial.ts';
import { SearchBudget } from '../search/budget.ts';
import { Candidate } from '../search/candidate.ts';
import { formatRequestKey, restoreUnplacedRequest } from './stored-consumers.ts';
import type { TaskContext } from './task-context.ts';

export interface FailureImpact {
  readonly name: string;
  readonly consumerCount: number;
  readonly unplacedCount: number;
}

interface FailureDomain {
  readonly name: string;
  readonly hosts: Host[];
  /** Those with an allocation on any of `hosts`. */
  readonly consumers: ConsumerRecord[];
}

/** For the `first` worst domains of kind `domain`: how many consumers could not be placed again if it failed. */
export function computeFailureImpact(
  context: TaskContext,
  { domain: kind, first }: { readonly domain: string; readonly first: number },
): FailureImpact[] {
  const domains = collectDomains(context, kind);
  const greedy = new GreedyRecovery(context, domains);
  const results = domains.map((domain) => ({
    domain,
    unplacedCount: hasInternalHints(domain) ? domain.consumers.length : greedy.countUnplaced(domain),
  }));
  // The near misses are the most likely to be an artefact of the greedy pass, so they get the budget first.
  const budget = new StepBudget(LIMITS.gangSearchSteps);
  for (const result of results
    .filter(({ unplacedCount }) => unplacedCount > 0)
    .sort((a, b) => a.unplacedCount - b.unplacedCount)) {
    if (budget.isExhausted && !hasInternalHints(result.domain)) continue;
    result.unplacedCount = Math.min(result.unplacedCount, countUnplacedBySearch(context, result.domain, budget));
  }
  return results
    .map(({ domain: { name, consumers }, unplacedCount }) => ({ name, consumerCount: consumers.length, unplacedCount }))
    .sort(
      (a, b) => b.unplacedCount - a.unplacedCount || b.consumerCount - a.consumerCount || compareText(a.name, b.name),
    )
    .slice(0, first);
}

function collectDomains({ transaction: { fleet }, consumers }: TaskContext, kind: string): FailureDomain[] {
  const domainsByName = new Map<string, FailureDomain>();
  const domainsByPosition = fleet.trees.hosts.map((host) =>
    (kind === 'host' ? [host.root.name] : fleet.serverGroups.getDomains(host, kind)).map((name) => {
      const domain = domainsByName.getOrInsertComputed(name, () => ({ name, hosts: [], consumers: [] }));
      domain.hosts.push(host);
      return domain;
    }),
  );
  for (const consumer of consumers.values()) {
    for (const { providerId } of consumer.allocations) {
      for (const domain of domainsByPosition[fleet.trees.get(providerId)?.host.position as number] ?? []) {
        if (domain.consumers.at(-1) !== consumer) domain.consumers.push(consumer);
      }
    }
  }
  return [...domainsByName.values()];
}

/** Whether a hint of one of its consumers names another, so that they cannot be placed independently. */
function hasInternalHints({ consumers }: FailureDomain): boolean {
  const namedIds = new Set(consumers.flatMap(({ hints }) => (hints ? getHintConsumerIds(hints) : [])));
  return namedIds.size > 0 && consumers.some(({ id }) => namedIds.has(id));
}

/** Makes every inventory of `hosts` full, also for the hosts that share it. */
function fillHosts(overlay: UsageOverlay, hosts: readonly Host[]): void {
  for (const provider of hosts.flatMap((host) => host.providers)) {
    for (const [name, { capacity }] of provider.inventories) overlay.addAmount(provider, name, capacity);
  }
}

/** The gang search for all consumers of `domain`; if that fails, first fit with the smallest first. */
function countUnplacedBySearch(context: TaskContext, domain: FailureDomain, budget: StepBudget): number {
  const { transaction, services } = context;
  const requests = domain.consumers.flatMap((consumer) => restoreUnplacedRequest(transaction, consumer) ?? []);
  using overlay = transaction.openOverlay();
  fillHosts(overlay, domain.hosts);
  return transaction.runAndRollback(() => {
    for (const { id } of domain.consumers) transaction.remove('consumer', id);
    const trial = new Trial(transaction, requests, services.scheduler, {
      isHypothetical: true,
      tables: services.capacityTables,
    });
    if (placeAll(trial, trial.items, trial.hosts, budget.slice(1 / 2)) !== 'placed') {
      placeInOrder(trial, sortLargestFirst(trial, trial.items).reverse(), (item, finder) => finder.findHost(item));
    }
    budget.spend(trial.items.length * STEP_COSTS.placement + trial.hosts.length * STEP_COSTS.providerVisit);
    return domain.consumers.length - trial.placed.size;
  });
}

/**
 * Next fit decreasing, with wraparound, for one domain after another. It runs for every consumer of the fleet, so the
 * trial has only one item for each distinct request, and placements go into a usage overlay.
 */
class GreedyRecovery {
  readonly #trial: Trial;
  readonly #finder: HostFinder;
  readonly #items = new Map<ConsumerRecord, Item>();
  readonly #ranks: Map<Item, number>;
  /** Where each item last found a host. The search starts there and wraps around, to skip hosts that it rejected before. */
  readonly #startPositions = new Map<Item, number>();
  /** The host of the last placement. Its row in the table is refreshed only when another host is needed. */
  #lastHost: Host | undefined;

  constructor({ transaction, services }: TaskContext, domains: readonly FailureDomain[]) {
    const shapes = [
      ...Map.groupBy(
        domains.flatMap(({ consumers }) => consumers),
        (consumer) => formatRequestKey(transaction.fleet, consumer),
      ).values(),
    ].flatMap((consumers) => {
      const request = restoreUnplacedRequest(transaction, consumers[0] as ConsumerRecord);
      return request
        ? { consumers, request: { ...request, consumer: { ...request.consumer, id: transaction.generateId() } } }
        : [];
    });
    this.#trial = new Trial(
      transaction,
      shapes.map(({ request }) => request),
      services.scheduler,
      { isHypothetical: true },
    );
    this.#finder = new HostFinder(this.#trial);
    for (const item of this.#trial.items)
      for (const consumer of shapes[item.index]?.consumers ?? []) this.#items.set(consumer, item);
    this.#ranks = new Map(sortLargestFirst(this.#trial, this.#trial.items).map((item, rank) => [item, rank]));
  }

  countUnplaced({ hosts, consumers }: FailureDomain): number {
    const { transaction, room } = this.#trial;
    const failedHosts = new Set(hosts);
    const changedHosts = new Set(hosts);
    let unplacedCount = 0;
    {
      using overlay = transaction.openOverlay();
      const counts = new Map<Item, number>();
      for (const consumer of consumers) {
        const item = this.#items.get(consumer);
        if (item) addToCount(counts, item, 1);
        else unplacedCount++;
        const survivingAllocations = getOccupiedAllocations(consumer).filter(({ providerId }) => {
          const host = transaction.fleet.trees.get(providerId)?.host as Host;
          return !failedHosts.has(host) && changedHosts.add(host);
        });
        overlay.addAllocations(survivingAllocations, -1).addMembership(consumer, -1);
      }
      fillHosts(overlay, hosts);
      for (const host of changedHosts) room.refresh(host);
      for (const [item, count] of [...counts].sort(
        ([a], [b]) => (this.#ranks.get(a) as number) - (this.#ranks.get(b) as number),
      )) {
        unplacedCount += count - this.#placeCopies(overlay, item, count, changedHosts);
      }
    }
    for (const host of changedHosts) room.refresh(host);
    this.#finder.reset();
    this.#lastHost = undefined;
    return unplacedCount;
  }

  /** Returns how many of `count` copies it placed. */
  #placeCopies(overlay: UsageOverlay, item: Item, count: number, changedHosts: Set<Host>): number {
    const { consumer, hints } = item.order;
    for (let placedCount = 0; placedCount < count; placedCount++) {
      const candidate = this.#findCandidate(item, this.#lastHost) ?? this.#findCandidate(item, this.#findHost(item));
      if (!candidate) return placedCount;
      const { host, totals } = candidate;
      for (const { provider, resources } of totals) {
        for (const { resourceClass, amount } of resources) overlay.addAmount(provider, resourceClass, amount);
      }
      const anchorIds = selectAnchorIds(totals.map(({ provider }) => provider));
      const id = `${consumer.id} ${placedCount}`;
      overlay.addMembership({ id, projectId: consumer.projectId, serverGroup: hints.serverGroup, anchorIds }, 1);
      changedHosts.add(host);
      this.#lastHost = host;
    }
    return count;
  }

  #findCandidate(item: Item, host: Host | undefined): Candidate | undefined {
    const search = host && this.#trial.openSearch(item, host, new SearchBudget());
    return search?.next() ? Candidate.fromPicks(search.compiled, search.host, search.picks) : undefined;
  }

  #findHost(item: Item): Host | undefined {
    if (this.#lastHost) this.#trial.room.refresh(this.#lastHost);
    const minPosition = this.#startPositions.get(item) ?? 0;
    const host = this.#finder.findHost(item, { minPosition }) ?? this.#finder.findHost(item);
    if (host) this.#startPositions.set(item, host.position);
    return host;
  }
}
