import type { ReactNode } from 'react';
import type { MappingFragment } from '../api/generated.ts';
import { formatResources } from '../utils/format.ts';
import { Badge } from './values.tsx';

/** Shows which provider serves each request group. */
export function MappingList({ mappings }: { mappings: readonly MappingFragment[] }): ReactNode {
  return (
    <ul className="mappings">
      {mappings.flatMap(({ group, allocations }) =>
        allocations.map(({ provider, resources }) => (
          <li key={`${group} ${provider.id}`}>
            <Badge tone="info">{group || 'unnamed group'}</Badge>
            <span>{provider.name}</span>
            <span className="muted">{formatResources(resources)}</span>
          </li>
        )),
      )}
    </ul>
  );
}
