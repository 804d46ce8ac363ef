import { getMetadataValue } from '../domain/aggregate.ts';
import type { Change } from '../domain/change.ts';
import type { ConsumerRecord, Placement } from '../domain/consumer.ts';
import { formatServerGroupKey, type ServerGroupRecord } from '../domain/server-group.ts';
import { addToCount, MultiMap } from '../lib/maps.ts';
import type { Host } from './provider.ts';
import type { FleetTopology } from './topology.ts';

/** The member count of each failure domain. */
export interface Occupancy {
  /** The number of domains that have a member. */
  readonly size: number;
  get(domain: string): number | undefined;
}

export interface GroupMember extends Pick<ConsumerRecord, 'id' | 'projectId' | 'serverGroup' | 'anchorIds'> {
  readonly move?: Pick<Placement, 'anchorIds'> | null;
}

interface Membership {
  /** By consumer id. */
  readonly members: Map<string, GroupMember>;
  /** Updated member by member, while `topologyVersion` and the group's rule are unchanged. */
  cache?: { readonly topologyVersion: number; readonly group: ServerGroupRecord; readonly counts: Map<string, number> };
}

/** The members of each server group, and their failure domains. */
export class ServerGroupIndex {
  readonly #memberships = new Map<string, Membership>();
  readonly #namesByProject = new MultiMap<string, string>();
  readonly #fleet: FleetTopology;

  constructor(fleet: FleetTopology) {
    this.#fleet = fleet;
  }

  getGroupNames(projectId: string): ReadonlySet<string> {
    return this.#namesByProject.get(projectId);
  }

  applyGroupChange({ before, after }: Change<'serverGroup'>): void {
    if (before) this.#namesByProject.delete(before.projectId, before.name);
    if (after) this.#namesByProject.add(after.projectId, after.name);
  }

  /** The domains of kind `domain` that `host` is in: usually one, and none if no aggregate assigns one. */
  getDomains(host: Host, domain: string): string[] {
    if (domain === 'host') return [host.root.id];
    const values = this.#fleet
      .getAggregates(host)
      .map((aggregate) => (domain === 'zone' ? aggregate.zone : getMetadataValue(aggregate, domain)));
    return [...new Set(values.filter((value) => typeof value === 'string'))];
  }

  getAnchorDomains(anchorIds: readonly string[], domain: string): Set<string> {
    return new Set(this.#fleet.getHosts(anchorIds).flatMap((host) => this.getDomains(host, domain)));
  }

  /** Whether the current members satisfy the rule of `group`. */
  isSatisfied(group: ServerGroupRecord): boolean {
    const counts = new Map<string, number>();
    return this.getMembers(group)
      .values()
      .every((member) => {
        const domains = [...this.getMemberDomains(group, member)];
        const canJoin = canJoinGroup(group, counts, domains);
        for (const domain of domains) addToCount(counts, domain, 1);
        return canJoin;
      });
  }

  /** By consumer id. */
  getMembers({ projectId, name }: ServerGroupRecord): ReadonlyMap<string, GroupMember> {
    return this.#memberships.get(formatServerGroupKey(projectId, name))?.members ?? new Map();
  }

  /** A moving member counts at both ends for anti-affinity. For affinity it counts at its destination. */
  getMemberDomains({ policy, domain }: ServerGroupRecord, { anchorIds, move }: GroupMember): Set<string> {
    if (!move) return this.getAnchorDomains(anchorIds, domain);
    const isAffinity = policy === 'AFFINITY' || policy === 'SOFT_AFFINITY';
    return this.getAnchorDomains(isAffinity ? move.anchorIds : [...anchorIds, ...move.anchorIds], domain);
  }

  getOccupancy(group: ServerGroupRecord): ReadonlyMap<string, number> {
    const membership = this.#memberships.get(formatServerGroupKey(group.projectId, group.name));
    if (!membership) return new Map();
    const { topologyVersion } = this.#fleet;
    if (membership.cache?.topologyVersion !== topologyVersion || membership.cache.group !== group) {
      membership.cache = { topologyVersion, group, counts: new Map() };
      for (const member of membership.members.values()) this.#updateCache(membership, member, 1);
    }
    return membership.cache.counts;
  }

  /** The occupancy of all members except `member`. */
  getOccupancyWithout(group: ServerGroupRecord, member: GroupMember): Occupancy {
    const counts = this.getOccupancy(group);
    const ownDomains = this.getMemberDomains(group, member);
    return {
      size: counts.size - [...ownDomains].filter((domain) => counts.get(domain) === 1).length,
      get: (domain) => (counts.get(domain) ?? 0) - (ownDomains.has(domain) ? 1 : 0),
    };
  }

  /** `sign` is -1 to remove the member. */
  addMember({ id, projectId, serverGroup, anchorIds, move }: GroupMember, sign: number): void {
    if (serverGroup === null) return;
    const key = formatServerGroupKey(projectId, serverGroup);
    const membership = this.#memberships.getOrInsertComputed(key, () => ({ members: new Map() }));
    // A copy, so that the index does not retain the whole consumer record.
    const member = { id, projectId, serverGroup, anchorIds, move: move ? { anchorIds: move.anchorIds } : null };
    if (sign > 0) membership.members.set(id, member);
    else membership.members.delete(id);
    this.#updateCache(membership, member, sign);
    if (membership.members.size === 0) this.#memberships.delete(key);
  }

  #updateCache({ cache }: Membership, member: GroupMember, sign: number): void {
    if (cache?.topologyVersion !== this.#fleet.topologyVersion) return;
    for (const domain of this.getMemberDomains(cache.group, member)) addToCount(cache.counts, domain, sign);
  }
}

/**
 * The hard rule of a server group: whether one more member may run in `domains`, given the occupancy of the `others`.
 * A host in no domain is rejected, because the rule cannot be guaranteed for it.
 */
export function canJoinGroup(group: ServerGroupRecord, others: Occupancy, domains: readonly string[]): boolean {
  if (!isHardPolicy(group)) return true;
  const maxCount = getMaxPerDomain(group);
  if (domains.length === 0 || domains.some((domain) => (others.get(domain) ?? 0) >= maxCount)) return false;
  return group.policy !== 'AFFINITY' || others.size === 0 || domains.every((domain) => others.get(domain));
}

export function isHardPolicy({ policy }: ServerGroupRecord): boolean {
  return policy === 'AFFINITY' || policy === 'ANTI_AFFINITY';
}

export function getMaxPerDomain({ policy, maxPerDomain }: ServerGroupRecord): number {
  return maxPerDomain ?? (policy === 'AFFINITY' ? Infinity : 1);
}
