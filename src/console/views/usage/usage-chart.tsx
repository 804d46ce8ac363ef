import { BarElement, CategoryScale, Chart, type ChartData, Legend, LinearScale, Tooltip } from 'chart.js';
import type { ReactNode } from 'react';
import { Bar } from 'react-chartjs-2';
import { EmptyState } from '../../components/states.tsx';
import { formatNumber, selectUnit } from '../../utils/format.ts';
import { useTheme } from '../../utils/theme.ts';
import { HOUR_MS, sumHoursByKey, type UsageSeries } from './use-usage-series.ts';

Chart.register(BarElement, CategoryScale, LinearScale, Legend, Tooltip);
Chart.defaults.font.family = '"Inter Variable", system-ui, sans-serif';
Chart.defaults.font.size = 11;

/** Keys beyond the palette are summed into one series. */
const PALETTE = ['#3f82e0', '#35b0a2', '#e8a83a', '#9a7be0', '#e0708a', '#7fb84e'];
const OTHERS_COLOR = '#8b96a6';

function buildChartData(series: UsageSeries, resourceClass: string): ChartData<'bar', number[]> & { unitName: string } {
  const { startTime, endTime, bucketMs } = series;
  const bucketStarts = Array.from(
    { length: Math.ceil((endTime - startTime) / bucketMs) },
    (_, index) => startTime + index * bucketMs,
  );
  const keys = [...sumHoursByKey(series, resourceClass).keys()];
  const datasets = keys.slice(0, PALETTE.length + 1).map((key, index) => ({
    label: index < PALETTE.length ? (key ?? 'None') : 'Others',
    backgroundColor: PALETTE[index] ?? OTHERS_COLOR,
    data: bucketStarts.map(() => 0),
  }));
  const datasetsByKey = new Map(keys.map((key, index) => [key, datasets[Math.min(index, PALETTE.length)]]));
  for (const row of series.rows) {
    const data = row.resourceClass === resourceClass && datasetsByKey.get(row.key)?.data;
    if (!data) continue;
    const bucketStart = Date.parse(row.startTime);
    const index = Math.floor((bucketStart - startTime) / bucketMs);
    data[index] = (data[index] ?? 0) + (row.resourceHours * HOUR_MS) / Math.min(bucketMs, endTime - bucketStart);
  }
  const unit = selectUnit(resourceClass, Math.max(...datasets.flatMap(({ data }) => data)));
  const labelFormat = new Intl.DateTimeFormat('en-US', {
    ...(bucketMs > HOUR_MS && { month: 'short', day: 'numeric' }),
    ...(bucketMs < 24 * HOUR_MS && { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' }),
  });
  return {
    unitName: unit.name,
    labels: bucketStarts.map((time) => labelFormat.format(time)),
    datasets: datasets.map((dataset) => ({ ...dataset, data: dataset.data.map((amount) => amount / unit.size) })),
  };
}

export type UsageChartProps = { series: UsageSeries; resourceClass: string };

/** Stacked bars of the mean allocated amount in each bucket. */
export function UsageChart({ series, resourceClass }: UsageChartProps): ReactNode {
  const theme = useTheme();
  const { unitName, ...data } = buildChartData(series, resourceClass);
  if (data.datasets.length === 0) return <EmptyState>Nothing was allocated in this period.</EmptyState>;
  // A canvas cannot refer to CSS custom properties.
  const style = getComputedStyle(document.documentElement);
  const color = style.getPropertyValue('--text-muted');
  const formatValue = (value: unknown): string => `${formatNumber(Number(value))} ${unitName}`.trim();
  return (
    <div className="chart">
      <Bar
        key={theme}
        aria-label={`Mean allocated ${resourceClass} over time`}
        data={data}
        options={{
          animation: false,
          maintainAspectRatio: false,
          datasets: { bar: { categoryPercentage: 1, barPercentage: 0.84 } },
          interaction: { mode: 'index', intersect: false },
          scales: {
            x: {
              stacked: true,
              grid: { display: false },
              ticks: { color, maxRotation: 0, maxTicksLimit: 8, autoSkipPadding: 16 },
            },
            y: {
              stacked: true,
              border: { display: false },
              grid: { color: style.getPropertyValue('--border') },
              ticks: { color, maxTicksLimit: 6, callback: formatValue },
            },
          },
          plugins: {
            legend: { position: 'bottom', labels: { color, boxWidth: 8, boxHeight: 8 } },
            tooltip: { callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${formatValue(raw)}` } },
          },
        }}
      />
    </div>
  );
}
