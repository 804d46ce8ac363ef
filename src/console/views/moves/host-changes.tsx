import type { ReactNode } from 'react';
import type { AmountFragment, PlannedMoveFragment } from '../../api/generated.ts';
import { ParameterSelect } from '../../components/fields.tsx';
import { Card } from '../../components/page.tsx';
import { Table } from '../../components/table.tsx';
import { HostLink, LabelledMeter } from '../../components/values.tsx';
import { compareNames, formatFraction, listClasses, sumBy } from '../../utils/format.ts';
import { useUrlParameters } from '../../utils/urls.ts';

interface HostChange {
  readonly host: PlannedMoveFragment['source'];
  readonly capacity: number;
  readonly before: number;
  after: number;
}

/** Omits allocations on sharing providers, which belong to neither host. */
function getMovedResources({ candidate, destination }: PlannedMoveFragment): AmountFragment[] {
  return candidate.allocations.flatMap(({ provider, resources }) =>
    provider.root.id === destination.id ? resources : [],
  );
}

function computeHostChanges(moves: readonly PlannedMoveFragment[], resourceClass: string): HostChange[] {
  const changes = new Map<string, HostChange>();
  function addUsage(host: HostChange['host'], amount: number): void {
    const { used = 0, capacity = 0 } = host.treeUsage.find((usage) => usage.resourceClass === resourceClass) ?? {};
    const change = changes.get(host.id) ?? { host, capacity, before: used, after: used };
    change.after = Math.max(0, change.after + amount);
    changes.set(host.id, change);
  }
  for (const move of moves) {
    const amount = sumBy(getMovedResources(move), (item) => (item.resourceClass === resourceClass ? item.amount : 0));
    addUsage(move.source, -amount);
    addUsage(move.destination, amount);
  }
  return [...changes.values()].sort((a, b) => compareNames(a.host.name, b.host.name));
}

export function HostChanges({ moves }: { moves: readonly PlannedMoveFragment[] }): ReactNode {
  const [parameters] = useUrlParameters();
  const resourceClasses = listClasses(moves.flatMap(getMovedResources));
  const resourceClass = parameters.class ?? resourceClasses[0] ?? '';
  const renderUsage = (used: number, capacity: number): ReactNode => (
    <LabelledMeter value={formatFraction(resourceClass, used, capacity)} used={used} capacity={capacity} />
  );
  return (
    <Card
      title="Before and after"
      actions={<ParameterSelect label="Resource class" parameter="class" options={resourceClasses} />}
    >
      <Table
        label="Before and after"
        rows={computeHostChanges(moves, resourceClass)}
        getKey={({ host }) => host.id}
        emptyText="No host changes."
        columns={[
          { header: 'Host', width: 26, render: ({ host }) => <HostLink host={host} /> },
          { header: 'Before', render: ({ before, capacity }) => renderUsage(before, capacity) },
          { header: 'After', render: ({ after, capacity }) => renderUsage(after, capacity) },
        ]}
      />
    </Card>
  );
}
