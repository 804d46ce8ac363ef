import { type FieldNode, GraphQLError, type GraphQLErrorExtensions } from 'graphql';
import type { Logger } from 'pino';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { OutcomeUnknownError, UnavailableError } from '../../store/errors.ts';

export interface ErrorContext {
  readonly logger: Logger;
  readonly requestId: string;
  /** After a commit, the HTTP status must not cause a retry of the whole request. */
  readonly hasWritten?: boolean;
  /** The fields of the document. */
  readonly fieldNodes?: readonly FieldNode[];
}

/** GraphQL over HTTP requires 400 for a request error. With `spec`, Yoga sends 200 to an application/json client. */
const REQUEST_ERROR_STATUS = { status: 400, spec: true };

/** A message may quote the input, which can be as large as the body. This many characters of each end are kept. */
const MESSAGE_END_LENGTH = 1000;

export function createHttpError(
  status: number,
  code: string,
  message: string,
  headers?: Record<string, string>,
): GraphQLError {
  return new GraphQLError(message, { extensions: { code, http: { status, headers } } });
}

export function toGraphQLError(error: unknown): GraphQLError {
  return error instanceof GraphQLError ? error : new GraphQLError(String(error), { originalError: error as Error });
}

/** Returns the errors to send: one for each distinct cause, up to `LIMITS.errorsPerReply`. */
export function formatErrors(errors: readonly GraphQLError[], context: ErrorContext): GraphQLError[] {
  const errorsByCause = new Map<unknown, GraphQLError>();
  for (const error of errors) {
    if (errorsByCause.size === LIMITS.errorsPerReply) break;
    errorsByCause.getOrInsert(error.originalError ?? error, error);
  }
  return Array.from(errorsByCause, ([cause, error]) => {
    const { message, ...extensions } = describeError(error, cause, context);
    const { path, source, positions } = error;
    const nodes = error.nodes ?? findNodes(error, context.fieldNodes);
    return new GraphQLError(truncateMessage(message), { path, nodes, source, positions, extensions });
  });
}

function describeError(
  error: GraphQLError,
  cause: unknown,
  { logger, requestId, hasWritten }: ErrorContext,
): GraphQLErrorExtensions & { message: string } {
  const isFieldError = error.path !== undefined;
  const status = isFieldError ? {} : { http: REQUEST_ERROR_STATUS };
  if (cause instanceof DomainError) {
    const { message, code, field } = cause;
    return { message, code, ...(field.length > 0 && { field: field.map(String) }), ...status };
  }
  // An error in the document, the variables or an argument, whose message graphql-js or a scalar wrote for the client.
  if (cause instanceof GraphQLError || (!isFieldError && error.locations)) {
    return { code: 'INVALID', ...status, ...error.extensions, message: error.message };
  }
  if (cause instanceof OutcomeUnknownError) {
    return { message: cause.message, code: 'OUTCOME_UNKNOWN', http: { status: 500 } };
  }
  if (cause instanceof UnavailableError) {
    const { message, retryAfterSeconds } = cause;
    const http = hasWritten ? {} : { status: 503, headers: { 'Retry-After': String(retryAfterSeconds) } };
    return { message, code: 'UNAVAILABLE', retryAfterSeconds, http };
  }
  logger.error({ err: cause, requestId }, 'A GraphQL request failed');
  const message = `Unexpected error. The log has it under request ${requestId}.`;
  return { message, code: 'INTERNAL_SERVER_ERROR', ...(!isFieldError && { http: { status: 500 } }) };
}

/** graphql-jit's errors have `locations` but no `nodes`, and Yoga serializes only the locations of `nodes`. */
function findNodes({ locations = [] }: GraphQLError, fieldNodes: readonly FieldNode[] = []): FieldNode[] {
  return locations.flatMap(({ line, column }) =>
    fieldNodes.filter(({ loc }) => loc?.startToken.line === line && loc.startToken.column === column),
  );
}

function truncateMessage(message: string): string {
  if (message.length <= 2 * MESSAGE_END_LENGTH) return message;
  return `${message.slice(0, MESSAGE_END_LENGTH)} ... ${message.slice(-MESSAGE_END_LENGTH)}`;
}
