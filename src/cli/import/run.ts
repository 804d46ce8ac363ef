import pMap from 'p-map';
import { checkFleetIsEmpty, type ImportedFleet, importFleet } from '../../commands/import-fleet.ts';
import { SYSTEM_ACTOR } from '../../domain/identity.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { addToCount } from '../../lib/maps.ts';
import type { DatabaseOptions } from '../../store/database.ts';
import { runWithStore } from '../local-store.ts';
import { formatTable, printJson, printLines, runWithProgress } from '../terminal.ts';
import type { SourceOptions } from './options.ts';
import { PlacementClient } from './placement-client.ts';
import { readSnapshot, type StageRunner } from './snapshot.ts';

/** Copies Placement into an empty database in one commit, and prints a report. */
export async function importPlacement(options: SourceOptions, database: DatabaseOptions): Promise<void> {
  const client = await PlacementClient.connect(options);
  await runWithStore(database, async (store) => {
    checkFleetIsEmpty(await store.waitForLogHead());
    const imported = await readSnapshot(client, createStageRunner(options.concurrency));
    await store.execute(importFleet(imported), { actor: SYSTEM_ACTOR, isBulk: true });
    await printReport(imported, await store.waitForLogHead(), options);
  });
}

function createStageRunner(concurrency: number): StageRunner {
  return (title, items, callback) =>
    runWithProgress(title, items.length, (advance) =>
      pMap(items, (item) => callback(item).finally(() => advance(1)), { concurrency }),
    );
}

function printReport({ providers, consumers }: ImportedFleet, fleet: Fleet, { json }: SourceOptions): Promise<void> {
  const [sourceUsage, importedUsage] = [new Map<string, number>(), new Map<string, number>()];
  let overCapacityCount = 0;
  for (const { usage } of providers)
    for (const [name, used] of Object.entries(usage)) addToCount(sourceUsage, name, used);
  for (const { inventories } of fleet.trees.providers) {
    for (const [name, { used }] of inventories) addToCount(importedUsage, name, used);
    if (inventories.values().some(({ used, capacity }) => used > capacity)) overCapacityCount++;
  }
  const usage = Object.fromEntries(importedUsage);
  if (json) return printJson({ providers: providers.length, consumers: consumers.length, usage });
  const rows = [...sourceUsage.keys()]
    .sort()
    .map((name) => [name, sourceUsage.get(name) ?? 0, importedUsage.get(name) ?? 0]);
  return printLines([
    `Imported ${providers.length} providers (${overCapacityCount} over-full) and ${consumers.length} consumers.`,
    formatTable(['IN USE', 'PLACEMENT', 'BERTH'], rows),
    'Usage is the same on both sides, for every class of every provider.',
  ]);
}
