import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { type BackupSummary, createBackup, parseBackupHeader, restoreBackup } from '../../store/backup.ts';
import { syncPath } from '../../store/data-directory.ts';
import type { Database, DatabaseOptions } from '../../store/database.ts';
import { appendCause } from '../../store/errors.ts';
import { openDatabase } from '../../store/open-database.ts';
import { checkDatabaseExists } from '../database-options.ts';

const STANDARD_STREAM = '-';

async function withDatabase<Result>(
  options: DatabaseOptions,
  work: (database: Database) => Promise<Result>,
): Promise<Result> {
  const database = await openDatabase(options);
  try {
    return await work(database);
  } catch (error) {
    throw appendCause(error);
  } finally {
    await database.close();
  }
}

function printSummary(verb: string, { rowCount, sequence }: BackupSummary): void {
  console.error(`${verb} ${rowCount} rows, as of commit ${sequence}.`);
}

/** The file gets its name only once it is complete and synced. */
async function writeFileAtomically(file: string, writeCompressed: (stream: Writable) => Promise<void>): Promise<void> {
  const partialPath = `${file}.${process.pid}.partial`;
  try {
    await writeCompressed(createWriteStream(partialPath, { mode: 0o600 }));
    syncPath(partialPath);
    await rename(partialPath, file);
    syncPath(dirname(file));
  } finally {
    await rm(partialPath, { force: true });
  }
}

export async function writeBackup(options: DatabaseOptions, file: string): Promise<void> {
  checkDatabaseExists(options);
  if (file !== STANDARD_STREAM && existsSync(file)) throw new Error(`${file} exists, and a backup replaces no file`);
  const summary = await withDatabase(options, (database) =>
    createBackup(database, (lines) => {
      const writeCompressed = (stream: Writable): Promise<void> => pipeline(lines, createGzip(), stream);
      return file === STANDARD_STREAM ? writeCompressed(process.stdout) : writeFileAtomically(file, writeCompressed);
    }),
  );
  printSummary('Backed up', summary);
}

async function* readLines(source: Readable): AsyncGenerator<string, undefined> {
  const input = createGunzip();
  source.on('error', (error) => input.destroy(error)).pipe(input);
  try {
    yield* createInterface({ input });
  } catch (error) {
    throw new Error(`The backup is damaged, or cannot be read: ${(error as Error).message}`);
  } finally {
    source.destroy();
  }
}

export async function readBackup(options: DatabaseOptions, file: string): Promise<void> {
  const lines = readLines(file === STANDARD_STREAM ? process.stdin : createReadStream(file));
  try {
    const migrationCount = parseBackupHeader((await lines.next()).value);
    printSummary('Restored', await withDatabase(options, (database) => restoreBackup(database, migrationCount, lines)));
  } finally {
    await lines.return(undefined);
  }
}
