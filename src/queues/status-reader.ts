import { LIMITS } from '../domain/limits.ts';
import type { QueueItemRecord } from '../domain/queue.ts';
import { type Blocker, findBlocker } from './blocker.ts';
import type { Entry } from './entry.ts';
import type { FairShare } from './fair-share.ts';
import { PendingQueue } from './pending-index.ts';
import { QueueCursor, type ScanContext } from './queue-cursor.ts';
import { QueueOrder } from './queue-order.ts';
import type { QueueScheduler } from './queue-scheduler.ts';
import { SetAsidePlanner } from './set-aside-planner.ts';
import { getNextSeniority, getSetAside, putSetAside } from './set-asides.ts';
import { computeDominantShare, getSubtreeUsage } from './shares.ts';
import { createBinding, getSeniority } from './usage-models.ts';

export interface StatusViewer {
  /** The only project whose items are visible. Null for all. */
  readonly projectId: string | null;
  readonly now: number;
  /** Is called before costly work, with the number of hosts to examine. It may throw to refuse the work. */
  charge(hostCount: number): void;
}

/** The state of the queues as one caller may see it. It changes nothing, and is valid until the fleet changes. */
export class QueueStatusReader {
  readonly fairShare: FairShare;
  readonly #orders = new Map<string, QueueOrder>();
  readonly #cursors = new Map<string, QueueCursor>();
  readonly #blockers = new Map<string | Entry, Blocker>();
  /** By queue name, the forecast of its first entries. */
  readonly #forecasts = new Map<string, Map<Entry, Forecast>>();
  readonly #context: ScanContext;
  readonly #queues: QueueScheduler;
  readonly #viewer: StatusViewer;

  constructor(queues: QueueScheduler, viewer: StatusViewer) {
    this.#queues = queues;
    this.#viewer = viewer;
    this.#context = queues.createReadContext(viewer.now);
    this.fairShare = queues.createFairShare();
  }

  getOrder(queueName: string): QueueOrder {
    return this.#orders.getOrInsertComputed(
      queueName,
      () => new QueueOrder(this.#getQueue(queueName), this.#viewer.projectId),
    );
  }

  countWaiting(queueName: string): number {
    return this.getOrder(queueName).itemCount;
  }

  countGranted(queueName: string): number {
    const { projectId } = this.#viewer;
    const held = this.#context.fleet.usage.queues.get(queueName);
    return (projectId === null ? held?.consumerCount : held?.byProject.get(projectId)) ?? 0;
  }

  /** When the item that has waited longest began to wait. Infinity if none waits. */
  getOldestArrival(queueName: string): number {
    return this.getOrder(queueName)
      .scanEntries()
      .reduce((oldest, { item }) => Math.min(oldest, item.startAt ?? item.createdAt), Infinity);
  }

  /** Of the hosts that are eligible for its head, or of the whole fleet if it has none or has children. */
  getShare(queueName: string): number {
    const { fleet, eligibility } = this.#context;
    const { allHosts } = eligibility;
    if (fleet.queueTree.getChildNames(queueName).size > 0)
      return computeDominantShare(getSubtreeUsage(fleet, queueName)?.resources, allHosts);
    const cursor = this.#getCursor(queueName);
    return this.#queues.shares.getShare(
      queueName,
      (cursor.head && cursor.getEligibleHosts(cursor.head)) ?? allHosts,
      allHosts,
    );
  }

  /** From 1. Here and below, undefined if the item no longer waits. */
  getPosition({ id, queue }: QueueItemRecord): number | undefined {
    const entry = this.#context.pending.getEntry(id);
    return entry && this.getOrder(queue).getPosition(entry);
  }

  getRank({ id, queue }: QueueItemRecord): readonly number[] | undefined {
    const entry = this.#context.pending.getEntry(id);
    return entry && this.getOrder(queue).getRank(entry);
  }

  getBlocker({ id, queue }: QueueItemRecord): Blocker | undefined {
    const { fleet, pending } = this.#context;
    const entry = pending.getEntry(id);
    if (!entry) return undefined;
    const cursor = this.#getCursor(queue);
    const isTypical =
      !entry.isGang && entry !== cursor.first && entry.item.startAt === null && !getSetAside(fleet, entry);
    return this.#blockers.getOrInsertComputed(
      isTypical ? `${entry.shapes[0]?.key} ${entry.maxRunMs} ${queue}` : entry,
      () => {
        this.#viewer.charge(fleet.trees.hosts.length * entry.shapes.length);
        return findBlocker(this.#context, cursor, entry, { forTenant: this.#viewer.projectId !== null });
      },
    );
  }

  /** Also undefined if the start depends on a consumer, or an item ahead, that has no time limit. */
  estimateStart({ id, queue }: QueueItemRecord): number | undefined {
    const { fleet, pending, transaction } = this.#context;
    const entry = pending.getEntry(id);
    if (!entry) return undefined;
    const victims = fleet.preemptible.byPreemptor.get(entry.item.id);
    if (victims.size > 0)
      return victims.values().reduce((latest, { eviction }) => Math.max(latest, eviction?.deadline ?? 0), 0);
    const promisedStartAt = getSetAside(fleet, entry)?.startAt ?? undefined;
    if (entry.item.startAt !== null) return promisedStartAt;
    if (getSeniority(fleet, entry.item.id) < Infinity) {
      // Other hosts than those of its set-aside may be free earlier.
      const startAt = Math.min(promisedStartAt ?? Infinity, this.#planStart(entry)?.startAt ?? Infinity);
      return startAt < Infinity ? startAt : undefined;
    }

    const forecasts = this.#forecasts.getOrInsertComputed(queue, () => new Map());
    if (!forecasts.has(entry)) {
      // The entries ahead are planned in order, each as a hypothetical set-aside that binds those behind it.
      transaction.runAndRollback(() => {
        const seniority = getNextSeniority(fleet);
        for (const ahead of this.#getQueue(queue).scanAll().take(LIMITS.forecastDepth)) {
          if (ahead === entry) break;
          if (getSeniority(fleet, ahead.item.id) < Infinity) continue;
          const forecast = forecasts.getOrInsertComputed(ahead, () => this.#planStart(ahead));
          if (forecast) putSetAside(this.#context, ahead, { ...forecast, seniority });
        }
        forecasts.set(entry, this.#planStart(entry));
      });
    }
    return forecasts.get(entry)?.startAt ?? undefined;
  }

  #planStart(entry: Entry): Forecast {
    const { fleet } = this.#context;
    const cursor = this.#getCursor(entry.item.queue);
    this.#viewer.charge(fleet.trees.hosts.length * entry.shapes.length);
    const eligible = cursor.isWithinLimits(entry) ? cursor.getEligibleHosts(entry) : undefined;
    const planner = new SetAsidePlanner(this.#context, entry, createBinding(fleet, entry.item));
    const places = eligible && planner.plan(eligible.hosts);
    return places && planner.assessPlacements(places);
  }

  #getQueue(queueName: string): PendingQueue {
    return this.#context.pending.queues.get(queueName) ?? new PendingQueue();
  }

  #getCursor(queueName: string): QueueCursor {
    return this.#cursors.getOrInsertComputed(queueName, () => {
      const cursor = new QueueCursor(this.#context, queueName, this.#getQueue(queueName));
      cursor.findHead();
      return cursor;
    });
  }
}

type Forecast = ReturnType<SetAsidePlanner['assessPlacements']>;
