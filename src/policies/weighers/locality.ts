import { sumRequestAmounts } from '../../domain/request.ts';
import type { Host, Provider } from '../../fleet/provider.ts';
import { addToCount } from '../../lib/maps.ts';
import { findNumaNode, hasCapacity } from '../devices.ts';
import { defineWeigher } from '../rules.ts';

export const avoidDevices = defineWeigher({
  name: 'avoid-devices',
  description: 'Prefers the hosts with the fewest device classes that the request does not ask for.',
  weighs: 'candidates',
  prepare({ request, statistics }) {
    const amounts = sumRequestAmounts(request);
    const otherClasses = [...statistics.deviceClasses].filter((name) => !amounts.has(name));
    if (otherClasses.length === 0) return undefined;
    const scoreHost = (host: Host): number => 1 / (1 + otherClasses.filter((name) => hasCapacity(host, name)).length);
    return { score: ({ host }) => scoreHost(host), getHostBound: scoreHost };
  },
});

export const numaLocality = defineWeigher({
  name: 'numa-locality',
  description: 'Prefers the candidate with the largest share of its CPU, memory and devices on one NUMA node.',
  weighs: 'candidates',
  prepare({ statistics }) {
    if (!statistics.hasNumaHosts) return undefined;
    return {
      score({ totals }) {
        const countsByNode = new Map<Provider, number>();
        let totalCount = 0;
        for (const { provider, resources } of totals) {
          const node = findNumaNode(provider);
          if (!node) continue;
          addToCount(countsByNode, node, resources.length);
          totalCount += resources.length;
        }
        return totalCount === 0 ? 1 : Math.max(...countsByNode.values()) / totalCount;
      },
    };
  },
});
