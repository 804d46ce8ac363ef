import type { z } from 'zod';
import type { Query } from '../commands/command.ts';
import {
  createHostSelector,
  type RequestWithPolicy,
  requestWithPolicyInput,
  warmUp,
} from '../commands/scheduling-request.ts';
import { catchDomainError } from '../domain/errors.ts';
import { parseInput } from '../domain/input.ts';
import { getReferencedConsumerIds } from '../domain/scheduling-request.ts';
import { requireHost } from '../fleet/lookup.ts';
import { type Explanation, evaluateHost, explainRequest, type HostEvaluation } from '../scheduler/explain.ts';
import { RequestDiagnosis } from '../scheduler/request-diagnosis.ts';
import { CompiledRequest } from '../search/compiled-request.ts';

function parseRequest(input: RequestWithPolicy): z.output<typeof requestWithPolicyInput> {
  // An explanation may follow the claim that it is about, so it holds at any generation.
  return parseInput(requestWithPolicyInput, { ...input, consumer: { ...input.consumer, generation: 'any' } });
}

export function createExplanationQuery(input: RequestWithPolicy): Query<Explanation> {
  const request = parseRequest(input);
  let diagnosis: RequestDiagnosis | undefined;
  return {
    consumerIds: getReferencedConsumerIds(request),
    readsStoredHints: true,
    *prepare({ fleet, scheduler }) {
      const { request: placementRequest } = request;
      const result =
        placementRequest && catchDomainError(() => new RequestDiagnosis(new CompiledRequest(fleet, placementRequest)));
      if (!(result instanceof RequestDiagnosis)) return;
      diagnosis = result;
      if (yield* diagnosis.warmUp()) yield* warmUp(scheduler, request);
    },
    run: (transaction, { scheduler }) =>
      explainRequest(
        createHostSelector(transaction, request, scheduler),
        { forTenant: transaction.actor.projectScope !== null },
        diagnosis,
      ),
  };
}

/** With no host given, evaluates the winner. */
export function createHostEvaluationQuery(input: RequestWithPolicy, host: string | null): Query<HostEvaluation | null> {
  const request = parseRequest(input);
  return {
    consumerIds: getReferencedConsumerIds(request),
    readsStoredHints: true,
    run: (transaction, { scheduler }) =>
      evaluateHost(
        createHostSelector(transaction, request, scheduler),
        host === null ? undefined : requireHost(transaction.fleet, host, ['id']),
      ),
  };
}
