import type { ReactNode } from 'react';
import { client } from '../../api/client.ts';
import { AbortMovesDocument, FinishMovesDocument, type MoveRowFragment } from '../../api/generated.ts';
import { OperationButton } from '../../components/operations.tsx';
import { Table } from '../../components/table.tsx';
import { ConsumerLink, HostLink } from '../../components/values.tsx';
import { formatResources } from '../../utils/format.ts';

export function EndMoveButtons({ consumerIds }: { consumerIds: string[] }): ReactNode {
  const subject = consumerIds.length === 1 ? `the move of ${consumerIds[0]}` : `${consumerIds.length} moves`;
  const suffix = consumerIds.length === 1 ? '' : ' all';
  return (
    <div className="row end">
      <OperationButton
        title={`Finish ${subject}?`}
        description="The source allocations are released. Do this only after the workload has migrated."
        confirmLabel={`Finish${suffix}`}
        isDestructive
        execute={() => client.mutation(FinishMovesDocument, { consumerIds })}
      />
      <OperationButton
        title={`Abort ${subject}?`}
        description="The destination allocations are released. Do this only if the workload still runs on the source."
        confirmLabel={`Abort${suffix}`}
        isDestructive
        execute={() => client.mutation(AbortMovesDocument, { consumerIds })}
      />
    </div>
  );
}

interface MoveTableProps {
  readonly label: string;
  readonly moves: readonly MoveRowFragment[];
  readonly hasActions?: boolean;
}

export function MoveTable({ label, moves, hasActions = false }: MoveTableProps): ReactNode {
  return (
    <Table
      label={label}
      rows={moves}
      getKey={({ consumerId }) => consumerId}
      emptyText="No move is in progress."
      columns={[
        { header: 'Consumer', width: 20, render: ({ consumerId }) => <ConsumerLink id={consumerId} /> },
        { header: 'Source', width: 16, render: ({ source }) => <HostLink host={source} /> },
        { header: 'Destination', width: 16, render: ({ destination }) => <HostLink host={destination} /> },
        {
          header: 'Resources',
          render: ({ candidate }) => formatResources(candidate.allocations.flatMap(({ resources }) => resources)),
        },
        hasActions && {
          header: 'Actions',
          width: 16,
          align: 'end',
          render: ({ consumerId }) => <EndMoveButtons consumerIds={[consumerId]} />,
        },
      ]}
    />
  );
}
