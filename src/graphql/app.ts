import { createYoga, type YogaServerInstance, type YogaServerOptions } from 'graphql-yoga';
import type { Authenticator } from '../service/auth/caller.ts';
import type { Services } from './context.ts';
import { renderGraphiQL } from './graphiql/page.ts';
import { useAuthentication } from './plugins/authentication.ts';
import { createDocumentCache, useDocumentLimits } from './plugins/documents.ts';
import { useJit } from './plugins/jit.ts';
import { type ServerContext, useOperationContext } from './plugins/operation-context.ts';
import { usePersistedQueries } from './plugins/persisted-queries.ts';
import { usePreflightChecks } from './plugins/preflight.ts';
import { useBytePrinter } from './plugins/printed-results.ts';
import { useSubscriptionLimits } from './plugins/subscriptions.ts';
import { schema } from './schema.ts';

export const GRAPHQL_PATH = '/graphql';

export interface GraphqlOptions {
  readonly services: Services;
  readonly authenticate: Authenticator;
  readonly corsOrigins: readonly string[];
}

export type GraphqlApp = YogaServerInstance<ServerContext, object>;

/** Without `Access-Control-Max-Age`, a browser repeats its preflight request every five seconds. */
const CORS_MAX_AGE_SECONDS = 600;

export function createGraphqlApp(options: GraphqlOptions): GraphqlApp {
  return createYoga(createYogaOptions(options));
}

export function createYogaOptions(options: GraphqlOptions): YogaServerOptions<ServerContext, object> {
  const { services, authenticate, corsOrigins } = options;
  let page: Promise<Buffer<ArrayBuffer>> | undefined;
  return {
    schema,
    graphqlEndpoint: GRAPHQL_PATH,
    plugins: [
      useAuthentication(authenticate, services.logger),
      usePersistedQueries(),
      useOperationContext(services),
      useDocumentLimits(schema),
      usePreflightChecks(),
      useJit(schema),
      useBytePrinter(),
      useSubscriptionLimits(services, authenticate),
    ],
    parserAndValidationCache: { documentCache: createDocumentCache(schema), validationCache: false },
    renderGraphiQL() {
      page ??= renderGraphiQL().then((html) => Buffer.from(html));
      return page;
    },
    cors(request) {
      const origin = request.headers.get('origin');
      if (origin === null || !corsOrigins.includes(origin)) return false;
      const exposedHeaders = ['Retry-After', 'X-Request-Id'];
      return { origin, credentials: false, maxAge: CORS_MAX_AGE_SECONDS, exposedHeaders };
    },
    landingPage: false,
    multipart: false,
    // `useOperationContext` masks and logs unexpected errors.
    maskedErrors: false,
    // The HTTP server does these three for both APIs.
    logging: false,
    requestId: false,
    maxRequestBodySize: false,
  };
}
