import { expect, it } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { claimAllocations } from '../../src/commands/claim.ts';
import { startMoves } from '../../src/commands/moves.ts';
import { setPolicy } from '../../src/commands/policies.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { range } from '../../src/lib/numbers.ts';
import { planDrain } from '../../src/planning/moves/drain.ts';
import { buildItem, createCountedEffort, createRunner, getHostName, registry } from '../packing/support.ts';
import type { CommandRunner } from '../support/command-runner.ts';
import { getProviderId, parseAmounts } from '../support/fleet.ts';
import { countMovesToDrain, createRandomModel } from './model.ts';
import { createTaskContext, executePlan, labelRacks, scheduleOn } from './support.ts';

const projectId = 'project';

/** Plans and executes a drain. Each stage is returned as text such as "a>h2 b>h3". */
function runDrain(runner: CommandRunner, names: string[], effort?: ReturnType<typeof createCountedEffort>) {
  const plan = planDrain(createTaskContext(runner, effort), { providerIds: names.map(getProviderId) });
  executePlan(runner, plan);
  const stages = plan.stages.map((moves) =>
    moves
      .map(({ consumerId }) => `${consumerId}>${getHostName(runner, consumerId)}`)
      .sort()
      .join(' '),
  );
  return { ...plan, stages };
}

/** Schedules consumers from text such as "h1:a=4,b=2 h2:c=8", where each number is an amount of VCPU. */
function populateFleet(runner: CommandRunner, notation: string, hintsById: Record<string, object> = {}): CommandRunner {
  for (const [host, consumers] of notation.split(' ').map((part) => part.split(':'))) {
    for (const [id, cpus] of consumers!.split(',').map((part) => part.split('='))) {
      scheduleOn(runner, host!, id!, `resources=VCPU:${cpus}`, hintsById[id!], { movable: !id!.startsWith('fixed') });
    }
  }
  return runner;
}

it('moves each consumer where schedule would put it, in one stage', () => {
  const runner = populateFleet(createRunner('h1..3{VCPU:8}'), 'h1:a=4,b=2 h2:c=1');
  expect(runDrain(runner, ['h1'])).toEqual({
    stages: ['a>h3 b>h2'],
    unplaced: [],
    objectiveBefore: 2,
    objectiveAfter: 0,
  });
});

it('packs consumers that the weighers would not fit', () => {
  const runner = populateFleet(
    createRunner('old{VCPU:24}; x{VCPU:10}; y{VCPU:7}; z{VCPU:7}'),
    'old:a=7,b=5,c=5,d=4,e=3',
  );
  expect(runDrain(runner, ['old'])).toMatchObject({ stages: [expect.stringContaining('b>x c>x')], unplaced: [] });
});

it('makes space with the fewest moves, in an earlier stage', () => {
  const runner = populateFleet(createRunner('h1..3{VCPU:8}'), 'h1:a=6 h2:b=1,c=1,d=2 h3:fixed=6');
  expect(runDrain(runner, ['h1']).stages).toEqual(['d>h3', 'a>h2']);
});

it('makes space through a chain of moves', () => {
  const runner = populateFleet(createRunner('h1{VCPU:8}; h2{VCPU:8}; h3{VCPU:5}; h4{VCPU:3}'), 'h1:a=8 h2:b=5 h3:c=3');
  expect(runDrain(runner, ['h1']).stages).toEqual(['c>h4', 'b>h3', 'a>h2']);
});

it('moves a consumer twice if nothing else makes space', () => {
  const runner = createRunner('h0{VCPU:8}; h1{VCPU:8}; h2{VCPU:7}; h3{VCPU:8}');
  populateFleet(runner, 'h0:a=4,b=4 h1:c=5 h2:d=4 h3:fixed=4');
  // h2 is the only final host for e, which cannot go there before d has left.
  scheduleOn(runner, 'h3', 'e', 'resources=VCPU:2', { differentHostFrom: ['d'] });
  const { stages, unplaced } = runDrain(runner, ['h0']);
  expect([unplaced, stages.join(' ').match(/e>/g)?.length]).toEqual([[], 2]);
});

it('plans direct moves even with no time, but no others', () => {
  const runner = populateFleet(createRunner('h1..3{VCPU:8}'), 'h1:a=6,b=1 h2:c=4 h3:d=4');
  expect(runDrain(runner, ['h1'], createCountedEffort(0))).toMatchObject({ stages: ['b>h2'], objectiveAfter: 1 });
});

it('names each consumer that cannot move, with the reason, and moves the rest', () => {
  const runner = populateFleet(createRunner('h1{VCPU:20}; h2{VCPU:8}'), 'h1:fixed=1,large=9,moving=1,small=2');
  runner.run(startMoves({ moves: [{ consumerId: 'moving' }] }));
  const { stages, unplaced, objectiveAfter } = runDrain(runner, ['h1']);
  expect([stages, objectiveAfter]).toEqual([['small>h2'], 3]);
  expect(Object.fromEntries(unplaced.map(({ consumerId, reason }) => [consumerId, reason]))).toEqual({
    fixed: 'It has movable: false.',
    large: expect.stringContaining('VCPU'),
    moving: expect.stringContaining('already moving'),
  });
});

it('keeps traits, zones and policies, and the zone of an explicit claim', () => {
  const runner =
    createRunner(`old{VCPU:9} @east +CUSTOM_FAST; west{VCPU:99} @west +CUSTOM_FAST; reserved{VCPU:99} @east @theirs +CUSTOM_FAST
    slow{VCPU:50} @east; fast{VCPU:9} @east +CUSTOM_FAST`);
  for (const zone of ['east', 'west']) runner.run(setAggregate({ id: getProviderId(zone), zone }));
  const filters = [{ name: 'reserved-for-projects', options: { projects: ['other'] } }];
  runner.run(setPolicy({ name: 'theirs', scope: { aggregateId: getProviderId('theirs') }, filters }, registry));
  scheduleOn(runner, 'old', 'a', 'resources=VCPU:2&required=CUSTOM_FAST', { zone: 'east' });
  const allocations = [{ providerId: getProviderId('old'), resources: parseAmounts('VCPU:2') }];
  runner.run(claimAllocations({ claims: [{ consumer: buildItem('b', '').consumer, allocations }] }));
  expect(runDrain(runner, ['old']).stages).toEqual(['a>fast b>slow']);
});

it('drains one device within its host, and keeps a full shared pool', () => {
  const runner = createRunner(
    'h1{VCPU:4} @A > gpu1{PGPU:1}, gpu2{PGPU:1}; h2{VCPU:4} @A > gpu3{PGPU:1}; pool{DISK_GB:10} @A shares',
  );
  scheduleOn(runner, 'h1', 'a', 'resources=VCPU:4,PGPU:1,DISK_GB:10');
  expect(runDrain(runner, ['gpu1']).stages).toEqual(['a>h1']);
  expect(runDrain(runner, ['h1']).stages).toEqual(['a>h2']);
});

it('moves an affinity group in one stage, after making space for it', () => {
  const runner = createRunner('h1..2{VCPU:8}; h3{VCPU:4}');
  runner.run(setServerGroup({ projectId, name: 'together', policy: 'AFFINITY' }));
  const together = { serverGroup: 'together' };
  populateFleet(runner, 'h1:a=3,b=3 h2:c=4', { a: together, b: together });
  expect(runDrain(runner, ['h1']).stages).toEqual(['c>h3', 'a>h2 b>h2']);
});

it('moves an anti-affinity peer out of the only rack that fits', () => {
  const runner = createRunner('h1{VCPU:8} @rack1; h2{VCPU:2} @rack2; h3{VCPU:8} @rack2; h4{VCPU:2} @rack3');
  labelRacks(runner, ['rack1', 'rack2', 'rack3']);
  runner.run(setServerGroup({ projectId, name: 'apart', policy: 'ANTI_AFFINITY', domain: 'rack' }));
  populateFleet(runner, 'h1:a=8 h2:b=2', { a: { serverGroup: 'apart' }, b: { serverGroup: 'apart' } });
  expect(runDrain(runner, ['h1']).stages).toEqual(['b>h4', 'a>h3']);
});

it('keeps sameHostAs and differentHostFrom, also those of the consumers that stay', () => {
  const runner = createRunner('h1{VCPU:8}; h2{VCPU:99}; h3{VCPU:5}; h4{VCPU:6}');
  populateFleet(runner, 'h1:db=4,cache=2 h2:other=1', {
    cache: { sameHostAs: ['db'] },
    other: { differentHostFrom: ['db'] },
  });
  expect(runDrain(runner, ['h1']).stages).toEqual(['db>h4', 'cache>h4']);
});

it('a stale stage is refused, and changes nothing', () => {
  const runner = populateFleet(createRunner('h1..3{VCPU:8}'), 'h1:a=4,b=4');
  const plan = planDrain(createTaskContext(runner), { providerIds: [getProviderId('h1')] });
  populateFleet(runner, 'h3:late=6');
  expect(() => executePlan(runner, plan)).toThrow(expect.objectContaining({ code: 'CAPACITY_EXCEEDED' }));
  expect([...runner.consumers.values()].map(({ move }) => move)).toEqual([null, null, null]);
});

it('finds 99% of the drains that brute force finds, with as few moves, and every plan executes', () => {
  const counts = { possible: 0, found: 0, minimal: 0, indirect: 0 };
  for (const seed of range(120)) {
    const { runner, model } = createRandomModel(seed);
    const expectedMoveCount = countMovesToDrain(model);
    // An impossible drain searches until its limit.
    const effort = createCountedEffort(expectedMoveCount === undefined ? 100 : 1e9);
    const plan = planDrain(createTaskContext(runner, effort), { providerIds: [getProviderId('h0')] });
    executePlan(runner, plan);

    const remaining = model.consumers.filter(({ id }) => getHostName(runner, id) === 'h0').map(({ id }) => id);
    expect(plan.unplaced.map(({ consumerId }) => consumerId).sort(), `seed ${seed}`).toEqual(remaining.sort());
    const movedIds = plan.stages.flat().map(({ consumerId }) => consumerId);
    expect(
      model.consumers.filter(({ id, isMovable }) => !isMovable && movedIds.includes(id)),
      `seed ${seed}`,
    ).toEqual([]);
    if (expectedMoveCount === undefined) {
      expect(remaining, `seed ${seed}`).not.toEqual([]);
      continue;
    }
    counts.possible++;
    if (expectedMoveCount > plan.objectiveBefore) counts.indirect++;
    if (remaining.length === 0) counts.found++;
    if (remaining.length === 0 && movedIds.length === expectedMoveCount) counts.minimal++;
  }
  expect(counts.indirect).toBeGreaterThan(10);
  expect(counts.found / counts.possible).toBeGreaterThanOrEqual(0.99);
  expect(counts.minimal / counts.found).toBeGreaterThanOrEqual(0.99);
});
