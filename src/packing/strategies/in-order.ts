import { sortHostsByDevices } from '../gang-search/host-order.ts';
import { createDefaultBudget } from '../gang-search/place-all.ts';
import { getTopologyLevels, placeInTopology } from '../gang-search/topology.ts';
import type { Item } from '../item.ts';
import { defineStrategy, type Strategy } from '../strategy.ts';
import type { Trial } from '../trial.ts';
import { completeAffinityGroups, completeBatch } from './constrained-items.ts';
import { placeInOrder } from './placement-order.ts';

export const firstFit = defineStrategy({
  name: 'first-fit',
  description: 'Puts each item, in the given order, on the oldest host where it fits.',
  weigher: 'stack',
  plan: (trial) => placeInOrder(trial, trial.items, (item, finder) => finder.findHost(item)),
});

const nextFit = defineStrategy({
  name: 'next-fit',
  description: 'Puts each item, in the given order, on the host that took the last one, or else on the next that can.',
  weigher: 'stack',
  plan(trial) {
    let minPosition = 0;
    placeInOrder(trial, trial.items, (item, finder) => {
      const host = finder.findHost(item, { minPosition }) ?? finder.findHost(item);
      minPosition = host?.position ?? minPosition;
      return host;
    });
  },
});

export const spread = defineFullnessStrategy('spread', 'emptiest', -1);
export const stack = defineFullnessStrategy('stack', 'fullest', 1);

/** It ranks hosts by the capacity table, because scoring every host for each of thousands of shapes is quadratic. */
function defineFullnessStrategy(name: string, adjective: string, direction: 1 | -1): Strategy {
  return {
    name,
    description: `Puts each item, in the given order, on the host that it leaves ${adjective}.`,
    weigher: name,
    plan(trial) {
      placeInOrder(trial, trial.items, (item, finder) =>
        hasSoftHints(item) ? trial.best(item) : finder.findHost(item, { direction }),
      );
      completeAffinityGroups(trial);
    },
  };
}

function hasSoftHints({ order: { hints }, serverGroup }: Item): boolean {
  const isSoftGroup = serverGroup?.policy === 'SOFT_AFFINITY' || serverGroup?.policy === 'SOFT_ANTI_AFFINITY';
  return isSoftGroup || hints.preferredZone !== null || hints.preferredAggregates.length > 0;
}

export const weigh = defineStrategy({
  name: 'weigh',
  description: 'Puts each item, in the given order, where `schedule` would, and backtracks if some then do not fit.',
  plan: placeByWeighers,
});

function placeByWeighers(trial: Trial): void {
  placeInOrder(trial, trial.unplaced, (item) => trial.best(item));
  completeAffinityGroups(trial);
  completeBatch(trial);
}

export const topology = defineStrategy({
  name: 'topology',
  description:
    'Puts the items in the narrowest domain of their `topologyLevels` that holds them all, or in few domains.',
  plan(trial) {
    const { items, transaction } = trial;
    const levels = getTopologyLevels(
      transaction.fleet,
      items.map((item) => item.order),
    );
    const newItems = items.filter((item) => !item.isResize);
    placeInTopology(trial, newItems, sortHostsByDevices(trial), levels, createDefaultBudget(trial));
    placeByWeighers(trial);
  },
});

/** The strategies whose work is bounded by steps, not by `timeLimitMs`, so that a small batch can run inline. */
export const IN_ORDER_STRATEGIES: readonly Strategy[] = [firstFit, nextFit, spread, stack, weigh, topology];
