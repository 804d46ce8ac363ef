import { randomUUID } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { Http2Bindings, HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { type Context, Hono } from 'hono';
import type { Logger } from 'pino';
import { DomainError } from '../domain/errors.ts';
import { QueryStringError } from '../domain/query-values.ts';
import type { RequestTrace } from '../lib/trace.ts';
import type { AccessPolicy } from '../service/access.ts';
import type { Authenticator, Caller } from '../service/auth/caller.ts';
import { OutcomeUnknownError, UnavailableError } from '../store/errors.ts';
import type { Store } from '../store/store.ts';
import { Call, type CallInput, createJsonReply, type PlacementService, type Reply } from './call.ts';
import { TreeSummaryCache } from './candidate-format.ts';
import { authorizeRoute, checkBodyType, createMethodNotAllowedError, readBody, selectRoute } from './checks.ts';
import { createErrorReply } from './error-reply.ts';
import { HttpError, translateDomainError } from './errors.ts';
import { type Methods, ROUTES } from './routes.ts';
import { createPreflightReply, REQUEST_ID_HEADER, sendReply } from './send.ts';
import { Validator } from './validator.ts';
import { negotiateVersion, VERSION_HEADER, VERSION_RANGE, type Version } from './versions.ts';

export interface PlacementOptions {
  readonly store: Store;
  readonly access: AccessPolicy;
  readonly authenticate: Authenticator;
  readonly logger: Logger;
  /** Where the API is mounted, such as "/placement" or "/". Request paths include it. */
  readonly basePath: string;
  /** Whether the search visits hosts in a random order. */
  readonly randomize: boolean;
  readonly corsOrigins: readonly string[];
}

type Env = { Bindings: (HttpBindings | Http2Bindings) & { readonly outgoing: { readonly trace?: RequestTrace } } };

/** OpenStack Placement's REST API. */
export function createPlacementApp(options: PlacementOptions): Hono<Env> {
  const { store, access, authenticate, logger, randomize, corsOrigins } = options;
  const basePath = options.basePath.replace(/\/+$/, '');
  const service: PlacementService = {
    store,
    validator: new Validator(),
    summaries: new TreeSummaryCache(),
    basePath,
    randomize,
    corsOrigins,
  };

  async function requireCaller({ req }: Context<Env>): Promise<Caller> {
    const caller = await authenticate(req.raw.headers, { method: req.method, path: req.path });
    if (caller) return caller;
    throw new HttpError(401, 'Send a valid token in X-Auth-Token.', { headers: { 'www-authenticate': 'Bearer' } });
  }

  async function dispatchRequest(
    context: Context<Env>,
    methods: Methods,
    caller: Caller,
    version: Version,
  ): Promise<Reply> {
    const request = context.req.raw;
    const route = selectRoute(request, methods, version);
    const hasBody = checkBodyType(request, route, version);
    const actor = authorizeRoute(access, caller, route, request.url);
    if (request.method !== 'GET') store.checkAcceptsWrites(actor.projectScope);
    // Reading Node's stream avoids building a web Request, which costs more than the rest of a claim.
    const bytes = hasBody ? await readBody(context.env.incoming) : undefined;
    const params = context.req.param() as CallInput['params'];
    const arrivedAt = context.env.outgoing.trace?.arrivedAt;
    return route.handler(new Call(service, { version, actor, url: request.url, arrivedAt, params, bytes }));
  }

  /** Without `methods`, serves the version document, which needs no token. */
  async function handleRequest(context: Context<Env>, methods?: Methods): Promise<Response> {
    const request = context.req.raw;
    const requestId = `req-${randomUUID()}`;
    let version: Version | undefined;
    let reply: Reply;
    try {
      if (request.method === 'OPTIONS' && corsOrigins.length > 0) {
        reply = createPreflightReply(request);
      } else {
        const caller = methods && (await requireCaller(context));
        version = negotiateVersion(request.headers.get(VERSION_HEADER));
        reply =
          methods && caller ? await dispatchRequest(context, methods, caller, version) : createVersionReply(request);
      }
    } catch (error) {
      const httpError = toHttpError(error);
      const cause = error instanceof HttpError ? error.cause : error;
      if (context.env.outgoing.trace && cause instanceof DomainError) context.env.outgoing.trace.errorCode = cause.code;
      if (httpError.status >= 500) {
        const callerRequestId = request.headers.get(REQUEST_ID_HEADER);
        logger.error({ err: error, requestId, callerRequestId, path: context.req.path }, 'A Placement request failed');
      }
      reply = createErrorReply(httpError, { request, requestId, version });
    }
    sendReply(context.env.outgoing as ServerResponse, reply, { request, requestId, version }, service);
    return RESPONSE_ALREADY_SENT;
  }

  const app = new Hono<Env>();
  for (const path of new Set([basePath || '/', `${basePath}/`])) app.all(path, (context) => handleRequest(context));
  for (const [path, methods] of Object.entries(ROUTES)) {
    app.all(basePath + path, (context) => {
      const { trace } = context.env.outgoing;
      if (trace && methods[context.req.method]) trace.operation = `${context.req.method} ${path}`;
      return handleRequest(context, methods);
    });
  }
  return app.notFound((context) => handleRequest(context, {}));
}

function createVersionReply({ method }: Request): Reply {
  if (method !== 'GET') throw createMethodNotAllowedError(['GET']);
  const links = [{ rel: 'self', href: '' }];
  return createJsonReply({ versions: [{ id: 'v1.0', ...VERSION_RANGE, status: 'CURRENT', links }] }, Date.now());
}

function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof QueryStringError)
    return new HttpError(400, error.message, { code: error.placementCode && `query.${error.placementCode}` });
  if (error instanceof DomainError) return translateDomainError(error);
  if (error instanceof OutcomeUnknownError) return new HttpError(500, error.message);
  if (error instanceof UnavailableError)
    return new HttpError(503, error.message, { headers: { 'retry-after': String(error.retryAfterSeconds) } });
  return new HttpError(500, "The server's log has the cause, under this request's id.");
}
