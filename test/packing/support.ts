import type { Command } from '../../src/commands/command.ts';
import { parseBatch, type ScheduledBatch, scheduleBatch } from '../../src/commands/schedule-batch.ts';
import { FleetServices } from '../../src/commands/services.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { runToCompletion } from '../../src/lib/time-slicer.ts';
import { createEffort } from '../../src/packing/effort.ts';
import { createProposal } from '../../src/packing/proposal.ts';
import { createRegistry } from '../../src/packing/registry.ts';
import { selectStrategy } from '../../src/packing/strategy-selection.ts';
import { Trial } from '../../src/packing/trial.ts';
import { buildProviderIndex, createBatchSnapshot, restoreSnapshot } from '../../src/planning/snapshot.ts';
import { CommandRunner } from '../support/command-runner.ts';
import { parseTrees } from '../support/fleet.ts';

export const registry = createRegistry();
export const STRATEGIES = registry.strategies.all.map(({ name }) => name);

/** An effort whose clock advances by one on each read, so that a search does the same work on any machine. */
export function createCountedEffort(readCount: number, seed = 0) {
  let remaining = readCount;
  return createEffort(seed, () => remaining--);
}

/** A BatchItemInput, with its request as a query string. */
export function buildItem(id: string, query: string, hints?: object, consumer?: object) {
  return { consumer: { id, projectId: 'project', userId: 'user', ...consumer }, request: { query }, hints };
}

/** An item for each amount of VCPU, with the ids c0, c1 and so on. */
export function createItemsOfSizes(amounts: number[], hints?: object) {
  return amounts.map((amount, index) => buildItem(`c${index}`, `resources=VCPU:${amount}`, hints));
}

export function createRunner(notation: string): CommandRunner {
  const runner = new CommandRunner();
  runner.run(syncProviderTrees({ trees: parseTrees(notation) }));
  return runner;
}

/** Plans on a copy of the fleet, as a worker thread does, and returns the command that claims the plan. */
export function planBatch(
  runner: CommandRunner,
  input: any,
  effort = createCountedEffort(500),
): Command<ScheduledBatch> {
  const { fleet } = runner;
  const batch = runToCompletion(parseBatch(input));
  const strategy = selectStrategy(runner.services.scheduler, batch.items, batch.strategy);
  const records = fleet.trees.providers.map(({ record }) => record);
  const { transaction: copy } = restoreSnapshot(
    structuredClone(createBatchSnapshot(runner.beginTransaction(), batch.items)),
    buildProviderIndex(records),
  );
  const trial = new Trial(copy, batch.items, new FleetServices(copy.fleet).scheduler, { weigher: strategy.weigher });
  const proposal = createProposal(strategy, trial, effort);
  return scheduleBatch(batch, strategy, { proposal, fleet, feedPosition: fleet.configurationChanges.position });
}

export function getHostName(runner: CommandRunner, consumerId: string): string | undefined {
  return runner.fleet.getHosts(runner.consumers.get(consumerId)?.anchorIds ?? [])[0]?.root.name;
}
