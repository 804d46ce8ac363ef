import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

/** The clock and the random source of a search. Both are injected, so that a run is reproducible. */
export interface Effort {
  /** Milliseconds until the time limit; negative after it. */
  timeLeftMs(): number;
  /** An integer from 0 to `bound - 1`. The same seed gives the same sequence. */
  random(bound: number): number;
}

export function createEffort(seed: number, timeLeftMs: () => number): Effort {
  const generator = xoroshiro128plus(seed);
  // The first outputs differ little between small seeds.
  generator.jump();
  return { timeLeftMs, random: (bound) => (generator.next() >>> 1) % bound };
}

/** An effort that expires once `share` of the remaining time has passed. */
export function sliceEffort(effort: Effort, share: number): Effort {
  const reservedMs = Math.max(0, effort.timeLeftMs()) * (1 - share);
  return { random: effort.random, timeLeftMs: () => effort.timeLeftMs() - reservedMs };
}
