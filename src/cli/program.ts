import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { createBackupCommand, createRestoreCommand } from './backup/command.ts';
import { addFleetCommands } from './client/commands.ts';
import { addCompletionCommands } from './completion.ts';
import { createConvertCommand } from './convert/command.ts';
import { escapeUnprintable } from './escape.ts';
import { getExitCode } from './exit.ts';
import { createDiffCommand, createImportCommand } from './import/command.ts';
import { addMoveCommands } from './moves/commands.ts';
import { addOperationCommands } from './operations/commands.ts';
import { createServeCommand } from './serve/command.ts';
import { createSimulateCommand } from './simulate/command.ts';
import { createTokenCommand } from './token/command.ts';

/** Each command imports its implementation only when it runs, so that the others and --help start quickly. */
function createProgram(): Command {
  const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  const program = new Command('berth').description(description).version(version);
  program.addCommand(createServeCommand());
  addFleetCommands(program);
  addOperationCommands(program);
  addMoveCommands(program);
  program
    .addCommand(createConvertCommand())
    .addCommand(createTokenCommand())
    .addCommand(createBackupCommand())
    .addCommand(createRestoreCommand())
    .addCommand(createImportCommand())
    .addCommand(createDiffCommand())
    .addCommand(createSimulateCommand());
  addCompletionCommands(program);
  return program;
}

/** Runs the command that `args` names, and sets `process.exitCode`. */
export async function runProgram(args: readonly string[]): Promise<void> {
  try {
    await createProgram().parseAsync(args, { from: 'user' });
  } catch (error) {
    process.stderr.write(`berth: ${escapeUnprintable(error instanceof Error ? error.message : String(error))}\n`);
    process.exitCode = getExitCode(error);
  }
}
