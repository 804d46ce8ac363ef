import type { ReactNode } from 'react';
import { useQuery } from 'urql';
import { type ChangeRowFragment, HistoryDocument, LatestChangeDocument, type RecordKind } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { ParameterInput, ParameterSelect } from '../../components/fields.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { PAGE_SIZE, Pagination, Table } from '../../components/table.tsx';
import { Actor, Badge, Placeholder } from '../../components/values.tsx';
import { formatEnum, formatTime } from '../../utils/format.ts';
import { useUrlParameters } from '../../utils/urls.ts';

/** The action that reading each kind requires. */
const KIND_ACTIONS: Record<RecordKind, string> = {
  CONSUMER: 'consumers:read',
  PROVIDER: 'providers:read',
  AGGREGATE: 'providers:read',
  QUEUE_ITEM: 'queues:read',
  QUEUE: 'queues:read',
  QUOTA: 'quotas:read',
  POLICY: 'policies:read',
  SERVER_GROUP: 'serverGroups:read',
  RESOURCE_CLASS: 'providers:read',
  TRAIT: 'providers:read',
  TOKEN: 'tokens:manage',
};

const ACTION_TONES = { CREATED: 'success', UPDATED: 'info', DELETED: 'danger' } as const;
/** These change with every update. */
const BOOKKEEPING_FIELDS = ['generation', 'updatedAt'];

type StoredRecord = Record<string, unknown> | null;

function getRecordName({ key, before, after }: ChangeRowFragment): string {
  return String(((after ?? before) as StoredRecord)?.name ?? key);
}

function RecordDiff({ change }: { change: ChangeRowFragment }): ReactNode {
  const [before, after] = [change.before, change.after] as StoredRecord[];
  const formatField = (record: StoredRecord | undefined, field: string): string =>
    JSON.stringify(record?.[field] ?? null);
  const fields = Object.keys({ ...before, ...after }).filter(
    (field) => formatField(before, field) !== formatField(after, field),
  );
  const summary = before && after && fields.filter((field) => !BOOKKEEPING_FIELDS.includes(field)).join(', ');
  return (
    <details>
      <summary className="muted">{summary || 'Record'}</summary>
      <pre className="diff">
        {fields.map((field) => (
          <span key={field}>
            {before && <del>{`− ${field}: ${formatField(before, field)}`}</del>}
            {after && <ins>{`+ ${field}: ${formatField(after, field)}`}</ins>}
          </span>
        ))}
      </pre>
    </details>
  );
}

export function HistoryView(): ReactNode {
  const isAllowed = usePermissions();
  const [{ kind, key, host, actor, after }] = useUrlParameters();
  const kinds = (Object.keys(KIND_ACTIONS) as RecordKind[]).filter((candidate) => isAllowed(KIND_ACTIONS[candidate]));
  const filter = { kinds: kind ? [kind as RecordKind] : null, key, host, actor };
  // A new change would move every row down, so it only enables a button.
  const [result, executeQuery] = useQuery({ query: HistoryDocument, variables: { filter, first: PAGE_SIZE, after } });
  const latest = useLiveQuery({ query: LatestChangeDocument, variables: { filter }, pause: after !== undefined });
  const latestCursor = latest.data?.history.nodes[0]?.cursor;
  const hasNewChanges =
    !after && latestCursor !== undefined && !result.data?.history.nodes.some(({ cursor }) => cursor === latestCursor);
  return (
    <Page title="History" description="Who changed what, as far back as the change log is retained">
      <search className="row">
        <ParameterSelect label="Kind" parameter="kind" options={['', ...kinds]} formatOption={formatEnum} />
        <ParameterInput label="Record" parameter="key" placeholder="Id or name" />
        {isAllowed('providers:read') && <ParameterInput label="Host" parameter="host" placeholder="Id or name" />}
        <ParameterInput label="Actor" parameter="actor" />
      </search>
      <QueryResult result={result}>
        {({ history }) => (
          <Card
            title="Changes"
            description="Newest first"
            actions={
              <button
                type="button"
                className={hasNewChanges ? 'primary' : undefined}
                disabled={!hasNewChanges}
                onClick={() => executeQuery()}
              >
                {hasNewChanges ? 'Show new changes' : 'No new changes'}
              </button>
            }
          >
            <Table
              label="Changes"
              rows={history.nodes}
              getKey={({ cursor }) => cursor}
              emptyText={history.pageInfo.hasNextPage ? 'No change on this page matches.' : 'No change matches.'}
              columns={[
                { header: 'Time', width: 14, render: ({ at }) => <time dateTime={at}>{formatTime(at)}</time> },
                {
                  header: 'Change',
                  width: 17,
                  render: ({ action, kind }) => (
                    <>
                      <Badge tone={ACTION_TONES[action]}>{formatEnum(action)}</Badge> {formatEnum(kind)}
                    </>
                  ),
                },
                { header: 'Record', width: 16, render: getRecordName },
                { header: 'Command', width: 17, render: ({ command }) => <code>{command}</code> },
                {
                  header: 'Actor',
                  width: 9,
                  render: ({ actor }) => (actor ? <Actor name={actor} /> : <Placeholder />),
                },
                { header: 'Fields', render: (change) => <RecordDiff change={change} /> },
              ]}
            />
            <Pagination pageInfo={history.pageInfo} />
          </Card>
        )}
      </QueryResult>
    </Page>
  );
}
