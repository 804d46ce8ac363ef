import {
  type Change,
  getChangeKey,
  getRecordKey,
  invertChange,
  type RecordKind,
  type Records,
} from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { type Actor, canAccessProject } from '../domain/identity.ts';
import type { Fleet, TableKind } from './fleet.ts';
import type { Host, Provider } from './provider.ts';
import { type UsageModel, UsageOverlay } from './usage-overlay.ts';

/** The inputs of a command other than the index. */
export interface TransactionContext {
  readonly actor: Actor;
  /** Milliseconds since 1970. */
  readonly now: number;
  generateId(): string;
  /** The stored consumers that the command named. Consecutive transactions share this map and update it. */
  readonly consumers: Map<string, ConsumerRecord>;
  /** The ids that were looked up to fill `consumers`. If omitted, `consumers` has every consumer that exists. */
  readonly loadedIds?: Set<string> | undefined;
  /** Of the loaded ids, the last generation of those that have been released. */
  readonly releasedGenerations?: ReadonlyMap<string, number>;
  /** At least the last generation of every released consumer that is no longer recorded by id. */
  readonly generationFloor?: number | undefined;
}

/**
 * Uncommitted changes. They are applied to the index itself, so that search sees them at no cost, and are
 * rolled back before any other code runs: a transaction must never stay open across an `await`.
 */
export class IndexTransaction {
  readonly #changes: Change[] = [];
  readonly actor: Actor;
  readonly now: number;
  readonly fleet: Fleet;
  readonly #context: TransactionContext;

  constructor(fleet: Fleet, context: TransactionContext) {
    this.fleet = fleet;
    this.#context = context;
    this.actor = context.actor;
    this.now = context.now;
  }

  get changes(): readonly Change[] {
    return this.#changes;
  }

  generateId(): string {
    return this.#context.generateId();
  }

  /** Throws if the command did not load `id`, so that such a consumer is not mistaken for a missing one. */
  getConsumer(id: string): ConsumerRecord | undefined {
    const { consumers, loadedIds } = this.#context;
    const consumer = consumers.get(id);
    if (consumer || !loadedIds || loadedIds.has(id)) return consumer;
    // No stored consumer has the id of a waiting item, nor the id of a hypothetical consumer, which contains NUL.
    if (this.fleet.getTable('queueItem').has(id) || id.includes('\0')) return undefined;
    throw new Error(`Consumer ${id} was read, but is not in the command's consumerIds`);
  }

  /** A project-scoped actor cannot see the consumers of other projects. */
  getVisibleConsumer(id: string): ConsumerRecord | undefined {
    const consumer = this.getConsumer(id);
    return consumer && canAccessProject(this.actor, consumer.projectId) ? consumer : undefined;
  }

  /** Makes a consumer that the index holds in full available, as if the command had loaded it. */
  addLoadedConsumer(consumer: ConsumerRecord): void {
    this.#context.consumers.set(consumer.id, consumer);
  }

  /** At least the last generation of an earlier consumer with this id. A new consumer continues from it. */
  getReleasedGeneration(id: string): number {
    const { releasedGenerations, generationFloor = 0 } = this.#context;
    return Math.max(releasedGenerations?.get(id) ?? 0, generationFloor);
  }

  put<K extends Exclude<RecordKind, 'stamp'>>(kind: K, record: Records[K]): void {
    this.#recordChange({
      kind,
      before: this.#getRecord(kind, getRecordKey(kind, record)) ?? null,
      after: record,
    } as Change);
  }

  /** Does nothing if there is no such record. */
  remove(kind: Exclude<RecordKind, 'stamp'>, key: string): void {
    const before = this.#getRecord(kind, key);
    if (before) this.#recordChange({ kind, before, after: null } as Change);
  }

  /** Increments a provider's generation and sets its `updatedAt`. */
  incrementGeneration({ record: { id, generation, updatedAt } }: Provider): void {
    this.#recordChange({
      kind: 'stamp',
      before: { id, generation, updatedAt },
      after: { id, generation: generation + 1, updatedAt: this.now },
    });
  }

  /** Reverts all but the first `keptCount` changes, and returns the reverted ones. */
  rollback(keptCount = 0): Change[] {
    const reverted = this.#changes.splice(keptCount);
    for (const change of reverted.toReversed()) this.#applyChange(invertChange(change));
    return reverted;
  }

  /** Keeps the changes of `work` only if it returns. */
  runAtomically<T>(work: () => T): T {
    const keptCount = this.#changes.length;
    try {
      return work();
    } catch (error) {
      this.rollback(keptCount);
      throw error;
    }
  }

  /** Keeps none of the changes of `work`. */
  runAndRollback<T>(work: () => T): T {
    const keptCount = this.#changes.length;
    try {
      return work();
    } finally {
      this.rollback(keptCount);
    }
  }

  /** Opens a usage overlay, to be declared with `using`. `model` takes effect host by host, through `applyToHost`. */
  openOverlay(model?: UsageModel): UsageOverlay {
    return new UsageOverlay(this.fleet, model);
  }

  /** Runs `work` with `model` applied to `host` and its sharing providers. */
  runWithUsageOverlay<T>(host: Host, model: UsageModel, work: () => T): T {
    using _overlay = this.openOverlay(model).applyToHost(host);
    return work();
  }

  #getRecord(kind: TableKind | 'provider' | 'consumer', key: string): Records[RecordKind] | undefined {
    if (kind === 'provider') return this.fleet.trees.get(key)?.record;
    return kind === 'consumer' ? this.getConsumer(key) : this.fleet.getTable(kind).get(key);
  }

  #recordChange(change: Change): void {
    this.#applyChange(change);
    this.#changes.push(change);
  }

  #applyChange(change: Change): void {
    this.fleet.apply(change);
    if (change.kind === 'queueItem' || change.kind === 'consumer') this.#context.loadedIds?.add(getChangeKey(change));
    if (change.kind !== 'consumer') return;
    if (change.after) this.#context.consumers.set(change.after.id, change.after);
    else this.#context.consumers.delete(getChangeKey(change));
  }
}
