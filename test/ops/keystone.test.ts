import { describe, expect, it } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { AccessPolicy, DEFAULT_RULES } from '../../src/service/access.ts';
import { createKeystoneAuthenticator } from '../../src/service/auth/keystone.ts';
import { UnavailableError } from '../../src/store/errors.ts';
import { createRecordingLogger, type MockReply, startMockServer } from './mock-server.ts';

const START = Date.parse('2030-01-01T00:00:00Z');

function buildValidReply(fields: object = {}): MockReply {
  const user = { id: 'u1', name: 'nova' };
  const scope = { project: { id: 'p1' }, roles: [{ name: 'Member' }] };
  return { body: { token: { expires_at: '2030-01-01T01:00:00.000000Z', user, ...scope, ...fields } } };
}

async function setUp(reply: MockReply | Promise<MockReply>, suffix = '') {
  const state = { reply, now: START };
  const server = await startMockServer(() => state.reply);
  const { logger, lines } = createRecordingLogger();
  const authenticate = createKeystoneAuthenticator({ url: server.url + suffix, logger, now: () => state.now });
  const presentToken = async (token = 'gAAAA-secret', extraHeaders = {}, target?) =>
    authenticate(new Headers({ 'x-auth-token': token, ...extraHeaders }), target);
  return { ...server, state, lines, presentToken };
}

describe('Keystone', () => {
  it.each(['', '/', '/v3', '/v3/'])('at "%s" identifies the caller, regardless of identity headers', async (suffix) => {
    const { presentToken, requests } = await setUp(buildValidReply(), suffix);
    const caller = await presentToken('gAAAA-secret', { 'x-roles': 'admin', 'x-project-id': 'p2' });
    expect(caller).toEqual({ name: 'keystone:nova:u1', roles: ['member'], projectId: 'p1', isKeystoneUser: true });
    expect(requests).toMatchObject([
      { url: '/v3/auth/tokens?nocatalog', headers: { 'x-subject-token': 'gAAAA-secret' } },
    ]);
  });

  it("gives a project's member only Placement's rights, unless the access rules grant more", async () => {
    const caller = (await (await setUp(buildValidReply())).presentToken())!;
    const listGranted = (policy) =>
      Object.keys(DEFAULT_RULES).filter((action) => policy.getScope(caller, action) !== 'none');
    expect(listGranted(new AccessPolicy())).toEqual(['usage:read']);
    const policy = new AccessPolicy({ 'consumers:read': ['member@project'] });
    expect(listGranted(policy)).toEqual(['consumers:read', 'usage:read']);
  });

  it.each([
    ['placement GET /placement/traits', 'GET /placement/traits', true],
    ['placement GET /placement/traits', 'GET /placement/traits/A', false],
    ['placement GET /placement/traits', 'PUT /placement/traits', false],
    ['compute GET /placement/traits', 'GET /placement/traits', false],
    ['placement GET /*/resource_providers/{id}', 'GET /placement/resource_providers/a', true],
    ['placement GET /*/resource_providers/{id}', 'GET /placement/resource_providers/a/traits', false],
    ['placement GET /*/resource_providers/{id}', 'GET /placement/resource_providers/', false],
    ['placement GET /**/traits', 'GET /placement/resource_providers/a/traits', true],
    [`placement GET /${'**a'.repeat(70)}b`, `GET /${'a'.repeat(500)}`, false],
    ['placement POST /**', undefined, false],
    ['placement POST /graphql', undefined, true],
  ])('applies the access rules of an application credential (%#)', async (rule, request, isAllowed) => {
    const [service, method, path] = rule.split(' ');
    const { presentToken, requests } = await setUp(
      buildValidReply({ application_credential: { access_rules: [{ service, method, path }] } }),
    );
    const target = request && { method: request.split(' ')[0], path: request.split(' ')[1] };
    expect((await presentToken('token', {}, target)) !== null).toBe(isAllowed);
    expect(requests[0]!.headers['openstack-identity-access-rules']).toBe('1.0');
  });

  it('gives no role to a token without a project', async () => {
    const { presentToken } = await setUp(
      buildValidReply({ project: undefined, domain: { id: 'd' }, roles: [{ name: 'reader' }] }),
    );
    expect(await presentToken()).toMatchObject({ roles: [], projectId: null });
  });

  it('receives one request for concurrent calls, and again after 300 seconds', async () => {
    const { presentToken, requests, state } = await setUp(buildValidReply());
    await Promise.all([presentToken(), presentToken(), presentToken()]);
    state.reply = { status: 404 };
    state.now = START + 299_999;
    expect(await presentToken()).not.toBeNull();
    expect(requests).toHaveLength(1);
    state.now = START + 300_000;
    expect(await presentToken()).toBeNull();
  });

  it("is never trusted past the token's expiry", async () => {
    const { presentToken, state } = await setUp(buildValidReply({ expires_at: '2030-01-01T00:00:10.000000Z' }));
    expect(await presentToken()).not.toBeNull();
    state.now = START + 10_000;
    expect(await presentToken()).toBeNull();
  });

  it.each([401, 404])('refuses a token with %i', async (status) => {
    expect(await (await setUp({ status })).presentToken()).toBeNull();
  });

  it.each(['', 'two words', 'é', 'x'.repeat(5000)])('receives no malformed token (%#)', async (token) => {
    const { presentToken, requests } = await setUp(buildValidReply());
    expect(await presentToken(token)).toBeNull();
    expect(requests).toEqual([]);
  });

  it.each<MockReply>([
    { status: 500 },
    { status: 403 },
    { status: 302, headers: { location: '/elsewhere' } },
    { body: { token: {} } },
  ])('returning %j is an outage, which is not cached', async (reply) => {
    const { presentToken, state, lines, requests } = await setUp(reply);
    await expect(presentToken()).rejects.toThrow(UnavailableError);
    expect(requests).toHaveLength(1);
    expect(lines).toHaveLength(1);
    expect(lines[0]).not.toContain('secret');
    state.reply = buildValidReply();
    expect(await presentToken()).not.toBeNull();
  });

  it('being unavailable affects only tokens that are not cached', async () => {
    const { presentToken, close } = await setUp(buildValidReply());
    await presentToken('known');
    close();
    expect(await presentToken('known')).not.toBeNull();
    await expect(presentToken('new')).rejects.toThrow(UnavailableError);
  });

  it('receives a bounded number of concurrent requests', async () => {
    let answer!: (reply: MockReply) => void;
    const { presentToken } = await setUp(new Promise((resolve) => (answer = resolve)));
    const waiting = Array.from({ length: LIMITS.identityChecks }, (_, index) => presentToken(`token${index}`));
    await expect(presentToken('one-more')).rejects.toThrow(`limit of ${LIMITS.identityChecks}`);
    answer(buildValidReply());
    expect(await Promise.all(waiting)).not.toContain(null);
    expect(await presentToken('one-more')).not.toBeNull();
  });
});
