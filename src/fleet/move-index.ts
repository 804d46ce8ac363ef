import type { ConsumerRecord } from '../domain/consumer.ts';
import { MultiMap } from '../lib/maps.ts';
import { ConsumerGroups } from './preemptible-index.ts';

/** The moves in progress, and Nova's migrations. The database indexes a consumer only by its source providers. */
export class MoveIndex {
  readonly #idsByDestination = new MultiMap<string, string>();
  readonly #migrationsByInstance = new ConsumerGroups();

  /** The consumers whose destination includes one of `providerIds`. */
  getIncomingIds(providerIds: readonly string[]): string[] {
    return [...new Set(providerIds.flatMap((id) => [...this.#idsByDestination.get(id)]))];
  }

  /** The migration consumer that holds the source allocations of an instance. */
  findMigration(instanceId: string): ConsumerRecord | undefined {
    return this.#migrationsByInstance.get(instanceId).values().next().value;
  }

  /** `sign` is -1 to remove the consumer. */
  addConsumer(consumer: ConsumerRecord, sign: number): void {
    const { id, move, migratingInstanceId } = consumer;
    for (const { providerId } of move?.allocations ?? []) {
      if (sign > 0) this.#idsByDestination.add(providerId, id);
      else this.#idsByDestination.delete(providerId, id);
    }
    if (migratingInstanceId) this.#migrationsByInstance.add(migratingInstanceId, consumer, sign);
  }
}
