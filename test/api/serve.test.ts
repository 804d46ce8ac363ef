import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { createTestDataDirectory } from '../support/database.ts';
import { CLI, serveBerth } from '../support/processes.ts';

/** Resolves once the server has printed its address. */
async function startServer(...args: string[]) {
  const server = await serveBerth(args);
  onTestFinished(() => server.stop('SIGKILL'));
  return server.ready(async () => server.output.includes('listening on'));
}

async function expectStartupError(args: string[], cause: string | RegExp) {
  await expect(promisify(execFile)(process.execPath, [CLI, 'serve', ...args])).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringMatching(cause),
  });
}

async function createDataDirectory(): Promise<string> {
  const { database, cleanup } = await createTestDataDirectory();
  onTestFinished(cleanup);
  return database.dataDir;
}

const buildHeaders = (token: string) => ({ authorization: `Bearer ${token}`, 'content-type': 'application/json' });

async function runQuery(url: string, token: string, query: string) {
  const body = JSON.stringify({ query });
  return (await fetch(`${url}/graphql`, { method: 'POST', headers: buildHeaders(token), body })).json() as Promise<any>;
}

test('a first start makes an admin token, SIGTERM lets a write finish, and a restart has both', async () => {
  const directory = await createDataDirectory();
  const first = await startServer('--data-dir', directory, '--log-level', 'debug');
  const url = first.url;
  const file = join(directory, 'admin-token');
  const token = readFileSync(file, 'utf8').trim();
  expect(first.output).toContain(file);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  for (const path of ['/healthz', '/readyz', '/placement/']) expect((await fetch(url + path)).status).toBe(200);

  const write = request(`${url}/graphql`, {
    method: 'POST',
    headers: { ...buildHeaders(token), expect: '100-continue' },
  });
  write.flushHeaders();
  await once(write, 'continue');
  const exited = first.stop();
  await expect.poll(() => first.output, { timeout: 30_000 }).toContain('stopping');
  write.end(JSON.stringify({ query: 'mutation { createTrait(input: { name: "CUSTOM_LAST" }) { created } }' }));
  const [response] = await once(write, 'response');
  expect(JSON.parse(String(await response.toArray()))).toEqual({ data: { createTrait: { created: true } } });
  await exited;
  expect(first.child.exitCode).toBe(0);
  expect(first.output).not.toContain(token);

  const second = await startServer('--data-dir', directory, '--placement-path', '/');
  const secondUrl = second.url;
  expect(second.output).not.toContain('token');
  expect(await runQuery(secondUrl, token, '{ traits(prefix: "CUSTOM_") }')).toEqual({
    data: { traits: ['CUSTOM_LAST'] },
  });
  expect((await fetch(`${secondUrl}/resource_providers`, { headers: buildHeaders(token) })).status).toBe(200);

  // A Placement API at the root shares `/` with the console.
  for (const accept of ['*/*', 'application/json', 'text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2']) {
    expect(await (await fetch(secondUrl, { headers: { accept } })).json(), accept).toHaveProperty('versions');
  }
  for (const path of ['/', '/console/fleet']) {
    const page = await fetch(secondUrl + path, { headers: { accept: 'text/html,application/xhtml+xml,*/*;q=0.8' } });
    expect(page.headers.get('content-security-policy'), path).toContain("default-src 'none'");
  }
  expect((await fetch(`${secondUrl}/console/assets/..%2F..%2Fcli.js`)).status).toBe(404);
});

test('the demo can be used at once from the address that it prints', async () => {
  const demo = await startServer('--demo');
  const url = demo.url;
  const [, page, token] = demo.output.match(/(\S+)#token=(\S+)/)!;
  expect((await fetch(page!)).headers.get('content-security-policy')).toContain("default-src 'none'");
  const query =
    'resources_C=VCPU:8&resources_G=PGPU:1&resources_N=SRIOV_NET_VF:1&same_subtree=_C,_G,_N&resources=DISK_GB:5000';
  const { data } = await runQuery(url, token!, `{ headroom(request: { query: "${query}", groupPolicy: NONE }) }`);
  expect(data).toEqual({ headroom: 24 });
});

test.each([
  [['--auth', 'none', '--host', '0.0.0.0', '--demo'], 'only on loopback'],
  [['--demo', '--placement-path', '/console'], "not one of Berth's own"],
  [['--demo', '--data-dir', 'kept'], 'keeps nothing'],
  [['--port', '70000'], '65535'],
  [['--cors-origin', '*'], 'An origin looks like'],
  [['--placement-path', '/graphql'], '/placement'],
])('serve %j fails, and names the cause', (args, cause) => expectStartupError(args, cause));

test('an error in the access rules is named', async () => {
  const file = join(await createDataDirectory(), 'rules.yaml');
  writeFileSync(file, 'providers:raed: [member]\n');
  await expectStartupError(['--demo', '--access-rules', file], /rules\.yaml.*providers:raed/);
});
