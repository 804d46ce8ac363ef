import type { AggregateRecord } from './aggregate.ts';
import type { ConsumerRecord } from './consumer.ts';
import type { TokenRecord } from './identity.ts';
import type { NameRecord } from './names.ts';
import type { PolicyRecord } from './policy.ts';
import type { ProviderRecord, ProviderVersion } from './provider.ts';
import type { QueueItemRecord, QueueRecord } from './queue.ts';
import type { QuotaRecord } from './resources.ts';
import { formatServerGroupKey, type ServerGroupRecord } from './server-group.ts';

/** Everything that Berth stores. Records are immutable JSON; a field that ends in "At" is milliseconds since 1970. */
export interface Records {
  resourceClass: NameRecord;
  trait: NameRecord;
  aggregate: AggregateRecord;
  provider: ProviderRecord;
  stamp: ProviderVersion;
  consumer: ConsumerRecord;
  policy: PolicyRecord;
  policyRevision: PolicyRecord;
  serverGroup: ServerGroupRecord;
  quota: QuotaRecord;
  queue: QueueRecord;
  queueItem: QueueItemRecord;
  token: TokenRecord;
}
export type RecordKind = keyof Records;

/**
 * One record created (no `before`), updated, or deleted (no `after`). Commands produce changes, the store
 * writes and logs them, and every index applies them. Swapping `before` and `after` gives the inverse change.
 */
export type Change<K extends RecordKind = RecordKind> = {
  [P in K]: { readonly kind: P; readonly before: Records[P] | null; readonly after: Records[P] | null };
}[K];

export function formatRevisionKey(name: string, version: number): string {
  return `${name}\0${version}`;
}

const KEY_GETTERS: { [K in RecordKind]: (record: Records[K]) => string } = {
  resourceClass: ({ name }) => name,
  trait: ({ name }) => name,
  aggregate: ({ id }) => id,
  provider: ({ id }) => id,
  stamp: ({ id }) => id,
  consumer: ({ id }) => id,
  policy: ({ name }) => name,
  policyRevision: ({ name, version }) => formatRevisionKey(name, version),
  serverGroup: ({ projectId, name }) => formatServerGroupKey(projectId, name),
  quota: ({ projectId }) => projectId,
  queue: ({ name }) => name,
  queueItem: ({ id }) => id,
  token: ({ id }) => id,
};

export function getRecordKey<K extends RecordKind>(kind: K, record: Records[K]): string {
  return KEY_GETTERS[kind](record);
}

export function getChangeKey<K extends RecordKind>({ kind, before, after }: Change<K>): string {
  return getRecordKey(kind, (after ?? before) as Records[K]);
}

export function invertChange({ kind, before, after }: Change): Change {
  return { kind, before: after, after: before } as Change;
}
