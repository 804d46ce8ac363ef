import type { FleetServices } from '../commands/services.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Effort } from '../packing/effort.ts';

/** What a task works on: a private copy of the fleet. It must roll back any change to providers. */
export interface TaskContext {
  readonly transaction: IndexTransaction;
  readonly services: FleetServices;
  /** The consumers of `transaction`, by id: all of them for a plan, and the named ones for a batch. */
  readonly consumers: ReadonlyMap<string, ConsumerRecord>;
  readonly effort: Effort;
}
