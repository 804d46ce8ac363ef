import { type ReactNode, useEffect, useState } from 'react';
import { client } from '../../api/client.ts';
import { type PlanFragment, StartMovesDocument } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { OperationButton } from '../../components/operations.tsx';
import { Card, Statistic } from '../../components/page.tsx';
import { EmptyState, QueryResult } from '../../components/states.tsx';
import { Table } from '../../components/table.tsx';
import { Badge, ConsumerLink } from '../../components/values.tsx';
import { formatCount } from '../../utils/format.ts';
import { HostChanges } from './host-changes.tsx';
import { MoveTable } from './move-table.tsx';
import type { Objective, PlanResult } from './objectives.ts';

function Stages({ stages, movingIds }: { stages: PlanFragment['stages']; movingIds: ReadonlySet<string> }): ReactNode {
  const isAllowed = usePermissions();
  const [startedCount, setStartedCount] = useState(0);
  const isPreviousStageMoving = stages[startedCount - 1]?.some(({ consumerId }) => movingIds.has(consumerId));
  return stages.map((moves, index) => {
    const title = `Stage ${index + 1}`;
    const startButton = isAllowed('consumers:claim') && (
      <OperationButton
        className="primary"
        disabled={index > startedCount || isPreviousStageMoving}
        title={`Start ${formatCount(moves.length, 'move')}?`}
        description="The destinations are allocated, and the sources stay allocated until you finish or abort the moves."
        confirmLabel={`Start stage ${index + 1}`}
        execute={() =>
          client.mutation(StartMovesDocument, {
            moves: moves.map(({ consumerId, candidate }) => ({ consumerId, candidate: candidate.token })),
          })
        }
        onSuccess={() => setStartedCount(index + 1)}
      />
    );
    return (
      <Card
        key={title}
        title={title}
        description={`${formatCount(moves.length, 'concurrent move')}${index > 0 ? `, after stage ${index} has finished` : ''}`}
        actions={index < startedCount ? <Badge tone="info">Started</Badge> : startButton}
      >
        <MoveTable label={title} moves={moves} />
      </Card>
    );
  });
}

interface PlanPreviewProps {
  readonly objective: Objective;
  readonly argument: string;
  readonly movingIds: ReadonlySet<string>;
}

/** A plan is not live, so that the moves that an operator starts are those that they reviewed. */
export function PlanPreview({ objective, argument, movingIds }: PlanPreviewProps): ReactNode {
  const [result, setResult] = useState<Partial<PlanResult>>({});
  useEffect(() => void objective.requestPlan(argument).then(setResult), [objective, argument]);
  return (
    <QueryResult result={result}>
      {({ plan: { objectiveBefore, objectiveAfter, stages, unplaced } }) => (
        <>
          <ul className="statistics" aria-label="Plan summary">
            <Statistic
              title={objective.metric}
              figure={[objectiveBefore, objectiveAfter].map(objective.formatMetric).join(' → ')}
            />
            <Statistic title="Moves" figure={stages.flat().length} />
            <Statistic title="Stages" figure={stages.length} />
            <Statistic title="Unplaced" figure={unplaced.length} />
          </ul>
          {unplaced.length > 0 && (
            <Card title="Consumers that cannot move">
              <Table
                label="Unplaced consumers"
                rows={unplaced}
                getKey={({ consumerId }) => consumerId}
                emptyText=""
                columns={[
                  { header: 'Consumer', width: 26, render: ({ consumerId }) => <ConsumerLink id={consumerId} /> },
                  { header: 'Reason', render: ({ reason }) => reason },
                ]}
              />
            </Card>
          )}
          {stages.length === 0 ? (
            <EmptyState>The plan has no moves.</EmptyState>
          ) : (
            <HostChanges moves={stages.flat()} />
          )}
          <Stages stages={stages} movingIds={movingIds} />
        </>
      )}
    </QueryResult>
  );
}
