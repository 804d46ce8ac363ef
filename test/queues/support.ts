import { expect, test } from 'vitest';
import { SeededRandom } from '../search/random.ts';
import { type Berth, buildConsumer } from '../support/berth.ts';

export const NODE = 'resources=VCPU:1';

/** A QueueItemInput. */
export function buildItem(queue: string, id: string, query = NODE, fields: object = {}) {
  return { queue, consumer: buildConsumer(id), request: { query }, ...fields };
}

/** Items called "queue-1", "queue-2" and so on. */
export function buildItems(queue: string, count: number, query = NODE, fields: object = {}) {
  return Array.from({ length: count }, (_, index) => buildItem(queue, `${queue}-${index + 1}`, query, fields));
}

/** Shorthands for the queue operations of a server. */
export function createQueueClient(berth: Berth) {
  const getQueue = async (name: string, selection: string, token?: string) =>
    (await berth.queryData(`query($name: String!) { queue(name: $name) { ${selection} } }`, { name }, token)).queue;
  return {
    getQueue,
    /** Returns the ids of the granted items. */
    async enqueue(items: object[], token?: string): Promise<string[]> {
      const { granted } = await berth.mutateOrThrow('enqueue', { items: items }, 'granted { consumerId }', token);
      return granted.map(({ consumerId }: any) => consumerId);
    },
    release: (...consumerIds: string[]) => berth.mutateOrThrow('release', { consumerIds }),
    /** The host of each of a queue's grants, by id. */
    async getGrants(name: string): Promise<Record<string, string>> {
      const query =
        'query($name: String) { consumers(first: 1000, filter: { queue: $name }) { nodes { id host { name } } } }';
      const { consumers } = await berth.queryData(query, { name });
      return Object.fromEntries(consumers.nodes.map(({ id, host }: any) => [id, host.name]));
    },
    getGrantedCounts: (...names: string[]) =>
      Promise.all(names.map(async (name) => (await getQueue(name, 'grantedCount')).grantedCount)),
    async getWaitingIds(name: string, token?: string): Promise<string[]> {
      return (await getQueue(name, 'items { nodes { consumerId } }', token)).items.nodes.map(
        ({ consumerId }: any) => consumerId,
      );
    },
    async getBlocker(id: string, token?: string): Promise<{ kind: string; message: string }> {
      const query = 'query($id: ID!) { queueItem(consumerId: $id) { blockedBy { kind message } } }';
      return (await berth.queryData(query, { id }, token)).queueItem.blockedBy;
    },
  };
}

/** How often each value occurs. */
export function countValues(values: Iterable<string>): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

export function shuffle<T>(values: readonly T[], random: SeededRandom): T[] {
  const keyed = values.map((value) => ({ value, key: random.nextInt(0, 1e9) }));
  return keyed.sort((a, b) => a.key - b.key).map(({ value }) => value);
}

/** A property test. `check` must call `count` with each of `expectedCases` under some seed, to show that it met them. */
export function testWithSeeds(
  name: string,
  seedCount: number,
  check: (random: SeededRandom, count: (name: string) => void) => void,
  expectedCases: string[] = [],
): void {
  test(name, { timeout: 60_000 }, () => {
    const seenCases = new Set<string>();
    for (let seed = 0; seed < seedCount; seed++) {
      try {
        check(new SeededRandom(seed), (seen) => seenCases.add(seen));
      } catch (cause) {
        throw new Error(`With seed ${seed}`, { cause });
      }
    }
    expect([...seenCases].sort()).toEqual(expectedCases.toSorted());
  });
}
