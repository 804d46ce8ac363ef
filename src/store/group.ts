import { randomUUID } from 'node:crypto';
import type { Command } from '../commands/command.ts';
import type { FleetServices } from '../commands/services.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import type { Actor } from '../domain/identity.ts';
import { getHintConsumerIds } from '../domain/scheduling-request.ts';
import { IndexTransaction } from '../fleet/transaction.ts';
import type { Session } from './database.ts';
import { MODELS } from './generated/tables.ts';
import {
  createIdempotencyRecord,
  type HashedIdempotencyKey,
  type IdempotencyRecord,
  replayResult,
} from './idempotency.ts';
import type { LoggedCommand } from './log.ts';
import { addReleasedGenerations, FLOOR_ID, type ReleasedConsumer } from './released-consumers.ts';
import { formatJsonArray, selectRecords } from './sql.ts';
import { TABLES } from './tables.ts';

export interface Submission {
  readonly command: Command<unknown>;
  readonly actor: Actor;
  /** It may hold the lock for minutes, as an import into an empty database does. */
  readonly isBulk?: boolean | undefined;
  readonly idempotencyKey?: HashedIdempotencyKey | undefined;
}

export type Outcome = ({ readonly result: unknown } | { readonly error: unknown }) & {
  /** How long the command ran. Undefined if it did not. */
  readonly runMs?: number;
};

/** The rows that a group's commands need and the index does not hold. */
export interface LoadedRows {
  readonly consumerIds: readonly string[];
  readonly consumers: readonly ConsumerRecord[];
  readonly released: readonly ReleasedConsumer[];
  readonly idempotencyRecords: readonly IdempotencyRecord[];
}

const SELECT_CONSUMERS = formatJsonArray(`${selectRecords(TABLES.consumer)} WHERE stored.id = ANY($1::text[])`);
const SELECT_RELEASED = formatJsonArray(
  `${selectRecords(MODELS.ReleasedConsumer)} WHERE stored.id = ANY(array_append($1::text[], '${FLOOR_ID}'))`,
);
// The row lock writes WAL, so a replayed result is returned only once a synchronous standby has the original commit.
const SELECT_IDEMPOTENCY_RECORDS = formatJsonArray(
  `${selectRecords(MODELS.Receipt)} WHERE id = ANY($2::text[]) FOR SHARE`,
);

export async function loadRows(session: Session, submissions: readonly Submission[]): Promise<LoadedRows> {
  const consumerIds = submissions.flatMap(({ command }) => command.consumerIds ?? []);
  const recordIds = submissions.flatMap(({ idempotencyKey }) => idempotencyKey?.id ?? []);
  const loaded = await selectRowsById(session, consumerIds, recordIds);
  if (!submissions.some(({ command }) => command.readsStoredHints)) return loaded;
  const hintedIds = new Set(loaded.consumers.flatMap(({ hints }) => getHintConsumerIds(hints)));
  const missingIds = hintedIds.difference(new Set(consumerIds));
  return missingIds.size === 0 ? loaded : selectRowsById(session, [...consumerIds, ...missingIds], recordIds);
}

async function selectRowsById(session: Session, consumerIds: string[], recordIds: string[]): Promise<LoadedRows> {
  if (consumerIds.length + recordIds.length === 0)
    return { consumerIds, consumers: [], released: [], idempotencyRecords: [] };
  const [rows] = await session.query<LoadedRows>(
    `SELECT ${SELECT_CONSUMERS} AS consumers, ${SELECT_RELEASED} AS released, ${SELECT_IDEMPOTENCY_RECORDS} AS "idempotencyRecords"`,
    [consumerIds, recordIds],
  );
  return { ...(rows as LoadedRows), consumerIds };
}

/** Runs commands in order, each on the changes of the earlier ones. It must be rolled back before any `await`. */
export class CommandGroup {
  /** The commands that changed something. */
  readonly loggedCommands: LoggedCommand[] = [];
  readonly newIdempotencyRecords: IdempotencyRecord[] = [];
  readonly #transactions: IndexTransaction[] = [];
  readonly #consumers: Map<string, ConsumerRecord>;
  readonly #loadedIds: Set<string> | undefined;
  readonly #releasedGenerations: Map<string, number>;
  readonly #idempotencyRecords: Map<string, IdempotencyRecord>;
  readonly #services: FleetServices;
  readonly #now: number;

  constructor(services: FleetServices, now: number, loaded: LoadedRows) {
    this.#services = services;
    this.#now = now;
    this.#consumers = new Map(loaded.consumers.map((consumer) => [consumer.id, consumer]));
    // With no consumer stored, as before an import, every id is known to be absent.
    this.#loadedIds = services.fleet.usage.projects.size === 0 ? undefined : new Set(loaded.consumerIds);
    this.#releasedGenerations = new Map(loaded.released.map(({ id, generation }) => [id, generation]));
    this.#idempotencyRecords = new Map(loaded.idempotencyRecords.map((record) => [record.id, record]));
  }

  /** A command that throws changes nothing. */
  tryRun(submission: Submission): Outcome {
    const start = performance.now();
    try {
      return { result: this.#run(submission), runMs: performance.now() - start };
    } catch (error) {
      return { error, runMs: performance.now() - start };
    }
  }

  rollback(): void {
    for (const transaction of this.#transactions.splice(0).reverse()) transaction.rollback();
  }

  #run({ command, actor, idempotencyKey }: Submission): unknown {
    const previousRecord = idempotencyKey && this.#idempotencyRecords.get(idempotencyKey.id);
    if (previousRecord) return replayResult(previousRecord, idempotencyKey);

    const now = this.#now;
    const transaction = new IndexTransaction(this.#services.fleet, {
      actor,
      now,
      generateId: randomUUID,
      consumers: this.#consumers,
      loadedIds: this.#loadedIds,
      releasedGenerations: this.#releasedGenerations,
      generationFloor: this.#releasedGenerations.get(FLOOR_ID),
    });
    const result = transaction.runAtomically(() => {
      const result = command.run(transaction, this.#services);
      if (idempotencyKey) this.#addIdempotencyRecord(createIdempotencyRecord(idempotencyKey, result, now));
      return result;
    });
    if (transaction.changes.length > 0) {
      this.#transactions.push(transaction);
      addReleasedGenerations(this.#releasedGenerations, transaction.changes);
      this.loggedCommands.push({ name: command.name, actor: actor.name, changes: [...transaction.changes] });
    }
    return result;
  }

  #addIdempotencyRecord(record: IdempotencyRecord): void {
    this.#idempotencyRecords.set(record.id, record);
    this.newIdempotencyRecords.push(record);
  }
}
