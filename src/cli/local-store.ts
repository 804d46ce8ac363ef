import { pino } from 'pino';
import type { DatabaseOptions } from '../store/database.ts';
import { Store } from '../store/store.ts';

/** Opens `database` in this process, without a server, for the duration of `work`. */
export async function runWithStore(database: DatabaseOptions, work: (store: Store) => Promise<void>): Promise<void> {
  const store = await Store.open({ database, logger: pino({ level: 'warn' }, process.stderr) });
  await work(store).finally(() => store.close());
}
