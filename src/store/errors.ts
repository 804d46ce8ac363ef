import { DomainError, type ErrorCode } from '../domain/errors.ts';

/** The call changed nothing, and may succeed later: the database is unreachable, or the server is overloaded. */
export class UnavailableError extends Error {
  override readonly name = 'Unavailable';
  readonly retryAfterSeconds = 1;
}

/** The connection was lost during COMMIT, and the database has not returned in time to report the outcome. */
export class OutcomeUnknownError extends Error {
  override readonly name = 'OutcomeUnknown';

  constructor(options?: ErrorOptions) {
    super(
      'The database connection was lost during the commit, so the write may or may not have happened. ' +
        'Read the state, or retry with the same idempotency key.',
      options,
    );
  }
}

/** The SQLSTATE classes of errors that the statement causes, and that a retry would repeat. */
const BAD_STATEMENT = /^(0A|21|23|42|54)[0-9A-Z]{3}$/;
const BAD_VALUE = /^22[0-9A-Z]{3}$/;
export const READ_ONLY_MESSAGE = 'The database is read-only';
const UNAVAILABLE_MESSAGES: Readonly<Record<string, string>> = {
  '25006': READ_ONLY_MESSAGE,
  '53100': "The database's disk is full",
  '53200': 'The database ran out of memory',
};

interface DriverError {
  readonly code?: string;
  /** Prisma wraps the driver's error. */
  readonly meta?: { readonly driverAdapterError?: { readonly cause?: { readonly originalCode?: string } } };
}

export function getSqlState(error: unknown): string {
  const { code, meta } = (error ?? {}) as DriverError;
  return meta?.driverAdapterError?.cause?.originalCode ?? code ?? '';
}

/** Rethrows a driver's error, as `UnavailableError` unless the statement or a value in it caused it. */
export function rethrowFromDriver(error: unknown): never {
  const state = getSqlState(error);
  if (BAD_STATEMENT.test(state) || error instanceof UnavailableError) throw error;
  if (BAD_VALUE.test(state)) throw new DomainError('INVALID', `The database cannot store a value (SQLSTATE ${state})`);
  throw new UnavailableError(UNAVAILABLE_MESSAGES[state] ?? 'The database is unavailable', { cause: error });
}

/** Adds the cause to the message. It may name hosts and users, so it is for the operator and not for callers. */
export function appendCause(error: unknown): unknown {
  if (!(error instanceof UnavailableError && error.cause instanceof Error)) return error;
  return new Error(`${error.message}: ${error.cause.message || getSqlState(error.cause)}`, { cause: error });
}

/** An error as plain data. Structured cloning alone would lose its class and its code. */
export interface SerializedError {
  readonly name: string;
  readonly message: string;
  readonly stack: string | undefined;
  readonly code: string | undefined;
  readonly cause: unknown;
}

export function serializeError(thrown: unknown): SerializedError {
  const { name = 'Error', message = String(thrown), stack, code, cause } = thrown as Partial<SerializedError>;
  // The cause of a Prisma adapter's error is plain data. Any other cause may hold values that cannot be cloned.
  return { name, message, stack, code, cause: cause && name !== 'DriverAdapterError' ? serializeError(cause) : cause };
}

export function deserializeError({ name, message, stack, code, cause }: SerializedError): Error {
  if (name === 'DomainError') return new DomainError(code as ErrorCode, message);
  const options = {
    cause: cause && name !== 'DriverAdapterError' ? deserializeError(cause as SerializedError) : cause,
  };
  const error = name === 'Unavailable' ? new UnavailableError(message, options) : new Error(message, options);
  return Object.assign(error, { name, stack, code });
}
