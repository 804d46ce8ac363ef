import { z } from 'zod';
import { getOptionsSchema } from '../../policies/catalog.ts';
import type { Registry } from '../../policies/registry.ts';
import type { Rule } from '../../policies/rules.ts';
import { builder } from '../builder.ts';

const SchedulingRule = builder.objectRef<Rule>('SchedulingRule').implement({
  description: 'A filter, weigher or strategy, built in or from a plugin.',
  fields: (t) => ({
    name: t.exposeString('name', { description: 'Its name in a policy.' }),
    description: t.exposeString('description', { description: 'What it does.' }),
    options: t.field({
      type: 'JSON',
      description: 'Its options, as a JSON Schema.',
      resolve: (rule) => z.toJSONSchema(getOptionsSchema(rule), { io: 'input', unrepresentable: 'any' }),
    }),
  }),
});

const SchedulingRules = builder.objectRef<Registry>('SchedulingRules').implement({
  description: 'The rules that a policy can use.',
  fields: (t) => ({
    filters: t.field({
      type: [SchedulingRule],
      description: 'They exclude hosts.',
      resolve: (registry) => registry.filters.all,
    }),
    weighers: t.field({
      type: [SchedulingRule],
      description: 'They rank hosts.',
      resolve: (registry) => registry.weighers.all,
    }),
    strategies: t.field({
      type: [SchedulingRule],
      description: 'They pack batches.',
      resolve: (registry) => registry.strategies.all,
    }),
  }),
});

builder.queryField('schedulingRules', (t) =>
  t.field({
    type: SchedulingRules,
    authScopes: { access: 'policies:read' },
    description: 'The filters, weighers and strategies of this server.',
    resolve: (_, __, { services }) => services.registry,
  }),
);
