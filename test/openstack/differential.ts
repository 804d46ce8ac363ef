import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { Postgres } from '../support/processes.ts';
import { type ApiReply, type ApiRequest, type Endpoint, sortDeep } from './endpoint.ts';
import { RandomRequests } from './random-requests.ts';
import { computeCandidates, fetchProviders, findWriteFaults, normalizeCandidates } from './reference.ts';

const REQUESTS_PER_ROUND = 150;
/** A documented difference: a refused claim can leave an empty consumer in Placement, which blocks later claims. */
const DELETE_EMPTY_CONSUMERS = 'DELETE FROM consumers WHERE uuid NOT IN (SELECT consumer_id FROM allocations)';

interface Exchange {
  request: ApiRequest;
  ours: ApiReply;
  theirs: ApiReply;
  berth: Endpoint;
  peer: Endpoint;
}

/**
 * The differences that docs/openstack.md lists. Each returns whether it explains an exchange. Only the reference
 * model can excuse a different set of candidates, or a different outcome of a claim.
 */
const DOCUMENTED: Record<string, (exchange: Exchange) => boolean | Promise<boolean>> = {
  'Placement returns 500 for invalid input': ({ ours, theirs }) => theirs.status === 500 && ours.status === 400,
  "Placement's query of usage by consumer type fails on PostgreSQL": ({ request, ours, theirs }) =>
    request.path.startsWith('/usages') && ours.status === 200 && getDetail(theirs).includes('GroupingError'),
  'Placement quotes its SQL': ({ ours, theirs }) =>
    ours.status === theirs.status && getDetail(theirs).includes('[SQL:'),
  'a class in use keeps its name': ({ ours, theirs }) =>
    theirs.status === 200 && getDetail(ours).includes('Cannot rename'),
  'input with several schema errors': ({ ours, theirs }) => {
    const [ourError, theirError] = [ours, theirs].map(
      (reply) => /Failed validating '\w+' in \S+/.exec(getDetail(reply))?.[0],
    );
    return ourError !== undefined && theirError !== undefined && ourError !== theirError;
  },
  async 'a query names an unknown trait or class'({ request, ours, peer }) {
    const [, kind, name] = /No such (trait|resource class)\S* (\w+)/.exec(getDetail(ours)) ?? [];
    if (!name || !request.path.split('?')[1]?.includes(name)) return false;
    const path = `/${kind === 'trait' ? 'traits' : 'resource_classes'}/${name}`;
    return (await peer.send({ method: 'GET', path })).status === 404;
  },
  async 'the reference has the same candidates as Berth'({ request, ours, theirs, peer }) {
    if (!ours.body.allocation_requests || ![200, 500].includes(theirs.status)) return false;
    const [ourSummaries, theirSummaries = {}] = [ours, theirs].map(({ body }) => sortDeep(body.provider_summaries));
    const actual = normalizeCandidates(ours.body.allocation_requests);
    return (
      Object.keys(ourSummaries).every((id) =>
        isDeepStrictEqual(ourSummaries[id], theirSummaries[id] ?? ourSummaries[id]),
      ) &&
      !isDeepStrictEqual(sortDeep(ours.body.allocation_requests), sortDeep(theirs.body.allocation_requests)) &&
      isDeepStrictEqual(actual, computeCandidates(await fetchProviders(peer), request))
    );
  },
  async 'the reference decides a claim as Berth does'({ request, ours, theirs, berth, peer }) {
    const isSchemaValid = [ours, theirs].every((reply) => !getDetail(reply).includes('JSON does not validate'));
    if (!isClaim(request) || !isSchemaValid || (ours.status < 300 && theirs.status < 300)) return false;
    // A service that refused the write still has the state from before it.
    const faults = await findWriteFaults(theirs.status < 300 ? berth : peer, request);
    return ours.status < 300 ? faults.length === 0 : faults.some((pattern) => pattern.test(getDetail(ours)));
  },
};

function isClaim({ method, path }: ApiRequest): boolean {
  return ['PUT', 'POST'].includes(method) && /^\/(allocations|reshaper)/.test(path);
}

function getDetail({ body }: ApiReply): string {
  return body.errors?.[0].detail ?? '';
}

/** The parts of a reply that must be equal. */
function normalizeReply({ status, headers, body }: ApiReply, { url }: Endpoint): unknown {
  const mount = new URL(url).pathname.replace(/\/$/, '');
  const text = JSON.stringify(body)
    .replaceAll(`"href":"${mount}/`, '"href":"/')
    .replace(/req-[0-9a-f-]{36}/, 'req')
    // Python lists these from a set, in any order.
    .replace(/(?<=allowed \().*?(?= were unexpected)/, (names) => names.split(', ').sort().join());
  return {
    status,
    body: sortDeep(JSON.parse(text)),
    location: headers.get('location')?.replace(url, ''),
    identified: headers.has('x-openstack-request-id'),
    headers: ['openstack-api-version', 'cache-control', 'allow'].map((name) => headers.get(name)),
  };
}

async function findExplanation(exchange: Exchange): Promise<string | undefined> {
  for (const [name, explains] of Object.entries(DOCUMENTED)) if (await explains(exchange)) return name;
  return undefined;
}

/** Sends the same seeded requests to both, and fails on any difference that is not documented. */
export async function checkDifferential(
  berth: Endpoint,
  peer: Endpoint,
  postgres: Postgres,
  firstSeed: number,
  rounds: number,
) {
  const counts: Record<string, number> = {};
  const countOutcome = (name: string) => (counts[name] = (counts[name] ?? 0) + 1);

  /** Returns whether both services still have the same state. */
  async function compareReplies(request: ApiRequest, seed: number): Promise<boolean> {
    const [ours, theirs] = await Promise.all([berth.send(request), peer.send(request)]);
    if (isClaim(request)) await postgres.sql(DELETE_EMPTY_CONSUMERS);
    const [actual, expected] = [normalizeReply(ours, berth), normalizeReply(theirs, peer)];
    const hasLastModified = ours.headers.has('last-modified') || !theirs.headers.has('last-modified');
    if (hasLastModified && isDeepStrictEqual(actual, expected)) {
      countOutcome(
        `same, ${request.method === 'GET' ? 'read' : 'write'} ${ours.status < 300 ? 'answered' : 'refused'}`,
      );
      return true;
    }
    const explanation = await findExplanation({ request, ours, theirs, berth, peer });
    countOutcome(explanation ?? 'undocumented');
    if (!explanation)
      console.log(
        `seed ${seed}: ${JSON.stringify(request)}\n Berth     ${JSON.stringify(actual)}\n Placement ${JSON.stringify(expected)}`,
      );
    return request.method === 'GET' || ours.status < 300 === theirs.status < 300;
  }

  for (let seed = firstSeed; seed < firstSeed + rounds; seed++) {
    await Promise.all([berth.deleteAll(), peer.deleteAll()]);
    const requests = new RandomRequests(seed, peer);
    for (const request of requests.generateSetup()) await compareReplies(request, seed);
    for (let sentCount = 0; sentCount < REQUESTS_PER_ROUND; sentCount++) {
      const request = await requests.generateRequest();
      if (!(await compareReplies(request, seed))) break;
      if (request.method !== 'GET' && /^\/(allocations|reshaper)/.test(request.path))
        await requests.replaceReleasedConsumers();
    }
  }
  console.table(counts);
  assert.equal(counts.undocumented, undefined, 'Berth and Placement differ in ways that are not documented');
}
