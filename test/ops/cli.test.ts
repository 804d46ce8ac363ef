import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createTestDataDirectory } from '../support/database.ts';
import { CLI, createTemporaryDirectory, findFreePort, serveBerth } from '../support/processes.ts';
import { startMockIssuer } from './oidc.ts';

function runBerth(...args: string[]) {
  return promisify(execFile)(process.execPath, [CLI, ...args], { env: { ...process.env, DATABASE_URL: '' } });
}

function matchFailure(message: string) {
  return { code: 1, stderr: expect.stringContaining(message) };
}

describe('berth token', () => {
  it('creates a token that works alongside an identity provider, and no secret reaches the log', async () => {
    const { database, cleanup } = await createTestDataDirectory();
    onTestFinished(cleanup);
    const databaseArgs = ['--data-dir', database.dataDir];
    const secret = (
      await runBerth('token', 'create', '--name', 'rescue', '--role', 'admin', '--days', '1', ...databaseArgs)
    ).stdout.trim();

    const { issuer, sign } = await startMockIssuer();
    const jwtFlags = [
      '--auth',
      'jwt',
      '--jwt-issuer',
      issuer,
      '--jwt-audience',
      'berth',
      '--jwt-project-claim',
      'team',
    ];
    const server = await serveBerth([...databaseArgs, ...jwtFlags, '--log-level', 'debug']);
    onTestFinished(() => server.stop());
    const sendQuery = async (token: string, query = '{ caller { roles projectId } }'): Promise<any> => {
      const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
      return (
        await fetch(`${server.url}/graphql`, { method: 'POST', headers, body: JSON.stringify({ query }) })
      ).json();
    };
    const jwt = await sign({ roles: ['member'], team: 'a' });
    const expired = await sign({ exp: 1 });
    expect((await sendQuery(secret)).data.caller).toEqual({ roles: ['admin'], projectId: null });
    expect((await sendQuery(jwt)).data.caller).toEqual({ roles: ['member'], projectId: 'a' });
    expect((await sendQuery(expired)).errors).toMatchObject([{ extensions: { code: 'UNAUTHENTICATED' } }]);
    const createdSecret = (
      await sendQuery(secret, 'mutation { createToken(input: { name: "x", role: READER }) { secret } }')
    ).data.createToken.secret;
    await sendQuery(secret, `{ broken("${createdSecret}`);
    for (const path of ['/metrics', '/placement/resource_providers', '/graphql', '/nowhere']) {
      await fetch(`${server.url}${path}?token=${createdSecret}`, {
        headers: { 'x-auth-token': `${secret}x`, cookie: jwt },
      });
    }
    await server.stop();
    expect(server.output).toContain('"path":"/metrics"');
    for (const hidden of [secret, createdSecret, jwt, expired]) expect(server.output).not.toContain(hidden);

    const listTokens = async () => JSON.parse((await runBerth('token', 'list', '--json', ...databaseArgs)).stdout);
    const [rescue] = await listTokens();
    expect(rescue).toMatchObject({ name: 'rescue', role: 'admin', expiresAt: expect.any(String) });
    await runBerth('token', 'revoke', rescue.id, ...databaseArgs);
    expect(await listTokens()).toMatchObject([{ name: 'x' }]);
  });

  it('does not create a missing data directory', async () => {
    const missing = join(createTemporaryDirectory(), 'typo');
    await expect(runBerth('token', 'list', '--data-dir', missing)).rejects.toMatchObject(matchFailure('no database'));
    expect(existsSync(missing)).toBe(false);
  });
});

it.each(['serve --port 0', 'token list', 'backup -'])(
  "berth %s does not print the database's password",
  async (command) => {
    const url = `postgresql://berth:hunter2@127.0.0.1:${await findFreePort()}/berth`;
    const { code, stdout, stderr } = await runBerth(...command.split(' '), '--database-url', url).catch(
      (error) => error,
    );
    expect(code).toBe(1);
    expect(stderr).toContain('database');
    expect(stdout + stderr).not.toContain('hunter2');
  },
);

it.each([
  ['--auth jwt --jwt-issuer https://127.0.0.1', 'needs --jwt-audience'],
  ['--auth jwt --jwt-issuer https://127.0.0.1 --jwt-audience ', 'must not be empty'],
  ['--auth jwt --jwt-issuer http://id.invalid --jwt-audience berth', 'must be https'],
  ['--auth keystone', 'needs --keystone-url'],
  ['--keystone-url http://127.0.0.1', 'needs --auth keystone'],
])('berth serve %s is refused', async (flags, message) => {
  await expect(runBerth('serve', '--demo', '--port', '0', ...flags.split(' '))).rejects.toMatchObject(
    matchFailure(message),
  );
});
