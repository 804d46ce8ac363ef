import type { z } from 'zod';
import { withFieldPath } from '../domain/errors.ts';
import { applyHintDefaults } from '../domain/hints.ts';
import { policyInput } from '../domain/policy.ts';
import { partialSchedulingRequestInput } from '../domain/scheduling-request.ts';
import { resolveSchedulingRequest } from '../fleet/stored-requests.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import { checkHintNames } from '../scheduler/hints.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { checkOwnership } from './ownership.ts';
import { savePolicy } from './policies.ts';

/** A scheduling request, and a policy to try as if it were saved. */
export const requestWithPolicyInput = partialSchedulingRequestInput.extend({ policy: policyInput.nullish() });
export type RequestWithPolicy = z.input<typeof requestWithPolicyInput>;
type ParsedRequest = z.output<typeof requestWithPolicyInput>;

export function createHostSelector(
  transaction: IndexTransaction,
  { policy, ...partialRequest }: ParsedRequest,
  scheduler: Scheduler,
): HostSelector {
  checkOwnership(transaction, partialRequest.consumer);
  if (policy) withFieldPath(['policy'], () => savePolicy(transaction, policy, scheduler.registry));
  const request = resolveSchedulingRequest(transaction, partialRequest);
  checkHintNames(transaction.fleet, applyHintDefaults(partialRequest.hints));
  return scheduler.createSelector(transaction, request);
}

/** Does nothing if `request` is omitted, because the stored one is not loaded before the lock is taken. */
export function* warmUp(scheduler: Scheduler, { consumer, request, hints }: ParsedRequest): Resumable {
  if (request) yield* scheduler.warmUp({ consumer, request, hints: applyHintDefaults(hints) });
}
