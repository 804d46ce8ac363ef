import type { AggregateRecord } from '../../domain/aggregate.ts';
import type { Capability } from '../../domain/capability.ts';
import type { Inventory } from '../../domain/inventory.ts';
import type { NameKind } from '../../domain/names.ts';
import { sortParentsFirst } from '../../domain/provider.ts';
import type { Client } from './client.ts';

/** A provider with the selected `Fields`, linked to its children. */
export type ProviderNode<Fields> = Fields & {
  readonly id: string;
  readonly name: string;
  readonly parentId: string | null;
  readonly children: ProviderNode<Fields>[];
};

interface Contents {
  readonly inventories: readonly Inventory[];
  readonly traits: readonly string[];
  readonly aggregates: readonly { readonly id: string }[];
  readonly capabilities: readonly Capability[];
  readonly cordonReason: string | null;
  readonly usage: readonly { readonly used: number }[];
}
export type RemoteProvider = ProviderNode<Contents>;

export const CONTENTS_SELECTION = `traits aggregates { id } capabilities { key value } cordonReason usage: inventories { used }
  inventories { resourceClass total reserved minUnit maxUnit stepSize allocationRatio }`;

/** Fetches all providers, or those of the trees `rootIds`. Parents precede their children. */
export async function fetchProviders<Fields = Contents>(
  client: Client,
  selection: string,
  rootIds?: Iterable<string>,
): Promise<ProviderNode<Fields>[]> {
  type Node = Fields & { id: string; name: string; parent: { id: string } | null };
  const filters = rootIds ? Array.from(new Set(rootIds), (inTree) => ({ inTree })) : [{}];
  const pages: Node[][] = [];
  for (const filter of filters) {
    pages.push(await client.queryAllPages('resourceProviders', `id name parent { id } ${selection}`, filter));
  }
  const toProvider = ({ parent, ...node }: Node): ProviderNode<Fields> =>
    ({ ...node, parentId: parent?.id ?? null, children: [] }) as ProviderNode<Fields>;
  const unsorted = pages.flat().map(toProvider);
  const providers = sortParentsFirst(unsorted);
  const byId = new Map(providers.map((provider) => [provider.id, provider]));
  if (byId.size < unsorted.length)
    throw new Error('Providers were moved or deleted while they were being read. Try again');
  for (const provider of providers) byId.get(provider.parentId ?? '')?.children.push(provider);
  return providers;
}

/** Up to this many providers, individual lookups are faster than reading a large fleet. */
export const MAX_LOOKUP_COUNT = 100;

export type Lookup = { readonly id: string } | { readonly name: string };

export interface SelectedProvider {
  readonly id: string;
  readonly name: string;
  readonly cordonReason: string | null;
  readonly root: { readonly id: string };
}

export const PROVIDER_SELECTION = 'id name cordonReason root { id }';

/** Omits a lookup that matches no provider. */
export async function lookUpProviders(client: Client, lookups: readonly Lookup[]): Promise<SelectedProvider[]> {
  const query = `query ($id: ID, $name: String) { provider: resourceProvider(id: $id, name: $name) { ${PROVIDER_SELECTION} } }`;
  const results = lookups.map((lookup) => client.query<{ provider: SelectedProvider | null }>(query, lookup));
  return (await Promise.all(results)).flatMap(({ provider }) => provider ?? []);
}

export function fetchNames(client: Client): Promise<Record<NameKind, string[]>> {
  return client.query('{ resourceClass: resourceClasses trait: traits }');
}

export function fetchAggregates(client: Client): Promise<AggregateRecord[]> {
  return client.queryAllPages('aggregates', 'id name zone metadata { key value }');
}
