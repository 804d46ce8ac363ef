import { expect, test } from 'vitest';
import { countStatements } from '../support/statements.ts';
import { addHost, buildClaim, executeCommand, openStore } from './support.ts';

test('each read returns records as they were written, in one statement', async () => {
  const store = await openStore({ now: () => 1_700_000_000_123 });
  const { reads } = store;
  const root = await addHost(store, 'root');
  const child = await addHost(store, 'child', 2 ** 53 - 1, root);
  const [b] = await executeCommand(store, buildClaim('b', root, 1, { ttlSeconds: 5 }));
  const [a] = await executeCommand(store, buildClaim('a', root, 2, { projectId: 'other' }));
  const [escaped] = await executeCommand(store, buildClaim('{"\\,\' NULL 😀', child, 2 ** 52 + 1));

  const cases: [() => Promise<unknown>, unknown][] = [
    [() => reads.findConsumers(['b', 'none', escaped!.id, 'a\0']), [b, null, escaped, null]],
    [() => reads.findProviderConsumers([[root], [child]], { limit: 1 }), [[a], [escaped]]],
    [() => reads.findProviderConsumers([[root], [child]], { limit: 5, after: 'a' }), [[b], [escaped]]],
    [() => reads.findProviderConsumers([[root], [child]], { limit: 5 }, 'other'), [[a], []]],
    [() => reads.findProviderConsumers([[root]], { limit: 5, isBackward: true }), [[b, a]]],
    [() => reads.findProviderConsumers([[root]], { limit: 5, before: 'b' }), [[a]]],
    [() => reads.countProviderConsumers([[child], [root]]), [1, 2]],
    [() => reads.countProviderConsumers([[child], [root]], 'other'), [0, 1]],
    [() => reads.findProviderConsumers([[root, child]], { limit: 2, isBackward: true }), [[escaped, b]]],
    [() => reads.countProviderConsumers([[root, child]]), [3]],
    [() => reads.findAllProviderConsumers(root), [a, b]],
    [async () => (await reads.findLogEntries({ after: 1, limit: 2 })).map((entry) => entry.sequence), [2, 3]],
    [async () => (await reads.findLogEntries({ before: 3, limit: 5 })).map((entry) => entry.sequence), [2, 1]],
  ];
  for (const [read, expected] of cases) {
    const statementCount = await countStatements(async () => expect(await read(), String(read)).toEqual(expected));
    expect(statementCount, String(read)).toBe(1);
  }
  expect(await reads.findExpiredConsumerIds(1_700_000_005_122, 5)).toEqual([]);
  expect(await reads.findExpiredConsumerIds(1_700_000_005_123, 5)).toEqual(['b']);
});
