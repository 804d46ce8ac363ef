import { reshapeInventories } from '../../commands/reshape.ts';
import { normalizeUuid } from '../../domain/query-values.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { type Call, NO_CONTENT, type Reply } from '../call.ts';
import { CLAIM_ERROR_MAP, readClaims } from '../claim-format.ts';
import {
  createConcurrentUpdateError,
  type ErrorMap,
  formatUnknownClass,
  formatUnknownProvider,
  HttpError,
  withErrorMap,
} from '../errors.ts';
import { createInventoryInUseError, readInventories } from '../inventory-format.ts';
import { getReshaperSchema } from '../schemas.ts';

const ERROR_MAP: ErrorMap = {
  ...CLAIM_ERROR_MAP,
  unknownClass: (reason) => new HttpError(400, `malformed reshaper data: ${formatUnknownClass(reason)}`),
  inventoryInUse: createInventoryInUseError,
};

function createUnknownProviderError(id: string): HttpError {
  return new HttpError(400, `Resource provider ${id} in inventories not found: ${formatUnknownProvider(id)}`, {
    code: 'resource_provider.not_found',
  });
}

/** The command has the same checks, but Placement reports these errors first and with more detail. */
function checkProviders({ trees }: Fleet, providers: readonly { id: string; generation: number }[]): void {
  for (const { id, generation } of providers) {
    const actual = trees.get(id)?.record.generation;
    if (actual === undefined) throw createUnknownProviderError(id);
    if (actual === generation) continue;
    throw createConcurrentUpdateError(
      `resource provider generation conflict for provider ${id}: actual: ${actual}, given: ${generation}`,
    );
  }
}

export async function reshapeProviders(call: Call): Promise<Reply> {
  const { inventories, allocations } = call.parseBody(getReshaperSchema);
  await withErrorMap(ERROR_MAP, () => {
    const providers = Object.entries(inventories).map(([given, body]) => {
      const id = normalizeUuid(given);
      if (!id) throw createUnknownProviderError(given);
      return { id, generation: body.resource_provider_generation, inventories: readInventories(body) };
    });
    const command = reshapeInventories({ providers, claims: readClaims(allocations) });
    return call.execute({
      ...command,
      run(transaction, services) {
        checkProviders(transaction.fleet, providers);
        return command.run(transaction, services);
      },
    });
  });
  return NO_CONTENT;
}
