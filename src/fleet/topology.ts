import type { AggregateRecord } from '../domain/aggregate.ts';
import type { Host } from './provider.ts';
import type { ProviderIndex } from './provider-index.ts';

/** The part of `Fleet` that its own secondary indexes read. */
export interface FleetTopology {
  readonly trees: ProviderIndex;
  readonly topologyVersion: number;
  getAggregates(host: Host): AggregateRecord[];
  getHosts(anchorIds: readonly string[]): Host[];
}
