import { setAggregate } from '../../src/commands/aggregates.ts';
import { endMovesByIds, startMoves } from '../../src/commands/moves.ts';
import { scheduleConsumer } from '../../src/commands/schedule.ts';
import { FleetServices } from '../../src/commands/services.ts';
import { encodeCandidate } from '../../src/domain/candidate-token.ts';
import type { MovePlan } from '../../src/planning/moves/move-plan.ts';
import { buildProviderIndex, createFleetSnapshot, restoreSnapshot } from '../../src/planning/snapshot.ts';
import type { TaskContext } from '../../src/planning/task-context.ts';
import { buildItem, createCountedEffort, registry } from '../packing/support.ts';
import type { CommandRunner } from '../support/command-runner.ts';
import { getProviderId } from '../support/fleet.ts';

/** A copy of the fleet with all its consumers, as a worker thread gets it. */
export function createTaskContext(runner: CommandRunner, effort = createCountedEffort(1e9)): TaskContext {
  const snapshot = structuredClone(
    createFleetSnapshot(runner.beginTransaction(), { pages: [], changes: runner.consumers }),
  );
  const trees = buildProviderIndex(runner.fleet.trees.providers.map(({ record }) => record));
  const { transaction, consumers } = restoreSnapshot(snapshot, trees);
  return { transaction, consumers, services: new FleetServices(transaction.fleet), effort };
}

/** Schedules a consumer on `host`, so that it has a stored request. */
export function scheduleOn(
  runner: CommandRunner,
  host: string,
  id: string,
  query: string,
  hints?: object,
  consumer?: object,
): void {
  runner.run(scheduleConsumer(buildItem(id, query, { ...hints, host }, consumer), registry));
}

/** Gives each aggregate "rack1", "rack2" and so on the metadata `rack=rack1`, `rack=rack2`. */
export function labelRacks(runner: CommandRunner, names: string[]): void {
  for (const name of names)
    runner.run(setAggregate({ id: getProviderId(name), metadata: [{ key: 'rack', value: name }] }));
}

/** Runs each stage through `startMoves` and `finishMoves`, which throw if it breaks a rule. */
export function executePlan(runner: CommandRunner, { stages }: MovePlan): void {
  for (const stage of stages) {
    runner.run(
      startMoves({
        moves: stage.map(({ consumerId, allocations }) => ({ consumerId, candidate: encodeCandidate(allocations) })),
      }),
    );
    runner.run(endMovesByIds({ consumerIds: stage.map(({ consumerId }) => consumerId) }, 'finish'));
  }
}
