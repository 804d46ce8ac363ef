import type { Client } from '../client/client.ts';
import { getRackFilter, type ProviderSelection } from '../client/select-providers.ts';
import type { ExitCode } from '../exit.ts';
import { parseRequestArgument } from '../reports/request.ts';
import { type MovePlan, PLAN_SELECTION } from './plan.ts';
import { type PlanOptions, runPlanner } from './run-planner.ts';

interface RebalanceOptions extends PlanOptions, ProviderSelection {
  readonly defragmentFor?: string;
  readonly consolidate?: boolean;
  readonly balance?: string;
  readonly maxMoves: number;
}

const QUERY = `query ($objective: RebalanceObjectiveInput!, $filter: ResourceProviderFilterInput, $maxMoves: Int, $timeLimitMs: Int) {
  plan: planRebalance(objective: $objective, providerFilter: $filter, maxMoves: $maxMoves, timeLimitMs: $timeLimitMs) {
    ${PLAN_SELECTION}
  }
}`;

export async function rebalanceFleet(client: Client, options: RebalanceOptions): Promise<ExitCode> {
  const { zone, rack, maxMoves, timeLimitMs } = options;
  const [label, objective] = parseObjective(options);
  const rackFilter = rack === undefined ? undefined : await getRackFilter(client, rack);
  const filter = zone === undefined ? rackFilter : { ...rackFilter, zone };
  return runPlanner(client, options, {
    key: 'rebalance',
    objective: label,
    repeatsUntilEmpty: false,
    async fetchPlan(finishedCount) {
      if (finishedCount >= maxMoves) return undefined;
      const variables = { objective, filter, maxMoves: maxMoves - finishedCount, timeLimitMs };
      return (await client.query<{ plan: MovePlan }>(QUERY, variables)).plan;
    },
  });
}

function parseObjective({ defragmentFor, consolidate, balance }: RebalanceOptions): [label: string, input: object] {
  if ([defragmentFor, consolidate, balance].filter(Boolean).length !== 1) {
    throw new Error('Give exactly one of --defragment-for, --consolidate and --balance');
  }
  if (defragmentFor) return ['Copies that fit', { defragmentFor: parseRequestArgument(defragmentFor) }];
  if (balance) return ['Highest utilisation', { balanceClasses: balance.split(',').map((name) => name.trim()) }];
  return ['Hosts in use', { consolidate }];
}
