import './timeline.css';
import type { ReactNode } from 'react';
import type { EvictionsQuery, WaitingItemFragment } from '../../api/generated.ts';
import { EmptyState } from '../../components/states.tsx';
import { Badge, type Tone } from '../../components/values.tsx';
import { formatDuration, formatTime } from '../../utils/format.ts';
import { useNow } from '../../utils/use-now.ts';

interface Interval {
  readonly label: string;
  readonly kind: keyof typeof TONES;
  readonly startTime: number;
  /** Null if the run time has no upper bound. */
  readonly endTime: number | null;
}

const TONES = { Eviction: 'danger', Reservation: 'success', Estimate: 'info' } satisfies Record<string, Tone>;
const TICK_COUNT = 4;
const TICK_MINUTES = [1, 5, 15, 30, 60, 120, 180, 360, 720];
const DAY_MS = 86_400_000;

/** The items of a gang share one interval. */
function getItemIntervals(items: readonly WaitingItemFragment[]): Interval[] {
  const intervals = new Map<string, Interval>();
  for (const { consumerId, queue, gang, startAt, estimatedStartAt, maxRunSeconds } of items) {
    const startTime = Date.parse(startAt ?? estimatedStartAt ?? '');
    if (Number.isNaN(startTime)) continue;
    const label = gang === null ? consumerId : `${gang} (gang in ${queue})`;
    const endTime = maxRunSeconds === null ? null : startTime + maxRunSeconds * 1000;
    intervals.set(label, { label, kind: startAt ? 'Reservation' : 'Estimate', startTime, endTime });
  }
  return [...intervals.values()].sort((a, b) => a.startTime - b.startTime);
}

interface TimelineProps {
  readonly items: readonly WaitingItemFragment[];
  readonly victims: EvictionsQuery['consumers']['nodes'];
}

export function Timeline({ items, victims }: TimelineProps): ReactNode {
  const now = useNow(10_000);
  const evictions = victims.flatMap(({ id, eviction }): Interval | [] => {
    if (!eviction) return [];
    const label = `${id}, for ${eviction.preemptorId}`;
    return { label, kind: 'Eviction', startTime: now, endTime: Date.parse(eviction.deadline) };
  });
  const intervals = [...evictions, ...getItemIntervals(items)];
  if (intervals.length === 0) return <EmptyState>There is no reservation, eviction or estimated start.</EmptyState>;

  const minTickMs = (Math.max(...intervals.map(({ startTime, endTime }) => endTime ?? startTime)) - now) / TICK_COUNT;
  const tickMs =
    TICK_MINUTES.map((minutes) => minutes * 60_000).find((ms) => ms > minTickMs) ??
    Math.ceil(minTickMs / DAY_MS) * DAY_MS;
  const toPercentage = (time: number): number => (100 * Math.max(0, time - now)) / (tickMs * TICK_COUNT);
  return (
    <ul className="timeline">
      <li aria-hidden="true">
        <span />
        <span className="axis">
          {Array.from({ length: TICK_COUNT }, (_, index) => index * tickMs).map((offsetMs) => (
            <span key={offsetMs}>{offsetMs === 0 ? 'Now' : `+${formatDuration(offsetMs)}`}</span>
          ))}
        </span>
      </li>
      {intervals.map(({ label, kind, startTime, endTime }) => {
        const start = kind === 'Eviction' ? '' : `from ${formatTime(startTime)}`;
        const period = endTime ? `${start} until ${formatTime(endTime)}`.trim() : start;
        return (
          <li key={`${kind} ${label}`}>
            <span>
              <Badge tone={TONES[kind]}>{kind}</Badge> {label}
            </span>
            <span className="lane">
              <span
                role="img"
                aria-label={period}
                title={period}
                className={`${TONES[kind]} ${endTime === null ? 'unbounded' : ''}`}
                style={{
                  left: `${toPercentage(startTime)}%`,
                  right: `${endTime === null ? 0 : 100 - toPercentage(endTime)}%`,
                }}
              />
            </span>
          </li>
        );
      })}
    </ul>
  );
}
