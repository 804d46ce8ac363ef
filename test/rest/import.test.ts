import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { PlacementClient } from '../../src/cli/import/placement-client.ts';
import { readSnapshot, type StageRunner } from '../../src/cli/import/snapshot.ts';
import { importFleet } from '../../src/commands/import-fleet.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { runCli } from '../cli/run.ts';
import { useTemporaryFiles } from '../cli/temporary-files.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';

// A second Berth server mocks Placement. test/openstack imports from the real one.
const [source, target] = [useBerth(), useBerth()];
const [cn, vm] = [getProviderId('cn'), getProviderId('vm')];

async function readSource(beforeCheck?: () => Promise<unknown>, token = source.adminToken) {
  const runStage: StageRunner = async (title, items, work) => {
    if (title === 'Checking') await beforeCheck?.();
    return Promise.all(items.map(work));
  };
  return readSnapshot(await PlacementClient.connect({ url: `${source.url}/placement`, token }), runStage);
}

beforeEach(async () => {
  await source.syncTrees('cn{VCPU:8} @A +CUSTOM_FAST > gpu{CUSTOM_GPU:2}');
  await source.mutateOrThrow('claim', { claims: [buildClaim(vm, { cn: 'VCPU:8', gpu: 'CUSTOM_GPU:1' })] });
  await source.syncTrees('cn{VCPU:4} @A +CUSTOM_FAST > gpu{CUSTOM_GPU:2}');
});

test('everything is copied, generations and overcommitted providers too, and only once', async () => {
  const command = importFleet(await readSource());
  await target.store.execute(command, { actor: SYSTEM_ACTOR });
  const parts = ['inventories', 'usages', 'traits', 'aggregates', 'allocations'];
  for (const path of [
    '/resource_providers',
    `/allocations/${vm}`,
    ...parts.map((part) => `/resource_providers/${cn}/${part}`),
  ]) {
    expect(await target.rest('GET', path)).toEqual(await source.rest('GET', path));
  }
  await expect(target.store.execute(command, { actor: SYSTEM_ACTOR })).rejects.toThrow('no providers');
});

test.each([
  ['a release', () => source.rest('DELETE', `/allocations/${vm}`)],
  ['a rename', () => source.rest('PUT', `/resource_providers/${cn}`, { name: 'other' })],
  ['a new provider', () => source.syncTrees('cn2')],
  ['a new trait', () => source.rest('PUT', '/traits/CUSTOM_NEW')],
  ['a change of traits', () => source.rest('DELETE', `/resource_providers/${cn}/traits`)],
])('%s during the read is noticed', async (_, change) => {
  await expect(readSource(change)).rejects.toThrow('Placement changed while it was being read');
});

test('inconsistent usage aborts the import and writes nothing', async () => {
  const command = importFleet({ ...(await readSource()), consumers: [] });
  await expect(target.store.execute(command, { actor: SYSTEM_ACTOR })).rejects.toThrow('"cn" has 8 VCPU in use');
  expect((await target.rest('GET', '/resource_providers')).body.resource_providers).toEqual([]);
  expect((await target.rest('GET', '/traits/CUSTOM_FAST')).status).toBe(404);
});

test('a wrong token is named as the cause', async () => {
  await expect(readSource(undefined, 'wrong')).rejects.toThrow('OS_TOKEN');
});

test('OS_CACERT verifies the certificate of Placement', async () => {
  const certificatePath = `${import.meta.dirname}/../cli/fixtures/loopback.pem`;
  const pem = readFileSync(certificatePath);
  await using server = createServer({ key: pem, cert: pem }, (_, response) => {
    response.setHeader('connection', 'close').end('{"versions": [{"max_version": "1.0"}]}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const args = ['import', 'placement', `https://127.0.0.1:${(server.address() as any).port}`];
  const getError = async (path: string) => (await runCli(args, { env: { OS_CACERT: path } })).stderr;
  expect(await getError(certificatePath)).toContain('supports only 1.0');
  expect(await getError('')).toMatch(/self-signed certificate.*OS_CACERT/);
  expect(await getError(import.meta.dirname)).toContain('Cannot read --cacert or OS_CACERT');
});

describe('shadow mode', () => {
  const writeFile = useTemporaryFiles();
  const runShadow = (command: string, ...flags: string[]) =>
    runCli([command, 'placement', `${source.url}/placement`, ...flags], {
      env: { OS_TOKEN: source.adminToken, BERTH_URL: target.url, BERTH_TOKEN: target.adminToken },
    });
  // The cleanup between tests is a write of the target's own, hence --overwrite.
  const runUpdate = async () => {
    const { stdout, stderr } = await runShadow('import', '--update', '--overwrite', '--json');
    expect(stderr).toBe('');
    return JSON.parse(stdout);
  };
  const expectEqualState = async () => {
    const paths = ['/resource_providers', `/allocations/${vm}`, `/resource_providers/${cn}/usages`];
    for (const path of paths) {
      const [actual, expected] = [(await target.rest('GET', path)).body, (await source.rest('GET', path)).body];
      for (const body of [actual, expected])
        body.resource_providers?.sort((a: any, b: any) => a.uuid.localeCompare(b.uuid));
      if (!expected.errors) expect(actual).toEqual(expected);
    }
    expect(JSON.parse((await runShadow('diff', '--json')).stdout).differences).toEqual([]);
  };
  const reclaim = async (allocations: Record<string, string>) => {
    const generation = (await source.rest('GET', `/allocations/${vm}`)).body.consumer_generation;
    return [buildClaim(vm, allocations, { generation })];
  };

  test.each<[string, () => Promise<unknown>]>([
    ['a release', () => source.rest('DELETE', `/allocations/${vm}`)],
    ['a new trait and aggregate', () => source.syncTrees('cn{VCPU:4} @B +CUSTOM_NEW > gpu{CUSTOM_GPU:2}')],
    [
      'a move to a new host with shared storage',
      async () => {
        await source.syncTrees('pool{DISK_GB:100} @A shares; cn2{VCPU:4} @A');
        await source.mutateOrThrow('claim', { claims: await reclaim({ cn2: 'VCPU:1', pool: 'DISK_GB:5' }) });
      },
    ],
    [
      'a reshape',
      async () => {
        const providers = [
          { id: cn, inventories: [] },
          { id: getProviderId('gpu'), inventories: [{ resourceClass: 'VCPU', total: 8 }] },
        ];
        await source.mutateOrThrow('reshape', { providers, claims: await reclaim({ gpu: 'VCPU:8' }) });
      },
    ],
    [
      'a host that is replaced by a new one of the same name',
      async () => {
        await source.rest('DELETE', `/allocations/${vm}`);
        await source.mutateOrThrow('createResourceProvider', { id: getProviderId('new'), name: 'new' });
        await source.mutateOrThrow('updateResourceProvider', {
          id: getProviderId('gpu'),
          parentId: getProviderId('new'),
        });
        await source.mutateOrThrow('deleteResourceProvider', { id: cn });
        await source.mutateOrThrow('updateResourceProvider', { id: getProviderId('new'), name: 'cn' });
        await source.mutateOrThrow('deleteTrait', { name: 'CUSTOM_FAST' });
      },
    ],
  ])('diff reports %s, and an update copies it', async (_, change) => {
    await runUpdate();
    await change();
    expect(await runShadow('diff')).toMatchObject({ code: 2, stdout: expect.stringContaining('[UNDOCUMENTED]') });
    await runUpdate();
    await expectEqualState();
    expect(await runUpdate()).toEqual({
      providers: 0,
      consumers: 0,
      deletedProviders: 0,
      deletedConsumers: 0,
      sourceChanged: false,
    });
  });

  test('an expired token loses only the step in progress', async () => {
    await source.syncTrees('host1..500');
    const { getJson } = PlacementClient.prototype;
    const spy = vi.spyOn(PlacementClient.prototype, 'getJson').mockImplementation(function (
      this: PlacementClient,
      path,
      schema,
    ) {
      return path.includes(getProviderId('host500'))
        ? Promise.reject(new Error('401'))
        : getJson.call(this, path, schema);
    });
    const { stderr } = await runShadow('import', '--update', '--overwrite').finally(() => spy.mockRestore());
    expect(stderr).toContain('401. Wrote 500 providers and 1 consumer');
    expect(await runUpdate()).toMatchObject({ providers: 2, consumers: 0 });
  });

  test('an update needs an admin, and does not overwrite a server that is not a shadow', async () => {
    await target.syncTrees('other');
    expect((await runShadow('import', '--update')).stderr).toContain("None of Berth's 1 provider");
    await runUpdate();
    expect((await runShadow('import', '--update')).code).toBe(0);
    await target.mutateOrThrow('claim', { claims: [buildClaim('own', { gpu: 'CUSTOM_GPU:1' })] });
    expect((await runShadow('import', '--update')).stderr).toContain('Berth has allocations of its own');
    expect(
      (await runShadow('import', '--update', '--overwrite', '--berth-token', await target.createToken('service'))).code,
    ).toBe(4);
    expect((await target.queryData('{ consumer(id: "own") { id } }')).consumer).not.toBeNull();
  });

  test("diff replays an access log, and tells documented differences from Berth's errors", async () => {
    await source.syncTrees('a{VCPU:4}; b{VCPU:4}; c{VCPU:1}');
    await runUpdate();
    const log = writeFile(
      'access.log',
      `INFO placement.requestlog [req-1] 127.0.0.1 "GET /placement/allocation_candidates?limit=1&resources=VCPU%3A2" status: 200 len: 9 microversion: 1.36
      127.0.0.1 - - [08/Jan/2027:12:00:00 +0000] "GET /resource_providers HTTP/1.1" 200 9
      INFO placement.requestlog [req-2] 127.0.0.1 "GET /allocation_candidates?resources=VCPU:1" status: 200 len: 9 microversion: 1.10`,
    );
    const replayLog = async () => {
      const { code, stdout } = await runShadow('diff', '--access-log', log, '--json');
      const { differences, ...rest } = JSON.parse(stdout);
      return { code, ...rest, differences: differences.filter(({ subject }: any) => subject.startsWith('line 1')) };
    };
    const latency = { medianMs: expect.any(Number) };
    expect(await replayLog()).toMatchObject({
      code: 0,
      queryCount: 2,
      differences: [],
      latencies: { Placement: latency, Berth: latency },
    });

    await target.mutateOrThrow('updateResourceProvider', { id: getProviderId('b'), cordonReason: 'test' });
    const cordoned = {
      description: '1 candidate only in Placement, such as b VCPU:2',
      documented: expect.stringContaining('cordoned'),
    };
    expect(await replayLog()).toMatchObject({ code: 0, differences: [cordoned] });

    await target.syncTrees('c{VCPU:4}');
    const oversold = { description: '1 candidate only in Berth, such as c VCPU:2', documented: null };
    expect(await replayLog()).toMatchObject({ code: 2, differences: [cordoned, oversold] });
    expect((await runShadow('diff', '--access-log', writeFile('empty.log', ''))).stderr).toContain('has no line with');
  });
});
