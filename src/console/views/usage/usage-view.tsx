import type { ReactNode } from 'react';
import type { UsageGrouping } from '../../api/generated.ts';
import { ParameterSelect } from '../../components/fields.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { Table } from '../../components/table.tsx';
import { LabelledMeter, Placeholder } from '../../components/values.tsx';
import { formatEnum, formatNumber, formatTime, selectUnit, sumBy } from '../../utils/format.ts';
import { useUrlParameters } from '../../utils/urls.ts';
import { UsageChart, type UsageChartProps } from './usage-chart.tsx';
import { DEFAULT_PERIOD, PERIODS, sumHoursByKey, useUsageSeries } from './use-usage-series.ts';

const GROUPINGS: readonly UsageGrouping[] = ['PROJECT', 'USER', 'QUEUE', 'ZONE'];
const MAX_ROW_COUNT = 200;

function UsageTotals({ series, resourceClass, groupBy }: UsageChartProps & { groupBy: string }): ReactNode {
  const totals = [...sumHoursByKey(series, resourceClass)];
  const totalHours = sumBy(totals, ([, hours]) => hours);
  const unit = selectUnit(resourceClass, totalHours / totals.length);
  return (
    <Card
      title="Totals"
      description={totals.length > MAX_ROW_COUNT && `The largest ${MAX_ROW_COUNT} of ${formatNumber(totals.length)}`}
    >
      <Table
        label="Totals"
        rows={totals.slice(0, MAX_ROW_COUNT)}
        getKey={([key]) => JSON.stringify(key)}
        emptyText="Nothing was allocated in this period."
        columns={[
          { header: formatEnum(groupBy), render: ([key]) => key ?? <Placeholder>None</Placeholder> },
          {
            header: 'Share',
            width: 45,
            render: ([, hours]) => <LabelledMeter used={hours} capacity={totalHours} />,
          },
          {
            header: `${unit.name || resourceClass}-hours`,
            align: 'end',
            render: ([, hours]) =>
              (hours / unit.size).toLocaleString('en-US', { minimumFractionDigits: 1, maximumFractionDigits: 1 }),
          },
        ]}
      />
    </Card>
  );
}

export function UsageView(): ReactNode {
  const [parameters] = useUrlParameters();
  const groupBy = GROUPINGS.find((grouping) => grouping === parameters.groupBy) ?? 'PROJECT';
  const result = useUsageSeries(PERIODS.get(parameters.period ?? '') ?? DEFAULT_PERIOD, groupBy);
  const resourceClasses = result.data?.resourceClasses ?? [];
  const resourceClass = parameters.class ?? resourceClasses[0] ?? 'VCPU';
  return (
    <Page title="Usage" description="Amount × time allocated, including released consumers">
      <div className="row">
        <ParameterSelect
          label="Period"
          parameter="period"
          options={[...PERIODS.keys()]}
          formatOption={(name) => PERIODS.get(name)?.label}
        />
        <ParameterSelect label="Group by" parameter="groupBy" options={GROUPINGS} formatOption={formatEnum} />
        <ParameterSelect label="Resource class" parameter="class" options={resourceClasses} />
      </div>
      <QueryResult result={result}>
        {(series) => (
          <>
            <Card
              title={`Mean allocated ${resourceClass}`}
              description={`${formatTime(series.startTime)} to ${formatTime(series.endTime)}`}
            >
              <UsageChart series={series} resourceClass={resourceClass} />
            </Card>
            <UsageTotals series={series} resourceClass={resourceClass} groupBy={groupBy} />
          </>
        )}
      </QueryResult>
    </Page>
  );
}
