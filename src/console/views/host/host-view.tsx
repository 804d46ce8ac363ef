import type { ReactNode } from 'react';
import { Link, Redirect } from 'wouter';
import { HostDocument } from '../../api/generated.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { Card, Page } from '../../components/page.tsx';
import { EmptyState, QueryResult } from '../../components/states.tsx';
import { BadgeList } from '../../components/values.tsx';
import { formatCount } from '../../utils/format.ts';
import { buildHostUrl, buildUrl, useUrlParameters } from '../../utils/urls.ts';
import { ConsumerTable } from '../consumer/consumer-table.tsx';
import { UsageStatistics } from '../overview/fleet-capacity.tsx';
import { CordonButton } from './cordon-button.tsx';
import { ProviderTree } from './provider-tree.tsx';

function formatTruncation(
  { totalCount, nodes }: { totalCount: number; nodes: readonly unknown[] },
  noun: string,
): string {
  return totalCount > nodes.length ? ` Only the first ${formatCount(nodes.length, noun)} are shown.` : '';
}

export function HostView(): ReactNode {
  const [{ id = '' }] = useUrlParameters();
  const result = useLiveQuery({ query: HostDocument, variables: { id } });
  if (!result.data?.host) {
    return (
      <Page title="Host">
        <QueryResult result={result}>{() => <EmptyState>No provider has this id.</EmptyState>}</QueryResult>
      </Page>
    );
  }
  const { host, providers } = result.data;
  if (host.root.id !== host.id) return <Redirect replace href={buildHostUrl(host.root)} />;
  const aggregateLabels = host.aggregates.map(({ id, name, zone }) => (zone ? `zone ${zone}` : (name ?? id)));
  return (
    <Page
      title={host.name}
      description={<BadgeList labels={[...new Set(aggregateLabels), host.id]} />}
      actions={
        <>
          <Link className="button" href={buildUrl('/history', { host: host.name })}>
            History
          </Link>
          <Link className="button" href={buildUrl('/moves', { objective: 'drain', argument: host.name })}>
            Preview a drain
          </Link>
          <CordonButton provider={host} />
        </>
      }
    >
      {host.cordonReason !== null && <p className="notice warning">Cordoned: {host.cordonReason}</p>}
      {host.treeUsage.length > 0 && <UsageStatistics usage={host.treeUsage} />}
      <Card
        title="Provider tree"
        description={`Each provider's inventories, and the consumers and request groups that hold them.${formatTruncation(providers, 'provider')}${formatTruncation(host.consumers, 'consumer')}`}
      >
        <ProviderTree providers={providers.nodes} consumers={host.consumers.nodes} />
      </Card>
      <Card title="Consumers">
        <ConsumerTable consumers={host.consumers.nodes} emptyText="No consumer has an allocation on this host." />
      </Card>
    </Page>
  );
}
