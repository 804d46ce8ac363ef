import { expect, test } from 'vitest';
import { SeededRandom } from '../search/random.ts';
import { executeRandomCommands, NAMES } from './random-writes.ts';
import { expectIndexEqualsTables, openStore } from './support.ts';

test('after any commits, the tables hold what the index and the log say', async () => {
  const random = new SeededRandom(1);
  const store = await openStore();
  const consumers = new Map();
  store.onCommit(({ commands }) => {
    for (const { kind, before, after } of commands.flatMap((command) => command.changes)) {
      if (kind === 'consumer') consumers.set((after ?? before)!.id, after);
    }
  });
  let accepted = 0;
  for (let round = 0; round < 120; round++) {
    accepted += await executeRandomCommands(store, random, random.nextInt(1, 25));
    await expectIndexEqualsTables(store);
    expect(await store.reads.findConsumers(NAMES)).toEqual(NAMES.map((id) => consumers.get(id) ?? null));
  }
  expect(accepted).toBeGreaterThan(500);
  expect(consumers.size).toBe(NAMES.length);
});
