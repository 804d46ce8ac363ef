import { type ReactNode, use } from 'react';
import { Link } from 'wouter';
import { FleetCapacityDocument, LongestWaitsDocument } from '../../api/generated.ts';
import { CallerContext, usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { ParameterSelect } from '../../components/fields.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { formatCount } from '../../utils/format.ts';
import { useUrlParameters } from '../../utils/urls.ts';
import { WaitingItemTable } from '../queue/waiting-items.tsx';
import { UsageChart } from '../usage/usage-chart.tsx';
import { DEFAULT_PERIOD, useUsageSeries } from '../usage/use-usage-series.ts';
import { UsageStatistics, ZoneTable } from './fleet-capacity.tsx';
import { Headroom } from './headroom.tsx';
import { ProjectCapacity } from './project-capacity.tsx';

function UsageOverTime({ groupBy }: { groupBy: 'PROJECT' | 'USER' }): ReactNode {
  const [parameters] = useUrlParameters();
  const result = useUsageSeries(DEFAULT_PERIOD, groupBy);
  const resourceClasses = result.data?.resourceClasses ?? [];
  return (
    <Card
      title="Usage over time"
      description={`${DEFAULT_PERIOD.label}, by ${groupBy.toLowerCase()}`}
      actions={
        resourceClasses.length > 0 && (
          <ParameterSelect label="Resource class" parameter="class" options={resourceClasses} />
        )
      }
    >
      <QueryResult result={result}>
        {(series) => <UsageChart series={series} resourceClass={parameters.class ?? resourceClasses[0] ?? ''} />}
      </QueryResult>
    </Card>
  );
}

function LongestWaits(): ReactNode {
  const result = useLiveQuery({ query: LongestWaitsDocument });
  const totalCount = result.data?.queueItems.totalCount;
  return (
    <Card
      title="Longest waits"
      actions={Boolean(totalCount) && <Link href="/queues">{formatCount(totalCount ?? 0, 'waiting item')}</Link>}
    >
      <QueryResult result={result}>{({ queueItems }) => <WaitingItemTable items={queueItems.nodes} />}</QueryResult>
    </Card>
  );
}

export function OverviewView(): ReactNode {
  const { projectId } = use(CallerContext);
  const isAllowed = usePermissions();
  const canReadFleet = isAllowed('providers:read');
  const canReadCandidates = isAllowed('candidates:read');
  const capacity = useLiveQuery({ query: FleetCapacityDocument, pause: !canReadFleet });
  return (
    <Page
      title="Overview"
      description={canReadFleet ? 'Capacity and usage of the fleet' : projectId && `Usage of the project ${projectId}`}
    >
      {canReadFleet ? (
        <QueryResult result={capacity}>{({ fleetUsage }) => <UsageStatistics usage={fleetUsage} />}</QueryResult>
      ) : (
        projectId !== null && <ProjectCapacity projectId={projectId} />
      )}
      <div className={canReadCandidates ? 'columns' : undefined}>
        <UsageOverTime groupBy={canReadFleet ? 'PROJECT' : 'USER'} />
        {canReadCandidates && <Headroom />}
      </div>
      {capacity.data && <ZoneTable {...capacity.data} />}
      {isAllowed('queues:read') && <LongestWaits />}
    </Page>
  );
}
