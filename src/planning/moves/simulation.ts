import { type ConsumerRecord, formatTotalsKey } from '../../domain/consumer.ts';
import { catchDomainError, DomainError } from '../../domain/errors.ts';
import { sumResources } from '../../domain/resources.ts';
import { getHintConsumerIds } from '../../domain/scheduling-request.ts';
import { formatServerGroupKey, type ServerGroupRecord } from '../../domain/server-group.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { admitMoves, endMoves } from '../../fleet/moves.ts';
import type { Host } from '../../fleet/provider.ts';
import { restoreSchedulingRequest } from '../../fleet/stored-requests.ts';
import type { IndexTransaction } from '../../fleet/transaction.ts';
import { addToCount, MultiMap } from '../../lib/maps.ts';
import { CapacityTable } from '../../packing/capacity-table.ts';
import type { HostSelector } from '../../scheduler/host-selector.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { SearchBudget } from '../../search/budget.ts';
import { Candidate } from '../../search/candidate.ts';
import { HostSearch } from '../../search/host-search.ts';
import type { MoveStep } from './move-plan.ts';

/** The candidates on one host that are tried besides the one that the weighers select. */
const MAX_ALTERNATIVES = 8;

export interface Savepoint {
  readonly changeCount: number;
  readonly stepCount: number;
}

/**
 * Applies moves one after another to a private copy of the fleet. Each passes the consumer's stored request and hints,
 * the policies, and the admission of `startMoves`, so `steps` is always executable in order.
 */
export class MoveSimulation {
  readonly transaction: IndexTransaction;
  readonly scheduler: Scheduler;
  readonly fleet: Fleet;
  /** Of every class in use. It follows the moves. */
  readonly table: CapacityTable;
  readonly #steps: MoveStep[] = [];
  readonly #moveCounts = new Map<string, number>();
  readonly #consumerIdsByHost = new MultiMap<Host, string>();
  /** For a consumer id, the consumers whose `sameHostAs` or `differentHostFrom` names it. */
  readonly #referrerIds = new MultiMap<string, string>();

  /** `consumers` are all that exist. */
  constructor(transaction: IndexTransaction, scheduler: Scheduler, consumers: Iterable<ConsumerRecord>) {
    this.transaction = transaction;
    this.scheduler = scheduler;
    const { fleet } = transaction;
    this.fleet = fleet;
    for (const { id, anchorIds, hints } of consumers) {
      for (const host of fleet.getHosts(anchorIds)) this.#consumerIdsByHost.add(host, id);
      for (const namedId of getHintConsumerIds(hints)) this.#referrerIds.add(namedId, id);
    }
    const classes = new Set<string>();
    for (const { inventories } of fleet.trees.providers)
      for (const [name, { used }] of inventories) if (used > 0) classes.add(name);
    this.table = new CapacityTable(fleet, [...classes]);
    fleet.observe((change) => {
      if (change.kind === 'consumer') this.#updateIndexes(change.before, change.after);
    });
  }

  get steps(): readonly MoveStep[] {
    return this.#steps;
  }

  hasMoved(consumerId: string): boolean {
    return this.#moveCounts.has(consumerId);
  }

  /** The current record of an existing consumer. */
  getConsumer(id: string): ConsumerRecord {
    return this.transaction.getConsumer(id) as ConsumerRecord;
  }

  /** The host of the first anchor of `consumer`. */
  getHost({ anchorIds }: ConsumerRecord): Host {
    return this.fleet.getHosts(anchorIds)[0] as Host;
  }

  getConsumersOn(host: Host): ConsumerRecord[] {
    return Array.from(this.#consumerIdsByHost.get(host), (id) => this.getConsumer(id));
  }

  getServerGroup({ projectId, serverGroup }: ConsumerRecord): ServerGroupRecord | undefined {
    return serverGroup === null
      ? undefined
      : this.fleet.getTable('serverGroup').get(formatServerGroupKey(projectId, serverGroup));
  }

  setServerGroup(consumerIds: readonly string[], serverGroup: string | null): void {
    for (const id of consumerIds) this.transaction.put('consumer', { ...this.getConsumer(id), serverGroup });
  }

  /** The consumer's amount of each of `table.classes`. */
  getSizes({ allocations }: ConsumerRecord): number[] {
    const totals = sumResources(allocations);
    return this.table.classes.map((name) => totals.find(({ resourceClass }) => resourceClass === name)?.amount ?? 0);
  }

  /** Why `consumer` can be in no plan, or undefined if it can. */
  findImmobilityReason({ movable, move }: ConsumerRecord): string | undefined {
    if (!movable) return 'It has movable: false.';
    return move ? 'It is already moving. Finish or abort that move first.' : undefined;
  }

  /** Whether a plan may move `consumer` for the sake of others: it is movable, and no `sameHostAs` depends on it. */
  isDisplaceable(consumer: ConsumerRecord): boolean {
    const isNamedBy = (id: string): boolean => this.getConsumer(id).hints?.sameHostAs?.includes(consumer.id) ?? false;
    return !this.findImmobilityReason(consumer) && !this.#referrerIds.get(consumer.id).values().some(isNamedBy);
  }

  /** The stored request, hints and policies of `consumer`. It is valid until that consumer or one that it names moves. */
  createSelector(consumer: ConsumerRecord): HostSelector | DomainError {
    return catchDomainError(() =>
      this.scheduler.createSelector(this.transaction, restoreSchedulingRequest(this.transaction, consumer)),
    );
  }

  /** The distinct destinations on `host`, best first. The consumer's current allocations are not one. */
  findCandidates(selector: HostSelector, host: Host): Candidate[] {
    const { id, allocations } = this.getConsumer(selector.context.consumer.id);
    const isAvoidedBy = (referrerId: string): boolean =>
      this.#consumerIdsByHost.get(host).has(referrerId) &&
      (this.getConsumer(referrerId).hints?.differentHostFrom?.includes(id) ?? false);
    if (this.#referrerIds.get(id).values().some(isAvoidedBy)) return [];

    const candidates = selector.runWithoutConsumer(() => {
      const best = selector.selectOnHost(host);
      if (!best) return [];
      const found = [best];
      const search = HostSearch.open(selector.compiledRequest, host, new SearchBudget(), { skipSymmetric: true });
      while (found.length <= MAX_ALTERNATIVES && search?.next())
        found.push(Candidate.fromPicks(selector.compiledRequest, host, search.picks));
      return found;
    });
    const byTotals = Map.groupBy(candidates, (candidate) => formatTotalsKey(candidate.allocations));
    byTotals.delete(formatTotalsKey(allocations));
    return Array.from(byTotals.values(), ([first]) => first as Candidate);
  }

  /** `findCandidates`, for a caller that has no selector. */
  findDestinations(consumerId: string, host: Host): Candidate[] {
    const selector = this.createSelector(this.getConsumer(consumerId));
    return selector instanceof DomainError ? [] : this.findCandidates(selector, host);
  }

  /** Allocates the destination. Returns false, unchanged, if admission refuses it. */
  startMove(consumerId: string, { allocations }: Pick<Candidate, 'allocations'>): boolean {
    const result = catchDomainError(() =>
      admitMoves(this.transaction, [{ consumer: this.getConsumer(consumerId), allocations }]),
    );
    return !(result instanceof DomainError);
  }

  /** Finishes the started moves of `consumerIds`, and records them as one step. */
  finishMoves(consumerIds: readonly string[]): void {
    const moving = consumerIds.map((id) => this.getConsumer(id));
    const moved = endMoves(this.transaction, moving, 'finish');
    this.#addStep(moving.map((before, index) => ({ before, after: moved[index] as ConsumerRecord })));
  }

  /** Starts and finishes one move. Returns false, unchanged, if admission refuses it. */
  moveConsumer(consumerId: string, candidate: Pick<Candidate, 'allocations'>): boolean {
    const isStarted = this.startMove(consumerId, candidate);
    if (isStarted) this.finishMoves([consumerId]);
    return isStarted;
  }

  createSavepoint(): Savepoint {
    return { changeCount: this.transaction.changes.length, stepCount: this.#steps.length };
  }

  rollback({ changeCount, stepCount }: Savepoint): void {
    this.transaction.rollback(changeCount);
    for (const { after } of this.#steps.splice(stepCount).flat()) addToCount(this.#moveCounts, after.id, -1);
  }

  /** Applies `steps` again, in the state in which they were first applied. */
  replaySteps(steps: readonly MoveStep[]): void {
    for (const step of steps) {
      for (const { after } of step) this.transaction.put('consumer', after);
      this.#addStep(step);
    }
  }

  #addStep(step: MoveStep): void {
    this.#steps.push(step);
    for (const { after } of step) addToCount(this.#moveCounts, after.id, 1);
  }

  #updateIndexes(before: ConsumerRecord | null, after: ConsumerRecord | null): void {
    const { fleet } = this;
    if (before) for (const host of fleet.getHosts(before.anchorIds)) this.#consumerIdsByHost.delete(host, before.id);
    if (after) for (const host of fleet.getHosts(after.anchorIds)) this.#consumerIdsByHost.add(host, after.id);
    const allocations = [before, before?.move, after, after?.move].flatMap((end) => end?.allocations ?? []);
    for (const host of new Set(fleet.getHosts(allocations.map(({ providerId }) => providerId))))
      this.table.refresh(host);
  }
}
