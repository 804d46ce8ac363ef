import { LRUCache } from 'lru-cache';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { applyHintDefaults, type Hints, type PartialHints } from '../domain/hints.ts';
import { parseInput } from '../domain/input.ts';
import type { PlacementRequest } from '../domain/request.ts';
import { requestInput } from '../domain/request-input.ts';
import type { PartialSchedulingRequest, RequestOverrides, SchedulingRequest } from '../domain/scheduling-request.ts';
import { deriveRequest } from '../domain/stored-request.ts';
import { findHost } from './lookup.ts';
import type { IndexTransaction } from './transaction.ts';

/** Keyed by JSON. A plan restores many consumers with few distinct requests. */
const parsedRequests = new LRUCache<string, PlacementRequest>({
  maxSize: 1 << 20,
  sizeCalculation: (_, json) => json.length,
  memoMethod: (json) => parseInput(requestInput, JSON.parse(json)),
});

/** Completes the input of `schedule` or of a batch item from the stored consumer, if there is one. */
export function resolveSchedulingRequest(
  transaction: IndexTransaction,
  { consumer, request, hints }: PartialSchedulingRequest,
): SchedulingRequest {
  const stored = transaction.getVisibleConsumer(consumer.id);
  if (stored) return { ...restoreSchedulingRequest(transaction, stored, { request, hints }), consumer };
  if (request) return { consumer, request, hints: applyHintDefaults(hints) };
  throw new DomainError('INVALID', `request is required, because consumer ${consumer.id} does not exist`, {
    field: ['request'],
  });
}

/**
 * The request that places `stored` again: its stored request and hints, except `host`, with `overrides` applied.
 * An explicitly claimed consumer keeps its amounts, groups and zone. The consumers that its hints name must be loaded.
 */
export function restoreSchedulingRequest(
  transaction: IndexTransaction,
  stored: ConsumerRecord,
  overrides: RequestOverrides = { request: null, hints: {} },
  { keepsCurrentZone = true } = {},
): SchedulingRequest {
  const { id, projectId, userId, type, generation, request, allocations } = stored;
  return {
    consumer: { id, projectId, userId, type, generation },
    request:
      overrides.request ??
      withFieldPath(['request'], () => parsedRequests.memo(JSON.stringify(request ?? deriveRequest(allocations)))),
    hints: restoreHints(transaction, stored, overrides.hints, keepsCurrentZone && !request && !overrides.request),
  };
}

/** Drops references to what has been deleted since, which a new request would be rejected for. */
function restoreHints(
  transaction: IndexTransaction,
  stored: ConsumerRecord,
  overrides: PartialHints,
  keepsCurrentZone: boolean,
): Hints {
  const { fleet } = transaction;
  const aggregates = fleet.getTable('aggregate');
  const hostExists = (name: string): boolean => findHost(fleet, name) !== undefined;
  const consumerExists = (id: string): boolean => transaction.getConsumer(id) !== undefined;
  const hints: PartialHints = stored.hints ?? {};
  const isPinned = overrides.host != null;
  const { preferredZone } = hints;
  return applyHintDefaults({
    ...hints,
    host: null,
    // The record's own `serverGroup` applies.
    serverGroup: null,
    zone: hints.zone ?? (keepsCurrentZone && !isPinned ? findCurrentZone(transaction, stored) : null),
    avoidHosts: isPinned ? null : hints.avoidHosts?.filter(hostExists),
    onlyHosts: isPinned ? null : hints.onlyHosts?.filter(hostExists),
    preferredZone: preferredZone && aggregates.values().find(({ zone }) => zone === preferredZone)?.zone,
    preferredAggregates: hints.preferredAggregates?.filter((id) => aggregates.has(id)),
    sameHostAs: hints.sameHostAs?.filter(consumerExists),
    differentHostFrom: hints.differentHostFrom?.filter(consumerExists),
    ...Object.fromEntries(Object.entries(overrides).filter(([, value]) => value !== undefined)),
  });
}

function findCurrentZone({ fleet }: IndexTransaction, { anchorIds }: ConsumerRecord): string | undefined {
  return fleet.serverGroups.getAnchorDomains(anchorIds, 'zone').values().next().value;
}
