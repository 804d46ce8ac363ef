import { computeQuantile } from '../../lib/numbers.ts';
import type { PlacementClient } from '../import/placement-client.ts';
import { runWithProgress } from '../terminal.ts';
import type { LoggedQuery } from './access-log.ts';
import {
  type CandidateContext,
  type CandidateResponse,
  type Difference,
  diffCandidates,
  parseResponse,
} from './candidate-diff.ts';

type Service = 'placement' | 'berth';
type LatencySummary = Record<'medianMs' | 'p95Ms' | 'maxMs', number>;

/** Sends one request at a time, so that the latencies are comparable, and the load on Placement is low. */
export function replayQueries(
  queries: readonly LoggedQuery[],
  clients: Record<Service, PlacementClient>,
  context: CandidateContext,
  report: (differences: Difference[]) => Promise<void>,
): Promise<Record<string, LatencySummary>> {
  const latencies: Record<Service, number[]> = { placement: [], berth: [] };
  const sendToBoth = async (queryString: string, minorVersion: number): Promise<Record<Service, CandidateResponse>> => {
    const path = `/allocation_candidates?${queryString}`;
    const placement = parseResponse(await clients.placement.getResponse(path, minorVersion));
    return { placement, berth: parseResponse(await clients.berth.getResponse(path, minorVersion)) };
  };
  return runWithProgress('Replaying queries', queries.length, async (advance) => {
    for (const { line, queryString, minorVersion = clients.placement.minorVersion } of queries) {
      const parameters = new URLSearchParams(queryString);
      let responses = await sendToBoth(queryString, minorVersion);
      for (const service of ['placement', 'berth'] as const) latencies[service].push(responses[service].latencyMs);
      // Any subset is a correct answer to a `limit`, so only the complete sets are comparable.
      const limit = Number(parameters.get('limit')) || Infinity;
      if (Object.values(responses).every(({ candidateCount }) => candidateCount >= limit)) {
        parameters.delete('limit');
        responses = await sendToBoth(String(parameters), minorVersion);
      }
      const differences = diffCandidates(parameters, responses.placement, responses.berth, context);
      await report(differences.map((difference) => ({ subject: `line ${line}, ${queryString}`, ...difference })));
      advance(1);
    }
    return { Placement: summarizeLatencies(latencies.placement), Berth: summarizeLatencies(latencies.berth) };
  });
}

function summarizeLatencies(samples: readonly number[]): LatencySummary {
  const getMs = (fraction: number): number => Number(computeQuantile(samples, fraction).toFixed(1));
  return { medianMs: getMs(0.5), p95Ms: getMs(0.95), maxMs: getMs(1) };
}
