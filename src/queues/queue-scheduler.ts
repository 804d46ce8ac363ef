import type { ConsumerRecord } from '../domain/consumer.ts';
import { SYSTEM_ACTOR } from '../domain/identity.ts';
import { LIMITS } from '../domain/limits.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import { IndexTransaction } from '../fleet/transaction.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { ConstraintFilter } from './constraint-filter.ts';
import { SchedulingCycle } from './cycle.ts';
import { EligibilityCache } from './eligibility.ts';
import type { Entry } from './entry.ts';
import { FairShare } from './fair-share.ts';
import { type Availability, countCopies } from './host-resources.ts';
import { PendingIndex } from './pending-index.ts';
import { withdrawOrphanedEvictions } from './preemption/evictions.ts';
import { Preemptor } from './preemption/preemptor.ts';
import { PromiseReviewer } from './promise-reviewer.ts';
import { QueueCursor, type ScanContext } from './queue-cursor.ts';
import { RequeueTracker } from './requeue-tracker.ts';
import { grantReservation } from './reservations.ts';
import { RunTimePredictor } from './run-time-predictor.ts';
import { PLACEHOLDER_ID, type ShapeTable } from './shapes.ts';
import { ShareCache } from './shares.ts';
import { SlotArrayCache } from './slot-arrays.ts';
import { VacancyLog } from './vacancy-log.ts';
import { WorkBudget } from './work-budget.ts';

/** If a host may have the capacity for more different constraints than this, it counts as usable. */
const MAX_TESTED_CONSTRAINTS = 256;

/** A cycle first updates each head's eligible hosts for the reconfigured ones, so one runs before more than this accumulate. */
const MAX_SKIPPED_RECONFIGURATIONS = 8;
const MAX_WORK_MULTIPLIER = 64;

/** The state in which a call of `grant` finished. */
interface SettledState {
  readonly vacancyTime: number;
  readonly pendingVersion: number;
  readonly configurationPosition: number;
  /** See `GrantContext`. */
  readonly isLimited: boolean;
}

export interface GrantResult {
  readonly granted: readonly ConsumerRecord[];
  /** False if the work limit was reached. The next call continues. */
  readonly isFinished: boolean;
  /** In the units of `STEP_COSTS`. */
  readonly work: number;
}

/** The queues' state for one fleet, and the entry point of granting. It reads time only from its transactions. */
export class QueueScheduler {
  readonly eligibility: EligibilityCache;
  readonly shares: ShareCache;
  readonly predictor = new RunTimePredictor();
  readonly #pending: PendingIndex;
  readonly #vacancies: VacancyLog;
  readonly #slotArrays: SlotArrayCache;
  readonly #requeue: RequeueTracker;
  readonly #reviewer: PromiseReviewer;
  readonly #preemptor: Preemptor;
  /** Undefined if the last call of `grant` did not finish. */
  #settled: SettledState | undefined;
  /** The vacancy time at which the last call ran out of work, if it granted nothing. */
  #stalledAt: number | undefined;
  #workMultiplier = 1;
  #provisionedAt = 0;
  readonly #fleet: Fleet;
  readonly #scheduler: Scheduler;

  constructor(fleet: Fleet, scheduler: Scheduler) {
    this.#fleet = fleet;
    this.#scheduler = scheduler;
    this.eligibility = new EligibilityCache(fleet);
    this.shares = new ShareCache(fleet);
    this.#pending = new PendingIndex(fleet);
    this.#vacancies = new VacancyLog(fleet, this.#pending.maxAmounts);
    this.#slotArrays = new SlotArrayCache(fleet);
    this.#requeue = new RequeueTracker(fleet, this.#pending);
    this.#reviewer = new PromiseReviewer(fleet);
    this.#preemptor = new Preemptor(fleet);
  }

  get pending(): PendingIndex {
    return this.#pending.sync();
  }

  get shapes(): ShapeTable {
    return this.#pending.shapes;
  }

  /** When `grant` must next run even if nothing changes. Infinity if never. */
  get nextTimerAt(): number {
    const { expiring, reservations } = this.pending;
    const reservation = reservations.values.find(({ checkedAt }) => checkedAt !== this.#vacancies.time);
    return Math.min(
      expiring.first?.item.expiresAt ?? Infinity,
      reservation?.item.startAt ?? Infinity,
      this.#preemptor.retryAt,
    );
  }

  createContext(transaction: IndexTransaction, workLimit = Infinity): ScanContext {
    const context = {
      fleet: this.#fleet,
      transaction,
      scheduler: this.#scheduler,
      pending: this.pending,
      budget: new WorkBudget(workLimit),
      isLimited: false,
    };
    return {
      ...context,
      eligibility: this.eligibility,
      vacancies: this.#vacancies,
      slotArrays: this.#slotArrays,
      constraints: new ConstraintFilter(context),
    };
  }

  /** A context for reads. Its caller must roll back any change that it makes. */
  createReadContext(now: number): ScanContext {
    const context = { actor: SYSTEM_ACTOR, now, generateId: () => PLACEHOLDER_ID, consumers: new Map() };
    return this.createContext(new IndexTransaction(this.#fleet, context));
  }

  /** Does the work that would be proportional to the fleet in the first grant of `item`, without the write lock. */
  *warmUp(item: SchedulingRequest): Resumable {
    yield* this.#scheduler.warmUp(item);
    while (!this.eligibility.warmUp(this.createReadContext(0), this.shapes.getShape(item))) yield;
    // `grant` does not read the changed hosts while nothing waits, so there may be many.
    if (this.#fleet.getTable('queueItem').size === 0) this.#vacancies.sync();
  }

  createFairShare(): FairShare {
    return new FairShare(this.#fleet, this.pending, this.shares, this.eligibility.allHosts);
  }

  /** Drops expired items and grants what can be granted, with about `workLimit` of work at most. */
  grant(transaction: IndexTransaction, workLimit: number): GrantResult {
    const granted: ConsumerRecord[] = [];
    if (!this.#dropExpired(transaction)) return { granted, isFinished: false, work: 0 };
    withdrawOrphanedEvictions(transaction);
    if (this.#fleet.getTable('queueItem').size === 0) {
      this.#preemptor.retryAt = Infinity;
      this.#requeue.clear();
      return { granted, isFinished: true, work: 0 };
    }
    // Each cycle visits every waiting queue, so the limit allows at least as much work for grants as that takes.
    const baseLimit = Math.max(workLimit, this.#pending.queues.size * STEP_COSTS.queueVisit);
    const context = this.createContext(transaction, baseLimit * this.#workMultiplier);
    const { pending, vacancies, budget } = context;
    if (!this.#needsCycle(context)) return { granted, isFinished: true, work: 0 };

    const isRetrying = this.#stalledAt !== undefined && this.#stalledAt !== vacancies.time;
    this.#settled = undefined;
    const isFinished = budget.run(() => {
      while (this.#runCycle(context, granted));
    });
    withdrawOrphanedEvictions(transaction);
    this.#requeue.clear();
    // If this transaction is rolled back, the log must see the capacity of its grants as an improvement.
    vacancies.sync();
    const isStalled = !isFinished && granted.length === 0;
    this.#stalledAt = isStalled ? vacancies.time : undefined;
    // Each improvement makes failed entries retry. The limit doubles, so that their retries cannot starve the others.
    if (isStalled && isRetrying) this.#workMultiplier = Math.min(2 * this.#workMultiplier, MAX_WORK_MULTIPLIER);
    if (isFinished) {
      this.#workMultiplier = 1;
      this.#settled = {
        vacancyTime: vacancies.time,
        pendingVersion: pending.version,
        configurationPosition: this.#fleet.configurationChanges.position,
        isLimited: context.isLimited,
      };
    }
    return { granted, isFinished, work: budget.stepCount };
  }

  /** Reads what changed since the last call of `grant`, and returns whether any of it can affect a waiting entry. */
  #needsCycle(context: ScanContext): boolean {
    const { fleet, transaction, pending, vacancies, eligibility } = context;
    const settled = this.#settled;
    // A reconfiguration can change which entries are feasible. That matters only if they compete through limits,
    // promises or pre-emption. Otherwise an entry gains only from capacity that is free now.
    const dependsOnFeasibility =
      settled?.isLimited !== false ||
      fleet.timeline.owners.size + fleet.preemptible.priorityCounts.size + pending.reservations.values.length > 0;
    const { needsCycle, isGlobal } = this.#requeue.drain();
    vacancies.sync((host, free, isReconfigured) =>
      isReconfigured
        ? dependsOnFeasibility || !free || mayServeAnyItem(context, host, free)
        : mayServeAnyItem(context, host, eligibility.getCapacity(host)),
    );
    if (isGlobal) vacancies.markImproved(fleet.trees.hosts);
    return (
      this.#reviewer.collectStale(context, isGlobal) ||
      needsCycle ||
      settled?.vacancyTime !== vacancies.time ||
      settled.pendingVersion !== pending.version ||
      (fleet.configurationChanges.getHostsSince(settled.configurationPosition)?.size ?? Infinity) >
        (dependsOnFeasibility ? 0 : MAX_SKIPPED_RECONFIGURATIONS) ||
      this.nextTimerAt <= transaction.now
    );
  }

  /** Returns whether another cycle is needed. */
  #runCycle(context: ScanContext, granted: ConsumerRecord[]): boolean {
    const { fleet, pending, vacancies } = context;
    const grantCount = granted.length;
    this.#reviewer.reviewReservations(context);
    this.#grantDueReservations(context, granted);
    const cursors = new Map(
      pending.queues.entries().map(([name, queue]) => [name, new QueueCursor(context, name, queue)]),
    );
    for (const cursor of cursors.values()) cursor.findHead();
    this.#reviewer.reviewSetAsides(context, cursors);
    vacancies.sync();

    const startTime = vacancies.time;
    const cycle = new SchedulingCycle(context, this.createFairShare(), this.#requeue, granted);
    cycle.run(cursors.values());
    // A grant can change whether a set-aside binds other queues, or use up its owner's quota.
    if (vacancies.time !== startTime || (granted.length > grantCount && fleet.timeline.owners.size > 0)) return true;
    withdrawOrphanedEvictions(context.transaction);
    this.#preemptor.run(context, cycle.blockedCursors);
    vacancies.sync();
    if (vacancies.time !== startTime) return true;
    const released = [...vacancies.getImprovedSince(this.#provisionedAt)].filter(
      ({ releasedAt }) => releasedAt > this.#provisionedAt,
    );
    cycle.createProvisionalSetAsides(released.map(({ host }) => host));
    this.#provisionedAt = startTime;
    return false;
  }

  #grantDueReservations(context: ScanContext, granted: ConsumerRecord[]): void {
    const { transaction, pending, vacancies, budget } = context;
    for (const entry of pending.reservations.values.filter(({ item }) => (item.startAt as number) <= transaction.now)) {
      vacancies.sync();
      const isRetry = entry.checkedAt === vacancies.time;
      const consumers = grantReservation(context, entry);
      granted.push(...consumers);
      entry.checkedAt = vacancies.time;
      if (consumers.length > 0 || !isRetry) budget.checkpoint();
    }
  }

  /** Returns whether no expired item is left. */
  #dropExpired(transaction: IndexTransaction): boolean {
    for (let droppedCount = 0; droppedCount < LIMITS.expiriesPerCommit;) {
      const entry = this.pending.expiring.first;
      if (!entry || (entry.item.expiresAt as number) > transaction.now) return true;
      removeEntry(transaction, entry);
      droppedCount += entry.members.length;
    }
    return false;
  }
}

/** False only if no waiting item could use `availability` on `host`. */
function mayServeAnyItem({ pending, constraints }: ScanContext, host: Host, availability: Availability): boolean {
  return pending.constraintGroups
    .values()
    .filter(({ requirements }) => countCopies(availability, requirements) > 0)
    .some(
      (group, index) =>
        index >= MAX_TESTED_CONSTRAINTS || constraints.allows({ constraints: [group.constraints] }, host),
    );
}

/** Removes the entry's items, and with them its set-aside and its evictions. */
export function removeEntry(transaction: IndexTransaction, { members }: Entry): void {
  for (const { item } of members) transaction.remove('queueItem', item.id);
}
