import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { isCustomName, NAME_KIND_LABELS } from '../../domain/names.ts';
import { addToCount } from '../../lib/maps.ts';
import { splitIntoChunks } from '../chunks.ts';
import type { Client } from '../client/client.ts';
import { escapeUnprintable } from '../escape.ts';
import { EXIT_CODES, type ExitCode } from '../exit.ts';
import type { DiffOptions } from '../import/options.ts';
import { PlacementClient } from '../import/placement-client.ts';
import { readConsumer, readOutline } from '../import/placement-reads.ts';
import { formatCount, formatTable, printJson, printLines, runWithProgress } from '../terminal.ts';
import { readAccessLog } from './access-log.ts';
import type { CandidateContext, Difference } from './candidate-diff.ts';
import { replayQueries } from './replay.ts';
import { fetchBerthState, readLiveProviders } from './state.ts';

const CHUNK_SIZE = 500;

type Reporter = (differences: readonly Difference[]) => Promise<void>;

/** Prints each difference as it is found, so that an interruption loses none. */
export async function diffPlacement(client: Client, options: DiffOptions): Promise<ExitCode> {
  const queries = options.accessLog === undefined ? undefined : await readAccessLog(options.accessLog);
  const placement = await PlacementClient.connect(options);
  const berth = queries && (await PlacementClient.connect(client.getRestOptions(options.placementPath)));
  const differences: Difference[] = [];
  const reportDifferences: Reporter = async (found) => {
    differences.push(...found);
    if (!options.json && found.length > 0) await printLines(found.map(formatDifference));
  };
  const context = await compareState(client, placement, options.concurrency, reportDifferences);
  const latencies = berth && (await replayQueries(queries, { placement, berth }, context, reportDifferences));

  const undocumentedCount = differences.filter(({ documented }) => documented === null).length;
  if (options.json) await printJson({ differences, queryCount: queries?.length, latencies });
  else {
    const rows = Object.entries(latencies ?? {}).map(([name, summary]) => [name, ...Object.values(summary)]);
    const scope = `${formatCount(context.providers.size, 'provider')}, their consumers and ${formatCount(queries?.length ?? 0, 'query', 'queries')}`;
    await printLines([
      ...(rows.length > 0 ? [formatTable(['LATENCY', 'MEDIAN MS', 'P95 MS', 'MAX MS'], rows)] : []),
      `Compared ${scope}: ${formatCount(undocumentedCount, 'undocumented difference')}, ${differences.length - undocumentedCount} documented.`,
    ]);
  }
  return undocumentedCount > 0 ? EXIT_CODES.negativeResult : EXIT_CODES.success;
}

function formatDifference({ subject, description, documented }: Difference): string {
  return escapeUnprintable(
    `${subject}: ${description} [${documented === null ? 'UNDOCUMENTED' : `documented: ${documented}`}]`,
  );
}

/** Returns Placement's state, against which differing candidates are checked. */
async function compareState(
  client: Client,
  placement: PlacementClient,
  concurrency: number,
  reportDifferences: Reporter,
): Promise<CandidateContext> {
  const outline = await readOutline(placement);
  const state = await fetchBerthState(client);
  for (const kind of ['resourceClass', 'trait'] as const) {
    const sourceNames = new Set(outline.names[kind]);
    const names = [...sourceNames.symmetricDifference(state.names[kind])].filter(isCustomName);
    await reportDifferences(
      names.map((name) => createAbsence(`${NAME_KIND_LABELS[kind]} ${name}`, sourceNames.has(name))),
    );
  }

  const { cordonedIds } = state;
  const context: CandidateContext = { providers: new Map(), usage: new Map(), cordonedIds, names: outline.names };
  const consumerIds = new Set(state.consumers.keys());
  await runWithProgress('Comparing providers', outline.providers.size, async (advance) => {
    for (const chunk of splitIntoChunks([...outline.providers.values()], CHUNK_SIZE)) {
      for (const { provider, allocations } of await readLiveProviders(placement, chunk, concurrency)) {
        context.providers.set(provider.id, provider);
        for (const { consumerId, resources } of allocations) {
          consumerIds.add(consumerId);
          for (const { resourceClass, amount } of resources)
            addToCount(context.usage, `${provider.id} ${resourceClass}`, amount);
        }
        await reportDifferences(diffRecords(`provider "${provider.name}"`, provider, state.providers.get(provider.id)));
      }
      advance(chunk.length);
    }
  });
  for (const { id, name } of state.providers.values()) {
    if (!context.providers.has(id)) await reportDifferences([createAbsence(`provider "${name}"`, false)]);
  }

  await runWithProgress('Comparing consumers', consumerIds.size, (advance) => {
    const compareConsumer = async (id: string): Promise<void> => {
      await reportDifferences(
        diffRecords(`consumer ${id}`, await readConsumer(placement, id), state.consumers.get(id)),
      );
      advance(1);
    };
    return pMap(consumerIds, compareConsumer, { concurrency });
  });
  return context;
}

function createAbsence(subject: string, isInPlacement: boolean): Difference {
  return { subject, description: `only in ${isInPlacement ? 'Placement' : 'Berth'}`, documented: null };
}

function diffRecords<Fields extends object>(
  subject: string,
  source: Fields | undefined,
  copy: Fields | undefined,
): Difference[] {
  if (!source || !copy) return source || copy ? [createAbsence(subject, !!source)] : [];
  return (Object.keys(source) as (keyof Fields & string)[])
    .filter((field) => !isDeepStrictEqual(source[field], copy[field]))
    .map((field) => ({
      subject,
      description: `${field} is ${JSON.stringify(source[field])} in Placement, and ${JSON.stringify(copy[field])} in Berth`,
      documented: field === 'generation' ? 'each service counts its own writes' : null,
    }));
}
