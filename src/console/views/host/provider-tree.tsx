import './provider-tree.css';
import type { ReactNode } from 'react';
import type { MappingFragment, TreeProviderFragment } from '../../api/generated.ts';
import { Badge, BadgeList, ConsumerLink, LabelledMeter } from '../../components/values.tsx';
import { formatFraction, formatResources, sortByClass } from '../../utils/format.ts';
import { CordonButton } from './cordon-button.tsx';

interface ProviderTreeProps {
  readonly providers: readonly TreeProviderFragment[];
  readonly consumers: readonly { readonly id: string; readonly mappings: readonly MappingFragment[] }[];
}

interface GroupAllocation {
  readonly consumerId: string;
  readonly group: string;
  readonly resources: MappingFragment['allocations'][number]['resources'];
}

type AllocationListProps = { allocations: readonly GroupAllocation[] };

/** A longer list of allocations is collapsed. */
const MAX_EXPANDED_ALLOCATIONS = 4;

function AllocationList({ allocations }: AllocationListProps): ReactNode {
  const list = (
    <ul>
      {allocations.map(({ consumerId, group, resources }) => (
        <li key={JSON.stringify([consumerId, group])}>
          <ConsumerLink id={consumerId} /> {group !== '' && <Badge tone="info">{group}</Badge>}{' '}
          <span className="muted">{formatResources(resources)}</span>
        </li>
      ))}
    </ul>
  );
  if (allocations.length <= MAX_EXPANDED_ALLOCATIONS) return list;
  return (
    <details>
      <summary>{allocations.length} allocations</summary>
      {list}
    </details>
  );
}

function ProviderRow({ provider, allocations }: { provider: TreeProviderFragment } & AllocationListProps): ReactNode {
  const { name, parent, cordonReason, traits, capabilities, inventories } = provider;
  return (
    <fieldset className="provider" aria-label={name}>
      <div>
        <h3>{name}</h3>
        {cordonReason !== null && <Badge tone="warning">Cordoned: {cordonReason}</Badge>}{' '}
        <BadgeList labels={[...traits, ...capabilities.map(({ key, value }) => `${key} = ${value}`)]} />
      </div>
      <div className="inventories">
        {sortByClass(inventories).map(({ resourceClass, used, capacity }) => (
          <LabelledMeter
            key={resourceClass}
            label={resourceClass}
            value={formatFraction(resourceClass, used, capacity)}
            used={used}
            capacity={capacity}
          />
        ))}
      </div>
      <div className="allocations">
        <AllocationList allocations={allocations} />
      </div>
      <div>{parent && <CordonButton provider={provider} className="small" />}</div>
    </fieldset>
  );
}

export function ProviderTree({ providers, consumers }: ProviderTreeProps): ReactNode {
  const childrenByParent = Map.groupBy(providers, ({ parent }) => parent?.id);
  const allocationsByProvider = Map.groupBy(
    consumers.flatMap(({ id, mappings }) =>
      mappings.flatMap(({ group, allocations }) =>
        allocations.map((allocation) => ({ consumerId: id, group, ...allocation })),
      ),
    ),
    ({ provider }) => provider.id,
  );

  function renderChildren(parentId: string | undefined): ReactNode {
    const children = childrenByParent.get(parentId);
    return (
      children && (
        <ul className="provider-tree">
          {children.map((provider) => (
            <li key={provider.id}>
              <ProviderRow provider={provider} allocations={allocationsByProvider.get(provider.id) ?? []} />
              {renderChildren(provider.id)}
            </li>
          ))}
        </ul>
      )
    );
  }
  return renderChildren(undefined);
}
