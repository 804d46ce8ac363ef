import {
  type Allocation,
  CONSUMER_DEFAULTS,
  type ConsumerRecord,
  type ConsumerSpec,
  type GrantTerms,
  sumByProviderId,
} from '../domain/consumer.ts';
import { DomainError, type FieldPath, withFieldPath } from '../domain/errors.ts';
import { getOccupiedAllocations } from '../domain/move.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import { formatHints, formatRequest } from '../domain/stored-request.ts';
import {
  type ConsumerTransition,
  checkAffinity,
  checkCapacity,
  checkCordons,
  checkPromises,
  checkResourceLimits,
  computeProviderDeltas,
} from './admission-rules.ts';
import type { Fleet } from './fleet.ts';
import { requireClasses, requireProvider } from './lookup.ts';
import { creditMigrations, markMigration } from './nova-migration.ts';
import type { Host, Provider } from './provider.ts';
import type { IndexTransaction } from './transaction.ts';

/** The complete allocations of one consumer. An existing consumer keeps the optional fields that are omitted or null. */
export interface Claim {
  readonly consumer: ConsumerSpec;
  /** With no resources here, the consumer is released. */
  readonly allocations: readonly Allocation[];
  /** What the scheduler selected `allocations` for. Without it, new allocations clear the stored request and hints. */
  readonly schedulingRequest?: SchedulingRequest | undefined;
  readonly serverGroup?: string | undefined;
  readonly queue?: string | undefined;
  readonly grant?: GrantTerms | null | undefined;
  readonly runDeadline?: number | null | undefined;
  readonly expiresAt?: number | null | undefined;
  /** The claim's path in its command's input. */
  readonly field?: FieldPath | undefined;
}

export interface AdmissionOptions {
  readonly ignoreCordons?: boolean;
}

/** Atomically replaces the allocations of the claims' consumers, and returns those that still have any. */
export function admit(
  transaction: IndexTransaction,
  claims: readonly Claim[],
  options?: AdmissionOptions,
): ConsumerRecord[] {
  const transitions = claims.map((claim): ConsumerTransition => {
    const { consumer, allocations, field = [] } = claim;
    return withFieldPath(field, () => {
      const before = checkConsumer(transaction, consumer, { isRelease: allocations.length === 0 });
      return { field, before, after: createConsumerRecord(transaction, claim, before) };
    });
  });
  // A grant was checked when its item was enqueued.
  transaction.fleet.storedBytes.checkLimit(transitions.filter(({ before, after }) => before || !after?.grant));
  return admitTransitions(transaction, markMigration(transitions), options);
}

/** The only path by which usage increases. The rules apply to the net result, so consumers can swap providers. */
export function admitTransitions(
  transaction: IndexTransaction,
  transitions: readonly ConsumerTransition[],
  { ignoreCordons = false }: AdmissionOptions = {},
): ConsumerRecord[] {
  const { fleet } = transaction;
  const deltas = computeProviderDeltas(transitions);
  if (!ignoreCordons) checkCordons(fleet, deltas);
  checkResourceLimits(fleet, creditMigrations(fleet, transitions));
  return transaction.runAtomically(() => {
    applyTransitions(transaction, transitions);
    checkCapacity(fleet, deltas);
    checkPromises(fleet, transitions, deltas);
    checkAffinity(fleet, transitions);
    return transitions.flatMap(({ after }) => after ?? []);
  });
}

/** Writes the consumers and increments their providers' generations, without checks. */
export function applyTransitions(transaction: IndexTransaction, transitions: readonly ConsumerTransition[]): void {
  const providerIds = new Set<string>();
  for (const { before, after } of transitions) {
    if (after) transaction.put('consumer', after);
    else if (before) transaction.remove('consumer', before.id);
    // As in Placement, a claim does not increment the generation of a provider that it only leaves.
    const consumer = before?.move ? before : (after ?? before);
    for (const { providerId, resources } of consumer ? getOccupiedAllocations(consumer) : []) {
      if (resources.length > 0) providerIds.add(providerId);
    }
  }
  for (const id of providerIds) transaction.incrementGeneration(requireProvider(transaction.fleet, id, []));
}

export function checkNotMoving({ id, move }: ConsumerRecord, field: FieldPath): void {
  if (move) throw new DomainError('IN_USE', `Consumer ${id} is moving. Finish or abort the move first`, { field });
}

/** Returns the stored consumer, if its generation matches the expected one and it can be written. */
export function checkConsumer(
  transaction: IndexTransaction,
  { id, generation: given }: ConsumerSpec,
  { isRelease = false } = {},
): ConsumerRecord | undefined {
  if (transaction.fleet.getTable('queueItem').has(id)) {
    throw new DomainError('IN_USE', `Consumer ${id} is waiting in a queue`, { field: ['consumer', 'id'] });
  }
  const stored = transaction.getConsumer(id);
  const current = stored?.generation ?? null;
  if (stored && !isRelease) checkNotMoving(stored, ['consumer', 'id']);
  if (given === 'any' || given === current) return stored;
  const state = stored ? `exists, at generation ${current}` : 'does not exist, so its generation must be null';
  throw new DomainError('GENERATION_CONFLICT', `Consumer ${id} ${state}`, {
    field: ['consumer', 'generation'],
    reason: { is: 'consumerGeneration', consumerId: id, current, given },
  });
}

/** The record that `claim` results in, or undefined if it releases the consumer. Capacity and quotas are not checked. */
export function createConsumerRecord(
  transaction: IndexTransaction,
  claim: Claim,
  before: ConsumerRecord | undefined,
): ConsumerRecord | undefined {
  const { consumer, allocations, schedulingRequest } = claim;
  const providers = checkAmounts(transaction.fleet, allocations);
  if (providers.length === 0) return undefined;
  const previous = before ?? CONSUMER_DEFAULTS;
  const unchanged = allocations === before?.allocations ? before : CONSUMER_DEFAULTS;
  const lastGeneration =
    before?.generation ?? consumer.releasedGeneration ?? transaction.getReleasedGeneration(consumer.id);
  return {
    id: consumer.id,
    projectId: consumer.projectId,
    userId: consumer.userId,
    type: consumer.type ?? previous.type,
    generation: lastGeneration + 1,
    allocations,
    anchorIds: selectAnchorIds(providers),
    request: schedulingRequest ? formatRequest(schedulingRequest.request) : unchanged.request,
    hints: schedulingRequest ? formatHints(schedulingRequest.hints) : unchanged.hints,
    labels: consumer.labels ?? previous.labels,
    movable: consumer.movable ?? previous.movable,
    preemptible: consumer.preemptible ?? previous.preemptible,
    serverGroup: claim.serverGroup ?? previous.serverGroup,
    queue: claim.queue ?? previous.queue,
    grant: claim.grant ?? previous.grant,
    eviction: previous.eviction,
    move: null,
    migratingInstanceId: previous.migratingInstanceId,
    runDeadline: claim.runDeadline ?? previous.runDeadline,
    expiresAt: claim.expiresAt ?? previous.expiresAt,
    createdAt: before?.createdAt ?? transaction.now,
    updatedAt: transaction.now,
  };
}

/** Checks the amounts against the inventories' unit constraints, and returns the providers. */
export function checkAmounts(fleet: Fleet, allocations: readonly Allocation[]): Provider[] {
  allocations.forEach(({ providerId, resources }, index) => {
    requireProvider(fleet, providerId, ['allocations', index, 'providerId']);
    requireClasses(fleet, resources, ['allocations', index, 'resources']);
  });
  const field = ['allocations'];
  return sumByProviderId(allocations).map(({ providerId, resources }) => {
    const provider = requireProvider(fleet, providerId, field);
    for (const { resourceClass, amount } of resources) {
      const inventory = provider.inventories.get(resourceClass);
      if (!inventory) {
        throw new DomainError('CAPACITY_EXCEEDED', `"${provider.name}" has no inventory of ${resourceClass}`, {
          field,
          reason: { is: 'noInventory', providerId, resourceClass },
        });
      }
      if (!inventory.allows(amount)) {
        throw new DomainError(
          'INVALID',
          `"${provider.name}" allocates ${resourceClass} ${inventory.unitsDescription}, not ${amount}`,
          {
            field,
            reason: { is: 'unitViolation', providerId, resourceClass },
          },
        );
      }
    }
    return provider;
  });
}

/** One provider for each host that a consumer runs on. Sharing providers count only if it has no others. */
export function selectAnchorIds(providers: readonly Provider[]): string[] {
  const localProviders = providers.filter((provider) => !provider.isSharing);
  const anchors = new Map<Host, string>();
  for (const { host, id } of localProviders.length > 0 ? localProviders : providers)
    if (!anchors.has(host)) anchors.set(host, id);
  return [...anchors.values()];
}
