import type { Allocation } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Host } from '../fleet/provider.ts';
import type { Effort } from './effort.ts';
import { HostFinder } from './host-finder.ts';
import type { Item } from './item.ts';
import { computeLowerBound } from './model.ts';
import { placeInOrder } from './strategies/placement-order.ts';
import type { Strategy } from './strategy.ts';
import type { Trial } from './trial.ts';
import { describeError, explainUnplaced, type UnplacedItem } from './unplaced-reasons.ts';

export interface Outcome {
  readonly unplacedItems: readonly UnplacedItem[];
  /** On the number of hosts for the placed items, in the fleet that they were planned on. */
  readonly lowerBound: number;
}

/** The result of a strategy, as plain data that can pass between threads. */
export interface Proposal extends Outcome {
  /** In an order in which they can be claimed. */
  readonly placements: readonly { index: number; hostId: string; allocations: readonly Allocation[] }[];
}

/** The displaced items of one commit whose new hosts the weighers select. */
const MAX_RANKED_REPAIRS = 256;
const PLAN_CONFLICT = new DomainError(
  'NO_VALID_HOST',
  'Its planned host changed before the commit, and no other host was found. Send it again.',
  { field: ['request'] },
);

export function createStrategyError(name: string, reason: string): DomainError {
  return new DomainError('POLICY_VIOLATION', `Strategy "${name}" failed: ${reason}`, { field: ['strategy'] });
}

/** Runs `strategy` on `trial`. Whatever it throws becomes a `DomainError` that names it. */
export function runStrategy(strategy: Strategy, trial: Trial, effort: Effort): void {
  try {
    const result: unknown = strategy.plan(trial, effort);
    if (result !== undefined) throw new Error('plan() must place items synchronously, and return nothing');
  } catch (error) {
    throw createStrategyError(strategy.name, error instanceof Error ? error.message : String(error));
  }
}

export function createProposal(strategy: Strategy, trial: Trial, effort: Effort): Proposal {
  runStrategy(strategy, trial, effort);
  const placements = trial
    .savePlacements()
    .map(([{ index }, host, allocations]) => ({ index, hostId: host.root.id, allocations }));
  return { placements, unplacedItems: explainUnplaced(trial, trial.unplaced), lowerBound: computeLowerBound(trial) };
}

/**
 * Applies a proposal to a fleet that may have changed since. An item whose providers
 * are taken gets others on its host, or else another host. It runs under the write lock, so the repair is bounded.
 *
 * On a host for which `isReconfigured` is true, the proposed providers may have lost traits, so it is searched again.
 */
export function applyProposal(trial: Trial, proposal: Proposal, isReconfigured: (host: Host) => boolean): Outcome {
  const { trees } = trial.transaction.fleet;
  const displacedItems = proposal.placements.flatMap(({ index, hostId, allocations }) => {
    const item = trial.items[index] as Item;
    const host = trees.get(hostId)?.host;
    return host && ((!isReconfigured(host) && trial.place(item, host, allocations)) || trial.place(item, host))
      ? []
      : [item];
  });
  let rankingCount = 0;
  placeInOrder(
    trial,
    displacedItems,
    // Beyond the limit, first fit in the capacity table replaces the weighers.
    (item, finder) => (rankingCount++ < MAX_RANKED_REPAIRS ? trial.best(item) : finder.findHost(item)),
    new HostFinder(trial, LIMITS.gangSearchSteps),
  );
  const lostItems = displacedItems
    .filter((item) => !trial.placed.has(item))
    .map((item) => ({ index: item.index, ...describeError(trial.getError(item) ?? PLAN_CONFLICT) }));
  return {
    unplacedItems: [...proposal.unplacedItems, ...lostItems].sort((a, b) => a.index - b.index),
    lowerBound: displacedItems.length === 0 ? proposal.lowerBound : computeLowerBound(trial),
  };
}
