import type { ReactNode } from 'react';
import { client } from '../../api/client.ts';
import { CancelQueueItemDocument, type WaitingItemFragment } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { OperationButton } from '../../components/operations.tsx';
import { Table } from '../../components/table.tsx';
import { Badge, Placeholder, RelativeTime } from '../../components/values.tsx';
import { formatEnum, formatResources } from '../../utils/format.ts';

function Blocker({ blockedBy }: Pick<WaitingItemFragment, 'blockedBy'>): ReactNode {
  if (!blockedBy) return <Placeholder />;
  if (blockedBy.kind === 'START_AT') return <Badge tone="success">Reservation</Badge>;
  const needsIntervention = blockedBy.kind === 'INVALID' || blockedBy.kind === 'NEVER_FITS';
  return (
    <>
      <Badge tone={needsIntervention ? 'danger' : 'warning'}>{formatEnum(blockedBy.kind)}</Badge>
      <small>{blockedBy.message}</small>
    </>
  );
}

function CancelButton({ item: { consumerId: id, gang } }: { item: WaitingItemFragment }): ReactNode {
  return (
    <OperationButton
      title={`Withdraw ${id}?`}
      description={`${gang === null ? 'It' : `The whole gang ${gang}`} is removed from its queue, and loses its position.`}
      confirmLabel="Withdraw"
      isDestructive
      execute={() => client.mutation(CancelQueueItemDocument, { id })}
    />
  );
}

export function WaitingItemTable({ items }: { items: readonly WaitingItemFragment[] }): ReactNode {
  const isAllowed = usePermissions();
  return (
    <Table
      label="Waiting items"
      rows={items}
      getKey={({ consumerId }) => consumerId}
      emptyText="No item is waiting."
      columns={[
        {
          header: 'Item',
          width: 20,
          render: ({ consumerId, resources }) => (
            <>
              <strong>{consumerId}</strong>
              <small>{formatResources(resources)}</small>
            </>
          ),
        },
        {
          header: 'Queue',
          width: 15,
          render: ({ queue, position, gang }) => (
            <>
              {queue}
              <small>{[position && `position ${position}`, gang && `gang ${gang}`].filter(Boolean).join(', ')}</small>
            </>
          ),
        },
        { header: 'Why it waits', render: ({ blockedBy }) => <Blocker blockedBy={blockedBy} /> },
        { header: 'Enqueued', width: 12, render: ({ createdAt }) => <RelativeTime time={createdAt} /> },
        {
          header: 'Estimated start',
          width: 12,
          render: ({ estimatedStartAt }) =>
            estimatedStartAt ? <RelativeTime time={estimatedStartAt} /> : <Placeholder>Unknown</Placeholder>,
        },
        isAllowed('consumers:release') && {
          header: 'Actions',
          width: 10,
          align: 'end',
          render: (item) => <CancelButton item={item} />,
        },
      ]}
    />
  );
}
