import type { CapabilityOperator as Operator } from '../../domain/capability.ts';
import { type FieldPath, withFieldPath } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import type { PlacementRequest } from '../../domain/request.ts';
import { type RequestInput, requestInput } from '../../domain/request-input.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { NameResolver } from '../../service/names.ts';
import { builder } from '../builder.ts';
import { defineEnum } from '../enums.ts';

export const ResourceAmountInput = builder.inputType('ResourceAmountInput', {
  description: 'An amount of one class.',
  fields: (t) => ({
    resourceClass: t.string({ required: true, description: 'Such as VCPU or CUSTOM_GOLD.' }),
    amount: t.field({ type: 'Amount', required: true, description: "In the class's unit." }),
  }),
});

export const TraitFilterInput = builder.inputType('TraitFilterInput', {
  description: 'A condition on traits. All its parts must hold.',
  fields: (t) => ({
    required: t.stringList({ description: 'It has all of these.' }),
    forbidden: t.stringList({ description: 'It has none of these.' }),
    anyOf: t.field({ type: t.listRef(t.listRef('String')), description: 'It has at least one from each list.' }),
  }),
});

export const AggregateFilterInput = builder.inputType('AggregateFilterInput', {
  description: 'A condition on aggregate membership, by id or name. An unknown id has no members.',
  fields: (t) => ({
    required: t.idList({ description: 'It is in all of these.' }),
    forbidden: t.idList({ description: 'It is in none of these.' }),
    anyOf: t.field({ type: t.listRef(t.listRef('ID')), description: 'It is in at least one from each list.' }),
  }),
});

const CapabilityOperator = defineEnum<Operator>(
  'CapabilityOperator',
  'How a capability is compared: as numbers if the value given is a number, else as text.',
  {
    EQ: 'Equal to the value.',
    NE: 'Present, and not equal to the value.',
    LT: 'Less than the value.',
    LTE: 'At most the value.',
    GT: 'Greater than the value.',
    GTE: 'At least the value.',
    ONE_OF: 'Equal to one string of the list.',
    CONTAINS: 'A string with the value inside it, or a list with the value as an element.',
    CONTAINS_ALL: 'Contains every string of the list.',
    HAS_SUBSTRING: 'A string with the value inside it, or a list with such a string.',
    EXISTS: 'Present, with any value.',
  },
);

export const CapabilityFilterInput = builder.inputType('CapabilityFilterInput', {
  description: 'A condition on one capability. A provider that lacks the key fails it.',
  fields: (t) => ({
    key: t.string({ required: true, description: "The capability's key." }),
    operator: t.field({ type: CapabilityOperator, required: true, description: 'How to compare.' }),
    value: t.field({ type: 'CapabilityValue', description: 'What to compare with. EXISTS takes none.' }),
  }),
});

const GroupPolicy = defineEnum(
  'GroupPolicy',
  'Whether named groups may share a provider. NONE if the request does not say.',
  {
    NONE: 'Named groups may share a provider.',
    ISOLATE: 'Named groups are placed on distinct providers.',
  },
);

const RequestGroupInput = builder.inputType('RequestGroupInput', {
  description: 'A set of resources, and the conditions on their providers.',
  fields: (t) => ({
    name: t.string({
      description:
        'A named group is served by one provider. The one unnamed group may span a tree and its sharing providers.',
    }),
    resources: t.field({
      type: [ResourceAmountInput],
      description: 'Its resources. Only a named group in a `sameSubtree` set may have none.',
    }),
    count: t.int({
      defaultValue: 1,
      description:
        'This many interchangeable copies of a named group, such as eight GPUs. Each copy is placed like a group ' +
        'of its own: copies may share a provider unless ISOLATE or an `isolate` set names the group, and a ' +
        '`sameSubtree` set covers them all. They make one mapping, with one allocation a copy.',
    }),
    traits: t.field({
      type: TraitFilterInput,
      description: "Of a named group's provider, or of the unnamed group's providers together.",
    }),
    aggregates: t.field({
      type: AggregateFilterInput,
      description: "Of each of its providers. In the unnamed group, a root's aggregates count for its whole tree.",
    }),
    capabilities: t.field({ type: [CapabilityFilterInput], description: "Conditions on its provider's capabilities." }),
    inTree: t.id({ description: 'Restricts its providers to the tree of this provider, given by id or name.' }),
  }),
});

export const PlacementRequestInput = builder.inputType('PlacementRequestInput', {
  description: 'The requested resources and constraints. Give exactly one of `groups`, `query` and `extraSpecs`.',
  fields: (t) => ({
    groups: t.field({ type: [RequestGroupInput], description: 'The request, group by group.' }),
    query: t.string({
      description: "Placement's query string: resources1=DISK_GB:50&resources2=DISK_GB:25&group_policy=none",
    }),
    extraSpecs: t.field({ type: 'JSON', description: "A Nova flavor's extra specs, as an object of strings." }),
    groupPolicy: t.field({ type: GroupPolicy, description: 'Whether named groups may share a provider.' }),
    isolate: t.field({
      type: t.listRef(t.listRef('String')),
      description: 'Each set of named groups is placed on distinct providers.',
    }),
    sameSubtree: t.field({
      type: t.listRef(t.listRef('String')),
      description: "In each set of named groups, one's provider is an ancestor of, or the same as, all the others'.",
    }),
    rootTraits: t.field({ type: TraitFilterInput, description: "A condition on the traits of the tree's root." }),
    rootCapabilities: t.field({
      type: [CapabilityFilterInput],
      description: "Conditions on the capabilities of the tree's root.",
    }),
  }),
});

export const REQUEST_OPTIONS = {
  type: PlacementRequestInput,
  required: true,
  description: 'The requested resources and constraints.',
} as const;

/** Parses the request at `path` of a query's arguments, and calls `callback` with it. Errors have that path. */
export function withRequest<T>(
  fleet: Fleet,
  input: RequestInput,
  path: FieldPath,
  callback: (request: PlacementRequest) => T,
): T {
  return withFieldPath(path, () => callback(parseInput(requestInput, new NameResolver(fleet).resolveRequest(input))));
}
