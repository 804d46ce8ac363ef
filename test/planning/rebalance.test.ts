import { describe, expect, it } from 'vitest';
import { setAggregate } from '../../src/commands/aggregates.ts';
import { claimAllocations } from '../../src/commands/claim.ts';
import { setPolicy } from '../../src/commands/policies.ts';
import { setServerGroup } from '../../src/commands/server-groups.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { requestInput } from '../../src/domain/request-input.ts';
import { range, sum } from '../../src/lib/numbers.ts';
import { planRebalance, type RebalanceObjective } from '../../src/planning/rebalance/rebalance.ts';
import { providerFilterInput } from '../../src/search/provider-filter.ts';
import { createCountedEffort, createRunner, getHostName, registry } from '../packing/support.ts';
import { SeededRandom } from '../search/random.ts';
import type { CommandRunner } from '../support/command-runner.ts';
import { getProviderId, parseAmounts, parseTrees } from '../support/fleet.ts';
import { createRandomModel, isValid, type Model } from './model.ts';
import { createTaskContext, executePlan, scheduleOn } from './support.ts';

const projectId = 'project';
const CONSOLIDATE = { consolidate: true } as const;
const BALANCE = { balanceClasses: ['VCPU'] };
const defragmentFor = (query: string) => ({ defragmentFor: requestInput.parse({ query }) });

function createPlan(
  runner: CommandRunner,
  objective: RebalanceObjective,
  { maxMoves = 50, filter = {}, clockReads = 300 } = {},
) {
  const context = createTaskContext(runner, createCountedEffort(clockReads));
  const plan = planRebalance(context, { objective, maxMoves, providerFilter: providerFilterInput.parse(filter) });
  return { ...plan, values: [plan.objectiveBefore, plan.objectiveAfter] };
}

/** Makes the fleet too large for the exhaustive search, with hosts that no consumer fits on. */
function addUnusableHosts(runner: CommandRunner, hostCount: number): void {
  runner.run(syncProviderTrees({ trees: parseTrees(`unusable1..${hostCount}{FPGA:1}`) }));
}

/**
 * Plans with and without the exhaustive search, which must agree, and executes the second plan.
 * `moves` has the stages as text such as "a>h2 b>h3".
 */
function runRebalance(...[runner, ...input]: Parameters<typeof createPlan>) {
  const smallFleetPlan = createPlan(runner, ...input);
  addUnusableHosts(runner, 64);
  const plan = createPlan(runner, ...input);
  expect([plan.values, plan.stages.flat().length]).toEqual([
    smallFleetPlan.values,
    smallFleetPlan.stages.flat().length,
  ]);
  executePlan(runner, plan);
  const moves = plan.stages.map((stage) =>
    stage
      .map(({ consumerId }) => `${consumerId}>${getHostName(runner, consumerId)}`)
      .sort()
      .join(' '),
  );
  return { ...plan, moves };
}

/** `placements` is text such as "h1:a=4,b=2! h2:c=8", where a number is an amount of VCPU and "!" means immovable. */
function createFleet(trees: string, placements: string, hintsById: Record<string, object> = {}): CommandRunner {
  const runner = createRunner(trees);
  runner.run(setServerGroup({ projectId, name: 'apart', policy: 'ANTI_AFFINITY' }));
  runner.run(setServerGroup({ projectId, name: 'together', policy: 'AFFINITY' }));
  for (const [host, consumers] of placements.split(' ').map((text) => text.split(':'))) {
    for (const [, id, amount, immovable] of consumers!.matchAll(/(\w+)=(\d+)(!?)/g)) {
      scheduleOn(runner, host!, id!, `resources=VCPU:${amount}`, hintsById[id!], { movable: !immovable });
    }
  }
  return runner;
}

function claimExplicitly(runner: CommandRunner, id: string, amountsByProvider: Record<string, string>): void {
  const allocations = Object.entries(amountsByProvider).map(([name, amounts]) => ({
    providerId: getProviderId(name),
    resources: parseAmounts(amounts),
  }));
  runner.run(claimAllocations({ claims: [{ consumer: { id, projectId, userId: 'user' }, allocations }] }));
}

describe('defragmentFor', () => {
  it('takes the fewest moves, and of those the smallest', () => {
    const runner = createFleet('h1..3{VCPU:8}', 'h1:a=1,b=1,c=2! h2:d=3,e=1! h3:f=2,g=2!');
    expect(runRebalance(runner, defragmentFor('resources=VCPU:6'), { maxMoves: 1 })).toMatchObject({
      values: [0, 1],
      moves: [expect.stringMatching(/^f>/)],
    });
  });

  it('moves a consumer between the devices of one host', () => {
    const runner = createRunner('h > gpu1..2{VGPU:4}');
    claimExplicitly(runner, 'a', { gpu1: 'VGPU:1' });
    claimExplicitly(runner, 'b', { gpu2: 'VGPU:2' });
    expect(runRebalance(runner, defragmentFor('resources=VGPU:4'))).toMatchObject({ values: [0, 1], moves: ['a>h'] });
  });

  it('first makes space for a consumer that fits nowhere', () => {
    const runner = createFleet('h1{VCPU:10}; h2{VCPU:8}; h3{VCPU:4}', 'h1:a=6 h2:b=2,c=2! h3:d=2!');
    expect(runRebalance(runner, defragmentFor('resources=VCPU:10'))).toMatchObject({
      values: [0, 1],
      moves: ['b>h3', 'a>h2'],
    });
  });

  it('counts only hosts that the request accepts', () => {
    const runner = createFleet('h1{VCPU:8}; h2{VCPU:8} +HW_CPU_X86_AVX', 'h1:a=1 h2:b=3');
    expect(runRebalance(runner, defragmentFor('resources=VCPU:8&required=HW_CPU_X86_AVX')).moves).toEqual(['b>h1']);
  });

  it('proposes no move for copies that a sharing provider has no capacity for, and leaves disks on their pool', () => {
    const runner = createRunner('h1..4{VCPU:8} @A; pool{DISK_GB:55} @A shares; other{DISK_GB:20} @A shares');
    for (const index of [1, 2, 3, 4])
      claimExplicitly(runner, `c${index}`, { [`h${index}`]: 'VCPU:2', pool: 'DISK_GB:1' });
    const { values, stages } = runRebalance(runner, defragmentFor('resources=VCPU:8,DISK_GB:50'));
    expect(values).toEqual([0, 1]);
    expect(stages).toMatchObject([
      [{ allocations: expect.arrayContaining([expect.objectContaining({ providerId: getProviderId('pool') })]) }],
    ]);
  });
});

describe('consolidate', () => {
  it('repacks hosts of which none can be emptied into the others', () => {
    const runner = createFleet('h1..4{VCPU:10}', 'h1:a=4,b=4 h2:c=6 h3:d=6 h4:e=5,f=5');
    expect(runRebalance(runner, CONSOLIDATE).values).toEqual([4, 3]);
    const tight = createFleet('h1..4{VCPU:20}', 'h1:a=7,b=8 h2:c=6,d=9 h3:e=5,f=10 h4:g=4,i=11');
    expect(runRebalance(tight, CONSOLIDATE).values).toEqual([4, 3]);
  });

  it('replaces two small hosts by a large idle one', () => {
    const runner = createFleet('h1..2{VCPU:4}; big{VCPU:8}', 'h1:a=4 h2:b=4');
    expect(runRebalance(runner, CONSOLIDATE)).toMatchObject({ values: [2, 1], moves: ['a>big b>big'] });
  });

  it('does not move a consumer to a sharing provider alone, which is no host that the plan covers', () => {
    const runner = createRunner('h1{DISK_GB:10} @A; h2{VCPU:8} @A; pool{DISK_GB:50} @A shares');
    claimExplicitly(runner, 'disk', { h1: 'DISK_GB:5' });
    claimExplicitly(runner, 'vm', { h2: 'VCPU:1' });
    expect(runRebalance(runner, CONSOLIDATE)).toMatchObject({ values: [2, 2], moves: [] });
  });

  it('proposes nothing if maxMoves empties no host', () => {
    const runner = createFleet('h1..2{VCPU:8}', 'h1:a=1,b=1 h2:c=1,d=1');
    expect(runRebalance(runner, CONSOLIDATE, { maxMoves: 1 })).toMatchObject({ values: [2, 2], moves: [] });
  });
});

describe('balanceClasses', () => {
  it('swaps consumers where no single move helps', () => {
    const runner = createFleet('h1..2{VCPU:20}', 'h1:a=6,b=6 h2:c=4,d=4');
    const { values, stages } = runRebalance(runner, BALANCE);
    expect([values, stages.flat().length]).toEqual([[0.6, 0.5], 2]);
  });

  it('levels two classes to within 2 points of their mean', () => {
    const random = new SeededRandom(1);
    const runner = createRunner('h0..39{VCPU:64,MEMORY_MB:64}');
    // The 4 consumers of each of 40 hosts that are exactly half full, moved onto the first 32 hosts.
    const splitHalf = () =>
      range(2)
        .map(() => random.nextInt(3, 13))
        .flatMap((amount) => [amount, 16 - amount]);
    const sizes = range(40).flatMap(() => {
      const memories = splitHalf();
      return splitHalf().map((cpus, index) => `VCPU:${cpus},MEMORY_MB:${memories[(index + 1) % 4]}`);
    });
    for (const [index, size] of sizes.entries()) claimExplicitly(runner, `c${index}`, { [`h${index % 32}`]: size });
    const plan = createPlan(runner, { balanceClasses: ['VCPU', 'MEMORY_MB'] }, { maxMoves: 1000, clockReads: 800 });
    executePlan(runner, plan);
    expect(plan.objectiveAfter).toBeLessThan(0.52);
  });

  it('proposes nothing if the highest utilisation cannot fall', () => {
    const runner = createFleet('h1..3{VCPU:10}', 'h1:a=8! h2:b=4,c=3');
    expect(runRebalance(runner, BALANCE)).toMatchObject({ values: [0.8, 0.8], moves: [] });
  });
});

describe('among equal results', () => {
  it('a consumer that needs no device avoids a host with one, although it fits there most tightly', () => {
    const runner = createFleet('h1{VCPU:16}; gpu{VCPU:4,PGPU:1}; plain{VCPU:12}', 'h1:a=4');
    expect(runRebalance(runner, defragmentFor('resources=VCPU:16')).moves).toEqual(['a>plain']);
  });

  it.each([
    ['spread', 'a>h3'],
    ['stack', 'a>h2'],
  ])('the weigher %s selects the destination, but not one that loses a copy', (name, expectedMove) => {
    const runner = createFleet('h1..4{VCPU:10}', 'h1:a=1 h2:b=7! h3:c=2!');
    runner.run(setPolicy({ name: 'policy', weighers: [{ name }] }, registry));
    expect(runRebalance(runner, defragmentFor('resources=VCPU:10'))).toMatchObject({
      values: [1, 2],
      moves: [expectedMove],
    });
  });
});

describe('a plan keeps', () => {
  const TREES = 'h1..3{VCPU:8}';
  const PLACEMENTS = 'h1:a=1 h2:b=2 h3:c=3!';

  it.each([
    ['anti-affinity', { a: { serverGroup: 'apart' }, c: { serverGroup: 'apart' } }],
    ['avoidHosts', { a: { avoidHosts: ['h3'] } }],
    ["another consumer's differentHostFrom", { c: { differentHostFrom: ['a'] } }],
  ])('%s', (_, hintsById) => {
    const runner = createFleet(TREES, PLACEMENTS, hintsById);
    expect(runRebalance(runner, CONSOLIDATE)).toMatchObject({ values: [3, 2], moves: ['a>h2'] });
  });

  it('an affinity group together', () => {
    const together = { serverGroup: 'together' };
    const runner = createFleet(TREES, 'h1:a=1,b=1 h2:c=3!', { a: together, b: together });
    expect(runRebalance(runner, CONSOLIDATE).moves).toEqual(['a>h2 b>h2']);
  });

  it('a policy whose filter depends on usage', () => {
    const runner = createFleet('h1..6{VCPU:8}', 'h1:a=1 h2:b=1 h3:c=1 h4:d=1 h5:e=1 h6:f=1');
    runner.run(setPolicy({ name: 'sparse', filters: [{ name: 'max-consumers', options: { max: 2 } }] }, registry));
    expect(runRebalance(runner, CONSOLIDATE).values).toEqual([6, 3]);
  });

  it('an explicitly claimed consumer in its zone', () => {
    const runner = createRunner('h1..2{VCPU:8} @east; h3{VCPU:8} @west');
    for (const zone of ['east', 'west']) runner.run(setAggregate({ id: getProviderId(zone), zone }));
    for (const index of [1, 2, 3]) claimExplicitly(runner, `c${index}`, { [`h${index}`]: `VCPU:${4 - index}` });
    expect(runRebalance(runner, CONSOLIDATE)).toMatchObject({ values: [3, 2], moves: ['c2>h1'] });
  });

  it('both ends of each move within providerFilter', () => {
    const filter = { ids: ['h2', 'h3'].map(getProviderId) };
    const runner = createFleet(TREES, 'h1:a=1 h2:b=5,c=2 h3:d=3,e=2');
    expect(runRebalance(runner, BALANCE, { filter })).toMatchObject({ values: [7 / 8, 7 / 8], moves: [] });
    expect(runRebalance(runner, CONSOLIDATE, { filter })).toMatchObject({ values: [2, 2], moves: [] });
  });
});

it('an expired time limit returns the best plan so far', () => {
  const placements = range(40).map((index) => `h${index}:c${index}=1`);
  const [before, after] = createPlan(createFleet('h0..39{VCPU:2}', placements.join(' ')), CONSOLIDATE, {
    clockReads: 40,
  }).values;
  expect(before).toBe(40);
  expect(after).toBeGreaterThan(20);
  expect(after).toBeLessThan(40);
});

it.each([CONSOLIDATE, BALANCE, defragmentFor('resources=VCPU:1')])(
  'an empty fleet has an empty plan (%#)',
  (objective) => {
    expect(runRebalance(createRunner('h{DISK_GB:1}'), objective)).toMatchObject({ values: [0, 0], moves: [] });
    expect(runRebalance(createRunner('h{VCPU:1}'), objective, { filter: { name: 'none' } }).moves).toEqual([]);
  },
);

describe('against brute force on random fleets', () => {
  const MAX_MOVES = 3;
  type Load = { cpus: number; memory: number; host: Model['hosts'][number] };

  function computeLoads({ hosts, consumers }: Model, assignment: number[]): Load[] {
    return hosts.map((host, index) => {
      const residents = consumers.filter((_, consumer) => assignment[consumer] === index);
      return { host, cpus: sum(residents.map(({ cpus }) => cpus)), memory: sum(residents.map(({ memory }) => memory)) };
    });
  }

  /** Every assignment that valid moves reach, at the index of the fewest moves that it needs. */
  function enumerateAssignments(model: Model): number[][][] {
    const { hosts, consumers } = model;
    const units = [
      ...Map.groupBy(range(consumers.length), (index) =>
        consumers[index]!.group === 'together' ? -1 : index,
      ).values(),
    ].filter((unit) => unit.every((index) => consumers[index]!.isMovable));
    const levels = range(MAX_MOVES + 1).map(
      (moveCount) => new Map(moveCount === 0 ? [[model.assignment.join(), model.assignment]] : []),
    );
    for (const [moveCount, level] of levels.entries()) {
      for (const assignment of level.values()) {
        for (const unit of units.filter(({ length }) => moveCount + length <= MAX_MOVES)) {
          for (const host of range(hosts.length)) {
            const next = assignment.map((current, index) => (unit.includes(index) ? host : current));
            const isKnown = levels.slice(0, moveCount + unit.length + 1).some((known) => known.has(next.join()));
            if (!isKnown && isValid(model, next)) levels[moveCount + unit.length]!.set(next.join(), next);
          }
        }
      }
    }
    return levels.map((level) => [...level.values()]);
  }

  const OBJECTIVES = [
    {
      objective: defragmentFor('resources=VCPU:6,MEMORY_MB:5'),
      sign: -1,
      measure: (loads: Load[]) =>
        sum(
          loads.map(({ host, cpus, memory }) =>
            Math.floor(Math.min((host.cpus - cpus) / 6, (host.memory - memory) / 5)),
          ),
        ),
    },
    { objective: CONSOLIDATE, sign: 1, measure: (loads: Load[]) => loads.filter(({ cpus }) => cpus > 0).length },
    {
      objective: { balanceClasses: ['VCPU', 'MEMORY_MB'] },
      sign: 1,
      measure: (loads: Load[]) =>
        Math.max(...loads.flatMap(({ host, cpus, memory }) => [cpus / host.cpus, memory / host.memory])),
    },
  ];
  const METHODS = [
    { method: 'exhaustive', clockReads: 4000, optimalShare: 1, minimalShare: 1 },
    { method: 'local', clockReads: 500, optimalShare: 0.8, minimalShare: 0.95 },
  ];

  it.each(
    OBJECTIVES.flatMap((one) => METHODS.map((method) => ({ ...one, ...method, name: Object.keys(one.objective)[0] }))),
  )(
    '$name by $method search reports its value, needs each move, and is optimal in at least $optimalShare of cases',
    ({ objective, sign, measure, method, clockReads, optimalShare, minimalShare }) => {
      const seeds = range(20);
      const counts = { improvable: 0, optimal: 0, minimal: 0 };
      for (const seed of seeds) {
        const { runner, model } = createRandomModel(seed);
        const computeCost = (assignment: number[]) => sign * measure(computeLoads(model, assignment));
        const costs = enumerateAssignments(model).map((level) => Math.min(...level.map(computeCost)));
        if (method === 'local') addUnusableHosts(runner, 10);
        const plan = createPlan(runner, objective, { maxMoves: MAX_MOVES, clockReads });
        const { values, stages } = plan;
        executePlan(runner, plan);

        const indexes = new Map(model.consumers.map(({ id }, index) => [id, index]));
        const moves = stages.flat().map(({ consumerId, allocations }) => ({
          index: indexes.get(consumerId)!,
          host: Number(runner.fleet.trees.get(allocations[0]!.providerId)!.name.slice(1)),
        }));
        const applyMoves = (some: typeof moves) =>
          some.reduce((assignment, { index, host }) => assignment.with(index, host), model.assignment);
        const cost = computeCost(applyMoves(moves));
        expect(values, `seed ${seed}`).toEqual([sign * costs[0]!, sign * cost]);
        expect(
          isValid(model, applyMoves(moves)) && moves.every(({ index }) => model.consumers[index]!.isMovable),
          `seed ${seed}`,
        ).toBe(true);
        expect(moves.length, `seed ${seed}`).toBeLessThanOrEqual(MAX_MOVES);
        for (const skipped of moves.keys()) {
          const others = moves.toSpliced(skipped, 1);
          const isExecutable = others.every((_, last) =>
            isValid(
              {
                ...model,
                consumers: model.consumers.map((one) =>
                  one.group === 'together' && last < others.length - 1 ? { ...one, group: undefined } : one,
                ),
              },
              applyMoves(others.slice(0, last + 1)),
            ),
          );
          if (isExecutable)
            expect(computeCost(applyMoves(others)), `seed ${seed}, move ${skipped}`).toBeGreaterThan(cost);
        }

        const optimum = Math.min(...costs);
        if (optimum < costs[0]!) counts.improvable++;
        if (cost === optimum) counts.optimal++;
        if (moves.length === costs.findIndex((other) => other <= cost)) counts.minimal++;
      }
      expect(counts.improvable).toBeGreaterThan(seeds.length / 4);
      expect(counts.optimal / seeds.length).toBeGreaterThanOrEqual(optimalShare);
      expect(counts.minimal / seeds.length).toBeGreaterThanOrEqual(minimalShare);
    },
  );
});
