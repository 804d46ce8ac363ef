// Installs the package as users do, outside the checkout, and runs it. Needs git and the npm registry.
// Run: node test/package/check.ts
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { createTemporaryDirectory, findFreePort, Server } from '../support/processes.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Without the variables that `npm run` adds, which refer to the checkout. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_(registry|cache))|DATABASE_URL|BERTH_)/.test(name)),
);

function runCommand(cwd: string, command: string, args: string[], input = '') {
  const { status, stdout, stderr } = spawnSync(command, args, { cwd, env, input, encoding: 'utf8' });
  assert.equal(status, 0, `${command} ${args.join(' ')}\n${stdout}${stderr}`);
  return { stdout, stderr };
}

function installPackage(cwd: string, ...args: string[]): void {
  const { stderr } = runCommand(cwd, 'npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...args]);
  assert.doesNotMatch(stderr, /warn/i);
}

/** Starts the demo in an empty directory, and uses GraphiQL's page, the command line and a worker thread. */
async function checkServes(berth: string, ...serveArgs: string[]) {
  const cwd = createTemporaryDirectory();
  const port = String(await findFreePort());
  const url = `http://127.0.0.1:${port}`;
  const server = new Server(url, berth, ['serve', '--demo', '--auth', 'none', '--port', port, ...serveArgs], {
    cwd,
    env,
  });
  try {
    await server.ready(async () => server.output.includes(url));
    assert.doesNotMatch(server.output, /Warning/);
    const page = await (await fetch(`${url}/graphql`, { headers: { accept: 'text/html' } })).text();
    assert.match(page, /TwoDisks/);
    assert.doesNotMatch(page, /<(script|link)[^>]+(src|href)="https?:/);
    const consoleScript = /src="(\/console\/assets\/[^"]+)"/.exec(await (await fetch(url)).text())![1];
    assert.match(await (await fetch(`${url}${consoleScript}`)).text(), /failureDomains/);
    runCommand(cwd, berth, ['apply', '-', '--format', 'csv', '--url', url], 'name,VCPU\nnode-1,999');
    assert.match(runCommand(cwd, berth, ['candidates', 'resources=VCPU:999', '--url', url]).stdout, /node-1/);
    const item = '{ consumer: { id: "a", projectId: "p", userId: "u" }, request: { query: "resources=VCPU:999" } }';
    const query = `mutation { scheduleBatch(input: { strategy: "optimize", items: [${item}] }) { hostsUsed } }`;
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${url}/graphql`, { method: 'POST', headers, body: JSON.stringify({ query }) });
    assert.deepEqual(await response.json(), { data: { scheduleBatch: { hostsUsed: 1 } } });
  } finally {
    await server.stop();
  }
  assert.equal(server.child.exitCode, 0, server.output);
}

// Installing from git builds the committed sources in a temporary clone, so the checkout is not rebuilt.
const project = createTemporaryDirectory();
writeFileSync(join(project, 'package.json'), '{ "private": true, "type": "module" }');
installPackage(project, `git+${pathToFileURL(ROOT)}`);
const installed = join(project, 'node_modules/berth');
// With --ignore-scripts, `npm pack` takes the checkout's build as it is.
const packArgs = ['pack', '--json', '--ignore-scripts', '--pack-destination', project];
const [packed] = Object.values<any>(JSON.parse(runCommand(ROOT, 'npm', packArgs).stdout));

test('the package has the required files and dependencies, and no others', () => {
  const paths: string[] = packed.files.map(({ path }: any) => path);
  const required = ['LICENSE', 'README.md', 'package.json', 'schema.graphql', 'dist/cli.js', 'dist/plugin.d.ts'];
  const isExpected = (path: string) => required.includes(path) || /^(dist|prisma)\//.test(path);
  assert.deepEqual([...new Set(required).difference(new Set(paths))], []);
  assert.deepEqual(
    paths.filter((path) => !isExpected(path)),
    [],
  );

  const scripts = paths.filter((path) => path.endsWith('.js'));
  const code = scripts.map((path) => readFileSync(join(ROOT, path), 'utf8')).join('\n');
  const { dependencies } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
  const readPeers = (name: string) =>
    Object.keys(
      JSON.parse(readFileSync(join(ROOT, 'node_modules', name, 'package.json'), 'utf8')).peerDependencies ?? {},
    );
  const imported = Object.keys(dependencies).filter((name) => new RegExp(`['"]${name}['"/]`).test(code));
  const unused = [
    ...new Set(Object.keys(dependencies)).difference(new Set([...imported, ...imported.flatMap(readPeers)])),
  ];
  assert.deepEqual(unused, []);
});

test('the tarball installs globally without a warning, and serves', () => {
  const prefix = createTemporaryDirectory();
  installPackage(prefix, '--global', '--prefix', prefix, join(project, packed.filename));
  return checkServes(join(prefix, 'bin/berth'));
});

test('installed from git, it serves with a plugin that type-checks against its types', () => {
  cpSync(new URL('plugin.ts', import.meta.url), join(project, 'plugin.ts'));
  const options = ['--strict', '--module', 'nodenext', '--target', 'esnext'];
  runCommand(project, join(ROOT, 'node_modules/.bin/tsc'), [...options, 'plugin.ts']);
  return checkServes(join(project, 'node_modules/.bin/berth'), '--plugin', join(project, 'plugin.js'));
});
