import * as fc from 'fast-check';
import { SignJWT, UnsecuredJWT } from 'jose';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { AccessPolicy } from '../../src/service/access.ts';
import { createJwtAuthenticator, type JwtOptions } from '../../src/service/auth/jwt.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { createBearerHeaders, createRecordingLogger } from './mock-server.ts';
import { generateSigningKey, startMockIssuer } from './oidc.ts';

async function setUp(options: Partial<JwtOptions> = {}) {
  const provider = await startMockIssuer();
  const { logger, lines } = createRecordingLogger();
  const defaults = { audience: 'berth', rolesClaim: 'roles', projectClaim: 'project_id' };
  const authenticate = createJwtAuthenticator({ issuer: provider.issuer, logger, ...defaults, ...options });
  const presentToken = async (token: string) => authenticate(createBearerHeaders(token));
  return {
    ...provider,
    lines,
    presentToken,
    authenticateClaims: async (claims?: object) => presentToken(await provider.sign(claims)),
  };
}

describe('a JWT', () => {
  it('gives its subject, roles and project, and the keys are fetched once', async () => {
    const { authenticateClaims, requests } = await setUp();
    const callers = await Promise.all([1, 2, 3].map(() => authenticateClaims({ roles: ['member'], project_id: 'a' })));
    expect(callers).toEqual(Array(3).fill({ name: 'jwt:user-1', roles: ['member'], projectId: 'a' }));
    expect(requests.map(({ url }) => url)).toEqual(['/realm/.well-known/openid-configuration', '/keys']);
  });

  it('may keep them in nested claims, claims named by URL, or one string', async () => {
    const { authenticateClaims } = await setUp({
      rolesClaim: 'realm_access.roles',
      projectClaim: 'https://example.com/team',
    });
    const caller = await authenticateClaims({
      realm_access: { roles: 'reader member' },
      'https://example.com/team': 7,
    });
    expect(caller).toMatchObject({ roles: ['reader', 'member'], projectId: '7' });
    expect(await authenticateClaims({ realm_access: null })).toMatchObject({ roles: [] });
  });

  it.each([
    ['reader', undefined, 'none'],
    ['reader', null, 'none'],
    ['member', undefined, 'none'],
    ['reader', 'a', 'project'],
    ['reader', '*', 'fleet'],
    ['member', '*', 'none'],
    ['admin', undefined, 'none'],
    ['service', null, 'none'],
    ['admin', '*', 'fleet'],
    ['admin', 'a', 'none'],
    ['service', 'a', 'none'],
  ])('of a %s with project %s has scope %s', async (role, project_id, scope) => {
    const caller = await (await setUp()).authenticateClaims({ roles: [role], project_id });
    expect(new AccessPolicy().getScope(caller!, 'consumers:read')).toBe(scope);
  });

  it.each([
    { iss: 'https://elsewhere.example' },
    { aud: 'another-service' },
    { aud: undefined },
    { exp: 1 },
    { exp: undefined },
    { nbf: 2 ** 33 },
    { sub: undefined },
    { sub: 'a\0b' },
    { project_id: '' },
    { project_id: ['a', 'b'] },
  ])('is refused with %o', async (claims) => {
    expect(await (await setUp()).authenticateClaims({ roles: ['admin'], ...claims })).toBeNull();
  });

  it.each([
    [{ nonce: 'n' }, false],
    [{ at_hash: 'h' }, false],
    [{ typ: 'ID' }, false],
    [{ token_use: 'id' }, false],
    [{ azp: 'berth' }, false],
    [{ azp: 'berth', scope: 'openid' }, true],
    [{ azp: 'dashboard' }, true],
    [{ typ: 'Bearer', nonce: 'n', azp: 'berth' }, true],
    [{ token_use: 'access' }, true],
  ])('with %o is an access token: %s', async (claims, isAccepted) => {
    const caller = await (await setUp()).authenticateClaims({ roles: ['admin'], project_id: '*', ...claims });
    expect(caller !== null).toBe(isAccepted);
  });

  it('is refused unless the provider signed it, and is never logged', async () => {
    const { presentToken, sign, issuer, state, lines } = await setUp();
    const claims = { iss: issuer, aud: 'berth', sub: 'private-name', exp: 2 ** 33, roles: ['admin'] };
    const publicKeyAsSecret = Buffer.from(JSON.stringify(state.keys[0]));
    const tokens = [
      await sign(claims, await generateSigningKey('first')),
      await sign(claims, await generateSigningKey('unknown')),
      await sign({ ...claims, exp: 1 }),
      new UnsecuredJWT(claims).encode(),
      await new SignJWT(claims).setProtectedHeader({ alg: 'HS256', kid: 'first' }).sign(publicKeyAsSecret),
    ];
    for (const token of tokens) expect(await presentToken(token)).toBeNull();
    expect(lines).toHaveLength(tokens.length);
    for (const secret of [...tokens, 'private-name']) expect(lines.join()).not.toContain(secret);
  });

  it('that is garbled is refused, and never an error', async () => {
    const { presentToken, sign } = await setUp();
    const parts = (await sign()).split('.');
    const header = fc.record(
      {
        alg: fc.constantFrom('ES256', 'RS256', 'EdDSA', 'none', '', 1),
        kid: fc.jsonValue(),
        crit: fc.jsonValue(),
        b64: fc.boolean(),
      },
      { requiredKeys: [] },
    );
    const part = fc.oneof(
      fc.string(),
      fc.json(),
      header.map((fields) => JSON.stringify(fields)),
    );
    const garbled = fc
      .tuple(fc.nat(2), part)
      .map(([at, text]) => parts.with(at, Buffer.from(text).toString('base64url')));
    await fc.assert(
      fc.asyncProperty(garbled, async (token) => (await presentToken(token.join('.'))) === null),
      { seed: 1, numRuns: 400 },
    );
  });
});

describe('the provider', () => {
  it.each(['openid-configuration', 'keys'])('failing to serve its %s is an outage, which passes', async (path) => {
    const { authenticateClaims, state } = await setUp();
    state.failing = path;
    await expect(authenticateClaims()).rejects.toThrow(UnavailableError);
    state.failing = '';
    expect(await authenticateClaims()).not.toBeNull();
  });

  it('must call itself by the configured name', async () => {
    const { authenticateClaims, state, lines } = await setUp();
    state.discovery = { issuer: 'https://elsewhere.example' };
    await expect(authenticateClaims()).rejects.toThrow(UnavailableError);
    expect(lines.join()).toContain('issuer');
  });

  it('may rotate its keys', async () => {
    const { authenticateClaims, presentToken, sign, state } = await setUp();
    await authenticateClaims();
    const key = await generateSigningKey('second');
    state.keys = [key.jwk];
    vi.setSystemTime(Date.now() + 31_000);
    onTestFinished(() => void vi.useRealTimers());
    expect(await presentToken(await sign({}, key))).not.toBeNull();
    expect(await authenticateClaims()).toBeNull();
  });
});
