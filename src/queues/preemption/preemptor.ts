import { computeExpiry } from '../../domain/consumer.ts';
import type { QueueRecord } from '../../domain/queue.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import { compareNumberLists } from '../../lib/numbers.ts';
import { STEP_COSTS } from '../../packing/gang-search/step-budget.ts';
import type { Entry } from '../entry.ts';
import type { HostSet } from '../host-set.ts';
import type { QueueCursor, ScanContext } from '../queue-cursor.ts';
import { getNextSeniority, getSetAside, putSetAside } from '../set-asides.ts';
import { createBinding, getSeniority } from '../usage-models.ts';
import { createBaseModel, putEviction } from './evictions.ts';
import { HostBounds } from './host-bounds.ts';
import { VictimPolicy } from './victim-policy.ts';
import { type VictimCost, VictimSearch } from './victim-search.ts';

/** How many entries of one queue may fail to find victims before those behind them are not tried. */
const MAX_FAILURES_PER_QUEUE = 16;
const NO_VICTIMS: VictimCost = [0, 0, 0, 0];

/** The state in which an entry found no victims. */
interface Failure {
  readonly feedPosition: number;
  readonly version: string;
  readonly retryAt: number;
}

/** Selects victims for blocked entries, and issues their evictions. */
export class Preemptor {
  /** When a consumer that `minRunSeconds` protected can next be pre-empted. */
  retryAt = Infinity;
  readonly #failures = new WeakMap<Entry, Failure>();
  readonly #bounds: HostBounds;
  #settingsVersion = 0;

  constructor(fleet: Fleet) {
    this.#bounds = new HostBounds(fleet);
    fleet.observe(({ kind, before, after }) => {
      if (kind === 'queue' && before?.minRunSeconds !== after?.minRunSeconds) this.#settingsVersion++;
    });
  }

  /** `cursors` are those of the queues whose head is blocked, best key first. */
  run(context: ScanContext, cursors: readonly QueueCursor[]): void {
    const { fleet } = context;
    let retryAt = Infinity;
    for (const cursor of fleet.preemptible.priorityCounts.size > 0 ? cursors : []) {
      let failureCount = 0;
      for (const entry of cursor.scanWithinLimits()) {
        if (getSetAside(fleet, entry)?.isPreemption) continue;
        const policy = new VictimPolicy(context, entry);
        const eligible = policy.hasCandidates ? cursor.getEligibleHosts(entry) : undefined;
        if (eligible && this.#preempt(context, entry, eligible, policy)) continue;
        retryAt = Math.min(retryAt, (eligible && this.#failures.get(entry)?.retryAt) ?? Infinity);
        if (++failureCount === MAX_FAILURES_PER_QUEUE) break;
      }
    }
    this.retryAt = retryAt;
  }

  #preempt(context: ScanContext, entry: Entry, eligible: HostSet, policy: VictimPolicy): boolean {
    const { fleet, transaction, budget } = context;
    const version = `${this.#settingsVersion} ${fleet.globalVersion}`;
    const previous = this.#failures.get(entry);
    const isCurrent = previous?.version === version && previous.retryAt > transaction.now;
    const changed = isCurrent ? fleet.hostChanges.getHostsSince(previous.feedPosition) : undefined;
    if (changed?.size === 0 && !policy.reclaimingQueue) return false;
    // A change on one host can matter to others through a gang, a queue's minimum or a sharing provider.
    const isLocal =
      changed &&
      !entry.isGang &&
      !policy.reclaimingQueue &&
      !changed.values().some(({ providers }) => providers.some(({ isSharing }) => isSharing));
    const hosts = isLocal ? [...changed].filter((host) => !host.isRemoved && eligible.has(host)) : eligible.hosts;

    const seniority = Math.min(getSeniority(fleet, entry.item.id), getNextSeniority(fleet));
    const search = new VictimSearch(
      context,
      entry,
      policy,
      createBaseModel(context, createBinding(fleet, entry.item, seniority, true)),
    );
    this.#search(context, entry, search, hosts);
    if (!search.best?.victims.length) {
      const retryAt = Math.min(policy.retryAt, isLocal ? (previous as Failure).retryAt : Infinity);
      this.#failures.set(entry, { feedPosition: fleet.hostChanges.position, version, retryAt });
      if (!previous) budget.checkpoint();
      return false;
    }

    putSetAside(context, entry, {
      seniority,
      bindsOthers: true,
      startAt: null,
      places: search.best.placements,
      isPreemption: true,
    });
    for (const victim of search.best.victims) {
      const { gracePeriodSeconds } = fleet.getTable('queue').get(victim.queue ?? entry.item.queue) as QueueRecord;
      putEviction(transaction, victim, {
        preemptorId: entry.item.id,
        deadline: computeExpiry(transaction.now, gracePeriodSeconds) as number,
        ...(victim.projectId !== entry.projectId && { isCrossProject: true }),
      });
    }
    budget.spend(search.best.victims.length * STEP_COSTS.grant);
    budget.checkpoint();
    return true;
  }

  #search({ budget }: ScanContext, entry: Entry, search: VictimSearch, hosts: readonly Host[]): void {
    budget.spend(hosts.length * STEP_COSTS.tableLookup);
    const rated: { host: Host; bound: VictimCost }[] = [];
    for (const host of hosts) {
      // A gang can also use hosts that need no victims.
      const bound = this.#bounds.getLowerBound(host, entry.requirements) ?? (entry.isGang ? NO_VICTIMS : undefined);
      if (bound) rated.push({ host, bound });
    }
    const compareBounds = (a: { bound: VictimCost }, b: { bound: VictimCost }): number =>
      compareNumberLists(a.bound, b.bound);
    if (entry.isGang) search.searchHosts(rated.sort(compareBounds).map(({ host }) => host));
    if (entry.isGang || rated.length === 0) return;

    // The host with the best bound usually rules out all others, so they need no sorting.
    const first = rated.reduce((best, other) => (compareBounds(other, best) < 0 ? other : best));
    const mayImprove = ({ bound }: { bound: VictimCost }): boolean =>
      !search.best || (!search.isExhausted && compareNumberLists(bound, search.best.cost) < 0);
    search.searchHosts([first.host]);
    for (const other of rated.filter((bound) => bound !== first && mayImprove(bound)).sort(compareBounds)) {
      if (!mayImprove(other)) break;
      search.searchHosts([other.host]);
    }
  }
}
