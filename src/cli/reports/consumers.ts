import { sumResources } from '../../domain/resources.ts';
import type { Client, ClientOptions } from '../client/client.ts';
import { expandNames } from '../files/host-ranges.ts';
import type { Label } from '../options.ts';
import { formatAge, formatTable, printResult } from '../terminal.ts';
import { ALLOCATIONS_SELECTION, formatResources, type RemoteAllocation } from './allocations.ts';

export interface ConsumerFilterOptions extends ClientOptions {
  readonly project?: string;
  readonly user?: string;
  readonly type?: string;
  readonly label?: Label[];
  readonly host?: string;
  readonly queue?: string;
  readonly serverGroup?: string;
  /** Times, as `parseAge` returns them. */
  readonly olderThan?: Date;
  readonly newerThan?: Date;
  readonly first?: number;
}

export interface RemoteConsumer {
  readonly id: string;
  readonly generation: number;
  readonly projectId: string;
  readonly createdAt: string;
  readonly updatedAt: string;
  readonly labels: readonly Label[];
  readonly host: { readonly name: string } | null;
  readonly allocations: readonly RemoteAllocation[];
}

const SELECTION = `id generation projectId userId type queue serverGroup createdAt updatedAt expiresAt
  labels { key value } host { id name } ${ALLOCATIONS_SELECTION}`;

export async function printConsumers(
  client: Client,
  options: ConsumerFilterOptions,
  patterns: string[],
): Promise<void> {
  const consumers = await fetchConsumers(client, options, patterns.length > 0 ? expandNames(patterns) : undefined);
  return printResult(options, consumers, () => [formatConsumers(consumers)]);
}

export function fetchConsumers(
  client: Client,
  options: ConsumerFilterOptions,
  ids?: string[],
): Promise<RemoteConsumer[]> {
  const { project: projectId, user: userId, type, label: labels, host: inTree, queue, serverGroup } = options;
  const times = { createdBefore: options.olderThan, createdAfter: options.newerThan };
  const filter = { ids, projectId, userId, type, labels, queue, serverGroup, inTree, ...times };
  return client.queryAllPages('consumers', SELECTION, filter, options.first);
}

export function formatConsumers(consumers: readonly RemoteConsumer[]): string {
  const rows = consumers.map(({ id, projectId, host, allocations, createdAt, labels }) => [
    id,
    projectId,
    host?.name ?? '',
    formatResources(sumResources(allocations)),
    formatAge(createdAt),
    labels.map(({ key, value }) => `${key}=${value}`).join(','),
  ]);
  return formatTable(['CONSUMER', 'PROJECT', 'HOST', 'RESOURCES', 'AGE', 'LABELS'], rows);
}
