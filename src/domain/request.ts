import { z } from 'zod';
import { addToCount } from '../lib/maps.ts';
import { type CapabilityFilter, capabilityFiltersInput } from './capability.ts';
import { groupNameInput } from './consumer.ts';
import { DomainError } from './errors.ts';
import {
  asZodTransform,
  listInput,
  requireDistinctBy,
  setInput,
  uuidInput,
  withDefault,
  withNullDefault,
} from './input.ts';
import { LIMITS } from './limits.ts';
import {
  BASE_CLASSES,
  formatTraitResource,
  positiveAmountInput,
  type ResourceAmount,
  resourcesInput,
} from './resources.ts';
import { aggregateFilterInput, type SetFilter, traitFilterInput } from './set-filter.ts';

export interface RequestGroup {
  /** Empty for the unnamed group, which may span providers. A named group is served by one. */
  readonly name: string;
  readonly resources: readonly ResourceAmount[];
  readonly count: number;
  readonly traits: SetFilter;
  readonly aggregates: SetFilter;
  readonly capabilities: readonly CapabilityFilter[];
  readonly inTree: string | null;
}

/** The normalized form of a request, whichever syntax it came in. */
export interface PlacementRequest {
  readonly groups: readonly RequestGroup[];
  /** The group policy ISOLATE is one more set here, of all named groups. */
  readonly isolate: readonly (readonly string[])[];
  readonly sameSubtree: readonly (readonly string[])[];
  readonly rootTraits: SetFilter;
  readonly rootCapabilities: readonly CapabilityFilter[];
}

/** The total amount of each class, over all groups and their copies. */
export function sumRequestAmounts({ groups }: PlacementRequest): Map<string, number> {
  const totals = new Map<string, number>();
  for (const { resources, count } of groups) {
    for (const { resourceClass, amount } of resources) addToCount(totals, resourceClass, amount * count);
  }
  return totals;
}

export function sumRequestResources(request: PlacementRequest): ResourceAmount[] {
  return Array.from(sumRequestAmounts(request), ([resourceClass, amount]) => ({ resourceClass, amount }));
}

/** For each trait that `request` requires of a group or of the root, the group's amounts under `formatTraitResource`. */
export function listRequiredTraitResources({ groups, rootTraits }: PlacementRequest): ResourceAmount[] {
  return groups.flatMap(({ traits, resources, count }) => {
    const requiredTraits = [...traits.anyOf, ...rootTraits.anyOf].filter((names) => names.length === 1).flat();
    const limitable = resources.filter(({ resourceClass }) => !BASE_CLASSES.includes(resourceClass));
    return [...new Set(requiredTraits)].flatMap((trait) =>
      limitable.map(({ resourceClass, amount }) => ({
        resourceClass: formatTraitResource({ resourceClass, trait }),
        amount: amount * count,
      })),
    );
  });
}

const groupInput = z.object({
  name: withDefault(groupNameInput, ''),
  resources: withDefault(resourcesInput, []),
  count: withDefault(positiveAmountInput, 1),
  traits: traitFilterInput,
  aggregates: aggregateFilterInput,
  capabilities: withDefault(capabilityFiltersInput, []),
  inTree: withNullDefault(uuidInput),
});

const groupSetsInput = withDefault(listInput(setInput(groupNameInput), LIMITS.groupsPerRequest), []);

const requestFields = z.object({
  groups: listInput(groupInput, LIMITS.groupsPerRequest).superRefine(requireDistinctBy((group) => group.name)),
  groupPolicy: z.enum(['NONE', 'ISOLATE']).nullish(),
  isolate: groupSetsInput,
  sameSubtree: groupSetsInput,
  rootTraits: traitFilterInput,
  rootCapabilities: withDefault(capabilityFiltersInput, []),
});

function createFieldError(message: string, ...field: (string | number)[]): DomainError {
  return new DomainError('INVALID', message, { field });
}

function normalizeRequest({ groupPolicy, ...request }: z.output<typeof requestFields>): PlacementRequest {
  const { groups, isolate, sameSubtree } = request;
  const named = groups.map((group) => group.name).filter((name) => name !== '');
  for (const [field, sets] of Object.entries({ isolate, sameSubtree })) {
    sets.forEach((set, index) => {
      const unknown = set.find((name) => !named.includes(name));
      if (unknown !== undefined) throw createFieldError(`no named group is called "${unknown}"`, field, index);
    });
  }
  groups.forEach(({ name, count, resources }, index) => {
    if (name === '' && count > 1)
      throw createFieldError('only a named group can have copies', 'groups', index, 'count');
    if (resources.length === 0 && !sameSubtree.some((set) => set.includes(name))) {
      throw createFieldError('only a named group in a sameSubtree set may have none', 'groups', index, 'resources');
    }
  });
  if (groups.every((group) => group.resources.length === 0))
    throw createFieldError('no group asks for resources', 'groups');
  if (groups.reduce((copies, group) => copies + group.count, 0) > LIMITS.groupsPerRequest) {
    throw createFieldError(`has more than the limit of ${LIMITS.groupsPerRequest} groups, copies included`, 'groups');
  }
  return groupPolicy === 'ISOLATE' ? { ...request, isolate: [...isolate, named] } : request;
}

/** A request in the `groups` syntax. */
export const groupedRequestInput = requestFields.transform(asZodTransform(normalizeRequest));
export type GroupedRequestInput = z.input<typeof groupedRequestInput>;
