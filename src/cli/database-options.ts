import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { DatabaseOptions } from '../store/database.ts';

export interface DatabaseFlags {
  readonly dataDir: string;
  readonly databaseUrl?: string | undefined;
}

/** Adds the options that select the database. */
export function addDatabaseOptions(command: Command): Command {
  return command
    .addOption(new Option('--data-dir <dir>', 'directory of the embedded database').default('berth-data'))
    .addOption(new Option('--database-url <url>', 'use this PostgreSQL database instead').env('DATABASE_URL'));
}

/** Command-line options override `DATABASE_URL`, which may be set for another program. */
export function getDatabaseOptions(command: Command): { url: string } | { dataDir: string } {
  const { dataDir, databaseUrl } = command.opts<DatabaseFlags>();
  if (!isSetOnCommandLine(command, 'dataDir')) return databaseUrl ? { url: databaseUrl } : { dataDir };
  if (isSetOnCommandLine(command, 'databaseUrl')) throw new Error('Give either --data-dir or --database-url, not both');
  return { dataDir };
}

/** Opening a mistyped data directory would create an empty database, and the command would run on that. */
export function checkDatabaseExists(database: DatabaseOptions): void {
  if (!('dataDir' in database) || existsSync(database.dataDir)) return;
  throw new Error(`There is no database in ${resolve(database.dataDir)}. Give --data-dir or --database-url.`);
}

export function hasDatabaseOption(command: Command): boolean {
  return isSetOnCommandLine(command, 'dataDir') || isSetOnCommandLine(command, 'databaseUrl');
}

function isSetOnCommandLine(command: Command, option: keyof DatabaseFlags): boolean {
  return command.getOptionValueSource(option) === 'cli';
}
