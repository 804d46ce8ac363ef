import { catchDomainError, DomainError, withFieldPath } from '../domain/errors.ts';
import type { PolicyRecord } from '../domain/policy.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { getTopologyLevels } from './gang-search/topology.ts';
import { getStrategy } from './registry.ts';
import { firstFit, topology, weigh } from './strategies/in-order.ts';
import type { Strategy } from './strategy.ts';

/**
 * `topology` if the requests give `topologyLevels`; else `requestedName`; else the strategy of the most specific policy
 * that applies to the whole batch; else `weigh`, which places each item as `schedule` would.
 */
export function selectStrategy(
  scheduler: Scheduler,
  requests: readonly SchedulingRequest[],
  requestedName: string | null,
): Strategy {
  const { fleet, registry } = scheduler;
  if (getTopologyLevels(fleet, requests).length > 0) {
    if (requestedName === null || requestedName === topology.name) return topology;
    const message = `Strategy "${requestedName}" does not support hints.topologyLevels. Omit strategy.`;
    throw new DomainError('INVALID', message, { field: ['strategy'] });
  }
  // An external plan leaves only the providers to select, and the fullest ones let the most items fit.
  if (requestedName === null && requests.every(({ hints }) => hints.host !== null)) return firstFit;
  const name =
    requestedName ?? findCommonPolicies(scheduler, requests).find((policy) => policy.strategy !== null)?.strategy;
  return name ? withFieldPath(['strategy'], () => getStrategy(registry, name)) : weigh;
}

/** Most specific first. An aggregate's policy applies if every host that could take any item is in the aggregate. */
function findCommonPolicies(
  { fleet, policies: policyIndex }: Scheduler,
  requests: readonly SchedulingRequest[],
): PolicyRecord[] {
  const policiesByRequest = requests.flatMap(({ consumer, hints }) => {
    const policies = catchDomainError(() => policyIndex.getEffectivePolicies(consumer.projectId, hints.serviceClass));
    return policies instanceof DomainError ? [] : policies;
  });
  const [first] = policiesByRequest;
  if (!first) return [];
  const clientPolicies = first.clientPolicies.filter((policy) =>
    policiesByRequest.every((other) => other.clientPolicies.includes(policy)),
  );
  const aggregatePolicies = policyIndex.aggregatePolicies.filter(({ strategy, scope: { aggregateId } }) => {
    if (strategy === null || aggregateId === null) return false;
    const requiresAggregate = ({ request }: SchedulingRequest): boolean =>
      request.groups.some(({ aggregates }) => aggregates.anyOf.some((ids) => ids.every((id) => id === aggregateId)));
    return requests.every(requiresAggregate) || fleet.trees.hosts.every(({ root }) => root.aggregates.has(aggregateId));
  });
  return [...clientPolicies, ...aggregatePolicies, ...first.global];
}
