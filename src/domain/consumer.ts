import { z } from 'zod';
import type { MetadataEntry } from './aggregate.ts';
import {
  isUuid,
  keyValueListInput,
  labelInput,
  listInput,
  requireDistinctBy,
  textInput,
  uuidInput,
  withDefault,
  withNullDefault,
} from './input.ts';
import { LIMITS } from './limits.ts';
import { type ResourceAmount, resourcesInput, sumResources } from './resources.ts';

/** What one request group, or one copy of it, gets from one provider. */
export interface Allocation {
  /** Empty for the unnamed group. */
  readonly group: string;
  readonly providerId: string;
  /** Empty for a group without resources. */
  readonly resources: readonly ResourceAmount[];
}

/** A request in the `groups` input syntax, without default values. */
export interface StoredRequest {
  readonly groups: readonly object[];
}

/** Hints in the input syntax, without default values. */
export interface StoredHints {
  readonly sameHostAs?: string[];
  readonly differentHostFrom?: string[];
  readonly [name: string]: unknown;
}

/** Where a consumer runs, and what it requested. */
export interface Placement {
  readonly allocations: readonly Allocation[];
  /** One provider of each host that it runs on. Unlike a root's id, this stays valid when trees are rearranged. */
  readonly anchorIds: readonly string[];
  /** Null after a claim of explicit allocations. */
  readonly request: StoredRequest | null;
  readonly hints: StoredHints | null;
}

/** The terms of the queue item that a consumer was granted from. */
export interface GrantTerms {
  readonly priority: number;
  readonly sharedPriority: number;
  /** Equal for the members of one gang. */
  readonly gangKey: string | null;
}

/** A request to the orchestrator to release a consumer by `deadline`. */
export interface Eviction {
  readonly preemptorId: string;
  readonly deadline: number;
  /** Set if the pre-emptor belongs to a different project than its victim. */
  readonly isCrossProject?: true;
}

/** A consumer exists for as long as it has allocations. During a move, its own `Placement` fields are the source. */
export interface ConsumerRecord extends Placement {
  readonly id: string;
  readonly projectId: string;
  readonly userId: string;
  readonly type: string | null;
  readonly generation: number;
  readonly labels: readonly MetadataEntry[];
  /** False excludes it from move plans. */
  readonly movable: boolean;
  readonly preemptible: boolean;
  readonly serverGroup: string | null;
  /** The queue that granted it. */
  readonly queue: string | null;
  readonly grant: GrantTerms | null;
  readonly eviction: Eviction | null;
  /** The destination of the move in progress. */
  readonly move: Placement | null;
  /** For Nova's migration consumer: the id of the instance whose allocations it took over. */
  readonly migratingInstanceId: string | null;
  /** When it is expected to have been released, in milliseconds since 1970. */
  readonly runDeadline: number | null;
  /** When it is released, unless confirmed or renewed. */
  readonly expiresAt: number | null;
  readonly createdAt: number;
  readonly updatedAt: number;
}

/** The optional state of a new consumer. Log entries and idempotency records of older releases lack some fields. */
export const CONSUMER_DEFAULTS = {
  type: null,
  request: null,
  hints: null,
  labels: [],
  movable: true,
  preemptible: false,
  serverGroup: null,
  queue: null,
  grant: null,
  eviction: null,
  move: null,
  migratingInstanceId: null,
  runDeadline: null,
  expiresAt: null,
} satisfies Partial<ConsumerRecord>;

/** Any text. A UUID is case-insensitive. */
export const consumerIdInput = labelInput.transform((id) => (isUuid(id) ? id.toLowerCase() : id));

export const distinctConsumerIdsInput = z.object({
  consumerIds: listInput(consumerIdInput, LIMITS.consumersPerCall).superRefine(requireDistinctBy((id) => id)),
});

export const labelsInput = keyValueListInput(textInput(255, 0), LIMITS.labelsPerConsumer);

/** An existing consumer keeps its `type`, `labels`, `movable` and `preemptible` if they are omitted. */
export const consumerInput = z.object({
  id: consumerIdInput,
  projectId: labelInput,
  userId: labelInput,
  type: withNullDefault(labelInput),
  /** Null for a new consumer. "any" is for protocols that have no generations. */
  generation: withNullDefault(z.union([z.int(), z.literal('any')])),
  labels: labelsInput.nullish(),
  movable: z.boolean().nullish(),
  preemptible: z.boolean().nullish(),
});

export type ConsumerSpec = z.output<typeof consumerInput> & {
  /** For a queue item: the last generation of an earlier consumer with this id, read when it was enqueued. */
  readonly releasedGeneration?: number | undefined;
};

export const groupNameInput = textInput(64, 0);

export const allocationsInput = listInput(
  z.object({ group: withDefault(groupNameInput, ''), providerId: uuidInput, resources: resourcesInput }),
  LIMITS.allocationsPerConsumer,
);

export const ttlSecondsInput = withNullDefault(z.number().positive().max(LIMITS.holdSeconds));

export function computeExpiry(now: number, ttlSeconds: number | null): number | null {
  return ttlSeconds === null ? null : now + Math.ceil(ttlSeconds * 1000);
}

export interface ProviderTotal {
  readonly providerId: string;
  readonly resources: readonly ResourceAmount[];
}

/** The total of each provider, over all groups. */
export function sumByProviderId(allocations: readonly Allocation[]): readonly ProviderTotal[] {
  const totals = new Map<string, ProviderTotal>();
  for (const allocation of allocations) {
    if (allocation.resources.length === 0) continue;
    const { providerId } = allocation;
    const previous = totals.get(providerId);
    totals.set(providerId, previous ? { providerId, resources: sumResources([previous, allocation]) } : allocation);
  }
  return [...totals.values()];
}

/** A key that is equal for allocations with the same total on each provider. */
export function formatTotalsKey(allocations: readonly Allocation[]): string {
  return sumByProviderId(allocations)
    .flatMap(({ providerId, resources }) =>
      resources.map(({ resourceClass, amount }) => `${providerId} ${resourceClass} ${amount}`),
    )
    .sort()
    .join();
}
