import { crc32 } from 'node:zlib';
import { z } from 'zod';
import { type Allocation, allocationsInput } from './consumer.ts';
import { DomainError } from './errors.ts';
import { asZodTransform, listInput } from './input.ts';
import { LIMITS } from './limits.ts';

// A token is a serialized candidate. It confers no rights: a claim by token passes the same checks as one by
// explicit allocations, so the token needs no signature, only a checksum to detect corruption.

const packedResources = listInput(z.tuple([z.string(), z.number()]), LIMITS.inventoriesPerProvider);
const packedAllocations = listInput(z.tuple([z.string(), z.string(), packedResources]), LIMITS.allocationsPerConsumer);

function computeChecksum(body: string): string {
  return crc32(body).toString(36);
}

export function encodeCandidate(allocations: readonly Allocation[]): string {
  const packed = allocations.map(({ group, providerId, resources }) => [
    group,
    providerId,
    resources.map(({ resourceClass, amount }) => [resourceClass, amount]),
  ]);
  const body = Buffer.from(JSON.stringify(packed)).toString('base64url');
  return `${body}.${computeChecksum(body)}`;
}

function decodeCandidate(token: string): Allocation[] {
  const body = token.slice(0, token.indexOf('.'));
  const createTokenError = (): DomainError =>
    new DomainError('INVALID', 'is not a token that allocationCandidates returned');
  if (token !== `${body}.${computeChecksum(body)}`) throw createTokenError();
  try {
    const packed = packedAllocations.parse(JSON.parse(Buffer.from(body, 'base64url').toString()));
    return allocationsInput.parse(
      packed.map(([group, providerId, resources]) => ({
        group,
        providerId,
        resources: resources.map(([resourceClass, amount]) => ({ resourceClass, amount })),
      })),
    );
  } catch {
    throw createTokenError();
  }
}

export const candidateTokenInput = z.string().transform(asZodTransform(decodeCandidate));
