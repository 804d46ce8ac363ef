import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import type { Logger } from 'pino';
import { LIMITS } from '../domain/limits.ts';
import { createGraphqlApp, GRAPHQL_PATH } from '../graphql/app.ts';
import type { ResponseChannel, ServerContext } from '../graphql/plugins/operation-context.ts';
import type { Authenticator } from '../service/auth/caller.ts';
import { readUnverifiedCaller, type UnverifiedMode } from '../service/auth/unverified.ts';
import { UnavailableError } from '../store/errors.ts';
import { AdmissionController, MeteredRequest, OPEN_REQUESTS_MESSAGE } from './admission.ts';
import { ConnectionTracker } from './connections.ts';
import { startExpiry } from './expiry.ts';
import { Metrics } from './metrics.ts';
import { findCrossSiteError, findWebSocketOriginError, isLoopback } from './origin.ts';
import { describeClientError, sendError, sendErrorToSocket } from './replies.ts';
import { RequestQueue } from './request-queue.ts';
import { createRouter, type RouteOptions } from './routes.ts';
import { WebSocketEndpoint } from './websocket.ts';

export interface ServerOptions extends Omit<RouteOptions, 'authenticate'> {
  readonly authenticate: Authenticator | UnverifiedMode;
  readonly host: string;
  /** 0 selects any free port. */
  readonly port: number;
}

export interface RunningServer {
  /** Without a trailing slash. */
  readonly url: string;
  /** Stops accepting connections, ends subscriptions and waits for open requests. It does not close the store. */
  close(): Promise<void>;
}

/** Longer than the 60-second idle timeout of common load balancers, so that they close a connection first. */
const KEEP_ALIVE_MS = 65_000;

/** These bypass admission and the request queue, so that an overloaded server is neither restarted nor unobservable. */
const MONITORING_PATHS = ['/healthz', '/readyz', '/metrics'];

export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const { host, port, services, corsOrigins, placementPath, authenticate: mode } = options;
  const isUnverified = typeof mode === 'string';
  if (isUnverified) checkUnverifiedMode(mode, host);
  const authenticate: Authenticator = isUnverified ? (headers) => readUnverifiedCaller(headers, mode) : mode;

  const metrics = new Metrics(services.store);
  const connections = new ConnectionTracker();
  const admission = new AdmissionController();
  const requestQueue = new RequestQueue();
  const createContext = createContextFactory(metrics);
  const graphql = createGraphqlApp({ services, authenticate, corsOrigins });
  const routeRequest = createRouter({ ...options, authenticate }, graphql, metrics);
  const webSockets = new WebSocketEndpoint({
    services,
    authenticate,
    graphql,
    beginOperation(channel) {
      const context = createContext(channel);
      if (admission.acquireSlot(channel)) return context;
      context.trace.errorCode = 'UNAVAILABLE';
      throw new UnavailableError(OPEN_REQUESTS_MESSAGE);
    },
  });

  function handleRequest(request: MeteredRequest, response: ServerResponse): void {
    connections.trackResponse(response);
    const context = createContext(response);
    response.setHeader('X-Request-Id', context.requestId);
    if (services.logger.isLevelEnabled('debug')) logOnClose(services.logger, context.requestId, response);
    if (!server.listening) response.shouldKeepAlive = false;
    // Placement's version document is public.
    const crossSiteError =
      isUnverified && request.url !== `${placementPath}/` && findCrossSiteError(request.headers, corsOrigins);
    const start = (): unknown => routeRequest(request, response, context);
    if (request.headers.host === undefined && request.httpVersion === '1.1') {
      sendError(response, 400, 'BAD_REQUEST', 'An HTTP/1.1 request needs a Host header');
    } else if (crossSiteError) sendError(response, 403, 'FORBIDDEN', crossSiteError);
    else if (request.method === 'GET' && MONITORING_PATHS.includes(request.url ?? '')) start();
    else if (admission.admitRequest(request, response)) requestQueue.enqueue(response, start);
  }

  const server = createServer({
    IncomingMessage: MeteredRequest,
    maxHeaderSize: LIMITS.headerBytes,
    keepAliveTimeout: KEEP_ALIVE_MS,
    // Node's own error responses have no body, so `handleRequest` and the listeners below send them.
    requireHostHeader: false,
    // Any other upgrade, such as h2c, is served as an ordinary request.
    shouldUpgradeCallback: (request) =>
      getPath(request) === GRAPHQL_PATH && request.headers.upgrade?.toLowerCase() === 'websocket',
  });
  server.on('request', handleRequest);
  server.on('connection', () => requestQueue.recordConnection());
  server.on('upgrade', (request, socket, head) => {
    const originError =
      (isUnverified && findCrossSiteError(request.headers, corsOrigins)) ||
      findWebSocketOriginError(request.headers, corsOrigins);
    if (originError) sendErrorToSocket(socket, 403, 'FORBIDDEN', originError);
    else webSockets.handleUpgrade(request, socket, head);
  });
  server.on('checkExpectation', (_, response) => {
    sendError(response, 417, 'BAD_REQUEST', 'The Expect header must be "100-continue"');
  });
  server.on('clientError', (error, socket) => {
    if (!socket.writable || connections.isResponding(socket)) socket.destroy();
    else sendErrorToSocket(socket, ...describeClientError(error));
  });
  server.on('close', () => metrics.close());

  await once(server.listen({ host, port, backlog: LIMITS.openRequests }), 'listening');
  const stopExpiry = startExpiry(services);
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), 'close');
      connections.closeAfterResponses();
      webSockets.close();
      using _drainTimeout = setTimeout(() => {
        server.closeAllConnections();
        webSockets.terminate();
      }, LIMITS.drainSeconds * 1000);
      await Promise.all([closed, stopExpiry()]);
    },
  };
}

export function checkUnverifiedMode(mode: UnverifiedMode, host: string): void {
  if (!isLoopback(host)) throw new Error(`--auth ${mode} serves only on loopback, and ${host} is not`);
}

function createContextFactory(metrics: Metrics): (channel: ResponseChannel) => ServerContext {
  const idPrefix = randomBytes(6).toString('hex');
  let requestCount = 0;
  return (channel) => ({ requestId: `${idPrefix}-${++requestCount}`, trace: metrics.startTrace(channel), channel });
}

function getPath({ url = '' }: IncomingMessage): string | undefined {
  return url.split('?', 1)[0];
}

/** Headers and query strings may contain secrets, so neither is logged. */
function logOnClose(logger: Logger, requestId: string, response: ServerResponse): void {
  const startedAt = performance.now();
  const { method } = response.req;
  const path = getPath(response.req);
  response.on('close', () => {
    const ms = Math.round(performance.now() - startedAt);
    logger.debug({ requestId, method, path, status: response.statusCode, ms }, 'Answered');
  });
}
