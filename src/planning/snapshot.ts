import { randomUUID } from 'node:crypto';
import type { Change } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import type { Actor } from '../domain/identity.ts';
import { type ProviderRecord, sortParentsFirst } from '../domain/provider.ts';
import { getReferencedConsumerIds, type SchedulingRequest } from '../domain/scheduling-request.ts';
import { Fleet, type TableKind, type UsageSnapshot } from '../fleet/fleet.ts';
import { ProviderIndex } from '../fleet/provider-index.ts';
import type { GroupMember } from '../fleet/server-groups.ts';
import { IndexTransaction } from '../fleet/transaction.ts';
import { type ConsumerDump, parseConsumerDump } from './consumer-dump.ts';

const COPIED_TABLES = ['resourceClass', 'trait', 'aggregate', 'policy', 'serverGroup', 'quota'] satisfies TableKind[];

/** Everything that a task reads of the index, except the providers' records, as plain data. */
export interface FleetSnapshot {
  readonly actor: Actor;
  readonly now: number;
  readonly records: readonly Change[];
  readonly consumers: ConsumerDump;
  readonly accounts: UsageSnapshot['accounts'];
  readonly projectAllocations: UsageSnapshot['projectAllocations'];
  readonly groupMembers: readonly GroupMember[];
  /** From `Fleet.saveProviderUsage`. */
  readonly usage: Float64Array;
}

/** With the consumers that `requests` name, and the quota usage and server groups of their projects. */
export function createBatchSnapshot(
  transaction: IndexTransaction,
  requests: readonly SchedulingRequest[],
): FleetSnapshot {
  const { fleet } = transaction;
  const consumers = [...new Set(requests.flatMap(getReferencedConsumerIds))].flatMap(
    (id) => transaction.getConsumer(id) ?? [],
  );
  const projectIds = new Set(
    [...consumers, ...requests.map(({ consumer }) => consumer)].map(({ projectId }) => projectId),
  );
  const accounts = [...projectIds].flatMap((projectId) =>
    Array.from(fleet.usage.projects.get(projectId)?.byUserAndType.values() ?? [], (account) => {
      const { userId, type, consumerCount, amounts } = account;
      return { projectId, userId, type, consumers: consumerCount, resources: amounts };
    }),
  );
  const groupMembers = [...fleet.getTable('serverGroup').values()]
    .filter(({ projectId }) => projectIds.has(projectId))
    .flatMap((group) => [...fleet.serverGroups.getMembers(group).values()]);
  const waitingItems = requests.flatMap(({ consumer }) => fleet.getTable('queueItem').get(consumer.id) ?? []);
  const dump = { pages: [], changes: new Map(consumers.map((consumer) => [consumer.id, consumer])) };
  // The timeline needs every run deadline, so a batch takes the promised amounts as constants.
  const snapshot = createSnapshot(transaction, dump, { includesPromised: true });
  const records = [...snapshot.records, ...waitingItems.map((item) => toInsertion('queueItem', item))];
  return { ...snapshot, records, accounts, groupMembers };
}

/** With `consumers`, which must be as the index counts them. Of quota usage, a move changes only that by trait. */
export function createFleetSnapshot(transaction: IndexTransaction, consumers: ConsumerDump): FleetSnapshot {
  // The copy rebuilds the timeline, because moving a consumer that has a run deadline changes what is promised.
  const snapshot = createSnapshot(transaction, consumers, { includesPromised: false });
  const owners = Array.from(transaction.fleet.timeline.owners.values(), (item) => toInsertion('queueItem', item));
  return { ...snapshot, records: [...snapshot.records, ...owners] };
}

function createSnapshot(
  { fleet, actor, now }: IndexTransaction,
  consumers: ConsumerDump,
  usageOptions: { readonly includesPromised: boolean },
): FleetSnapshot {
  const records = COPIED_TABLES.flatMap((kind) =>
    Array.from(fleet.getTable(kind).values(), (record) => toInsertion(kind, record)),
  );
  const projectAllocations = [...fleet.getTable('quota').values()]
    .filter(({ maximum }) => maximum.traitResources?.length)
    .flatMap(({ projectId }) =>
      fleet.traitUsage.listAllocations('project', projectId).map((total) => ({ ...total, projectId })),
    );
  return {
    actor,
    now,
    records,
    consumers,
    projectAllocations,
    accounts: [],
    groupMembers: [],
    usage: fleet.saveProviderUsage(usageOptions),
  };
}

function toInsertion(kind: TableKind, after: unknown): Change {
  return { kind, before: null, after } as Change;
}

export function buildProviderIndex(records: readonly ProviderRecord[]): ProviderIndex {
  const trees = new ProviderIndex();
  for (const record of sortParentsFirst(records)) trees.put(record);
  return trees;
}

/** Builds a private index in the state of `snapshot` on `trees`, whose earlier usage is overwritten. */
export function restoreSnapshot(
  snapshot: FleetSnapshot,
  trees: ProviderIndex,
): { transaction: IndexTransaction; consumers: ReadonlyMap<string, ConsumerRecord> } {
  const { actor, now, records, accounts, projectAllocations, groupMembers, usage } = snapshot;
  const fleet = new Fleet(trees);
  fleet.restoreProviderUsage(usage);
  for (const change of records) fleet.apply(change);
  fleet.loadUsage({ accounts, projectAllocations });
  const consumers = parseConsumerDump(snapshot.consumers);
  // A member may be in both lists. Occupancy is counted on first use, so adding it twice has no effect.
  for (const members of [groupMembers, consumers.values()])
    for (const member of members) fleet.serverGroups.addMember(member, 1);
  for (const consumer of consumers.values()) fleet.timeline.addConsumer(consumer, 1);
  return { transaction: new IndexTransaction(fleet, { actor, now, generateId: randomUUID, consumers }), consumers };
}
