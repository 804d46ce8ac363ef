import { type PolicySpec, policyInput } from '../../domain/policy.ts';
import type { QuotaRecord } from '../../domain/resources.ts';
import type { ServerGroupRecord } from '../../domain/server-group.ts';
import type { Client } from '../client/client.ts';
import type { PolicyInput, QueueInput, QuotaInput, ServerGroupInput } from '../files/description.ts';
import { QUEUE_NUMBER_FIELDS } from '../files/yaml-records.ts';
import type { Difference } from './difference.ts';
import {
  type AggregateNamer,
  type FileRecord,
  omitNulls,
  serializePolicy,
  serializeResourceLimit,
} from './serialize.ts';

/** How `apply`, `export` and `--prune` treat one section of a file whose records are independent of each other. */
export interface RecordType<Input extends object = object, Remote extends Input = Input> {
  /** Both the section of the file and the connection field of `Query`. */
  readonly section: 'policies' | 'queues' | 'quotas' | 'serverGroups';
  readonly kind: Difference['kind'];
  /** The suffix of the `set…` and `delete…` mutations. */
  readonly typeName: string;
  readonly selection: string;
  /** Whether `set…` resets the fields that its input omits. */
  readonly replacesRecord: boolean;
  /** The input of `delete…`. */
  getKey(record: Input): Record<string, string>;
  serialize(record: Input, getName: AggregateNamer): FileRecord;
  isInUse?(record: Remote): boolean;
}

const RESOURCE_LIMIT = '{ consumers resources { resourceClass amount } traitResources { resourceClass trait amount } }';

const policyType: RecordType<PolicyInput, PolicySpec & PolicyInput> = {
  section: 'policies',
  kind: 'policy',
  typeName: 'Policy',
  selection: `name scope { aggregateId projectId serviceClass } priority strategy allowedProjects
    filters { name options } weighers { name options weight }`,
  replacesRecord: true,
  getKey: ({ name }) => ({ name }),
  serialize: (policy, getName) => serializePolicy(policyInput.parse(policy), getName),
};

const queueType: RecordType<QueueInput, QueueInput & { waitingCount: number; grantedCount: number }> = {
  section: 'queues',
  kind: 'queue',
  typeName: 'Queue',
  selection: `name parent projectId ${QUEUE_NUMBER_FIELDS.join(' ')}
    minimum ${RESOURCE_LIMIT} maximum ${RESOURCE_LIMIT} waitingCount grantedCount`,
  replacesRecord: false,
  getKey: ({ name }) => ({ name }),
  serialize: (queue) => ({
    name: queue.name,
    parent: queue.parent,
    projectId: queue.projectId,
    ...Object.fromEntries(QUEUE_NUMBER_FIELDS.map((field) => [field, queue[field] ?? undefined])),
    minimum: serializeResourceLimit(queue.minimum),
    maximum: serializeResourceLimit(queue.maximum),
  }),
  isInUse: ({ waitingCount, grantedCount }) => waitingCount + grantedCount > 0,
};

const quotaType: RecordType<QuotaInput, QuotaRecord> = {
  section: 'quotas',
  kind: 'quota',
  typeName: 'Quota',
  selection: `projectId maximum ${RESOURCE_LIMIT}`,
  replacesRecord: true,
  getKey: ({ projectId }) => ({ projectId }),
  serialize: ({ projectId, maximum }) => ({ projectId, maximum: serializeResourceLimit(maximum) }),
};

const serverGroupType: RecordType<ServerGroupInput, ServerGroupRecord & { memberCount: number }> = {
  section: 'serverGroups',
  kind: 'server group',
  typeName: 'ServerGroup',
  selection: 'projectId name policy domain maxPerDomain memberCount',
  replacesRecord: true,
  getKey: ({ projectId, name }) => ({ projectId, name }),
  serialize: ({ projectId, name, policy, domain, maxPerDomain }) =>
    omitNulls({ projectId, name, policy, domain: domain ?? 'host', maxPerDomain: maxPerDomain ?? null }),
  isInUse: ({ memberCount }) => memberCount > 0,
};

export const RECORD_TYPES: readonly RecordType[] = [policyType, queueType, quotaType, serverGroupType];

export type RemoteRecords = Partial<Record<RecordType['section'], readonly object[]>>;

export async function fetchRecords(client: Client, types: readonly RecordType[]): Promise<RemoteRecords> {
  const records: RemoteRecords = {};
  for (const { section, selection } of types) records[section] = await client.queryAllPages(section, selection);
  return records;
}

/** Unique within a type: for example "ci" for a queue, and "project/web" for a server group. */
export function formatRecordName(type: RecordType, record: object): string {
  return Object.values(type.getKey(record)).join('/');
}
