import type { Actor } from '../domain/identity.ts';
import type { AccessPolicy } from '../service/access.ts';
import type { Caller } from '../service/auth/caller.ts';
import { parseUrlQuery } from './call.ts';
import { JSON_TYPE, negotiateMediaType } from './error-reply.ts';
import { HttpError } from './errors.ts';
import type { Methods, Route } from './routes.ts';
import type { Version } from './versions.ts';

// The checks that precede a route's handler, in Placement's order.

export function createMethodNotAllowedError(allowed: readonly string[]): HttpError {
  const headers = { allow: allowed.join(', ') };
  return new HttpError(405, 'The method specified is not allowed for this resource.', { headers });
}

export function selectRoute(request: Request, methods: Methods, version: Version): Route {
  const length = Number(request.headers.get('content-length'));
  if (length > 0 && !request.headers.get('content-type')) {
    throw new HttpError(400, 'content-type header required when content-length > 0');
  }
  const route = methods[request.method];
  if (!route) {
    const allowed = Object.keys(methods);
    throw allowed.length > 0 ? createMethodNotAllowedError(allowed) : new HttpError(404, '');
  }
  if (route.since && !version[route.since]) throw new HttpError(route.statusBefore ?? 404, '');
  if (request.method === 'GET' && !negotiateMediaType(request, [JSON_TYPE])) {
    throw new HttpError(406, `Only ${JSON_TYPE} is provided`);
  }
  return route;
}

/** Returns whether the route takes a body. If it does, throws 415 unless Content-Type is JSON. */
export function checkBodyType(
  { method, headers }: Request,
  { bodilessSince: bodiless }: Route,
  version: Version,
): boolean {
  if (method === 'GET' || method === 'DELETE' || (bodiless && version[bodiless])) return false;
  const type = headers.get('content-type')?.split(';')[0]?.trim() || 'None';
  if (type.toLowerCase() === JSON_TYPE) return true;
  throw new HttpError(415, `The media type ${type} is not supported, use ${JSON_TYPE}`);
}

/** Placement's replies span projects, so project scope suffices only if the query names exactly that project. */
export function authorizeRoute(
  access: AccessPolicy,
  caller: Caller,
  { action, rule, projectKey }: Route,
  url: string,
): Actor {
  const scope = access.getScope(caller, action);
  const requestedProjectIds = scope === 'project' && projectKey ? parseUrlQuery(url).get(projectKey) : undefined;
  if (scope === 'fleet' || requestedProjectIds?.every((id) => id.trim() === caller.projectId))
    return access.authorize(caller, action);
  throw new HttpError(403, `Policy does not allow ${rule} to be performed.`);
}

/** The server has already limited the size of `source`. */
export async function readBody(source: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  try {
    for await (const chunk of source) chunks.push(chunk);
  } catch {
    throw new HttpError(400, 'The connection ended before the body did.');
  }
  return Buffer.concat(chunks);
}
