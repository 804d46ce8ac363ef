import { z } from 'zod';
import { getMetadataValue } from '../domain/aggregate.ts';
import { capabilityFiltersInput } from '../domain/capability.ts';
import { labelInput, uuidInput } from '../domain/input.ts';
import { DISABLED_TRAIT } from '../domain/names.ts';
import { hasCapabilities } from '../search/eligibility.ts';
import { defineFilter, type Filter } from './rules.ts';

const enabled = defineFilter({
  name: 'enabled',
  description: `Excludes hosts that are cordoned or have the trait ${DISABLED_TRAIT}. It always applies.`,
  dependsOn: 'configuration',
  prepare: () => (host) => host.isEnabled,
});

const reservedForProjects = defineFilter({
  name: 'reserved-for-projects',
  description: "Keeps other projects off the hosts that its policy covers or, if one is given, off an aggregate's.",
  options: z.strictObject({ projects: z.array(labelInput), aggregateId: uuidInput.optional() }),
  dependsOn: 'aggregates',
  prepare({ consumer }, { projects, aggregateId }) {
    if (projects.includes(consumer.projectId)) return () => true;
    return ({ root }) => aggregateId !== undefined && !root.aggregates.has(aggregateId);
  },
});

const aggregateMetadata = defineFilter({
  name: 'aggregate-metadata',
  description:
    'Keeps the hosts in an aggregate that has this key, and this value if given. `exclude` keeps the others.',
  options: z.strictObject({ key: labelInput, value: z.string().optional(), exclude: z.boolean().default(false) }),
  dependsOn: 'aggregates',
  prepare:
    ({ fleet }, { key, value, exclude }) =>
    (host) =>
      exclude !==
      fleet.getAggregates(host).some((aggregate) => {
        const actual = getMetadataValue(aggregate, key);
        return actual !== undefined && actual === (value ?? actual);
      }),
});

const capabilities = defineFilter({
  name: 'capabilities',
  description: "Keeps the hosts whose root meets all these conditions, written as in a request's rootCapabilities.",
  options: z.strictObject({ required: capabilityFiltersInput }),
  dependsOn: 'configuration',
  prepare:
    (_, { required }) =>
    ({ root }) =>
      hasCapabilities(root, required),
});

const maxConsumers = defineFilter({
  name: 'max-consumers',
  description: 'Excludes hosts that already run this many consumers.',
  options: z.strictObject({ max: z.int().min(0) }),
  dependsOn: 'usage',
  prepare:
    (_, { max }) =>
    (host) =>
      host.consumerCount < max,
});

export const BUILT_IN_FILTERS: readonly Filter[] = [
  enabled,
  reservedForProjects,
  aggregateMetadata,
  capabilities,
  maxConsumers,
];
