import { isDeepStrictEqual } from 'node:util';
import type { ImportedFleet } from '../../commands/import-fleet.ts';
import { type PlacementClient, SourceChangedError } from './placement-client.ts';
import {
  readAggregates,
  readAllocations,
  readConsumer,
  readOutline,
  readProvider,
  readUsage,
} from './placement-reads.ts';

/** Maps over the items of one stage concurrently. */
export type StageRunner = <Item, Result>(
  title: string,
  items: readonly Item[],
  callback: (item: Item) => Promise<Result>,
) => Promise<Result[]>;

/**
 * Reads all of Placement, which has no snapshots, and throws if it changed meanwhile. Most writes increment a
 * provider's generation, so providers are listed before and after. A release, and a change of aggregates at an old
 * microversion, do not, so usage and aggregates are read twice.
 */
export async function readSnapshot(client: PlacementClient, runStage: StageRunner): Promise<ImportedFleet> {
  const before = await readOutline(client);
  const consumerIds = new Set<string>();
  const providers = await runStage('Providers', [...before.providers.values()], async (listed) => {
    const provider = await readProvider(client, listed);
    const usage = await readUsage(client, provider);
    const isInUse = Object.values(usage).some((amount) => amount > 0);
    for (const { consumerId } of isInUse ? await readAllocations(client, provider) : []) consumerIds.add(consumerId);
    return { ...provider, usage };
  });
  const consumers = await runStage('Consumers', [...consumerIds], async (id) => {
    const consumer = await readConsumer(client, id);
    if (consumer) return consumer;
    throw new SourceChangedError(`consumer ${id} was released`);
  });

  await runStage('Checking', providers, async (provider) => {
    const current = [await readAggregates(client, provider), await readUsage(client, provider)];
    if (isDeepStrictEqual(current, [provider.aggregates, provider.usage])) return;
    throw new SourceChangedError(`the usage or aggregates of "${provider.name}"`);
  });
  const after = await readOutline(client);
  for (const [id, { name }] of [...before.providers, ...after.providers]) {
    if (!isDeepStrictEqual(before.providers.get(id), after.providers.get(id)))
      throw new SourceChangedError(`provider "${name}"`);
  }
  if (!isDeepStrictEqual(before.names, after.names)) throw new SourceChangedError('its resource classes or traits');
  return { names: before.names, providers, consumers };
}
