import type { Client, ClientOptions } from '../client/client.ts';
import { EXIT_CODES, type ExitCode } from '../exit.ts';
import { formatCount, formatTable, printResult } from '../terminal.ts';
import { ALLOCATIONS_SELECTION, formatResources, type RemoteAllocation } from './allocations.ts';
import { parseRequestArgument } from './request.ts';

interface CandidatesOptions extends ClientOptions {
  readonly first?: number;
  readonly perTree?: number;
}

interface Candidate {
  readonly host: { readonly name: string };
  readonly mappings: readonly {
    readonly group: string;
    readonly allocations: readonly RemoteAllocation[];
  }[];
}

const DEFAULT_LIMIT = 20;

const QUERY = `query ($request: PlacementRequestInput!, $first: Int, $perTree: Int) {
  found: allocationCandidates(request: $request, first: $first, perTree: $perTree) {
    exhaustive
    candidates {
      token
      host { id name }
      mappings { group ${ALLOCATIONS_SELECTION} }
    }
  }
}`;

export async function printCandidates(client: Client, options: CandidatesOptions, query: string): Promise<ExitCode> {
  type Found = { exhaustive: boolean; candidates: Candidate[] };
  const variables = {
    request: parseRequestArgument(query),
    first: options.first ?? parseLimit(query),
    perTree: options.perTree,
  };
  const { found } = await client.query<{ found: Found }>(QUERY, variables);
  const { length } = found.candidates;
  await printResult(options, found, () => {
    if (length === 0) return ['No candidates. "berth explain" with the same request says why.'];
    const table = formatTable(['#', 'HOST', 'GROUP', 'PROVIDER', 'RESOURCES'], found.candidates.flatMap(buildRows));
    return [
      table,
      '',
      `${formatCount(length, 'candidate')}${found.exhaustive ? '' : '; there may be more (--first)'}.`,
    ];
  });
  return length > 0 ? EXIT_CODES.success : EXIT_CODES.negativeResult;
}

/** Reads the `limit` parameter of a Placement query string. */
function parseLimit(query: string): number {
  return Number(new URLSearchParams(query).get('limit')) || DEFAULT_LIMIT;
}

function buildRows({ host, mappings }: Candidate, index: number): (string | number)[][] {
  return mappings
    .flatMap(({ group, allocations }) =>
      allocations.map(({ provider, resources }) => [group, provider.name, formatResources(resources)]),
    )
    .map((cells, row) => (row === 0 ? [index + 1, host.name, ...cells] : ['', '', ...cells]));
}
