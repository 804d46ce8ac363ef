import { isDeepStrictEqual } from 'node:util';
import { isCustomName } from '../../domain/names.ts';
import type { Client } from '../client/client.ts';
import { CliError, getExitCode, hasErrorCode } from '../exit.ts';
import type { ImportOptions } from '../import/options.ts';
import { PlacementClient } from '../import/placement-client.ts';
import { type Outline, readOutline } from '../import/placement-reads.ts';
import { formatCount, printJson, printLines } from '../terminal.ts';
import { type BerthState, fetchBerthState } from './state.ts';
import { Synchronizer } from './synchronizer.ts';

/** Makes a running server match Placement, in steps that are committed separately. */
export async function updateFromPlacement(client: Client, options: ImportOptions): Promise<void> {
  const placement = await PlacementClient.connect(options);
  const outline = await readOutline(placement);
  const state = await fetchBerthState(client);
  if (!options.overwrite) await checkIsShadow(client, state, outline);

  const synchronizer = new Synchronizer(client, placement, state, options.concurrency);
  const { counts } = synchronizer;
  const formatCounts = (): string =>
    `Wrote ${formatCount(counts.providers, 'provider')} and ${formatCount(counts.consumers, 'consumer')}; ` +
    `deleted ${formatCount(counts.deletedProviders, 'provider')} and ${formatCount(counts.deletedConsumers, 'consumer')}.`;
  try {
    const isComplete = await synchronizer.synchronize(outline);
    await deleteObsoleteNames(client, state, outline);
    const sourceChanged = !isComplete || !isDeepStrictEqual(outline, await readOutline(placement));
    const note = sourceChanged ? ['Placement changed meanwhile. The next update copies those changes.'] : [];
    await (options.json ? printJson({ ...counts, sourceChanged }) : printLines([formatCounts(), ...note]));
  } catch (error) {
    const message = `${(error as Error).message}. ${formatCounts()} The next update does the rest`;
    throw new CliError(getExitCode(error), message);
  }
}

/** An update against the wrong server, or after the switch-over, would delete live allocations. */
async function checkIsShadow(client: Client, { providers }: BerthState, outline: Outline): Promise<void> {
  const hint = 'Nothing was changed. Give --overwrite to make Berth match Placement anyway';
  if (providers.size > 0 && providers.keys().every((id) => !outline.providers.has(id))) {
    throw new Error(`None of Berth's ${formatCount(providers.size, 'provider')} is in this Placement. ${hint}`);
  }
  type Change = { command: string; at: string };
  const [latest] = await client.queryAllPages<Change>('history', 'command at', { kinds: ['CONSUMER'] }, 1);
  if (!latest || latest.command.startsWith('import')) return;
  throw new Error(`Berth has allocations of its own: "${latest.command}" wrote one at ${latest.at}. ${hint}`);
}

async function deleteObsoleteNames(client: Client, { names }: BerthState, outline: Outline): Promise<void> {
  for (const [kind, mutation] of [
    ['resourceClass', 'deleteResourceClass'],
    ['trait', 'deleteTrait'],
  ] as const) {
    for (const name of names[kind].difference(new Set(outline.names[kind])).values().filter(isCustomName)) {
      await client.mutate(mutation, { name }).catch((error) => {
        if (!hasErrorCode(error, 'IN_USE')) throw error;
      });
    }
  }
}
