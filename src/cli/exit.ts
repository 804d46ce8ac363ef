import { DomainError, type ErrorCode } from '../domain/errors.ts';

export const EXIT_CODES = { success: 0, failure: 1, negativeResult: 2, unavailable: 3, unauthorized: 4 } as const;
export type ExitCode = (typeof EXIT_CODES)[keyof typeof EXIT_CODES];

/** An error with a specific exit code. */
export class CliError extends Error {
  override readonly name = 'CliError';
  readonly exitCode: ExitCode;

  constructor(exitCode: ExitCode, message: string) {
    super(message);
    this.exitCode = exitCode;
  }
}

export function hasErrorCode(error: unknown, ...codes: ErrorCode[]): error is DomainError {
  return error instanceof DomainError && codes.includes(error.code);
}

export function getExitCode(error: unknown): ExitCode {
  if (hasErrorCode(error, 'FORBIDDEN')) return EXIT_CODES.unauthorized;
  return error instanceof CliError ? error.exitCode : EXIT_CODES.failure;
}
