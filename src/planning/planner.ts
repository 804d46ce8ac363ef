import type { Command, Query } from '../commands/command.ts';
import {
  type Batch,
  createBatchCommand,
  InlineLimitError,
  type PlannedBatch,
  type ScheduledBatch,
  scheduleBatch,
} from '../commands/schedule-batch.ts';
import type { FleetServices } from '../commands/services.ts';
import { type Change, getChangeKey } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import type { Actor } from '../domain/identity.ts';
import { LIMITS } from '../domain/limits.ts';
import type { ProviderRecord } from '../domain/provider.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { sum } from '../lib/numbers.ts';
import { createStrategyError } from '../packing/proposal.ts';
import { BUILT_IN_STRATEGIES } from '../packing/registry.ts';
import { IN_ORDER_STRATEGIES } from '../packing/strategies/in-order.ts';
import type { Strategy } from '../packing/strategy.ts';
import { selectStrategy } from '../packing/strategy-selection.ts';
import { type Chunks, encodeChunks } from './chunks.ts';
import { createBatchSnapshot, createFleetSnapshot, type FleetSnapshot } from './snapshot.ts';
import type { TaskInput, TaskName, TaskResult, WorkerRequest } from './tasks.ts';
import { type Requester, WorkerError, WorkerLimitError, WorkerPool } from './worker-pool.ts';

/** Within these bounds, an in-order strategy finishes sooner than the fleet could be copied. */
const INLINE_LIMITS = { items: 200, itemsTimesProviders: 100_000, groupsPerRequest: 4 };

/** What the planner needs of the store. */
interface PlannerStore {
  readonly services: FleetServices;
  waitForLogHead(): Promise<Fleet>;
  preview<Result>(query: Query<Result>, actor: Actor): Promise<Result>;
  readConsumerPages(): Promise<string[]>;
  onCommit(
    listener: (entry: { readonly commands: readonly { readonly changes: readonly Change[] }[] }) => void,
  ): () => void;
}

export interface PlannerClient extends Requester {
  readonly store: PlannerStore;
}

/** The provider records of one index at one position of its `configurationChanges`. */
interface ProviderCopy {
  readonly fleet: Fleet;
  readonly feedPosition: number;
  readonly version: number;
  readonly chunks: Promise<Chunks<ProviderRecord>>;
}

/** Runs long searches on worker threads, each on a copy of the fleet, so that they block neither writes nor reads. */
export class Planner {
  readonly #pool: WorkerPool;
  #providerCopy: ProviderCopy | undefined;

  /** Each thread loads the plugin files `plugins`. */
  constructor(plugins: readonly string[]) {
    this.#pool = new WorkerPool(plugins);
  }

  /** Plans `batch` under the write lock if that is quick, or else on a worker thread, and claims it through `execute`. */
  async scheduleBatch(
    client: PlannerClient,
    batch: Batch,
    execute: (command: Command<ScheduledBatch>) => Promise<ScheduledBatch>,
  ): Promise<ScheduledBatch> {
    const fleet = await client.store.waitForLogHead();
    const strategy = selectStrategy(client.store.services.scheduler, batch.items, batch.strategy);
    try {
      if (canRunInline(batch, strategy, fleet)) return await execute(scheduleBatch(batch, strategy));
    } catch (error) {
      if (!(error instanceof InlineLimitError)) throw error;
    }
    return execute(scheduleBatch(batch, strategy, await this.#planBatch(client, batch, strategy)));
  }

  /** Runs a task on a copy of the fleet that has every consumer. `timeLimitMs` counts from this call. */
  async runTask<Name extends Exclude<TaskName, 'planBatch'>>(
    client: PlannerClient,
    name: Name,
    input: TaskInput<Name>,
    timeLimitMs: number,
  ): Promise<TaskResult<Name>> {
    const startedAt = Date.now();
    const createRequest = async (): Promise<WorkerRequest<Name>> => {
      const { snapshot, source } = await this.#copyFleet(client);
      return {
        name,
        input,
        snapshot,
        providers: await source.chunks,
        providersVersion: source.version,
        timeLimitMs,
        startedAt,
        seed: 0,
      };
    };
    return this.#pool.run(client, LIMITS.optimizeMs, createRequest).catch((error: unknown) => {
      throw error instanceof WorkerLimitError
        ? new DomainError('LIMIT_EXCEEDED', `Planning failed: ${error.message}`)
        : error;
    });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #planBatch(client: PlannerClient, batch: Batch, strategy: Strategy): Promise<PlannedBatch> {
    const { store, actor } = client;
    const { items, seed, timeLimitMs } = batch;
    const isBuiltIn = BUILT_IN_STRATEGIES.includes(strategy);
    const graceMs = isBuiltIn ? LIMITS.optimizeMs : LIMITS.pluginGraceMs + items.length;
    let source!: ProviderCopy;
    const command = createBatchCommand(batch, (transaction) => {
      source = this.#copyProviders(transaction.fleet);
      return createBatchSnapshot(transaction, items);
    });
    const createRequest = async (): Promise<WorkerRequest<'planBatch'>> => {
      const input = { strategy: strategy.name, requests: await encodeChunks(items, actor.projectScope) };
      const snapshot = await store.preview(command, actor);
      const providersVersion = isBuiltIn ? source.version : null;
      return {
        name: 'planBatch',
        input,
        snapshot,
        providers: await source.chunks,
        providersVersion,
        timeLimitMs,
        startedAt: null,
        seed,
      };
    };
    const proposal = await this.#pool.run(client, graceMs, createRequest).catch((error: unknown) => {
      throw error instanceof WorkerError ? createStrategyError(strategy.name, error.message) : error;
    });
    return { proposal, fleet: source.fleet, feedPosition: source.feedPosition };
  }

  /** Commits continue while the consumers are read. Their changes are collected, up to the moment of the snapshot. */
  async #copyFleet({ store, actor }: PlannerClient): Promise<{ snapshot: FleetSnapshot; source: ProviderCopy }> {
    const fleet = await store.waitForLogHead();
    const changes = new Map<string, ConsumerRecord | null>();
    const stopListening = store.onCommit(({ commands }) => {
      for (const change of commands.flatMap((command) => command.changes)) {
        if (change.kind === 'consumer') changes.set(getChangeKey(change), change.after);
      }
    });
    try {
      const pages = await store.readConsumerPages();
      const run = (transaction: IndexTransaction): { snapshot: FleetSnapshot; source: ProviderCopy } => {
        stopListening();
        if (transaction.fleet !== fleet)
          throw new DomainError('GENERATION_CONFLICT', 'The index was reloaded during planning. Try again.');
        return { snapshot: createFleetSnapshot(transaction, { pages, changes }), source: this.#copyProviders(fleet) };
      };
      return await store.preview({ run }, actor);
    } finally {
      stopListening();
    }
  }

  /** Captures the records now. They are immutable, so they can be serialized later. */
  #copyProviders(fleet: Fleet): ProviderCopy {
    const { position: feedPosition } = fleet.configurationChanges;
    if (this.#providerCopy?.fleet !== fleet || this.#providerCopy.feedPosition !== feedPosition) {
      const chunks = encodeChunks(fleet.trees.providers.map(({ record }) => record));
      this.#providerCopy = { fleet, feedPosition, version: (this.#providerCopy?.version ?? 0) + 1, chunks };
    }
    return this.#providerCopy;
  }
}

function canRunInline({ items }: Batch, strategy: Strategy, fleet: Fleet): boolean {
  return (
    IN_ORDER_STRATEGIES.includes(strategy) &&
    items.length <= INLINE_LIMITS.items &&
    items.length * fleet.trees.size <= INLINE_LIMITS.itemsTimesProviders &&
    items.every(({ request }) => sum(request.groups.map((group) => group.count)) <= INLINE_LIMITS.groupsPerRequest)
  );
}
