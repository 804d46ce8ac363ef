import { describe, expect, test, vi } from 'vitest';
import { setQuota } from '../../src/commands/quotas.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { STEP_COSTS } from '../../src/packing/gang-search/step-budget.ts';
import { SchedulingCycle } from '../../src/queues/cycle.ts';
import { HostSelector } from '../../src/scheduler/host-selector.ts';
import { HostSearch } from '../../src/search/host-search.ts';
import { parseTrees } from '../support/fleet.ts';
import { buildJob, buildJobs, QueueHarness } from './harness.ts';

const buildHosts = (count: number, cpu: number) =>
  Array.from({ length: count }, (_, index) => ({ name: `cn${index}`, cpu, memory: 1_000_000, hasTrait: false }));

/** Items that all differ, in their memory. */
const buildItems = (count: number, resources: string, fields: object = {}, projectId = 'project') =>
  Array.from({ length: count }, (_, index) => ({
    queue: 'q',
    consumer: { id: `item${index}`, projectId, userId: 'user' },
    request: { query: `resources=${resources},MEMORY_MB:${1 + index}` },
    ...fields,
  }));

/** The host searches and host selectors that `work` needs. */
function countWork(harness: QueueHarness, work: () => void): number {
  using searches = vi.spyOn(HostSearch, 'open');
  using selectors = vi.spyOn(harness.services.scheduler, 'createSelector');
  work();
  return searches.mock.calls.length + selectors.mock.calls.length;
}

describe('no commit does much more than the work limit', { timeout: 60_000 }, () => {
  test.each([
    ['1,000 different items', 1000, {}],
    ['a gang of 2,000 different items', 2000, { gang: 'g' }],
  ])('for %s', (_, count, fields) => {
    const harness = new QueueHarness([], LIMITS.queueEffort);
    harness.commit(syncProviderTrees({ trees: parseTrees('g1..300{VCPU:96,MEMORY_MB:1000000} > gpu1..8{PGPU:1}') }));
    harness.enqueueItems(buildItems(count, 'VCPU:1,PGPU:1', fields));
    expect(harness.consumers.size).toBe(count);
    const steps = harness.grantWork.filter((work) => work > 0);
    expect(steps.length).toBeGreaterThan(1);
    // The admission of a gang is indivisible. It is the last step, and does no search.
    if ('gang' in fields) expect(steps.pop()! - STEP_COSTS.grant * count).toBeLessThan(LIMITS.queueEffort / 2);
    // So is the search for one chunk of a gang.
    const maxWork = 'gang' in fields ? 50 * LIMITS.gangChunkSize : 1.2 * LIMITS.queueEffort;
    expect(Math.max(...steps)).toBeLessThan(maxWork);
  });
});

test('items that a quota blocks cost no search, and delay no other queue', { timeout: 60_000 }, () => {
  const harness = new QueueHarness(buildHosts(500, 8), LIMITS.queueEffort);
  harness.commit(setQuota({ projectId: 'blocked', maximum: { consumers: 1 } }));
  expect(countWork(harness, () => harness.enqueueItems(buildItems(3000, 'VCPU:1', {}, 'blocked')))).toBeLessThan(
    3000 + 50,
  );
  expect(countWork(harness, () => harness.enqueue([buildJob('other', 'small')]))).toBeLessThan(20);
  expect(harness.consumers.size).toBe(2);
});

test('the work of a change does not grow with the backlog or the fleet', { timeout: 60_000 }, () => {
  const measureWork = (hostCount: number, itemCount: number) => {
    const hosts = buildHosts(hostCount, 2);
    const spare = { name: 'spare', cpu: 100, memory: 1_000_000, hasTrait: true };
    const harness = new QueueHarness([...hosts, spare], LIMITS.queueEffort);
    const items = buildItems(2 * hostCount + itemCount, 'VCPU:1').map((item, index) => ({
      ...item,
      queue: `q${index % 10}`,
      request: { query: `${item.request.query}&required=!HW_CPU_X86_AVX2` },
    }));
    harness.enqueueItems(items);
    const work = {
      claim: countWork(harness, () => harness.claim('direct', 'spare')),
      release: countWork(harness, () => harness.release('direct')),
      reconfigure: countWork(harness, () =>
        harness.sync([
          { ...hosts[0]!, memory: 2_000_000 },
          { ...spare, cpu: 101 },
        ]),
      ),
      grant: countWork(harness, () => harness.release('item0')),
    };
    expect(harness.consumers.size).toBe(2 * hostCount);
    return work;
  };
  const small = measureWork(20, 100);
  expect(small.claim).toBe(0);
  expect(measureWork(200, 3000)).toEqual(small);
});

test('a change that can help no waiting item runs no cycle', () => {
  const hosts = buildHosts(2, 1);
  const harness = new QueueHarness([...hosts, { name: 'spare', cpu: 100, memory: 1, hasTrait: true }]);
  harness.enqueueItems(buildItems(5, 'VCPU:1', { request: { query: 'resources=VCPU:1&required=!HW_CPU_X86_AVX2' } }));
  using cycles = vi.spyOn(SchedulingCycle.prototype, 'run');
  harness.claim('direct', 'spare');
  harness.release('direct');
  harness.sync([{ ...hosts[0]!, memory: 2_000_000 }]);
  expect(cycles).not.toHaveBeenCalled();
  harness.sync([{ ...hosts[0]!, cpu: 2 }]);
  expect(harness.consumers.size).toBe(3);
});

test('the grant of a new shape evaluates as many hosts in a large fleet as in a small one', () => {
  const countFilterCalls = (hostCount: number) => {
    const harness = new QueueHarness(buildHosts(hostCount, 8));
    const [first, ...others] = buildItems(10, 'VCPU:1');
    harness.enqueueItems([first!]);
    using filters = vi.spyOn(HostSelector.prototype, 'findFailedFilter');
    return countWork(harness, () => harness.enqueueItems(others)) + filters.mock.calls.length;
  };
  expect(countFilterCalls(500)).toBe(countFilterCalls(20));
});

test('a gang that is tried again after every release does not starve another queue', () => {
  const hosts = buildHosts(40, 1);
  const harness = new QueueHarness([...hosts, { name: 'spare', cpu: 1, memory: 1, hasTrait: true }]);
  for (const name of ['spare', ...hosts.map((host) => host.name)]) harness.claim(name, name);
  harness.enqueue([buildJob('a', 'gang', { size: 40, memory: 2 }), buildJob('b', 'small', { hasTrait: true })]);
  const isGranted = harness.commit({
    name: 'releases',
    run: (transaction, { queues }) =>
      hosts.slice(0, 10).some(({ name }) => {
        for (const id of ['spare', name]) transaction.remove('consumer', id);
        return queues.grant(transaction, 1).granted.length > 0;
      }),
  });
  expect(isGranted).toBe(true);
});

test('choosing victims searches a few hosts, however many are full', { timeout: 60_000 }, () => {
  const harness = new QueueHarness(buildHosts(200, 4));
  for (const job of buildJobs('q', 800, { preemptible: true })) {
    harness.now++;
    harness.enqueue([job]);
  }
  expect(countWork(harness, () => harness.enqueue([buildJob('q', 'urgent', { cpu: 2, priority: 1 })]))).toBeLessThan(
    20,
  );
  expect(harness.fleet.preemptible.byPreemptor.get('urgent/0').size).toBe(2);
});

test("a project's waiting items are limited in count and in bytes, and other projects are not affected", () => {
  const harness = new QueueHarness([]);
  using _count = vi.spyOn(LIMITS, 'waitingItemsPerProject', 'get').mockReturnValue(3 as never);
  using _bytes = vi.spyOn(LIMITS, 'waitingBytesPerProject', 'get').mockReturnValue(3000 as never);
  expect(() => harness.enqueue(buildJobs('q', 4))).toThrow('limit of 3 items of project "project"');
  const labels = Array.from({ length: 10 }, (_, index) => ({ key: `key${index}`, value: 'x'.repeat(200) }));
  const [first, second] = buildItems(2, 'VCPU:1').map((item) => ({ ...item, consumer: { ...item.consumer, labels } }));
  harness.enqueueItems([first!]);
  expect(() => harness.enqueueItems([second!])).toThrow('limit of 3000 bytes');
  harness.enqueueItems([{ ...second!, consumer: { ...second!.consumer, projectId: 'other' } }]);
  harness.cancel('item0');
  harness.enqueueItems([first!]);
});
