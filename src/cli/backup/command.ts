import { Command } from 'commander';
import { addDatabaseOptions, getDatabaseOptions } from '../database-options.ts';

export function createBackupCommand(): Command {
  return addDatabaseOptions(new Command('backup'))
    .description('Write everything in the database, as of one moment, to a file')
    .argument('<file>', 'a new file, or - for standard output')
    .addHelpText(
      'after',
      '\nServers on PostgreSQL may keep running; one on an embedded database must be stopped first.',
    )
    .action(async (file: string, _, command: Command) =>
      (await import('./run.ts')).writeBackup(getDatabaseOptions(command), file),
    );
}

export function createRestoreCommand(): Command {
  return addDatabaseOptions(new Command('restore'))
    .description('Fill an empty database, embedded or PostgreSQL, from a backup')
    .argument('<file>', 'what "berth backup" wrote, or - for standard input')
    .action(async (file: string, _, command: Command) =>
      (await import('./run.ts')).readBackup(getDatabaseOptions(command), file),
    );
}
