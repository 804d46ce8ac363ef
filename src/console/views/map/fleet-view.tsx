import './fleet.css';
import { type ReactNode, useMemo } from 'react';
import { FleetMapDocument, FleetOptionsDocument, type MapHostFragment } from '../../api/generated.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { ParameterInput, ParameterSelect } from '../../components/fields.tsx';
import { Page } from '../../components/page.tsx';
import { EmptyState, QueryResult } from '../../components/states.tsx';
import { compareNames, formatCount, listClasses } from '../../utils/format.ts';
import { buildUrl, useUrlParameters } from '../../utils/urls.ts';
import { FleetMap } from './fleet-map.tsx';
import { LEVEL_LABELS } from './host-levels.ts';

const STATE_FILTERS = new Map<string, { label: string; matches: (host: MapHostFragment) => boolean }>([
  ['', { label: 'Any', matches: () => true }],
  ['inventory', { label: 'Has the class', matches: ({ capacity }) => capacity > 0 }],
  ['free', { label: 'Has free capacity', matches: ({ enabled, used, capacity }) => enabled && used < capacity }],
  ['full', { label: 'Full', matches: ({ used, capacity }) => used > 0 && used >= capacity }],
  ['empty', { label: 'No consumers', matches: ({ consumerCount }) => consumerCount === 0 }],
  ['cordoned', { label: 'Cordoned', matches: ({ enabled }) => !enabled }],
]);

function FilteredMap({ defaultClass }: { defaultClass: string }): ReactNode {
  const [parameters, setParameters] = useUrlParameters();
  const { groupBy = 'zone', group, zone, trait, search = '', state = '' } = parameters;
  const resourceClass = parameters.class ?? defaultClass;
  const filter = zone || trait ? { zone, traits: trait ? { required: [trait.trim().toUpperCase()] } : null } : null;
  const result = useLiveQuery({ query: FleetMapDocument, variables: { domain: groupBy, resourceClass, filter } });

  const domains = useMemo(() => {
    const sortByName = <Item extends { name: string | null }>(items: readonly Item[]): Item[] =>
      items.toSorted((a, b) => compareNames(a.name ?? '', b.name ?? ''));
    return sortByName(result.data?.failureDomains ?? []).map(({ name, hosts }) => ({ name, hosts: sortByName(hosts) }));
  }, [result.data]);
  const matchesState = STATE_FILTERS.get(state)?.matches ?? (() => true);
  const searchText = search.trim().toLowerCase();
  // `group` is KIND:NAME, so that it no longer applies after the grouping changes.
  const selectedName = group?.startsWith(`${groupBy}:`) ? group.slice(groupBy.length + 1) : null;
  const groups = domains
    .filter(({ name }) => selectedName === null || name === selectedName)
    .map(({ name, hosts }) => ({
      key: name ?? '',
      label: name === null ? `No ${groupBy}` : `${name.startsWith(groupBy) ? '' : `${groupBy} `}${name}`,
      url:
        name === null || selectedName !== null
          ? null
          : buildUrl('/fleet', { ...parameters, group: `${groupBy}:${name}` }),
      hosts: hosts.filter((host) => matchesState(host) && host.name.toLowerCase().includes(searchText)),
    }))
    .filter(({ hosts }) => hosts.length > 0);
  const hostCount = new Set(groups.flatMap(({ hosts }) => hosts.map(({ id }) => id))).size;

  return (
    <QueryResult result={result}>
      {() => (
        <>
          <div className="map-summary">
            <strong role="status">{formatCount(hostCount, 'host')}</strong>
            {selectedName !== null && (
              <button type="button" className="small" onClick={() => setParameters({ group: null })}>
                Show every {groupBy}
              </button>
            )}
            <ul className="legend" aria-label="Legend">
              {Object.entries(LEVEL_LABELS).map(([level, label]) => (
                <li key={level} className={level}>
                  {label}
                </li>
              ))}
            </ul>
          </div>
          {hostCount === 0 ? (
            <EmptyState>No host matches.</EmptyState>
          ) : (
            <FleetMap groups={groups} resourceClass={result.operation?.variables.resourceClass ?? resourceClass} />
          )}
        </>
      )}
    </QueryResult>
  );
}

export function FleetView(): ReactNode {
  return (
    <Page title="Fleet" description="Every host, coloured by the utilisation of one resource class">
      <QueryResult result={useLiveQuery({ query: FleetOptionsDocument })}>
        {({ failureDomainKinds, fleetUsage, zones }) => {
          const resourceClasses = listClasses(fleetUsage);
          return (
            <>
              <search className="row">
                <ParameterInput label="Search" parameter="search" placeholder="Host name" />
                <ParameterSelect label="Group by" parameter="groupBy" options={failureDomainKinds} />
                <ParameterSelect label="Colour by" parameter="class" options={resourceClasses} />
                <ParameterSelect
                  label="Zone"
                  parameter="zone"
                  options={['', ...zones.flatMap(({ name }) => name ?? [])]}
                />
                <ParameterSelect
                  label="State"
                  parameter="state"
                  options={[...STATE_FILTERS.keys()]}
                  formatOption={(name) => STATE_FILTERS.get(name)?.label}
                />
                <ParameterInput label="Trait" parameter="trait" />
              </search>
              <FilteredMap defaultClass={resourceClasses[0] ?? 'VCPU'} />
            </>
          );
        }}
      </QueryResult>
    </Page>
  );
}
