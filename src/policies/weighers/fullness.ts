import { z } from 'zod';
import { symbolicNameInput } from '../../domain/names.ts';
import { type PlacementRequest, sumRequestAmounts } from '../../domain/request.ts';
import type { Host } from '../../fleet/provider.ts';
import type { Candidate } from '../../search/candidate.ts';
import { type CandidateScorer, defineWeigher } from '../rules.ts';

export const classesOption = z.array(symbolicNameInput).min(1).optional();

/** The share of a score that the chosen providers decide. It is small, so that it only chooses within a host. */
const PROVIDER_WEIGHT = 0.001;

export const spread = defineWeigher({
  name: 'spread',
  description:
    'Prefers the host, and in it the providers, left emptiest in `classes` (by default, those requested). ' +
    'With `exceptDevices`, it does not apply to a request for a device.',
  weighs: 'candidates',
  options: z.strictObject({ classes: classesOption, exceptDevices: z.boolean().default(false) }),
  prepare: ({ request, statistics }, { classes, exceptDevices }) =>
    exceptDevices && requestsAnyClass(request, statistics.deviceClasses)
      ? undefined
      : createFullnessScorer(request, classes, 'emptiest'),
});

export const stack = defineWeigher({
  name: 'stack',
  description: 'Prefers the host, and in it the providers, left fullest in `classes` (by default, those requested).',
  weighs: 'candidates',
  options: z.strictObject({ classes: classesOption }),
  prepare: ({ request }, { classes }) => createFullnessScorer(request, classes, 'fullest'),
});

export function requestsAnyClass({ groups }: PlacementRequest, classes: ReadonlySet<string>): boolean {
  return groups.some(({ resources }) => resources.some(({ resourceClass }) => classes.has(resourceClass)));
}

/**
 * Scores the mean fullness after the placement. That is the fullness before it, which bounds the host,
 * plus the mean of `amount / capacity`, which bounds the size.
 */
function createFullnessScorer(
  request: PlacementRequest,
  optionClasses: readonly string[] | undefined,
  preference: 'emptiest' | 'fullest',
): CandidateScorer {
  const amounts = sumRequestAmounts(request);
  const classes = optionClasses ?? [...amounts.keys()];
  const prefersFullest = preference === 'fullest';
  const isSingleAllocation = (resourceClass: string): boolean => {
    const groups = request.groups.filter(({ resources }) =>
      resources.some((resource) => resource.resourceClass === resourceClass),
    );
    return groups.length === 1 && groups[0]?.count === 1;
  };
  const minIncrements = classes.map(
    (name) => (amounts.get(name) ?? 0) * (isSingleAllocation(name) ? 1 : 1 - PROVIDER_WEIGHT),
  );

  /** Averages over the classes that the host has. A host that has none of them scores 0. */
  const scoreMean = <Subject>(subject: Subject, compute: (subject: Subject, name: string) => number | undefined) => {
    let total = 0;
    let classCount = 0;
    for (const resourceClass of classes) {
      const fullness = compute(subject, resourceClass);
      if (fullness === undefined) continue;
      total += fullness;
      classCount++;
    }
    if (classCount === 0) return 0;
    return prefersFullest ? total / classCount : 1 - total / classCount;
  };
  const boundFullness = (host: Host, name: string) => boundFullnessBefore(host, name, prefersFullest);

  return {
    score: (candidate) => scoreMean(candidate, computeFullnessAfter),
    getHostBound: (host) => scoreMean(host, boundFullness),
    getSizeBound(capacities) {
      let total = 0;
      let classCount = 0;
      for (let index = 0; index < classes.length; index++) {
        const resourceClass = classes[index] as string;
        const range = capacities.get(resourceClass);
        // The hosts may or may not have a class that is not requested. Assume whichever gives the higher bound.
        if (range ? range.min > 0 : !prefersFullest) classCount++;
        if (!range || range.min === 0) continue;
        if (prefersFullest) total += (amounts.get(resourceClass) as number) / range.min;
        else total -= (minIncrements[index] as number) / range.max;
      }
      return classCount === 0 ? 0 : total / classCount;
    },
  };
}

/** The host's fullness now, with the most favourable value that the choice of providers can contribute. */
function boundFullnessBefore(host: Host, resourceClass: string, prefersFullest: boolean): number | undefined {
  let capacity = 0;
  let used = 0;
  let providerCount = 0;
  let minProviderFullness = 1;
  for (const { inventories } of host.providers) {
    const inventory = inventories.get(resourceClass);
    if (!inventory?.capacity) continue;
    capacity += inventory.capacity;
    used += inventory.capacity - inventory.free;
    providerCount++;
    minProviderFullness = Math.min(minProviderFullness, 1 - inventory.free / inventory.capacity);
  }
  if (providerCount <= 1) return providerCount === 0 ? undefined : used / capacity;
  return blendFullness(used / capacity, prefersFullest ? 1 : minProviderFullness);
}

function computeFullnessAfter({ host, totals }: Candidate, resourceClass: string): number | undefined {
  let capacity = 0;
  let used = 0;
  for (const { inventories } of host.providers) {
    const inventory = inventories.get(resourceClass);
    if (!inventory) continue;
    capacity += inventory.capacity;
    used += inventory.capacity - inventory.free;
  }
  if (capacity === 0) return undefined;

  let providerFullnessSum = 0;
  let providerCount = 0;
  for (const { provider, resources } of totals) {
    if (provider.host !== host) continue;
    for (const resource of resources) {
      const inventory = resource.resourceClass === resourceClass && provider.inventories.get(resourceClass);
      if (!inventory) continue;
      used += resource.amount;
      providerFullnessSum += (inventory.used + resource.amount) / inventory.capacity;
      providerCount++;
    }
  }
  return providerCount === 0 ? used / capacity : blendFullness(used / capacity, providerFullnessSum / providerCount);
}

function blendFullness(hostFullness: number, providerFullness: number): number {
  return hostFullness + PROVIDER_WEIGHT * (providerFullness - hostFullness);
}
