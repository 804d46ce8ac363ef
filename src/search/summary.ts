import type { ProviderRecord } from '../domain/provider.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import type { Candidate } from './candidate.ts';

export interface InventorySummary {
  readonly resourceClass: string;
  readonly capacity: number;
  readonly used: number;
}

/** A snapshot of a provider. A long reply is written in several slices, between which the index may change. */
export interface ProviderSummary {
  readonly record: ProviderRecord;
  readonly rootId: string;
  readonly resources: readonly InventorySummary[];
}

export function summarizeProvider({ record, host, inventories }: Provider): ProviderSummary {
  const resources: InventorySummary[] = [];
  for (const [resourceClass, { capacity, used }] of inventories) resources.push({ resourceClass, capacity, used });
  return { record, rootId: host.root.id, resources };
}

/** The trees that `candidates` allocate from, including those of sharing providers. */
export function getCandidateHosts(candidates: readonly Candidate[]): Set<Host> {
  const hosts = new Set<Host>();
  for (const { groupAllocations: allocations } of candidates)
    for (const { provider } of allocations) hosts.add(provider.host);
  return hosts;
}
