import type { ErrorCode, FieldPath } from '../domain/errors.ts';
import type { ProviderRecord } from '../domain/provider.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import { createProposal, type Proposal } from '../packing/proposal.ts';
import { getStrategy } from '../packing/registry.ts';
import { Trial } from '../packing/trial.ts';
import { type Chunks, decodeChunks } from './chunks.ts';
import { computeFailureImpact } from './failure-impact.ts';
import { planDrain } from './moves/drain.ts';
import { planRebalance } from './rebalance/rebalance.ts';
import type { FleetSnapshot } from './snapshot.ts';
import type { TaskContext } from './task-context.ts';

/** Everything that a worker thread can run, by name. Inputs and results must be plain data. */
export const TASKS = { planBatch, planDrain, planRebalance, computeFailureImpact };

export type TaskName = keyof typeof TASKS;
export type TaskInput<Name extends TaskName> = Parameters<(typeof TASKS)[Name]>[1];
export type TaskResult<Name extends TaskName> = ReturnType<(typeof TASKS)[Name]>;

export interface WorkerRequest<Name extends TaskName = TaskName> {
  readonly name: Name;
  readonly input: TaskInput<Name>;
  readonly snapshot: FleetSnapshot;
  readonly providers: Chunks<ProviderRecord>;
  /** Equal for equal `providers`, so that a thread can reuse its index. Null if the task may corrupt the index. */
  readonly providersVersion: number | null;
  readonly timeLimitMs: number;
  /** The Unix time in milliseconds from which `timeLimitMs` counts. If null, it counts from the start of the search. */
  readonly startedAt: number | null;
  readonly seed: number;
}

export type WorkerResponse<Name extends TaskName = TaskName> =
  | { readonly result: TaskResult<Name> }
  | { readonly code: ErrorCode; readonly message: string; readonly field: FieldPath };

function planBatch(
  { transaction, services, effort }: TaskContext,
  input: { readonly strategy: string; readonly requests: Chunks<SchedulingRequest> },
): Proposal {
  const strategy = getStrategy(services.registry, input.strategy);
  const trial = new Trial(transaction, decodeChunks(input.requests), services.scheduler, { weigher: strategy.weigher });
  return createProposal(strategy, trial, effort);
}
