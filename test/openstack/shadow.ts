import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { CLI } from '../support/processes.ts';
import type { Endpoint } from './endpoint.ts';

/** Changes the real Placement after an import, and checks that `diff` reports it and `import --update` copies it. */
export async function checkShadow(berth: Endpoint, peer: Endpoint, queries: readonly string[]): Promise<void> {
  const input = queries.map((path) => `"GET ${path} HTTP/1.1" 200`).join('\n');
  const runBerth = (command: string, ...flags: string[]) => {
    const connection = [peer.url, '--token', 'admin', '--berth-url', berth.url, '--berth-token', 'admin'];
    const result = spawnSync(process.execPath, [CLI, command, 'placement', ...connection, ...flags], {
      input,
      encoding: 'utf8',
    });
    console.log((result.stdout + result.stderr).trim());
    return result.status;
  };
  const runDiff = () => runBerth('diff', '--access-log', '-', '--placement-path', '/');

  const { resource_providers: providers } = await peer.sendOrThrow('GET', '/resource_providers');
  const { allocations } = await peer.sendOrThrow('GET', `/resource_providers/${providers[0].uuid}/allocations`);
  for (const id of Object.keys(allocations).slice(0, 1)) await peer.sendOrThrow('DELETE', `/allocations/${id}`);
  await peer.sendOrThrow('POST', '/resource_providers', { name: 'added', parent_provider_uuid: providers[0].uuid });
  assert.equal(runBerth('diff'), 2);
  assert.equal(runBerth('import', '--update'), 0);
  assert.equal(runDiff(), 0);
}
