import { LIMITS } from '../../domain/limits.ts';
import { splitIntoChunks } from '../chunks.ts';
import type { Client, ClientOptions } from '../client/client.ts';
import { expandNames } from '../files/host-ranges.ts';
import { formatCount, printResult, runWithProgress } from '../terminal.ts';

interface ReleaseOptions extends ClientOptions {
  readonly generation?: number;
}

export async function releaseConsumers(
  client: Client,
  { generation, json }: ReleaseOptions,
  patterns: string[],
): Promise<void> {
  const ids = expandNames(patterns);
  if (generation !== undefined && ids.length > 1) throw new Error('--generation applies only to a single consumer');
  const result = { releasedIds: [] as string[], cancelledIds: [] as string[] };
  const collectIds = async (mutation: string, input: object, field: keyof typeof result): Promise<void> => {
    result[field].push(...(await client.mutate<typeof result>(mutation, input, field))[field]);
  };
  await runWithProgress('Releasing', ids.length, async (advance) => {
    for (const consumerIds of splitIntoChunks(ids, LIMITS.consumersPerCall)) {
      const generations = generation === undefined ? undefined : [{ consumerId: ids[0], generation }];
      // `release` also cancels waiting items, but does not report them.
      if (!generations) await collectIds('cancelQueueItems', { consumerIds }, 'cancelledIds');
      await collectIds('release', { consumerIds, generations }, 'releasedIds');
      advance(consumerIds.length);
    }
  });
  const released = formatCount(result.releasedIds.length, 'consumer');
  const cancelled = formatCount(result.cancelledIds.length, 'waiting item');
  return printResult({ json }, result, () => [`Released ${released}, and cancelled ${cancelled}.`]);
}
