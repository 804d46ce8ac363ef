import { z } from 'zod';
import { type ConsumerRecord, computeExpiry, ttlSecondsInput } from '../domain/consumer.ts';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { labelInput, parseInput, withDefault, withNullDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import {
  getReferencedConsumerIds,
  type SchedulingRequest,
  schedulingRequestInput,
} from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { sumInventories } from '../fleet/provider.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import { createEffort } from '../packing/effort.ts';
import { StepBudget } from '../packing/gang-search/step-budget.ts';
import { applyProposal, createProposal, type Outcome, type Proposal } from '../packing/proposal.ts';
import type { Strategy } from '../packing/strategy.ts';
import { Trial } from '../packing/trial.ts';
import type { UnplacedItem } from '../packing/unplaced-reasons.ts';
import type { Command } from './command.ts';
import { parseItems } from './item-list.ts';
import { checkOwnership } from './ownership.ts';

export const timeLimitInput = withDefault(z.int().min(0).max(LIMITS.optimizeMs), 1000);

const optionsInput = z.object({
  strategy: withNullDefault(labelInput),
  atomic: withDefault(z.boolean(), true),
  timeLimitMs: timeLimitInput,
  seed: withDefault(z.int32(), 0),
  ttlSeconds: ttlSecondsInput,
});

export type Batch = z.output<typeof optionsInput> & { readonly items: readonly SchedulingRequest[] };

export function* parseBatch(
  input: z.input<typeof optionsInput> & { readonly items: readonly z.input<typeof schedulingRequestInput>[] },
): Resumable<Batch> {
  const items = yield* parseItems(schedulingRequestInput, input.items);
  return { ...parseInput(optionsInput, input), items };
}

/** A proposal from a worker thread, with the index that its snapshot was taken from. */
export interface PlannedBatch {
  readonly proposal: Proposal;
  readonly fleet: Fleet;
  /** The position of `fleet.configurationChanges`. */
  readonly feedPosition: number;
}

export interface Unplaced {
  readonly consumerId: string;
  readonly reason: string;
}

export interface Utilisation {
  readonly resourceClass: string;
  readonly capacity: number;
  readonly used: number;
}

export interface ScheduledBatch {
  readonly strategy: string;
  /** In the order of the items. */
  readonly consumers: readonly ConsumerRecord[];
  readonly unplaced: readonly Unplaced[];
  readonly hostsUsed: number;
  readonly lowerBound: number;
  /** Of the hosts used, including their earlier usage. */
  readonly utilisation: readonly Utilisation[];
}

/** The backtracking that a batch may do under the write lock: a few milliseconds. */
const INLINE_SEARCH_STEPS = 2000;

/** An inline batch needs more than `INLINE_SEARCH_STEPS`. */
export class InlineLimitError extends DomainError {}

/** An atomic batch with unplaced items. */
export class BatchError extends DomainError {
  readonly unplaced: readonly Unplaced[];

  constructor(batch: Batch, unplacedItems: readonly UnplacedItem[]) {
    const { index, code, reason, field } =
      unplacedItems.find((item) => item.code !== 'NO_VALID_HOST') ?? (unplacedItems[0] as UnplacedItem);
    const count = `${unplacedItems.length} of ${batch.items.length} items cannot be placed, so none is`;
    super(code, `${count}. Item ${index}: ${reason}`, { field: ['items', index, ...field] });
    this.unplaced = formatUnplaced(batch, unplacedItems);
  }
}

/** A command that loads the consumers that `batch` names, and checks the actor's right to its items before `run`. */
export function createBatchCommand<Result>({ items }: Batch, run: Command<Result>['run']): Command<Result> {
  return {
    name: 'scheduleBatch',
    consumerIds: [...new Set(items.flatMap(getReferencedConsumerIds))],
    run(transaction, services) {
      for (const [index, item] of items.entries()) {
        withFieldPath(['items', index], () => checkOwnership(transaction, item.consumer));
      }
      return run(transaction, services);
    },
  };
}

/** Claims `planned`, repairing it where the fleet has changed. Without `planned`, it runs `strategy` inline. */
export function scheduleBatch(batch: Batch, strategy: Strategy, planned?: PlannedBatch): Command<ScheduledBatch> {
  const checkAtomicity = (unplacedItems: readonly UnplacedItem[]): void => {
    if (batch.atomic && unplacedItems.length > 0) throw new BatchError(batch, unplacedItems);
  };
  return createBatchCommand(batch, (transaction, { fleet, scheduler, capacityTables }) => {
    checkAtomicity(planned?.proposal.unplacedItems ?? []);
    const expiresAt = computeExpiry(transaction.now, batch.ttlSeconds);
    const trial = new Trial(transaction, batch.items, scheduler, {
      weigher: strategy.weigher,
      expiresAt,
      tables: capacityTables,
      searchLimit: new StepBudget(INLINE_SEARCH_STEPS),
    });
    let outcome: Outcome;
    if (planned) {
      const changedHosts =
        planned.fleet === fleet ? fleet.configurationChanges.getHostsSince(planned.feedPosition) : undefined;
      outcome = applyProposal(trial, planned.proposal, (host) => changedHosts?.has(host) ?? true);
    } else {
      outcome = createProposal(
        strategy,
        trial,
        createEffort(batch.seed, () => 0),
      );
      if (trial.searchLimit.isExhausted)
        throw new InlineLimitError('LIMIT_EXCEEDED', 'The batch must be planned on a worker thread');
    }
    const { unplacedItems, lowerBound } = outcome;
    checkAtomicity(unplacedItems);
    return {
      strategy: strategy.name,
      consumers: trial.items.flatMap((item) => trial.placed.get(item)?.consumer ?? []),
      unplaced: formatUnplaced(batch, unplacedItems),
      hostsUsed: trial.hostsUsed,
      lowerBound,
      utilisation: computeUtilisation(trial),
    };
  });
}

function formatUnplaced({ items }: Batch, unplacedItems: readonly UnplacedItem[]): Unplaced[] {
  return unplacedItems.map(({ index, reason }) => ({ consumerId: items[index]?.consumer.id as string, reason }));
}

function computeUtilisation({ classes, placed }: Trial): Utilisation[] {
  const providers = [...new Set(placed.values().map(({ host }) => host))].flatMap((host) => host.providers);
  return classes.flatMap((resourceClass) => {
    const capacity = sumInventories(providers, resourceClass, 'capacity');
    const used = capacity - sumInventories(providers, resourceClass, 'free');
    return capacity === 0 ? [] : { resourceClass, capacity, used };
  });
}
