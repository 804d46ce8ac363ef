import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { ProviderNameFragment } from '../api/generated.ts';
import { usePermissions } from '../api/session.ts';
import { computeRatio, formatDuration, formatPercent, formatTime } from '../utils/format.ts';
import { buildHostUrl, buildUrl } from '../utils/urls.ts';
import { useNow } from '../utils/use-now.ts';

export type Tone = 'info' | 'success' | 'warning' | 'danger';

export function Badge({ tone, children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone ?? ''}`}>{children}</span>;
}

export function BadgeList({ labels }: { labels: readonly string[] }): ReactNode {
  return (
    <span className="badges">
      {labels.map((label) => (
        <Badge key={label}>{label}</Badge>
      ))}
    </span>
  );
}

export function Placeholder({ children = '–' }: { children?: string }): ReactNode {
  return <span className="muted">{children}</span>;
}

/** Plain text for a caller that cannot read providers. */
export function HostLink({ host }: { host: ProviderNameFragment | null | undefined }): ReactNode {
  const isAllowed = usePermissions();
  if (!host) return <Placeholder />;
  return isAllowed('providers:read') ? <Link href={buildHostUrl(host)}>{host.name}</Link> : host.name;
}

export function ConsumerLink({ id }: { id: string }): ReactNode {
  return <Link href={buildUrl('/consumers/detail', { id })}>{id}</Link>;
}

export function RelativeTime({ time }: { time: string }): ReactNode {
  const offsetMs = Date.parse(time) - useNow() - 1000;
  return (
    <time dateTime={time} title={formatTime(time)}>
      {offsetMs > 0 ? `in ${formatDuration(offsetMs)}` : `${formatDuration(-offsetMs)} ago`}
    </time>
  );
}

interface MeterProps {
  readonly used: number;
  readonly capacity: number;
  /** Drawn hatched, at the end of the bar. */
  readonly cordoned?: number;
  /** The amount at which to draw a marker. */
  readonly target?: number;
}

/** Hidden from assistive technology, so the same values must be beside it as text. */
export function Meter({ used, capacity, cordoned = 0, target }: MeterProps): ReactNode {
  const toPercentage = (amount: number): string => `${100 * Math.min(1, computeRatio(amount, capacity))}%`;
  return (
    <span className="meter" aria-hidden="true">
      <span className={used > capacity ? 'used exceeded' : 'used'} style={{ width: toPercentage(used) }} />
      {cordoned > 0 && <span className="cordoned" style={{ width: toPercentage(cordoned) }} />}
      {target !== undefined && <span className="target" style={{ left: toPercentage(target) }} />}
    </span>
  );
}

/** Without `label`, it is labelled with the percentage used. */
export function LabelledMeter({ label, value, ...meter }: MeterProps & { label?: string; value?: string }): ReactNode {
  return (
    <span className="labelled-meter">
      <span>{label ?? formatPercent(computeRatio(meter.used, meter.capacity))}</span>
      <span className="muted">{value}</span>
      <Meter {...meter} />
    </span>
  );
}

/** Shortens the actor token:NAME:ID to NAME. */
export function Actor({ name }: { name: string }): ReactNode {
  return <span title={name}>{name.match(/^token:(.*):[^:]+$/)?.[1] ?? name}</span>;
}
