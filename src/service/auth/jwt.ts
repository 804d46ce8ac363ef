import {
  createRemoteJWKSet,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  type JWTVerifyResult,
  jwtVerify,
} from 'jose';
import type { Logger } from 'pino';
import { z } from 'zod';
import { labelInput } from '../../domain/input.ts';
import type { Authenticator, Caller } from './caller.ts';
import { fetchFromProvider, reportProviderOutage } from './identity-provider.ts';
import { getPresentedToken } from './token.ts';

export interface JwtOptions {
  /** The exact value of the `iss` claim. */
  readonly issuer: string;
  readonly audience: string;
  /** Like `projectClaim`, a claim's name or a dotted path into nested claims. */
  readonly rolesClaim: string;
  readonly projectClaim: string;
  readonly logger: Logger;
}

/** The value of the project claim that gives a token fleet scope. */
const ALL_PROJECTS = '*';
/** The roles that apply to all projects. They count only with fleet scope. */
const FLEET_ROLES: readonly string[] = ['admin', 'service'];
const CLOCK_SKEW_SECONDS = 5;
/** OpenID Connect defines these claims for ID tokens only. */
const ID_TOKEN_CLAIMS = ['nonce', 'at_hash', 'c_hash', 's_hash'];

/** Accepts the signed access tokens of one OpenID Connect provider. */
export function createJwtAuthenticator(options: JwtOptions): Authenticator {
  const { issuer, audience, logger } = options;
  const getKey = createKeyResolver(issuer, logger);
  const verifyOptions = { issuer, audience, requiredClaims: ['exp', 'sub'], clockTolerance: CLOCK_SKEW_SECONDS };
  return async (headers) => {
    const token = getPresentedToken(headers);
    if (!token) return null;
    try {
      const verified = await jwtVerify(token, getKey, verifyOptions);
      if (!isIdToken(verified, audience)) return toCaller(verified.payload, options);
      logger.debug({ code: 'ID_TOKEN' }, 'A JWT was refused');
    } catch (error) {
      if (!(error instanceof errors.JOSEError)) throw error;
      // The error object contains the token's payload, so only its code and claim name are logged.
      logger.debug({ code: error.code, claim: 'claim' in error ? error.claim : undefined }, 'A JWT was refused');
    }
    return null;
  };
}

/**
 * A declared type decides: the header `typ` of RFC 9068, Keycloak's claim `typ` or Cognito's `token_use`. Otherwise
 * a token is an ID token if it has an ID token's claims, or has no scope and was issued to `audience` as the client.
 */
function isIdToken({ protectedHeader, payload }: JWTVerifyResult, audience: string): boolean {
  const declaredTypes = [protectedHeader.typ, payload.typ, payload.token_use].map((type) => String(type).toLowerCase());
  if (declaredTypes.some((type) => /^id(_token\+jwt)?$/.test(type))) return true;
  if (declaredTypes.some((type) => /^((application\/)?at\+jwt|bearer|access)$/.test(type))) return false;
  if (ID_TOKEN_CLAIMS.some((claim) => claim in payload)) return true;
  return payload.azp === audience && !('scope' in payload || 'scp' in payload);
}

/** Discovers the keys at first use, so that a server starts and accepts its own tokens during a provider outage. */
function createKeyResolver(issuer: string, logger: Logger): JWTVerifyGetKey {
  const tokenErrors = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported];
  let keySet: Promise<JWTVerifyGetKey> | undefined;
  return async (header, token) => {
    keySet ??= discoverKeySet(issuer).catch((error) => {
      keySet = undefined;
      throw error;
    });
    try {
      return await (await keySet)(header, token);
    } catch (error) {
      throw tokenErrors.some((type) => error instanceof type) ? error : reportProviderOutage(logger, error);
    }
  };
}

async function discoverKeySet(issuer: string): Promise<JWTVerifyGetKey> {
  const url = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const { status, text } = await fetchFromProvider(url);
  if (status !== 200) throw new Error(`${url} returned status ${status}`);
  const protocol = issuer.startsWith('https:') ? /^https$/ : /^https?$/;
  const configuration = z.object({ issuer: z.literal(issuer), jwks_uri: z.url({ protocol }) }).parse(JSON.parse(text));
  return createRemoteJWKSet(new URL(configuration.jwks_uri));
}

const projectInput = z.union([labelInput, z.int().transform(String)]).nullish();
const rolesInput = z.union([z.array(z.string()), z.string().transform((roles) => roles.split(/[\s,]+/))]).catch([]);

function toCaller(claims: JWTPayload, { rolesClaim, projectClaim }: JwtOptions): Caller | null {
  const subject = labelInput.safeParse(claims.sub);
  const project = projectInput.safeParse(getClaim(claims, projectClaim));
  if (!subject.success || !project.success) return null;
  const name = `jwt:${subject.data}`;
  const roles = rolesInput.parse(getClaim(claims, rolesClaim));
  if (project.data === ALL_PROJECTS) return { name, roles, projectId: null };
  // A missing or misnamed project claim must not turn a project's admin into the fleet's.
  if (!project.data) return { name, roles: [], projectId: null };
  return { name, roles: roles.filter((role) => !FLEET_ROLES.includes(role)), projectId: project.data };
}

/** Tries `path` as one name first, because some providers name claims by URLs that contain dots. */
function getClaim(claims: JWTPayload, path: string): unknown {
  return claims[path] ?? path.split('.').reduce<unknown>((value, key) => (value as JWTPayload | null)?.[key], claims);
}
