import type { Host } from '../../fleet/provider.ts';
import { range, sum } from '../../lib/numbers.ts';
import type { Effort } from '../effort.ts';
import { type Item, isOrderDependent } from '../item.ts';
import { sortLargestFirst } from '../model.ts';
import type { Trial } from '../trial.ts';

const MAX_HOSTS_EMPTIED = 3;
const MAX_ITEMS_PER_HOST = 12;
/** The used hosts that one round may reinsert items on. */
const SAMPLED_HOSTS = 16;
const SAMPLED_UNPLACED_ITEMS = 3;
/** Each accepted round grows the trial's undo log, so rounds with no gain are accepted only up to this many steps. */
const MAX_PLATEAU_STEPS = 50_000;

/**
 * Ruin and recreate: empties a few hosts, reinserts their items in another order together with some unplaced ones,
 * and keeps the result unless it is worse. Only the trial decides what fits, so it supports any request.
 */
export function ruinAndRecreate(trial: Trial, effort: Effort, isDone: () => boolean): void {
  if (effort.timeLeftMs() <= 0) return;
  const drawSample = <T>(from: readonly T[], count: number): T[] =>
    from.length === 0 ? [] : [...new Set(range(count).map(() => from[effort.random(from.length)] as T))];
  const ranks = new Map(sortLargestFirst(trial, trial.items).map((item, rank) => [item, rank]));
  const compareBySize = (a: Item, b: Item): number => (ranks.get(a) as number) - (ranks.get(b) as number);
  const stepsAtStart = trial.steps;
  // A scan visits all items and hosts, so a large batch scans less often.
  const roundsPerScan = Math.ceil((trial.items.length + trial.hosts.length) / 20);
  let used: Host[] = [];
  let pending: Item[] = [];

  for (let round = 0; effort.timeLeftMs() > 0; round++) {
    if (round % roundsPerScan === 0) {
      if (isDone()) return;
      used = trial.hosts.filter((host) => trial.itemsOn(host).size > 0);
      pending = trial.unplaced.sort(compareBySize).reverse();
    }
    const sampledHosts = drawSample(used, SAMPLED_HOSTS);
    const [emptiest] = sampledHosts.toSorted((a, b) => trial.room.fullness(a) - trial.room.fullness(b));
    const emptied = new Set([
      ...drawSample(sampledHosts, 1 + effort.random(MAX_HOSTS_EMPTIED)),
      ...(emptiest ? [emptiest] : []),
    ]);
    const hosts = [...new Set([...sampledHosts, ...drawSample(trial.hosts, 4)])];
    const before = computeObjective(trial, hosts);
    const savepoint = trial.steps;

    const removedItems = [...emptied].flatMap((host) => {
      const items = [...trial.itemsOn(host)].filter((item) => !isOrderDependent(item));
      return items.length > MAX_ITEMS_PER_HOST ? drawSample(items, MAX_ITEMS_PER_HOST) : items;
    });
    for (const item of removedItems) trial.remove(item);
    const addedItems = drawSample(pending.slice(0, 1 + effort.random(pending.length + 1)), SAMPLED_UNPLACED_ITEMS);
    const order = [...removedItems, ...addedItems].filter((item) => !trial.placed.has(item)).sort(compareBySize);
    // Decreasing size is the best order on average; moving a few items to the front diversifies the rounds.
    for (const item of new Set([...drawSample(order, effort.random(4)), ...order])) placeTightly(trial, item, hosts);

    const gains = computeObjective(trial, hosts).map((value, offset) => value - (before[offset] as number));
    const gain = gains.find((value) => Math.abs(value) > 1e-9) ?? 0;
    if (gain < 0 || (gain === 0 && trial.steps - stepsAtStart > MAX_PLATEAU_STEPS)) trial.undo(savepoint);
  }
}

/** Lexicographic; higher is better. Squared fullness rewards uneven loads, which lead to hosts that can be emptied. */
function computeObjective(trial: Trial, hosts: readonly Host[]): number[] {
  return [trial.placed.size, -trial.hostsUsed, sum(hosts.map((host) => trial.room.fullness(host) ** 2))];
}

/** Best fit: on the used host that `item` leaves fullest, or else on an unused one. */
function placeTightly(trial: Trial, item: Item, hosts: readonly Host[]): void {
  let best: Host | undefined;
  let top = -Infinity;
  for (const host of hosts) {
    const fullness = trial.itemsOn(host).size > 0 ? trial.room.fullness(host, item) : -1;
    if (fullness <= top || !trial.fits(item, host)) continue;
    best = host;
    top = fullness;
  }
  if (best) trial.place(item, best);
}
