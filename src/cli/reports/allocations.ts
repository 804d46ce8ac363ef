import type { ResourceAmount } from '../../domain/resources.ts';

export interface RemoteAllocation {
  readonly provider: { readonly id: string; readonly name: string };
  readonly resources: readonly ResourceAmount[];
}

export const ALLOCATIONS_SELECTION = 'allocations { provider { id name } resources { resourceClass amount } }';

/** In the syntax of a query string: "VCPU:2,MEMORY_MB:1024". */
export function formatResources(resources: readonly ResourceAmount[]): string {
  return resources.map(({ resourceClass, amount }) => `${resourceClass}:${amount}`).join(',');
}
