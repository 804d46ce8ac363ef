import { compareText } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { type ResourceAmount as ResourceAmountShape, sumResources } from '../../domain/resources.ts';
import { NO_FILTER } from '../../domain/set-filter.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { requireNames } from '../../fleet/lookup.ts';
import type { Provider } from '../../fleet/provider.ts';
import {
  type ClassUsage,
  findFullestHosts,
  getAggregateProviders,
  matchesInheritedAggregates,
  type OwnerFilter,
  sumUsage,
  sumUsageByType,
} from '../../fleet/usage.ts';
import { filterProviders } from '../../search/provider-filter.ts';
import { builder } from '../builder.ts';
import { ResourceAmount } from '../claims/allocation.ts';
import { checkCount, defineConnection, paginateByKey } from '../connection.ts';
import type { Context } from '../context.ts';
import { Aggregate, ResourceProvider } from '../refs.ts';
import { parseProviderFilter, ResourceProviderFilterInput } from './provider-lists.ts';
import type { ProviderSnapshot } from './provider-snapshot.ts';

export const ResourceUsage = builder.objectRef<ClassUsage>('ResourceUsage').implement({
  description: 'The inventories of one class, summed over a set of providers.',
  fields: (t) => ({
    resourceClass: t.exposeString('resourceClass', { description: 'The class.' }),
    total: t.expose('total', { type: 'Amount', description: 'The total amount.' }),
    capacity: t.expose('capacity', { type: 'Amount', description: 'The allocatable amount.' }),
    used: t.expose('used', { type: 'Amount', description: 'The allocated amount.' }),
    free: t.expose('free', {
      type: 'Amount',
      description: 'The unallocated amount on providers that are not cordoned. An over-capacity provider adds 0.',
    }),
    cordoned: t.expose('cordoned', { type: 'Amount', description: 'The unallocated amount on cordoned providers.' }),
  }),
});

export function computeUsage(
  { budget }: Context,
  findProviders: () => readonly (Provider | ProviderSnapshot)[],
): ClassUsage[] | Promise<ClassUsage[]> {
  return budget.runOrEnqueue(() => {
    const providers = findProviders();
    budget.spend(providers.length);
    return sumUsage(providers);
  });
}

function getSubtreeSnapshots(context: Context, root: Provider): ProviderSnapshot[] {
  const providers = new Set([root]);
  for (const provider of providers) for (const child of context.getSnapshot(provider).children) providers.add(child);
  return Array.from(providers, (provider) => context.getSnapshot(provider));
}

builder.objectField(ResourceProvider, 'treeUsage', (t) =>
  t.field({
    type: [ResourceUsage],
    access: 'providers:read',
    description: 'Capacity and usage of it and its descendants, by class.',
    resolve: (provider, _, context) => computeUsage(context, () => getSubtreeSnapshots(context, provider)),
  }),
);

builder.objectField(Aggregate, 'usage', (t) =>
  t.field({
    type: [ResourceUsage],
    authScopes: { access: 'providers:read' },
    description: 'Capacity and usage of its members, by class. A root counts with its whole tree.',
    resolve: ({ id }, _, context) => computeUsage(context, () => [...getAggregateProviders(context.fleet, id)]),
  }),
);

interface TypeUsageShape {
  readonly type: string | null;
  readonly consumerCount: number;
  readonly resources: readonly ResourceAmountShape[];
}

interface ProjectUsageShape extends Omit<TypeUsageShape, 'type'> {
  readonly projectId: string;
  readonly byConsumerType: readonly TypeUsageShape[];
}

function compareByClass(a: ResourceAmountShape, b: ResourceAmountShape): number {
  return compareText(a.resourceClass, b.resourceClass);
}

function getUsageByType(fleet: Fleet, owners: OwnerFilter): TypeUsageShape[] {
  return Array.from(sumUsageByType(fleet, owners), ([type, { consumerCount, amounts }]) => ({
    type,
    consumerCount,
    resources: amounts.sort(compareByClass),
  })).sort((a, b) => compareText(a.type ?? '', b.type ?? ''));
}

function getProjectUsage(fleet: Fleet, projectId: string, userId: string | null = null): ProjectUsageShape {
  const byConsumerType = getUsageByType(fleet, { projectId, userId });
  const consumerCount = byConsumerType.reduce((count, usage) => count + usage.consumerCount, 0);
  return { projectId, consumerCount, resources: sumResources(byConsumerType).sort(compareByClass), byConsumerType };
}

const ConsumerTypeUsage = builder.objectRef<TypeUsageShape>('ConsumerTypeUsage').implement({
  description: 'The usage of one consumer type.',
  fields: (t) => ({
    type: t.exposeString('type', { nullable: true, description: 'Null for those that have none.' }),
    consumerCount: t.exposeInt('consumerCount', { description: 'The number of consumers.' }),
    resources: t.expose('resources', { type: [ResourceAmount], description: 'By class.' }),
  }),
});

const ProjectUsage = builder.objectRef<ProjectUsageShape>('ProjectUsage').implement({
  description: 'The usage of one project.',
  fields: (t) => ({
    projectId: t.exposeID('projectId', { description: 'The project.' }),
    consumerCount: t.exposeInt('consumerCount', { description: 'The number of consumers.' }),
    resources: t.expose('resources', { type: [ResourceAmount], description: 'By class.' }),
    byConsumerType: t.expose('byConsumerType', { type: [ConsumerTypeUsage], description: 'The same, split by type.' }),
  }),
});

const ProjectUsageConnection = defineConnection(ProjectUsage);

const access = 'usage:read';
const DEFAULT_FULLEST_HOST_COUNT = 10;

builder.queryFields((t) => ({
  fleetUsage: t.field({
    type: [ResourceUsage],
    authScopes: { access: 'providers:read' },
    description: 'Capacity and usage of all providers, by class.',
    args: {
      filter: t.arg({
        type: ResourceProviderFilterInput,
        description:
          'Count only these, such as the GPUs of one model. A provider is also in the aggregates of its root.',
      }),
    },
    resolve: (_, args, context) =>
      computeUsage(context, () => {
        const { aggregates, ...filter } = parseProviderFilter(context.fleet, args.filter);
        const providers = filterProviders(context.fleet, { ...filter, aggregates: NO_FILTER });
        return [...providers].filter((provider) => matchesInheritedAggregates(provider, aggregates));
      }),
  }),
  fullestHosts: t.field({
    type: [ResourceProvider],
    authScopes: { access: 'providers:read' },
    description: 'The roots of the trees with the highest utilisation, in descending order.',
    args: {
      resourceClass: t.arg.string({
        description: "Rank by this class. If omitted, by each host's most utilised class.",
      }),
      first: t.arg.int({ defaultValue: DEFAULT_FULLEST_HOST_COUNT, description: 'How many, up to 1,000.' }),
    },
    resolve(_, { resourceClass, first }, { fleet, budget }) {
      const count = checkCount('first', first ?? DEFAULT_FULLEST_HOST_COUNT, LIMITS.pageSize);
      if (resourceClass != null) requireNames(fleet, 'resourceClass', [resourceClass], ['resourceClass']);
      budget.spend(fleet.trees.size);
      return findFullestHosts(fleet, resourceClass ?? null)
        .slice(0, count)
        .map(({ root }) => root);
    },
  }),
  projectUsage: t.field({
    type: ProjectUsage,
    authScopes: { access },
    description: 'The usage of one project.',
    args: {
      projectId: t.arg.id({ required: true, description: 'The project.' }),
      userId: t.arg.id({ description: "Count only this user's consumers." }),
    },
    resolve(_, { projectId, userId }, context) {
      context.resolveProject(access, projectId, ['projectId']);
      return getProjectUsage(context.fleet, projectId, userId);
    },
  }),
  projectUsages: t.field({
    type: ProjectUsageConnection,
    authScopes: { access },
    description: 'The projects that have allocations, by id. A tenant sees only that one.',
    args: t.arg.connectionArgs(),
    resolve(_, args, context) {
      const { fleet } = context;
      const { projectScope } = context.authorize(access);
      const ids = [...fleet.usage.projects.keys()].filter((id) => id === (projectScope ?? id));
      const connection = paginateByKey(args, ids, (id) => id);
      const edges = connection.edges.map(({ node, cursor }) => ({ node: getProjectUsage(fleet, node), cursor }));
      return { ...connection, edges };
    },
  }),
  consumerTypeUsages: t.field({
    type: [ConsumerTypeUsage],
    authScopes: { access },
    description: 'The usage of each consumer type, over all projects that the caller can see.',
    resolve: (_, __, context) =>
      getUsageByType(context.fleet, { projectId: context.authorize(access).projectScope, userId: null }),
  }),
}));
