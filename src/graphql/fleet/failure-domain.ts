import { compareText } from '../../domain/input.ts';
import { requireNames } from '../../fleet/lookup.ts';
import type { Host } from '../../fleet/provider.ts';
import { sumInventories } from '../../fleet/provider.ts';
import { filterProviders } from '../../search/provider-filter.ts';
import { builder } from '../builder.ts';
import { parseProviderFilter, ResourceProviderFilterInput } from './provider-lists.ts';
import { computeUsage, ResourceUsage } from './usage.ts';

const access = 'providers:read';

interface HostUsageShape {
  readonly id: string;
  readonly name: string;
  readonly enabled: boolean;
  readonly consumerCount: number;
  readonly capacity: number;
  readonly used: number;
}

function getHostUsage({ root, providers, isEnabled, consumerCount }: Host, resourceClass: string): HostUsageShape {
  const capacity = sumInventories(providers, resourceClass, 'capacity');
  const used = sumInventories(providers, resourceClass, 'used');
  return { id: root.id, name: root.name, enabled: isEnabled, consumerCount, capacity, used };
}

const HostUsage = builder.objectRef<HostUsageShape>('HostUsage').implement({
  description: "One class of a host's whole tree. It is compact, so that one reply can list every host.",
  fields: (t) => ({
    id: t.exposeID('id', { description: "The root provider's UUID." }),
    name: t.exposeString('name', { description: "The root provider's name." }),
    enabled: t.exposeBoolean('enabled', { description: 'False if it is cordoned or `COMPUTE_STATUS_DISABLED`.' }),
    consumerCount: t.exposeInt('consumerCount', { description: 'The number of consumers that run on it.' }),
    capacity: t.expose('capacity', { type: 'Amount', description: 'The allocatable amount. 0 if it lacks the class.' }),
    used: t.expose('used', { type: 'Amount', description: 'The allocated amount.' }),
  }),
});

const FailureDomain = builder.objectRef<{ name: string | null; hosts: Host[] }>('FailureDomain').implement({
  description: 'The hosts of one zone, or of one value of an aggregate metadata key.',
  fields: (t) => ({
    name: t.exposeString('name', { nullable: true, description: 'Null for the hosts that are in no such domain.' }),
    hostCount: t.int({ description: 'The number of its hosts.', resolve: ({ hosts }) => hosts.length }),
    usage: t.field({
      type: [ResourceUsage],
      description: "Capacity and usage of its hosts' trees, by class.",
      resolve: ({ hosts }, _, context) => computeUsage(context, () => hosts.flatMap(({ providers }) => providers)),
    }),
    hosts: t.field({
      type: [HostUsage],
      description: 'All its hosts, oldest first.',
      args: { resourceClass: t.arg.string({ required: true, description: 'The class of `capacity` and `used`.' }) },
      resolve: ({ hosts }, { resourceClass }, { fleet, budget }) =>
        budget.runOrEnqueue(() => {
          requireNames(fleet, 'resourceClass', [resourceClass], ['resourceClass']);
          budget.spend(hosts.reduce((count, { providers }) => count + providers.length, 0));
          return hosts.map((host) => getHostUsage(host, resourceClass));
        }),
    }),
  }),
});

builder.queryFields((t) => ({
  failureDomainKinds: t.stringList({
    authScopes: { access },
    description: 'The values for the `domain` of `failureDomains`: "zone", then each aggregate metadata key.',
    resolve(_, __, { fleet, budget }) {
      const aggregates = [...fleet.getTable('aggregate').values()];
      const keys = aggregates.flatMap(({ metadata }) => metadata.map(({ key }) => key));
      budget.spend(aggregates.length + keys.length);
      return [...new Set(['zone', ...keys.sort(compareText)])];
    },
  }),
  failureDomains: t.field({
    type: [FailureDomain],
    authScopes: { access },
    description: 'All hosts, grouped by domain, in order of name. A host that is in several domains is listed in each.',
    args: {
      domain: t.arg.string({ defaultValue: 'zone', description: '"zone", or an aggregate metadata key such as rack.' }),
      filter: t.arg({ type: ResourceProviderFilterInput, description: 'Only the hosts that have such a provider.' }),
    },
    resolve(_, { domain, filter }, { fleet, budget }) {
      budget.spend(fleet.trees.size);
      const matches =
        filter && new Set(filterProviders(fleet, parseProviderFilter(fleet, filter)).map(({ host }) => host));
      const hostsByName = new Map<string | null, Host[]>();
      for (const host of fleet.trees.hosts) {
        if (matches && !matches.has(host)) continue;
        const names = fleet.serverGroups.getDomains(host, domain ?? 'zone');
        for (const name of names.length > 0 ? names : [null])
          hostsByName.getOrInsertComputed(name, () => []).push(host);
      }
      const domains = Array.from(hostsByName, ([name, hosts]) => ({ name, hosts }));
      return domains.sort((a, b) => compareText(a.name ?? '', b.name ?? ''));
    },
  }),
}));
