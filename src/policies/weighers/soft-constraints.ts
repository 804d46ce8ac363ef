import { z } from 'zod';
import { uuidInput } from '../../domain/input.ts';
import { hasAny } from '../../domain/set-filter.ts';
import { defineWeigher } from '../rules.ts';

export const softAffinity = defineWeigher({
  name: 'soft-affinity',
  description: "Prefers the domains with the most, or the fewest, members of the request's soft server group.",
  weighs: 'hosts',
  dependsOn: 'usage',
  prepare({ fleet: { serverGroups }, serverGroup: group }) {
    if (group?.policy !== 'SOFT_AFFINITY' && group?.policy !== 'SOFT_ANTI_AFFINITY') return undefined;
    const occupancy = serverGroups.getOccupancy(group);
    const maxMemberCount = occupancy.values().reduce((max, count) => Math.max(max, count), 0);
    return (host) => {
      const domains = serverGroups.getDomains(host, group.domain);
      if (domains.length === 0) return 0;
      const memberCount = Math.max(...domains.map((domain) => occupancy.get(domain) ?? 0));
      if (group.policy === 'SOFT_ANTI_AFFINITY') return 1 - memberCount / (maxMemberCount + 1);
      return memberCount >= (group.maxPerDomain ?? Infinity) ? 0 : (memberCount + 1) / (maxMemberCount + 1);
    };
  },
});

export const preferredAggregate = defineWeigher({
  name: 'preferred-aggregate',
  description: "Prefers the hosts in `aggregates`, and in the request's preferred aggregates and preferred zone.",
  weighs: 'hosts',
  options: z.strictObject({ aggregates: z.array(uuidInput).default([]) }),
  dependsOn: 'aggregates',
  prepare({ fleet, hints: { preferredAggregates, preferredZone } }, { aggregates }) {
    const aggregateLists = [aggregates, preferredAggregates].filter((ids) => ids.length > 0);
    const preferenceCount = aggregateLists.length + (preferredZone === null ? 0 : 1);
    if (preferenceCount === 0) return undefined;
    return (host) => {
      const isInZone = preferredZone !== null && fleet.isInZone(host, preferredZone);
      return (
        (aggregateLists.filter((ids) => hasAny(host.root.aggregates, ids)).length + (isInZone ? 1 : 0)) /
        preferenceCount
      );
    };
  },
});
