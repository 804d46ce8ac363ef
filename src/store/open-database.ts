import type { Database, DatabaseOptions } from './database.ts';

/** Imports only the driver that `options` need, which shortens start-up. */
export async function openDatabase(options: DatabaseOptions): Promise<Database> {
  if ('url' in options) return (await import('./postgres.ts')).PostgresDatabase.open(options.url);
  return (await import('./embedded-thread.ts')).ThreadedDatabase.open(options);
}
