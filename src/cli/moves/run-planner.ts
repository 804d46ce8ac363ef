import type { Client, ClientOptions } from '../client/client.ts';
import { EXIT_CODES, type ExitCode } from '../exit.ts';
import { formatCount, printJson, printLines, printWarnings } from '../terminal.ts';
import { MoveExecutor } from './executor.ts';
import { MoveJournal } from './journal.ts';
import { formatPlan, type MovePlan } from './plan.ts';

export interface PlanOptions extends ClientOptions {
  readonly execute?: string;
  readonly concurrency: number;
  readonly timeLimitMs: number;
}

export interface Planner {
  /** Identifies the operation, so that a later run of it resumes this one's moves. */
  readonly key: string;
  readonly objective: string;
  /** Whether to plan again after a complete plan, in case more moves have become necessary. */
  readonly repeatsUntilEmpty: boolean;
  /** Undefined if no more moves are allowed. */
  fetchPlan(finishedCount: number): Promise<MovePlan | undefined>;
}

/** Consecutive plans that become stale before any move ends. */
const MAX_STALE_PLANS = 5;

/** Prints a plan and, with `--execute`, executes it, planning again whenever it is stale. */
export async function runPlanner(client: Client, options: PlanOptions, planner: Planner): Promise<ExitCode> {
  const { execute: command, concurrency, json } = options;
  if (command === undefined) {
    const plan = (await planner.fetchPlan(0)) as MovePlan;
    await (json ? printJson(plan) : printLines(formatPlan(plan, planner.objective)));
    return plan.unplaced.length > 0 ? EXIT_CODES.negativeResult : EXIT_CODES.success;
  }
  // An empty command succeeds, which would finish moves that were never performed.
  if (command.trim() === '') throw new Error('--execute must not be empty');

  using journal = new MoveJournal(`${client.url} ${planner.key}`);
  using executor = new MoveExecutor(client, journal, command, concurrency);
  await executor.resume();
  const { finishedIds, failedIds } = executor;
  const plans: MovePlan[] = [];
  for (let staleCount = 0; !executor.isInterrupted;) {
    const plan = await planner.fetchPlan(finishedIds.length);
    if (!plan) break;
    const stages = plan.stages.map((moves) => moves.filter(({ consumerId }) => !failedIds.has(consumerId)));
    const isEmpty = stages.flat().length === 0;
    if (plans.push(plan) === 1 || !isEmpty || plan.unplaced.length !== plans.at(-2)?.unplaced.length) {
      if (!json) await printLines(formatPlan(plan, planner.objective));
    }
    if (isEmpty) break;
    const endedCount = finishedIds.length + failedIds.size;
    const staleError = await executor.executeStages(stages);
    if (!staleError && !planner.repeatsUntilEmpty) break;
    if (!staleError) continue;
    const hasProgressed = finishedIds.length + failedIds.size > endedCount;
    // The rejected stage needs the capacity that a failed move would have freed, and so would that of a new plan.
    if (!hasProgressed && plan.stages.flat().some(({ consumerId }) => failedIds.has(consumerId))) break;
    staleCount = hasProgressed ? 1 : staleCount + 1;
    if (staleCount === MAX_STALE_PLANS)
      throw new Error(`${MAX_STALE_PLANS} consecutive plans were stale: ${staleError.message}`);
    printWarnings([`The plan is stale (${staleError.message}). Planning again`]);
  }

  const unplaced = plans.at(-1)?.unplaced ?? [];
  const summary = `Finished ${formatCount(finishedIds.length, 'move')}; ${failedIds.size} failed; ${unplaced.length} cannot move.`;
  await (json ? printJson({ plans, finishedIds, failedIds: [...failedIds], unplaced }) : printLines([summary]));
  if (executor.isInterrupted) throw new Error('Interrupted. Run the same command again to continue');
  if (failedIds.size > 0) return EXIT_CODES.failure;
  return unplaced.length > 0 ? EXIT_CODES.negativeResult : EXIT_CODES.success;
}
