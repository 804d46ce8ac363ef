import { type ReactNode, useCallback, useState } from 'react';
import { Link } from 'wouter';
import type { MapHostFragment } from '../../api/generated.ts';
import { computeRatio, formatCount, formatPercent, sumBy } from '../../utils/format.ts';
import { buildHostUrl } from '../../utils/urls.ts';
import { HostGrid } from './host-grid.tsx';
import { formatHostUsage, getLevel } from './host-levels.ts';

export interface HostGroup {
  readonly key: string;
  readonly label: string;
  /** The URL of the map with only this group. */
  readonly url: string | null;
  readonly hosts: readonly MapHostFragment[];
}

/** Up to this many hosts in all, each is a tile with its name. */
const MAX_TILE_COUNT = 200;
/** Groups up to this size are laid out side by side. A larger one takes the full width. */
const MAX_SMALL_GROUP_SIZE = 100;
const SMALL_GROUP_COLUMN_COUNT = 10;

function HostTile({ host, resourceClass }: { host: MapHostFragment; resourceClass: string }): ReactNode {
  return (
    <Link className={`host-tile ${getLevel(host)}`} href={buildHostUrl(host)}>
      <strong title={host.name}>{host.name}</strong>
      <span className="bar">
        <span style={{ width: `${100 * Math.min(1, computeRatio(host.used, host.capacity))}%` }} />
      </span>
      <span>{formatHostUsage(host, resourceClass)}</span>
      <span>{host.enabled ? formatCount(host.consumerCount, 'consumer') : 'Cordoned'}</span>
    </Link>
  );
}

function GroupHeading({ group, showsHostCount }: { group: HostGroup; showsHostCount: boolean }): ReactNode {
  const { label, url, hosts } = group;
  const used = sumBy(hosts, (host) => host.used);
  const capacity = sumBy(hosts, (host) => host.capacity);
  const facts = [showsHostCount && formatCount(hosts.length, 'host'), capacity > 0 && formatPercent(used / capacity)];
  return (
    <header>
      <h2 title={label}>{url ? <Link href={url}>{label}</Link> : label}</h2>
      <span className="muted">{facts.filter(Boolean).join(' · ')}</span>
    </header>
  );
}

export function FleetMap({ groups, resourceClass }: { groups: HostGroup[]; resourceClass: string }): ReactNode {
  const [width, setWidth] = useState(0);
  const observeWidth = useCallback((element: HTMLDivElement) => {
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const hostCount = sumBy(groups, ({ hosts }) => hosts.length);
  const showsTiles = hostCount <= MAX_TILE_COUNT;
  const wideColumnCount = Math.floor(width / (hostCount > 4000 ? 10 : 16));
  return (
    <div className="fleet-map" ref={observeWidth}>
      {groups.map((group) => {
        const isSmall = !showsTiles && group.hosts.length <= MAX_SMALL_GROUP_SIZE;
        const columnCount = isSmall ? SMALL_GROUP_COLUMN_COUNT : wideColumnCount;
        return (
          <div key={group.key} className={`card stack ${isSmall ? 'small-group' : ''}`}>
            <GroupHeading group={group} showsHostCount={!isSmall} />
            {showsTiles ? (
              <div className="host-tiles">
                {group.hosts.map((host) => (
                  <HostTile key={host.id} host={host} resourceClass={resourceClass} />
                ))}
              </div>
            ) : (
              columnCount > 0 && (
                <HostGrid
                  label={group.label}
                  hosts={group.hosts}
                  resourceClass={resourceClass}
                  columnCount={columnCount}
                />
              )
            )}
          </div>
        );
      })}
    </div>
  );
}
