import { createHash, randomBytes } from 'node:crypto';
import type { TokenRecord } from '../../domain/identity.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Store } from '../../store/store.ts';
import type { Authenticator, HeaderReader } from './caller.ts';

/** A secret is 256 random bits, so a fast hash without salt protects it fully. */
export function hashSecret(secret: string): string {
  return createHash('sha256').update(secret).digest('hex');
}

/** Distinguishes Berth's tokens from external ones, also for secret scanners. */
export const SECRET_PREFIX = 'berth_';

export function generateSecret(): string {
  return SECRET_PREFIX + randomBytes(32).toString('base64url');
}

export function getPresentedToken(headers: HeaderReader): string | null {
  return headers.get('authorization')?.match(/^Bearer +(\S+)$/i)?.[1] ?? headers.get('x-auth-token');
}

class TokensByHash extends Map<string, TokenRecord> {
  constructor(fleet: Fleet) {
    super(Array.from(fleet.getTable('token').values(), (token) => [token.hash, token]));
    fleet.observe((change) => {
      if (change.kind !== 'token') return;
      if (change.before) this.delete(change.before.hash);
      if (change.after) this.set(change.after.hash, change.after);
    });
  }
}

/** Accepts the tokens that Berth itself has issued. */
export function createTokenAuthenticator(store: Store): Authenticator {
  let tokens = new TokensByHash(store.fleet);
  store.onReload((fleet) => {
    tokens = new TokensByHash(fleet);
  });
  return async (headers) => {
    const secret = getPresentedToken(headers);
    if (!secret) return null;
    // Waiting for the log head makes a creation or revocation on another server effective at once.
    await store.waitForLogHead();
    const token = tokens.get(hashSecret(secret));
    if (!token || (token.expiresAt ?? Infinity) <= store.now()) return null;
    return { name: `token:${token.name}:${token.id}`, roles: [token.role], projectId: token.projectId };
  };
}
