import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { SeededRandom } from '../search/random.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';

const berth = useBerth({ server: { corsOrigins: ['https://panel.example'] } });
const [cn, vm] = [getProviderId('cn'), getProviderId('vm')];

function fetchAtVersion(minor: number | string, method: string, path: string, body?: unknown, headers = {}) {
  const version = { 'openstack-api-version': `placement 1.${minor}` };
  return berth.fetch(`/placement${path}`, { method, body, headers: { ...version, ...headers } });
}

async function readAtVersion(minor: number, path: string): Promise<any> {
  return (await fetchAtVersion(minor, 'GET', path)).json();
}

function buildRestClaim(resources: object, generation: number | null = null) {
  const owner = { project_id: 'project', user_id: 'user', consumer_type: 'INSTANCE' };
  return { allocations: { [cn]: { resources } }, ...owner, consumer_generation: generation };
}

describe('versions', () => {
  test('an unknown version is rejected with the supported range', async () => {
    const reply = await fetchAtVersion(99, 'GET', '/');
    expect(reply.status).toBe(406);
    expect(await reply.json()).toMatchObject({ errors: [{ min_version: '1.0', max_version: '1.39' }] });
  });

  test.each([
    [2, '/resource_classes', 404],
    [6, '/traits', 404],
    [9, '/usages?project_id=p', 404],
    [10, '/allocation_candidates?resources=VCPU:1', 404],
    [22, '/resource_providers?required=!HW_CPU_X86_AVX', 400],
    [33, '/allocation_candidates?resources_A=VCPU:1', 400],
    [39, '/resource_providers?required=in:HW_CPU_X86_AVX,HW_CPU_X86_SSE', 400],
  ])('1.%i introduced %s', async (minor, path, before) => {
    expect((await fetchAtVersion(minor - 1, 'GET', path)).status).toBe(before);
    expect((await fetchAtVersion(minor, 'GET', path)).status).toBe(200);
  });

  test('a create before 1.20 returns only a Location, which stays https behind a proxy', async () => {
    const reply = await fetchAtVersion(
      0,
      'POST',
      '/resource_providers',
      { name: 'cn', uuid: cn },
      { 'x-forwarded-proto': 'https' },
    );
    expect([reply.status, reply.headers.get('content-type')]).toEqual([201, null]);
    expect(reply.headers.get('location')).toBe(
      `${berth.url.replace('http', 'https')}/placement/resource_providers/${cn}`,
    );
  });
});

describe('with GraphQL', () => {
  test('each API reads the writes of the other, and a REST round trip preserves the groups', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const claim = buildClaim(vm, { cn: 'VCPU:2' }, { type: 'INSTANCE' });
    await berth.mutateOrThrow('claim', {
      claims: [{ ...claim, allocations: [{ ...claim.allocations[0], group: 'cpu' }] }],
    });
    const { body } = await berth.rest('GET', `/allocations/${vm}`);
    expect(body).toMatchObject(buildRestClaim({ VCPU: 2 }, 1));
    expect((await berth.rest('PUT', `/allocations/${vm}`, body)).status).toBe(204);
    expect(await berth.store.reads.findConsumers([vm])).toMatchObject([{ allocations: [{ group: 'cpu' }] }]);

    await berth.rest('PUT', `/allocations/${vm}`, buildRestClaim({ VCPU: 5 }, 2));
    const { resourceProvider } = await berth.queryData(`{ resourceProvider(id: "${cn}") { inventories { used } } }`);
    expect(resourceProvider.inventories).toEqual([{ used: 5 }]);
  });
});

describe('errors', () => {
  test('only a stale generation asks for a retry', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const getClaimError = async (body: object) => (await berth.rest('PUT', `/allocations/${vm}`, body)).body.errors[0];
    expect(await getClaimError(buildRestClaim({ VCPU: 9 }))).toMatchObject({
      status: 409,
      code: 'placement.undefined_code',
    });
    expect(await getClaimError(buildRestClaim({ VCPU: 1 }, 5))).toMatchObject({
      code: 'placement.concurrent_update',
      detail: expect.stringContaining('consumer generation conflict - expected null but got 5'),
    });
  });

  test('a duplicate name is reported before a duplicate id', async () => {
    await berth.syncTrees('cn');
    const { body } = await berth.rest('POST', '/resource_providers', { name: 'cn', uuid: cn });
    expect(body.errors[0].detail).toContain('Conflicting resource provider name: cn already exists.');
  });

  test.each([
    ['NUL', '{"name":"a\\u0000"}'],
    ['half a surrogate pair', '{"name":"\\ud800"}'],
    ['deep nesting', `{"name":${'['.repeat(50_000)}${']'.repeat(50_000)}}`],
    ['a long text', `{"name":"${'x'.repeat(1_000_000)}"}`],
    ['broken JSON', '{"name":'],
  ])('a body with %s gets a short 400', async (_, body) => {
    const reply = await fetchAtVersion(39, 'POST', '/resource_providers', body);
    expect(reply.status).toBe(400);
    expect((await reply.text()).length).toBeLessThan(5000);
  });

  test("a caller's text stays text in an HTML error", async () => {
    const page = await (
      await fetchAtVersion(39, 'DELETE', '/traits/%3Cscript%3E', undefined, { accept: 'text/html' })
    ).text();
    expect(page).toContain('&lt;script&gt;');
  });

  test('no query string or path causes a 500', async () => {
    await berth.syncTrees('cn{VCPU:8} @A > gpu{VGPU:2}');
    const keys = [
      'resources',
      'resources1',
      'resources_A',
      'required',
      'required1',
      'member_of',
      'in_tree',
      'limit',
      'name',
      'uuid',
      'group_policy',
      'same_subtree',
      'root_required',
      'project_id',
      '__proto__',
    ];
    const parts = [
      'VCPU:1',
      'VCPU:1',
      'VGPU',
      ':',
      ',',
      '!',
      'in:',
      '1',
      '_A',
      'none',
      cn,
      getProviderId('A'),
      '%00',
      '%ff',
      '%',
      '+',
      '9'.repeat(400),
      'HW_CPU_X86_AVX',
    ];
    const random = new SeededRandom(1);
    const generateValue = () =>
      Array.from({ length: random.pick([0, 1, 1, 1, 2, 3]) }, () => random.pick(parts)).join('');
    const statuses = new Set<number>();
    for (let round = 0; round < 400; round++) {
      const search = '/allocation_candidates?resources=VCPU:1&';
      const start = random.pick([
        search,
        search,
        '/resource_providers?',
        '/usages?',
        '/traits?',
        `/allocations/${generateValue()}?`,
        `/resource_providers/${cn}/inventories/${generateValue()}?`,
      ]);
      const path =
        start + Array.from({ length: random.nextInt(0, 3) }, () => `${random.pick(keys)}=${generateValue()}`).join('&');
      const reply = await fetchAtVersion(random.pick([10, 25, 39, 39]), 'GET', path);
      expect(reply.status, `${path}: ${await reply.text()}`).toBeLessThan(500);
      statuses.add(reply.status);
    }
    expect([...statuses].sort()).toEqual([200, 400, 404]);
  });
});

describe('access', () => {
  test("a project's reader gets its own usage, and nothing else", async () => {
    const token = await berth.createToken('reader', 'one');
    const paths = ['project_id=one', 'project_id=two', 'project_id=one&project_id=two'].map(
      (query) => `/usages?${query}`,
    );
    const replies = [...paths, `/allocations/${vm}`].map((path) => berth.rest('GET', path, undefined, token));
    expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([200, 403, 403, 403]);
    expect((await berth.rest('GET', '/traits', undefined, 'wrong')).status).toBe(401);
  });

  test('only the listed origins pass a preflight', async () => {
    for (const [origin, allowed] of [
      ['https://panel.example', 'https://panel.example'],
      ['https://other.example', null],
    ]) {
      const reply = await fetchAtVersion(39, 'OPTIONS', '/traits', undefined, { origin });
      expect(reply.headers.get('access-control-allow-origin')).toBe(allowed);
    }
  });
});

describe('candidates', () => {
  test('summaries follow claims and edits', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const fetchSummary = async () =>
      (await readAtVersion(39, '/allocation_candidates?resources= VCPU:1 ')).provider_summaries[cn];
    expect((await fetchSummary()).resources).toEqual({ VCPU: { capacity: 8, used: 0 } });
    await berth.rest('PUT', `/allocations/${vm}`, buildRestClaim({ VCPU: 3 }));
    expect((await fetchSummary()).resources).toEqual({ VCPU: { capacity: 8, used: 3 } });
    await berth.syncTrees('cn{VCPU:8} +CUSTOM_A +HW_NUMA_ROOT');
    expect((await fetchSummary()).traits).toEqual(['HW_NUMA_ROOT', 'CUSTOM_A']);
    expect(await (await fetchAtVersion(39, 'GET', `/resource_providers/${cn}/inventories`)).text()).toContain(
      '"allocation_ratio":1.0',
    );
  });

  test('hosts are interleaved, and permutations follow the distinct allocations', async () => {
    await berth.syncTrees('h1..2 > g1..3{PGPU:1}');
    const reply = await readAtVersion(
      39,
      '/allocation_candidates?resources1=PGPU:1&resources2=PGPU:1&group_policy=none',
    );
    const providerIdLists: string[][] = reply.allocation_requests.map((request: any) =>
      Object.keys(request.allocations).sort(),
    );
    expect(providerIdLists).toHaveLength(12);
    expect(new Set(providerIdLists.slice(0, 6).map(String)).size).toBe(6);
    const roots = providerIdLists.slice(0, 2).map(([id]) => reply.provider_summaries[id!].root_provider_uuid);
    expect(roots).toEqual([getProviderId('h1'), getProviderId('h2')]);
  });

  test('with no limit, the reply stops at the maximum, includes every host and sets a header', async () => {
    await berth.syncTrees('h1..3 > g1..8{PGPU:1}');
    const path = `/allocation_candidates?${[1, 2, 3, 4, 5].map((n) => `resources${n}=PGPU:1`).join('&')}&group_policy=none`;
    const reply = await fetchAtVersion(39, 'GET', path);
    const body: any = await reply.json();
    expect(reply.headers.get('berth-candidates-cut')).toBe('maximum');
    expect(body.allocation_requests).toHaveLength(LIMITS.candidates);
    expect(Object.keys(body.provider_summaries)).toHaveLength(27);
    expect((await fetchAtVersion(39, 'GET', `${path}&limit=5`)).headers.has('berth-candidates-cut')).toBe(false);
  });
});
