import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { beforeAll, describe, expect, test } from 'vitest';
import { formatTable, formatUsageBar } from '../../src/cli/terminal.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { CLI, findFreePort } from '../support/processes.ts';
import { createCliRunner } from './run.ts';

const berth = useBerth({ demo: true });
const runCli = createCliRunner(berth);
const runJson = async (...args: string[]) => JSON.parse((await runCli([...args, '--json'])).stdout);
const UNPRINTABLE_NAME = 'evil\u001b[2J\n\u009b';

beforeAll(async () => {
  const buildInventories = (total: number) => [{ resourceClass: 'CUSTOM_GOLD', total }];
  const children = [
    { id: getProviderId('left'), name: 'left', inventories: buildInventories(4) },
    { name: UNPRINTABLE_NAME, inventories: buildInventories(1000) },
  ];
  await berth.mutateOrThrow('syncProviderTrees', { trees: [{ name: 'mine', children }] });
  await berth.mutateOrThrow('claim', { claims: [buildClaim('vm', { left: 'CUSTOM_GOLD:1' })] });
});

test('tree draws usage, and shows escapes as text', async () => {
  expect(
    (await runCli(['tree', 'mine'])).stdout,
  ).toBe(String.raw`PROVIDER                      CLASS        USAGE                      USED  CAPACITY
mine
├─ left                       CUSTOM_GOLD  █████░░░░░░░░░░░░░░░  25%     1         4
└─ evil\u001b[2J\u000a\u009b  CUSTOM_GOLD  ░░░░░░░░░░░░░░░░░░░░   0%     0     1,000
`);
  expect(await runJson('tree')).toHaveLength(berth.store.fleet.trees.providers.filter(({ parent }) => !parent).length);
  expect((await runJson('tree', getProviderId('left')))[0].inventories).toEqual([
    { resourceClass: 'CUSTOM_GOLD', used: 1, capacity: 4 },
  ]);
  const stderr = 'berth: No provider has the name or id "\\u001bc"\n';
  expect(await runCli(['tree', '\u001bc'])).toEqual({ code: 1, stdout: '', stderr });
});

test('usage adds up by class, aggregate, host and project', async () => {
  expect((await runCli(['usage'])).stdout).toMatch(/^CUSTOM_GOLD +█░+ +1% +1 +1,003 +1,004$/m);
  expect((await runCli(['usage', '--by', 'aggregate'])).stdout).toMatch(/^rack-2 +PGPU .* 0 +8 +8$/m);
  expect((await runCli(['usage', '--by', 'host'])).stdout).toMatch(/^mine +CUSTOM_GOLD .* 1,004$/m);
  const resources = [{ resourceClass: 'CUSTOM_GOLD', amount: 1 }];
  expect(await runJson('usage', '--by', 'project')).toEqual([{ projectId: 'project', consumerCount: 1, resources }]);
});

test('candidates lists mappings, and exits with 2 if there are none', async () => {
  const { code, stdout } = await runCli(['candidates', 'resources1=CUSTOM_GOLD:3&resources2=CUSTOM_GOLD:4']);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^\d +mine +1 +left +CUSTOM_GOLD:3\n +2 +evil\S+ +CUSTOM_GOLD:4$/m);
  expect(stdout).toContain('2 candidates.');
  expect((await runJson('candidates', 'resources=VCPU:1&limit=3')).candidates).toHaveLength(3);
  expect((await runCli(['candidates', 'resources=VCPU:9999'])).code).toBe(2);
  expect(await runCli(['candidates', 'resources=VCPUS:1'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('VCPUS'),
  });
});

test('explain counts the hosts that each constraint leaves', async () => {
  const fits = await runCli(['explain', 'resources=PGPU:1', '--zone', 'east']);
  expect(fits).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ +2 +.*PGPU/m) });
  expect(await runCli(['explain', 'resources=VCPU:9999'])).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/^ +0 +.*VCPU/m),
  });
});

test('a request may be JSON, for what a query string cannot express', async () => {
  const rootCapabilities = [{ key: 'GPU_Count', operator: 'GTE', value: 1000 }];
  const request = JSON.stringify({ query: 'resources=CUSTOM_BAREMETAL:1', rootCapabilities });
  expect(await runCli(['explain', request])).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('GPU_Count >= 1000'),
  });
  expect((await runCli(['candidates', request.replace('1000', '2')])).code).toBe(0);
  expect(await runCli(['explain', '{ groups: [] }'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not JSON'),
  });
});

describe('connecting', () => {
  const runUsage = (env: object, ...flags: string[]) => runCli(['usage', ...flags], { env });
  const matchFailure = (code: number, message: string) => ({
    code,
    stdout: '',
    stderr: expect.stringContaining(message),
  });

  test('reports a missing, invalid or insufficient token', async () => {
    expect(await runUsage({ BERTH_TOKEN: '' })).toEqual(matchFailure(4, 'needs a token. Set BERTH_TOKEN'));
    expect(await runUsage({ BERTH_TOKEN: 'wrong' })).toEqual(matchFailure(4, 'does not accept the token'));
    expect(await runUsage({ BERTH_TOKEN: await berth.createToken('member', 'project') })).toEqual(
      matchFailure(4, 'providers:read'),
    );
    const env = { BERTH_TOKEN: berth.adminToken };
    const help = execFileSync(process.execPath, [CLI, 'usage', '--help'], { env, encoding: 'utf8' });
    expect([help.includes('BERTH_TOKEN'), help.includes(berth.adminToken)]).toEqual([true, false]);
  });

  test("accepts GraphiQL's URL with its token", async () => {
    expect(
      (await runUsage({ BERTH_TOKEN: '', BERTH_URL: `${berth.url}/graphql#token=${berth.adminToken}` })).code,
    ).toBe(0);
  });

  test('reports a refused connection, a timeout and a foreign response', async () => {
    const port = await findFreePort();
    const env = { BERTH_URL: `http://127.0.0.1:${port}` };
    expect(await runUsage(env)).toEqual(matchFailure(3, 'No answer from a server at'));
    const other = createServer().listen(port, '127.0.0.1');
    await once(other, 'listening');
    expect(await runUsage(env, '--timeout', '1')).toEqual(matchFailure(3, 'did not answer within 1 s'));
    other.on('request', (_, response) => response.writeHead(502).end('<html>'));
    expect(await runUsage(env)).toEqual(matchFailure(3, 'did not answer as Berth does (HTTP 502)'));
    other.close().closeAllConnections();
    expect(await runUsage({ BERTH_URL: 'localhost:1' })).toEqual(matchFailure(1, 'must be an address such as'));
  });
});

test('a bar is empty or full only when the inventory is', () => {
  expect([
    formatUsageBar(1, 1000),
    formatUsageBar(999, 1000),
    formatUsageBar(5, 5),
    formatUsageBar(6, 5),
    formatUsageBar(0, 0),
  ]).toEqual([
    '█░░░░░░░░░░░░░░░░░░░   1%',
    '███████████████████░  99%',
    '████████████████████ 100%',
    '████████████████████ over',
    '░░░░░░░░░░░░░░░░░░░░   0%',
  ]);
});

test('a long table keeps its rows and its widths', () => {
  const lines = formatTable(
    ['NAME', 'N'],
    Array.from({ length: 500 }, (_, index) => ['x'.repeat(index % 450), index]),
  ).split('\n');
  expect([lines.length, new Set(lines.map(({ length }) => length))]).toEqual([501, new Set([454])]);
});
