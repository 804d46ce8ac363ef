import type { Allocation, ConsumerRecord } from '../domain/consumer.ts';
import { catchDomainError, DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import type { WeigherChoice } from '../domain/policy.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import { admit, type Claim, checkConsumer, createConsumerRecord } from '../fleet/admission.ts';
import type { Host } from '../fleet/provider.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { MultiMap } from '../lib/maps.ts';
import { checkHintNames } from '../scheduler/hints.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import { ScoringBudget } from '../scheduler/request-scorer.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { createBudgetExceededError, SearchBudget } from '../search/budget.ts';
import { Candidate } from '../search/candidate.ts';
import { HostSearch } from '../search/host-search.ts';
import { CapacityTable, type CapacityTableCache } from './capacity-table.ts';
import { StepBudget } from './gang-search/step-budget.ts';
import { createItems, type Item, isOrderDependent } from './item.ts';

const SKIP_SYMMETRIC = { skipSymmetric: true };

export interface Placement {
  readonly host: Host;
  readonly consumer: ConsumerRecord;
}

export type SavedPlacement = readonly [Item, Host, readonly Allocation[]];

interface UndoEntry {
  readonly item: Item;
  readonly before: Placement | undefined;
  /** The number of changes in the transaction before this step. */
  readonly changeCount: number;
}

export interface TrialOptions {
  readonly weigher?: string | undefined;
  readonly expiresAt?: number | null;
  /** Skips admission, and so quotas. The caller must roll the transaction back. */
  readonly isHypothetical?: boolean;
  /** A limit on all gang searches in this trial together. By default, each has only its own budget. */
  readonly searchLimit?: StepBudget;
  /** Supplies `room`. By default it is built for this trial, on first use. */
  readonly tables?: Pick<CapacityTableCache, 'getTable'>;
}

/**
 * The one packer: batches, gangs and move plans all place their items through it. Each placement passes the hints,
 * the policies and admission as a real one would, so whatever is placed here can be claimed.
 */
export class Trial {
  readonly items: readonly Item[];
  /** In order of creation. A host's `position` is its index here. */
  readonly hosts: readonly Host[];
  /** The resource classes that the items request. */
  readonly classes: readonly string[];
  readonly transaction: IndexTransaction;
  readonly searchLimit: StepBudget;
  readonly #placed = new Map<Item, Placement>();
  readonly #itemsByHost = new MultiMap<Host, Item>();
  readonly #undoLog: UndoEntry[] = [];
  readonly #selectors = new Map<Item, HostSelector>();
  /** Errors that no choice of host would avoid. They are valid until a placement is reverted. */
  readonly #errors = new Map<Item, DomainError>();
  readonly #budgets = new Map<Item, SearchBudget>();
  readonly #weighers: WeigherChoice[] | undefined;
  readonly #scheduler: Scheduler;
  readonly #options: TrialOptions;
  #table: CapacityTable | undefined;
  #remainingCandidateCount: number = LIMITS.gangSearchSteps;

  constructor(
    transaction: IndexTransaction,
    requests: readonly SchedulingRequest[],
    scheduler: Scheduler,
    options: TrialOptions = {},
  ) {
    this.transaction = transaction;
    this.#scheduler = scheduler;
    this.#options = options;
    this.searchLimit = options.searchLimit ?? new StepBudget(Infinity);
    ({ items: this.items, classes: this.classes } = createItems(transaction, requests));
    this.hosts = transaction.fleet.trees.hosts;
    this.#weighers = options.weigher ? [{ name: options.weigher, weight: 1, options: null }] : undefined;
  }

  /** The hosts' totals, with the current placements. */
  get room(): CapacityTable {
    this.#table ??=
      this.#options.tables?.getTable(this.classes) ?? new CapacityTable(this.transaction.fleet, this.classes);
    return this.#table;
  }

  /** In the order in which they were placed. */
  get placed(): ReadonlyMap<Item, Placement> {
    return this.#placed;
  }

  get unplaced(): Item[] {
    return this.items.filter((item) => !this.#placed.has(item));
  }

  get hostsUsed(): number {
    return this.#itemsByHost.size;
  }

  /** The number of `place` and `remove` calls that `undo` can revert. */
  get steps(): number {
    return this.#undoLog.length;
  }

  itemsOn(host: Host): ReadonlySet<Item> {
    return this.#itemsByHost.get(host);
  }

  /** Whether an unplaced `item` passes the filters on `host` and has a candidate there. A quota may still refuse it. */
  fits(item: Item, host: Host): boolean {
    if (this.#placed.has(item) || (!item.isResize && !this.room.mayFit(item, host))) return false;
    const hasCandidate = this.#withSelector(item, (selector) => {
      const budget = this.#budgets.getOrInsertComputed(item, () => new SearchBudget());
      if (budget.steps < 0) throw createBudgetExceededError();
      return this.#isAllowed(selector, item, host) && HostSearch.open(selector.compiledRequest, host, budget)?.next();
    });
    return hasCandidate === true;
  }

  /** Enumerates the distinct candidates on `host` of an item that is not a resize. Undefined if a filter fails. */
  openSearch(item: Item, host: Host, budget: SearchBudget): HostSearch | undefined {
    return this.#withSelector(item, (selector) =>
      this.#isAllowed(selector, item, host)
        ? HostSearch.open(selector.compiledRequest, host, budget, SKIP_SYMMETRIC)
        : undefined,
    );
  }

  /** The host that `schedule` would select for `item` now. */
  best(item: Item): Host | undefined {
    const getTier = (host: Host): number => (this.#satisfiesReferrers(item, host) ? 0 : -Infinity);
    return this.#withSelector(item, (selector) => selector.selectBest(item.namedBy.length > 0 ? getTier : undefined))
      ?.host;
  }

  /** Places `item` on the best providers of `host`, or on `allocations`. Returns false, unchanged, if it cannot. */
  place(item: Item, host: Host, allocations?: readonly Allocation[]): boolean {
    if (this.items[item?.index] !== item) throw new Error('place(): `item` is not one of trial.items');
    if (this.hosts[host?.position] !== host) throw new Error('place(): `host` is not one of trial.hosts');
    if (this.#placed.has(item)) throw new Error(`place(): consumer ${item.order.consumer.id} is already placed`);
    const claim = this.#withSelector(item, (selector) => {
      if (!this.#isAllowed(selector, item, host)) return undefined;
      const candidate = allocations
        ? Candidate.fromAllocations(this.transaction.fleet, allocations)
        : this.#selectProviders(selector, host);
      return candidate && selector.createClaim(candidate, { expiresAt: this.#options.expiresAt });
    });
    if (!claim) return false;
    const changeCount = this.transaction.changes.length;
    const consumer = catchDomainError(() => this.#applyClaim(claim));
    if (consumer instanceof DomainError) {
      if (consumer.code === 'QUOTA_EXCEEDED' || consumer.code === 'LIMIT_EXCEEDED') this.#errors.set(item, consumer);
      return false;
    }
    this.#recordStep({ item, before: undefined, changeCount }, { host, consumer });
    return true;
  }

  /** Removes a placed item. Returns false for a resize, or an item that hints relate to others: `undo` those. */
  remove(item: Item): boolean {
    const before = this.#placed.get(item);
    if (!before || isOrderDependent(item)) return false;
    const changeCount = this.transaction.changes.length;
    this.transaction.remove('consumer', before.consumer.id);
    this.#recordStep({ item, before, changeCount }, undefined);
    return true;
  }

  /** Reverts the last `place` or `remove`, or all since `steps` had the value `savepoint`. */
  undo(savepoint = this.#undoLog.length - 1): void {
    for (const { item, before, changeCount } of this.#undoLog.splice(Math.max(0, savepoint)).reverse()) {
      this.#refreshTable(this.transaction.rollback(changeCount));
      this.#setPlacement(item, before);
    }
  }

  /** The current placements, in order, as arguments for `place`. */
  savePlacements(): SavedPlacement[] {
    return Array.from(this.#placed, ([item, { host, consumer }]) => [item, host, consumer.allocations]);
  }

  /** Places each item of `placements` that is not placed now. */
  restorePlacements(placements: readonly SavedPlacement[]): void {
    for (const placement of placements) if (!this.#placed.has(placement[0])) this.place(...placement);
  }

  /** Why `item` can be placed on no host at all, if that is known. */
  getError(item: Item): DomainError | undefined {
    return this.#errors.get(item);
  }

  /** The item's resolved hints and policies. Undefined if `getError` has an error. */
  getSelector(item: Item): HostSelector | undefined {
    if (this.#errors.has(item)) return undefined;
    const createSelector = (): HostSelector => {
      if (!this.#options.isHypothetical) {
        checkConsumer(this.transaction, item.order.consumer);
        checkHintNames(this.transaction.fleet, item.order.hints);
      }
      return this.#scheduler.createSelector(this.transaction, item.order, this.#weighers);
    };
    return (
      this.#selectors.get(item) ??
      this.#recordError(item, () => this.#selectors.getOrInsertComputed(item, createSelector))
    );
  }

  /** A gang is searched under the write lock, so its members share one limit on the candidates that are scored. */
  #selectProviders(selector: HostSelector, host: Host): Candidate | undefined {
    const budget = new ScoringBudget();
    if (this.#options.isHypothetical) budget.candidateCount = this.#remainingCandidateCount;
    const candidate = selector.selectProviders(host, budget);
    this.#remainingCandidateCount = budget.candidateCount;
    return candidate;
  }

  #applyClaim(claim: Claim): ConsumerRecord {
    const { transaction } = this;
    if (!this.#options.isHypothetical) return admit(transaction, [claim])[0] as ConsumerRecord;
    const consumer = createConsumerRecord(
      transaction,
      claim,
      transaction.getConsumer(claim.consumer.id),
    ) as ConsumerRecord;
    transaction.put('consumer', consumer);
    return consumer;
  }

  /** Runs `query` without the current allocations of a resized consumer, and records a `DomainError` that it throws. */
  #withSelector<T>(item: Item, query: (selector: HostSelector) => T): T | undefined {
    const selector = this.getSelector(item);
    if (!selector) return undefined;
    return this.#recordError(item, () =>
      item.isResize ? selector.runWithoutConsumer(() => query(selector)) : query(selector),
    );
  }

  #recordError<T>(item: Item, work: () => T): T | undefined {
    const result = catchDomainError(work);
    if (!(result instanceof DomainError)) return result;
    this.#errors.set(item, result);
    return undefined;
  }

  #isAllowed(selector: HostSelector, item: Item, host: Host): boolean {
    return !selector.findFailedFilter(host) && this.#satisfiesReferrers(item, host);
  }

  /** A hint that names another item applies whichever of the two is placed first. */
  #satisfiesReferrers({ namedBy, order }: Item, host: Host): boolean {
    return namedBy.every((referrer) => {
      const referrerHost = this.#placed.get(referrer)?.host;
      return !referrerHost || (referrerHost === host) === referrer.order.hints.sameHostAs.includes(order.consumer.id);
    });
  }

  #recordStep(entry: UndoEntry, placement: Placement | undefined): void {
    this.#undoLog.push(entry);
    this.#refreshTable(this.transaction.changes.slice(entry.changeCount));
    this.#setPlacement(entry.item, placement);
  }

  #setPlacement(item: Item, placement: Placement | undefined): void {
    const before = this.#placed.get(item);
    if (before) this.#itemsByHost.delete(before.host, item);
    if (placement) {
      this.#placed.set(item, placement);
      this.#itemsByHost.add(placement.host, item);
    } else {
      this.#placed.delete(item);
    }
    // A selector resolves `sameHostAs` and `differentHostFrom` only once.
    for (const referrer of item.namedBy) {
      this.#selectors.delete(referrer);
      this.#errors.delete(referrer);
    }
    if (placement && !item.isResize) return;
    this.#errors.clear();
    this.#budgets.clear();
  }

  #refreshTable(changes: IndexTransaction['changes']): void {
    if (!this.#table) return;
    for (const { kind, before, after } of changes) {
      if (kind !== 'consumer') continue;
      const providerIds = [...(before?.allocations ?? []), ...(after?.allocations ?? [])].map(
        (allocation) => allocation.providerId,
      );
      for (const host of new Set(this.transaction.fleet.getHosts(providerIds))) this.#table.refresh(host);
    }
  }
}
