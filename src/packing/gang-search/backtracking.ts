import type { Host, Provider } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import { Candidate } from '../../search/candidate.ts';
import type { Item } from '../item.ts';
import { DemandBounds } from './demand.ts';
import { classifyHosts } from './host-classes.ts';
import type { SearchOutcome, SearchSpace } from './search-space.ts';
import { STEP_COSTS } from './step-budget.ts';

/** A host during the search. Hosts with equal keys are interchangeable. */
interface HostState {
  readonly host: Host;
  readonly classKey: string;
  /** One sorted entry for each item that the search has placed on it: the item's shape and its providers. */
  load: readonly string[];
  key: string;
  /** How often an item was rejected or skipped here for a reason that other devices for earlier items might remove. */
  conflictCount: number;
}

/** The state after one placement. */
interface SearchNode {
  readonly hostIndex: number;
  /** The keys of this host that the current run of equal items on it has already explored. */
  readonly visitedKeys: Set<string>;
  /** For each class, the free capacity that may still become unusable before the remaining items cannot fit. */
  readonly slack: readonly number[];
}

/**
 * Depth-first search over the host and the providers of each item, in the given order. It skips symmetric branches:
 *
 * - of the hosts in equal states, and of equal devices in a host, only the first is tried;
 * - consecutive items of one shape take hosts in non-decreasing order, and each set of devices once.
 *
 * The solution with the lexicographically smallest sequence of hosts satisfies both rules, so the search is complete.
 * It also tries other devices for an item only if a later item was rejected on the same host.
 */
export function placeByBacktracking(space: SearchSpace, order: readonly Item[]): SearchOutcome {
  const { trial, budget } = space;
  const states = classifyHosts(space, order).map(
    (one): HostState => ({ ...one, load: [], key: one.classKey, conflictCount: 0 }),
  );
  const { trees } = trial.transaction.fleet;
  const demand = new DemandBounds(trial, order);

  /** Yields with each placement of `item` applied, and reverts it when resumed. */
  function* enumeratePlacements(item: Item, parent: SearchNode, isSameShape: boolean): Generator<SearchNode> {
    const triedKeys = new Set<string>();
    for (
      let hostIndex = isSameShape ? parent.hostIndex : 0;
      hostIndex < states.length && !budget.isExhausted;
      hostIndex++
    ) {
      const state = states[hostIndex] as HostState;
      const { host, load, key } = state;
      if (!space.mayFit(item, host)) continue;
      // A conflict, unless a placement below succeeds.
      state.conflictCount++;
      if (triedKeys.has(key)) continue;
      triedKeys.add(key);
      const hasSharing = trees.getReachableProviders(host).some(({ isSharing }) => isSharing);
      let isFirstPlacement = true;
      const visitedKeys = isSameShape && hostIndex === parent.hostIndex ? parent.visitedKeys : new Set<string>();
      for (const search = space.openSearch(item, host); !budget.isExhausted && search?.next();) {
        budget.spend(STEP_COSTS.hostSearch);
        const nextLoad = [...load, formatLoadEntry(item, host, search.picks)].sort();
        const nextKey = `${state.classKey} ${nextLoad.join(' ')}`;
        if (visitedKeys.has(nextKey)) {
          state.conflictCount++;
          continue;
        }
        visitedKeys.add(nextKey);
        if (!space.place(item, host, Candidate.fromPicks(search.compiled, host, search.picks).allocations)) continue;
        if (isFirstPlacement) state.conflictCount--;
        isFirstPlacement = false;
        const { conflictCount } = state;
        Object.assign(state, { load: nextLoad, key: nextKey });
        const slack = trial.room.mayFit({ sizes: demand.minSizes }, host)
          ? parent.slack
          : parent.slack.map((amount, dimension) => amount - trial.room.getFree(host, dimension));
        if (slack.every((amount) => amount >= 0)) yield { hostIndex, visitedKeys, slack };
        Object.assign(state, { load, key });
        trial.undo();
        if (state.conflictCount === conflictCount && !hasSharing) break;
      }
    }
  }

  const slack = demand.totals.map(
    (total, dimension) => sum(states.map(({ host }) => trial.room.getAvailable(host, dimension))) - total,
  );
  const stack = [enumeratePlacements(order[0] as Item, { hostIndex: 0, visitedKeys: new Set(), slack }, false)];
  for (let frame = stack.at(-1); frame; frame = stack.at(-1)) {
    const { done, value: node } = frame.next();
    const nextItem = order[stack.length];
    if (done) stack.pop();
    else if (nextItem)
      stack.push(enumeratePlacements(nextItem, node, nextItem.shape === order[stack.length - 1]?.shape));
    else return 'placed';
  }
  return space.failureOutcome;
}

/** Names providers by their index in the tree, so that equal hosts with equal loads have equal entries. */
function formatLoadEntry(item: Item, host: Host, picks: readonly Provider[]): string {
  const subtree = host.root.getSubtree();
  return `${item.shape}:${picks.map((provider) => (provider.host === host ? subtree.indexOf(provider) : provider.id))}`;
}
