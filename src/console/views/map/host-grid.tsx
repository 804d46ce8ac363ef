import { type KeyboardEvent, type MouseEvent, type ReactNode, useMemo, useState } from 'react';
import { useLocation } from 'wouter';
import type { MapHostFragment } from '../../api/generated.ts';
import { formatCount } from '../../utils/format.ts';
import { buildHostUrl } from '../../utils/urls.ts';
import { formatHostUsage, getLevel } from './host-levels.ts';

/** A cell's side, as a fraction of the distance between two cells. */
const CELL_SIZE = 0.82;

interface HostGridProps {
  readonly label: string;
  readonly hosts: readonly MapHostFragment[];
  readonly resourceClass: string;
  readonly columnCount: number;
}

function formatCellPath(index: number, columnCount: number): string {
  return `M${index % columnCount} ${Math.floor(index / columnCount)}h${CELL_SIZE}v${CELL_SIZE}h-${CELL_SIZE}z`;
}

/** One cell per host, drawn as one SVG path per colour, so that the DOM does not grow with the number of hosts. */
export function HostGrid({ label, hosts, resourceClass, columnCount }: HostGridProps): ReactNode {
  const [, navigate] = useLocation();
  const [activeIndex, setActiveIndex] = useState(-1);
  const activeHost = hosts[activeIndex];
  const rowCount = Math.ceil(hosts.length / columnCount);
  const paths = useMemo(
    () =>
      Array.from(
        Map.groupBy(hosts.entries(), ([, host]) => getLevel(host)),
        ([level, cells]) => (
          <path key={level} className={level} d={cells.map(([index]) => formatCellPath(index, columnCount)).join('')} />
        ),
      ),
    [hosts, columnCount],
  );

  function getPointerIndex({ currentTarget, clientX, clientY }: MouseEvent): number {
    const { left, top, width } = currentTarget.getBoundingClientRect();
    const toCell = (offset: number): number => Math.max(0, Math.floor((offset * columnCount) / width));
    return toCell(clientY - top) * columnCount + Math.min(columnCount - 1, toCell(clientX - left));
  }

  function openHost(host: MapHostFragment | undefined): void {
    if (host) navigate(buildHostUrl(host));
  }

  function handleKeyDown(event: KeyboardEvent): void {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[event.key];
    if (event.key === 'Enter') openHost(activeHost);
    if (step === undefined) return;
    event.preventDefault();
    if (hosts[activeIndex + step]) setActiveIndex(activeIndex + step);
  }

  return (
    <div
      className="host-grid"
      role="application"
      aria-label={`${label}. The arrow keys select a host, and Enter opens it.`}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it handles the arrow keys and Enter.
      tabIndex={0}
      onPointerMove={(event) => setActiveIndex(getPointerIndex(event))}
      onPointerLeave={() => setActiveIndex(-1)}
      onClick={(event) => openHost(hosts[getPointerIndex(event)])}
      onFocus={() => setActiveIndex(Math.max(0, activeIndex))}
      onBlur={() => setActiveIndex(-1)}
      onKeyDown={handleKeyDown}
    >
      <svg viewBox={`0 0 ${columnCount} ${rowCount}`} aria-hidden="true">
        {paths}
        {activeHost && <path className="active" d={formatCellPath(activeIndex, columnCount)} />}
      </svg>
      <div aria-live="polite">
        {activeHost && (
          <p
            className="tooltip"
            style={{
              top: `${(100 * Math.floor(activeIndex / columnCount)) / rowCount}%`,
              left: `${(100 * (activeIndex % columnCount)) / columnCount}%`,
              // Keeps the tooltip within the grid's width.
              translate: `${(-100 * (activeIndex % columnCount)) / columnCount}% calc(-100% - 6px)`,
            }}
          >
            <strong>{activeHost.name}</strong> {!activeHost.enabled && '(cordoned)'}
            <br />
            {formatHostUsage(activeHost, resourceClass)}
            <br />
            {formatCount(activeHost.consumerCount, 'consumer')}
          </p>
        )}
      </div>
    </div>
  );
}
