import { Command } from 'commander';
import { addFileOptions } from '../files/options.ts';
import { createIntegerParser, createPluginOption } from '../options.ts';
import type { SimulateOptions } from './options.ts';

const parseCount = createIntegerParser(0, 999_999_999);

export function createSimulateCommand(): Command {
  const command = new Command('simulate')
    .description('Replay a trace of arrivals and lifetimes on a fleet, in memory, through queues or with each strategy')
    .argument('<fleet>', 'fleet file, as for "berth apply"')
    .argument(
      '<trace>',
      'CSV with a row for each request: arrival_s, lifetime_s, and a column for each resource class. Or a Standard Workload Format log',
    )
    .option('--strategy <names>', 'strategies to compare, comma-separated; repeatable (default: all)', appendNames)
    .addOption(createPluginOption())
    .option('--window <seconds>', 'plan the arrivals of each window as one batch, whatever their "batch"', parseCount)
    .option('--time-limit-ms <number>', 'how long a strategy may search for each batch', parseCount, 10)
    .option('--seed <number>', "seed of the strategies' random choices", parseCount, 0)
    .option('--placements <file>', 'write a CSV with the columns request (its row, from 1), start_s and host')
    .option('--json', 'print the results as JSON');
  return addFileOptions(command).action(async (fleet: string, trace: string, options: SimulateOptions) =>
    (await import('./run.ts')).runSimulation(fleet, trace, options),
  );
}

function appendNames(text: string, names: string[] = []): string[] {
  return [...names, ...text.split(',').map((name) => name.trim())];
}
