import { type Allocation, type ConsumerRecord, formatTotalsKey } from '../domain/consumer.ts';
import { DomainError, type FieldPath, withFieldPath } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import { sumRequestResources } from '../domain/request.ts';
import { subtractResources, sumResources } from '../domain/resources.ts';
import type { RequestOverrides, SchedulingRequest } from '../domain/scheduling-request.ts';
import { formatServerGroupKey, type ServerGroupRecord } from '../domain/server-group.ts';
import { formatHints, formatRequest } from '../domain/stored-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { admitMoves, createMovingRecord, type MoveClaim } from '../fleet/moves.ts';
import type { Host } from '../fleet/provider.ts';
import { restoreSchedulingRequest } from '../fleet/stored-requests.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { sumUsage } from '../fleet/usage.ts';
import { checkHintNames } from '../scheduler/hints.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

export interface MoveRequest {
  readonly consumer: ConsumerRecord;
  /** Null lets the scheduler select the destination. */
  readonly candidate: readonly Allocation[] | null;
  readonly overrides: RequestOverrides;
  readonly field: FieldPath;
}

interface ResolvedMove extends MoveRequest, Pick<MoveClaim, 'request' | 'hints'> {
  readonly schedulingRequest: SchedulingRequest;
}

/** Selects or verifies each destination, given those before it, and then admits all the moves together. */
export function placeMoves(
  transaction: IndexTransaction,
  scheduler: Scheduler,
  requests: readonly MoveRequest[],
): ConsumerRecord[] {
  const moves = requests.map((request) => withFieldPath(request.field, () => resolveMove(transaction, request)));
  const selection = new DestinationSelection(transaction, scheduler);
  transaction.runAndRollback(() => {
    const candidatesFirst = moves.toSorted((a, b) => Number(!a.candidate) - Number(!b.candidate));
    const byGroup = Map.groupBy(candidatesFirst, (move) => findAffinityGroup(transaction.fleet, move.consumer) ?? move);
    for (const [key, members] of byGroup) {
      if ('policy' in key) selection.placeGroup(key, members);
      else selection.placeMove(key);
    }
  });
  // Admission goes first, because its error names the capacity or cordon that also fails a verification.
  const consumers = admitMoves(
    transaction,
    moves.flatMap((move) => selection.claims.get(move) ?? []),
  );
  if (selection.verificationError) throw selection.verificationError;
  return consumers;
}

function resolveMove(transaction: IndexTransaction, move: MoveRequest): ResolvedMove {
  const { consumer, candidate, overrides } = move;
  if ((overrides.hints.serverGroup ?? consumer.serverGroup) !== consumer.serverGroup) {
    throw new DomainError('INVALID', 'A move cannot change the server group', { field: ['hints', 'serverGroup'] });
  }
  const restored = restoreSchedulingRequest(transaction, consumer, overrides, { keepsCurrentZone: !candidate });
  const hasHints = Object.values(overrides.hints).some((hint) => hint !== undefined);
  if (hasHints) checkHintNames(transaction.fleet, restored.hints);
  if (candidate) checkAmountsMatch(candidate, restored);
  return {
    ...move,
    schedulingRequest: { ...restored, hints: { ...restored.hints, serverGroup: consumer.serverGroup } },
    request: overrides.request ? formatRequest(overrides.request) : consumer.request,
    hints: hasHints || overrides.request ? formatHints(restored.hints) : consumer.hints,
  };
}

/** A plan's candidate must not undo a resize that happened after planning. */
function checkAmountsMatch(candidate: readonly Allocation[], { consumer, request }: SchedulingRequest): void {
  const [actual, expected] = [sumResources(candidate), sumRequestResources(request)];
  const [difference] = [...subtractResources(actual, expected), ...subtractResources(expected, actual)];
  if (!difference) return;
  const message = `The candidate's ${difference.resourceClass} differs from the request of consumer ${consumer.id}`;
  throw new DomainError('INVALID', `${message}. To resize it, give a request`, { field: ['candidate'] });
}

function findAffinityGroup(fleet: Fleet, { projectId, serverGroup }: ConsumerRecord): ServerGroupRecord | undefined {
  const group = fleet.getTable('serverGroup').get(formatServerGroupKey(projectId, serverGroup ?? ''));
  return group?.policy === 'AFFINITY' ? group : undefined;
}

/** Writes each destination into the transaction without admission, so that later selections see it. */
class DestinationSelection {
  readonly claims = new Map<ResolvedMove, MoveClaim>();
  verificationError: DomainError | undefined;
  readonly #transaction: IndexTransaction;
  readonly #scheduler: Scheduler;

  constructor(transaction: IndexTransaction, scheduler: Scheduler) {
    this.#transaction = transaction;
    this.#scheduler = scheduler;
  }

  /** The first member's destination decides the group's domain. If another member does not fit, the next is tried. */
  placeGroup(group: ServerGroupRecord, members: readonly ResolvedMove[]): void {
    const transaction = this.#transaction;
    const { serverGroups } = transaction.fleet;
    const [leader, ...followers] = members as [ResolvedMove, ...ResolvedMove[]];
    const failedDomains = new Set<string>();
    const hasCapacity = group.domain === 'host' ? createCapacityFilter(transaction.fleet, members) : () => true;
    const isIncluded = (host: Host): boolean =>
      !serverGroups.getDomains(host, group.domain).some((domain) => failedDomains.has(domain)) && hasCapacity(host);

    for (let attempt = 1; ; attempt++) {
      const changeCount = transaction.changes.length;
      // Their sources stay allocated, and must not tie the group to its current domain.
      for (const { consumer } of members) transaction.put('consumer', { ...consumer, serverGroup: null });
      const host = this.placeMove(leader, isIncluded);
      try {
        for (const follower of followers) this.placeMove(follower);
        return;
      } catch (error) {
        const isRetryable = error instanceof DomainError && error.code === 'NO_VALID_HOST' && !leader.candidate;
        if (!isRetryable || attempt === LIMITS.groupMoveAttempts) throw error;
      }
      transaction.rollback(changeCount);
      for (const domain of serverGroups.getDomains(host, group.domain)) failedDomains.add(domain);
    }
  }

  /** Returns the destination host. */
  placeMove(move: ResolvedMove, isIncluded: (host: Host) => boolean = () => true): Host {
    const transaction = this.#transaction;
    return withFieldPath(move.field, () => {
      const claim = { ...move, allocations: move.candidate ?? this.#selectDestination(move, isIncluded) };
      const record = createMovingRecord(transaction, claim);
      const [host] = transaction.fleet.getHosts(record.move.anchorIds) as [Host];
      if (move.candidate) this.verificationError ??= this.#verifyCandidate(move, { ...record, ...record.move }, host);
      transaction.put('consumer', record);
      this.claims.set(move, claim);
      return host;
    });
  }

  #selectDestination(move: ResolvedMove, isIncluded: (host: Host) => boolean): readonly Allocation[] {
    const selector = this.#createSelector(move);
    const isOtherHost = (host: Host): boolean => host === selector.pinnedHost || !selector.currentHosts.includes(host);
    // A provider at both ends counts once, so the source's own amounts are available to the destination.
    const best = selector.runWithoutConsumer(() =>
      selector.selectBestAmong((host) => isOtherHost(host) && isIncluded(host)),
    );
    if (best) return best.allocations;
    throw new DomainError('NO_VALID_HOST', `No destination can take consumer ${move.consumer.id}`);
  }

  /** The scheduler keeps a consumer's providers if they satisfy its request, so a valid candidate is a fixed point. */
  #verifyCandidate(move: ResolvedMove, finished: ConsumerRecord, host: Host): DomainError | undefined {
    const violation = this.#transaction.runAndRollback(() => {
      this.#transaction.put('consumer', { ...finished, move: null });
      const selector = this.#createSelector(move);
      return selector.runWithoutConsumer(() => {
        const constraint = selector.findFailedFilter(host)?.constraint;
        if (constraint || !move.request) return constraint;
        const selected = selector.selectProviders(host)?.allocations ?? [];
        return formatTotalsKey(selected) === formatTotalsKey(finished.allocations) ? undefined : 'its request';
      });
    });
    if (!violation) return undefined;
    const message = `The candidate on "${host.root.name}" for consumer ${finished.id} does not satisfy: ${violation}`;
    return new DomainError('POLICY_VIOLATION', message, { field: [...move.field, 'candidate'] });
  }

  #createSelector({ schedulingRequest }: ResolvedMove): HostSelector {
    return this.#scheduler.createSelector(this.#transaction, schedulingRequest);
  }
}

/** A necessary condition for one host to take all `moves`: their total, less what may stay allocated, is free. */
function createCapacityFilter({ trees }: Fleet, moves: readonly ResolvedMove[]): (host: Host) => boolean {
  const requested = sumResources(
    moves.map((move) => ({ resources: sumRequestResources(move.schedulingRequest.request) })),
  );
  const current = moves.flatMap(({ consumer }) => consumer.allocations);
  const currentByProvider = Map.groupBy(current, ({ providerId }) => providerId);
  return (host) => {
    const providers = trees.getReachableProviders(host);
    const free = sumUsage(providers).map(({ resourceClass, free }) => ({ resourceClass, amount: free }));
    const reusable = providers.flatMap(({ id }) => currentByProvider.get(id) ?? []);
    return subtractResources(requested, sumResources([{ resources: free }, ...reusable])).length === 0;
  };
}
