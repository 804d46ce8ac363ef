import { z } from 'zod';
import { labelInput } from '../../domain/input.ts';
import { sum } from '../../lib/numbers.ts';
import { getCapabilityNumbers } from '../fleet-statistics.ts';
import { defineWeigher } from '../rules.ts';

/** The score of the worst value, which must still beat a host without the capability. */
const MIN_SCORE = 0.01;

export const capability = defineWeigher({
  name: 'capability',
  description:
    'Prefers a high or a low value of a numeric capability, on the chosen providers or else the root, ' +
    "scaled to the fleet's range. A host without it scores 0.",
  weighs: 'candidates',
  options: z.strictObject({ key: labelInput, prefer: z.enum(['high', 'low']).default('high') }),
  prepare({ statistics }, { key, prefer }) {
    const { min, max } = statistics.getCapabilityRange(key);
    const scoreValue = (value: number): number => {
      if (max === min) return 1;
      return MIN_SCORE + ((1 - MIN_SCORE) * (prefer === 'high' ? value - min : max - value)) / (max - min);
    };
    return {
      score({ host, groupAllocations }) {
        const chosenProviders = groupAllocations.map(({ provider }) => provider);
        const chosenValues = getCapabilityNumbers(chosenProviders, key);
        const values = chosenValues.length > 0 ? chosenValues : getCapabilityNumbers([host.root], key);
        return values.length === 0 ? 0 : scoreValue(sum(values) / values.length);
      },
      getHostBound: (_host, reachableProviders) =>
        getCapabilityNumbers(reachableProviders, key).reduce((bound, value) => Math.max(bound, scoreValue(value)), 0),
    };
  },
});
