import type { SchemaObject } from 'ajv';
import { GROUP_KEYS, GROUP_SUFFIX } from '../domain/query-string.ts';
import type { Schema } from './validator.ts';
import type { Version } from './versions.ts';

// The input schema of each route. Error messages quote them, so their form is part of the protocol.

type Fields = Record<string, SchemaObject | false>;

const NAME_PATTERN = '^[A-Z0-9_]+$';
const UUID_PATTERN = '^[0-9a-fA-F-]{36}$';
const STRING = { type: 'string' };
const TEXT = { type: ['string'] };
const INTEGER = { type: 'integer' };
const UUID = { ...STRING, format: 'uuid' };
const LABEL = { ...STRING, minLength: 1, maxLength: 255 };

/** An object without additional properties. A field whose schema is `false` is omitted. */
function buildObjectSchema(required: Fields, optional: Fields = {}): SchemaObject {
  const listPresentFields = (fields: Fields): [string, unknown][] =>
    Object.entries(fields).filter(([, schema]) => schema);
  const names = listPresentFields(required).map(([name]) => name);
  return {
    type: 'object',
    properties: Object.fromEntries(listPresentFields({ ...required, ...optional })),
    ...(names.length > 0 && { required: names }),
    additionalProperties: false,
  };
}

function buildMapSchema(keyPattern: string, value: SchemaObject, minProperties: number): SchemaObject {
  return { type: 'object', minProperties, patternProperties: { [keyPattern]: value }, additionalProperties: false };
}

export interface Generation {
  resource_provider_generation: number;
}
const GENERATION = { resource_provider_generation: INTEGER };

export interface ProviderBody {
  name: string;
  uuid?: string;
  parent_provider_uuid?: string | null;
}

function buildProviderSchema(version: Version, optional: Fields): SchemaObject {
  const parent = version.nestedProviders && { anyOf: [UUID, { type: 'null' }] };
  return buildObjectSchema({ name: { ...STRING, maxLength: 200 } }, { ...optional, parent_provider_uuid: parent });
}
export const getCreateProviderSchema: Schema<ProviderBody> = (version) => buildProviderSchema(version, { uuid: UUID });
export const getUpdateProviderSchema: Schema<ProviderBody> = (version) => buildProviderSchema(version, {});

export const getProvidersQuerySchema: Schema<Partial<Record<'name' | 'uuid' | 'resources' | 'in_tree', string>>> = (
  version,
) =>
  buildObjectSchema(
    {},
    {
      name: STRING,
      uuid: UUID,
      member_of: version.providersByAggregate && STRING,
      resources: version.providersByResources && STRING,
      in_tree: version.nestedProviders && UUID,
      required: version.providersByTraits && STRING,
    },
  );

export interface InventoryBody {
  total: number;
  reserved?: number;
  min_unit?: number;
  max_unit?: number;
  step_size?: number;
  allocation_ratio?: number;
}
export interface InventoriesBody extends Generation {
  inventories: Record<string, InventoryBody>;
}

function buildInventorySchema(required: Fields): SchemaObject {
  const positive = { ...INTEGER, minimum: 1, maximum: 2 ** 31 - 1 };
  return buildObjectSchema(
    { total: positive, ...required },
    {
      ...GENERATION,
      reserved: { ...positive, minimum: 0 },
      min_unit: positive,
      max_unit: positive,
      step_size: positive,
      allocation_ratio: { type: 'number', maximum: 3.40282e38 },
    },
  );
}
export const getInventorySchema: Schema<InventoryBody & Generation> = () => buildInventorySchema(GENERATION);
export const getCreateInventorySchema: Schema<InventoryBody & { resource_class: string }> = () =>
  buildInventorySchema({ resource_class: { ...STRING, pattern: NAME_PATTERN } });
export const getInventoriesSchema: Schema<InventoriesBody> = () =>
  buildObjectSchema({
    ...GENERATION,
    inventories: { type: 'object', patternProperties: { [NAME_PATTERN]: buildInventorySchema({}) } },
  });

export const getAggregatesSchema: Schema<string[] | ({ aggregates: string[] } & Generation)> = (version) => {
  const aggregates = { type: 'array', items: UUID, uniqueItems: true };
  return version.aggregateGenerations ? buildObjectSchema({ aggregates, ...GENERATION }) : aggregates;
};

export const getTraitsSchema: Schema<{ traits: string[] } & Generation> = () =>
  buildObjectSchema({ traits: { type: 'array', items: LABEL }, ...GENERATION });
export const getTraitsQuerySchema: Schema<{ name?: string; associated?: string }> = () =>
  buildObjectSchema({}, { name: STRING, associated: STRING });

export const getResourceClassSchema: Schema<{ name: string }> = () =>
  buildObjectSchema({ name: { ...STRING, pattern: '^CUSTOM_[A-Z0-9_]+$', maxLength: 255 } });

export type Amounts = Record<string, number>;
export interface ClaimBody {
  allocations: Record<string, { resources: Amounts }> | { resource_provider: { uuid: string }; resources: Amounts }[];
  project_id?: string;
  user_id?: string;
  consumer_generation?: number | null;
  consumer_type?: string;
}
export type ClaimsBody = Record<string, ClaimBody>;

function buildClaimSchema(version: Version, mayBeEmpty: boolean): SchemaObject {
  const resources = buildMapSchema(NAME_PATTERN, { ...INTEGER, minimum: 1 }, 1);
  const providerIds = { type: 'array', minItems: 1, items: UUID };
  const mappings = { type: 'object', minProperties: 1, patternProperties: { [GROUP_SUFFIX]: providerIds } };
  return buildObjectSchema(
    {
      allocations: version.allocationsByProvider
        ? buildMapSchema(UUID_PATTERN, buildObjectSchema({ resources }, { generation: INTEGER }), mayBeEmpty ? 0 : 1)
        : {
            type: 'array',
            minItems: 1,
            items: buildObjectSchema({ resource_provider: buildObjectSchema({ uuid: UUID }), resources }),
          },
      project_id: version.claimOwner && LABEL,
      user_id: version.claimOwner && LABEL,
      consumer_generation: version.consumerGenerations && { type: ['integer', 'null'], additionalProperties: false },
      consumer_type: version.consumerTypes && { ...LABEL, pattern: NAME_PATTERN },
    },
    { mappings: version.mappings && mappings },
  );
}
export const getClaimSchema: Schema<ClaimBody> = (version) => buildClaimSchema(version, version.consumerGenerations);
export const getClaimsSchema: Schema<ClaimsBody> = (version) =>
  buildMapSchema(UUID_PATTERN, buildClaimSchema(version, true), 1);

export const getReshaperSchema: Schema<{ inventories: Record<string, InventoriesBody>; allocations: ClaimsBody }> = (
  version,
) =>
  buildObjectSchema({
    inventories: buildMapSchema(UUID_PATTERN, getInventoriesSchema(version), 1),
    allocations: { ...getClaimsSchema(version), minProperties: 0 },
  });

export const getUsagesQuerySchema: Schema<{ project_id: string; user_id?: string; consumer_type?: string }> = (
  version,
) =>
  buildObjectSchema(
    { project_id: LABEL },
    { user_id: LABEL, consumer_type: version.consumerTypes && { ...LABEL, pattern: `${NAME_PATTERN}|^all|^unknown$` } },
  );

export const getCandidatesQuerySchema: Schema<{ limit?: string }> = (version) => {
  const limit = version.candidateLimit && {
    type: ['integer', 'string'],
    pattern: '^[1-9][0-9]*$',
    minimum: 1,
    minLength: 1,
  };
  if (!version.numberedGroups) {
    const filters = { required: version.candidateTraits && TEXT, member_of: version.candidatesByAggregate && TEXT };
    return buildObjectSchema({ resources: STRING }, { limit, ...filters });
  }
  const suffix = version.namedGroups ? GROUP_SUFFIX : '[1-9][0-9]*';
  const groupKeys = GROUP_KEYS.filter((key) => key !== 'in_tree' || version.candidatesInTree);
  const wholeRequest = {
    limit,
    group_policy: { ...STRING, enum: ['none', 'isolate'] },
    root_required: version.rootTraits && TEXT,
    same_subtree: version.sameSubtree && TEXT,
  };
  return {
    ...buildObjectSchema({}, wholeRequest),
    patternProperties: Object.fromEntries(groupKeys.map((key) => [`^${key}(${suffix})?$`, STRING])),
  };
};
