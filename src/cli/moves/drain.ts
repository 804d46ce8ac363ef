import type { Client } from '../client/client.ts';
import { selectProviders } from '../client/select-providers.ts';
import type { ExitCode } from '../exit.ts';
import { type CordonOptions, setCordons } from '../operations/cordon.ts';
import { type MovePlan, PLAN_SELECTION } from './plan.ts';
import { type PlanOptions, runPlanner } from './run-planner.ts';

const QUERY = `query ($providerIds: [ID!]!, $timeLimitMs: Int) {
  plan: planDrain(providerIds: $providerIds, timeLimitMs: $timeLimitMs) { ${PLAN_SELECTION} }
}`;

export async function drainProviders(
  client: Client,
  options: PlanOptions & CordonOptions & { readonly dryRun?: boolean },
  patterns: string[],
): Promise<ExitCode> {
  const providers = await selectProviders(client, patterns, options);
  if (!options.dryRun)
    await setCordons(client, providers, ({ cordonReason }) => options.reason ?? cordonReason ?? 'Drain');
  const variables = { providerIds: providers.map(({ id }) => id).sort(), timeLimitMs: options.timeLimitMs };
  return runPlanner(client, options, {
    key: `drain ${variables.providerIds}`,
    objective: 'Consumers remaining',
    repeatsUntilEmpty: true,
    fetchPlan: async () => (await client.query<{ plan: MovePlan }>(QUERY, variables)).plan,
  });
}
