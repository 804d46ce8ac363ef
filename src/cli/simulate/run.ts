import { getStrategy } from '../../packing/registry.ts';
import { loadRegistry } from '../../planning/plugins.ts';
import { readFleetFile } from '../files/fleet-file.ts';
import { resolveFleet, resolveProviderSpellings } from '../files/resolve.ts';
import { printResult, printWarnings, runWithProgress } from '../terminal.ts';
import type { SimulateOptions } from './options.ts';
import { QueueReplay } from './queue-replay.ts';
import { formatResults, writePlacements } from './report.ts';
import { Simulation, type SimulationResult } from './simulation.ts';
import { groupIntoTicks, replayStrategy } from './strategy-replay.ts';
import { readTrace } from './trace.ts';

export async function runSimulation(fleetPath: string, tracePath: string, options: SimulateOptions): Promise<void> {
  const registry = await loadRegistry(options.plugin ?? []);
  const strategies = (options.strategy ?? registry.strategies.all.map(({ name }) => name)).map((name) =>
    getStrategy(registry, name),
  );
  const description = resolveProviderSpellings(resolveFleet(await readFleetFile(fleetPath, options)));
  const first = new Simulation(description, registry);
  const arrivals = await readTrace(tracePath, first.fleet, options);

  const results: SimulationResult[] = [];
  if (arrivals.some(({ queue }) => queue !== null)) {
    if (options.strategy || options.window)
      printWarnings(['--strategy and --window do not apply to a trace with queues']);
    first.applyQueuesAndQuotas(description);
    const replay = new QueueReplay(first, { path: tracePath, arrivals });
    results.push(await runWithProgress('queues', arrivals.length, async (advance) => replay.run(advance)));
  } else {
    if (options.placements !== undefined && strategies.length > 1) {
      throw new Error('For a trace without queues, --placements needs exactly one --strategy');
    }
    const ticks = groupIntoTicks(arrivals, options.window);
    for (const strategy of strategies) {
      const simulation = results.length === 0 ? first : new Simulation(description, registry);
      const runReplay = async (advance: (steps: number) => void): Promise<SimulationResult> =>
        replayStrategy(simulation, ticks, strategy, options, advance);
      results.push(await runWithProgress(strategy.name, arrivals.length, runReplay));
    }
  }
  if (options.placements !== undefined) await writePlacements(options.placements, first.starts);
  await printResult(options, results, () => [formatResults(results)]);
}
