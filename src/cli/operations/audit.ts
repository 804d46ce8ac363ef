import { stat } from 'node:fs/promises';
import { consumerIdInput } from '../../domain/consumer.ts';
import { LIMITS } from '../../domain/limits.ts';
import { splitIntoChunks } from '../chunks.ts';
import type { Client } from '../client/client.ts';
import { escapeUnprintable } from '../escape.ts';
import { EXIT_CODES, type ExitCode, hasErrorCode } from '../exit.ts';
import { type ErrorFactory, FileError, readText, type TextFile } from '../files/text.ts';
import { YamlValue } from '../files/yaml-value.ts';
import {
  type ConsumerFilterOptions,
  fetchConsumers,
  formatConsumers,
  type RemoteConsumer,
} from '../reports/consumers.ts';
import { formatCount, printJson, printLines, runWithProgress } from '../terminal.ts';

interface AuditOptions extends ConsumerFilterOptions {
  readonly release?: boolean;
  readonly asOf?: Date;
  /** In seconds. */
  readonly grace: number;
  readonly encoding: string;
}

export async function auditConsumers(client: Client, options: AuditOptions, path: string): Promise<ExitCode> {
  // Read before the contents, so that a list that is replaced meanwhile is not taken to be newer than it is.
  const stats = path === '-' ? undefined : await stat(path).catch(() => undefined);
  const listedAt = options.asOf?.getTime() ?? (stats?.isFile() ? stats.mtimeMs : undefined);
  const startTime = Date.now();
  const liveIds = parseIds(await readText(path, options.encoding));
  if (options.release && listedAt === undefined)
    throw new Error('--release needs --as-of, unless the list is a regular file');
  if ((listedAt ?? 0) > startTime + 1000)
    throw new Error('The time of the list is in the future. Check --as-of and the clock');
  const cutoff = (listedAt ?? startTime) - options.grace * 1000;

  const consumers = await fetchConsumers(client, options);
  const missingIds = [...liveIds.difference(new Set(consumers.map(({ id }) => id)))];
  const unlisted = consumers.filter(({ id }) => !liveIds.has(id));
  const { orphans = [], recent = [] } = Object.groupBy(unlisted, ({ updatedAt }) =>
    Date.parse(updatedAt) < cutoff ? 'orphans' : 'recent',
  );
  if (options.release && orphans.length > 0 && unlisted.length === consumers.length) {
    // The usual cause is a failed listing, or a list of names instead of ids.
    throw new Error(`No id in ${path} is a consumer, so nothing was released. "berth release" releases any consumer`);
  }
  const releasedIds = options.release ? await releaseOrphans(client, orphans) : [];

  if (options.json) await printJson({ orphans, recent, missingIds, releasedIds });
  else {
    const counts = `${formatCount(orphans.length, 'orphan')}, ${missingIds.length} missing, ${recent.length} too recent to judge`;
    const hint = orphans.length > 0 ? ' --release releases the orphans.' : '';
    const outcome = options.release ? ` Released ${releasedIds.length}.` : hint;
    await printLines([
      ...(orphans.length > 0 ? ['Orphans, which are allocated but not listed:', formatConsumers(orphans), ''] : []),
      ...(missingIds.length > 0 ? ['Listed, but missing from Berth:', ...missingIds.map(escapeUnprintable), ''] : []),
      `${counts}.${outcome}`,
    ]);
  }
  return orphans.length > releasedIds.length || missingIds.length > 0 ? EXIT_CODES.negativeResult : EXIT_CODES.success;
}

/** A line with several fields is an error: misreading a live id would make its consumer an orphan. */
function parseIds(file: TextFile): Set<string> {
  const parseId = (text: string, createError: ErrorFactory): string => {
    const { data, error } = consumerIdInput.safeParse(text);
    if (error) throw createError(`the id ${error.issues[0]?.message}`);
    return data;
  };
  if (/^\s*\[/.test(file.text)) {
    const items = YamlValue.parseDocuments(file).flatMap((document) => document.asList());
    return new Set(items.map((item) => parseId(item.asText(), (message) => item.createError([], message))));
  }
  const ids = file.text.split('\n').flatMap((line, index) => {
    const text = line.trim();
    const createError = (message: string): FileError => new FileError(file.path, index + 1, null, message);
    if (/[\s,;|"']/.test(text)) throw createError(`"${text}" is not a single id. Give one id a line, or a JSON array`);
    return text === '' ? [] : parseId(text, createError);
  });
  return new Set(ids);
}

/** Returns the released ids. An orphan that was written since it was read has a new generation, and is kept. */
function releaseOrphans(client: Client, orphans: readonly RemoteConsumer[]): Promise<string[]> {
  const releaseBatch = async (batch: readonly RemoteConsumer[]): Promise<string[]> => {
    const generations = batch.map(({ id, generation }) => ({ consumerId: id, generation }));
    try {
      const input = { consumerIds: batch.map(({ id }) => id), generations };
      return (await client.mutate<{ releasedIds: string[] }>('release', input, 'releasedIds')).releasedIds;
    } catch (error) {
      if (!hasErrorCode(error, 'GENERATION_CONFLICT')) throw error;
      const conflictIndex = Number(error.field[1]);
      if (!batch[conflictIndex]) throw error;
      return releaseBatch(batch.toSpliced(conflictIndex, 1));
    }
  };
  return runWithProgress('Releasing', orphans.length, async (advance) => {
    const releasedIds: string[] = [];
    for (const batch of splitIntoChunks(orphans, LIMITS.pageSize)) {
      releasedIds.push(...(await releaseBatch(batch)));
      advance(batch.length);
    }
    return releasedIds;
  });
}
