import type { Logger } from 'pino';
import type { Authenticator } from '../../service/auth/caller.ts';
import { createJwtAuthenticator } from '../../service/auth/jwt.ts';
import { createKeystoneAuthenticator } from '../../service/auth/keystone.ts';
import { createTokenAuthenticator, getPresentedToken, SECRET_PREFIX } from '../../service/auth/token.ts';
import type { UnverifiedMode } from '../../service/auth/unverified.ts';
import type { Store } from '../../store/store.ts';
import type { AuthFlags } from './auth-options.ts';

export function createAuthenticator(flags: AuthFlags, store: Store, logger: Logger): Authenticator | UnverifiedMode {
  switch (flags.auth) {
    case 'none':
    case 'noauth2':
      return flags.auth;
    case 'token':
      return createTokenAuthenticator(store);
    case 'keystone':
      return addBerthTokens(store, createKeystoneAuthenticator({ url: flags.keystoneUrl, logger, now: store.now }));
    case 'jwt': {
      const claimNames = { rolesClaim: flags.jwtRolesClaim, projectClaim: flags.jwtProjectClaim };
      const options = { issuer: flags.jwtIssuer, audience: flags.jwtAudience, logger, ...claimNames };
      return addBerthTokens(store, createJwtAuthenticator(options));
    }
  }
}

/** Berth's tokens serve clients without an external identity, such as Prometheus. `external` never receives them. */
function addBerthTokens(store: Store, external: Authenticator): Authenticator {
  const internal = createTokenAuthenticator(store);
  return (headers, target) =>
    (getPresentedToken(headers)?.startsWith(SECRET_PREFIX) ? internal : external)(headers, target);
}
