import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { z } from 'zod';
import { labelInput } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { UnavailableError } from '../../store/errors.ts';
import type { Authenticator, Caller } from './caller.ts';
import { type CredentialRule, isAllowedByRules } from './credential-rules.ts';
import { fetchFromProvider, reportProviderOutage } from './identity-provider.ts';
import { getPresentedToken, hashSecret } from './token.ts';

export interface KeystoneOptions {
  /** With or without /v3. */
  readonly url: string;
  readonly logger: Logger;
  readonly now: () => number;
}

interface ValidatedToken {
  readonly caller: Caller;
  /** Undefined unless the token is of an application credential that has access rules. */
  readonly rules: readonly CredentialRule[] | undefined;
  readonly cacheExpiresAt: number;
}

/** Keystone's tokens are base64, a few hundred characters long. Other text can make its web server fail. */
const TOKEN_PATTERN = /^[\w.=%+/-]{1,4096}$/;

const credentialRule = z.object({ service: z.string(), method: z.string(), path: z.string() });
const validationResponse = z.object({
  token: z.object({
    expires_at: z.iso.datetime({ offset: true }).transform(Date.parse),
    user: z.object({ id: labelInput, name: labelInput }),
    project: z.object({ id: labelInput }).optional(),
    roles: z.array(z.object({ name: z.string() })).default([]),
    application_credential: z.object({ access_rules: z.array(credentialRule).nullish() }).optional(),
  }),
});

/** Accepts the tokens that an OpenStack cloud's Keystone validates. */
export function createKeystoneAuthenticator({ url, logger, now }: KeystoneOptions): Authenticator {
  const tokensUrl = `${url.replace(/(\/v3)?\/*$/, '')}/v3/auth/tokens?nocatalog`;
  const cache = new LRUCache<string, ValidatedToken>({ max: LIMITS.cachedIdentities });
  const pendingValidations = new Map<string, Promise<ValidatedToken | null>>();

  async function validateAndCache(token: string, hash: string): Promise<ValidatedToken | null> {
    try {
      const validated = await validateToken(tokensUrl, token, now());
      if (validated) cache.set(hash, validated);
      return validated;
    } catch (error) {
      throw reportProviderOutage(logger, error);
    } finally {
      pendingValidations.delete(hash);
    }
  }

  async function lookUpToken(token: string): Promise<ValidatedToken | null> {
    const hash = hashSecret(token);
    const cached = cache.get(hash);
    if (cached && now() < cached.cacheExpiresAt) return cached;
    if (!pendingValidations.has(hash) && pendingValidations.size >= LIMITS.identityChecks) {
      throw new UnavailableError(`The server is at its limit of ${LIMITS.identityChecks} concurrent token validations`);
    }
    const validated = await pendingValidations.getOrInsertComputed(hash, () => validateAndCache(token, hash));
    return validated && now() < validated.cacheExpiresAt ? validated : null;
  }

  return async (headers, target) => {
    const token = getPresentedToken(headers);
    const validated = token && TOKEN_PATTERN.test(token) ? await lookUpToken(token) : null;
    return validated && (!validated.rules || isAllowedByRules(validated.rules, target)) ? validated.caller : null;
  };
}

/** Keystone lets a token validate itself, so Berth needs no Keystone account. */
async function validateToken(url: string, token: string, requestedAt: number): Promise<ValidatedToken | null> {
  const { status, text } = await fetchFromProvider(url, {
    'x-auth-token': token,
    'x-subject-token': token,
    // Keystone reports a token with access rules as invalid unless the service declares that it enforces them.
    'openstack-identity-access-rules': '1.0',
  });
  // An invalid token gets 404 as X-Subject-Token, and 401 as X-Auth-Token.
  if (status === 404 || status === 401) return null;
  if (status !== 200) throw new Error(`${url} returned status ${status}`);
  const { user, project, roles, expires_at, application_credential } = validationResponse.parse(JSON.parse(text)).token;
  return {
    caller: {
      name: `keystone:${user.name}:${user.id}`,
      // Roles on a domain or on the system are ignored. OpenStack compares role names case-insensitively.
      roles: project ? roles.map(({ name }) => name.toLowerCase()) : [],
      projectId: project?.id ?? null,
      isKeystoneUser: true,
    },
    rules: application_credential?.access_rules ?? undefined,
    cacheExpiresAt: Math.min(expires_at, requestedAt + LIMITS.identitySeconds * 1000),
  };
}
