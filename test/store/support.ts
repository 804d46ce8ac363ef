import { pino } from 'pino';
import { expect, onTestFinished, vi } from 'vitest';
import { claimAllocations } from '../../src/commands/claim.ts';
import type { Command } from '../../src/commands/command.ts';
import { createProvider } from '../../src/commands/providers.ts';
import type { RecordKind, Records } from '../../src/domain/change.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import type { Fleet, TableKind } from '../../src/fleet/fleet.ts';
import type { Database } from '../../src/store/database.ts';
import { loadFleet } from '../../src/store/load.ts';
import { openDatabase } from '../../src/store/open-database.ts';
import { Store, type StoreOptions } from '../../src/store/store.ts';
import { TABLES } from '../../src/store/tables.ts';
import { createTestDatabase, createTestDataDirectory } from '../support/database.ts';

export const actor = { name: 'tester', projectScope: null };
export const logger = pino({ level: 'silent' });

/** A database that is deleted when the test ends. */
export async function createDatabase() {
  const { database, cleanup } = await createTestDatabase();
  onTestFinished(cleanup);
  return database;
}

/** A migrated data directory that is deleted when the test ends. */
export async function createDataDirectory() {
  const { database, cleanup } = await createTestDataDirectory();
  onTestFinished(cleanup);
  return database;
}

/** Replaces limits until the test ends. */
export function mockLimits(limits: Partial<Record<keyof typeof LIMITS, number>>) {
  for (const [name, value] of Object.entries(limits)) {
    const spy = vi.spyOn(LIMITS, name as keyof typeof LIMITS, 'get').mockReturnValue(value as never);
    onTestFinished(() => spy.mockRestore());
  }
}

const databases = new WeakMap<Store, Database>();

/** A store that is closed when the test ends. */
export async function openStore(options: Partial<StoreOptions> = {}) {
  const source = options.database ?? (await createDatabase());
  const database = 'runTransaction' in source ? source : await openDatabase(source);
  const store = await Store.open({ logger, ...options, database });
  databases.set(store, database);
  onTestFinished(() => store.close());
  return store;
}

export function executeCommand<Result>(store: Store, command: Command<Result>) {
  return store.execute(command, { actor });
}

export async function addHost(store: Store, name: string, total = 100, parentId?: string) {
  return (
    await executeCommand(store, createProvider({ name, parentId, inventories: [{ resourceClass: 'VCPU', total }] }))
  ).id;
}

export function buildClaim(
  id: string,
  providerId: string,
  amount = 1,
  { projectId = 'p', ttlSeconds = null as any } = {},
) {
  const allocations = [{ providerId, resources: [{ resourceClass: 'VCPU', amount }] }];
  return claimAllocations({ claims: [{ consumer: { id, projectId, userId: 'u' }, allocations }], ttlSeconds });
}

export function getUsedVcpu(store: Store, providerId: string) {
  return store.fleet.trees.get(providerId)?.inventories.get('VCPU')?.used;
}

/** The content of an index, as plain data. */
export function dumpIndex(fleet: Fleet) {
  const kinds = Object.keys(TABLES).filter((kind) => !['provider', 'stamp', 'consumer'].includes(kind)) as TableKind[];
  return {
    providers: fleet.trees.providers.map(
      ({ record, inventories: inventoryUsage, anchoredConsumerCount: anchored, allocationCount, host }) => {
        return { record, inventoryUsage, anchored, allocationCount, rootId: host.root.id };
      },
    ),
    tables: kinds.map((kind) => [kind, fleet.getTable(kind)]),
    projects: fleet.usage.projects,
    queues: fleet.usage.queues,
    projectAllocations: new Map(
      fleet.usage.projects.keys().map((id) => [id, new Set(fleet.traitUsage.listAllocations('project', id))]),
    ),
    members: new Map(
      [...fleet.getTable('serverGroup')].map(([key, group]) => [key, fleet.serverGroups.getMembers(group)]),
    ),
  };
}

/** A command that stores records as they are. */
export function putRecords(records: { [K in Exclude<RecordKind, 'stamp'>]?: Records[K] }): Command<null> {
  return {
    name: 'put',
    run(transaction) {
      for (const [kind, record] of Object.entries(records)) transaction.put(kind as any, record);
      return null;
    },
  };
}

/** The database of a store from `openStore`. */
export function getDatabase(store: Store): Database {
  return databases.get(store)!;
}

export async function expectIndexEqualsTables(store: Store) {
  const fleet = await store.waitForLogHead();
  expect(dumpIndex((await loadFleet(getDatabase(store))).fleet)).toEqual(dumpIndex(fleet));
}
