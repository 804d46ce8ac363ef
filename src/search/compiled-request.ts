import type { PlacementRequest, RequestGroup } from '../domain/request.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { requireClasses, requireTraits } from '../fleet/lookup.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { addToCount } from '../lib/maps.ts';

/**
 * A requirement that needs one provider for each of its slots: one class of the unnamed group,
 * or all the copies of named groups that differ in nothing but their names.
 */
export interface Demand {
  /** The group whose filters apply. */
  readonly group: RequestGroup;
  readonly resources: readonly ResourceAmount[];
  /** The group name of each copy. */
  readonly names: string[];
  /** The index of its first copy in a candidate's picks. The other copies follow. */
  firstSlot: number;
  /** Set if the group has `inTree`. Returns the host of that provider, if it exists. */
  readonly findRequiredHost: (() => Host | undefined) | undefined;
  /** If set, the only provider that may serve it. */
  readonly pin: Provider | undefined;
  /** The demands that it may not share a provider with. Its own copies count. */
  readonly isolatedFrom: Set<Demand>;
}

type GroupSets = PlacementRequest['isolate'];

/** A named group, or one class of the unnamed group. */
export type RequestPart = RequestGroup | ResourceAmount;

/** For some parts of a request, the providers that their first copies must take. The host must reach them. */
export type Pins = ReadonlyMap<RequestPart, readonly Provider[]>;

export interface CompileOptions {
  /** Placement's rule before it had trees: a candidate takes from one provider of each. */
  readonly oneProviderPerTree?: boolean | undefined;
  /** Whether to exclude cordoned providers and their descendants. True by default. */
  readonly honourCordons?: boolean | undefined;
  readonly pins?: Pins | undefined;
}

/** A request, preprocessed for searching many hosts. Without pins, it stays valid as the fleet changes. */
export class CompiledRequest {
  /** The unnamed group's come first. */
  readonly demands: readonly Demand[];
  readonly slotCount: number = 0;
  /** For each group of the request, the slots that serve it. */
  readonly groups: readonly { readonly group: RequestGroup; readonly slots: number[] }[];
  readonly unnamed: RequestGroup | undefined;
  readonly isolate: readonly (readonly Demand[])[];
  readonly sameSubtree: readonly (readonly Demand[])[];
  /** The total requested amount of each class. */
  readonly totals = new Map<string, number>();
  /** For each class that several demands request, those demands. */
  readonly competingDemands: ReadonlyMap<string, readonly Demand[]>;
  readonly hasInterchangeableGroups: boolean;
  /** Whether two candidates can differ in their mappings alone, even with interchangeable groups collapsed. */
  readonly mayRepeatTotals: boolean;
  readonly fleet: Fleet;
  readonly request: PlacementRequest;
  readonly options: CompileOptions;

  constructor(fleet: Fleet, request: PlacementRequest, options: CompileOptions = {}) {
    this.fleet = fleet;
    this.request = request;
    this.options = options;
    checkNames(fleet, request);
    this.unnamed = request.groups.find((group) => group.name === '');
    this.demands = createDemands(fleet, request, this.unnamed, options.pins);

    const demandsByClass = new Map<string, Demand[]>();
    this.groups = request.groups.map((group) => ({ group, slots: [] }));
    const slotsByGroup = new Map(this.groups.map(({ group, slots }) => [group.name, slots]));
    for (const demand of this.demands) {
      demand.firstSlot = this.slotCount;
      for (const name of demand.names) slotsByGroup.get(name)?.push(this.slotCount++);
      for (const { resourceClass, amount } of demand.resources) {
        addToCount(this.totals, resourceClass, amount * demand.names.length);
        demandsByClass.getOrInsertComputed(resourceClass, () => []).push(demand);
      }
    }
    this.competingDemands = new Map([...demandsByClass].filter(([, demands]) => demands.length > 1));
    this.hasInterchangeableGroups = this.demands.some(({ names }) => names[0] !== names.at(-1));
    this.mayRepeatTotals =
      this.competingDemands.size > 0 || this.demands.some(({ resources }) => resources.length === 0);

    const findDemands = (set: readonly string[]): Demand[] =>
      this.demands.filter(({ group }) => set.includes(group.name));
    this.isolate = filterBindingSets(request.isolate, request).map(findDemands);
    this.sameSubtree = filterBindingSets(request.sameSubtree, request).map(findDemands);
    for (const set of this.isolate) for (const member of set) for (const other of set) member.isolatedFrom.add(other);
  }

  /** The hosts to search. `inTree` leaves one, unless that tree has a sharing provider. */
  get hosts(): readonly Host[] {
    for (const { findRequiredHost } of this.demands) {
      if (!findRequiredHost) continue;
      const host = findRequiredHost();
      if (!host) return [];
      if (!host.providers.some((provider) => provider.isSharing)) return [host];
    }
    return this.fleet.trees.hosts;
  }
}

export function checkNames(fleet: Fleet, { groups, rootTraits }: PlacementRequest): void {
  groups.forEach(({ resources, traits }, index) => {
    requireClasses(fleet, resources, ['groups', index, 'resources']);
    requireTraits(fleet, traits, ['groups', index, 'traits']);
  });
  requireTraits(fleet, rootTraits, ['rootTraits']);
}

function createDemands(
  fleet: Fleet,
  request: PlacementRequest,
  unnamed: RequestGroup | undefined,
  pins: Pins | undefined,
): Demand[] {
  const createDemand = (
    group: RequestGroup,
    resources: readonly ResourceAmount[],
    names: string[],
    pin: Provider | undefined,
  ): Demand => {
    const { inTree } = group;
    const findRequiredHost = inTree === null ? undefined : () => fleet.trees.get(inTree)?.host;
    return { group, resources, names, firstSlot: 0, findRequiredHost, pin, isolatedFrom: new Set() };
  };
  const sets = filterBindingSets([...request.isolate, ...request.sameSubtree], request);
  const demandsByKey = new Map<string, Demand>();
  for (const group of request.groups) {
    if (group === unnamed) continue;
    const groupKey = computeGroupKey(group, sets);
    for (let copy = 0; copy < group.count; copy++) {
      const pin = pins?.get(group)?.[copy];
      const key = pin ? groupKey + pin.id : groupKey;
      demandsByKey.getOrInsertComputed(key, () => createDemand(group, group.resources, [], pin)).names.push(group.name);
    }
  }
  const classes =
    unnamed?.resources.map((member) => createDemand(unnamed, [member], [''], pins?.get(member)?.[0])) ?? [];
  return [...classes, ...demandsByKey.values()];
}

/** Equal for interchangeable groups, whatever the order of their lists. */
function computeGroupKey(group: RequestGroup, sets: GroupSets): string {
  const { name, resources, traits, aggregates, capabilities, inTree } = group;
  const toSortedKeys = (items: readonly unknown[]): string[] =>
    [...new Set(items.map((item) => JSON.stringify(item)))].sort();
  return JSON.stringify([
    [resources, traits.anyOf, traits.forbidden, aggregates.anyOf, aggregates.forbidden, capabilities].map(toSortedKeys),
    inTree,
    sets.map((set) => set.includes(name)),
  ]);
}

/** Drops the sets of one single copy: they constrain nothing, and must not distinguish interchangeable groups. */
function filterBindingSets(sets: GroupSets, { groups }: PlacementRequest): GroupSets {
  return sets.filter((set) => set.length > 1 || groups.some(({ name, count }) => name === set[0] && count > 1));
}
