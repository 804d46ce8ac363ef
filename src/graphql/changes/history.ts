import { type ChangeEvent, getChangeAction } from '../../service/events/change-events.ts';
import { HistoryReader } from '../../service/events/history.ts';
import { formatRecordKey } from '../../service/events/history-filter.ts';
import { toRecordView } from '../../service/events/record-views.ts';
import type { PublicKind } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { defineConnection, Page } from '../connection.ts';
import { buildChangeFields, ChangeAction } from './change-fields.ts';
import { encodeLogCursor, LOG_KEYS, toLogCursor } from './log-cursor.ts';

const RecordKind = builder.enumType('RecordKind', {
  description: 'A kind of stored record.',
  values: {
    PROVIDER: { value: 'provider', description: 'A resource provider, with its inventories and traits.' },
    CONSUMER: { value: 'consumer', description: 'A consumer, with its allocations.' },
    AGGREGATE: { value: 'aggregate', description: 'An aggregate.' },
    RESOURCE_CLASS: { value: 'resourceClass', description: 'A custom resource class.' },
    TRAIT: { value: 'trait', description: 'A custom trait.' },
    POLICY: { value: 'policy', description: 'A policy.' },
    SERVER_GROUP: { value: 'serverGroup', description: 'A server group.' },
    QUOTA: { value: 'quota', description: "A project's quota." },
    QUEUE: { value: 'queue', description: "A queue's settings." },
    QUEUE_ITEM: { value: 'queueItem', description: 'A request that waits in a queue.' },
    TOKEN: { value: 'token', description: 'A token.' },
  } as const satisfies Record<string, { value: PublicKind; description: string }>,
});

export const Change = builder.objectRef<ChangeEvent>('Change').implement({
  description: 'One record created, updated or deleted.',
  fields: (t) => {
    const buildRecordField = (side: 'before' | 'after', description: string): ReturnType<typeof t.field> =>
      t.field({
        type: 'JSON',
        nullable: true,
        description,
        resolve: ({ change }, _, { budget }) => budget.chargeJson(toRecordView(change.kind, change[side])),
      });
    return {
      ...buildChangeFields(t),
      action: t.field({ type: ChangeAction, description: 'What happened.', resolve: getChangeAction }),
      kind: t.field({ type: RecordKind, description: 'The kind of the record.', resolve: ({ change }) => change.kind }),
      key: t.string({
        description: "The record's id. For a kind without ids, its name, and for a server group PROJECT/NAME.",
        resolve: ({ change }) => formatRecordKey(change),
      }),
      before: buildRecordField('before', 'The old record, with times in milliseconds since 1970. Null if it is new.'),
      after: buildRecordField('after', 'The new record. Null if it was deleted.'),
    };
  },
});

const ChangeConnection = defineConnection(Change);

export const HistoryFilterInput = builder.inputType('HistoryFilterInput', {
  description: 'Conditions that a change must all meet.',
  fields: (t) => ({
    kinds: t.field({ type: [RecordKind], description: 'Its record is of one of these kinds.' }),
    key: t.string({ description: 'The `key` of its record, or the name of a provider or an aggregate.' }),
    actor: t.string({ description: 'Its `actor`.' }),
    projectId: t.id({ description: 'The project that its record belongs to.' }),
    host: t.id({ description: 'Its record is a provider in this tree, or a consumer allocated on it. By id or name.' }),
    since: t.field({ type: 'DateTime', description: 'It was committed at or after this time.' }),
    until: t.field({ type: 'DateTime', description: 'It was committed before this time.' }),
  }),
});

builder.queryField('history', (t) =>
  t.field({
    type: ChangeConnection,
    authScopes: { access: 'history:read' },
    description:
      'The changes that the log retains, newest first. If few changes match the filter, a page can be short or ' +
      'empty and still have an `endCursor`: continue while `hasNextPage` is true.',
    args: { filter: t.arg({ type: HistoryFilterInput, description: 'Which changes.' }), ...t.arg.connectionArgs() },
    async resolve(_, args, context) {
      const page = new Page<ChangeEvent, Parameters<typeof toLogCursor>[0]>(args, LOG_KEYS);
      const { after, before, isBackward } = page;
      const reader = new HistoryReader(context, context.store, args.filter ?? {}, (cost) => context.budget.spend(cost));
      const range = { after: after && toLogCursor(after), before: before && toLogCursor(before), isBackward };
      const { events, hasMore, stoppedAt } = await reader.readPage(range, page.size);
      const connection = page.toConnection(events, () => reader.countAll(), hasMore);
      if (!stoppedAt) return connection;
      const cursor = encodeLogCursor(stoppedAt.entry, stoppedAt.index);
      return {
        ...connection,
        pageInfo: { ...connection.pageInfo, [isBackward ? 'startCursor' : 'endCursor']: cursor },
      };
    },
  }),
);
