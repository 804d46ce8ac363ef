import type { AggregateRecord } from '../../domain/aggregate.ts';
import { isUuid } from '../../domain/input.ts';
import { type Inventory, inventoryInput } from '../../domain/inventory.ts';
import type { PolicySpec } from '../../domain/policy.ts';
import type { ProviderContents } from '../../domain/provider.ts';
import type { RemoteProvider } from '../client/remote-fleet.ts';
import type { QuotaInput } from '../files/description.ts';

/** A record in the format of a fleet file. `export` prints these, and `apply` compares them. */
export type FileRecord = Readonly<Record<string, unknown>>;

/** Returns the name, or else the id, by which a file refers to an aggregate. */
export type AggregateNamer = (id: string) => string;

/** A later aggregate overrides an earlier one with the same id. A name that is a UUID would be parsed as an id. */
export function createAggregateNamer(
  aggregates: readonly { id?: string | null; name?: string | null }[],
): AggregateNamer {
  const names = new Map(aggregates.filter(({ name }) => name !== undefined).map(({ id, name }) => [id, name]));
  return (id) => {
    const name = names.get(id);
    return name && !isUuid(name) ? name : id;
  };
}

function toObject(entries: readonly { key: string; value: unknown }[]): FileRecord {
  return Object.fromEntries(entries.map(({ key, value }) => [key, value]));
}

export function serializeAggregate({ id, name, zone, metadata }: Partial<AggregateRecord>): FileRecord {
  return { id, name, zone, metadata: metadata && toObject(metadata) };
}

/** Omits fields that have their default, and returns only the total if all do. */
function serializeInventory({ resourceClass, total, ...fields }: Inventory): FileRecord | number {
  const defaults = inventoryInput.parse({ resourceClass, total });
  const overrides = Object.entries(fields).filter(([key, value]) => value !== defaults[key as keyof Inventory]);
  return overrides.length === 0 ? total : { total, ...Object.fromEntries(overrides) };
}

/** A field that is null or undefined becomes undefined. */
export function serializeContents(
  { inventories, traits, aggregates, capabilities }: ProviderContents,
  getName: AggregateNamer,
): FileRecord {
  const inventoryEntries = inventories?.map((inventory) => [inventory.resourceClass, serializeInventory(inventory)]);
  return {
    inventories: inventoryEntries && Object.fromEntries(inventoryEntries),
    traits: traits ?? undefined,
    aggregates: aggregates?.map(getName).sort(),
    capabilities: capabilities ? toObject(capabilities) : undefined,
  };
}

/** An absent cordon is omitted, so that applying an older export does not end a host's maintenance. */
export function serializeRemoteContents(provider: RemoteProvider, getName: AggregateNamer): FileRecord {
  const aggregates = provider.aggregates.map(({ id }) => id);
  return {
    ...serializeContents({ ...provider, aggregates }, getName),
    ...omitNulls({ cordonReason: provider.cordonReason }),
  };
}

/** Omits fields that have their default. */
export function serializePolicy(policy: PolicySpec, getName: AggregateNamer): FileRecord {
  const { aggregateId, projectId, serviceClass } = policy.scope;
  const scope = omitNulls({ aggregate: aggregateId && getName(aggregateId), projectId, serviceClass });
  return omitNulls({
    name: policy.name,
    scope: Object.keys(scope).length > 0 ? scope : null,
    priority: policy.priority || null,
    filters: policy.filters.length > 0 ? policy.filters.map(omitNulls) : null,
    weighers: policy.weighers.length > 0 ? policy.weighers.map(omitNulls) : null,
    strategy: policy.strategy,
    allowedProjects: policy.allowedProjects,
  });
}

export function serializeResourceLimit(limit: QuotaInput['maximum'] | null | undefined): FileRecord | undefined {
  if (limit === undefined) return undefined;
  const amounts = limit?.resources?.map(({ resourceClass, amount }) => [resourceClass, amount]) ?? [];
  return omitNulls({
    consumers: limit?.consumers ?? null,
    resources: amounts.length > 0 ? Object.fromEntries(amounts) : null,
    traitResources: limit?.traitResources?.length
      ? limit.traitResources.map(({ resourceClass, trait, amount }) => ({ resourceClass, trait, amount }))
      : null,
  });
}

export function omitNulls(fields: object): FileRecord {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
}
