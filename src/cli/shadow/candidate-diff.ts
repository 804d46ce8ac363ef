import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { computeCapacity } from '../../domain/inventory.ts';
import { SHARING_TRAIT } from '../../domain/names.ts';
import { addToCount } from '../../lib/maps.ts';
import type { HttpResponse } from '../import/placement-client.ts';
import type { Outline, ProviderState } from '../import/placement-reads.ts';
import { formatCount } from '../terminal.ts';

export interface Difference {
  readonly subject: string;
  readonly description: string;
  /** The case in docs/openstack.md that explains it, if any. */
  readonly documented: string | null;
}

/** Placement's state, and Berth's cordons. */
export interface CandidateContext {
  readonly providers: Map<string, ProviderState>;
  /** Keyed by provider id and resource class, separated by a space. */
  readonly usage: Map<string, number>;
  readonly names: Outline['names'];
  readonly cordonedIds: ReadonlySet<string>;
}

type Candidate = readonly (readonly [providerId: string, resourceClass: string, amount: number])[];

export interface CandidateResponse extends HttpResponse {
  readonly candidateCount: number;
  /** Keyed by allocations and mappings. */
  readonly candidates: ReadonlyMap<string, Candidate>;
}

const resources = z.record(z.string(), z.number());
const candidatesResponse = z.object({
  allocation_requests: z.array(
    z.object({
      allocations: z.union([
        z.record(z.string(), z.object({ resources })).transform(Object.entries<{ resources: Record<string, number> }>),
        // Before microversion 1.12.
        z.array(
          z
            .object({ resource_provider: z.object({ uuid: z.string() }), resources })
            .transform((item) => [item.resource_provider.uuid, item] as const),
        ),
      ]),
      mappings: z.record(z.string(), z.array(z.string())).default({}),
    }),
  ),
});

export function parseResponse(response: HttpResponse): CandidateResponse {
  const requests =
    response.status === 200 ? candidatesResponse.parse(JSON.parse(response.text)).allocation_requests : [];
  const entries = requests.map(({ allocations, mappings }): [string, Candidate] => {
    const candidate = allocations.flatMap(([id, { resources }]) =>
      Object.entries(resources).map((entry) => [id, ...entry] as const),
    );
    const groups = Object.entries(mappings).map(([group, ids]) => `${group}=${ids.sort()}`);
    return [[...candidate.map(String), ...groups].sort().join(' '), candidate];
  });
  return { ...response, candidateCount: requests.length, candidates: new Map(entries) };
}

/** Compares two responses to one query. Each differing candidate is explained separately, or is undocumented. */
export function diffCandidates(
  parameters: URLSearchParams,
  placement: CandidateResponse,
  berth: CandidateResponse,
  context: CandidateContext,
): Omit<Difference, 'subject'>[] {
  const query = analyzeQuery(parameters);
  if (placement.status !== berth.status) {
    const description = `Placement answers ${placement.status}, and Berth ${berth.status}`;
    return [{ description, documented: explainStatus(query, placement, berth, context) }];
  }
  const describeExtras = (
    service: string,
    from: CandidateResponse,
    other: CandidateResponse,
    explain: (candidate: Candidate) => string | null,
  ) => {
    const extras = [...from.candidates].filter(([key]) => !other.candidates.has(key)).map(([, candidate]) => candidate);
    return Array.from(Map.groupBy(extras, explain), ([documented, candidates]) => {
      const example = candidates[0]?.map(
        ([id, name, amount]) => `${context.providers.get(id)?.name ?? id} ${name}:${amount}`,
      );
      return {
        description: `${formatCount(candidates.length, 'candidate')} only in ${service}, such as ${example?.join(', ')}`,
        documented,
      };
    });
  };
  return [
    ...describeExtras('Placement', placement, berth, (candidate) => explainMissing(candidate, query, berth, context)),
    ...describeExtras('Berth', berth, placement, (candidate) => explainExtra(candidate, query, context)),
  ];
}

interface QueryFacts {
  readonly totals: ReadonlyMap<string, number>;
  readonly hasNamedGroups: boolean;
  readonly repeatsClassInGroup: boolean;
  /** A class is in both the unnamed group and a named one. */
  readonly sharesClass: boolean;
  /** A group has no resources and no required trait or aggregate. */
  readonly hasFilterOnlyGroup: boolean;
}

function analyzeQuery(parameters: URLSearchParams): QueryFacts {
  const totals = new Map<string, number>();
  const classesByGroup = new Map<string, string[]>();
  for (const [key, value] of parameters) {
    for (const item of key.startsWith('resources') ? value.split(',') : []) {
      const [name = '', amount] = item.trim().split(':');
      addToCount(totals, name, Number(amount));
      classesByGroup.getOrInsert(key.slice('resources'.length), []).push(name);
    }
  }
  const namedClasses = [...classesByGroup].flatMap(([suffix, classes]) => (suffix === '' ? [] : classes));
  const suffixes = [...parameters.keys()].flatMap((key) => /^(?:required|in_tree|member_of)(.+)/.exec(key)?.[1] ?? []);
  const hasRequirement = (suffix: string): boolean =>
    [
      ...parameters.getAll(`required${suffix}`).flatMap((list) => list.split(',')),
      ...parameters.getAll(`member_of${suffix}`),
    ].some((item) => !item.trim().startsWith('!'));
  return {
    totals,
    hasNamedGroups: namedClasses.length > 0,
    repeatsClassInGroup: classesByGroup.values().some((classes) => new Set(classes).size < classes.length),
    sharesClass: classesByGroup.get('')?.some((name) => namedClasses.includes(name)) ?? false,
    hasFilterOnlyGroup: suffixes.some((suffix) => !classesByGroup.has(suffix) && !hasRequirement(suffix)),
  };
}

function explainStatus(
  query: QueryFacts,
  placement: CandidateResponse,
  berth: CandidateResponse,
  { names }: CandidateContext,
): string | null {
  if (placement.status === 500 && berth.status < 500) return 'input on which Placement fails';
  if (placement.status !== 200 || berth.status !== 400) return null;
  if (query.repeatsClassInGroup) return 'a class that is repeated in one group';
  const unknownName = /No such (?:trait|resource class)\S* (\w+)/.exec(berth.text)?.[1];
  const isUnknownToBoth = unknownName && ![...names.trait, ...names.resourceClass].includes(unknownName);
  return isUnknownToBoth && placement.candidateCount === 0 ? 'an unknown trait or class' : null;
}

/** Explains a candidate that only Placement has. */
function explainMissing(
  candidate: Candidate,
  query: QueryFacts,
  berth: CandidateResponse,
  context: CandidateContext,
): string | null {
  if (candidate.some(([id]) => context.cordonedIds.has(id))) return 'a provider that is cordoned in Berth';
  if (berth.headers['berth-candidates-cut'] === 'maximum') return 'the maximum number of candidates';
  if (query.sharesClass && !isValid(candidate, query, context))
    return 'one class in the unnamed group and in a named one';
  return query.hasFilterOnlyGroup ? 'a group without resources' : null;
}

/** Explains a candidate that only Berth has. One that Placement's own state cannot serve is never explained. */
function explainExtra(candidate: Candidate, query: QueryFacts, context: CandidateContext): string | null {
  if (!isValid(candidate, query, context)) return null;
  if (query.sharesClass) return 'one class in the unnamed group and in a named one';
  const isShared = candidate.some(([id]) => context.providers.get(id)?.traits.includes(SHARING_TRAIT));
  if (isShared && query.hasNamedGroups) return 'a sharing provider in a request with groups';
  return query.hasFilterOnlyGroup ? 'a group without resources' : null;
}

/** Whether `candidate` sums to the request, and fits in the free capacity. */
function isValid(candidate: Candidate, { totals }: QueryFacts, { providers, usage }: CandidateContext): boolean {
  const sums = new Map<string, number>();
  const fits = candidate.every(([id, name, amount]) => {
    addToCount(sums, name, amount);
    const inventory = providers.get(id)?.inventories.find(({ resourceClass }) => resourceClass === name);
    if (!inventory || amount > inventory.maxUnit) return false;
    return (usage.get(`${id} ${name}`) ?? 0) + amount <= computeCapacity(inventory);
  });
  return fits && isDeepStrictEqual(sums, totals);
}
