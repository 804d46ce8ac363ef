import type { Client, ClientOptions } from '../client/client.ts';
import { escapeUnprintable } from '../escape.ts';
import { EXIT_CODES, type ExitCode } from '../exit.ts';
import { formatTable, printJson, printLines } from '../terminal.ts';
import { parseRequestArgument } from './request.ts';

export interface ExplainOptions extends ClientOptions {
  readonly project?: string;
  readonly zone?: string;
  readonly serverGroup?: string;
  readonly serviceClass?: string;
}

interface Explanation {
  readonly summary: string;
  readonly steps: readonly { readonly constraint: string; readonly hostsRemaining: number }[];
}

const QUERY = `query ($request: PlacementRequestInput!, $project: ID, $hints: HintsInput) {
  explanation: explain(request: $request, projectId: $project, hints: $hints) {
    summary
    steps { constraint hostsRemaining }
  }
}`;

export async function printExplanation(client: Client, options: ExplainOptions, query: string): Promise<ExitCode> {
  const { project, zone, serverGroup, serviceClass, json } = options;
  const variables = { request: parseRequestArgument(query), project, hints: { zone, serverGroup, serviceClass } };
  const { explanation } = await client.query<{ explanation: Explanation }>(QUERY, variables);
  const rows = explanation.steps.map(({ constraint, hostsRemaining }) => [hostsRemaining, constraint]);
  if (json) await printJson(explanation);
  else await printLines([formatTable(['HOSTS LEFT', 'CONSTRAINT'], rows), '', escapeUnprintable(explanation.summary)]);
  return explanation.steps.at(-1)?.hostsRemaining ? EXIT_CODES.success : EXIT_CODES.negativeResult;
}
