import { LIMITS } from '../../domain/limits.ts';
import type { ResourceAmount } from '../../domain/resources.ts';
import { type Client, type ClientOptions, collectPages, type Page } from '../client/client.ts';
import { formatAge, formatDuration, formatTable, printJson, printLines } from '../terminal.ts';
import { formatResources } from './allocations.ts';

interface QueuesOptions extends ClientOptions {
  readonly project?: string;
  readonly waiting?: boolean;
  readonly first?: number;
}

interface Queue {
  readonly name: string;
  readonly projectId: string | null;
  readonly weight: number;
  readonly waitingCount: number;
  readonly grantedCount: number;
  readonly longestWaitSeconds: number | null;
  readonly held: { readonly resources: readonly ResourceAmount[] } | null;
}

interface QueueItem {
  readonly consumerId: string;
  readonly projectId: string;
  readonly priority: number;
  readonly gang: string | null;
  readonly createdAt: string;
  readonly resources: readonly ResourceAmount[];
  readonly blockedBy: { readonly message: string } | null;
}

const RESOURCES = 'resources { resourceClass amount }';
const ITEMS_QUERY = `query ($name: String!, $first: Int, $after: String) {
  queue(name: $name) {
    items(first: $first, after: $after) {
      nodes { consumerId projectId priority gang createdAt ${RESOURCES} blockedBy { kind message } }
      pageInfo { hasNextPage endCursor }
    }
  }
}`;

export async function printQueues(client: Client, options: QueuesOptions, name: string | undefined): Promise<void> {
  if (name !== undefined) return printItems(client, options, name);
  const { project, waiting, first, json } = options;
  const selection = `name projectId weight share entitlement waitingCount grantedCount longestWaitSeconds held { ${RESOURCES} }`;
  const queues = (await client.queryAllPages<Queue>('queues', selection))
    .filter(({ projectId }) => project === undefined || (projectId ?? project) === project)
    .filter(({ waitingCount }) => !waiting || waitingCount > 0)
    .slice(0, first);
  if (json) return printJson(queues);
  const rows = queues.map((queue) => [
    queue.name,
    queue.projectId ?? '',
    queue.weight,
    queue.waitingCount,
    queue.longestWaitSeconds === null ? '' : formatDuration(queue.longestWaitSeconds),
    queue.grantedCount,
    formatResources(queue.held?.resources ?? []),
  ]);
  return printLines([
    formatTable(['QUEUE', 'PROJECT', 'WEIGHT', 'WAITING', 'LONGEST WAIT', 'GRANTED', 'ALLOCATED'], rows),
  ]);
}

async function printItems(client: Client, options: QueuesOptions, name: string): Promise<void> {
  const { project, first = LIMITS.defaultPageSize, json } = options;
  const matches = await collectPages(async (after) => {
    const variables = { name, first: LIMITS.defaultPageSize, after };
    const { queue } = await client.query<{ queue: { items: Page<QueueItem> } | null }>(ITEMS_QUERY, variables);
    if (!queue) throw new Error(`No queue is named "${name}"`);
    const { nodes, pageInfo } = queue.items;
    return { nodes: nodes.filter(({ projectId }) => (project ?? projectId) === projectId), pageInfo };
  }, first);
  if (json) return printJson(matches);
  const rows = matches.map(({ consumerId, projectId, priority, gang, createdAt, resources, blockedBy }) => [
    consumerId,
    projectId,
    priority,
    gang ?? '',
    formatResources(resources),
    formatAge(createdAt),
    blockedBy?.message ?? '',
  ]);
  return printLines([formatTable(['CONSUMER', 'PROJECT', 'PRIORITY', 'GANG', 'RESOURCES', 'AGE', 'BLOCKED BY'], rows)]);
}
