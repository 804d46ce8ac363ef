import type { MapHostFragment } from '../../api/generated.ts';
import { formatFraction } from '../../utils/format.ts';

/** The CSS class of each colour, with its legend entry. */
export const LEVEL_LABELS = {
  'level-0': 'Idle',
  'level-1': 'Under 25%',
  'level-2': '25–50%',
  'level-3': '50–75%',
  'level-4': 'Over 75%',
  'level-5': 'Full',
  'level-exceeded': 'Over capacity',
  'level-cordoned': 'Cordoned',
  'level-none': 'No inventory',
};

export type Level = keyof typeof LEVEL_LABELS;

export function getLevel({ enabled, used, capacity }: MapHostFragment): Level {
  if (!enabled) return 'level-cordoned';
  if (used > capacity) return 'level-exceeded';
  if (capacity === 0) return 'level-none';
  return used === 0 ? 'level-0' : (`level-${1 + Math.floor((4 * used) / capacity)}` as Level);
}

export function formatHostUsage({ used, capacity }: MapHostFragment, resourceClass: string): string {
  return capacity === 0 && used === 0 ? 'No inventory' : formatFraction(resourceClass, used, capacity);
}
