import { type CapabilityFilter, type CapabilityOperator, matchesCapability } from '../domain/capability.ts';
import type { PlacementRequest, RequestGroup } from '../domain/request.ts';
import { hasAny, isEmptyFilter, NO_FILTER, type SetFilter } from '../domain/set-filter.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { sum } from '../lib/numbers.ts';
import { SearchBudget } from '../search/budget.ts';
import { CompiledRequest, type Demand } from '../search/compiled-request.ts';
import { canServe, countFittingCopies, matchesRoot } from '../search/eligibility.ts';
import { HostSearch } from '../search/host-search.ts';
import { describeMaxCopies, describeNearestAmount, describeNearestValue, findMax } from './nearest-miss.ts';

/** One step of an explanation: a relaxation of the request. A host that fails it cannot fit the request. */
export interface Stage {
  readonly constraint: string;
  /** Whether an explanation omits it when it excludes no host. */
  readonly isImplicit?: boolean;
  passes(host: Host): boolean;
  /** Describes the one of `hosts`, which all fail, that came closest. `isEmpty` says that usage is ignored. */
  describeNearestMiss?(hosts: readonly Host[], isEmpty: boolean): string | undefined;
}

/** Groups beyond this many different ones appear only in the stage that tests all groups together. */
const MAX_DETAILED_GROUPS = 8;

const NO_GROUP_FILTERS = { traits: NO_FILTER, aggregates: NO_FILTER, capabilities: [], inTree: null };
const EMPTY_REQUEST: PlacementRequest = {
  groups: [],
  isolate: [],
  sameSubtree: [],
  rootTraits: NO_FILTER,
  rootCapabilities: [],
};

const OPERATOR_SYMBOLS: Partial<Record<CapabilityOperator, string>> = {
  EQ: '=',
  NE: '!=',
  LT: '<',
  LTE: '<=',
  GT: '>',
  GTE: '>=',
};

/** The stages that test what a host is: its classes, aggregates, traits and capabilities, whatever the amounts. */
export function createPropertyStages(compiled: CompiledRequest): Stage[] {
  const groupStages = getDetailedGroups(compiled).flatMap((group) => createGroupPropertyStages(compiled, group));
  return [...createRootStages(compiled.request), ...groupStages];
}

/** The stages that test amounts, by the real search. The last one passes exactly the hosts where the request fits. */
export function createAmountStages(compiled: CompiledRequest): Stage[] {
  const { request } = compiled;
  const stages = getDetailedGroups(compiled).flatMap((group) => createGroupAmountStages(compiled, group));
  const allGroups = { ...EMPTY_REQUEST, groups: request.groups };
  if (request.groups.length > 1) stages.push(createSearchStage(compiled, 'all groups together', allGroups));
  if (compiled.isolate.length > 0) {
    const isolated = { ...allGroups, isolate: request.isolate };
    stages.push(createSearchStage(compiled, 'isolated groups on different providers', isolated));
  }
  if (compiled.sameSubtree.length > 0) {
    const sets = request.sameSubtree
      .slice(0, MAX_DETAILED_GROUPS)
      .map((names) => names.map((name) => `"${name}"`).join(' with '));
    stages.push({
      ...createSearchStage(compiled, `the same subtree for ${sets.join(', and for ')}`, request),
      describeNearestMiss: (hosts) => describeMaxCopies(compiled, hosts),
    });
  }
  return stages;
}

function getDetailedGroups({ demands }: CompiledRequest): RequestGroup[] {
  return [...new Set(demands.map(({ group }) => group))].slice(0, MAX_DETAILED_GROUPS);
}

function createRootStages({ rootTraits, rootCapabilities }: PlacementRequest): Stage[] {
  const createStage = (constraint: string, part: Partial<PlacementRequest>): Stage => {
    const request = { ...EMPTY_REQUEST, ...part };
    return { constraint: `root: ${constraint}`, passes: (host) => matchesRoot(host, request) };
  };
  return [
    ...(isEmptyFilter(rootTraits) ? [] : [createStage(`traits ${formatSetFilter(rootTraits)}`, { rootTraits })]),
    ...rootCapabilities.map((filter) => ({
      ...createStage(formatCapabilityFilter(filter), { rootCapabilities: [filter] }),
      describeNearestMiss: (hosts: readonly Host[]) =>
        describeNearestValue(
          hosts.map(({ root }) => root),
          filter,
        ),
    })),
  ];
}

function createGroupPropertyStages(compiled: CompiledRequest, group: RequestGroup): Stage[] {
  const { traits, aggregates, capabilities, inTree } = group;
  const demand = compiled.demands.find((entry) => entry.group === group) as Demand;
  const stages: Stage[] = [];
  let relaxed: RequestGroup = { ...group, ...NO_GROUP_FILTERS, resources: [] };

  /** Returns a function that finds the providers of a host that could serve part of `part` if amounts did not matter. */
  const createProviderFinder = (part: RequestGroup): ((host: Host) => Provider[]) => {
    const withoutAmounts = { ...demand, group: part, resources: [] };
    if (part.inTree === null) withoutAmounts.findRequiredHost = undefined;
    const isEligible = (provider: Provider): boolean => {
      const hasClass = ({ resourceClass }: { resourceClass: string }) => provider.inventories.has(resourceClass);
      const hasClasses = part.name === '' ? part.resources.some(hasClass) : part.resources.every(hasClass);
      return hasClasses && canServe(provider, withoutAmounts);
    };
    return (host) => getUsableProviders(compiled, host).filter(isEligible);
  };
  const addStage = (constraint: string, change: Partial<RequestGroup>, extras?: Partial<Stage>): void => {
    relaxed = { ...relaxed, ...change };
    const part = relaxed;
    const findProviders = createProviderFinder(part);
    const passes = (host: Host): boolean => coversGroup(findProviders(host), part);
    stages.push({ constraint: formatGroupPrefix(group) + constraint, passes, ...extras });
  };

  for (const resource of group.resources) {
    const resources = [...relaxed.resources, resource];
    addStage(`an inventory of ${resource.resourceClass}`, { resources }, { isImplicit: true });
  }
  if (inTree !== null) addStage(`in the tree of ${inTree}`, { inTree });
  if (!isEmptyFilter(aggregates)) addStage(`aggregates ${formatSetFilter(aggregates)}`, { aggregates });
  if (!isEmptyFilter(traits)) addStage(`traits ${formatSetFilter(traits)}`, { traits });
  for (const filter of capabilities) {
    const previous = relaxed;
    const describeNearestMiss = (hosts: readonly Host[]): string | undefined =>
      describeNearestValue(hosts.flatMap(createProviderFinder(previous)), filter);
    addStage(
      formatCapabilityFilter(filter),
      { capabilities: [...previous.capabilities, filter] },
      { describeNearestMiss },
    );
  }
  return stages;
}

/** The unnamed group may take each class, trait and capability from a different one of `providers`. */
function coversGroup(providers: readonly Provider[], { resources, traits, capabilities }: RequestGroup): boolean {
  return (
    providers.length > 0 &&
    resources.every(({ resourceClass }) => providers.some(({ inventories }) => inventories.has(resourceClass))) &&
    traits.anyOf.every((names) => providers.some((provider) => hasAny(provider.traits, names))) &&
    capabilities.every((filter) =>
      providers.some((entry) => matchesCapability(entry.capabilities.get(filter.key), filter)),
    )
  );
}

function createGroupAmountStages(compiled: CompiledRequest, group: RequestGroup): Stage[] {
  const demand = compiled.demands.find((entry) => entry.group === group) as Demand;
  const stages: Stage[] = [];
  const isUnnamed = group.name === '';
  // The unnamed group's required traits may be on the provider of a class that a later stage adds.
  const deferredFilters = { traits: { ...group.traits, anyOf: [] }, capabilities: [] };
  let relaxed: RequestGroup = { ...group, count: 1, resources: [], ...(isUnnamed && deferredFilters) };
  const addStage = (constraint: string, change: Partial<RequestGroup>, extras?: Partial<Stage>): void => {
    relaxed = { ...relaxed, ...change };
    const request = { ...EMPTY_REQUEST, groups: [relaxed] };
    stages.push({ ...createSearchStage(compiled, formatGroupPrefix(group) + constraint, request), ...extras });
  };

  for (const resource of group.resources) {
    const previous = { ...demand, resources: isUnnamed ? [] : relaxed.resources };
    const describeNearestMiss = (hosts: readonly Host[], isEmpty: boolean): string | undefined => {
      const providers = hosts.flatMap((host) =>
        getUsableProviders(compiled, host).filter((provider) => canServe(provider, previous)),
      );
      return describeNearestAmount(providers, resource, isEmpty);
    };
    const resources = [...relaxed.resources, resource];
    addStage(`${resource.amount} ${resource.resourceClass}`, { resources }, { describeNearestMiss });
  }
  if (isUnnamed && group.traits.anyOf.length + group.capabilities.length > 0) {
    addStage('those amounts on providers with the required traits and capabilities', group, { isImplicit: true });
  }
  const count = demand.names.length;
  if (count > 1) {
    const countCopies = (host: Host): number =>
      sum(
        getUsableProviders(compiled, host).map((entry) =>
          canServe(entry, demand) ? countFittingCopies(entry, demand) : 0,
        ),
      );
    const describeNearestMiss = (hosts: readonly Host[]): string | undefined => {
      const nearest = findMax(hosts, countCopies);
      return nearest && `"${nearest.root.name}" has room for ${countCopies(nearest)}`;
    };
    addStage(`${count} copies of it`, { count }, { describeNearestMiss });
  }
  return stages;
}

function createSearchStage({ fleet, options }: CompiledRequest, constraint: string, request: PlacementRequest): Stage {
  const compiled = new CompiledRequest(fleet, request, options);
  const budget = new SearchBudget();
  return {
    constraint,
    // A host whose search reaches the limit is not shown as excluded.
    passes(host) {
      budget.isExhausted = false;
      return HostSearch.open(compiled, host, budget)?.next() || budget.isExhausted;
    },
  };
}

function getUsableProviders({ fleet }: CompiledRequest, host: Host): Provider[] {
  return fleet.trees.getReachableProviders(host).filter(({ isCordoned }) => !isCordoned);
}

function formatGroupPrefix({ name }: RequestGroup): string {
  return name === '' ? '' : `group "${name}": `;
}

function formatSetFilter({ anyOf, forbidden }: SetFilter): string {
  return [...anyOf.map((names) => names.join(' or ')), ...forbidden.map((name) => `not ${name}`)].join(', ');
}

function formatCapabilityFilter({ key, operator, value }: CapabilityFilter): string {
  const verb = OPERATOR_SYMBOLS[operator] ?? operator.toLowerCase().replace('_', ' ');
  return operator === 'EXISTS' ? `${key} exists` : `${key} ${verb} ${JSON.stringify(value)}`;
}
