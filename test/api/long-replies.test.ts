import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';

// A long reply is written in time slices. With a clock that advances at each read, each step of 32 list items gets its own slice.

const berth = useBerth();
const HOST_COUNT = 100;

beforeEach(async () => {
  await berth.syncTrees(`cn1..${HOST_COUNT}{VCPU:9} @rack > gpu{PGPU:1}; pool{DISK_GB:9999} @rack shares`);
  const claims = Array.from({ length: 2500 }, (_, n) => buildClaim(`c${n}`, { pool: 'DISK_GB:1' }));
  await berth.mutateOrThrow('claim', { claims });
});
afterEach(() => void vi.restoreAllMocks());

function accelerateClock(): void {
  let now = performance.now();
  vi.spyOn(performance, 'now').mockImplementation(() => (now += 3));
}

const CANDIDATES = `allocationCandidates(request: { query: "resources=VCPU:1,PGPU:1" }) {
  candidates { token mappings { allocations { provider { name } } } }
  providerSummaries { id resources { resourceClass used } }
}`;
const TREES = `resourceProviders { nodes { name treeUsage { used } children { inventories { total } } } }`;

const CALLS: Record<string, () => Promise<unknown>> = {
  candidates: () => berth.queryData(`{ ${CANDIDATES} }`),
  'candidates beside another field': () => berth.queryData(`{ ${CANDIDATES} __typename }`),
  'candidates over REST': () => berth.rest('GET', '/allocation_candidates?resources=VCPU:1,PGPU:1'),
  'providers over REST': () => berth.rest('GET', '/resource_providers'),
};

test.each(Object.keys(CALLS))('%s: yields to the event loop, and the reply shows one commit', async (name) => {
  const expected = await CALLS[name]!();
  const { fleet } = berth.store;
  const last = fleet.trees.get(getProviderId(`cn${HOST_COUNT}`))!;
  const [inventoryUsage, { record }] = [last.inventories.get('VCPU')!, last];
  accelerateClock();

  // Once the call has read the index, each iteration of the event loop changes the last host.
  let iterationCount = 0;
  let pendingMutation: NodeJS.Immediate | undefined;
  const mutateHost = () => {
    inventoryUsage.used = 1;
    last.record = { ...record, generation: record.generation + 1 };
    last.host.revision++;
    iterationCount++;
    pendingMutation = setImmediate(mutateHost);
  };
  const { trees } = fleet;
  for (const list of ['hosts', 'providers'] as const) {
    const value = trees[list];
    vi.spyOn(trees, list, 'get').mockImplementation(() => {
      pendingMutation ??= setImmediate(mutateHost);
      return value as never;
    });
  }
  const reply = await CALLS[name]!();
  clearImmediate(pendingMutation);
  inventoryUsage.used = 0;
  last.record = record;
  last.host.revision++;

  expect(reply).toEqual(expected);
  expect(iterationCount).toBeGreaterThan(HOST_COUNT / 32);
});

test('slices add no statement to a query, and change nothing in its reply', async () => {
  const replies: unknown[] = [];
  const countStatements = () => berth.countStatements(async () => replies.push(await berth.queryData(`{ ${TREES} }`)));
  const unslicedCount = await countStatements();
  accelerateClock();
  expect(await countStatements()).toBe(unslicedCount);
  expect(replies[1]).toEqual(replies[0]);
});

test('a reply of many fields is the same as its pages', async () => {
  const selectPage = (first: number) =>
    `consumers(first: ${first}) { nodes { id ${Array.from({ length: 60 }, (_, n) => `t${n}: type`).join(' ')} } }`;
  const [large, small] = await Promise.all(
    [1000, 10].map((first) => berth.queryData(`{ ${selectPage(first)} __typename }`)),
  );
  expect(large.consumers.nodes).toHaveLength(1000);
  expect({ ...large, consumers: { nodes: large.consumers.nodes.slice(0, 10) } }).toEqual(small);
});

test("all of a pool's consumers are listed over REST, though they are read in pages", async () => {
  const { body } = await berth.rest('GET', `/resource_providers/${getProviderId('pool')}/allocations`);
  expect(Object.values(body.allocations)).toEqual(
    Array(2500).fill({ resources: { DISK_GB: 1 }, consumer_generation: 1 }),
  );
});
