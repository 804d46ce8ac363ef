import { expect } from 'vitest';
import { releaseConsumers } from '../../src/commands/release.ts';
import { catchDomainError, DomainError } from '../../src/domain/errors.ts';
import type { SeededRandom } from '../search/random.ts';
import { getProviderId } from '../support/fleet.ts';
import { buildJob, getItemIds, type HostSpec, type Job, QueueHarness } from './harness.ts';
import { testWithSeeds } from './support.ts';

type Size = Pick<Job, 'cpu' | 'memory' | 'hasTrait'>;

function buildHosts(random: SeededRandom, maxCount = 3): HostSpec[] {
  return Array.from({ length: random.nextInt(1, maxCount) }, (_, index) => ({
    name: `cn${index}`,
    cpu: random.nextInt(4, 10),
    memory: random.nextInt(4, 10),
    hasTrait: random.nextBoolean(50),
  }));
}

const buildSize = (random: SeededRandom, max: number): Size => ({
  cpu: random.nextInt(1, max),
  memory: random.nextInt(1, max),
  hasTrait: random.nextBoolean(15),
});

/** Tries every assignment of `members` to `hosts`. */
function canPack([member, ...others]: readonly Size[], hosts: readonly Size[]): boolean {
  if (!member) return true;
  return hosts.some(({ cpu, memory, hasTrait }, index) => {
    if (member.cpu > cpu || member.memory > memory || (member.hasTrait && !hasTrait)) return false;
    return canPack(others, hosts.with(index, { cpu: cpu - member.cpu, memory: memory - member.memory, hasTrait }));
  });
}

/** What the harness's consumers leave of `hosts`, apart from those in `releasedIds`. */
function getFree(harness: QueueHarness, hosts: readonly HostSpec[], releasedIds: readonly string[] = []): Size[] {
  return hosts.map((host) => {
    const free = { ...host };
    for (const { id, anchorIds, allocations } of harness.consumers.values()) {
      if (releasedIds.includes(id) || anchorIds[0] !== getProviderId(host.name)) continue;
      for (const { resourceClass, amount } of allocations[0]!.resources)
        free[resourceClass === 'VCPU' ? 'cpu' : 'memory'] -= amount;
    }
    return free;
  });
}

testWithSeeds(
  'a gang is granted exactly if it fits, and is NEVER_FITS exactly if it would not fit an empty fleet',
  200,
  (random, count) => {
    const hosts = buildHosts(random, 4);
    const harness = new QueueHarness(hosts, random.pick([1, Infinity]));
    for (const { name } of random.pickSubset(hosts, 50)) harness.claim(name, name, random.nextInt(1, 4));
    const members = Array.from({ length: random.nextInt(2, 6) }, () => buildSize(random, 5));
    harness.enqueueItems(
      members.map(({ cpu, memory, hasTrait }, index) => ({
        queue: 'q',
        gang: 'g',
        consumer: { id: `m${index}`, projectId: 'project', userId: 'user' },
        request: { query: `resources=VCPU:${cpu},MEMORY_MB:${memory}${hasTrait ? '&required=HW_CPU_X86_AVX2' : ''}` },
      })),
    );
    const memberIds = members.map((_, index) => `m${index}`);
    for (const { name } of hosts) {
      const expected = canPack(members, getFree(harness, hosts, memberIds))
        ? undefined
        : canPack(members, hosts)
          ? 'CAPACITY'
          : 'NEVER_FITS';
      expect(harness.getBlockerKind('m0')).toBe(expected);
      count(expected ?? 'granted');
      // An aborted commit must not make the scheduler miss the release.
      harness.commit(releaseConsumers({ consumerIds: [name] }), { isAborted: true });
      harness.release(name);
    }
  },
  ['granted', 'CAPACITY', 'NEVER_FITS'],
);

testWithSeeds(
  'the victims are the fewest, then of the lowest priority, then the youngest',
  200,
  (random, count) => {
    const hosts = buildHosts(random);
    const harness = new QueueHarness(hosts, random.pick([1, Infinity]));
    const running: Job[] = [];
    for (let index = 0; index < 12 && running.length < 8; index++) {
      harness.now += 1000;
      // Descending, so that these do not pre-empt each other.
      const priority = 2 - Math.floor(index / 4);
      const job = buildJob('q', `job${index}`, {
        ...buildSize(random, 3),
        priority,
        size: random.nextBoolean(20) ? 2 : 1,
        preemptible: random.nextBoolean(85),
      });
      harness.enqueue([job]);
      if (harness.consumers.has(`${job.id}/0`)) running.push(job);
      else harness.cancel(`${job.id}/0`);
    }
    const urgent = buildJob('q', 'urgent', {
      ...buildSize(random, 6),
      priority: random.nextInt(2, 3),
      size: random.nextBoolean(30) ? 2 : 1,
    });
    const getCost = (ids: string[]) => {
      const victims = ids.map((id) => harness.consumers.get(id)!);
      const priorities = victims.map(({ grant }) => grant!.priority);
      return [
        ids.length,
        Math.max(0, ...priorities),
        priorities.reduce((a, b) => a + b, 0),
        1e6 - Math.min(1e6, ...victims.map(({ createdAt }) => createdAt)),
      ];
    };
    const candidates = running.filter(({ preemptible, priority }) => preemptible && priority < urgent.priority);
    const subsets: string[][] = [[]];
    for (const job of candidates) subsets.push(...subsets.map((ids) => [...ids, ...getItemIds(job)]));
    const sufficient = subsets.filter((ids) => canPack(Array(urgent.size).fill(urgent), getFree(harness, hosts, ids)));
    const [expected] = sufficient
      .map(getCost)
      .sort((a, b) => a.map((value, index) => value - b[index]!).find(Boolean) ?? 0);

    harness.enqueue([urgent]);
    const victimIds = [...harness.consumers.values()].filter(({ eviction }) => eviction).map(({ id }) => id);
    expect(getCost(victimIds)).toEqual(expected ?? getCost([]));
    expect(harness.getChangesAfterRestart()).toEqual([]);
    for (const id of victimIds) harness.release(id);
    expect(harness.consumers.has('urgent/0')).toBe(expected !== undefined);
    count(!expected ? 'impossible' : victimIds.length > 1 ? 'several' : 'few');
  },
  ['impossible', 'several', 'few'],
);

/** Runs `enqueueArrival` each second, and releases every grant at a random time up to its deadline. */
function runSimulation(
  harness: QueueHarness,
  random: SeededRandom,
  seconds: number,
  enqueueArrival: () => void,
  check: () => void,
): void {
  const endTimes = new Map<string, number>();
  for (let second = 0; second < seconds; second++) {
    harness.now = 1000 * second;
    harness.release(
      ...[...endTimes].filter(([id, time]) => time <= harness.now && endTimes.delete(id)).map(([id]) => id),
    );
    enqueueArrival();
    check();
    for (const { id, runDeadline } of harness.consumers.values()) {
      if (!endTimes.has(id))
        endTimes.set(id, random.nextBoolean(50) ? runDeadline! : random.nextInt(harness.now + 1, runDeadline!));
    }
  }
}

testWithSeeds(
  'backfill never delays the head past its first estimate',
  20,
  (random, count) => {
    const harness = new QueueHarness(buildHosts(random));
    const estimates = new Map<string, number>();
    let jobCount = 0;
    const enqueueArrival = () => {
      if (harness.fleet.getTable('queueItem').size > 8) return;
      // Each priority is lower than the last, which keeps the order of arrival.
      const fields = {
        ...buildSize(random, 4),
        hasTrait: false,
        size: random.nextBoolean(20) ? 2 : 1,
        priority: -jobCount,
        maxRunSeconds: random.nextInt(1, 12),
      };
      harness.enqueue([buildJob('q', `job${jobCount++}`, fields)]);
    };
    runSimulation(
      harness,
      random,
      80,
      () => [enqueueArrival(), enqueueArrival()],
      () => {
        for (const [id, estimate] of estimates)
          if (estimate <= harness.now && estimates.delete(id))
            expect(harness.fleet.getTable('queueItem').has(id), id).toBe(false);
        const { status } = harness;
        const head = status
          .getOrder('q')
          .scanEntries()
          .find(({ item }) => status.getBlocker(item)?.kind !== 'NEVER_FITS')?.item;
        if (!head) return;
        const estimate = status.estimateStart(head)!;
        expect(estimate).toBeGreaterThan(harness.now);
        estimates.getOrInsert(head.id, estimate);
        const isBackfill = ({ grant, createdAt }: any) => grant.priority < head.priority && createdAt === harness.now;
        if (harness.fleet.timeline.owners.has(head.id) && harness.consumers.values().some(isBackfill))
          count('backfilled');
      },
    );
  },
  ['backfilled'],
);

testWithSeeds(
  'an accepted reservation is granted at its startAt, and on one host is refused only if it cannot be',
  20,
  (random, count) => {
    const hosts = buildHosts(random);
    const harness = new QueueHarness(hosts, random.pick([1, Infinity]));
    const accepted: Job[] = [];
    let jobCount = 0;
    const enqueueArrival = () => {
      const fields = { ...buildSize(random, 4), hasTrait: false, maxRunSeconds: random.nextInt(1, 8) };
      if (harness.fleet.getTable('queueItem').size < 12)
        harness.enqueue([
          buildJob(random.pick(['a', 'b']), `job${jobCount++}`, { ...fields, size: random.nextInt(1, 2) }),
        ]);
      if (random.nextBoolean(50)) return;
      const job = buildJob('reserved', `job${jobCount++}`, {
        ...fields,
        size: random.nextBoolean(20) ? 2 : 1,
        startAt: harness.now + 1000 * random.nextInt(1, 20),
      });
      const hasSetAsides = harness.fleet.timeline.owners.values().some(({ setAside }) => setAside!.seniority !== null);
      const isRefused = catchDomainError(() => harness.enqueue([job])) instanceof DomainError;
      count(isRefused ? 'refused' : 'accepted');
      if (!isRefused) accepted.push(job);
      if (!isRefused || hosts.length > 1 || hasSetAsides) return;
      const fitsAt = (time: number) => {
        const endedIds = [...harness.consumers.values()]
          .filter(({ runDeadline }) => runDeadline! <= time)
          .map(({ id }) => id);
        const active = accepted.filter(
          ({ startAt, maxRunSeconds }) =>
            startAt! > harness.now && startAt! <= time && time < startAt! + 1000 * maxRunSeconds!,
        );
        return canPack(
          [job, ...active].flatMap((member) => Array(member.size).fill(member)),
          getFree(harness, hosts, endedIds),
        );
      };
      expect(Array.from({ length: job.maxRunSeconds! }, (_, second) => fitsAt(job.startAt! + 1000 * second))).toContain(
        false,
      );
      count('refusal checked');
    };
    runSimulation(harness, random, 60, enqueueArrival, () => {
      for (const { id, startAt } of accepted)
        if (startAt! >= harness.now) expect(harness.consumers.has(`${id}/0`), id).toBe(startAt === harness.now);
      if (random.nextBoolean(10))
        expect(harness.getChangesAfterRestart().filter(({ kind }) => kind === 'consumer')).toEqual([]);
    });
  },
  ['accepted', 'refused', 'refusal checked'],
);
