import type { Logger } from 'pino';
import type { Authenticator } from '../../service/auth/caller.ts';
import { createHttpError, formatErrors, toGraphQLError } from './errors.ts';
import type { BerthPlugin } from './operation-context.ts';

const JSON_CONTENT_TYPE = /^application\/json\s*(;|$)/i;

/** Authenticates an HTTP request before its body is read, so that an anonymous client cannot cause any parsing. */
export function useAuthentication(authenticate: Authenticator, logger: Logger): BerthPlugin {
  return {
    async onRequestParse({ request, serverContext }) {
      try {
        serverContext.caller = await authenticate(request.headers);
      } catch (error) {
        throw formatErrors([toGraphQLError(error)], { logger, requestId: serverContext.requestId })[0];
      }
      if (!serverContext.caller) {
        const message = 'This needs a valid token, as "Authorization: Bearer TOKEN" or "X-Auth-Token: TOKEN"';
        throw createHttpError(401, 'UNAUTHENTICATED', message, { 'WWW-Authenticate': 'Bearer' });
      }
      // Prevents CSRF: any page may post a form or plain text, whereas JSON needs a CORS preflight.
      if (request.method === 'POST' && !JSON_CONTENT_TYPE.test(request.headers.get('content-type') ?? '')) {
        throw createHttpError(415, 'BAD_REQUEST', 'Send the request with "Content-Type: application/json"');
      }
    },
  };
}
