import type { Caller, HeaderReader } from './caller.ts';

/** The modes that verify nothing. The server accepts them on a loopback address only. */
export type UnverifiedMode = 'none' | 'noauth2';

/**
 * Reads the caller from the headers of Placement's noauth2 mode: `X-Auth-Token: USER[:PROJECT]`, `X-Project-Id` and
 * `X-Roles`. Without a token, the caller is the admin in mode "none", and unauthenticated in mode "noauth2".
 */
export function readUnverifiedCaller(headers: HeaderReader, mode: UnverifiedMode): Caller | null {
  const token = headers.get('x-auth-token') || (mode === 'none' && 'admin');
  if (!token) return null;
  const [name = '', projectId] = token.split(':');
  // No access rule grants anything to a system-scoped token.
  if (headers.get('openstack-system-scope')) return { name, roles: [], projectId: null };
  const roles = headers.get('x-roles')?.split(',') ?? (name === 'admin' ? ['admin'] : []);
  return { name, roles: roles.map((role) => role.trim()), projectId: headers.get('x-project-id') || projectId || name };
}
