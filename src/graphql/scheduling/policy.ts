import { formatRevisionKey } from '../../domain/change.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { FilterChoice, PolicyRecord, PolicyScope as Scope, WeigherChoice } from '../../domain/policy.ts';
import { requireHost } from '../../fleet/lookup.ts';
import { getRevisions, hasWeighers } from '../../policies/policy-index.ts';
import { DEFAULT_WEIGHERS } from '../../policies/weighers/built-in.ts';
import { builder } from '../builder.ts';
import { defineConnection, paginateByKey } from '../connection.ts';

const access = 'policies:read';

const PolicyScope = builder.objectRef<Scope>('PolicyScope').implement({
  description: 'What a policy applies to. At most one field is set, and none for a global policy.',
  fields: (t) => ({
    aggregateId: t.exposeID('aggregateId', { nullable: true, description: "This aggregate's hosts." }),
    projectId: t.exposeID('projectId', { nullable: true, description: "This project's requests." }),
    serviceClass: t.exposeString('serviceClass', { nullable: true, description: 'The requests that choose it.' }),
  }),
});

const PolicyFilter = builder.objectRef<FilterChoice>('PolicyFilter').implement({
  description: 'A filter, as a policy uses it.',
  fields: (t) => ({
    name: t.exposeString('name', { description: 'Which filter.' }),
    options: t.expose('options', { type: 'JSON', nullable: true, description: 'As they were given.' }),
  }),
});

const PolicyWeigher = builder.objectRef<WeigherChoice>('PolicyWeigher').implement({
  description: 'A weigher, as a policy uses it.',
  fields: (t) => ({
    name: t.exposeString('name', { description: 'Which weigher.' }),
    weight: t.exposeFloat('weight', { description: 'What its score is multiplied by.' }),
    options: t.expose('options', { type: 'JSON', nullable: true, description: 'As they were given.' }),
  }),
});

export const Policy = builder.objectRef<PolicyRecord>('Policy');

builder.node(Policy, {
  description: 'One version of a set of scheduling rules.',
  id: { resolve: ({ name, version }) => formatRevisionKey(name, version) },
  loadOne(key, context) {
    context.authorize(access);
    return context.fleet.getTable('policyRevision').get(key);
  },
  fields: (t) => ({
    name: t.exposeString('name', { description: 'Unique among policies.' }),
    version: t.exposeInt('version', { description: 'Counts from 1, up by one with each change.' }),
    scope: t.expose('scope', { type: PolicyScope, description: 'What it applies to.' }),
    priority: t.exposeInt('priority', { description: 'Among equally specific policies, the highest wins.' }),
    filters: t.expose('filters', { type: [PolicyFilter], description: 'They exclude hosts.' }),
    weighers: t.expose('weighers', { type: [PolicyWeigher], description: 'They rank the remaining hosts.' }),
    strategy: t.exposeString('strategy', { nullable: true, description: 'How batches are packed.' }),
    allowedProjects: t.exposeIDList('allowedProjects', {
      nullable: true,
      description: 'The projects that may choose its service class. Null means all.',
    }),
    updatedBy: t.exposeString('updatedBy', { description: 'Who saved this version.' }),
    updatedAt: t.expose('updatedAt', { type: 'DateTime', description: 'When it was saved.' }),
  }),
});

const EffectivePolicy = builder.objectRef<PolicyRecord[]>('EffectivePolicy').implement({
  description: 'The combination of the applicable policies.',
  fields: (t) => ({
    policies: t.field({
      type: [Policy],
      description: 'Those that apply, most specific first.',
      resolve: (policies) => policies,
    }),
    filters: t.field({
      type: [PolicyFilter],
      description: 'The filters of all these policies.',
      resolve: (policies) => policies.flatMap((policy) => policy.filters),
    }),
    weighers: t.field({
      type: [PolicyWeigher],
      description: 'Those of the first that names any, else the default.',
      resolve: (policies) => policies.find(hasWeighers)?.weighers ?? DEFAULT_WEIGHERS,
    }),
    strategy: t.string({
      nullable: true,
      description: 'That of the first that names one.',
      resolve: (policies) => policies.find((policy) => policy.strategy !== null)?.strategy,
    }),
  }),
});

const PolicyConnection = defineConnection(Policy);

builder.queryFields((t) => ({
  policy: t.field({
    type: Policy,
    nullable: true,
    authScopes: { access },
    description: 'The current version of one policy, or null.',
    args: { name: t.arg.string({ required: true, description: 'Its name.' }) },
    resolve: (_, { name }, { fleet }) => fleet.getTable('policy').get(name),
  }),
  policies: t.field({
    type: PolicyConnection,
    authScopes: { access },
    description: 'The current policies, by name.',
    args: t.arg.connectionArgs(),
    resolve: (_, args, { fleet }) => paginateByKey(args, fleet.getTable('policy').values(), ({ name }) => name),
  }),
  policyHistory: t.field({
    type: [Policy],
    authScopes: { access },
    description: `The last ${LIMITS.revisionsPerPolicy} versions of a policy, newest first, also once it is deleted.`,
    args: { name: t.arg.string({ required: true, description: 'Its name.' }) },
    resolve: (_, { name }, { fleet }) => getRevisions(fleet, name),
  }),
  effectivePolicy: t.field({
    type: EffectivePolicy,
    authScopes: { access },
    description: 'The rules that would apply to a request.',
    args: {
      projectId: t.arg.id({ description: 'Whose request.' }),
      serviceClass: t.arg.string({ description: 'The service class that it chooses.' }),
      host: t.arg.id({ description: 'On which host, by id or name. By default, one in no aggregate.' }),
    },
    resolve(_, { projectId, serviceClass, host }, { store }) {
      const { fleet, policies: policyIndex } = store.services.scheduler;
      const effectivePolicies = policyIndex.getEffectivePolicies(projectId ?? null, serviceClass ?? null);
      return policyIndex.getApplicablePolicies(
        effectivePolicies,
        host == null ? undefined : requireHost(fleet, host, ['host']),
      );
    },
  }),
}));
