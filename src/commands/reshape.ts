import { z } from 'zod';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { withFieldPath } from '../domain/errors.ts';
import { listInput, parseInput, requireDistinctBy, uuidInput } from '../domain/input.ts';
import { inventoriesInput } from '../domain/inventory.ts';
import { LIMITS } from '../domain/limits.ts';
import type { ProviderRecord } from '../domain/provider.ts';
import { admitClaims, claimsInput } from './claim.ts';
import type { Command } from './command.ts';
import { editProvider, requireProviderGeneration } from './provider-edits.ts';

const reshapeInput = z.object({
  providers: listInput(
    z.object({ id: uuidInput, generation: z.int().nullish(), inventories: inventoriesInput }),
    LIMITS.providersPerSync,
  ).superRefine(requireDistinctBy((provider) => provider.id)),
  claims: claimsInput,
});

export interface ReshapeResult {
  readonly providers: ProviderRecord[];
  readonly consumers: ConsumerRecord[];
}

/** Replaces inventories and allocations together, as when a host's GPUs move from its root to children. */
export function reshapeInventories(input: z.input<typeof reshapeInput>): Command<ReshapeResult> {
  const { providers, claims } = parseInput(reshapeInput, input);
  return {
    name: 'reshape',
    consumerIds: claims.map(({ consumer }) => consumer.id),
    run(transaction) {
      // The old inventories are kept alongside the new ones until the claims are admitted.
      const targets = providers.map(({ id, generation, inventories }, index) =>
        withFieldPath(['providers', index], () => {
          const provider = requireProviderGeneration(transaction.fleet, id, generation);
          const replaced = new Set(inventories.map((inventory) => inventory.resourceClass));
          const removed = provider.record.inventories.filter(({ resourceClass }) => !replaced.has(resourceClass));
          if (replaced.size > 0)
            editProvider(transaction, provider, { inventories: [...removed, ...inventories] }, 'always');
          return { provider, inventories };
        }),
      );
      // A reshape only renames what is already allocated, and a host is often cordoned for it.
      const consumers = admitClaims(transaction, claims, { ignoreCordons: true });
      const records = targets.map(({ provider, inventories }, index) =>
        withFieldPath(['providers', index], () => editProvider(transaction, provider, { inventories }, 'always')),
      );
      return { providers: records, consumers };
    },
  };
}
