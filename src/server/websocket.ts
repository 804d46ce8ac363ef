import { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { type ExecutionArgs, type ExecutionResult, GraphQLError, type GraphQLFormattedError, parse } from 'graphql';
import { CloseCode, handleProtocols, makeServer, type Server, type SubscribePayload } from 'graphql-ws';
import type { GraphQLParams } from 'graphql-yoga';
import { type WebSocket, WebSocketServer } from 'ws';
import { LIMITS } from '../domain/limits.ts';
import { GRAPHQL_PATH, type GraphqlApp, type GraphqlOptions } from '../graphql/app.ts';
import { formatErrors, toGraphQLError } from '../graphql/plugins/errors.ts';
import type { ResponseChannel, ServerContext } from '../graphql/plugins/operation-context.ts';
import { schema } from '../graphql/schema.ts';

/** The same interval as Yoga's pings on an event stream. */
const PING_INTERVAL_MS = 12_000;
const GOING_AWAY = 1001;
const TRY_AGAIN_LATER = 1013;

/** Browsers cannot set headers on a WebSocket, so `connectionParams` may carry these. */
const CREDENTIAL_HEADERS = ['authorization', 'x-auth-token'];

/** graphql-ws reads only the operation type from this. Yoga's pipeline has already run the client's document. */
const SUBSCRIPTION_DOCUMENT = parse('subscription { __typename }');

export interface WebSocketOptions extends Omit<GraphqlOptions, 'corsOrigins'> {
  readonly graphql: GraphqlApp;
  /** Counts an operation as an open request until `channel` closes. Throws if the server is overloaded. */
  beginOperation(channel: ResponseChannel): ServerContext;
}

interface Connection {
  readonly socket: WebSocket;
  /** The headers of the upgrade request, with the credentials of `connectionParams`. */
  readonly headers: Headers;
}

class WebSocketChannel extends EventEmitter implements ResponseChannel {
  readonly statusCode = 200;
  readonly subscriptionsOnly = true;
  destroyed = false;
  readonly #socket: WebSocket;

  constructor(socket: WebSocket) {
    super();
    this.#socket = socket;
  }

  destroy(): void {
    this.#socket.terminate();
  }

  close(): void {
    this.destroyed = true;
    this.emit('close');
  }
}

/** Serves subscriptions over the graphql-ws protocol, through the same Yoga plugins as HTTP requests. */
export class WebSocketEndpoint {
  readonly #protocolServer: Server<Connection>;
  readonly #webSocketServer = new WebSocketServer({
    noServer: true,
    handleProtocols,
    maxPayload: LIMITS.webSocketMessageBytes,
    allowSynchronousEvents: false,
  });
  readonly #options: WebSocketOptions;

  constructor(options: WebSocketOptions) {
    this.#options = options;
    this.#protocolServer = createProtocolServer(options);
  }

  handleUpgrade(request: IncomingMessage, stream: Duplex, head: Buffer): void {
    this.#webSocketServer.handleUpgrade(request, stream, head, (socket) => {
      const headers = new Headers(Object.entries(request.headers).map(([name, value]) => [name, String(value)]));
      this.#serveConnection({ socket, headers });
      // Backpressure: a client that does not read its replies cannot cause more of them.
      const pauseIfCongested = (): unknown => stream.writableNeedDrain && socket.pause();
      socket.on('message', pauseIfCongested).on('ping', pauseIfCongested);
      stream.on('drain', () => socket.resume());
    });
  }

  /** Refuses new connections, and starts the closing handshake on the open ones. */
  close(): void {
    this.#webSocketServer.close();
    for (const socket of this.#webSocketServer.clients) socket.close(GOING_AWAY, 'The server is shutting down');
  }

  terminate(): void {
    for (const socket of this.#webSocketServer.clients) socket.terminate();
  }

  /** Replaces graphql-ws's `useServer`, which writes to the console whenever a client sends an invalid frame. */
  #serveConnection(connection: Connection): void {
    const { socket } = connection;
    const { logger } = this.#options.services;
    const handleFailure = (err: unknown): void => {
      logger.error({ err }, 'A WebSocket message failed');
      socket.close(CloseCode.InternalServerError, 'Internal server error');
    };
    const handleClose = this.#protocolServer.opened(
      {
        protocol: socket.protocol,
        send: (data) => new Promise((resolve) => socket.send(data, () => resolve())),
        close: (code, reason) => socket.close(code, reason),
        onMessage: (handle) => socket.on('message', (data) => handle(String(data)).catch(handleFailure)),
      },
      connection,
    );
    const pingTimer = setInterval(() => socket.ping(), PING_INTERVAL_MS).unref();
    socket.on('error', (err) => logger.debug({ err }, 'A WebSocket client violated the protocol'));
    socket.on('close', (code, reason) => {
      clearInterval(pingTimer);
      handleClose(code, String(reason)).catch(handleFailure);
    });
  }
}

function createProtocolServer(options: WebSocketOptions): Server<Connection> {
  const { graphql, authenticate, services } = options;
  const channels = new WeakMap<SubscribePayload, WebSocketChannel>();
  const closeChannel = (payload: SubscribePayload): void => channels.get(payload)?.close();

  async function subscribe({ socket, headers }: Connection, payload: SubscribePayload): Promise<unknown> {
    const channel = new WebSocketChannel(socket);
    channels.set(payload, channel);
    let requestId = '';
    try {
      const context = options.beginOperation(channel);
      requestId = context.requestId;
      context.caller = await authenticate(headers);
      if (!context.caller) throw createInvalidTokenError();
      const request = new Request(`http://localhost${GRAPHQL_PATH}`, { headers });
      return await graphql.getResultForParams({ params: payload as GraphQLParams, request }, context as never);
    } catch (error) {
      return { errors: formatErrors([toGraphQLError(error)], { logger: services.logger, requestId }) };
    }
  }

  return makeServer<Record<string, unknown>, Connection>({
    async onConnect({ connectionParams = {}, extra: { socket, headers } }) {
      for (const [name, value] of Object.entries(connectionParams)) {
        if (!CREDENTIAL_HEADERS.includes(name.toLowerCase())) continue;
        if (typeof value !== 'string' || !/^[ -~]*$/.test(value)) return false;
        headers.set(name, value);
      }
      try {
        return (await authenticate(headers)) !== null;
      } catch {
        socket.close(TRY_AGAIN_LATER, 'The token cannot be checked now');
        return false;
      }
    },
    async onSubscribe({ extra }, _, payload): Promise<ExecutionArgs | GraphQLError[]> {
      const result = (await subscribe(extra, payload)) as ExecutionResult;
      if (Symbol.asyncIterator in result) return { schema, document: SUBSCRIPTION_DOCUMENT, rootValue: result };
      closeChannel(payload);
      return [...(result.errors ?? [])];
    },
    subscribe: ({ rootValue }) => rootValue as AsyncIterable<ExecutionResult>,
    onNext: (_, _id, _payload, _args, { errors, ...result }) =>
      errors && ({ ...result, errors: errors.map(serializeError) } as never),
    onError: (_, _id, _payload, errors) => errors.map(serializeError),
    onComplete: (_, _id, payload) => closeChannel(payload),
  });
}

function createInvalidTokenError(): GraphQLError {
  return new GraphQLError('The token has expired, or has been revoked', { extensions: { code: 'UNAUTHENTICATED' } });
}

/** Omits `extensions.http`, which is an instruction to Yoga's HTTP transport. */
function serializeError(error: GraphQLError): GraphQLFormattedError {
  const { http: _, ...extensions } = error.extensions;
  return { ...error.toJSON(), extensions };
}
