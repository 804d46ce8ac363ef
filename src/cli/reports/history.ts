import { isDeepStrictEqual } from 'node:util';
import { isUuid } from '../../domain/input.ts';
import type { Client, ClientOptions } from '../client/client.ts';
import { EXIT_CODES, getExitCode } from '../exit.ts';
import { normalizeTitle } from '../files/spelling.ts';
import { formatTable, printJson, printLines } from '../terminal.ts';

interface HistoryOptions extends ClientOptions {
  readonly kind?: string[];
  readonly actor?: string;
  readonly project?: string;
  readonly since?: Date;
  readonly first?: number;
}

type RecordState = Readonly<Record<string, unknown>> | null;

interface Change {
  readonly at: string;
  readonly actor: string | null;
  readonly command: string;
  readonly action: string;
  readonly kind: string;
  readonly key: string;
  readonly before: RecordState;
  readonly after: RecordState;
}

const DEFAULT_LIMIT = 50;
const SELECTION = 'at actor command action kind key before after';

export async function printHistory(client: Client, options: HistoryOptions, name: string | undefined): Promise<void> {
  const { actor, project: projectId, since, first = since === undefined ? DEFAULT_LIMIT : Infinity } = options;
  const kinds = options.kind?.map(normalizeTitle);
  const key = name === undefined ? undefined : await resolveKey(client, name, kinds);
  const changes = await client.queryAllPages<Change>(
    'history',
    SELECTION,
    { kinds, key, actor, projectId, since },
    first,
  );
  if (options.json) return printJson(changes);
  return printLines([formatTable(['TIME', 'ACTOR', 'COMMAND', 'KIND', 'NAME', 'CHANGE'], changes.map(buildRow))]);
}

const NAME_QUERY = `query ($name: String) {
  PROVIDER: resourceProvider(name: $name) { id }
  AGGREGATE: aggregate(name: $name) { id }
}`;

/** Prefers the id of a provider or an aggregate, which also matches the changes from before it had this name. */
async function resolveKey(client: Client, name: string, kinds: readonly string[] | undefined): Promise<string> {
  if (isUuid(name)) return name;
  const records = await client
    .query<Record<string, { id: string } | null>>(NAME_QUERY, { name })
    // A tenant may not read providers, and so means another kind of record.
    .catch((error) => (getExitCode(error) === EXIT_CODES.unauthorized ? undefined : Promise.reject(error)));
  return (
    Object.entries(records ?? {}).find(([kind, record]) => record && (kinds?.includes(kind) ?? true))?.[1]?.id ?? name
  );
}

function buildRow({ at, actor, command, action, kind, key, before, after }: Change): string[] {
  const isChanged = (field: string): boolean =>
    field !== 'generation' && field !== 'updatedAt' && !isDeepStrictEqual(before?.[field], after?.[field]);
  const fields = before && after ? ` ${Object.keys(after).filter(isChanged).join(', ')}` : '';
  const name = String((after ?? before)?.name ?? key);
  return [at.replace(/\.\d+Z$/, 'Z'), actor ?? '', command, kind.toLowerCase(), name, action.toLowerCase() + fields];
}
