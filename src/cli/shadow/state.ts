import pMap from 'p-map';
import type { ImportedConsumer } from '../../commands/import-fleet.ts';
import { compareText } from '../../domain/input.ts';
import type { NameKind } from '../../domain/names.ts';
import { sortParentsFirst } from '../../domain/provider.ts';
import type { Client } from '../client/client.ts';
import { CONTENTS_SELECTION, fetchNames, fetchProviders, type RemoteProvider } from '../client/remote-fleet.ts';
import { type PlacementClient, SourceChangedError } from '../import/placement-client.ts';
import {
  type ListedProvider,
  type ProviderAllocation,
  type ProviderState,
  readAllocations,
  readProvider,
  sortByClass,
} from '../import/placement-reads.ts';
import { ALLOCATIONS_SELECTION, type RemoteAllocation } from '../reports/allocations.ts';

/** The part of Berth's state that Placement also has, sorted like the results of `placement-reads.ts`. */
export interface BerthState {
  readonly names: Readonly<Record<NameKind, ReadonlySet<string>>>;
  /** Parents precede their children. */
  readonly providers: Map<string, ProviderState>;
  readonly consumers: Map<string, ImportedConsumer>;
  /** Includes the descendants of cordoned providers. */
  readonly cordonedIds: ReadonlySet<string>;
}

type ShadowProvider = RemoteProvider & { readonly generation: number };
type ShadowConsumer = Omit<ImportedConsumer, 'allocations'> & { readonly allocations: readonly RemoteAllocation[] };

export async function fetchBerthState(client: Client): Promise<BerthState> {
  const names = await fetchNames(client);
  const providers = await fetchProviders<ShadowProvider>(client, `generation ${CONTENTS_SELECTION}`);
  const selection = `id projectId userId type generation ${ALLOCATIONS_SELECTION}`;
  const consumers = await client.queryAllPages<ShadowConsumer>('consumers', selection);
  const cordonedIds = new Set<string>();
  for (const { id, parentId, cordonReason } of providers) {
    if (cordonReason !== null || cordonedIds.has(parentId ?? '')) cordonedIds.add(id);
  }
  return {
    names: { resourceClass: new Set(names.resourceClass), trait: new Set(names.trait) },
    providers: new Map(providers.map((provider) => [provider.id, toProviderState(provider)])),
    consumers: new Map(consumers.map((consumer) => [consumer.id, toImportedConsumer(consumer)])),
    cordonedIds,
  };
}

function toProviderState(provider: ShadowProvider): ProviderState {
  const { id, name, parentId, generation, inventories, traits, aggregates } = provider;
  return { id, name, parentId, generation, inventories, traits, aggregates: aggregates.map(({ id }) => id).sort() };
}

function toImportedConsumer(consumer: ShadowConsumer): ImportedConsumer {
  const allocations = consumer.allocations
    .filter(({ resources }) => resources.length > 0)
    .map(({ provider, resources }) => ({ group: '', providerId: provider.id, resources: sortByClass(resources) }))
    .sort((a, b) => compareText(a.providerId, b.providerId));
  return { ...consumer, allocations };
}

/** Groups providers by tree, with parents before their children. */
export function sortByTree(providers: Iterable<ListedProvider>): ListedProvider[] {
  const rootIds = new Map<string | null, string>();
  const trees = Map.groupBy(sortParentsFirst(providers), ({ id, parentId }) =>
    rootIds.getOrInsert(id, rootIds.get(parentId) ?? id),
  );
  return [...trees.values()].flat();
}

export interface LiveProvider {
  readonly provider: ProviderState;
  readonly allocations: readonly ProviderAllocation[];
}

/** Reads providers from a live Placement, and omits those that were deleted since they were listed. */
export async function readLiveProviders(
  placement: PlacementClient,
  listed: readonly ListedProvider[],
  concurrency: number,
): Promise<LiveProvider[]> {
  const readOne = async (entry: ListedProvider): Promise<LiveProvider[]> => {
    try {
      const provider = await readProvider(placement, entry);
      return [{ provider, allocations: await readAllocations(placement, provider) }];
    } catch (error) {
      if (error instanceof SourceChangedError) return [];
      throw error;
    }
  };
  return (await pMap(listed, readOne, { concurrency })).flat();
}
