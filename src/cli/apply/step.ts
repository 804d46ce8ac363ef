import type { DomainError } from '../../domain/errors.ts';
import type { Difference } from './difference.ts';

/** One mutation, which the server executes atomically. */
export interface Step {
  readonly mutation: string;
  readonly input: object;
  readonly differences: readonly Difference[];
  /** False if the mutation has no `dryRun`, or can succeed only after an earlier step. */
  readonly canDryRun: boolean;
  /** Adds the source location to the server's error. */
  locateError(error: DomainError): Error;
}
