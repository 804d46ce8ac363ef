import type { z } from 'zod';
import type { claimsInput } from '../commands/claim.ts';
import { normalizeUuid } from '../domain/query-values.ts';
import { createConcurrentUpdateError, type ErrorMap, HttpError } from './errors.ts';
import { fromAmounts } from './resources.ts';
import type { ClaimBody, ClaimsBody } from './schemas.ts';

type ClaimInput = z.input<typeof claimsInput>[number];

/** How Placement shows a consumer that has no type. */
export const UNKNOWN_TYPE = 'unknown';
/** The project and user of a claim at a microversion that has neither field. */
const INCOMPLETE_CONSUMER_OWNER_ID = '00000000-0000-0000-0000-000000000000';

export function readClaim(id: string, body: ClaimBody): ClaimInput {
  const byProvider = Array.isArray(body.allocations)
    ? new Map(body.allocations.map((allocation) => [allocation.resource_provider.uuid, allocation]))
    : Object.entries(body.allocations);
  const allocations = Array.from(byProvider, ([given, { resources }]) => {
    const providerId = normalizeUuid(given);
    if (!providerId) throw createUnknownProviderError({ providerId: given });
    return { providerId, resources: fromAmounts(resources) };
  });
  const consumer = {
    id,
    projectId: body.project_id ?? INCOMPLETE_CONSUMER_OWNER_ID,
    userId: body.user_id ?? INCOMPLETE_CONSUMER_OWNER_ID,
    type: body.consumer_type,
    generation: body.consumer_generation === undefined ? ('any' as const) : body.consumer_generation,
  };
  return { consumer, allocations };
}

export function readClaims(body: ClaimsBody): ClaimInput[] {
  return Object.entries(body).map(([id, claim]) => readClaim(id, claim));
}

function createUnknownProviderError({ providerId }: { providerId: string }): HttpError {
  return new HttpError(400, `Allocation for resource provider '${providerId}' that does not exist.`);
}

function createAllocationError(reason: { providerId: string; resourceClass: string }, outcome: string): HttpError {
  const subject = `'${reason.resourceClass}' on resource provider '${reason.providerId}'`;
  const cause = `Unable to create allocation for ${subject}. The requested amount would ${outcome}.`;
  return new HttpError(409, `Unable to allocate inventory: ${cause}`);
}

/** Shared by all routes that write allocations. */
export const CLAIM_ERROR_MAP: ErrorMap = {
  unknownProvider: createUnknownProviderError,
  capacity: (reason) => createAllocationError(reason, 'exceed the capacity'),
  unitViolation: (reason) => createAllocationError(reason, 'violate inventory constraints'),
  noInventory: ({ providerId, resourceClass }) =>
    new HttpError(
      409,
      `Unable to allocate inventory: Inventory for '${resourceClass}' on resource provider '${providerId}' invalid.`,
    ),
  consumerGeneration: ({ current, given }) =>
    createConcurrentUpdateError(`consumer generation conflict - expected ${current} but got ${given ?? 'None'}`),
};
