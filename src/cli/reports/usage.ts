import type { ResourceAmount } from '../../domain/resources.ts';
import type { ClassUsage } from '../../fleet/usage.ts';
import type { Client } from '../client/client.ts';
import { type Cell, formatTable, formatUsageBar, printResult } from '../terminal.ts';
import { printUsageHistory, type UsageHistoryOptions } from './usage-history.ts';

interface Report {
  readonly data: unknown;
  readonly header: readonly string[];
  readonly rows: readonly Cell[][];
}

const USAGE = '{ resourceClass used free capacity }';
const USAGE_HEADER = ['CLASS', 'USAGE', 'USED', 'FREE', 'CAPACITY'];

function buildUsageCells({ resourceClass, used, free, capacity }: ClassUsage): Cell[] {
  return [resourceClass, formatUsageBar(used, capacity), used, free, capacity];
}

type Group = { id?: string; name: string | null; usage: ClassUsage[] };

/** Sorts host-2 before host-10. */
const NATURAL_ORDER = new Intl.Collator('en', { numeric: true });

function buildGroupReport(title: string, groups: Group[]): Report {
  const getName = ({ id = '', name }: Group): string => name ?? id;
  groups.sort((a, b) => NATURAL_ORDER.compare(getName(a), getName(b)));
  const rows = groups.flatMap((group) =>
    group.usage.map((classUsage) => [getName(group), ...buildUsageCells(classUsage)]),
  );
  return { data: groups, header: [title, ...USAGE_HEADER], rows };
}

const REPORTS = {
  async class(client: Client): Promise<Report> {
    const { fleetUsage } = await client.query<{ fleetUsage: ClassUsage[] }>(`{ fleetUsage ${USAGE} }`);
    return { data: fleetUsage, header: USAGE_HEADER, rows: fleetUsage.map(buildUsageCells) };
  },
  async aggregate(client: Client): Promise<Report> {
    return buildGroupReport('AGGREGATE', await client.queryAllPages('aggregates', `id name usage ${USAGE}`));
  },
  async zone(client: Client): Promise<Report> {
    const aggregates = await client.queryAllPages<{ zone: string | null }>('aggregates', 'zone');
    const query = `query ($zone: String) { usage: fleetUsage(filter: { zone: $zone }) ${USAGE} }`;
    const groups: Group[] = [];
    for (const zone of new Set(aggregates.flatMap((aggregate) => aggregate.zone ?? []))) {
      groups.push({ name: zone, ...(await client.query<Pick<Group, 'usage'>>(query, { zone })) });
    }
    return buildGroupReport('ZONE', groups);
  },
  async host(client: Client): Promise<Report> {
    const selection = `id name usage: treeUsage ${USAGE}`;
    return buildGroupReport('HOST', await client.queryAllPages('resourceProviders', selection, { rootsOnly: true }));
  },
  async project(client: Client): Promise<Report> {
    type ProjectUsage = { projectId: string; consumerCount: number; resources: ResourceAmount[] };
    const selection = 'projectId consumerCount resources { resourceClass amount }';
    const data = await client.queryAllPages<ProjectUsage>('projectUsages', selection);
    const rows = data.flatMap(({ projectId, consumerCount, resources }) =>
      resources.map(({ resourceClass, amount }) => [projectId, consumerCount, resourceClass, amount]),
    );
    return { data, header: ['PROJECT', 'CONSUMERS', 'CLASS', 'USED'], rows };
  },
};

export async function printUsage(client: Client, options: UsageHistoryOptions): Promise<void> {
  if (options.since) return printUsageHistory(client, options);
  const { by } = options;
  const historyOption = (['until', 'bucket', 'project', 'csv'] as const).find((name) => options[name] !== undefined);
  if (historyOption) throw new Error(`--${historyOption} needs --since`);
  if (!(by in REPORTS)) throw new Error(`--by ${by} needs --since`);
  const { data, header, rows } = await REPORTS[by as keyof typeof REPORTS](client);
  return printResult(options, data, () => [formatTable(header, rows)]);
}
