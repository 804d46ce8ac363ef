import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { CLI, createTemporaryDirectory, type Postgres, serveBerth } from '../support/processes.ts';
import { Endpoint, sortDeep } from './endpoint.ts';
import { checkShadow } from './shadow.ts';

const ZONE = '00000000-0000-0000-0000-000000000001';
const QUERIES = [
  '/allocation_candidates?resources=DISK_GB:10&resources_CPU=VCPU:2,MEMORY_MB:128&resources_FPGA=FPGA:1&same_subtree=_CPU,_FPGA&group_policy=none',
  `/allocation_candidates?resources=VCPU:7,DISK_GB:30&member_of=${ZONE}&root_required=CUSTOM_FAST`,
  '/allocation_candidates?resources1=FPGA:1&resources2=FPGA:1&resources3=CUSTOM_GPU:2&group_policy=isolate',
  '/allocation_candidates?resources=DISK_GB:1&required=CUSTOM_FAST',
  '/usages?project_id=one&consumer_type=all',
  '/usages?project_id=two&consumer_type=unknown',
];

/** Imports a Placement database of nested trees, then compares the responses of both services. */
export async function checkImport(peer: Endpoint, postgres: Postgres, trees: number): Promise<void> {
  await peer.deleteAll();
  const fill = readFileSync(new URL('nested-fleet.sql', import.meta.url), 'utf8');
  await postgres.sql(`CREATE TEMPORARY TABLE parameters AS SELECT ${trees} AS trees; ${fill}; ANALYZE`);

  const database = ['--data-dir', createTemporaryDirectory()];
  const { stdout } = await promisify(execFile)(process.execPath, [
    CLI,
    'import',
    'placement',
    peer.url,
    '--token',
    'admin',
    ...database,
  ]);
  console.log(stdout);
  assert.match(
    stdout,
    new RegExp(`${trees * 7} providers \\(${Math.floor(trees / 10)} over-full\\) and ${trees} consumers`),
  );

  const server = await serveBerth([...database, '--auth', 'none', '--placement-path', '/']);
  const berth = new Endpoint(server.url);
  const fetchAndCompare = async (path: string): Promise<any> => {
    const [ours, theirs] = await Promise.all([berth.sendOrThrow('GET', path), peer.sendOrThrow('GET', path)]);
    assert.deepEqual(sortDeep(ours), sortDeep(theirs), path);
    return ours;
  };
  for (const path of QUERIES)
    assert.notDeepEqual(Object.values(Object.values(await fetchAndCompare(path))[0]!), [], path);
  const { resource_providers: providers } = await fetchAndCompare('/resource_providers');
  for (const { uuid } of providers.slice(-70)) {
    for (const part of ['inventories', 'traits', 'aggregates'])
      await fetchAndCompare(`/resource_providers/${uuid}/${part}`);
    const { allocations } = await fetchAndCompare(`/resource_providers/${uuid}/allocations`);
    for (const consumer of Object.keys(allocations)) await fetchAndCompare(`/allocations/${consumer}`);
  }
  await checkShadow(berth, peer, QUERIES);
  await server.stop();
  console.log(`After the import of ${trees} trees, both give the same answers`);
}
