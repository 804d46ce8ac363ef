import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import type { FleetServices } from './services.ts';

/**
 * A read that needs a transaction, to load consumers or to try changes. The store always rolls it back.
 * Its factory function validates the form of the input, or `prepare` does if the input can be large. `run` validates
 * it against the fleet, and must also work without `prepare`. It does no I/O.
 */
export interface Query<Result> {
  /** Every consumer that `run` may read. The store loads them beforehand. */
  readonly consumerIds?: readonly string[];
  /** Also loads the consumers that the stored hints of `consumerIds` name. */
  readonly readsStoredHints?: boolean;
  /** Expensive work that runs before the write lock is taken, on an index that may be stale. */
  prepare?(services: FleetServices): Resumable;
  /** May change `transaction`, or throw a `DomainError`. */
  run(transaction: IndexTransaction, services: FleetServices): Result;
}

/**
 * One write: the store commits its changes. It may run more than once, each time in a new transaction.
 * The result must be JSON, because idempotency records store it.
 */
export interface Command<Result> extends Query<Result> {
  /** Its name in the history. */
  readonly name: string;
}
