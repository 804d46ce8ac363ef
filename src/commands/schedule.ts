import { z } from 'zod';
import { type Allocation, type ConsumerRecord, computeExpiry, ttlSecondsInput } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import { parseInput, withDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { getReferencedConsumerIds } from '../domain/scheduling-request.ts';
import { admit, checkConsumer } from '../fleet/admission.ts';
import { openBackfillOverlay } from '../queues/usage-models.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import { suggestGroupCount } from '../scheduler/nearest-miss.ts';
import type { Candidate } from '../search/candidate.ts';
import type { Command } from './command.ts';
import { checkOwnership } from './ownership.ts';
import { createHostSelector, requestWithPolicyInput, warmUp } from './scheduling-request.ts';

const scheduleInput = requestWithPolicyInput
  .extend({
    alternates: withDefault(z.int().min(0).max(LIMITS.alternates), 0),
    ttlSeconds: ttlSecondsInput,
    maxRunSeconds: ttlSecondsInput,
    dryRun: withDefault(z.boolean(), false),
  })
  .refine(({ policy, dryRun }) => !policy || dryRun, { error: 'can be tried only in a dry run', path: ['policy'] });

export interface ScheduleResult {
  readonly consumer: ConsumerRecord;
  /** The best candidates of the next best hosts. They are not claimed. */
  readonly alternates: readonly (readonly Allocation[])[];
}

/** Selects and claims in one transaction, so that no other write can intervene. For a dry run, preview it. */
export function scheduleConsumer(input: z.input<typeof scheduleInput>): Command<ScheduleResult> {
  const { alternates, ttlSeconds, maxRunSeconds, dryRun: _, ...request } = parseInput(scheduleInput, input);
  return {
    name: 'schedule',
    consumerIds: getReferencedConsumerIds(request),
    readsStoredHints: request.consumer.generation !== null,
    *prepare({ scheduler }) {
      yield* warmUp(scheduler, request);
    },
    run(transaction, { scheduler }) {
      checkOwnership(transaction, request.consumer);
      checkConsumer(transaction, request.consumer);
      const selector = createHostSelector(transaction, request, scheduler);
      const runDeadline = computeExpiry(transaction.now, maxRunSeconds);
      const endAt = runDeadline ?? transaction.getConsumer(request.consumer.id)?.runDeadline ?? null;
      const [winner, ...others] = selector.runWithoutConsumer(() => {
        using _overlay = endAt === null ? undefined : openBackfillOverlay(transaction, endAt);
        return selectBestHosts(selector, 1 + alternates);
      });
      if (!winner) throw createNoValidHostError(selector);
      const [consumer] = admit(transaction, [
        selector.createClaim(winner, { expiresAt: computeExpiry(transaction.now, ttlSeconds), runDeadline }),
      ]);
      return { consumer: consumer as ConsumerRecord, alternates: others.map((other) => other.allocations) };
    },
  };
}

function createNoValidHostError({ context, statistics }: HostSelector): DomainError {
  const advice = suggestGroupCount(context.request, statistics) || ' The explanation says why.';
  return new DomainError('NO_VALID_HOST', `No host can take the request.${advice}`, { field: ['request'] });
}

/** The best candidate of each of the `count` best hosts. */
function selectBestHosts(selector: HostSelector, count: number): Candidate[] {
  const candidatesByHost = new Map<Candidate['host'], Candidate>();
  while (candidatesByHost.size < count) {
    const candidate = selector.selectBestAmong((host) => !candidatesByHost.has(host));
    if (!candidate) break;
    candidatesByHost.set(candidate.host, candidate);
  }
  return [...candidatesByHost.values()];
}
