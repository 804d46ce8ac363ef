import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Member } from './entry.ts';
import type { PendingIndex } from './pending-index.ts';
import { PLACEHOLDER_ID } from './shapes.ts';
import type { WorkBudget } from './work-budget.ts';

/** What every part of granting needs during one transaction. */
export interface GrantContext {
  readonly fleet: Fleet;
  readonly transaction: IndexTransaction;
  readonly scheduler: Scheduler;
  readonly pending: PendingIndex;
  readonly budget: WorkBudget;
  /** Is set once a quota or a maximum has blocked any entry. */
  isLimited: boolean;
}

/** The member's request, for a hypothetical consumer. */
export function getPlaceholderRequest({ item, shape: { request } }: Member): SchedulingRequest {
  return { ...request, consumer: { ...request.consumer, id: PLACEHOLDER_ID + item.id } };
}
