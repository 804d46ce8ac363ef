import { Command, InvalidArgumentError, Option } from 'commander';
import { ROLES } from '../../domain/identity.ts';
import { addDatabaseOptions, checkDatabaseExists, getDatabaseOptions } from '../database-options.ts';
import type { CreateFlags } from './run.ts';

const HELP_TEXT = `
These commands access the database directly and need no token, so they restore access if the admin
token is lost. Servers on PostgreSQL may keep running; one on an embedded database must be stopped first.`;

export function createTokenCommand(): Command {
  const token = new Command('token')
    .description("Create, list and revoke Berth's own tokens")
    .addHelpText('after', HELP_TEXT);
  const addSubcommand = (name: string): Command =>
    addDatabaseOptions(token.command(name)).hook('preAction', (command) =>
      checkDatabaseExists(getDatabaseOptions(command)),
    );
  const importHandlers = (): Promise<typeof import('./run.ts')> => import('./run.ts');

  addSubcommand('create')
    .description('Create a token, and print its secret')
    .requiredOption('--name <name>', 'the history shows it as token:NAME:ID')
    .addOption(new Option('--role <role>', 'its role').choices(ROLES).makeOptionMandatory())
    .option('--project <id>', 'the only project that it may access; a member needs one')
    .option('--days <number>', 'expire after this many days', parseDays)
    .action(async (flags: CreateFlags, command: Command) =>
      (await importHandlers()).runCreateToken(getDatabaseOptions(command), flags),
    );
  addSubcommand('list')
    .description('List the tokens, without their secrets')
    .option('--json', 'print JSON')
    .action(async ({ json = false }, command: Command) =>
      (await importHandlers()).runListTokens(getDatabaseOptions(command), json),
    );
  addSubcommand('revoke')
    .description('Revoke a token on every server')
    .argument('<id>', 'its id, as "berth token list" shows it')
    .action(async (id: string, _, command: Command) =>
      (await importHandlers()).runRevokeToken(getDatabaseOptions(command), id),
    );
  return token;
}

function parseDays(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Expected a number above 0.');
}
