import { describe, expect, it } from 'vitest';
import { hashSecret } from '../../src/service/auth/token.ts';
import { useBerth } from '../support/berth.ts';

const CALLER = '{ caller { name roles projectId } }';
const TOKENS = '{ tokens { nodes { id name role projectId expiresAt } } }';

describe('a token', () => {
  let skew = 0;
  const berth = useBerth({ store: { now: () => Date.now() + skew } });
  const createToken = (input: object) =>
    berth.mutateOrThrow('createToken', { name: 'ci', ...input }, 'secret token { id }');
  const fetchStatus = async (token: string) =>
    (await berth.fetch('/graphql', { body: { query: CALLER }, token })).status;

  it('works from its creation to its revocation', async () => {
    const { secret, token } = await createToken({ role: 'MEMBER', projectId: 'a' });
    const { caller } = await berth.queryData(CALLER, {}, secret);
    expect(caller).toEqual({ name: `token:ci:${token.id}`, roles: ['member'], projectId: 'a' });
    const listed = { id: token.id, name: 'ci', role: 'MEMBER', projectId: 'a', expiresAt: null };
    expect((await berth.queryData(TOKENS)).tokens.nodes).toContainEqual(listed);

    await berth.mutateOrThrow('revokeToken', token);
    expect(await fetchStatus(secret)).toBe(401);
    expect((await berth.queryData(TOKENS)).tokens.nodes).not.toContainEqual(listed);
    expect((await berth.mutate('revokeToken', token)).errors).toMatchObject([{ code: 'NOT_FOUND' }]);
  });

  it('stops working when it expires', async () => {
    const { secret } = await createToken({ role: 'READER', expiresAt: new Date(Date.now() + 3_600_000).toISOString() });
    expect(await fetchStatus(secret)).toBe(200);
    skew = 3_600_000;
    expect(await fetchStatus(secret)).toBe(401);
  });

  it.each([
    [{ role: 'MEMBER' }, 'projectId'],
    [{ role: 'ADMIN', projectId: 'a' }, 'projectId'],
    [{ role: 'READER', expiresAt: '2001-01-01T00:00:00Z' }, 'expiresAt'],
    [{ role: 'READER', name: 'a\0b' }, 'name'],
  ])('is refused as %j', async (input, field) => {
    const payload = await berth.mutate('createToken', { name: 'ci', ...input }, 'secret');
    expect(payload).toMatchObject({ secret: null, errors: [{ code: 'INVALID', field: ['input', field] }] });
  });

  it('shows in the history with neither its secret nor its hash', async () => {
    const { secret, token } = await createToken({ role: 'SERVICE' });
    await berth.mutateOrThrow('revokeToken', token);
    const { history } = await berth.queryData(
      `{ history(filter: { key: "${token.id}" }) { nodes { action before after } } }`,
    );
    expect(history.nodes).toMatchObject([{ action: 'DELETED' }, { action: 'CREATED', after: { role: 'service' } }]);
    for (const hidden of [secret, hashSecret(secret)]) expect(JSON.stringify(history)).not.toContain(hidden);
    expect(JSON.stringify(await berth.store.reads.findLogEntries({ limit: 5 }))).not.toContain(secret);
  });

  it.each(['service', 'reader'] as const)('cannot be created, listed or traced by a %s', async (role) => {
    const secret = await berth.createToken(role);
    const mutation = 'mutation { createToken(input: { name: "x", role: ADMIN }) { secret } }';
    for (const query of [TOKENS, mutation, '{ history(filter: { kinds: [TOKEN] }) { nodes { key } } }']) {
      expect((await berth.graphql(query, {}, secret)).errors).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
    }
    expect(JSON.stringify(await berth.queryData('{ history { nodes { kind } } }', {}, secret))).not.toContain('TOKEN');
  });
});

describe('a tenant that may manage tokens', () => {
  const berth = useBerth({ accessRules: { 'tokens:manage': ['admin', 'member@project'] } });

  it('can access only those of its project', async () => {
    const member = await berth.createToken('member', 'a');
    const other = await berth.mutateOrThrow(
      'createToken',
      { name: 'b', role: 'MEMBER', projectId: 'b' },
      'token { id }',
    );
    for (const input of [{ role: 'ADMIN' }, { role: 'READER' }, { role: 'MEMBER', projectId: 'b' }]) {
      const { errors } = await berth.mutate('createToken', { name: 'x', ...input }, '', member);
      expect(errors).toMatchObject([{ code: 'FORBIDDEN' }]);
    }
    await berth.mutateOrThrow('createToken', { name: 'x', role: 'READER', projectId: 'a' }, '', member);
    expect((await berth.mutate('revokeToken', other.token, '', member)).errors).toMatchObject([{ code: 'NOT_FOUND' }]);
    expect((await berth.queryData(TOKENS, {}, member)).tokens.nodes).toMatchObject([
      { projectId: 'a' },
      { projectId: 'a' },
    ]);
  });
});
