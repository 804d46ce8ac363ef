import {
  type NameFilter,
  parseAggregates,
  parseResources,
  parseTraits,
  parseTree,
  QueryStringError,
  type QuerySyntax,
  splitItems,
} from './query-values.ts';
import type { GroupedRequestInput } from './request.ts';
import type { ResourceAmount } from './resources.ts';
import { findUnsatisfiableChoices } from './set-filter.ts';

/** Each key of a query string, with its values in the order given. */
export type Query = ReadonlyMap<string, readonly string[]>;

export interface QueryGroup {
  readonly name: string;
  resources: ResourceAmount[];
  traits?: NameFilter;
  aggregates?: NameFilter;
  inTree?: string;
}

/** A syntactically valid request. Its class and trait names are not checked yet. */
export interface QueryRequest extends GroupedRequestInput {
  readonly groups: QueryGroup[];
  readonly rootTraits: NameFilter | undefined;
}

export const GROUP_KEYS = ['resources', 'required', 'member_of', 'in_tree'] as const;
export const GROUP_SUFFIX = '[a-zA-Z0-9_-]{1,64}';
const GROUP_KEY = new RegExp(`^(${GROUP_KEYS.join('|')})(${GROUP_SUFFIX})?$`);
const OTHER_KEYS = ['group_policy', 'root_required', 'same_subtree', 'limit'];
const REPEATABLE_KEY = /^(required|member_of|same_subtree)/;

const LATEST_SYNTAX: QuerySyntax = {
  forbiddenTraits: true,
  anyTraits: true,
  repeatedMemberOf: true,
  forbiddenAggregates: true,
  sameSubtree: true,
};

/** Parses the query string of Placement's `GET /allocation_candidates`, in its latest syntax. */
export function parseQueryString(text: string): GroupedRequestInput {
  const query = splitQuery(text.trim());
  for (const [key, values] of query) {
    if (!GROUP_KEY.test(key) && !OTHER_KEYS.includes(key))
      throw new QueryStringError(`Unknown query parameter '${key}'`);
    if (!REPEATABLE_KEY.test(key)) checkSingleValue(key, values);
  }
  return parseRequestQuery(query, LATEST_SYNTAX);
}

export function splitQuery(text: string): Query {
  const query = new Map<string, string[]>();
  for (const [key, value] of new URLSearchParams(text)) {
    query.getOrInsert(key, []).push(value);
  }
  return query;
}

/** Parses the keys that form a request, and ignores the others. */
export function parseRequestQuery(query: Query, syntax: QuerySyntax): QueryRequest {
  const rootTraits = parseRootTraits(query.get('root_required'));
  const sameSubtree = (query.get('same_subtree') ?? []).map(splitItems);
  if (sameSubtree.some((names) => names.includes(''))) {
    throw new QueryStringError('Empty string (unsuffixed group) can not be specified in `same_subtree` ', 'bad_value');
  }
  const groups = parseGroups(query, syntax);
  if (syntax.sameSubtree) checkSubtrees(groups, new Set(sameSubtree.flat()));
  else checkAllHaveResources(groups);
  checkTraitConflicts(groups);
  return { groups, rootTraits, sameSubtree, groupPolicy: parseGroupPolicy(query.get('group_policy')?.[0]?.trim()) };
}

function checkSingleValue(key: string, values: readonly string[]): void {
  if (values.length > 1)
    throw new QueryStringError(`Query parameter '${key}' may be specified only once.`, 'duplicate_key');
}

function parseGroupPolicy(value: string | undefined): GroupedRequestInput['groupPolicy'] {
  if (value === undefined) return undefined;
  if (value === 'none' || value === 'isolate') return value === 'none' ? 'NONE' : 'ISOLATE';
  throw new QueryStringError(`group_policy must be none or isolate, not '${value}'`);
}

function parseRootTraits(values: readonly string[] | undefined): NameFilter | undefined {
  if (!values) return undefined;
  checkSingleValue('root_required', values);
  const traits = parseTraits(values, { forbiddenTraits: true, anyTraits: false });
  const conflicts = [...new Set(findUnsatisfiableChoices(traits).flat())].join(', ');
  if (conflicts === '') return traits;
  throw new QueryStringError(
    `Conflicting required and forbidden traits found in root_required: ${conflicts}`,
    'bad_value',
  );
}

function parseGroups(query: Query, syntax: QuerySyntax): QueryGroup[] {
  const groups = new Map<string, QueryGroup>();
  for (const [key, values] of query) {
    const [, field, name = ''] = GROUP_KEY.exec(key) ?? [];
    if (!field) continue;
    const group = groups.getOrInsert(name, { name, resources: [] });
    if (field === 'required') group.traits = parseTraits(values, syntax);
    else if (field === 'member_of') group.aggregates = parseAggregates(key, values, syntax);
    else if (field === 'in_tree') group.inTree = values.map(parseTree).at(-1);
    else group.resources = values.map(parseResources).at(-1) ?? [];
  }
  return [...groups.values()];
}

function formatPythonList(names: readonly string[]): string {
  return `[${names.map((name) => `'${name}'`).join(', ')}]`;
}

function checkSubtrees(groups: readonly QueryGroup[], inSubtrees: ReadonlySet<string>): void {
  const resourceless = groups.filter((group) => group.resources.length === 0).map((group) => group.name);
  if (resourceless.length === groups.length) {
    throw new QueryStringError('There must be at least one resources or resources[$S] parameter.', 'missing_value');
  }
  const outsideSubtrees = resourceless.filter((name) => !inSubtrees.has(name));
  if (outsideSubtrees.length > 0) {
    const rule = 'Resourceless suffixed group request should be specified in `same_subtree` query param';
    throw new QueryStringError(`${rule}: bad group(s) - ${formatPythonList(outsideSubtrees)}.`, 'bad_value');
  }
  const names = new Set(groups.map((group) => group.name));
  const unknown = [...inSubtrees].filter((name) => !names.has(name));
  if (unknown.length > 0) {
    const rule = 'Real suffixes should be specified in `same_subtree`';
    throw new QueryStringError(
      `${rule}: ${formatPythonList(unknown)} not found in ${formatPythonList([...names])}.`,
      'bad_value',
    );
  }
}

function checkAllHaveResources(groups: readonly QueryGroup[]): void {
  const resourceless = groups.filter((group) => group.resources.length === 0);
  const checkNoOrphans = (orphans: readonly QueryGroup[], key: string, noun: string, separator: string): void => {
    if (orphans.length === 0) return;
    const keys = orphans.map(({ name }) => key + name).join(', ');
    throw new QueryStringError(
      `All ${noun} parameters must be associated with resources.${separator}Found the following orphaned ${noun} keys: ${keys}`,
    );
  };
  const withTraits = resourceless.filter(({ traits }) => traits?.anyOf.length);
  const withAggregates = resourceless.filter(({ aggregates }) => aggregates);
  checkNoOrphans(withTraits, 'required', 'traits', '  ');
  checkNoOrphans(withAggregates, 'member_of', 'member_of', ' ');
  if (resourceless.length > 0) throw new QueryStringError('All request groups must specify resources.');
  if (groups.length > 0) return;
  throw new QueryStringError('At least one request group (`resources` or `resources{$S}`) is required.');
}

function checkTraitConflicts(groups: readonly QueryGroup[]): void {
  const conflicts = groups.flatMap(({ name, traits }) =>
    (traits ? findUnsatisfiableChoices(traits) : []).map(
      (names) => `required${name}: (${names.toSorted().join(', ')})`,
    ),
  );
  if (conflicts.length === 0) return;
  throw new QueryStringError(
    `Conflicting required and forbidden traits found in the following traits keys: ${conflicts.sort().join(', ')}`,
  );
}
