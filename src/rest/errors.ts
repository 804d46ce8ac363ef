import { DomainError, type ErrorCode, type ErrorReason } from '../domain/errors.ts';

export type ErrorStatus = 400 | 401 | 403 | 404 | 405 | 406 | 409 | 415 | 500 | 503;

interface ErrorExtras {
  /** What follows "placement." in the error's code. */
  readonly code?: string | undefined;
  readonly headers?: Readonly<Record<string, string>>;
  readonly fields?: Readonly<Record<string, string>>;
}

/** An error with Placement's message. It extends `DomainError`, so that a command's `run` may throw it. */
export class HttpError extends DomainError {
  readonly status: ErrorStatus;
  readonly extras: ErrorExtras;

  constructor(status: ErrorStatus, detail: string, extras: ErrorExtras = {}) {
    super('INVALID', detail);
    this.status = status;
    this.extras = extras;
  }
}

/** Clients re-read and retry on this code, so only errors that a retry can resolve may have it. */
export function createConcurrentUpdateError(detail: string): HttpError {
  return new HttpError(409, detail, { code: 'concurrent_update' });
}

/** Maps error reasons to Placement's messages, which differ by route. */
export type ErrorMap = {
  readonly [Is in ErrorReason['is']]?: (reason: ErrorReason & { is: Is }) => HttpError;
};

/** Runs `work`, and translates its domain errors by `errorMap`. */
export async function withErrorMap<T>(errorMap: ErrorMap, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const reason = error instanceof DomainError ? error.reason : undefined;
    const createError = reason && (errorMap[reason.is] as ((reason: ErrorReason) => HttpError) | undefined);
    throw reason && createError ? Object.assign(createError(reason), { cause: error }) : error;
  }
}

const STATUS_BY_CODE: Record<ErrorCode, ErrorStatus> = {
  INVALID: 400,
  LIMIT_EXCEEDED: 400,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  IN_USE: 409,
  GENERATION_CONFLICT: 409,
  CAPACITY_EXCEEDED: 409,
  QUOTA_EXCEEDED: 409,
  POLICY_VIOLATION: 409,
  NO_VALID_HOST: 409,
};

/** For errors that Placement does not have, such as an exceeded quota. They keep Berth's message. */
export function translateDomainError({ code, message, reason }: DomainError): HttpError {
  // A provider can be deleted between a route's read and its write, and Neutron matches the standard message.
  return new HttpError(
    STATUS_BY_CODE[code],
    reason?.is === 'unknownProvider' ? formatUnknownProvider(reason.providerId) : message,
  );
}

export function formatUnknownProvider(id: string): string {
  return `No resource provider with uuid ${id} found`;
}

export function formatUnknownClass({ names }: { readonly names: readonly string[] }): string {
  return `No such resource class ${names[0]}.`;
}

export function formatUnknownTraits({ names }: { readonly names: readonly string[] }): string {
  return `No such trait(s): ${names.join(', ')}.`;
}
