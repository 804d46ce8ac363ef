import { expect, test } from 'vitest';
import { SeededRandom } from '../search/random.ts';
import { buildJob, getItemIds, type HostSpec, type Job, QueueHarness } from './harness.ts';
import { ReferenceModel } from './reference-model.ts';

const LONGEST_RUN = 12;

/** Arrivals outpace releases, and most jobs are small. Every host is large enough for any one item. */
function runSimulation(seed: number, rounds: number, effort?: number) {
  const random = new SeededRandom(seed);
  const generateHostSpec = (index: number): HostSpec => ({
    name: `cn${index}`,
    cpu: random.nextInt(4, 8),
    memory: random.nextInt(4, 12),
    hasTrait: index < 2,
  });
  const hosts = Array.from({ length: random.nextInt(3, 5) }, (_, index) => generateHostSpec(index));
  const harness = new QueueHarness(hosts, effort);
  const model = new ReferenceModel();
  model.setHosts(hosts);
  harness.listener = (changes) => model.follow(changes);

  const names = ['a', 'b', 'c', 'd', 'e'];
  const configureQueue = (name: string) =>
    harness.setQueue({
      name,
      weight: random.pick([1, 1, 1, 2, 3]),
      minimum: { consumers: random.nextBoolean(20) ? random.nextInt(1, 2) : null },
      maximum: { consumers: random.nextBoolean(20) ? random.nextInt(3, 6) : null },
    });
  names.forEach(configureQueue);

  let count = 0;
  const buildRandomJob = (queue: string): Job =>
    buildJob(queue, `job${count++}`, {
      ...(random.nextBoolean(20) && { cpu: random.nextInt(1, 4), memory: random.nextInt(1, 4) }),
      ...(random.nextBoolean(7) && { size: random.nextInt(2, 3), cpu: 2 }),
      hasTrait: queue === 'a' && random.nextBoolean(80),
      priority: random.nextBoolean(5) ? 1 : 0,
    });

  const endings = new Map<string, number>();
  const firstSince = new Map<Job, number>();
  let longestAsFirst = 0;
  for (let round = 0; round < rounds; round++) {
    const listBacklog = (name: string) => [...model.waiting.values()].filter(({ queue }) => queue === name);
    const arrivals = random
      .pickSubset(names, 60)
      .flatMap((name) => (listBacklog(name).length < 4 ? buildRandomJob(name) : []));
    model.expect(arrivals);
    harness.enqueue(arrivals);

    for (const id of model.running.keys())
      if (!endings.has(id)) endings.set(id, round + random.nextInt(1, LONGEST_RUN));
    const ended = [...endings].filter(([, end]) => end <= round).map(([id]) => id);
    for (const id of ended) endings.delete(id);
    for (const ids of random.nextBoolean(50) ? [ended] : ended.map((id) => [id])) harness.release(...ids);

    if (random.nextBoolean(2)) configureQueue(random.pick(names));
    if (random.nextBoolean(2) && model.waiting.size > 0)
      harness.cancel(getItemIds(random.pick([...model.waiting.values()]))[0]!);
    if (random.nextBoolean(1)) {
      // A host that shrinks may be left over capacity.
      const resized = [generateHostSpec(random.nextInt(0, hosts.length - 1))];
      model.setHosts(resized);
      harness.sync(resized);
    }
    if (random.nextBoolean(5))
      expect(harness.getChangesAfterRestart().filter(({ kind }) => kind === 'consumer')).toEqual([]);

    for (const first of names.flatMap((name) => listBacklog(name).sort((a, b) => b.priority - a.priority)[0] ?? [])) {
      if (!firstSince.has(first)) firstSince.set(first, round);
      // Three items of a gang do not always fit on two hosts.
      if (!(first.hasTrait && first.size > 1))
        longestAsFirst = Math.max(longestAsFirst, round - firstSince.get(first)!);
    }
  }
  return { seen: model.seen, longestAsFirst };
}

test('3,000 rounds of arrivals and releases keep every guarantee', { timeout: 120_000 }, () => {
  const { seen, longestAsFirst } = runSimulation(1, 3000);
  for (const [rule, times] of Object.entries(seen)) expect(times, rule).toBeGreaterThan(20);
  // At worst each of the five queues has hosts drained for it, one after another.
  expect(longestAsFirst).toBeLessThanOrEqual(5 * LONGEST_RUN);
});

test('so do other fleets, also when granting is cut into the smallest steps', { timeout: 120_000 }, () => {
  for (let seed = 2; seed < 18; seed++) {
    expect(runSimulation(seed, 100, seed % 2 === 0 ? 1 : undefined).seen.share, `seed ${seed}`).toBeGreaterThan(0);
  }
});
