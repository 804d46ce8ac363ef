import { Command, InvalidArgumentError, Option } from 'commander';
import { addDatabaseOptions, getDatabaseOptions, hasDatabaseOption } from '../database-options.ts';
import { createIntegerParser, createPluginOption } from '../options.ts';
import { addAuthOptions } from './auth-options.ts';
import type { ServeOptions } from './options.ts';

export function createServeCommand(): Command {
  const command = new Command('serve').description('Serve the GraphQL API and the Placement REST API');
  return addAuthOptions(addDatabaseOptions(command))
    .option('--port <number>', 'port to listen on; 0 selects a free one', createIntegerParser(0, 65_535), 8778)
    .option('--host <address>', 'address to listen on', '127.0.0.1')
    .option(
      '--admin-token-file <file>',
      'where a first start puts the admin token (default: the terminal, else DATA_DIR/admin-token)',
    )
    .option('--access-rules <file>', 'YAML or JSON file that overrides who may do what')
    .option('--cors-origin <origin>', 'let web pages of this origin call the APIs; repeatable', appendOrigin)
    .addOption(createPluginOption())
    .option('--placement-path <path>', 'where the Placement REST API is served; may be /', parseBasePath, '/placement')
    .option('--randomize-candidates', 'give REST allocation candidates in a random order of hosts')
    .addOption(
      new Option('--log-level <level>', 'minimum level logged, as JSON on stderr; "debug" logs every request')
        .choices(['debug', 'info', 'warn', 'error', 'silent'])
        .default('info'),
    )
    .option('--demo', 'serve an example fleet from memory, and keep nothing')
    .action(async (options: ServeOptions) => {
      if (options.demo && hasDatabaseOption(command)) {
        throw new Error('--demo keeps nothing, so it takes neither --data-dir nor --database-url');
      }
      // Read by graphql as it loads. Otherwise each of its type checks tests for a second copy of the library.
      process.env.NODE_ENV ??= 'production';
      const { runServer } = await import('./run.ts');
      await runServer(options, options.demo ? { memory: true } : getDatabaseOptions(command));
    });
}

function appendOrigin(text: string, origins: string[] = []): string[] {
  const origin = URL.canParse(text) ? new URL(text).origin : 'null';
  if (origin !== 'null') return [...origins, origin];
  throw new InvalidArgumentError('An origin looks like https://dashboard.example.com.');
}

function parseBasePath(text: string): string {
  const path = text.replace(/\/$/, '');
  const isReserved = /^\/(graphql|healthz|readyz|metrics|console(\/.*)?)$/.test(path);
  if (/^(\/[\w.~-]+)*$/.test(path) && !isReserved) return path;
  throw new InvalidArgumentError("Give a path such as /placement that is not one of Berth's own.");
}
