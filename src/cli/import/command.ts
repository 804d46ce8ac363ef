import { Command, Option } from 'commander';
import { Client } from '../client/client.ts';
import { DEFAULT_TIMEOUT_SECONDS, DEFAULT_URL } from '../client/client-command.ts';
import { addDatabaseOptions, getDatabaseOptions, hasDatabaseOption } from '../database-options.ts';
import { createIntegerParser, parseHttpUrl } from '../options.ts';
import type { DiffOptions, ImportOptions, SourceOptions } from './options.ts';

function createPlacementCommand(description: string): Command {
  return new Command('placement')
    .description(description)
    .argument('<url>', "Placement's endpoint, such as https://cloud.example.com/placement", parseEndpoint)
    .addOption(new Option('--token <token>', "an admin's Keystone token").env('OS_TOKEN').default('admin'))
    .addOption(new Option('--cacert <file>', "PEM bundle that verifies Placement's certificate").env('OS_CACERT'))
    .option('--concurrency <number>', 'concurrent requests to Placement', createIntegerParser(1, 999), 8)
    .addOption(new Option('--berth-url <address>', 'the running Berth server').env('BERTH_URL').default(DEFAULT_URL))
    .addOption(new Option('--berth-token <token>', "an admin's token for that server").env('BERTH_TOKEN'))
    .option('--json', 'print JSON, for programs');
}

function createBerthClient({ berthUrl, berthToken }: SourceOptions): Client {
  return new Client({ url: berthUrl, token: berthToken, timeout: DEFAULT_TIMEOUT_SECONDS });
}

export function createImportCommand(): Command {
  const placement = createPlacementCommand(
    'Copy OpenStack Placement into an empty database, or with --update a running server',
  )
    .option('--update', 'make a running server match Placement, which may stay live')
    .option('--overwrite', 'with --update, also discard allocations that were written to Berth directly');
  addDatabaseOptions(placement).action(async (url: string, options: ImportOptions) => {
    if (!options.update) {
      if (placement.getOptionValueSource('berthUrl') === 'cli' || options.overwrite) {
        throw new Error('--berth-url and --overwrite need --update');
      }
      return (await import('./run.ts')).importPlacement({ ...options, url }, getDatabaseOptions(placement));
    }
    if (hasDatabaseOption(placement)) {
      throw new Error('--update writes to the running server at --berth-url, so it takes no database option');
    }
    await (await import('../shadow/update.ts')).updateFromPlacement(createBerthClient(options), { ...options, url });
  });
  return new Command('import').description('Copy the data of another service').addCommand(placement);
}

export function createDiffCommand(): Command {
  const placement = createPlacementCommand('Compare a running server with OpenStack Placement, and change neither')
    .option('--access-log <file>', "also replay the candidate queries in this log of Placement's on both")
    .option('--placement-path <path>', 'where Berth serves the REST API', '/placement')
    .addHelpText('after', '\nIt exits with 2 if there is a difference that docs/openstack.md does not list.')
    .action(async (url: string, options: DiffOptions) => {
      const { diffPlacement } = await import('../shadow/diff.ts');
      process.exitCode = await diffPlacement(createBerthClient(options), { ...options, url });
    });
  return new Command('diff').description('Compare Berth with another service').addCommand(placement);
}

function parseEndpoint(text: string): string {
  return parseHttpUrl(text).replace(/\/+$/, '');
}
