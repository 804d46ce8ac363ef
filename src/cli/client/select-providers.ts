import { getMetadataValue } from '../../domain/aggregate.ts';
import { isUuid } from '../../domain/input.ts';
import { RangeExpander } from '../files/host-ranges.ts';
import type { Client } from './client.ts';
import {
  fetchAggregates,
  lookUpProviders,
  MAX_LOOKUP_COUNT,
  PROVIDER_SELECTION,
  type SelectedProvider,
} from './remote-fleet.ts';

export interface ProviderSelection {
  readonly rack?: string;
  readonly zone?: string;
}

/** Resolves names, ids, ranges, `--rack` and `--zone` to distinct providers. Throws if any of them matches none. */
export async function selectProviders(
  client: Client,
  patterns: readonly string[],
  { rack, zone }: ProviderSelection = {},
): Promise<SelectedProvider[]> {
  if (patterns.length === 0 && rack === undefined && zone === undefined)
    throw new Error('Give hosts, --rack or --zone');
  const providers = [
    ...(await findByPatterns(client, patterns)),
    ...(rack === undefined ? [] : await findHosts(client, `rack "${rack}"`, await getRackFilter(client, rack))),
    ...(zone === undefined ? [] : await findHosts(client, `zone "${zone}"`, { zone })),
  ];
  return [...new Map(providers.map((provider) => [provider.id, provider])).values()];
}

async function findByPatterns(client: Client, patterns: readonly string[]): Promise<SelectedProvider[]> {
  const expander = new RangeExpander();
  const expansions = patterns.map((pattern) => expander.expandList(pattern, (message) => new Error(message)));
  const references = new Set([...patterns, ...expansions.flat()]);
  const lookups = Array.from(references, (name) => (isUuid(name) ? { id: name } : { name }));
  const providers = await (lookups.length > MAX_LOOKUP_COUNT
    ? fetchMatches(client, {})
    : lookUpProviders(client, lookups));
  const index = new Map(
    providers.flatMap((provider) => [provider.name, provider.id].map((key) => [key, provider] as const)),
  );
  const findProvider = (reference: string): SelectedProvider => {
    const provider = index.get(reference) ?? (isUuid(reference) && index.get(reference.toLowerCase()));
    if (provider) return provider;
    throw new Error(`No provider has the name or id "${reference}"`);
  };
  // A provider's own name takes precedence, because it may contain brackets or commas.
  return patterns.flatMap((pattern, position) => {
    const names = expansions[position] as string[];
    return index.has(pattern) || names.length === 0 ? findProvider(pattern) : names.map(findProvider);
  });
}

/** A rack is the aggregates whose metadata `rack` has that value, or else the aggregate of that name. */
export async function getRackFilter(client: Client, rack: string): Promise<object> {
  const aggregates = await fetchAggregates(client);
  const byMetadata = aggregates.filter((aggregate) => getMetadataValue(aggregate, 'rack') === rack);
  const matches = byMetadata.length > 0 ? byMetadata : aggregates.filter(({ name }) => name === rack);
  if (matches.length === 0) throw new Error(`No aggregate has the name or the rack metadata "${rack}"`);
  return { aggregates: { anyOf: [matches.map(({ id }) => id)] } };
}

async function findHosts(client: Client, description: string, filter: object): Promise<SelectedProvider[]> {
  const hosts = await fetchMatches(client, { ...filter, rootsOnly: true });
  if (hosts.length > 0) return hosts;
  throw new Error(`No host is in ${description}`);
}

function fetchMatches(client: Client, filter: object): Promise<SelectedProvider[]> {
  return client.queryAllPages('resourceProviders', PROVIDER_SELECTION, filter);
}
