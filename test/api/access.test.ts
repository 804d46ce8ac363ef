import { once } from 'node:events';
import { request } from 'node:http';
import { describe, expect, test, vi } from 'vitest';
import { type Berth, buildClaim, getProviderId, useBerth } from '../support/berth.ts';

const body = { query: '{ fleetUsage { used } }' };
const DASHBOARD = 'https://dashboard.example';
const FORBIDDEN = [{ extensions: { code: 'FORBIDDEN' } }];

async function fetchAllowedOrigin(berth: Berth, origin: string) {
  const headers = { origin, 'access-control-request-method': 'POST' };
  const response = await berth.fetch('/graphql', { method: 'OPTIONS', headers, token: null });
  return response.headers.get('access-control-allow-origin');
}

describe('with tokens', () => {
  let now = Date.now();
  const berth = useBerth({ store: { now: () => now }, accessRules: { 'candidates:read': ['member'] } });
  const fetchStatus = async (token: string | null, headers = {}) =>
    (await berth.fetch('/graphql', { body, token, headers })).status;

  test('a call needs a valid token, in either header', async () => {
    expect(await fetchStatus(berth.adminToken)).toBe(200);
    expect(await fetchStatus(null, { authorization: `bearer ${berth.adminToken}` })).toBe(200);
    for (const token of [null, '', 'admin', `${berth.adminToken}x`]) expect(await fetchStatus(token)).toBe(401);
    expect((await berth.rest('GET', '/resource_providers', undefined, 'admin')).status).toBe(401);
  });

  test('a token stops working when it expires', async () => {
    const token = await berth.createToken('reader', undefined, now + 1000);
    expect(await fetchStatus(token)).toBe(200);
    now += 1000;
    expect(await fetchStatus(token)).toBe(401);
  });

  test('headers cannot add a role', async () => {
    const query = 'mutation { createTrait(input: { name: "CUSTOM_A" }) { created } }';
    const token = await berth.createToken('reader');
    const response = await berth.fetch('/graphql', { body: { query }, token, headers: { 'x-roles': 'admin' } });
    expect(await response.json()).toMatchObject({ errors: FORBIDDEN });
  });

  test("an operator's rule replaces the default one", async () => {
    const query = '{ headroom(request: { query: "resources=VCPU:1" }) }';
    expect(await berth.queryData(query, {}, await berth.createToken('member', 'mine'))).toEqual({ headroom: 0 });
    expect((await berth.graphql(query)).errors).toMatchObject(FORBIDDEN);
  });

  test('`allowedActions` follows the role and the overridden rules', async () => {
    const fetchActions = async (token: string) =>
      (await berth.queryData('{ caller { allowedActions } }', {}, token)).caller.allowedActions;
    const memberActions = await fetchActions(await berth.createToken('member', 'mine'));
    expect(memberActions).toEqual(expect.arrayContaining(['candidates:read', 'consumers:release']));
    expect(memberActions).not.toContain('providers:read');
    const adminActions = await fetchActions(berth.adminToken);
    expect(adminActions).toContain('tokens:manage');
    expect(adminActions).not.toContain('candidates:read');
  });

  test('a member sees its own consumers and the names of their providers, and nothing more', async () => {
    await berth.syncTrees('cn @A > numa{VCPU:8}');
    const claims = ['mine', 'theirs'].map((projectId) => buildClaim(projectId, { numa: 'VCPU:1' }, { projectId }));
    await berth.mutateOrThrow('claim', { claims });
    const member = await berth.createToken('member', 'mine');
    const visible = `{
      own: consumer(id: "mine") { host { name } allocations { provider { id name } } }
      other: consumer(id: "theirs") { id }
      consumers { nodes { id } }
      projectUsages { nodes { projectId } }
      consumerTypeUsages { consumerCount }
    }`;
    expect(await berth.queryData(visible, {}, member)).toEqual({
      own: { host: { name: 'cn' }, allocations: [{ provider: { id: getProviderId('numa'), name: 'numa' } }] },
      other: null,
      consumers: { nodes: [{ id: 'mine' }] },
      projectUsages: { nodes: [{ projectId: 'mine' }] },
      consumerTypeUsages: [{ consumerCount: 1 }],
    });

    const providerFields = ['generation', 'updatedAt', 'parent { id }', 'children { id }', 'inventories { used }'];
    providerFields.push('treeUsage { used }', 'aggregates { id }', 'consumers { nodes { id } }');
    for (const field of [
      ...providerFields.map((field) => `consumer(id: "mine") { allocations { provider { ${field} } } }`),
      'consumers(filter: { projectId: "theirs" }) { nodes { id } }',
      'projectUsage(projectId: "theirs") { consumerCount }',
      'resourceProviders { nodes { id } }',
      'fleetUsage { used }',
      'failureDomains { name }',
      'failureDomainKinds',
    ]) {
      expect((await berth.graphql(`{ ${field} }`, {}, member)).errors, field).toMatchObject(FORBIDDEN);
    }
    const release = await berth.mutateOrThrow('release', { consumerIds: ['mine', 'theirs'] }, 'releasedIds', member);
    expect(release.releasedIds).toEqual(['mine']);
  });

  test('no other origin is allowed unless configured', async () => {
    expect(await fetchAllowedOrigin(berth, DASHBOARD)).toBeNull();
  });

  test('a mutation needs a POST of JSON', async () => {
    const query = 'mutation { createTrait(input: { name: "CUSTOM_A" }) { created } }';
    const form = new URLSearchParams({ query }).toString();
    expect((await berth.fetch(`/graphql?${form}`)).status).toBe(405);
    for (const type of ['application/x-www-form-urlencoded', 'text/plain', 'text/plain;application/json']) {
      expect((await berth.fetch('/graphql', { body: form, headers: { 'content-type': type } })).status).toBe(415);
    }
    expect(await berth.queryData('{ traits(prefix: "CUSTOM_") }')).toEqual({ traits: [] });
  });

  test('an internal error is hidden from the caller and logged under the request id, with no secret', async () => {
    vi.spyOn(berth.store.reads, 'findLogEntries').mockRejectedValueOnce(new Error('inner detail'));
    const response = await berth.fetch(`/graphql?token=${berth.adminToken}`, {
      body: { query: '{ history { nodes { key } } }' },
    });
    const requestId = response.headers.get('x-request-id')!;
    const text = await response.text();
    expect(text).toContain(requestId);
    expect(text).not.toContain('inner detail');
    expect(berth.logs.map((line) => JSON.parse(line))).toContainEqual(
      expect.objectContaining({ requestId, err: expect.objectContaining({ message: 'inner detail' }) }),
    );
    expect(berth.logs.join()).not.toContain(berth.adminToken);
  });
});

describe('without authentication', () => {
  const berth = useBerth({ server: { authenticate: 'none', corsOrigins: [DASHBOARD] } });

  /** Uses node:http, because fetch does not let its caller set these headers. */
  async function fetchStatus(headers: Record<string, string>, path = '/graphql?query={__typename}') {
    const [response] = await once(request(`${berth.url}${path}`, { headers }).end(), 'response');
    await response.toArray();
    return response.statusCode;
  }

  test("a call without a token is the admin's, through either API", async () => {
    expect(await berth.graphql(body.query, {}, null)).toEqual({ data: { fleetUsage: [] } });
    expect((await berth.graphql(body.query, {}, 'someone')).errors).toMatchObject(FORBIDDEN);
    const fetchRestStatus = (headers: Record<string, string>) => fetchStatus(headers, '/placement/resource_providers');
    expect(await fetchRestStatus({})).toBe(200);
    expect(await fetchRestStatus({ 'x-auth-token': 'admin' })).toBe(200);
    expect(await fetchRestStatus({ 'x-auth-token': 'nova:services', 'x-roles': 'reader, service' })).toBe(200);
    expect(await fetchRestStatus({ 'x-auth-token': 'admin', 'openstack-system-scope': 'all' })).toBe(403);
  });

  test.each<[string, Record<string, string>]>([
    ['a name that was rebound to loopback', { host: 'rebound.example:8778' }],
    ['a name that only begins like loopback', { host: '127.0.0.1.example' }],
    ['another origin', { origin: 'https://page.example' }],
    ['another port of this machine', { origin: 'http://127.0.0.1:1' }],
    ['a sandboxed page', { origin: 'null' }],
    ['an image on another site', { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'image' }],
  ])('a request from %s is refused', async (_, headers) => {
    expect(await fetchStatus(headers)).toBe(403);
    expect(await fetchStatus({ ...headers, 'x-auth-token': 'admin' }, '/placement/traits')).toBe(403);
  });

  test('its own page, and the configured origins, are served', async () => {
    expect(await fetchStatus({ origin: berth.url })).toBe(200);
    expect(await fetchStatus({ host: 'localhost:9000' })).toBe(200);
    expect(await fetchStatus({ origin: DASHBOARD })).toBe(200);
    expect(await fetchAllowedOrigin(berth, DASHBOARD)).toBe(DASHBOARD);
  });
});
