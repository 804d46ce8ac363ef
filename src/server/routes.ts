import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { GRAPHQL_PATH, type GraphqlApp } from '../graphql/app.ts';
import type { Services } from '../graphql/context.ts';
import type { ServerContext } from '../graphql/plugins/operation-context.ts';
import { createPlacementApp } from '../rest/app.ts';
import type { Authenticator } from '../service/auth/caller.ts';
import type { Store } from '../store/store.ts';
import { CONSOLE_PATH, createConsoleListener, isBrowserNavigation } from './console.ts';
import type { Metrics } from './metrics.ts';
import { formatError, sendError, sendJson } from './replies.ts';

export interface RouteOptions {
  readonly services: Services;
  readonly authenticate: Authenticator;
  readonly corsOrigins: readonly string[];
  /** The mount point of the Placement API, without a trailing slash. Empty for the root. */
  readonly placementPath: string;
  readonly randomizeCandidates: boolean;
}

const GET_HEADERS = new Map([
  ['Cache-Control', 'no-store'],
  // Prevents clickjacking of GraphiQL.
  ['Content-Security-Policy', "frame-ancestors 'none'"],
]);

export type Route = (request: IncomingMessage, response: ServerResponse, context: ServerContext) => unknown;

export function createRouter(options: RouteOptions, graphql: GraphqlApp, metrics: Metrics): Route {
  const { services, authenticate, corsOrigins, placementPath } = options;
  const placement = createPlacementApp({
    ...services,
    corsOrigins,
    authenticate,
    basePath: placementPath,
    randomize: options.randomizeCandidates,
  });
  const rest = getRequestListener(placement.fetch, { errorHandler: createInvalidUrlResponse });
  const serveConsole = createConsoleListener(createInvalidUrlResponse);

  const routes = new Map<string, Route>([
    [
      GRAPHQL_PATH,
      (request, response, context) => {
        if (request.method === 'GET') response.setHeaders(GET_HEADERS);
        return graphql(request, response, context);
      },
    ],
    ['/metrics', (request, response) => metrics.serveScrape(request, response, authenticate, services.access)],
    ['/healthz', (_, response) => sendJson(response, 200, { status: 'ok' })],
    ['/readyz', (_, response) => sendReadiness(services.store, response)],
  ]);

  return (request, response, context) => {
    const [path = ''] = (request.url ?? '').split('?', 1);
    const route = routes.get(path);
    if (route) route(request, response, context);
    else if (path === '/' ? placementPath || isBrowserNavigation(request) : isWithin(path, CONSOLE_PATH)) {
      serveConsole(request, response);
    } else if (isWithin(path, placementPath)) {
      // A WeakMap from response to trace would retain every response through a young-generation collection.
      void rest(request, Object.assign(response, { trace: context.trace }));
    } else
      sendError(response, 404, 'NOT_FOUND', `Nothing is here. The APIs are at ${GRAPHQL_PATH} and ${placementPath}/.`);
  };
}

function isWithin(path: string, basePath: string): boolean {
  return `${path}/`.startsWith(`${basePath}/`);
}

/** Each application handles its own errors, so this receives only those of building the Request. */
function createInvalidUrlResponse(): Response {
  const { headers, body } = formatError(400, 'BAD_REQUEST', 'The URL or the Host header is invalid');
  return new Response(body, { status: 400, headers });
}

/** Ready means that a read would succeed now. The endpoint is public, so the cause of a failure is only logged. */
async function sendReadiness(store: Store, response: ServerResponse): Promise<void> {
  try {
    await store.waitForLogHead();
  } catch {
    return sendError(response, 503, 'UNAVAILABLE', store.getStatus().problem ?? 'The database is unavailable');
  }
  const { problem } = store.getStatus();
  if (problem) sendError(response, 503, 'UNAVAILABLE', problem);
  else sendJson(response, 200, { status: 'ready' });
}
