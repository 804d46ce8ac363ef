import { expect, test } from 'vitest';
import { claimAllocations } from '../../src/commands/claim.ts';
import type { Command } from '../../src/commands/command.ts';
import { enqueueItems, updateQueueItems } from '../../src/commands/enqueue.ts';
import { deleteProvider } from '../../src/commands/providers.ts';
import { setQueue } from '../../src/commands/queues.ts';
import { setQuota } from '../../src/commands/quotas.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { catchDomainError } from '../../src/domain/errors.ts';
import type { SeededRandom } from '../search/random.ts';
import { getProviderId, parseTrees } from '../support/fleet.ts';
import { buildJob, QueueHarness } from './harness.ts';
import { testWithSeeds } from './support.ts';

const PROJECTS = ['a', 'b'];
const QUEUES = ['q1', 'q2', 'q3'];

const buildHost = (random: SeededRandom, index: number) =>
  `cn${index}{VCPU:${random.nextInt(3, 8)}} ${random.pick(['@A', '@A +HW_CPU_X86_AVX2', ''])} > cn${index}-gpu0..1{PGPU:${random.nextInt(1, 2)}}`;

function buildCommand(random: SeededRandom, harness: QueueHarness, step: number): Command<unknown> {
  const projectId = random.pick(PROJECTS);
  const pickId = (ids: Iterable<string>) => random.pick([...ids, 'none']);
  const buildLimit = (max: number) => ({ consumers: random.nextBoolean(50) ? random.nextInt(1, max) : null });
  const buildItems = () => {
    const terms = {
      queue: random.pick(QUEUES),
      priority: random.pick([0, 0, 1]),
      gang: 'g',
      maxRunSeconds: random.pick([null, 5, 20]),
      startAt: random.nextBoolean(7) ? harness.now + 5000 : null,
    };
    return Array.from({ length: random.pick([1, 1, 1, 2, 3]) }, (_, index) => ({
      ...terms,
      consumer: { id: `item${step}-${index}`, projectId, userId: 'user', preemptible: random.nextBoolean(25) },
      request: {
        query: `resources=VCPU:${random.nextInt(1, 4)}${random.pick(['', '', ',PGPU:1', ',DISK_GB:2', '&required=HW_CPU_X86_AVX2'])}`,
      },
      hints: { serverGroup: random.nextBoolean(20) ? 'group' : null },
    }));
  };
  const choice = random.nextInt(1, 100);
  if (choice <= 40) return enqueueItems({ items: buildItems() }, { mayCreateQueues: true });
  if (choice <= 70) return releaseConsumers({ consumerIds: [pickId(harness.consumers.keys())] });
  if (choice <= 75) return releaseConsumers({ consumerIds: [pickId(harness.fleet.getTable('queueItem').keys())] });
  if (choice <= 79)
    return updateQueueItems({
      consumerIds: [pickId(harness.fleet.getTable('queueItem').keys())],
      priority: random.nextInt(0, 2),
    });
  if (choice <= 84) return syncProviderTrees({ trees: parseTrees(buildHost(random, random.nextInt(0, 3))) });
  if (choice <= 88) return setQuota({ projectId, maximum: buildLimit(6) });
  if (choice <= 92)
    return setQueue({
      name: random.pick(QUEUES),
      minimum: buildLimit(2),
      maximum: buildLimit(6),
      parent: random.pick([null, 'q1']),
    });
  if (choice <= 95)
    return setServerGroup({ name: 'group', projectId, policy: random.pick(['AFFINITY', 'ANTI_AFFINITY'] as const) });
  const [name, resourceClass] = random.pick([
    ['cn0', 'VCPU'],
    ['pool', 'DISK_GB'],
  ] as const);
  const allocations = [{ providerId: getProviderId(name), resources: [{ resourceClass, amount: 2 }] }];
  return claimAllocations({ claims: [{ consumer: { id: `direct${step}`, projectId, userId: 'user' }, allocations }] });
}

testWithSeeds('incremental granting misses nothing that a server without caches would grant', 6, (random) => {
  const harness = new QueueHarness([], random.pick([1, Infinity]));
  harness.commit(
    syncProviderTrees({
      trees: parseTrees(`${[0, 1, 2].map((index) => buildHost(random, index)).join(';')}; pool{DISK_GB:5} @A shares`),
    }),
  );
  for (let step = 0; step < 120; step++) {
    harness.advanceTo(1000 * step);
    const isAborted = random.nextBoolean(5);
    catchDomainError(() => harness.commit(buildCommand(random, harness, step), { isAborted }));
    const missed = harness.getChangesAfterRestart().filter(({ kind, before }) => kind === 'consumer' && !before);
    expect(
      missed.map(({ after }: any) => after.id),
      `step ${step}`,
    ).toEqual([]);
    const waitingIds = step % 10 === 0 ? [...harness.fleet.getTable('queueItem').keys()] : [];
    expect(
      waitingIds.map((id) => harness.getBlockerKind(id)),
      `step ${step}`,
    ).not.toContain('TURN');
  }
});

test('the quota that is kept for a gang is granted to the next item once a host that the gang needs is deleted', () => {
  const harness = new QueueHarness(['cn1', 'cn2', 'cn3'].map((name) => ({ name, cpu: 2, memory: 9, hasTrait: false })));
  harness.commit(setQuota({ projectId: 'project', maximum: { consumers: 4 } }));
  harness.claim('direct', 'cn1');
  harness.enqueue([buildJob('q', 'gang', { cpu: 2, size: 3 }), buildJob('q', 'next')]);
  expect(harness.getBlockerKind('next/0')).toBe('QUOTA');
  harness.commit(deleteProvider({ id: getProviderId('cn3') }));
  expect(harness.getGrantIds('q')).toEqual(['next/0']);
});

testWithSeeds('without limits or set-asides, a skipped cycle misses nothing either', 3, (random) => {
  const buildSpec = () => ({
    name: `cn${random.nextInt(0, 3)}`,
    cpu: random.nextInt(1, 4),
    memory: random.pick([100, 200]),
    hasTrait: random.nextBoolean(30),
  });
  const harness = new QueueHarness([buildSpec()]);
  for (let step = 0; step < 80; step++) {
    const applyChange = random.pick([
      () => harness.sync([buildSpec()]),
      () => harness.enqueue([buildJob(random.pick(QUEUES), `job${step}`, { hasTrait: random.nextBoolean(70) })]),
      () => random.nextBoolean(50) && harness.release(random.pick([...harness.consumers.keys(), 'none'])),
    ]);
    catchDomainError(applyChange);
    expect(harness.getChangesAfterRestart(), `step ${step}`).toEqual([]);
  }
});
