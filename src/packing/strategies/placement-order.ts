import type { Host } from '../../fleet/provider.ts';
import { HostFinder } from '../host-finder.ts';
import type { Item } from '../item.ts';
import type { Trial } from '../trial.ts';

/** How often unplaced items are retried on capacity that resizes have released. */
const MAX_PASSES = 4;

/**
 * Places each item in order on the host from `selectHost`, unless it is pinned or fits on its current host.
 * An item is retried after the placement of an item that its hints name, or of a resize.
 */
export function placeInOrder(
  trial: Trial,
  items: readonly Item[],
  selectHost: (item: Item, finder: HostFinder) => Host | undefined,
  finder = new HostFinder(trial),
): void {
  const placeItem = (item: Item): boolean => {
    const selector = trial.getSelector(item);
    if (!selector) return false;
    const host =
      selector.pinnedHost ??
      selector.currentHosts.find((current) => trial.fits(item, current)) ??
      selectHost(item, finder);
    if (item.isResize) finder.reset();
    return host !== undefined && trial.place(item, host);
  };
  const failedItems = new Set<Item>();
  for (let pass = 0, pending = items; pass < MAX_PASSES && pending.length > 0; pass++) {
    for (const first of pending) {
      const queue = [first];
      for (const item of queue) {
        if (trial.placed.has(item)) continue;
        if (!placeItem(item)) failedItems.add(item);
        else for (const referrer of item.namedBy) if (failedItems.has(referrer)) queue.push(referrer);
      }
    }
    const hasReleasedCapacity = pending.some((item) => item.isResize && trial.placed.has(item));
    pending = hasReleasedCapacity ? pending.filter((item) => !trial.placed.has(item)) : [];
  }
}

/** First fit, with the hosts that the trial already uses before the others. */
export function placeOnFewHosts(trial: Trial, items: readonly Item[]): void {
  const usedHosts = new Set(trial.placed.values().map(({ host }) => host));
  placeInOrder(trial, items, (item, finder) => {
    const host = usedHosts.values().find((used) => trial.fits(item, used)) ?? finder.findHost(item);
    if (host) usedHosts.add(host);
    return host;
  });
}
