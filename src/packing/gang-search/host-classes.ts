import type { Host, Provider } from '../../fleet/provider.ts';
import { isHardPolicy } from '../../fleet/server-groups.ts';
import type { Item } from '../item.ts';
import { DemandBounds } from './demand.ts';
import type { SearchSpace } from './search-space.ts';
import { STEP_COSTS } from './step-budget.ts';

/** A host, with a key that is equal for hosts that are interchangeable for every item of the search. */
export interface ClassifiedHost {
  readonly host: Host;
  readonly classKey: string;
}

/**
 * Partitions the hosts of `space` into equivalence classes. It omits the hosts that fit no item, and those of a class
 * beyond the number of items. Returns no hosts if the items of one shape fail the counting bounds on theirs.
 */
export function classifyHosts(space: SearchSpace, items: readonly Item[]): ClassifiedHost[] {
  const { trial, budget } = space;
  const shapesByHost = new Map<Host, number[]>();
  for (const [shape, members] of Map.groupBy(items, (item) => item.shape)) {
    const item = members[0] as Item;
    // Its filters cannot be evaluated before the items that it names are placed.
    const isDependent = item.order.hints.sameHostAs.length > 0;
    const hosts = space.hosts.filter((host) => !budget.isExhausted && (isDependent || space.fits(item, host)));
    if (budget.isExhausted || !new DemandBounds(trial, members).mayFitOn(hosts)) return [];
    for (const host of hosts) shapesByHost.getOrInsertComputed(host, () => []).push(shape);
  }

  const describeHost = createHostDescriber(space, items);
  const classes = new Map<string, { readonly classKey: string; hostCount: number }>();
  return space.hosts.flatMap((host) => {
    const shapes = shapesByHost.get(host);
    if (!shapes || budget.isExhausted) return [];
    budget.spend(host.providers.length * STEP_COSTS.hostSearch);
    const hostClass = classes.getOrInsertComputed(`${shapes}|${describeHost(host)}`, () => ({
      classKey: `${classes.size}`,
      hostCount: 0,
    }));
    return hostClass.hostCount++ < items.length ? { host, classKey: hostClass.classKey } : [];
  });
}

/** Returns a function that describes everything about a host that the requests and server groups of `items` read. */
function createHostDescriber({ trial }: SearchSpace, items: readonly Item[]): (host: Host) => string {
  const { fleet } = trial.transaction;
  const { trees, serverGroups } = fleet;
  const policyAggregateIds = new Set(
    fleet
      .getTable('policy')
      .values()
      .map(({ scope }) => scope.aggregateId),
  );
  const groups = items.flatMap((item) => item.order.request.groups);
  const namedHosts = new Set(fleet.getHosts(groups.flatMap((group) => group.inTree ?? [])));
  const hasDependentItems = items.some((item) => item.order.hints.sameHostAs.length > 0);
  const readsAggregates = groups.some(({ aggregates }) => aggregates.anyOf.length + aggregates.forbidden.length > 0);
  const readsCapabilities = groups.some(({ capabilities }) => capabilities.length > 0);
  const hardGroups = [
    ...new Set(items.flatMap(({ serverGroup }) => (serverGroup && isHardPolicy(serverGroup) ? serverGroup : []))),
  ];

  const describeProvider = ({ record, children }: Provider): unknown[] => [
    children.length,
    record.inventories,
    record.traits,
    record.cordonReason,
    readsAggregates && record.aggregates,
    readsCapabilities && record.capabilities,
  ];
  return (host) => {
    if (hasDependentItems || namedHosts.has(host) || host.providers.some(({ isSharing }) => isSharing))
      return host.root.id;
    return JSON.stringify([
      host.root.getSubtree().map(describeProvider),
      // The usage of each inventory, in order of the providers' creation.
      trees.getStateKey(host).slice(trees.getConfigurationKey(host).length),
      host.root.getSubtree().map((provider) => host.providers.indexOf(provider)),
      host.consumerCount,
      trees.getSharingProviders(host).map(({ id }) => id),
      host.root.record.aggregates.filter((id) => policyAggregateIds.has(id)),
      hardGroups.map((group) =>
        group.domain === 'host'
          ? serverGroups.getOccupancy(group).get(host.root.id)
          : serverGroups.getDomains(host, group.domain),
      ),
    ]);
  };
}
