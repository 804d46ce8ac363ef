import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { ConsumerDocument } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { MappingList } from '../../components/mappings.tsx';
import { Card, Page, PropertyList } from '../../components/page.tsx';
import { EmptyState, QueryResult } from '../../components/states.tsx';
import { BadgeList, HostLink, RelativeTime } from '../../components/values.tsx';
import { formatJson } from '../../utils/format.ts';
import { buildUrl, useUrlParameters } from '../../utils/urls.ts';
import { ConsumerState, ReleaseButton } from './consumer-table.tsx';

export function ConsumerView(): ReactNode {
  const isAllowed = usePermissions();
  const [{ id = '' }] = useUrlParameters();
  const result = useLiveQuery({ query: ConsumerDocument, variables: { id } });
  const renderTime = (time: string | null | undefined): ReactNode => time && <RelativeTime time={time} />;
  return (
    <Page
      title={id || 'Consumer'}
      description={id && 'Consumer'}
      actions={
        <>
          {isAllowed('history:read') && (
            <Link className="button" href={buildUrl('/history', { key: id })}>
              History
            </Link>
          )}
          {result.data?.consumer && isAllowed('consumers:release') && <ReleaseButton consumer={result.data.consumer} />}
        </>
      }
    >
      <QueryResult result={result}>
        {({ consumer }) =>
          consumer === null ? (
            <EmptyState>No consumer has this id. It may have been released.</EmptyState>
          ) : (
            <div className="columns reversed">
              <Card title="Properties">
                <PropertyList
                  properties={{
                    State: <ConsumerState {...consumer} />,
                    Host: <HostLink host={consumer.host} />,
                    Project: consumer.projectId,
                    User: consumer.userId,
                    Type: consumer.type,
                    Queue: consumer.queue,
                    'Server group': consumer.serverGroup,
                    Labels: consumer.labels.length > 0 && (
                      <BadgeList labels={consumer.labels.map(({ key, value }) => `${key}=${value}`)} />
                    ),
                    Movable: consumer.movable ? 'Yes' : 'No',
                    Preemptible: consumer.preemptible ? 'Yes' : 'No',
                    Created: renderTime(consumer.createdAt),
                    'Hold expires': renderTime(consumer.expiresAt),
                    'Run deadline': renderTime(consumer.runDeadline),
                    'Eviction deadline': renderTime(consumer.eviction?.deadline),
                    'Pre-empted by': consumer.eviction?.preemptorId,
                  }}
                />
              </Card>
              <div className="stack">
                <Card title="Mappings" description="The provider of each request group">
                  <MappingList mappings={consumer.mappings} />
                </Card>
                {consumer.request !== null && (
                  <Card
                    title="Stored request and hints"
                    actions={
                      <Link href={buildUrl('/request', { request: formatJson(consumer.request) })}>
                        Open in the request editor
                      </Link>
                    }
                  >
                    <pre>{formatJson({ request: consumer.request, hints: consumer.hints })}</pre>
                  </Card>
                )}
              </div>
            </div>
          )
        }
      </QueryResult>
    </Page>
  );
}
