// biome-ignore-all lint/style/noNonNullAssertion: every index is an item, a host or a dimension of the problem
import type { Packing } from './packing.ts';
import { NONE } from './problem.ts';

/** The number of items compared for one placement. */
const SAMPLE_SIZE = 300;

/**
 * Dot-product heuristic: fills one host after another, each time with the item whose size vector is best aligned with
 * the host's free capacity. So a host's dimensions run out together.
 */
export function fillAligned(packing: Packing, items: readonly number[], hosts: readonly number[]): void {
  const pending = [...items];
  for (const host of hosts) {
    for (
      let offset = findBestAligned(packing, pending, host);
      offset !== NONE;
      offset = findBestAligned(packing, pending, host)
    ) {
      packing.move(pending.splice(offset, 1)[0]!, host);
    }
  }
  packing.placeFirstFit(pending, hosts);
}

function findBestAligned(packing: Packing, pending: readonly number[], host: number): number {
  const { dimensions, sizes } = packing.problem;
  const { units } = packing.scale;
  const stride = Math.ceil(pending.length / SAMPLE_SIZE);
  const found: { offset: number; score: number }[] = [];
  for (let offset = host % stride; offset < pending.length; offset += stride) {
    let product = 0;
    let squares = 0;
    let d = 0;
    for (; d < dimensions; d++) {
      const size = sizes[pending[offset]! * dimensions + d]! / units[d]!;
      const capacity = -packing.excess[host * dimensions + d]! / units[d]!;
      if (size > capacity) break;
      product += size * capacity;
      squares += size * size;
    }
    // The geometric mean of the dot product, which favours large items, and the cosine, which ignores size.
    const score = product / Math.sqrt(Math.sqrt(squares));
    if (d === dimensions && score > (found.at(-1)?.score ?? 0)) found.push({ offset, score });
  }
  return found.findLast(({ offset }) => packing.fits(pending[offset]!, host))?.offset ?? NONE;
}
