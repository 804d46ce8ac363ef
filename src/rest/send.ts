import type { ServerResponse } from 'node:http';
import type { PlacementService, Reply } from './call.ts';
import { type Exchange, JSON_TYPE } from './error-reply.ts';
import { VERSION_HEADER } from './versions.ts';

export const REQUEST_ID_HEADER = 'x-openstack-request-id';

/** Writes to Node's response itself: Hono's adapter would give a reply with no body a content type. */
export function sendReply(response: ServerResponse, reply: Reply, exchange: Exchange, service: PlacementService): void {
  // The server may have refused an overlong body already.
  if (response.headersSent) return;
  const { request, requestId, version } = exchange;
  const { status = 200, body, location, modifiedAt } = reply;
  const headers: Record<string, string> = { [REQUEST_ID_HEADER]: requestId, vary: VERSION_HEADER };
  if (status !== 204) headers['content-length'] = String(Buffer.byteLength(body ?? ''));
  if (body !== undefined) headers['content-type'] = JSON_TYPE;
  if (location) headers.location = toAbsoluteUrl(service.basePath + location, request);
  if (version) headers[VERSION_HEADER] = `placement ${version.text}`;
  if (version?.cacheHeaders && modifiedAt !== undefined) {
    headers['cache-control'] = 'no-cache';
    headers['last-modified'] = new Date(modifiedAt).toUTCString();
  }
  if (service.corsOrigins.length > 0) {
    const origin = request.headers.get('origin') ?? '';
    headers.vary += ', origin';
    if (service.corsOrigins.includes(origin)) {
      headers['access-control-allow-origin'] = origin;
      headers['access-control-expose-headers'] = `${VERSION_HEADER}, ${REQUEST_ID_HEADER}, location`;
    }
  }
  response.writeHead(status, Object.assign(headers, reply.headers)).end(body);
}

/** This allows nothing by itself: `sendReply` adds the origin only if that is allowed. */
export function createPreflightReply({ headers }: Request): Reply {
  return {
    headers: {
      'access-control-allow-methods': 'GET, PUT, POST, DELETE',
      'access-control-allow-headers': headers.get('access-control-request-headers') ?? '',
    },
  };
}

/** Clients follow a Location with their token, so behind a proxy that terminates TLS it must stay https. */
function toAbsoluteUrl(path: string, request: Request): string {
  const url = new URL(path, request.url);
  if (request.headers.get('x-forwarded-proto')?.startsWith('https')) url.protocol = 'https';
  return url.href;
}
