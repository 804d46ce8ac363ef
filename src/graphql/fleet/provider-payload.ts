import type { FieldMap, InputFieldRef } from '@pothos/core';
import type { ProviderRecord } from '../../domain/provider.ts';
import type { BerthTypes, InputFields } from '../builder.ts';
import type { MutationOutcome } from '../mutation.ts';
import { ResourceProvider } from '../refs.ts';

// Shared by the mutations of a single provider.

export function buildGenerationField(t: InputFields): InputFieldRef<BerthTypes, number | null | undefined> {
  return t.int({ description: 'If given, the call is refused unless the provider is still at this generation.' });
}

export function buildProviderPayload<Input>(
  t: PothosSchemaTypes.ObjectFieldBuilder<BerthTypes, MutationOutcome<Input, ProviderRecord>>,
): FieldMap {
  return {
    provider: t.field({
      type: ResourceProvider,
      nullable: true,
      description: 'The provider after the mutation.',
      resolve: ({ result }, _, { fleet }) => result && fleet.trees.get(result.id),
    }),
  };
}
