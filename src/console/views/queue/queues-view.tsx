import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { EvictionsDocument, type QueueRowFragment, QueuesDocument } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { ParameterSelect } from '../../components/fields.tsx';
import { Card, Page } from '../../components/page.tsx';
import { ErrorMessage, QueryResult } from '../../components/states.tsx';
import { PAGE_SIZE, Pagination, Table } from '../../components/table.tsx';
import { Badge, LabelledMeter, Placeholder } from '../../components/values.tsx';
import { formatCount, formatDuration, formatNumber, formatPercent, formatResources } from '../../utils/format.ts';
import { buildUrl, useUrlParameters } from '../../utils/urls.ts';
import { Timeline } from './timeline.tsx';
import { WaitingItemTable } from './waiting-items.tsx';

function QueueTable({ queues }: { queues: readonly QueueRowFragment[] }): ReactNode {
  return (
    <Table
      label="Queues"
      rows={queues}
      getKey={({ name }) => name}
      emptyText="There are no queues."
      columns={[
        {
          header: 'Queue',
          width: 17,
          render: ({ name, weight, belowMinimum }) => (
            <>
              <Link href={buildUrl('/queues', { queue: name })}>{name}</Link>{' '}
              {belowMinimum && <Badge tone="warning">Below minimum</Badge>}
              <small>weight {weight}</small>
            </>
          ),
        },
        {
          header: 'Share and entitlement',
          width: 26,
          render: ({ share, entitlement }) => (
            <LabelledMeter
              label={share === null ? 'Hidden' : formatPercent(share)}
              value={`entitled to ${formatPercent(entitlement)}`}
              used={share ?? 0}
              capacity={1}
              target={entitlement}
            />
          ),
        },
        { header: 'Allocated', render: ({ held }) => formatResources(held?.resources ?? []) || <Placeholder /> },
        {
          header: 'Granted',
          width: 9,
          align: 'end',
          render: ({ name, grantedCount }) => (
            <Link href={buildUrl('/consumers', { queue: name })}>{formatNumber(grantedCount)}</Link>
          ),
        },
        { header: 'Waiting', width: 9, align: 'end', render: ({ waitingCount }) => formatNumber(waitingCount) },
        {
          header: 'Longest wait',
          width: 13,
          align: 'end',
          render: ({ longestWaitSeconds }) =>
            longestWaitSeconds === null ? <Placeholder /> : formatDuration(longestWaitSeconds * 1000),
        },
      ]}
    />
  );
}

export function QueuesView(): ReactNode {
  const isAllowed = usePermissions();
  const [{ queue, after }] = useUrlParameters();
  const result = useLiveQuery({ query: QueuesDocument, variables: { queue, first: PAGE_SIZE, after } });
  const evictions = useLiveQuery({
    query: EvictionsDocument,
    variables: { queue, first: PAGE_SIZE },
    pause: !isAllowed('consumers:read'),
  });
  const queueNames = result.data?.queues.nodes.map(({ name }) => name) ?? [];
  return (
    <Page
      title="Queues"
      description="Fair shares, and what waits for capacity"
      actions={<ParameterSelect label="Queue" parameter="queue" options={['', ...queueNames]} />}
    >
      <QueryResult result={result}>
        {({ queues, queueItems }) => (
          <>
            <Card title="Shares" description="The bar is the dominant share, and the marker is the entitlement.">
              <QueueTable queues={queues.nodes.filter(({ name }) => name === (queue ?? name))} />
            </Card>
            <Card
              title="Timeline"
              description="Evictions, and the reservations and estimated starts of the items below"
            >
              {evictions.error && <ErrorMessage>The evictions could not be loaded.</ErrorMessage>}
              <Timeline items={queueItems.nodes} victims={evictions.data?.consumers.nodes ?? []} />
            </Card>
            <Card title={formatCount(queueItems.totalCount, 'waiting item')} description="Oldest first">
              <WaitingItemTable items={queueItems.nodes} />
              <Pagination pageInfo={queueItems.pageInfo} />
            </Card>
          </>
        )}
      </QueryResult>
    </Page>
  );
}
