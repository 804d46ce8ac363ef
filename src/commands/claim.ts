import { z } from 'zod';
import { candidateTokenInput } from '../domain/candidate-token.ts';
import {
  type Allocation,
  allocationsInput,
  type ConsumerRecord,
  computeExpiry,
  consumerInput,
  formatTotalsKey,
  ttlSecondsInput,
} from '../domain/consumer.ts';
import { withFieldPath } from '../domain/errors.ts';
import { labelInput, listInput, parseInput, requireDistinctBy } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { type AdmissionOptions, admit, type Claim } from '../fleet/admission.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Command } from './command.ts';
import { checkOwnership } from './ownership.ts';

const consumerClaimInput = z
  .object({
    consumer: consumerInput,
    candidate: candidateTokenInput.nullish(),
    allocations: allocationsInput.nullish(),
    serverGroup: labelInput.nullish(),
  })
  .refine((claim) => !claim.candidate !== !claim.allocations, 'give exactly one of candidate and allocations');

export const claimsInput = listInput(consumerClaimInput, LIMITS.consumersPerCall).superRefine(
  requireDistinctBy((claim) => claim.consumer.id),
);

const claimInput = z.object({ claims: claimsInput, ttlSeconds: ttlSecondsInput });

/** Atomically replaces the allocations of some consumers, and returns those that still have any. */
export function claimAllocations(input: z.input<typeof claimInput>): Command<ConsumerRecord[]> {
  const { claims, ttlSeconds } = parseInput(claimInput, input);
  return {
    name: 'claim',
    consumerIds: claims.map(({ consumer }) => consumer.id),
    run: (transaction) => admitClaims(transaction, claims, { expiresAt: computeExpiry(transaction.now, ttlSeconds) }),
  };
}

export function admitClaims(
  transaction: IndexTransaction,
  claims: z.output<typeof claimsInput>,
  { expiresAt, ...options }: AdmissionOptions & Pick<Claim, 'expiresAt'>,
): ConsumerRecord[] {
  return admit(
    transaction,
    claims.map(({ consumer, candidate, allocations, serverGroup }, index): Claim => {
      const field = ['claims', index];
      withFieldPath(field, () => checkOwnership(transaction, consumer));
      return {
        consumer,
        allocations: candidate ?? preserveGroups(allocations ?? [], transaction.getConsumer(consumer.id)?.allocations),
        serverGroup: serverGroup ?? undefined,
        expiresAt,
        field,
      };
    }),
    options,
  );
}

/** Keeps `current` if `requested` has no groups and the same totals, as when a REST client writes back what it read. */
function preserveGroups(requested: readonly Allocation[], current?: readonly Allocation[]): readonly Allocation[] {
  const isUnchanged =
    current && requested.every(({ group }) => group === '') && formatTotalsKey(requested) === formatTotalsKey(current);
  return isUnchanged ? current : requested;
}
