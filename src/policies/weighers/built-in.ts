import type { WeigherChoice } from '../../domain/policy.ts';
import type { Weigher } from '../rules.ts';
import { antiStranding, packDevices } from './anti-stranding.ts';
import { capability } from './capability.ts';
import { spread, stack } from './fullness.ts';
import { avoidDevices, numaLocality } from './locality.ts';
import { smallestSufficient } from './smallest-sufficient.ts';
import { preferredAggregate, softAffinity } from './soft-constraints.ts';

export const BUILT_IN_WEIGHERS: readonly Weigher[] = [
  spread,
  stack,
  smallestSufficient,
  capability,
  antiStranding,
  packDevices,
  avoidDevices,
  numaLocality,
  softAffinity,
  preferredAggregate,
];

/** The weighers where no policy names any. On a fleet without devices or NUMA nodes, only `spread` applies. */
export const DEFAULT_WEIGHERS: readonly WeigherChoice[] = [
  { name: avoidDevices.name, weight: 100, options: null },
  { name: numaLocality.name, weight: 10, options: null },
  { name: packDevices.name, weight: 1, options: null },
  { name: spread.name, weight: 1, options: { exceptDevices: true } },
];
