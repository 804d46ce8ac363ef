import { setServerGroup } from '../../src/commands/server-groups.ts';
import { range, sum } from '../../src/lib/numbers.ts';
import { createRunner } from '../packing/support.ts';
import { SeededRandom } from '../search/random.ts';
import type { CommandRunner } from '../support/command-runner.ts';
import { labelRacks, scheduleOn } from './support.ts';

// Small random fleets, each as a real index and as plain data, with brute-force answers on the data.

interface ModelHost {
  cpus: number;
  memory: number;
  rack: number;
  isFast: boolean;
}

interface ModelConsumer {
  id: string;
  cpus: number;
  memory: number;
  needsFast: boolean;
  isMovable: boolean;
  group: 'apart' | 'together' | undefined;
}

export interface Model {
  hosts: ModelHost[];
  consumers: ModelConsumer[];
  /** The index of each consumer's host. */
  assignment: number[];
}

/** Checks the consumers that have a host in `assignment`, where -1 is none. */
export function isValid({ hosts, consumers }: Model, assignment: number[]): boolean {
  const getHosts = (group: string) =>
    assignment.filter((host, index) => host >= 0 && consumers[index]!.group === group);
  return (
    new Set(getHosts('apart')).size === getHosts('apart').length &&
    new Set(getHosts('together')).size <= 1 &&
    hosts.every(({ cpus, memory, isFast }, host) => {
      const residents = consumers.filter((_, index) => assignment[index] === host);
      return (
        sum(residents.map((resident) => resident.cpus)) <= cpus &&
        sum(residents.map((resident) => resident.memory)) <= memory &&
        (isFast || residents.every(({ needsFast }) => !needsFast))
      );
    })
  );
}

export function createRandomModel(seed: number): { runner: CommandRunner; model: Model } {
  const random = new SeededRandom(seed);
  const hosts = range(random.nextInt(4, 5)).map(() => ({
    cpus: random.nextInt(8, 12),
    memory: random.nextInt(8, 12),
    rack: random.nextInt(0, 2),
    isFast: random.nextBoolean(70),
  }));
  const notation = hosts.map(
    ({ cpus, memory, rack, isFast }, index) =>
      `h${index}{VCPU:${cpus},MEMORY_MB:${memory}} @rack${rack} ${isFast ? '+HW_CPU_X86_AVX' : ''}`,
  );
  const runner = createRunner(notation.join(';'));
  labelRacks(runner, ['rack0', 'rack1', 'rack2']);
  runner.run(setServerGroup({ projectId: 'project', name: 'apart', policy: 'ANTI_AFFINITY' }));
  runner.run(setServerGroup({ projectId: 'project', name: 'together', policy: 'AFFINITY' }));

  const model: Model = { hosts, consumers: [], assignment: [] };
  for (let attempt = 0; attempt < 40 && model.consumers.length < 8; attempt++) {
    const consumer: ModelConsumer = {
      id: `c${attempt}`,
      cpus: random.nextInt(2, 7),
      memory: random.nextInt(1, 6),
      needsFast: random.nextBoolean(15),
      isMovable: random.nextBoolean(92),
      group: random.nextBoolean(35) ? random.pick(['apart', 'together'] as const) : undefined,
    };
    const host = model.consumers.length < 2 ? 0 : random.nextInt(1, hosts.length - 1);
    if (!isValid({ ...model, consumers: [...model.consumers, consumer] }, [...model.assignment, host])) continue;
    model.consumers.push(consumer);
    model.assignment.push(host);
    const query = `resources=VCPU:${consumer.cpus},MEMORY_MB:${consumer.memory}${consumer.needsFast ? '&required=HW_CPU_X86_AVX' : ''}`;
    scheduleOn(
      runner,
      `h${host}`,
      consumer.id,
      query,
      { serverGroup: consumer.group },
      { movable: consumer.isMovable },
    );
  }
  return { runner, model };
}

/**
 * The fewest moves that empty host 0, or undefined if none do, by uniform-cost search over all assignments.
 * A consumer may move any number of times, and the affinity group moves as a whole.
 */
export function countMovesToDrain(model: Model): number | undefined {
  const { hosts, consumers } = model;
  const units = [
    ...Map.groupBy(range(consumers.length), (index) => (consumers[index]!.group === 'together' ? -1 : index)).values(),
  ].filter((unit) => unit.every((index) => consumers[index]!.isMovable));
  const visited = new Set<string>();
  const assignmentsByCost = [[model.assignment]];
  for (let cost = 0; cost < assignmentsByCost.length; cost++) {
    for (const assignment of assignmentsByCost[cost] ?? []) {
      if (!assignment.includes(0)) return cost;
      if (visited.has(assignment.join())) continue;
      visited.add(assignment.join());
      for (const unit of units) {
        for (let host = 1; host < hosts.length; host++) {
          const next = assignment.map((current, index) => (unit.includes(index) ? host : current));
          if (visited.has(next.join()) || !isValid(model, next)) continue;
          assignmentsByCost[cost + unit.length] ??= [];
          assignmentsByCost[cost + unit.length]!.push(next);
        }
      }
    }
  }
  return undefined;
}

/** The fewest consumers of `failedHosts` that stay unplaced, over all placements of them on the other hosts. */
export function countUnplacedAfterFailure(model: Model, failedHosts: number[]): number {
  const otherHosts = range(model.hosts.length).filter((host) => !failedHosts.includes(host));
  const searchAssignments = (assignment: number[], [index, ...pending]: number[]): number => {
    if (index === undefined) return 0;
    const options = otherHosts.map((host) => assignment.with(index, host)).filter((next) => isValid(model, next));
    return Math.min(
      1 + searchAssignments(assignment, pending),
      ...options.map((next) => searchAssignments(next, pending)),
    );
  };
  const assignment = model.assignment.map((host) => (failedHosts.includes(host) ? -1 : host));
  return searchAssignments(
    assignment,
    range(assignment.length).filter((index) => assignment[index] === -1),
  );
}
