import { expect, it } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { setPolicy } from '../../src/commands/policies.ts';
import { range } from '../../src/lib/numbers.ts';
import { computeFailureImpact } from '../../src/planning/failure-impact.ts';
import { createRunner, registry } from '../packing/support.ts';
import type { CommandRunner } from '../support/command-runner.ts';
import { getProviderId } from '../support/fleet.ts';
import { countUnplacedAfterFailure, createRandomModel } from './model.ts';
import { createTaskContext, scheduleOn } from './support.ts';

/** Each domain as text such as "h1:1/2", for one unplaced consumer of two. */
function formatImpact(runner: CommandRunner, domain = 'host', first = 10): string[] {
  return computeFailureImpact(createTaskContext(runner), { domain, first }).map(
    ({ name, unplacedCount, consumerCount }) => `${name}:${unplacedCount}/${consumerCount}`,
  );
}

it('places the consumers, where a sum of free capacity would say that they fit', () => {
  const runner = createRunner('h1..3{VCPU:8}');
  for (const [host, id, cpus] of [
    ['h1', 'a', 6],
    ['h2', 'b', 2],
    ['h2', 'c', 2],
    ['h3', 'd', 4],
  ] as const) {
    scheduleOn(runner, host, id, `resources=VCPU:${cpus}`);
  }
  expect(formatImpact(runner)).toEqual(['h1:1/1', 'h2:0/2', 'h3:0/1']);
  expect(formatImpact(runner, 'host', 1)).toEqual(['h1:1/1']);
});

it('finds a packing that first fit decreasing misses', () => {
  const runner = createRunner('old{VCPU:24}; x{VCPU:10}; y{VCPU:7}; z{VCPU:7}');
  for (const [index, cpus] of [7, 5, 5, 4, 3].entries())
    scheduleOn(runner, 'old', `c${index}`, `resources=VCPU:${cpus}`);
  expect(formatImpact(runner, 'host', 1)).toEqual(['old:0/5']);
});

it('a consumer whose hints require the failed zone is unplaced', () => {
  const runner = createRunner('e1..2{VCPU:8} @east; w1..2{VCPU:8} @west');
  for (const zone of ['east', 'west']) runner.run(setAggregate({ id: getProviderId(zone), zone }));
  scheduleOn(runner, 'e1', 'bound', 'resources=VCPU:1', { zone: 'east' });
  scheduleOn(runner, 'e1', 'free', 'resources=VCPU:1');
  expect([formatImpact(runner, 'zone'), formatImpact(runner, 'host', 1)]).toEqual([
    ['east:1/2', 'west:0/0'],
    ['e1:0/2'],
  ]);
});

it('reuses the share of a pool that survives, and counts the users of one that fails', () => {
  const runner = createRunner('h1..2{VCPU:8} @A; pool{DISK_GB:10} @A shares');
  scheduleOn(runner, 'h1', 'a', 'resources=VCPU:1,DISK_GB:10');
  expect(formatImpact(runner)).toEqual(['pool:1/1', 'h1:0/1', 'h2:0/0']);
});

it('applies filters, and hints between the failed consumers', () => {
  const runner = createRunner('h1{VCPU:8}; h2..3{VCPU:5}');
  scheduleOn(runner, 'h1', 'db', 'resources=VCPU:3');
  scheduleOn(runner, 'h1', 'cache', 'resources=VCPU:2', { sameHostAs: ['db'] });
  expect(formatImpact(runner, 'host', 1)).toEqual(['h1:0/2']);
  runner.run(setPolicy({ name: 'one', filters: [{ name: 'max-consumers', options: { max: 1 } }] }, registry));
  expect(formatImpact(runner, 'host', 1)).toEqual(['h1:1/2']);
});

it('is zero exactly if brute force places everything, and never below its minimum', () => {
  const counts = { zero: 0, positive: 0, exact: 0 };
  for (const seed of range(300)) {
    const { runner, model } = createRandomModel(seed);
    const domain = seed % 2 === 0 ? 'host' : 'rack';
    for (const { name, consumerCount, unplacedCount } of computeFailureImpact(createTaskContext(runner), {
      domain,
      first: 10,
    })) {
      const failedHosts = range(model.hosts.length).filter(
        (host) => name === (domain === 'host' ? `h${host}` : `rack${model.hosts[host]!.rack}`),
      );
      const expected = countUnplacedAfterFailure(model, failedHosts);
      expect(consumerCount, `seed ${seed}`).toBe(model.assignment.filter((host) => failedHosts.includes(host)).length);
      expect(unplacedCount, `seed ${seed}`).toBeGreaterThanOrEqual(expected);
      expect(unplacedCount === 0, `seed ${seed}`).toBe(expected === 0);
      counts[expected === 0 ? 'zero' : 'positive']++;
      if (expected > 0 && unplacedCount === expected) counts.exact++;
    }
  }
  expect(Math.min(counts.zero, counts.positive)).toBeGreaterThan(50);
  expect(counts.exact / counts.positive).toBeGreaterThan(0.9);
});
