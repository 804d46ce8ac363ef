import { type ReactNode, use } from 'react';
import { Link } from 'wouter';
import {
  CandidatesDocument,
  ExplainDocument,
  type ExplainQuery,
  type PlacementRequestInput,
} from '../../api/generated.ts';
import { CallerContext, usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { Field } from '../../components/fields.tsx';
import { MappingList } from '../../components/mappings.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { Table } from '../../components/table.tsx';
import { HostLink, LabelledMeter } from '../../components/values.tsx';
import { formatCount } from '../../utils/format.ts';
import { buildUrl, useUrlParameters } from '../../utils/urls.ts';
import { DEFAULT_REQUEST, parseRequestText, RequestField } from './request-text.tsx';

const MAX_CANDIDATE_COUNT = 20;

const EXAMPLES = {
  'A virtual machine': DEFAULT_REQUEST,
  'Two disks on different providers': 'resources_root=DISK_GB:50\nresources_data=DISK_GB:2500\ngroup_policy=isolate',
  'A GPU and CPUs on one NUMA node':
    'resources_cpu=VCPU:8,MEMORY_MB:32768\nresources_gpu=PGPU:1\nsame_subtree=_cpu,_gpu\ngroup_policy=none',
  'Too many CPUs for a GPU host': 'resources=VCPU:64,PGPU:1',
};

function Explanation({ summary, steps, winner }: ExplainQuery['explain']): ReactNode {
  const hostCount = Math.max(...steps.map(({ hostsRemaining }) => hostsRemaining));
  return (
    <>
      <Card title="Filter steps" description="The hosts that remain after each constraint">
        <p role="status" className={`notice ${steps.at(-1)?.hostsRemaining ? 'success' : 'warning'}`}>
          {summary}
        </p>
        <ol className="stack">
          {steps.map(({ constraint, policy, hostsRemaining }) => (
            <li key={`${policy} ${constraint}`} title={constraint}>
              <LabelledMeter
                label={policy ? `${constraint} (policy ${policy})` : constraint}
                value={formatCount(hostsRemaining, 'host')}
                used={hostsRemaining}
                capacity={hostCount}
              />
            </li>
          ))}
        </ol>
      </Card>
      {winner && (
        <Card title="Best host" actions={<HostLink host={winner.host} />}>
          <Table
            label="Scores"
            rows={winner.scores.map((score, index) => ({ ...score, index }))}
            getKey={({ index }) => String(index)}
            emptyText="No weigher applies."
            columns={[
              { header: 'Weigher', render: ({ weigher }) => weigher },
              { header: 'Weight', align: 'end', render: ({ weight }) => weight },
              { header: 'Score', align: 'end', render: ({ score }) => score.toFixed(3) },
            ]}
          />
        </Card>
      )}
    </>
  );
}

function Candidates({ request }: { request: PlacementRequestInput }): ReactNode {
  const result = useLiveQuery({ query: CandidatesDocument, variables: { request, first: MAX_CANDIDATE_COUNT } });
  return (
    <Card title="Candidates" description={`One for each host, up to ${MAX_CANDIDATE_COUNT}, before hints and policies`}>
      <QueryResult result={result}>
        {({ allocationCandidates }) => (
          <Table
            label="Candidates"
            rows={allocationCandidates.candidates}
            getKey={({ host }) => host.id}
            emptyText="There is no candidate."
            columns={[
              { header: 'Host', width: 24, render: ({ host }) => <HostLink host={host} /> },
              { header: 'Mappings', render: ({ mappings }) => <MappingList mappings={mappings} /> },
            ]}
          />
        )}
      </QueryResult>
    </Card>
  );
}

export function RequestView(): ReactNode {
  const caller = use(CallerContext);
  const isAllowed = usePermissions();
  const [{ request: text = DEFAULT_REQUEST, zone, serviceClass, project }, setParameters] = useUrlParameters();
  const request = parseRequestText(text);
  const result = useLiveQuery({
    query: ExplainDocument,
    variables: {
      request,
      hints: { zone, serviceClass },
      projectId: project,
      canReadProviders: isAllowed('providers:read'),
    },
  });
  const renderInput = (label: string, name: string, value: string | undefined): ReactNode => (
    <Field label={label}>
      <input name={name} defaultValue={value} placeholder="None" spellCheck={false} />
    </Field>
  );
  return (
    <Page title="Request" description="Where a request fits, or why it does not. Nothing is claimed.">
      <div className="columns reversed">
        <Card
          title="Editor"
          description="Placement's query string, one parameter a line, or a PlacementRequestInput as JSON"
        >
          <form
            key={JSON.stringify([text, zone, serviceClass, project])}
            className="stack"
            action={(form) => setParameters(Object.fromEntries(form) as Record<string, string>)}
          >
            <RequestField defaultValue={text} rows={8} />
            <div className="row">
              {renderInput('Zone', 'zone', zone)}
              {renderInput('Service class', 'serviceClass', serviceClass)}
              {caller.projectId === null && renderInput('Project', 'project', project)}
            </div>
            <button type="submit" className="primary">
              Explain
            </button>
          </form>
          <h3>Examples</h3>
          {Object.entries(EXAMPLES).map(([label, example]) => (
            <Link key={label} href={buildUrl('/request', { request: example })}>
              {label}
            </Link>
          ))}
        </Card>
        <div className="stack">
          <QueryResult result={result}>
            {({ explain }) => (
              <>
                <Explanation {...explain} />
                {isAllowed('candidates:read') && <Candidates request={request} />}
              </>
            )}
          </QueryResult>
        </div>
      </div>
    </Page>
  );
}
