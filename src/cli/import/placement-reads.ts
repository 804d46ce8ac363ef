import { z } from 'zod';
import type { ImportedConsumer, ImportedFleet, ImportedProvider } from '../../commands/import-fleet.ts';
import { consumerIdInput } from '../../domain/consumer.ts';
import { compareText, labelInput, uuidInput } from '../../domain/input.ts';
import type { Inventory } from '../../domain/inventory.ts';
import { symbolicNameInput } from '../../domain/names.ts';
import { providerNameInput } from '../../domain/provider.ts';
import { normalizeUuid } from '../../domain/query-values.ts';
import type { ResourceAmount } from '../../domain/resources.ts';
import { UNKNOWN_TYPE } from '../../rest/claim-format.ts';
import { readInventories } from '../../rest/inventory-format.ts';
import { fromAmounts } from '../../rest/resources.ts';
import type { PlacementClient } from './placement-client.ts';

// Every list in a result is sorted, so that equal records compare equal.

export type ProviderState = Omit<ImportedProvider, 'usage'>;
export type ListedProvider = Pick<ProviderState, 'id' | 'name' | 'parentId' | 'generation'>;

/** What Placement can list in bulk. */
export interface Outline {
  readonly providers: Map<string, ListedProvider>;
  readonly names: ImportedFleet['names'];
}

/** One consumer's allocation on one provider. */
export interface ProviderAllocation {
  readonly consumerId: string;
  readonly consumerGeneration: number | undefined;
  readonly resources: readonly ResourceAmount[];
}

const sortUnique = (items: string[]): string[] => [...new Set(items)].sort();

export function sortByClass<Item extends { readonly resourceClass: string }>(items: readonly Item[]): Item[] {
  return items.toSorted((a, b) => compareText(a.resourceClass, b.resourceClass));
}

const aggregateId = z
  .string()
  .transform((text) => normalizeUuid(text) ?? text)
  .pipe(uuidInput);
const amounts = z.record(symbolicNameInput, z.int());
const resources = amounts.transform(fromAmounts).transform(sortByClass);

const providersResponse = z.object({
  resource_providers: z.array(
    z.object({
      uuid: uuidInput,
      name: providerNameInput,
      generation: z.int(),
      parent_provider_uuid: uuidInput.nullable(),
    }),
  ),
});
const classesResponse = z.object({ resource_classes: z.array(z.object({ name: symbolicNameInput })) });
const traitsResponse = z.object({ traits: z.array(symbolicNameInput).transform(sortUnique) });
const aggregatesResponse = z.object({ aggregates: z.array(aggregateId).transform(sortUnique) });
const usagesResponse = z.object({ usages: amounts });
const allocationsResponse = z.object({
  allocations: z.record(z.string(), z.object({ resources, consumer_generation: z.int().optional() })),
});
const inventoriesResponse = z.object({
  inventories: z.record(
    symbolicNameInput,
    z.object({
      total: z.int(),
      reserved: z.int(),
      min_unit: z.int(),
      max_unit: z.int(),
      step_size: z.int(),
      allocation_ratio: z.number(),
    }),
  ),
});
const consumerResponse = z.object({
  allocations: z.record(uuidInput, z.object({ resources })),
  // A consumer without allocations has none of these.
  project_id: labelInput.optional(),
  user_id: labelInput.optional(),
  consumer_generation: z.int().default(0),
  consumer_type: labelInput.default(UNKNOWN_TYPE),
});

export async function readOutline(client: PlacementClient): Promise<Outline> {
  const { resource_providers: listed } = await client.getJson('/resource_providers', providersResponse);
  const { resource_classes: classes } = await client.getJson('/resource_classes', classesResponse);
  const { traits } = await client.getJson('/traits', traitsResponse);
  const providers = listed.map(({ uuid: id, parent_provider_uuid: parentId, ...rest }) => ({ id, parentId, ...rest }));
  return {
    providers: new Map(providers.map((provider) => [provider.id, provider])),
    names: { resourceClass: sortUnique(classes.map(({ name }) => name)), trait: traits },
  };
}

export async function readProvider(client: PlacementClient, listed: ListedProvider): Promise<ProviderState> {
  const path = `/resource_providers/${listed.id}`;
  const response = await client.getJson(`${path}/inventories`, inventoriesResponse);
  // The response has every field, so none is undefined.
  const inventories = sortByClass(readInventories(response)) as Inventory[];
  const { traits } = await client.getJson(`${path}/traits`, traitsResponse);
  return { ...listed, inventories, traits, aggregates: await readAggregates(client, listed) };
}

export async function readAggregates(client: PlacementClient, { id }: ListedProvider): Promise<string[]> {
  return (await client.getJson(`/resource_providers/${id}/aggregates`, aggregatesResponse)).aggregates;
}

export async function readUsage(
  client: PlacementClient,
  { id, inventories }: ProviderState,
): Promise<Record<string, number>> {
  if (inventories.length === 0) return {};
  return (await client.getJson(`/resource_providers/${id}/usages`, usagesResponse)).usages;
}

export async function readAllocations(
  client: PlacementClient,
  { id, inventories }: ProviderState,
): Promise<ProviderAllocation[]> {
  if (inventories.length === 0) return [];
  const { allocations } = await client.getJson(`/resource_providers/${id}/allocations`, allocationsResponse);
  return Object.entries(allocations).map(([consumerId, allocation]) => ({
    consumerId,
    consumerGeneration: allocation.consumer_generation,
    resources: allocation.resources,
  }));
}

/** Undefined if the consumer has no allocations. */
export async function readConsumer(client: PlacementClient, id: string): Promise<ImportedConsumer | undefined> {
  const response = await client.getJson(`/allocations/${encodeURIComponent(id)}`, consumerResponse);
  const { project_id: projectId, user_id: userId, consumer_type: type } = response;
  if (projectId === undefined || userId === undefined) return undefined;
  return {
    id: consumerIdInput.parse(id),
    projectId,
    userId,
    type: type === UNKNOWN_TYPE ? null : type,
    generation: response.consumer_generation,
    allocations: Object.entries(response.allocations)
      .map(([providerId, { resources }]) => ({ group: '', providerId, resources }))
      .sort((a, b) => compareText(a.providerId, b.providerId)),
  };
}
