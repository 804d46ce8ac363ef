import { expect, test } from 'vitest';
import { catchDomainError, DomainError } from '../../src/domain/errors.ts';
import { parseInput } from '../../src/domain/input.ts';
import { schedulingRequestInput } from '../../src/domain/scheduling-request.ts';
import { EMPTY_USAGE } from '../../src/fleet/usage-overlay.ts';
import { createUngroupedSelector } from '../../src/queues/constraint-filter.ts';
import { ChangingFleet } from '../scheduler/changing-fleet.ts';
import { SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import { buildJob, buildJobs, QueueHarness } from './harness.ts';

function createConstraints(random: SeededRandom): object {
  const buildFilters = () => ({
    traits: random.pick([null, null, { required: ['HW_CPU_X86_AVX2'] }, { forbidden: ['HW_CPU_X86_AVX2'] }]),
    aggregates: random.pick([null, null, { required: [getProviderId('gold')] }]),
    capabilities: random.pick([null, null, [{ key: 'speed', operator: 'GTE', value: 4 }]]),
  });
  const resources = ['VCPU', ...random.pickSubset(['MEMORY_MB', 'DISK_GB'], 50)].map((resourceClass) => ({
    resourceClass,
    amount: 5,
  }));
  const device = { name: 'gpu', resources: [{ resourceClass: 'PGPU', amount: 1 }], ...buildFilters() };
  return { groups: [{ resources, ...buildFilters() }, ...random.pickSubset([device], 20)] };
}

test('on a changing fleet, the eligible hosts of a shape are those that a search of every empty host finds', () => {
  let eligibleCount = 0;
  for (let seed = 0; seed < 40; seed++) {
    const random = new SeededRandom(seed);
    const changingFleet = new ChangingFleet(random);
    const { fleet, services } = changingFleet.runner;
    const { queues } = services;
    const requests = [1, 2].flatMap(() => {
      const item = changingFleet.createSchedulingRequest();
      return [
        item,
        parseInput(schedulingRequestInput, { consumer: item.consumer, request: createConstraints(random) }),
      ];
    });
    for (let round = 0; round < 25; round++) {
      if (random.nextBoolean(60)) changingFleet.applyRandomChange();
      // Another user and other amounts give a new shape with the same constraints.
      const { consumer, request, hints } = random.pick(requests);
      const groups = request.groups.map((group) => ({
        ...group,
        resources: group.resources.map((resource) => ({
          ...resource,
          amount: resource.amount * random.pick([1, 1, 2, 4]),
        })),
      }));
      const item = {
        consumer: { ...consumer, userId: `user${random.nextInt(0, 3)}` },
        request: { ...request, groups },
        hints,
      };
      const shape = queues.shapes.getShape(item);
      const context = queues.createContext(changingFleet.runner.beginTransaction());
      const actual = queues.eligibility.getShapeHosts(context, shape);
      if (actual instanceof DomainError) continue;
      const expected = catchDomainError(() => {
        const selector = createUngroupedSelector(context, shape.request);
        return fleet.trees.hosts
          .filter((host) =>
            context.transaction.runWithUsageOverlay(host, EMPTY_USAGE, () => selector.selectOnHost(host)),
          )
          .map(({ root }) => root.name);
      });
      expect(
        actual.hosts.map(({ root }) => root.name),
        `seed ${seed}, round ${round}`,
      ).toEqual(expected);
      eligibleCount += actual.size;
    }
  }
  expect(eligibleCount).toBeGreaterThan(500);
});

test('on a changing fleet, a grant takes the best of the fitting hosts with the fewest grants of its queue', () => {
  const random = new SeededRandom(0);
  const buildHost = (index: number) => ({
    name: `cn${index}`,
    cpu: random.nextBoolean(4) ? 64 : random.nextInt(4, 6),
    memory: 99,
    hasTrait: false,
  });
  // More hosts than a tier's list may have, of which one is always full and so has the fewest grants.
  const harness = new QueueHarness(Array.from({ length: 300 }, (_, index) => buildHost(index)));
  const { fleet, services } = harness;
  harness.sync([{ ...buildHost(300), cpu: 4 }]);
  harness.claim('direct', 'cn300', 4);
  harness.enqueue(buildJobs('q', 300));
  for (let round = 0; round < 80; round++) {
    if (random.nextBoolean(20)) harness.release(random.pick(harness.getGrantIds('q')));
    if (random.nextBoolean(10)) harness.sync([buildHost(301 + round)]);
    const cpu = random.nextInt(1, 4);
    const request = parseInput(schedulingRequestInput, {
      consumer: { id: 'probe', projectId: 'project', userId: 'user' },
      request: { query: `resources=VCPU:${cpu},MEMORY_MB:1` },
    });
    const selector = services.scheduler.createSelector(services.queues.createReadContext(0).transaction, request);
    const grantsByHost = Object.groupBy(harness.getGrantIds('q'), (id) => harness.consumers.get(id)!.anchorIds[0]!);
    const [expected] = fleet.trees.hosts
      .flatMap((host) => selector.selectOnHost(host) ?? [])
      .map((candidate) => ({
        id: candidate.host.root.id,
        grantCount: grantsByHost[candidate.host.root.id]?.length ?? 0,
        score: selector.scorer.getWeighers().scoreCandidate(candidate),
      }))
      .sort((a, b) => a.grantCount - b.grantCount || b.score - a.score);
    harness.enqueue([buildJob('q', `job${round}`, { cpu })]);
    expect(harness.consumers.get(`job${round}/0`)?.anchorIds, `round ${round}`).toEqual([expected!.id]);
  }
});
