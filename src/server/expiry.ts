import type { Logger } from 'pino';
import { grantPendingItems } from '../commands/grants.ts';
import { expireHolds } from '../commands/holds.ts';
import { SYSTEM_ACTOR } from '../domain/identity.ts';
import { LIMITS } from '../domain/limits.ts';
import { repeatUntil } from '../lib/repeat.ts';
import type { Store } from '../store/store.ts';

const PERIOD_MS = 250;

interface Services {
  readonly store: Store;
  readonly logger: Logger;
}

/**
 * Periodically removes expired holds and queue items, and grants due reservations, until the returned function is called. Every server runs this.
 * The commands check each deadline again under the write lock, so a concurrent renewal or a second server is safe.
 */
export function startExpiry(services: Services): () => Promise<void> {
  const abortController = new AbortController();
  const loop = repeatUntil(abortController.signal, PERIOD_MS, async () => {
    if (!services.store.getStatus().ready) return;
    await removeExpired(services, abortController.signal).catch((err) =>
      services.logger.warn({ err }, 'Expiry failed, and will be retried'),
    );
  });
  return () => {
    abortController.abort();
    return loop;
  };
}

async function removeExpired({ store }: Services, signal: AbortSignal): Promise<void> {
  if (store.services.queues.nextTimerAt <= store.now())
    await store.execute(grantPendingItems(), { actor: SYSTEM_ACTOR });
  while (!signal.aborted) {
    const ids = await store.reads.findExpiredConsumerIds(store.now(), LIMITS.expiriesPerCommit);
    if (ids.length > 0) await store.execute(expireHolds(ids), { actor: SYSTEM_ACTOR });
    if (ids.length < LIMITS.expiriesPerCommit) return;
  }
}
