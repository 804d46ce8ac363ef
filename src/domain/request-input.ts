import { z } from 'zod';
import { DomainError, withFieldPath } from './errors.ts';
import { parseExtraSpecs } from './extra-specs.ts';
import { asZodTransform, hasAtMostValues } from './input.ts';
import { LIMITS } from './limits.ts';
import { parseQueryString } from './query-string.ts';
import { type GroupedRequestInput, groupedRequestInput, type PlacementRequest } from './request.ts';

export interface RequestInput extends Omit<GroupedRequestInput, 'groups'> {
  readonly groups?: GroupedRequestInput['groups'] | null | undefined;
  /** Placement's query string. */
  readonly query?: string | null | undefined;
  /** A Nova flavor's extra specs. */
  readonly extraSpecs?: unknown;
}

const syntaxInput = z.looseObject({
  query: z.string().max(LIMITS.headerBytes).nullish(),
  extraSpecs: z
    .record(
      z.string(),
      z
        .union([z.string(), z.number(), z.boolean()], 'must be a string')
        .transform(String)
        .pipe(z.string().max(LIMITS.headerBytes)),
    )
    .nullish(),
});

function convertToGroups({ query, extraSpecs, ...rest }: z.output<typeof syntaxInput>): GroupedRequestInput {
  const input = rest as RequestInput;
  if ([input.groups, query, extraSpecs].filter((syntax) => syntax != null).length !== 1) {
    throw new DomainError('INVALID', 'give exactly one of groups, query and extraSpecs');
  }
  if (input.groups) return input as GroupedRequestInput;
  const parsed = extraSpecs
    ? withFieldPath(['extraSpecs'], () => parseExtraSpecs(extraSpecs))
    : withFieldPath(['query'], () => parseQueryString(query as string));
  return mergeConstraints(parsed, input);
}

/** Adds the request-wide constraints of `input` to those that were `parsed` from its query string or extra specs. */
function mergeConstraints(parsed: GroupedRequestInput, input: RequestInput): GroupedRequestInput {
  if (parsed.groupPolicy && input.groupPolicy && parsed.groupPolicy !== input.groupPolicy) {
    throw new DomainError('INVALID', 'contradicts group_policy', { field: ['groupPolicy'] });
  }
  const concatLists = <Item>(getList: (request: RequestInput) => readonly Item[] | null | undefined): Item[] => [
    ...(getList(input) ?? []),
    ...(getList(parsed) ?? []),
  ];
  return {
    groups: parsed.groups,
    groupPolicy: parsed.groupPolicy ?? input.groupPolicy,
    isolate: concatLists((request) => request.isolate),
    sameSubtree: concatLists((request) => request.sameSubtree),
    rootCapabilities: concatLists((request) => request.rootCapabilities),
    rootTraits: {
      required: concatLists((request) => request.rootTraits?.required),
      forbidden: concatLists((request) => request.rootTraits?.forbidden),
      anyOf: concatLists((request) => request.rootTraits?.anyOf),
    },
  };
}

/** Nested lists can each be within their own limit and still be expensive to validate, so the total is checked first. */
function checkRequestSize(input: unknown): unknown {
  if (hasAtMostValues(input, LIMITS.requestValues)) return input;
  const field = Object.entries(input as object).find(([, value]) => !hasAtMostValues(value, LIMITS.requestValues));
  throw new DomainError('INVALID', `has more than the limit of ${LIMITS.requestValues} values`, {
    field: field ? [field[0]] : [],
  });
}

/** A request in any of its three syntaxes. */
export const requestInput = z
  .transform(asZodTransform(checkRequestSize))
  .pipe(syntaxInput)
  .transform(asZodTransform(convertToGroups))
  .pipe(groupedRequestInput) as unknown as z.ZodType<PlacementRequest, RequestInput>;
