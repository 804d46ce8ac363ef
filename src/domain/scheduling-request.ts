import { z } from 'zod';
import { type ConsumerSpec, consumerInput, type StoredHints } from './consumer.ts';
import { applyHintDefaults, type Hints, type PartialHints, partialHintsInput } from './hints.ts';
import { withNullDefault } from './input.ts';
import { LIMITS } from './limits.ts';
import type { PlacementRequest } from './request.ts';
import { requestInput } from './request-input.ts';
import { formatRequest } from './stored-request.ts';

function isStorable(json: object): boolean {
  return Buffer.byteLength(JSON.stringify(json)) <= LIMITS.storedRequestBytes;
}

const SIZE_ERROR = `is larger than the limit of ${LIMITS.storedRequestBytes} bytes that a consumer stores`;
const storableRequestInput = requestInput.refine((request) => isStorable(formatRequest(request)), SIZE_ERROR);
const storableHintsInput = partialHintsInput.refine(isStorable, SIZE_ERROR);

export const schedulingRequestInput = z.object({
  consumer: consumerInput,
  request: storableRequestInput,
  hints: storableHintsInput.transform(applyHintDefaults),
});

/** One consumer to place. */
export interface SchedulingRequest {
  readonly consumer: ConsumerSpec;
  readonly request: PlacementRequest;
  readonly hints: Hints;
}

/** What to change in the stored request and hints of an existing consumer. */
export const requestOverridesInput = z.object({
  request: withNullDefault(storableRequestInput),
  hints: storableHintsInput,
});
export type RequestOverrides = z.output<typeof requestOverridesInput>;

/** For a consumer that may exist. `resolveSchedulingRequest` completes it. */
export const partialSchedulingRequestInput = requestOverridesInput.extend({ consumer: consumerInput });
export type PartialSchedulingRequest = z.output<typeof partialSchedulingRequestInput>;

export function getHintConsumerIds(hints: Hints | PartialHints | StoredHints | null): string[] {
  return [...(hints?.sameHostAs ?? []), ...(hints?.differentHostFrom ?? [])];
}

/** The consumers that must be loaded to place a request. */
export function getReferencedConsumerIds({ consumer, hints }: SchedulingRequest | PartialSchedulingRequest): string[] {
  return [consumer.id, ...getHintConsumerIds(hints)];
}
