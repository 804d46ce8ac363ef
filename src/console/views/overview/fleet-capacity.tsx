import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { FleetCapacityQuery, UsageFragment } from '../../api/generated.ts';
import { Card, Statistic } from '../../components/page.tsx';
import { EmptyState } from '../../components/states.tsx';
import { Table } from '../../components/table.tsx';
import { LabelledMeter, Meter, Placeholder } from '../../components/values.tsx';
import {
  computeRatio,
  formatAmount,
  formatCount,
  formatFraction,
  formatPercent,
  sortByClass,
} from '../../utils/format.ts';
import { buildUrl } from '../../utils/urls.ts';

export function UsageStatistics({ usage }: { usage: readonly UsageFragment[] }): ReactNode {
  if (usage.length === 0) {
    return (
      <EmptyState>
        There is no inventory yet. Add providers with <code>berth apply</code>.
      </EmptyState>
    );
  }
  return (
    <ul className="statistics" aria-label="Usage by resource class">
      {sortByClass(usage).map(({ resourceClass, used, capacity, free, cordoned }) => (
        <Statistic key={resourceClass} title={resourceClass} figure={formatPercent(computeRatio(used, capacity))}>
          <Meter used={used} capacity={capacity} cordoned={cordoned} />
          <p>
            {formatFraction(resourceClass, used, capacity)}
            <span className="muted">
              <br />
              {formatAmount(resourceClass, free)} free
              <br />
              {formatAmount(resourceClass, cordoned)} cordoned
            </span>
          </p>
        </Statistic>
      ))}
    </ul>
  );
}

function ZoneUsage({ usage }: { usage: UsageFragment | undefined }): ReactNode {
  if (!usage) return <Placeholder />;
  const { resourceClass, used, capacity, cordoned } = usage;
  const description = `${formatFraction(resourceClass, used, capacity)} used, ${formatAmount(resourceClass, cordoned)} cordoned`;
  return (
    <span title={description}>
      <LabelledMeter value={`of ${formatAmount(resourceClass, capacity)}`} {...usage} />
      <span className="visually-hidden">{description}</span>
    </span>
  );
}

export function ZoneTable({ fleetUsage, zones }: FleetCapacityQuery): ReactNode {
  return (
    <Card title="Zones" description="Allocated capacity. The hatched part is cordoned.">
      <Table
        label="Zones"
        rows={zones}
        getKey={({ name }) => name ?? ''}
        emptyText="There are no hosts."
        columns={[
          {
            header: 'Zone',
            render: ({ name, hostCount }) => (
              <>
                {name === null ? 'No zone' : <Link href={buildUrl('/fleet', { zone: name })}>{name}</Link>}
                <small>{formatCount(hostCount, 'host')}</small>
              </>
            ),
          },
          ...sortByClass(fleetUsage).map(({ resourceClass }) => ({
            header: resourceClass,
            render: ({ usage }: (typeof zones)[number]) => (
              <ZoneUsage usage={usage.find((item) => item.resourceClass === resourceClass)} />
            ),
          })),
        ]}
      />
    </Card>
  );
}
