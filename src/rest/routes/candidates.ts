import { parseInput } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { parseRequestQuery, type QueryRequest } from '../../domain/query-string.ts';
import { groupedRequestInput } from '../../domain/request.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { requireClasses, requireTraits } from '../../fleet/lookup.ts';
import { findCandidates } from '../../search/candidates.ts';
import type { Call, Reply } from '../call.ts';
import { printCandidates } from '../candidate-format.ts';
import { type ErrorMap, formatUnknownClass, formatUnknownTraits, HttpError, withErrorMap } from '../errors.ts';
import { getCandidatesQuerySchema } from '../schemas.ts';

/** Set when there may be more candidates than the reply has, and the client's own limit is not the reason. */
const TRUNCATION_HEADER = 'berth-candidates-cut';

export const FILTER_ERROR_MAP: ErrorMap = {
  unknownClass: (reason) =>
    new HttpError(400, `Invalid resource class in resources parameter: ${formatUnknownClass(reason)}`),
  unknownTrait: (reason) => new HttpError(400, formatUnknownTraits(reason)),
};

/** Runs before validation, because Placement reports a malformed name as unknown. */
function checkNames(fleet: Fleet, { groups, rootTraits }: QueryRequest): void {
  if (rootTraits) requireTraits(fleet, rootTraits, []);
  for (const { resources, traits } of groups) {
    requireClasses(fleet, resources, []);
    if (traits) requireTraits(fleet, traits, []);
  }
}

export async function listCandidates(call: Call): Promise<Reply> {
  const { version, service } = call;
  // If limit or group_policy is repeated, Placement uses the first value.
  const requestedLimit = Number(call.parseQuery(getCandidatesQuerySchema, 'first').limit ?? Infinity);
  const queryRequest = parseRequestQuery(call.query, version);
  if (!queryRequest.groupPolicy && queryRequest.groups.filter(({ name }) => name !== '').length > 1) {
    throw new HttpError(
      400,
      'The "group_policy" parameter is required when specifying more than one "resources{N}" parameter.',
    );
  }
  const fleet = await call.getFleet();
  return withErrorMap(FILTER_ERROR_MAP, async (): Promise<Reply> => {
    checkNames(fleet, queryRequest);
    const request = parseInput(groupedRequestInput, queryRequest);
    // The search is round-robin over hosts, so a limit of at least the host count includes every host.
    const limit = Math.min(requestedLimit, Math.max(LIMITS.candidates, fleet.trees.hosts.length));
    const { candidates, exhaustive } = findCandidates(fleet, request, {
      limit,
      permutations: true,
      random: service.randomize ? Math.random : undefined,
      oneProviderPerTree: !version.nestedCandidates,
    });
    const isTruncated = !exhaustive && candidates.length < requestedLimit;
    return {
      body: await printCandidates(service.summaries, request, candidates, version),
      modifiedAt: Date.now(),
      headers: isTruncated ? { [TRUNCATION_HEADER]: candidates.length === limit ? 'maximum' : 'search-steps' } : {},
    };
  });
}
