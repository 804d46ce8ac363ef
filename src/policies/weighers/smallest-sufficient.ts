import { z } from 'zod';
import { type CapabilityFilter, parseCapabilityNumber } from '../../domain/capability.ts';
import type { PlacementRequest } from '../../domain/request.ts';
import { sumResources } from '../../domain/resources.ts';
import type { Provider } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import type { Candidate } from '../../search/candidate.ts';
import { type CandidateScorer, defineWeigher } from '../rules.ts';
import { classesOption } from './fullness.ts';

export const smallestSufficient = defineWeigher({
  name: 'smallest-sufficient',
  description:
    'Prefers the machine that exceeds the request least: in the capabilities that it asks "at least" of, ' +
    'else in the requested classes. `classes` measures by those classes instead.',
  weighs: 'candidates',
  options: z.strictObject({ classes: classesOption }),
  prepare: ({ request }, { classes }) =>
    !classes && hasCapabilityLowerBound(request)
      ? createCapabilityScorer(request)
      : createClassScorer(request, classes),
});

export function hasCapabilityLowerBound({ rootCapabilities, groups }: PlacementRequest): boolean {
  return rootCapabilities.some(isLowerBound) || groups.some((group) => group.capabilities.some(isLowerBound));
}

function isLowerBound({ operator, value }: CapabilityFilter): boolean {
  return (operator === 'GTE' || operator === 'GT') && typeof value === 'number';
}

/** 1 for an exact fit, and towards 0 as `available` exceeds `required`. */
function computeTightness(required: number, available: number): number {
  return available > required ? (Math.abs(required) + 1) / (Math.abs(required) + 1 + available - required) : 1;
}

function computeMean(values: readonly number[]): number {
  return sum(values) / values.length;
}

function createCapabilityScorer({ rootCapabilities, groups }: PlacementRequest): CandidateScorer {
  const scoreProvider = ({ capabilities }: Provider, { key, value }: CapabilityFilter): number =>
    computeTightness(parseCapabilityNumber(value ?? 0), parseCapabilityNumber(capabilities.get(key)));
  const measures = [
    ...rootCapabilities.filter(isLowerBound).map((filter) => (candidate: Candidate) => {
      return scoreProvider(candidate.host.root, filter);
    }),
    ...groups.flatMap(({ name, capabilities }) =>
      capabilities.filter(isLowerBound).map((filter) => (candidate: Candidate) => {
        const allocations = candidate.groupAllocations.filter(({ group }) => group === name);
        return computeMean(allocations.map(({ provider }) => scoreProvider(provider, filter)));
      }),
    ),
  ];
  return { score: (candidate) => computeMean(measures.map((measure) => measure(candidate))) };
}

function createClassScorer(
  { groups }: PlacementRequest,
  optionClasses: readonly string[] | undefined,
): CandidateScorer {
  const amounts = new Map(sumResources(groups).map(({ resourceClass, amount }) => [resourceClass, amount]));
  const classes = optionClasses ?? [...amounts.keys()];
  const scoreCapacities = (getCapacity: (resourceClass: string) => number): number =>
    computeMean(classes.map((name) => computeTightness(amounts.get(name) ?? 0, getCapacity(name))));
  return {
    score: ({ host }) =>
      scoreCapacities((name) => sum(host.providers.map(({ inventories }) => inventories.get(name)?.capacity ?? 0))),
    getSizeBound: (capacities) => scoreCapacities((name) => capacities.get(name)?.min ?? 0),
  };
}
