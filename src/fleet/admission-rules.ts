import type { Allocation, ConsumerRecord } from '../domain/consumer.ts';
import { DomainError, type FieldPath } from '../domain/errors.ts';
import { getOccupiedAllocations } from '../domain/move.ts';
import type { ServerGroupRecord } from '../domain/server-group.ts';
import { addToCount } from '../lib/maps.ts';
import { type Account, findAccount, getAccountCharges } from './accounts.ts';
import type { Fleet } from './fleet.ts';
import { requireProvider, requireServerGroup } from './lookup.ts';
import type { Provider } from './provider.ts';
import { findExceededLimit } from './resource-limits.ts';
import { canJoinGroup } from './server-groups.ts';
import type { TimelineView } from './timeline-track.ts';
import { UsageTotals } from './usage-index.ts';

// Each rule rejects only an increase: usage that already exceeds a bound may stay, shrink or change its consumer.

export interface ConsumerTransition {
  readonly before: ConsumerRecord | undefined;
  readonly after: ConsumerRecord | undefined;
  readonly field: FieldPath;
}

/** The net change in the usage of one provider, project or queue. */
export class UsageDelta extends UsageTotals {
  /** The input field of the last transition that added to it. */
  field: FieldPath = [];
}

function computeDeltas(
  transitions: readonly ConsumerTransition[],
  partition: (
    consumer: ConsumerRecord,
  ) => (readonly [key: string, allocations: readonly Pick<Allocation, 'resources'>[]])[],
): Map<string, UsageDelta> {
  const deltas = new Map<string, UsageDelta>();
  for (const { before, after, field } of transitions) {
    for (const [key, allocations] of before ? partition(before) : []) {
      deltas.getOrInsertComputed(key, () => new UsageDelta()).add(1, allocations, -1);
    }
    for (const [key, allocations] of after ? partition(after) : []) {
      const delta = deltas.getOrInsertComputed(key, () => new UsageDelta());
      delta.add(1, allocations);
      delta.field = field;
    }
  }
  return deltas;
}

/** The net change in usage by provider id. */
export function computeProviderDeltas(transitions: readonly ConsumerTransition[]): Map<string, UsageDelta> {
  return computeDeltas(transitions, (consumer) =>
    getOccupiedAllocations(consumer).map((allocation) => [allocation.providerId, [allocation]]),
  );
}

/** Runs after the transitions are applied to `fleet`. */
export function checkCapacity(fleet: Fleet, deltas: ReadonlyMap<string, UsageDelta>): void {
  for (const [providerId, { resources, field }] of deltas) {
    const provider = requireProvider(fleet, providerId, field);
    for (const [resourceClass, increase] of resources) {
      const inventory = provider.inventories.get(resourceClass);
      if (!inventory || increase < 0 || inventory.used <= inventory.capacity) continue;
      const free = Math.max(0, inventory.capacity - (inventory.used - increase));
      const message = `"${provider.name}" has ${free} ${resourceClass} free, not ${increase}`;
      throw new DomainError('CAPACITY_EXCEEDED', message, {
        field,
        reason: { is: 'capacity', providerId, resourceClass },
      });
    }
  }
}

export function checkCordons(fleet: Fleet, deltas: ReadonlyMap<string, UsageDelta>): void {
  for (const [providerId, { resources, field }] of deltas) {
    let provider = requireProvider(fleet, providerId, field);
    if (!provider.isCordoned || !resources.values().some((increase) => increase > 0)) continue;
    while (provider.record.cordonReason === null) provider = provider.parent as Provider;
    const message = `"${provider.name}" is cordoned: ${provider.record.cordonReason}`;
    throw new DomainError('POLICY_VIOLATION', message, { field });
  }
}

/** Checks project quotas and queue maxima. Runs before the transitions are applied to `fleet`. */
export function checkResourceLimits(fleet: Fleet, transitions: readonly ConsumerTransition[]): void {
  const quotas = fleet.getTable('quota');
  const projectDeltas = computeDeltas(transitions, (consumer) =>
    quotas.has(consumer.projectId)
      ? [[consumer.projectId, getAccountCharges(fleet, 'project', consumer.projectId, consumer)]]
      : [],
  );
  const queueDeltas = computeDeltas(transitions, (consumer) =>
    fleet.queueTree
      .getPath(consumer.queue)
      .map(({ name }) => [name, getAccountCharges(fleet, 'queue', name, consumer)]),
  );
  const view = { startAt: -Infinity, endAt: getLatestEnd(transitions) };
  for (const [id, delta] of projectDeltas) checkAccount(findAccount(fleet, 'project', id, view), delta);
  for (const [name, delta] of queueDeltas) checkAccount(findAccount(fleet, 'queue', name, view), delta);
}

function checkAccount(account: Account | undefined, delta: UsageDelta): void {
  const exceeded = account && findExceededLimit(account.limit, delta, ...account.usages);
  if (!exceeded) return;
  const subject = `The ${account.kind === 'project' ? 'quota' : 'maximum'} of ${account.kind} "${account.name}"`;
  // The message omits the current usage, because a queue may have consumers of other projects.
  const message = `${subject} is ${exceeded.maximum} ${exceeded.name}, which leaves no room for ${exceeded.increase} more`;
  throw new DomainError('QUOTA_EXCEEDED', message, { field: delta.field });
}

function getLatestEnd(transitions: readonly ConsumerTransition[]): number {
  return transitions.reduce(
    (latest, { after }) => (after ? Math.max(latest, after.runDeadline ?? Infinity) : latest),
    -Infinity,
  );
}

/**
 * Refuses to take promised capacity, by a higher amount or a later run deadline. The queues decide which set-asides
 * bind a grant, so only reservations are checked for one. Runs after the transitions are applied to `fleet`.
 */
export function checkPromises(
  fleet: Fleet,
  transitions: readonly ConsumerTransition[],
  deltas: ReadonlyMap<string, UsageDelta>,
): void {
  const { timeline } = fleet;
  if (timeline.owners.size === 0) return;
  const isGrant = transitions.every(({ before, after }) => !before && after?.grant);
  const view: TimelineView = {
    startAt: -Infinity,
    endAt: getLatestEnd(transitions),
    binds: (owner) => !isGrant || owner.startAt !== null,
  };
  const extended = transitions.filter(
    ({ before, after }) => before && after && (after.runDeadline ?? Infinity) > (before.runDeadline ?? Infinity),
  );
  const extensions = computeProviderDeltas(extended.map((transition) => ({ ...transition, before: undefined })));
  for (const [providerId, { resources, field }] of [...deltas, ...extensions]) {
    for (const [resourceClass, increase] of resources) {
      const provider = requireProvider(fleet, providerId, field);
      const inventory = provider.inventories.get(resourceClass);
      const promised = inventory && increase > 0 ? timeline.getPeakDelta(providerId, resourceClass, view) : 0;
      if (!inventory || promised === 0 || inventory.used + promised <= inventory.capacity) continue;
      const message = `The free ${resourceClass} of "${provider.name}" is set aside or reserved for a waiting item`;
      throw new DomainError('CAPACITY_EXCEEDED', message, {
        field,
        reason: { is: 'capacity', providerId, resourceClass },
      });
    }
  }
}

/** Runs after the transitions are applied to `fleet`. */
export function checkAffinity(fleet: Fleet, transitions: readonly ConsumerTransition[]): void {
  const { serverGroups } = fleet;
  // By group and domain, the number of members that these transitions have brought in so far.
  const arrivalCounts = new Map<ServerGroupRecord, Map<string, number>>();
  for (const { before, after, field } of transitions) {
    if (!after?.serverGroup) continue;
    const group = requireServerGroup(fleet, after.projectId, after.serverGroup, field);
    const wasMember = before?.serverGroup === after.serverGroup && before.projectId === after.projectId;
    const previousAnchorIds = wasMember ? before.anchorIds : [];
    const previousHosts = fleet.getHosts(previousAnchorIds);
    const previousDomains = serverGroups.getAnchorDomains(previousAnchorIds, group.domain);
    const others = serverGroups.getOccupancyWithout(group, after);
    const arrivals = arrivalCounts.getOrInsert(group, new Map());
    // Members that arrive together satisfy `canJoinGroup` for each other, even if they leave the rest behind.
    const splitsGroup = (domain: string): boolean => {
      if (group.policy !== 'AFFINITY' || previousDomains.has(domain)) return false;
      addToCount(arrivals, domain, 1);
      const count = serverGroups.getOccupancy(group).get(domain) ?? 0;
      return arrivals.get(domain) === count && count < serverGroups.getMembers(group).size;
    };
    for (const host of fleet.getHosts((after.move ?? after).anchorIds)) {
      if (previousHosts.includes(host)) continue;
      const domains = serverGroups.getDomains(host, group.domain);
      if (canJoinGroup(group, others, domains) && !domains.some(splitsGroup)) continue;
      const message = `Server group "${group.name}" (${group.policy} by ${group.domain}) rules out "${host.root.name}"`;
      throw new DomainError('POLICY_VIOLATION', message, { field });
    }
  }
}
