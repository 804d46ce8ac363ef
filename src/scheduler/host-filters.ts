import type { PolicyRecord } from '../domain/policy.ts';
import { findHost } from '../fleet/lookup.ts';
import type { Host } from '../fleet/provider.ts';
import { canJoinGroup, isHardPolicy } from '../fleet/server-groups.ts';
import type { Registry } from '../policies/registry.ts';
import type { Dependency, SchedulingContext } from '../policies/rules.ts';

/** One condition on a host, with the text that an explanation shows for it. */
export interface HostFilter {
  readonly constraint: string;
  readonly policy?: PolicyRecord;
  readonly dependsOn: Dependency;
  passes(host: Host): boolean;
}

export const ENABLED_FILTER: HostFilter = {
  constraint: 'not disabled or cordoned',
  dependsOn: 'configuration',
  passes: (host) => host.isEnabled,
};

/** The filters that come from the request's hints and server group, whatever the policies. */
export function createHintFilters(context: SchedulingContext, pinnedHost: Host | undefined): HostFilter[] {
  const { fleet, hints, serverGroup } = context;
  const { onlyHosts, avoidHosts, zone } = hints;
  const { serverGroups } = fleet;
  const findHosts = (names: readonly string[]): Set<Host | undefined> =>
    new Set(names.map((name) => findHost(fleet, name)));

  const filters: HostFilter[] = [];
  const addFilter = (constraint: string, dependsOn: Dependency, passes: HostFilter['passes']): unknown =>
    filters.push({ constraint, dependsOn, passes });
  if (pinnedHost) addFilter(`host "${pinnedHost.root.name}"`, 'configuration', (host) => host === pinnedHost);
  if (onlyHosts) {
    const allowedHosts = findHosts(onlyHosts);
    addFilter('same host as the given consumers', 'configuration', (host) => allowedHosts.has(host));
  }
  if (avoidHosts.length > 0) {
    const avoidedHosts = findHosts(avoidHosts);
    addFilter('not a host to avoid', 'configuration', (host) => !avoidedHosts.has(host));
  }
  if (zone !== null) addFilter(`zone "${zone}"`, 'aggregates', (host) => fleet.isInZone(host, zone));
  filters.push(ENABLED_FILTER);
  if (serverGroup && isHardPolicy(serverGroup)) {
    const { name, policy, domain } = serverGroup;
    addFilter(`server group "${name}" (${policy} by ${domain})`, 'usage', (host) =>
      canJoinGroup(serverGroup, serverGroups.getOccupancy(serverGroup), serverGroups.getDomains(host, domain)),
    );
  }
  return filters;
}

/** The filters of `policy`. If its scope is an aggregate, apply them only to that aggregate's hosts. */
export function createPolicyFilters(
  policy: PolicyRecord,
  context: SchedulingContext,
  registry: Registry,
): HostFilter[] {
  return policy.filters.map((choice) => {
    const { rule, options } = registry.filters.resolve(choice);
    const passes = rule.prepare(context, options);
    return { constraint: `filter ${rule.name}`, policy, dependsOn: rule.dependsOn, passes };
  });
}
