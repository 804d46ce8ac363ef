import type { ConsumerRecord } from '../domain/consumer.ts';
import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { restoreSchedulingRequest } from '../fleet/stored-requests.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';

/**
 * The request that places `consumer` in a `Trial` after it was removed, so it names the server group.
 * Undefined if no request can express the consumer's explicit allocations.
 */
export function restoreUnplacedRequest(
  transaction: IndexTransaction,
  consumer: ConsumerRecord,
): SchedulingRequest | undefined {
  const request = catchDomainError(() => restoreSchedulingRequest(transaction, consumer));
  if (request instanceof DomainError) return undefined;
  return { ...request, hints: { ...request.hints, serverGroup: consumer.serverGroup } };
}

/** The consumers of one page of a dump share their request, hints and resources, so each is serialized once. */
const jsonByObject = new WeakMap<object, string>();

function formatJson(value: object | null): string {
  return value ? jsonByObject.getOrInsertComputed(value, () => JSON.stringify(value)) : '';
}

/** Equal for consumers that request the same resources and traits. */
export function formatDemandKey({ request, allocations }: ConsumerRecord): string {
  return formatJson(request) || allocations.map(({ group, resources }) => `${group}${formatJson(resources)}`).join();
}

/** Equal for consumers for which `restoreUnplacedRequest` gives requests that the same hosts accept. */
export function formatRequestKey({ serverGroups }: Fleet, consumer: ConsumerRecord): string {
  const { projectId, serverGroup, request, hints, anchorIds } = consumer;
  const zones = request ? '' : [...serverGroups.getAnchorDomains(anchorIds, 'zone')].join();
  return `${projectId}\0${serverGroup ?? ''}\0${zones}\0${formatJson(hints)}\0${formatDemandKey(consumer)}`;
}
