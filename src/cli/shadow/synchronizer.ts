import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import type { ImportedConsumer } from '../../commands/import-fleet.ts';
import { SHARING_TRAIT } from '../../domain/names.ts';
import { splitIntoChunks } from '../chunks.ts';
import type { Client } from '../client/client.ts';
import type { PlacementClient } from '../import/placement-client.ts';
import { type ListedProvider, type Outline, type ProviderState, readConsumer } from '../import/placement-reads.ts';
import { runWithProgress } from '../terminal.ts';
import { type BerthState, type LiveProvider, readLiveProviders, sortByTree } from './state.ts';

/** Providers, or consumers, in one step. An interruption loses at most the reads of one step. */
const STEP_SIZE = 500;

/**
 * Copies the differences between Placement and Berth. It reads every provider, because a release increments no
 * generation, and an edit in Berth makes generations incomparable. It reads only the consumers that differ.
 */
export class Synchronizer {
  readonly counts = { providers: 0, consumers: 0, deletedProviders: 0, deletedConsumers: 0 };
  readonly #client: Client;
  readonly #placement: PlacementClient;
  /** Updated with each write. */
  readonly #state: BerthState;
  readonly #concurrency: number;
  /** As of the start. */
  readonly #consumerIdsByProvider = new Map<string, string[]>();
  /** Consumers that were read, but have an allocation on an inventory that Berth does not have yet. */
  readonly #deferredConsumers = new Map<string, ImportedConsumer>();

  constructor(client: Client, placement: PlacementClient, state: BerthState, concurrency: number) {
    this.#client = client;
    this.#placement = placement;
    this.#state = state;
    this.#concurrency = concurrency;
    for (const { id, allocations } of state.consumers.values()) {
      for (const { providerId } of allocations) this.#consumerIdsByProvider.getOrInsert(providerId, []).push(id);
    }
  }

  /** Returns false if something that Placement created after `outline` could not be copied. */
  async synchronize(outline: Outline): Promise<boolean> {
    const listed = sortByTree(outline.providers.values());
    await this.#writeNames(outline.names);
    await this.#writeStructure(listed, outline);
    const sharingProviders: LiveProvider[] = [];
    await runWithProgress('Updating providers', listed.length, async (advance) => {
      for (const chunk of splitIntoChunks(listed, STEP_SIZE)) {
        const providers = await this.#writeProviders(
          await readLiveProviders(this.#placement, chunk, this.#concurrency),
        );
        // A sharing provider's consumers are also on hosts of later steps, so it is compared last.
        const { shared = [], own = [] } = Object.groupBy(providers, ({ provider }) =>
          provider.traits.includes(SHARING_TRAIT) ? 'shared' : 'own',
        );
        sharingProviders.push(...shared);
        await this.#copyConsumers(own);
        advance(chunk.length);
      }
    });
    await this.#copyConsumers(sharingProviders);
    return this.#deferredConsumers.size === 0;
  }

  async #writeNames({ resourceClass, trait }: Outline['names']): Promise<void> {
    const resourceClasses = [...new Set(resourceClass).difference(this.#state.names.resourceClass)];
    const traits = [...new Set(trait).difference(this.#state.names.trait)];
    if (resourceClasses.length + traits.length > 0) await this.#sendChanges({ resourceClasses, traits });
  }

  /** Deletes, renames and reparents in one transaction, because a provider may take the name of another. */
  async #writeStructure(listed: readonly ListedProvider[], outline: Outline): Promise<void> {
    const { providers } = this.#state;
    const deletedProviderIds = [...providers.keys()].filter((id) => !outline.providers.has(id)).reverse();
    const editedIds = new Set<string | null>();
    // Children come first, so that a new parent is included with its reparented child.
    const edited = listed.toReversed().filter(({ id, name, parentId }) => {
      const existing = providers.get(id);
      const isEdited = existing ? existing.name !== name || existing.parentId !== parentId : editedIds.has(id);
      if (isEdited) editedIds.add(parentId);
      return isEdited;
    });
    if (edited.length + deletedProviderIds.length === 0) return;
    const records = edited
      .reverse()
      .map((entry) => ({ inventories: [], traits: [], aggregates: [], ...providers.get(entry.id), ...entry }));
    await this.#deleteConsumers(deletedProviderIds.flatMap((id) => this.#consumerIdsByProvider.get(id) ?? []));
    await this.#sendChanges({ providers: records, deletedProviderIds });
    for (const id of deletedProviderIds) providers.delete(id);
    for (const record of records) providers.set(record.id, record);
    this.counts.providers += records.length;
    this.counts.deletedProviders += deletedProviderIds.length;
  }

  /** Returns the providers that Berth has afterwards. */
  async #writeProviders(read: readonly LiveProvider[]): Promise<LiveProvider[]> {
    const { providers, consumers } = this.#state;
    const changed: ProviderState[] = [];
    const written = read.filter(({ provider }) => {
      if (provider.parentId !== null && !providers.has(provider.parentId)) return false;
      if (!isDeepStrictEqual(provider, providers.get(provider.id))) changed.push(provider);
      providers.set(provider.id, provider);
      return true;
    });
    if (changed.length === 0) return written;
    // After a reshape, a consumer's allocation is on a removed inventory. `#copyConsumers` restores the consumer.
    const isOnRemovedInventory = (id: string): boolean => {
      const consumer = consumers.get(id);
      return !!consumer && !this.#hasInventories(consumer);
    };
    await this.#deleteConsumers(
      changed.flatMap(({ id }) => this.#consumerIdsByProvider.get(id) ?? []).filter(isOnRemovedInventory),
    );
    // Placement may have created a name since it listed them.
    const resourceClasses = [
      ...new Set(changed.flatMap(({ inventories }) => inventories.map(({ resourceClass }) => resourceClass))),
    ];
    const traits = [...new Set(changed.flatMap((provider) => provider.traits))];
    await this.#sendChanges({ resourceClasses, traits, providers: changed });
    this.counts.providers += changed.length;
    return written;
  }

  async #copyConsumers(providers: readonly LiveProvider[]): Promise<void> {
    const staleIds = new Set(providers.flatMap((provider) => this.#findStaleConsumerIds(provider)));
    for (const ids of splitIntoChunks([...staleIds], STEP_SIZE)) {
      const consumers = await pMap(ids, (id) => readConsumer(this.#placement, id), { concurrency: this.#concurrency });
      const releasedIds = ids.filter((_, index) => !consumers[index]);
      for (const id of releasedIds) this.#deferredConsumers.delete(id);
      await this.#deleteConsumers(releasedIds);
      await this.#writeConsumers(consumers.filter((consumer) => !!consumer));
    }
    await this.#writeConsumers([...this.#deferredConsumers.values()]);
  }

  #findStaleConsumerIds({ provider, allocations }: LiveProvider): string[] {
    const { consumers } = this.#state;
    const findResources = (id: string): unknown =>
      consumers.get(id)?.allocations.find(({ providerId }) => providerId === provider.id)?.resources;
    const liveIds = new Set(allocations.map(({ consumerId }) => consumerId));
    const changed = allocations.filter(
      ({ consumerId: id, consumerGeneration, resources }) =>
        consumers.get(id)?.generation !== consumerGeneration || !isDeepStrictEqual(findResources(id), resources),
    );
    return [
      ...changed.map(({ consumerId }) => consumerId),
      ...(this.#consumerIdsByProvider.get(provider.id) ?? []).filter((id) => !liveIds.has(id)),
    ];
  }

  async #writeConsumers(consumers: readonly ImportedConsumer[]): Promise<void> {
    const writable = consumers.filter((consumer) => {
      this.#deferredConsumers.delete(consumer.id);
      if (this.#hasInventories(consumer)) return !isDeepStrictEqual(consumer, this.#state.consumers.get(consumer.id));
      this.#deferredConsumers.set(consumer.id, consumer);
      return false;
    });
    for (const chunk of splitIntoChunks(writable, STEP_SIZE)) {
      await this.#sendChanges({ consumers: chunk });
      for (const consumer of chunk) this.#state.consumers.set(consumer.id, consumer);
      this.counts.consumers += chunk.length;
    }
  }

  async #deleteConsumers(ids: readonly string[]): Promise<void> {
    const existingIds = [...new Set(ids)].filter((id) => this.#state.consumers.has(id));
    for (const deletedConsumerIds of splitIntoChunks(existingIds, STEP_SIZE)) {
      await this.#sendChanges({ deletedConsumerIds });
      for (const id of deletedConsumerIds) this.#state.consumers.delete(id);
      this.counts.deletedConsumers += deletedConsumerIds.length;
    }
  }

  #hasInventories({ allocations }: ImportedConsumer): boolean {
    return allocations.every(({ providerId, resources }) => {
      const classes = this.#state.providers.get(providerId)?.inventories.map(({ resourceClass }) => resourceClass);
      return resources.every(({ resourceClass }) => classes?.includes(resourceClass));
    });
  }

  #sendChanges(input: object): Promise<void> {
    return this.#client.mutate('importChanges', input);
  }
}
