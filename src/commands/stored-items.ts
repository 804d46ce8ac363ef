import type { z } from 'zod';
import { withFieldPath } from '../domain/errors.ts';
import {
  getReferencedConsumerIds,
  partialSchedulingRequestInput,
  type schedulingRequestInput,
} from '../domain/scheduling-request.ts';
import { resolveSchedulingRequest } from '../fleet/stored-requests.ts';
import type { TimeSlicer } from '../lib/time-slicer.ts';
import type { Command } from './command.ts';
import { parseItems } from './item-list.ts';

type Item = z.input<typeof schedulingRequestInput>;

/**
 * Completes the items of a batch from their consumers' stored requests, before the batch is planned.
 * If a consumer changes afterwards, its generation no longer matches and the commit rejects the item.
 */
export async function completeItems(
  inputs: readonly z.input<typeof partialSchedulingRequestInput>[],
  slicer: TimeSlicer,
  preview: <Result>(command: Command<Result>) => Promise<Result>,
): Promise<readonly Item[]> {
  if (inputs.every(({ consumer, request }) => request && consumer.generation == null)) return inputs as Item[];
  const items = await slicer.run(parseItems(partialSchedulingRequestInput, inputs));
  return preview({
    name: 'scheduleBatch',
    consumerIds: items.flatMap(getReferencedConsumerIds),
    readsStoredHints: true,
    run: (transaction) =>
      items.map((item, index) => withFieldPath(['items', index], () => resolveSchedulingRequest(transaction, item))),
  });
}
