import { DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import { isEqualExceptVersion, mergeContents, type ProviderContents, type ProviderRecord } from '../domain/provider.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { requireClasses, requireNames, requireProvider } from '../fleet/lookup.ts';
import type { Provider } from '../fleet/provider.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';

// The invariants of providers, shared by all commands that write one.

/** An omitted field keeps its value. */
export interface ProviderEdit extends ProviderContents {
  readonly name?: string | null | undefined;
  /** Null makes it a root. */
  readonly parentId?: string | null | undefined;
  /** Null removes the cordon. */
  readonly cordonReason?: string | null | undefined;
}

/** When an edit increments the generation. Placement's protocol defines that per route. */
export type GenerationUpdate = 'ifChanged' | 'always' | 'never';

export function requireProviderGeneration(
  fleet: Fleet,
  id: string,
  generation: number | null | undefined,
  idField = 'id',
): Provider {
  const provider = requireProvider(fleet, id, [idField]);
  const current = provider.record.generation;
  if ((generation ?? current) === current) return provider;
  throw new DomainError('GENERATION_CONFLICT', `"${provider.name}" is at generation ${current}, not ${generation}`, {
    field: ['generation'],
    reason: { is: 'providerGeneration', providerId: id },
  });
}

export function addProvider(
  transaction: IndexTransaction,
  id: string,
  name: string,
  edit: ProviderEdit,
): ProviderRecord {
  const defaults: ProviderRecord = {
    id,
    serial: transaction.fleet.trees.nextSerial,
    name,
    parentId: null,
    generation: 0,
    inventories: [],
    traits: [],
    aggregates: [],
    capabilities: [],
    cordonReason: null,
    createdAt: transaction.now,
    updatedAt: transaction.now,
  };
  return saveProvider(transaction, applyEdit(defaults, edit), undefined);
}

export function editProvider(
  transaction: IndexTransaction,
  provider: Provider,
  edit: ProviderEdit,
  generationUpdate: GenerationUpdate = 'ifChanged',
): ProviderRecord {
  const previous = provider.record;
  const record = applyEdit(previous, edit);
  if (generationUpdate !== 'always' && isEqualExceptVersion(record, previous)) return previous;
  if (generationUpdate !== 'never') record.generation++;
  record.updatedAt = transaction.now;
  return saveProvider(transaction, record, provider);
}

export function removeProvider(transaction: IndexTransaction, provider: Provider): void {
  const { id: providerId, name } = provider;
  if (provider.children.length > 0) {
    throw new DomainError('IN_USE', `"${name}" has children`, { reason: { is: 'providerHasChildren', providerId } });
  }
  if (provider.allocationCount > 0) {
    throw new DomainError('IN_USE', `"${name}" has allocations`, { reason: { is: 'providerInUse', providerId } });
  }
  transaction.remove('provider', providerId);
}

/** Checked once a command has made all its edits, so that providers can swap names. */
export function checkNameIsUnique(fleet: Fleet, name: string): void {
  if (fleet.trees.findByName(name).length <= 1) return;
  throw new DomainError('INVALID', `Another provider is named "${name}"`, {
    field: ['name'],
    reason: { is: 'duplicateName', name },
  });
}

/** An aggregate exists as soon as a record references its id. */
export function ensureAggregate(transaction: IndexTransaction, id: string): void {
  if (!transaction.fleet.getTable('aggregate').has(id))
    transaction.put('aggregate', { id, name: null, zone: null, metadata: [] });
}

function applyEdit(
  previous: ProviderRecord,
  edit: ProviderEdit,
): ProviderRecord & { generation: number; updatedAt: number } {
  const { inventories, traits, aggregates, capabilities } = mergeContents(previous, edit);
  return {
    ...previous,
    name: edit.name ?? previous.name,
    parentId: edit.parentId === undefined ? previous.parentId : edit.parentId,
    inventories,
    traits,
    aggregates,
    capabilities,
    cordonReason: edit.cordonReason === undefined ? previous.cordonReason : edit.cordonReason,
  };
}

/** Checks only the lists that differ from those of `existing`. */
function saveProvider(
  transaction: IndexTransaction,
  record: ProviderRecord,
  existing: Provider | undefined,
): ProviderRecord {
  const { fleet } = transaction;
  const previous = existing?.record;
  const changesInventories = record.inventories !== previous?.inventories;
  if (changesInventories) requireClasses(fleet, record.inventories, ['inventories']);
  if (record.traits !== previous?.traits) requireNames(fleet, 'trait', record.traits, ['traits']);
  if (existing && changesInventories) checkKeepsUsedInventories(existing, record);
  if (record.parentId !== null && record.parentId !== previous?.parentId) {
    checkParent(fleet, record.parentId, existing);
  }
  if (record.aggregates !== previous?.aggregates) for (const id of record.aggregates) ensureAggregate(transaction, id);
  transaction.put('provider', record);
  return record;
}

function checkKeepsUsedInventories(provider: Provider, { inventories }: ProviderRecord): void {
  const resourceClasses = provider.findUsedInventoriesExcept(inventories).map(({ resourceClass }) => resourceClass);
  if (resourceClasses.length === 0) return;
  throw new DomainError('IN_USE', `The inventory of ${resourceClasses.join(', ')} on "${provider.name}" is in use`, {
    field: ['inventories'],
    reason: { is: 'inventoryInUse', providerId: provider.id, resourceClasses },
  });
}

function checkParent(fleet: Fleet, providerId: string, child: Provider | undefined): void {
  const field = ['parentId'];
  const parent = fleet.trees.get(providerId);
  if (!parent) {
    const reason = { is: 'unknownParent', providerId } as const;
    throw new DomainError('NOT_FOUND', `No provider has the id ${providerId}`, { field, reason });
  }
  if (child?.contains(parent)) {
    const reason = { is: 'cycle', providerId } as const;
    throw new DomainError('INVALID', `"${child.name}" cannot go below itself: that makes a cycle`, { field, reason });
  }
  const subtreeHeight = child ? (child.getSubtree().at(-1) as Provider).depth - child.depth + 1 : 1;
  if (parent.depth + subtreeHeight > LIMITS.treeDepth) {
    throw new DomainError('INVALID', `A tree may be at most ${LIMITS.treeDepth} levels deep`, { field });
  }
}
