import type { IncomingHttpHeaders } from 'node:http';
import { isIPv4 } from 'node:net';

export function isLoopback(host: string): boolean {
  return ['localhost', '::1', '[::1]'].includes(host) || (isIPv4(host) && host.startsWith('127.'));
}

/**
 * A browser lets any page send requests to loopback, so a server without authentication must reject cross-site ones.
 * Returns the error message for such a request.
 */
export function findCrossSiteError(headers: IncomingHttpHeaders, corsOrigins: readonly string[]): string | undefined {
  const { host = '', origin } = headers;
  // After DNS rebinding, the page's own host name resolves to loopback, and the browser sends that name.
  if (!isLoopback(host.toLowerCase().replace(/:\d+$/, ''))) {
    return 'With --auth none, address the server as localhost or 127.0.0.1';
  }
  const isAllowed =
    origin === undefined
      ? // Images and scripts are fetched without Origin. Navigation to GraphiQL is harmless.
        !['cross-site', 'same-site'].includes(String(headers['sec-fetch-site'])) ||
        headers['sec-fetch-dest'] === 'document'
      : origin === `http://${host}` || corsOrigins.includes(origin);
  return isAllowed ? undefined : 'With --auth none, other web pages may not call this server. See --cors-origin.';
}

/** Browsers do not apply CORS to WebSockets, so the server checks `Origin` itself. Returns the error message, if any. */
export function findWebSocketOriginError(
  { host, origin }: IncomingHttpHeaders,
  corsOrigins: readonly string[],
): string | undefined {
  const isAllowed = origin === undefined || [`http://${host}`, `https://${host}`, ...corsOrigins].includes(origin);
  return isAllowed ? undefined : 'Other web pages may not open a WebSocket to this server. See --cors-origin.';
}
