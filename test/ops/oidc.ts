import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { startMockServer } from './mock-server.ts';

export async function generateSigningKey(kid: string) {
  const { privateKey, publicKey } = await generateKeyPair('ES256');
  return { kid, privateKey, jwk: { ...(await exportJWK(publicKey)), kid } };
}

/** An OpenID Connect provider with one key. A test may change its `state`. */
export async function startMockIssuer() {
  const key = await generateSigningKey('first');
  const state = { keys: [key.jwk], failing: '', discovery: {} };
  const server = await startMockServer(({ url }) => {
    if (state.failing && url!.includes(state.failing)) return { status: 500 };
    if (url === '/keys') return { body: { keys: state.keys } };
    if (url !== '/realm/.well-known/openid-configuration') return { status: 404 };
    return { body: { issuer, jwks_uri: `${server.url}/keys`, ...state.discovery } };
  });
  const issuer: string = `${server.url}/realm`;
  const signToken = (claims: object = {}, { kid, privateKey } = key) =>
    new SignJWT({ iss: issuer, aud: 'berth', sub: 'user-1', exp: Date.now() / 1000 + 3600, ...claims })
      .setProtectedHeader({ alg: 'ES256', kid })
      .sign(privateKey);
  return { issuer, state, sign: signToken, requests: server.requests };
}
