import { CONSUMER_DEFAULTS, type ConsumerRecord } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import type { NameKind } from '../domain/names.ts';
import { type ProviderRecord, sortParentsFirst } from '../domain/provider.ts';
import { selectAnchorIds } from '../fleet/admission.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { requireProvider } from '../fleet/lookup.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Command } from './command.ts';
import { addProvider, editProvider } from './provider-edits.ts';

export interface ImportedProvider
  extends Pick<ProviderRecord, 'id' | 'name' | 'parentId' | 'generation' | 'inventories' | 'traits' | 'aggregates'> {
  /** The usage that the source reports, by class. */
  readonly usage: Readonly<Record<string, number>>;
}

export type ImportedConsumer = Pick<
  ConsumerRecord,
  'id' | 'projectId' | 'userId' | 'type' | 'generation' | 'allocations'
>;

/** The complete state of another placement service. */
export interface ImportedFleet {
  readonly names: Readonly<Record<NameKind, readonly string[]>>;
  readonly providers: readonly ImportedProvider[];
  readonly consumers: readonly ImportedConsumer[];
}

/**
 * Imports another service's state unchanged. Its consumers are already running, so they bypass admission:
 * a provider may be over capacity, and an amount may violate its current unit constraints.
 */
export function importFleet({ names, providers, consumers }: ImportedFleet): Command<null> {
  return {
    // With no providers there are no consumers, so none need be loaded.
    name: 'importFleet',
    run(transaction) {
      checkFleetIsEmpty(transaction.fleet);
      putImportedNames(transaction, names);
      const ordered = sortParentsFirst(providers);
      if (ordered.length < providers.length) throw new DomainError('INVALID', 'Some providers have no path to a root');
      for (const provider of ordered) putImportedProvider(transaction, provider);
      for (const consumer of consumers) {
        if (transaction.getConsumer(consumer.id))
          throw new DomainError('INVALID', `Two consumers have the id ${consumer.id}`);
        putImportedConsumer(transaction, consumer);
      }
      for (const provider of providers) checkUsage(transaction.fleet, provider);
      return null;
    },
  };
}

export function checkFleetIsEmpty({ trees }: Fleet): void {
  if (trees.size === 0) return;
  throw new DomainError('IN_USE', `An import needs a database with no providers, and this one has ${trees.size}`);
}

/** The source may have standard names that are newer than Berth's. */
export function putImportedNames(transaction: IndexTransaction, names: ImportedFleet['names']): void {
  for (const kind of ['resourceClass', 'trait'] as const) {
    for (const name of names[kind]) {
      if (!transaction.fleet.hasName(kind, name)) transaction.put(kind, { name, updatedAt: transaction.now });
    }
  }
}

export function putImportedProvider(transaction: IndexTransaction, provider: Omit<ImportedProvider, 'usage'>): void {
  const { id, name, generation } = provider;
  const existing = transaction.fleet.trees.get(id);
  const record = existing
    ? editProvider(transaction, existing, provider)
    : addProvider(transaction, id, name, provider);
  if (record.generation !== generation) transaction.put('provider', { ...record, generation });
}

export function putImportedConsumer(transaction: IndexTransaction, consumer: ImportedConsumer): void {
  const providers = consumer.allocations.map(({ providerId, resources }) => {
    const provider = requireProvider(transaction.fleet, providerId, []);
    const missing = resources.find(({ resourceClass }) => !provider.inventories.has(resourceClass));
    if (!missing) return provider;
    throw new DomainError(
      'INVALID',
      `Consumer ${consumer.id} holds ${missing.resourceClass}, which "${provider.name}" lacks`,
    );
  });
  transaction.put('consumer', {
    ...CONSUMER_DEFAULTS,
    createdAt: transaction.now,
    ...transaction.getConsumer(consumer.id),
    ...consumer,
    move: null,
    anchorIds: selectAnchorIds(providers),
    updatedAt: transaction.now,
  });
}

function checkUsage(fleet: Fleet, { id, name, usage }: ImportedProvider): void {
  for (const [resourceClass, { used }] of requireProvider(fleet, id, []).inventories) {
    const reported = usage[resourceClass] ?? 0;
    if (used === reported) continue;
    throw new DomainError(
      'INVALID',
      `The source says that "${name}" has ${reported} ${resourceClass} in use, but its allocations add up to ${used}`,
    );
  }
}
