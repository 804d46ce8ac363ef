import type { FleetServices } from '../commands/services.ts';
import { getChangeKey } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { getHintConsumerIds } from '../domain/scheduling-request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Session } from './database.ts';
import { UnavailableError } from './errors.ts';
import { CommandGroup, loadRows, type Submission } from './group.ts';
import type { LogEntry } from './log.ts';

/** The part of `Store` that a preview reads. */
interface PreviewSource {
  readonly fleet: Fleet;
  readonly services: FleetServices;
  now(): number;
  waitForLogHead(): Promise<Fleet>;
  onCommit(listener: (entry: LogEntry) => void): () => void;
}

/**
 * Runs a command without the lock, and rolls it back. It must see consumers exactly as the index counts them, although
 * commits continue. So the index is refreshed after the consumers are read, and its new entries are applied to them.
 */
export async function previewSubmission(
  store: PreviewSource,
  session: Session,
  submission: Submission,
): Promise<unknown> {
  const { fleet } = store;
  const latest = new Map<string, ConsumerRecord | null>();
  const stopListening = store.onCommit(({ commands }) => {
    for (const change of commands.flatMap(({ changes }) => changes)) {
      if (change.kind === 'consumer') latest.set(getChangeKey(change), change.after);
    }
  });
  try {
    const loaded = await loadRows(session, [submission]);
    await store.waitForLogHead();
    if (store.fleet !== fleet) throw new UnavailableError('The server is catching up with the database');
    const unchanged = loaded.consumers.filter(({ id }) => !latest.has(id));
    const changed = [...latest.values()].filter((consumer) => consumer !== null);
    // A consumer that changed meanwhile may have new hints. Those that they name are treated as released.
    const consumerIds = [...loaded.consumerIds, ...changed.flatMap(({ hints }) => getHintConsumerIds(hints))];

    const group = new CommandGroup(store.services, store.now(), {
      ...loaded,
      consumerIds,
      consumers: [...unchanged, ...changed],
    });
    const outcome = group.tryRun(submission);
    group.rollback();
    if ('error' in outcome) throw outcome.error;
    return outcome.result;
  } finally {
    stopListening();
  }
}
