import type { Host } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import { type Item, isConstrained } from '../item.ts';
import { sortLargestFirst } from '../model.ts';
import { getRow } from '../solver/problem.ts';
import { defineStrategy } from '../strategy.ts';
import type { Trial } from '../trial.ts';
import { placeOnFewHosts } from './placement-order.ts';

/** Shapes visited for the whole batch, and at most for one host. */
const STEPS_PER_BATCH = 20_000_000;
const STEPS_PER_HOST = 500_000;
const SHAPES_PER_SEARCH = 500;
/** One placement on the trial costs about as much as this many steps on the totals. */
const STEPS_PER_PLACEMENT = 200;

export const subsetMatch = defineStrategy({
  name: 'subset-match',
  description: 'Goes host by host, and gives each the subset of the unplaced items that fills it best.',
  weigher: 'stack',
  plan(trial) {
    placeOnFewHosts(trial, trial.items.filter(isConstrained));

    const pending = trial.items.filter((item) => !isConstrained(item));
    const byShape = Map.groupBy(sortLargestFirst(trial, pending), (item) => item.shape);
    let queues = [...byShape.values()];
    const steps = Math.min(STEPS_PER_HOST, STEPS_PER_BATCH / Math.min(trial.hosts.length, trial.items.length));
    for (const host of trial.hosts) {
      // One search sees a sample of the shapes. The capacity that it leaves is then offered to the others.
      for (let fitting = queues; fitting.length > 0;) {
        fitting = fitting.filter((queue) => trial.room.mayFit(queue[0] as Item, host));
        const stride = Math.ceil(fitting.length / SHAPES_PER_SEARCH);
        const sample = fitting.filter((_, offset) => offset % stride === 0);
        fillHost(trial, host, sample, steps);
        fitting = fitting.filter((_, offset) => offset % stride !== 0);
      }
      if (trial.itemsOn(host).size > 0) queues = queues.filter((queue) => queue.length > 0);
    }
  },
});

/** Places the best subset on `host`, and removes it from `queues`. */
function fillHost(trial: Trial, host: Host, queues: readonly Item[][], steps: number): void {
  const savepoint = trial.steps;
  // Totals are quick to search, but ignore trees, server groups and quotas.
  if (!findBestSubset(trial, host, queues, steps, false).every((item) => trial.place(item, host))) {
    trial.undo(savepoint);
    for (const item of findBestSubset(trial, host, queues, steps, true)) trial.place(item, host);
  }
  for (const queue of queues) while (trial.placed.has(queue[0] as Item)) queue.shift();
}

/**
 * Branch and bound, largest items first, for the subset with the highest sum of fractions of the host's capacity.
 * It takes from the front of each queue of equal items. With `isExact`, it verifies each choice on the trial.
 */
function findBestSubset(trial: Trial, host: Host, queues: readonly Item[][], steps: number, isExact: boolean): Item[] {
  const { room, classes } = trial;
  const getHostRow = (table: Float64Array): Float64Array => getRow(table, host.position, classes.length);
  const shared = getHostRow(room.shared);
  const left = getHostRow(room.free).map((free, d) => free + (shared[d] as number));
  const capacities = getHostRow(room.capacities).map((capacity, d) => capacity + (shared[d] as number));
  const computeFill = (amounts: ArrayLike<number>): number => {
    let fill = 0;
    for (let d = 0; d < amounts.length; d++) fill += (amounts[d] as number) / (capacities[d] || 1);
    return fill;
  };
  const fills = queues.map((queue) => computeFill((queue[0] as Item).sizes));
  const allowed: (boolean | undefined)[] = new Array(queues.length);
  const maxFill = computeFill(left) - 1e-9;
  const chosen: Item[] = [];
  let best = { fill: 0, items: [] as Item[] };
  let stepsLeft = steps;

  const addLoad = ({ sizes }: Item, sign: number): void => {
    for (let d = 0; d < sizes.length; d++) (left[d] as number) -= sign * (sizes[d] as number);
  };
  const extendSubset = (from: number, copies: number, fill: number, remainingFill: number): void => {
    if (fill > best.fill) best = { fill, items: [...chosen] };
    let rest = remainingFill;
    for (let offset = from; offset < queues.length && fill + rest > best.fill && best.fill < maxFill; offset++) {
      const queue = queues[offset] as Item[];
      const copy = offset === from ? copies : 0;
      const item = queue[copy];
      const copyFill = fills[offset] as number;
      stepsLeft--;
      if (item && isWithin(item.sizes, left)) {
        allowed[offset] ??= trial.fits(item, host);
        if (allowed[offset] && (!isExact || trial.place(item, host))) {
          addLoad(item, 1);
          chosen.push(item);
          extendSubset(offset, copy + 1, fill + copyFill, rest - copyFill);
          chosen.pop();
          addLoad(item, -1);
          if (isExact) trial.undo();
          // The first descent always completes, so the host is at least filled greedily.
          stepsLeft -= isExact ? STEPS_PER_PLACEMENT : 0;
          if (stepsLeft < 0) return;
        }
      }
      rest -= copyFill * (queue.length - copy);
    }
  };
  extendSubset(0, 0, 0, sum(queues.map((queue, offset) => queue.length * (fills[offset] as number))));
  return best.items;
}

function isWithin(sizes: readonly number[], room: Float64Array): boolean {
  for (let d = 0; d < sizes.length; d++) if ((sizes[d] as number) > (room[d] as number)) return false;
  return true;
}
