import { claimAllocations } from '../../src/commands/claim.ts';
import type { Command } from '../../src/commands/command.ts';
import { createProvider, deleteProvider, updateProvider } from '../../src/commands/providers.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import type { Allocation } from '../../src/domain/consumer.ts';
import { DomainError } from '../../src/domain/errors.ts';
import { admitMoves, endMoves } from '../../src/fleet/moves.ts';
import type { Store } from '../../src/store/store.ts';
import type { SeededRandom } from '../search/random.ts';
import { formatUuid } from '../support/command-runner.ts';
import { putRecords } from './support.ts';

const CLASSES = ['VCPU', 'PGPU'];
/** Text that needs escaping in SQL, JSON or array literals. */
export const NAMES = ['a', 'NULL', "o'; --", '{"x",\\}', 'é😀', '$1', ' ', '\\u0000\n'];

/** Few ids, so that one commit often creates, updates and deletes the same record. */
function buildRandomCommand(random: SeededRandom): Command<unknown> {
  const providerId = () => formatUuid(random.nextInt(1, 5));
  const generateContents = () => ({
    name: random.pick(NAMES),
    parentId: random.nextBoolean(40) ? providerId() : null,
    inventories: random.pickSubset(CLASSES, 85).map((resourceClass) => ({
      resourceClass,
      total: random.pick([20, 2 ** 53 - 1]),
      allocationRatio: random.pick([1, 0.1 + 0.2, 1e21]),
    })),
    traits: random.pickSubset(['HW_NUMA_ROOT', 'MISC_SHARES_VIA_AGGREGATE'], 30),
    aggregates: random.pickSubset([formatUuid(91), formatUuid(92)], 40),
    capabilities: random
      .pickSubset(NAMES, 20)
      .map((key) => ({ key, value: random.pick<any>([1e-7, true, key, [key]]) })),
  });
  const generateClaims = () => ({
    consumer: {
      id: random.pick(NAMES),
      projectId: random.pick(['p', 'NULL']),
      userId: random.pick(NAMES),
      type: random.pick([null, 'VM']),
      generation: 'any' as const,
      labels: random.pickSubset(NAMES, 20).map((key) => ({ key, value: key })),
      movable: random.nextBoolean(50),
    },
    allocations: Array.from({ length: random.nextInt(0, 3) }, () => ({
      group: random.pick(['', 'g']),
      providerId: providerId(),
      resources: random
        .pickSubset(CLASSES, 60)
        .map((resourceClass) => ({ resourceClass, amount: random.nextInt(1, 3) })),
    })),
    serverGroup: random.nextBoolean(20) ? 'web' : null,
  });
  return random.pick<() => Command<unknown>>([
    () => createProvider({ id: providerId(), ...generateContents() }),
    () => updateProvider({ id: providerId(), ...generateContents() }),
    () => deleteProvider({ id: providerId() }),
    () => claimAllocations({ claims: [generateClaims()], ttlSeconds: random.pick([null, 1000.001]) }),
    () => claimAllocations({ claims: [generateClaims()] }),
    () => buildMoveCommand(random, generateClaims().allocations),
    () => releaseConsumers({ consumerIds: random.pickSubset(NAMES, 30) }),
    () => buildOneRecordOfEachKind(random),
  ])();
}

/** Starts a move of some consumer to `allocations`, or ends the one that it has. */
function buildMoveCommand(random: SeededRandom, allocations: Allocation[]): Command<unknown> {
  const offset = random.nextInt(0, 99);
  const outcome = random.pick(['finish', 'abort'] as const);
  return {
    name: 'move',
    consumerIds: NAMES,
    run(transaction) {
      const consumers = NAMES.flatMap((id) => transaction.getConsumer(id) ?? []);
      const consumer = consumers[offset % consumers.length];
      if (!consumer) return null;
      return consumer.move
        ? endMoves(transaction, [consumer], outcome)
        : admitMoves(transaction, [{ consumer, allocations }]);
    },
  };
}

function buildOneRecordOfEachKind(random: SeededRandom): Command<null> {
  const name = random.pick(NAMES);
  const time = random.nextInt(0, 2 ** 31 - 1) * 1999;
  const pickOrNull = <T>(value: T) => random.pick([value, null]);
  const maximum = { consumers: pickOrNull(1000), resources: [] };
  const policy = {
    name,
    version: random.nextInt(1, 2),
    scope: { aggregateId: null, projectId: pickOrNull(name), serviceClass: null },
    priority: -1,
    filters: [{ name, options: { b: [null], a: name } }],
    weighers: [],
    strategy: pickOrNull(name),
    allowedProjects: pickOrNull(random.pickSubset(NAMES, 20)),
    updatedBy: name,
    updatedAt: time,
  };
  const item: any = { consumer: { id: name }, request: { groups: [] }, hints: {}, ttlSeconds: pickOrNull(0.5) };
  return putRecords({
    resourceClass: { name: 'CUSTOM_X', updatedAt: time },
    trait: { name: 'CUSTOM_X', updatedAt: time },
    aggregate: {
      id: formatUuid(91),
      name: pickOrNull(name),
      zone: pickOrNull(name),
      metadata: [{ key: name, value: '' }],
    },
    policy,
    policyRevision: policy,
    serverGroup: { projectId: 'p', name: 'web', policy: 'SOFT_AFFINITY', domain: 'host', maxPerDomain: pickOrNull(2) },
    quota: { projectId: name, maximum },
    queue: {
      name,
      projectId: null,
      weight: 0.1,
      minimum: maximum,
      maximum,
      lastTurn: time,
      waitingSince: 1,
      parent: null,
      maxTenantPriority: 3,
      gracePeriodSeconds: 0.5,
      minRunSeconds: 60,
    },
    queueItem: {
      ...item,
      id: 'item',
      queue: name,
      serial: 1,
      priority: 0,
      sharedPriority: 0,
      orderKey: time,
      maxRunSeconds: pickOrNull(0.5),
      startAt: pickOrNull(time),
      setAside: null,
      gang: null,
      expiresAt: pickOrNull(time),
      createdAt: time,
    },
    token: {
      id: name,
      name,
      hash: name,
      role: 'reader',
      projectId: pickOrNull(name),
      expiresAt: null,
      createdAt: time,
    },
  });
}

/** Submits `size` random commands at once, so that they share commits. Returns the number that succeeded. */
export async function executeRandomCommands(store: Store, random: SeededRandom, size: number): Promise<number> {
  const actor = { name: 'random', projectScope: null };
  const calls = Array.from({ length: size }, () =>
    store.execute(buildRandomCommand(random), { actor, idempotency: { key: crypto.randomUUID(), input: null } }).then(
      () => 1,
      (error) => (error instanceof DomainError && !/SQLSTATE/.test(error.message) ? 0 : Promise.reject(error)),
    ),
  );
  return (await Promise.all(calls)).reduce((sum, count) => sum + count, 0);
}
