import type { InputFieldRef } from '@pothos/core';
import type { z } from 'zod';
import type { policyInput } from '../../domain/policy.ts';
import { type BerthTypes, builder, type InputFields } from '../builder.ts';

const PolicyScopeInput = builder.inputType('PolicyScopeInput', {
  description: 'At most one field. None means global.',
  fields: (t) => ({
    aggregateId: t.id({ description: "It applies to this aggregate's hosts." }),
    projectId: t.id({ description: "It applies to this project's requests." }),
    serviceClass: t.string({ description: 'It applies to the requests that choose this service class.' }),
  }),
});

const OPTIONS = 'As the rule lists them in `schedulingRules`.';

const FilterInput = builder.inputType('FilterInput', {
  description: 'A filter, as a policy uses it.',
  fields: (t) => ({
    name: t.string({ required: true, description: 'Which filter.' }),
    options: t.field({ type: 'JSON', description: OPTIONS }),
  }),
});

const WeigherInput = builder.inputType('WeigherInput', {
  description: 'A weigher, as a policy uses it.',
  fields: (t) => ({
    name: t.string({ required: true, description: 'Which weigher.' }),
    weight: t.float({ defaultValue: 1, description: 'What its score is multiplied by.' }),
    options: t.field({ type: 'JSON', description: OPTIONS }),
  }),
});

type Spec = z.input<typeof policyInput>;

export function buildPolicyFields(t: InputFields): {
  [Name in keyof Required<Spec>]: InputFieldRef<BerthTypes, Spec[Name]>;
} {
  return {
    name: t.string({ required: true, description: 'A policy of the same name is replaced whole.' }),
    scope: t.field({ type: PolicyScopeInput, description: 'What it applies to. Everything by default.' }),
    priority: t.int({ defaultValue: 0, description: 'Among equally specific policies, the highest wins.' }),
    filters: t.field({ type: [FilterInput], description: 'These add to those of the other policies that apply.' }),
    weighers: t.field({
      type: [WeigherInput],
      description: 'The most specific policy that names any overrides the others.',
    }),
    strategy: t.string({ description: 'For batches. The most specific policy that names one wins.' }),
    allowedProjects: t.idList({ description: 'The projects that may choose its service class. All by default.' }),
  };
}

export const PolicyInput = builder.inputType('PolicyInput', {
  description: 'A policy that is not saved.',
  fields: buildPolicyFields,
});
