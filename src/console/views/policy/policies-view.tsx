import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../../api/client.ts';
import {
  PoliciesDocument,
  type PolicyVersionFragment,
  PolicyVersionsDocument,
  RollBackPolicyDocument,
} from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { OperationButton } from '../../components/operations.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { type Column, PAGE_SIZE, Pagination, Table } from '../../components/table.tsx';
import { Actor, Badge, Placeholder, RelativeTime } from '../../components/values.tsx';
import { buildUrl, useUrlParameters } from '../../utils/urls.ts';

function formatScope({ scope: { aggregateId, projectId, serviceClass } }: PolicyVersionFragment): string {
  const conditions = [
    aggregateId && `aggregate ${aggregateId}`,
    projectId && `project ${projectId}`,
    serviceClass && `service class ${serviceClass}`,
  ];
  return conditions.filter(Boolean).join(', ') || 'Whole fleet';
}

function RuleList({ rules }: { rules: readonly { name: string; weight?: number; options: unknown }[] }): ReactNode {
  if (rules.length === 0) return <Placeholder />;
  return rules.map(({ name, weight, options }, index) => (
    <div key={index}>
      {name} {weight !== undefined && <span className="muted">× {weight}</span>}
      {Object.entries(options ?? {}).map(([key, value]) => (
        <small key={key}>{`${key}: ${JSON.stringify(value)}`}</small>
      ))}
    </div>
  ));
}

const DEFINITION_COLUMNS: readonly Column<PolicyVersionFragment>[] = [
  {
    header: 'Scope',
    render: (policy) => (
      <>
        {formatScope(policy)}
        <small>priority {policy.priority}</small>
        {policy.strategy && <small>strategy {policy.strategy}</small>}
        {policy.allowedProjects && <small>allowed projects: {policy.allowedProjects.join(', ') || 'none'}</small>}
      </>
    ),
  },
  { header: 'Filters', render: ({ filters }) => <RuleList rules={filters} /> },
  { header: 'Weighers', render: ({ weighers }) => <RuleList rules={weighers} /> },
  {
    header: 'Saved',
    width: 15,
    render: ({ updatedAt, updatedBy }) => (
      <>
        <RelativeTime time={updatedAt} />
        <small>
          by <Actor name={updatedBy} />
        </small>
      </>
    ),
  },
];

function RollBackButton({ name, version }: { name: string; version: number }): ReactNode {
  return (
    <OperationButton
      title={`Roll ${name} back to version ${version}?`}
      description="That definition is saved as a new version, and applies from the next request."
      confirmLabel="Roll back"
      execute={() => client.mutation(RollBackPolicyDocument, { name, version })}
    />
  );
}

function PolicyVersions({ name }: { name: string }): ReactNode {
  const isAllowed = usePermissions();
  return (
    <Card title={`Versions of ${name}`} actions={<Link href="/policies">All policies</Link>}>
      <QueryResult result={useLiveQuery({ query: PolicyVersionsDocument, variables: { name } })}>
        {({ policy, policyHistory }) => (
          <Table
            label="Versions"
            rows={policyHistory}
            getKey={({ version }) => String(version)}
            emptyText="No policy has had this name."
            columns={[
              {
                header: 'Version',
                width: 12,
                render: ({ version }) => (
                  <>
                    <strong>{version}</strong> {version === policy?.version && <Badge tone="success">Current</Badge>}
                  </>
                ),
              },
              ...DEFINITION_COLUMNS,
              isAllowed('policies:write') && {
                header: 'Actions',
                width: 11,
                align: 'end',
                render: ({ version }) =>
                  version !== policy?.version && <RollBackButton name={name} version={version} />,
              },
            ]}
          />
        )}
      </QueryResult>
    </Card>
  );
}

function PolicyList({ after }: { after: string | undefined }): ReactNode {
  return (
    <Card title="Current versions">
      <QueryResult result={useLiveQuery({ query: PoliciesDocument, variables: { first: PAGE_SIZE, after } })}>
        {({ policies }) => (
          <>
            <Table
              label="Policies"
              rows={policies.nodes}
              getKey={({ name }) => name}
              emptyText="There are no policies, so the default weighers apply."
              columns={[
                {
                  header: 'Policy',
                  width: 16,
                  render: ({ name, version }) => (
                    <>
                      <Link href={buildUrl('/policies', { name })}>{name}</Link>
                      <small>version {version}</small>
                    </>
                  ),
                },
                ...DEFINITION_COLUMNS,
              ]}
            />
            <Pagination pageInfo={policies.pageInfo} />
          </>
        )}
      </QueryResult>
    </Card>
  );
}

export function PoliciesView(): ReactNode {
  const [{ name, after }] = useUrlParameters();
  return (
    <Page title="Policies" description="The filters and weighers that select a host">
      {name ? <PolicyVersions name={name} /> : <PolicyList after={after} />}
    </Page>
  );
}
