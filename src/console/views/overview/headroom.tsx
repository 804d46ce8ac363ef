import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { HeadroomDocument } from '../../api/generated.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { Card } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { formatNumber } from '../../utils/format.ts';
import { buildUrl, useUrlParameters } from '../../utils/urls.ts';
import { DEFAULT_REQUEST, parseRequestText, RequestField } from '../request/request-text.tsx';

const MAX_COUNT = 100_000;

function HeadroomCount({ text }: { text: string }): ReactNode {
  const variables = { request: parseRequestText(text), most: MAX_COUNT };
  return (
    <QueryResult result={useLiveQuery({ query: HeadroomDocument, variables })}>
      {({ headroom }) => (
        <p>
          <span className="figure">{`${formatNumber(headroom)}${headroom === MAX_COUNT ? '+' : ''}`}</span>{' '}
          <span className="muted">more would fit</span>
        </p>
      )}
    </QueryResult>
  );
}

export function Headroom(): ReactNode {
  const [{ request = DEFAULT_REQUEST }, setParameters] = useUrlParameters();
  return (
    <Card title="Headroom" description="On enabled hosts, before any policy">
      <HeadroomCount text={request} />
      <form key={request} className="stack" action={(form) => setParameters({ request: String(form.get('request')) })}>
        <RequestField defaultValue={request} rows={5} />
        <div className="row">
          <button type="submit">Count</button>
          <Link className="button" href={buildUrl('/request', { request })}>
            Explain
          </Link>
        </div>
      </form>
    </Card>
  );
}
