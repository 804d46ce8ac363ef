import { type ReactNode, use } from 'react';
import { type ConsumerFilterInput, ConsumersDocument } from '../../api/generated.ts';
import { CallerContext } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { ParameterInput, ParameterSelect } from '../../components/fields.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { PAGE_SIZE, Pagination } from '../../components/table.tsx';
import { formatCount, formatEnum } from '../../utils/format.ts';
import { useUrlParameters } from '../../utils/urls.ts';
import { ConsumerTable } from './consumer-table.tsx';

export function ConsumersView(): ReactNode {
  const caller = use(CallerContext);
  const [{ id, project, queue, label, state, after }] = useUrlParameters();
  const [, key, value] = label?.match(/^([^=]+)=?(.*)$/) ?? [];
  const filter: ConsumerFilterInput = {
    ids: id ? [id] : null,
    projectId: project,
    queue,
    labels: key ? [{ key, value: value ?? '' }] : null,
    moving: state === 'moving' || null,
    evicting: state === 'evicting' || null,
  };
  const result = useLiveQuery({ query: ConsumersDocument, variables: { filter, first: PAGE_SIZE, after } });
  return (
    <Page title="Consumers" description="Everything that holds an allocation">
      <search className="row">
        <ParameterInput label="Id" parameter="id" placeholder="Exact id" />
        {caller.projectId === null && <ParameterInput label="Project" parameter="project" />}
        <ParameterInput label="Queue" parameter="queue" />
        <ParameterInput label="Label" parameter="label" placeholder="key=value" />
        <ParameterSelect
          label="State"
          parameter="state"
          options={['', 'moving', 'evicting']}
          formatOption={formatEnum}
        />
      </search>
      <QueryResult result={result}>
        {({ consumers }) => (
          <Card title={formatCount(consumers.totalCount, 'consumer')}>
            <ConsumerTable consumers={consumers.nodes} emptyText="No consumer matches." />
            <Pagination pageInfo={consumers.pageInfo} />
          </Card>
        )}
      </QueryResult>
    </Page>
  );
}
