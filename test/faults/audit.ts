import assert from 'node:assert/strict';
import { pino } from 'pino';
import { createProvider } from '../../src/commands/providers.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { createQueueRecord } from '../../src/domain/queue.ts';
import type { DatabaseOptions } from '../../src/store/database.ts';
import { Store } from '../../src/store/store.ts';
import { GROUP, HOST_CAPACITY, HOSTS, Model, PROJECTS, QUEUE, QUOTA, sumVcpu } from './model.ts';
import { buildVcpu, sendGraphql, type Workload } from './workload.ts';

async function withStore<Result>(database: DatabaseOptions, work: (store: Store) => Promise<Result>): Promise<Result> {
  const store = await Store.open({ database, logger: pino({ level: 'silent' }) });
  return work(store).finally(() => store.close());
}

export async function createFleet(database: DatabaseOptions): Promise<void> {
  const inventories = [{ resourceClass: 'VCPU', total: HOST_CAPACITY }];
  const unbounded = { consumers: null, resources: [] };
  const queue = createQueueRecord(QUEUE.name);
  await withStore(database, (store) =>
    store.execute(
      {
        name: 'createFleet',
        run(transaction) {
          for (const id of HOSTS) createProvider({ id, name: id, inventories }).run(transaction);
          transaction.put('quota', {
            projectId: QUOTA.projectId,
            maximum: { ...unbounded, resources: buildVcpu(QUOTA.vcpu) },
          });
          transaction.put('serverGroup', { ...GROUP, policy: 'ANTI_AFFINITY', domain: 'host', maxPerDomain: null });
          transaction.put('queue', {
            ...queue,
            minimum: unbounded,
            maximum: { ...unbounded, consumers: QUEUE.consumers },
          });
        },
      },
      { actor: SYSTEM_ACTOR },
    ),
  );
}

/** The content of a server's index. None of these fields reads a table. */
export async function readServerIndex(url: string): Promise<unknown> {
  const { data, errors } = await sendGraphql(
    url,
    `{
      allocationCandidates(request: { query: "resources=VCPU:1" }) { providerSummaries { id resources { used } } }
      resourceProviders { nodes { id generation } }
      projectUsages { nodes { projectId consumerCount } }
      queue(name: "${QUEUE.name}") { waitingCount grantedCount }
    }`,
  );
  assert.equal(errors, undefined, JSON.stringify(errors));
  const serializeSorted = (items: object[]) => items.map((item) => JSON.stringify(item)).sort();
  return {
    withFreeCapacity: serializeSorted(data.allocationCandidates.providerSummaries),
    generations: data.resourceProviders.nodes,
    projects: serializeSorted(data.projectUsages.nodes),
    queue: data.queue,
  };
}

function computeExpectedIndex({ fleet }: Store, model: Model): unknown {
  const usage = HOSTS.map((id) => ({ id, resources: [{ used: sumVcpu(model.consumers.values(), id) }] }));
  for (const { id, resources } of usage)
    assert.equal(fleet.trees.get(id)!.inventories.get('VCPU')!.used, resources[0]!.used);
  const projects = PROJECTS.toSorted().map((projectId) => {
    return { projectId, consumerCount: model.filterConsumers((consumer) => consumer.projectId === projectId).length };
  });
  return {
    withFreeCapacity: usage
      .filter(({ id }) => fleet.trees.get(id)!.inventories.get('VCPU')!.available > 0)
      .map((one) => JSON.stringify(one)),
    generations: HOSTS.map((id) => ({ id, generation: fleet.trees.get(id)!.record.generation })),
    projects: projects.filter(({ consumerCount }) => consumerCount > 0).map((one) => JSON.stringify(one)),
    queue: {
      waitingCount: [...model.promises.items.values()].filter(({ queue }) => queue === QUEUE.name).length,
      grantedCount: model.filterConsumers(({ queue }) => queue === QUEUE.name).length,
    },
  };
}

/** Compares the log, the tables, a fresh load and the servers' indexes with the clients' history. Returns the counts. */
export function verifyRun(database: DatabaseOptions, workload: Workload, indexes: unknown[]): Promise<object> {
  return withStore(database, async (store) => {
    const model = new Model();
    for (let after = 0; after < store.position.sequence;) {
      for (const entry of await store.reads.findLogEntries({ after, limit: 1000 })) {
        model.apply(entry);
        after = entry.sequence;
      }
    }
    model.checkAgainst(workload.history);
    const rows = await store.reads.prisma.consumer.findMany({ select: { id: true } });
    const stored = await store.reads.findConsumers(rows.map(({ id }) => id));
    assert.deepEqual(new Map(stored.map((consumer) => [consumer?.id, consumer])), model.consumers);
    assert.deepEqual(store.fleet.getTable('queueItem'), model.promises.items);
    for (const index of indexes) assert.deepEqual(index, computeExpectedIndex(store, model));
    return {
      commits: store.position.sequence,
      'queue grants': model.grants,
      ...model.promises.counts,
      ...workload.counts,
    };
  });
}
