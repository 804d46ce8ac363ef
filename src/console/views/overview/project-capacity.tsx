import type { ReactNode } from 'react';
import { ProjectCapacityDocument } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { Statistic } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { Meter } from '../../components/values.tsx';
import { formatAmount, sortByClass, sumByClass } from '../../utils/format.ts';

function QuotaStatistic({ name, used, limit }: { name: string; used: number; limit?: number | null }): ReactNode {
  return (
    <Statistic title={name} figure={formatAmount(name, used)}>
      {limit != null && <Meter used={used} capacity={limit} />}
      <p className="muted">{limit == null ? 'No quota' : `Quota of ${formatAmount(name, limit)}`}</p>
    </Statistic>
  );
}

export function ProjectCapacity({ projectId }: { projectId: string }): ReactNode {
  const canReadQuotas = usePermissions()('quotas:read');
  const result = useLiveQuery({ query: ProjectCapacityDocument, variables: { projectId, canReadQuotas } });
  return (
    <QueryResult result={result}>
      {({ projectUsage, quota }) => {
        const limits = quota?.maximum.resources ?? [];
        // A class that has a quota is listed even if it is unused.
        const amounts = sumByClass([...projectUsage.resources, ...limits.map((limit) => ({ ...limit, amount: 0 }))]);
        return (
          <ul className="statistics" aria-label="Usage by resource class">
            <QuotaStatistic name="CONSUMERS" used={projectUsage.consumerCount} limit={quota?.maximum.consumers} />
            {sortByClass(amounts).map(({ resourceClass, amount }) => (
              <QuotaStatistic
                key={resourceClass}
                name={resourceClass}
                used={amount}
                limit={limits.find((limit) => limit.resourceClass === resourceClass)?.amount}
              />
            ))}
          </ul>
        );
      }}
    </QueryResult>
  );
}
