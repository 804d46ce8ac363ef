import type { ReactNode } from 'react';
import { client } from '../../api/client.ts';
import { type ConsumerRowFragment, ReleaseDocument } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { OperationButton } from '../../components/operations.tsx';
import { Table } from '../../components/table.tsx';
import { Badge, ConsumerLink, HostLink, RelativeTime } from '../../components/values.tsx';
import { formatResources } from '../../utils/format.ts';

function formatAllocations({ allocations }: ConsumerRowFragment): string {
  return formatResources(allocations.flatMap(({ resources }) => resources));
}

export function ConsumerState({ eviction, move, expiresAt }: ConsumerRowFragment): ReactNode {
  if (eviction) return <Badge tone="danger">Evicting</Badge>;
  if (move) return <Badge tone="info">Moving to {move.destination.name}</Badge>;
  return expiresAt ? <Badge tone="warning">Hold</Badge> : <Badge tone="success">Allocated</Badge>;
}

/** Sends the generation that the dialog describes, so that a consumer that has changed since is not released. */
export function ReleaseButton({ consumer }: { consumer: ConsumerRowFragment }): ReactNode {
  const { id, generation } = consumer;
  return (
    <OperationButton
      title={`Release ${id}?`}
      description={`Its allocations (${formatAllocations(consumer)}) become available to others. This cannot be undone, and it does not stop the workload.`}
      confirmLabel="Release"
      isDestructive
      execute={() => client.mutation(ReleaseDocument, { id, generation })}
    />
  );
}

export function ConsumerTable({
  consumers,
  emptyText,
}: {
  consumers: ConsumerRowFragment[];
  emptyText: string;
}): ReactNode {
  const isAllowed = usePermissions();
  return (
    <Table
      label="Consumers"
      rows={consumers}
      getKey={({ id }) => id}
      emptyText={emptyText}
      columns={[
        { header: 'Consumer', width: 17, render: ({ id }) => <ConsumerLink id={id} /> },
        { header: 'Project', width: 10, render: ({ projectId }) => projectId },
        { header: 'Host', width: 12, render: ({ host }) => <HostLink host={host} /> },
        { header: 'Resources', render: formatAllocations },
        { header: 'State', width: 12, render: (consumer) => <ConsumerState {...consumer} /> },
        { header: 'Created', width: 13, render: ({ createdAt }) => <RelativeTime time={createdAt} /> },
        isAllowed('consumers:release') && {
          header: 'Actions',
          width: 9,
          align: 'end',
          render: (consumer) => <ReleaseButton consumer={consumer} />,
        },
      ]}
    />
  );
}
