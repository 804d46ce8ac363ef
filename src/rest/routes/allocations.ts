import { claimAllocations } from '../../commands/claim.ts';
import { releaseConsumers } from '../../commands/release.ts';
import { type Allocation, consumerIdInput, sumByProviderId } from '../../domain/consumer.ts';
import { getOccupiedAllocations } from '../../domain/move.ts';
import { normalizeUuid } from '../../domain/query-values.ts';
import { sumResources } from '../../domain/resources.ts';
import { JsonWriter } from '../../lib/json-writer.ts';
import { type Call, createJsonReply, getLastModified, NO_CONTENT, type Reply } from '../call.ts';
import { CLAIM_ERROR_MAP, readClaim, readClaims, UNKNOWN_TYPE } from '../claim-format.ts';
import { formatUnknownClass, HttpError, withErrorMap } from '../errors.ts';
import { toAmounts } from '../resources.ts';
import { getClaimSchema, getClaimsSchema } from '../schemas.ts';

/** The consumer id in the path, or no id if it is malformed. */
function parsePathConsumerIds({ params }: Call): string[] {
  const { data } = consumerIdInput.safeParse(params.uuid);
  return data === undefined ? [] : [data];
}

export async function listConsumerAllocations(call: Call): Promise<Reply> {
  const { version, service } = call;
  const [consumer] = await service.store.reads.findConsumers(parsePathConsumerIds(call));
  if (!consumer) return createJsonReply({ allocations: {} }, Date.now());
  const { trees } = await service.store.waitForLogHead();
  const allocations = sumByProviderId(getOccupiedAllocations(consumer)).map(({ providerId, resources }) => [
    providerId,
    { resources: toAmounts(resources), generation: trees.get(providerId)?.record.generation ?? 0 },
  ]);
  const body = {
    allocations: Object.fromEntries(allocations),
    ...(version.allocationsByProvider && { project_id: consumer.projectId, user_id: consumer.userId }),
    ...(version.consumerGenerations && { consumer_generation: consumer.generation }),
    ...(version.consumerTypes && { consumer_type: consumer.type ?? UNKNOWN_TYPE }),
  };
  return createJsonReply(body, consumer.updatedAt);
}

export async function listProviderAllocations(call: Call): Promise<Reply> {
  // The generation is read first, so that it is never newer than the allocations shown with it.
  const { record } = await call.requirePathProvider(`Resource provider '${call.params.uuid}' not found: `);
  const consumers = await call.service.store.reads.findAllProviderConsumers(record.id);
  const providerConsumers = consumers.filter((consumer) =>
    getOccupiedAllocations(consumer).some(isAllocatedOn(record.id)),
  );
  const writer = new JsonWriter().write('{"allocations":{');
  await writer.writeItems(providerConsumers, (consumer) => {
    const resources = toAmounts(sumResources(getOccupiedAllocations(consumer).filter(isAllocatedOn(record.id))));
    const generation = call.version.consumerGenerations ? consumer.generation : undefined;
    return `${JSON.stringify(consumer.id)}:${JSON.stringify({ resources, consumer_generation: generation })}`;
  });
  writer.write(`},"resource_provider_generation":${record.generation}}`);
  return { body: writer.toBytes(), modifiedAt: getLastModified(consumers) };
}

function isAllocatedOn(id: string): (allocation: Allocation) => boolean {
  return ({ providerId, resources }) => providerId === id && resources.length > 0;
}

async function executeClaim(
  call: Call,
  input: Parameters<typeof claimAllocations>[0],
  preface: string,
): Promise<Reply> {
  await withErrorMap(
    { ...CLAIM_ERROR_MAP, unknownClass: (reason) => new HttpError(400, `${preface} ${formatUnknownClass(reason)}`) },
    () => call.execute(claimAllocations(input)),
  );
  return NO_CONTENT;
}

export function replaceAllocations(call: Call): Promise<Reply> {
  const id = normalizeUuid(call.params.uuid);
  if (!id) throw new HttpError(400, `Malformed consumer_uuid: ${call.params.uuid}`);
  const claims = [readClaim(id, call.parseBody(getClaimSchema))];
  return executeClaim(call, { claims }, `Unable to allocate inventory for consumer ${id}:`);
}

export function replaceManyAllocations(call: Call): Promise<Reply> {
  return executeClaim(call, { claims: readClaims(call.parseBody(getClaimsSchema)) }, 'Unable to allocate inventory');
}

export async function deleteAllocations(call: Call): Promise<Reply> {
  const released = await call.execute(releaseConsumers({ consumerIds: parsePathConsumerIds(call) }));
  if (released.length > 0) return NO_CONTENT;
  throw new HttpError(404, `No allocations for consumer '${call.params.uuid}'`);
}
