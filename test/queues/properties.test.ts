import { expect } from 'vitest';
import type { SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import { buildJob, buildJobs, type HostSpec, type Job, QueueHarness } from './harness.ts';
import { countValues, shuffle, testWithSeeds } from './support.ts';

function buildHosts(count: number, cpu: () => number, memory = () => 1000): HostSpec[] {
  return Array.from({ length: count }, (_, index) => ({
    name: `cn${index}`,
    cpu: cpu(),
    memory: memory(),
    hasTrait: index === 0,
  }));
}

const buildRandomHosts = (random: SeededRandom) =>
  buildHosts(
    random.nextInt(1, 4),
    () => random.nextInt(3, 8),
    () => random.nextInt(3, 8),
  );
const buildRandomShape = (random: SeededRandom): Partial<Job> => ({
  cpu: random.nextInt(1, 3),
  memory: random.nextInt(1, 3),
  hasTrait: random.nextBoolean(25),
});
const pickQueueNames = (random: SeededRandom) => ['a', 'b', 'c', 'd', 'e'].slice(0, random.nextInt(2, 5));

function createAndEnqueue(hosts: HostSpec[], given: Job[]): QueueHarness {
  const harness = new QueueHarness(hosts);
  harness.enqueue(given);
  return harness;
}

testWithSeeds('equal queues end within one unit', 30, (random) => {
  const names = pickQueueNames(random);
  const shape = buildRandomShape(random);
  const harness = createAndEnqueue(
    buildRandomHosts(random),
    names.flatMap((name) => buildJobs(name, 32, shape)),
  );
  const counts = names.map((name) => harness.getGrantIds(name).length);
  expect(Math.max(...counts)).toBeGreaterThan(0);
  expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
});

testWithSeeds('a longer backlog gains nothing', 30, (random) => {
  const hosts = buildRandomHosts(random);
  const shapes = pickQueueNames(random).map((name) => [name, buildRandomShape(random)] as const);
  const runWithBacklog = (extra: number) =>
    createAndEnqueue(
      hosts,
      shapes.flatMap(([name, shape]) => buildJobs(name, name === 'a' ? 33 + extra : 33, shape)),
    ).hostsByConsumer;
  expect(runWithBacklog(100)).toEqual(runWithBacklog(0));
});

testWithSeeds("the result does not depend on how the queues' items are interleaved", 30, (random) => {
  const hosts = buildRandomHosts(random);
  const given = pickQueueNames(random).flatMap((name) =>
    buildJobs(name, random.nextInt(1, 8)).map((entry) => ({
      ...entry,
      ...buildRandomShape(random),
      size: random.nextBoolean(15) ? 2 : 1,
    })),
  );
  const left = [...given];
  const interleaved = shuffle(given, random).flatMap(({ queue }) =>
    left.splice(
      left.findIndex((entry) => entry.queue === queue),
      1,
    ),
  );
  expect(createAndEnqueue(hosts, interleaved).hostsByConsumer).toEqual(createAndEnqueue(hosts, given).hostsByConsumer);
});

testWithSeeds('minimums are met first, and what is not asked for is lent', 30, (random) => {
  const harness = new QueueHarness(buildHosts(3, () => 4));
  const [minimum, asked] = [random.nextInt(1, 11), random.nextInt(0, 14)];
  harness.setQueue({ name: 'sure', weight: 0.001, minimum: { consumers: minimum } });
  harness.enqueue([...buildJobs('other', 20), ...buildJobs('sure', asked)]);
  const due = Math.min(minimum, asked);
  expect([harness.getGrantIds('sure').length, harness.getGrantIds('other').length]).toEqual([due, 12 - due]);
});

testWithSeeds('equally entitled queues share one slot round-robin', 30, (random) => {
  const names = pickQueueNames(random);
  const harness = createAndEnqueue(
    buildHosts(1, () => 1),
    shuffle(
      names.flatMap((name) => buildJobs(name, 4)),
      random,
    ),
  );
  for (let lap = 0; lap < 3; lap++) {
    for (const name of names) {
      expect(harness.getGrantIds(name)).toHaveLength(1);
      harness.release(...harness.getGrantIds(name));
    }
  }
});

testWithSeeds(
  'a queue below its entitlement waits a bounded time, even if only a poorer queue ever releases',
  30,
  (random) => {
    const slots = random.nextInt(9, 20);
    const harness = createAndEnqueue(
      buildHosts(1, () => slots),
      [...buildJobs('hog', slots - 3), ...buildJobs('due', 2), buildJob('churn', 'first')],
    );
    harness.enqueue([...buildJobs('churn', 30), buildJob('due', 'next')]);
    // Two queues wait, so the bound is 2 * 2 releases, and then its own.
    for (let releases = 0; releases < 5 && !harness.hostsByConsumer['next/0']; releases++)
      harness.release(harness.getGrantIds('churn')[0]!);
    expect(harness.getGrantIds('due')).toContain('next/0');
  },
);

testWithSeeds(
  'a large item or a gang is granted before every earlier consumer of its hosts has been replaced',
  30,
  (random) => {
    const hosts = buildHosts(random.nextInt(2, 4), () => 4);
    const harness = createAndEnqueue(hosts, buildJobs('small', 120));
    const large = buildJob(
      'large',
      'big',
      random.nextBoolean(50)
        ? { cpu: random.nextInt(2, 4) }
        : { cpu: random.nextInt(1, 2), size: random.nextInt(2, 4) },
    );
    harness.enqueue([large]);
    // Each of those that ran when it came ends once, in any order, and their successors come and go meanwhile.
    const original = harness.getGrantIds('small');
    for (const id of shuffle(original, random)) {
      harness.release(id);
      const successors = harness.getGrantIds('small').filter((entry) => !original.includes(entry));
      harness.release(...random.pickSubset(successors, 30));
      const kept = harness.fleet.timeline.owners.get('big/0')?.setAside?.places.length ?? 0;
      const idle =
        4 * hosts.length - harness.getGrantIds('small').length - harness.getGrantIds('large').length * large.cpu;
      expect(idle).toBeLessThanOrEqual(kept * large.cpu);
    }
    expect(harness.getGrantIds('large')).toHaveLength(large.size);
  },
);

testWithSeeds("a flexible queue avoids another's only host, and spreads over the rest", 30, (random) => {
  const hosts = buildHosts(random.nextInt(2, 5), () => 6);
  const asked = random.nextInt(1, 6 * (hosts.length - 1));
  const harness = createAndEnqueue(
    hosts,
    shuffle([...buildJobs('flexible', asked), ...buildJobs('tied', 7, { hasTrait: true })], random),
  );
  const counts = countValues(harness.getGrantIds('flexible').map((id) => harness.hostsByConsumer[id]!));
  const [scarce, ...others] = hosts.map(({ name }) => counts[getProviderId(name)] ?? 0);
  expect([scarce, harness.getGrantIds('tied').length, harness.getGrantIds('flexible').length]).toEqual([0, 6, asked]);
  expect(Math.max(...others) - Math.min(...others)).toBeLessThanOrEqual(1);
});
