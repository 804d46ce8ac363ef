import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { hasPlacement, type Postgres } from '../support/processes.ts';
import { BenchServer, buildRestClaim } from './berth.ts';
import { type Client, parseData, type Reply } from './client.ts';
import { AGGREGATE, buildFlatFleet, buildNestedFleet, buildWideFleet, type Fleet, generateArray } from './fleets.ts';
import { measureBaselineMs } from './floor.ts';
import { formatFigure, startTable, Timings } from './measure.ts';
import { startPeer } from './peer.ts';

export interface ReadWorkload {
  buildFleet(): Fleet;
  /** Each round requests a different amount of memory, so that no cached result applies. */
  buildQuery(round: number): string;
  candidates: number;
  /** The target, as a multiple of Placement's speed. Unset for a query on which Placement times out. */
  goal?: number;
}

const formatComputeResources = (round: number) => `VCPU:1,MEMORY_MB:${256 + round}`;

export const READS: Record<string, ReadWorkload> = {
  flat: {
    buildFleet: () => buildFlatFleet(1000),
    buildQuery: (round) =>
      `resources=${formatComputeResources(round)},DISK_GB:10&required=HW_CPU_X86_AVX2&member_of=${AGGREGATE}`,
    candidates: 1000,
    goal: 60,
  },
  nested: {
    buildFleet: () => buildNestedFleet(1000),
    buildQuery: (round) =>
      `resources=DISK_GB:10&resources_CPU=${formatComputeResources(round)}&required_CPU=HW_CPU_X86_AVX2&resources_FPGA=FPGA:1` +
      '&group_policy=none&same_subtree=_CPU,_FPGA',
    candidates: 2000,
    goal: 75,
  },
  large: {
    buildFleet: () => buildFlatFleet(10_000, 100_000),
    buildQuery: (round) => `resources=${formatComputeResources(round)},DISK_GB:10&required=HW_CPU_X86_AVX2`,
    candidates: 1000,
    goal: 500,
  },
  wide: {
    buildFleet: () => buildWideFleet(100),
    buildQuery: (round) =>
      `resources=${formatComputeResources(round)}&${generateArray(6, (n) => `resources${n + 1}=PGPU:1`).join('&')}&group_policy=none`,
    candidates: 1000,
  },
};

const ALLOCATION_FIELDS = 'provider { id } resources { resourceClass amount }';
const CANDIDATES = `query($query: String!, $first: Int!) {
  allocationCandidates(request: { query: $query }, first: $first) {
    candidates { allocations { ${ALLOCATION_FIELDS} } mappings { group allocations { ${ALLOCATION_FIELDS} } } }
  }
}`;

export const CANDIDATE_APIS = {
  REST: (client: Client, query: string, limit: number) =>
    client.callRest('GET', `/allocation_candidates?${query}&limit=${limit}`),
  GraphQL: (client: Client, query: string, first: number) => client.callGraphql(CANDIDATES, { query, first }),
};
export type ApiName = keyof typeof CANDIDATE_APIS;

/** Each candidate as text that is the same in both APIs. */
function normalizeCandidates(api: ApiName, reply: Reply): string[] {
  const joinSorted = (parts: string[]) => parts.sort().join();
  if (api === 'REST') {
    return JSON.parse(reply.body.toString()).allocation_requests.map(({ allocations, mappings }: any) =>
      joinSorted([
        ...Object.entries<any>(allocations).flatMap(([id, { resources }]) =>
          Object.entries(resources).map((entry) => `${id} ${entry}`),
        ),
        ...Object.entries<any>(mappings).flatMap(([group, ids]) => ids.map((id: string) => `${group} ${id}`)),
      ]),
    );
  }
  return parseData(reply).allocationCandidates.candidates.map(({ allocations, mappings }: any) =>
    joinSorted([
      ...allocations.flatMap(({ provider, resources }: any) =>
        resources.map((entry: any) => `${provider.id} ${entry.resourceClass},${entry.amount}`),
      ),
      ...mappings.flatMap(({ group, allocations }: any) =>
        allocations.map(({ provider }: any) => `${group} ${provider.id}`),
      ),
    ]),
  );
}

async function checkSameCandidates(berth: Client, peer: Client, query: string): Promise<void> {
  const expected = await CANDIDATE_APIS.REST(peer, query, 10_000);
  for (const api of ['REST', 'GraphQL'] as const) {
    const actual = await CANDIDATE_APIS[api](berth, query, 10_000);
    assert.deepEqual(normalizeCandidates(api, actual).sort(), normalizeCandidates('REST', expected).sort());
    if (api !== 'REST') continue;
    const [a, b] = [actual, expected].map(({ body }) => JSON.parse(body.toString()).provider_summaries);
    assert.deepEqual(a, b);
  }
}

/** One client, to the last byte, with a claim before each query. A fifth as many rounds warm up first. */
export async function timeReads(client: Client, api: ApiName, workload: ReadWorkload, fleet: Fleet, rounds: number) {
  const timings = new Timings();
  let reply!: Reply;
  for (let round = -Math.ceil(rounds / 5); round < rounds; round++) {
    const providerId = fleet.trees[Math.abs(round) % fleet.trees.length]!.id;
    await client.callRest(
      'PUT',
      `/allocations/${randomUUID()}`,
      buildRestClaim({ providerId, amounts: { DISK_GB: 1 } }),
    );
    const query = workload.buildQuery(round + rounds);
    reply = await (round < 0 ? new Timings() : timings).measure(() =>
      CANDIDATE_APIS[api](client, query, workload.candidates),
    );
  }
  assert.equal(new Set(normalizeCandidates(api, reply)).size, workload.candidates);
  return { timings, bytes: reply.body.length };
}

export async function benchReads(postgres: Postgres, withPeer = hasPlacement): Promise<void> {
  const printRow = startTable('Candidates', [
    'Workload',
    'API',
    'Reply',
    'Floor',
    'Median',
    'p99',
    'Placement',
    'Ratio',
    'Goal',
  ]);
  const flatMsPerByte = new Map<ApiName, number>();
  for (const [name, workload] of Object.entries(READS)) {
    const fleet = workload.buildFleet();
    const berth = await BenchServer.start(['--database-url', await postgres.createDatabase()], fleet);
    let peerMs: number | undefined;
    if (withPeer && workload.goal) {
      const peer = await startPeer(postgres, fleet);
      await checkSameCandidates(berth.client, peer.client, workload.buildQuery(0));
      peerMs = (await timeReads(peer.client, 'REST', workload, fleet, 25)).timings.median;
      await peer.stop();
    }
    for (const api of ['REST', 'GraphQL'] as const) {
      const { timings, bytes } = await timeReads(berth.client, api, workload, fleet, 300);
      const msPerByte = timings.median / bytes;
      if (name === 'flat') flatMsPerByte.set(api, msPerByte);
      const comparison = workload.goal
        ? [formatFigure(peerMs && peerMs / timings.median, '×'), `${workload.goal}×`]
        : [formatFigure(msPerByte / flatMsPerByte.get(api)!, '× flat, a byte'), '1.5× at most'];
      const ms = [await measureBaselineMs(bytes), timings.median, timings.p99, peerMs].map((value) =>
        formatFigure(value, ' ms'),
      );
      printRow(name, api, formatFigure(bytes / 1000, ' kB'), ...ms, ...comparison);
    }
    await berth.stop();
  }
}
