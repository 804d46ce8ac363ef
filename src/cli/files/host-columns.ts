import { isCustomName, STANDARD_NAMES } from '../../domain/names.ts';
import { normalizeTitle } from './spelling.ts';
import type { Column, Table } from './table.ts';

export const NAME_KEYS = ['NAME', 'HOST', 'HOSTNAME', 'HOST_NAME'];

export const CLASS_ALIASES: ReadonlyMap<string, string> = new Map([
  ['VCPUS', 'VCPU'],
  ['MEMORY_MIB', 'MEMORY_MB'],
  ['DISK_GIB', 'DISK_GB'],
]);

const INVENTORY_FIELDS = {
  RESERVED: 'reserved',
  MIN_UNIT: 'minUnit',
  MAX_UNIT: 'maxUnit',
  STEP_SIZE: 'stepSize',
  ALLOCATION_RATIO: 'allocationRatio',
  RATIO: 'allocationRatio',
  TOTAL: 'total',
} as const;
export type InventoryField = (typeof INVENTORY_FIELDS)[keyof typeof INVENTORY_FIELDS];

const FIELD_KEYS = {
  name: NAME_KEYS,
  id: ['ID', 'UUID'],
  parent: ['PARENT'],
  traits: ['TRAITS'],
  aggregates: ['AGGREGATES'],
  zone: ['ZONE', 'AVAILABILITY_ZONE'],
  cordonReason: ['CORDONREASON', 'CORDON_REASON'],
};

/** The meaning of each column in a table of hosts. */
export interface HostColumns extends Partial<Record<keyof typeof FIELD_KEYS, Column>> {
  /** By resource class. */
  readonly inventories: Map<string, Partial<Record<InventoryField, Column>>>;
  /** By capability key. */
  readonly capabilities: Map<string, Column>;
  /** By aggregate metadata key. */
  readonly metadata: Map<string, Column>;
}

export function classifyHostColumns(table: Table): HostColumns {
  const columns: HostColumns = { inventories: new Map(), capabilities: new Map(), metadata: new Map() };
  const unknownColumns: Column[] = [];
  for (const column of table.columns) {
    const assignColumn = <Field extends string>(fields: Partial<Record<Field, Column>>, field: Field): void => {
      const previous = fields[field];
      if (previous) throw table.createError(table.header, column, `means the same as column "${previous.title}"`);
      fields[field] = column;
    };
    const field = Object.entries(FIELD_KEYS).find(([, keys]) => keys.includes(column.key))?.[0];
    const capabilityKey = /^capability\s*[:.]\s*(.+)/i.exec(column.name)?.[1];
    const metadataKey = column.key === 'RACK' ? 'rack' : /^metadata\s*[:.]\s*(.+)/i.exec(column.name)?.[1];
    const inventory = parseInventoryTitle(column.name);
    if (field) assignColumn(columns, field as keyof typeof FIELD_KEYS);
    else if (capabilityKey) columns.capabilities.set(capabilityKey, column);
    else if (metadataKey && !columns.metadata.has(metadataKey)) columns.metadata.set(metadataKey, column);
    else if (inventory) assignColumn(columns.inventories.getOrInsert(inventory.resourceClass, {}), inventory.field);
    else unknownColumns.push(column);
  }
  const patterns = 'rack, a resource class such as VCPU or CUSTOM_GOLD, VCPU:reserved, capability:KEY or metadata:KEY';
  table.rejectUnknownColumns(unknownColumns, `${Object.keys(FIELD_KEYS).join(', ')}, ${patterns}`);
  const [membershipColumn] = columns.zone ? [columns.zone] : columns.metadata.values();
  if (membershipColumn && !columns.aggregates) {
    const message = `needs a column "aggregates" beside it, which may be empty: together they are all of a host's aggregates`;
    throw table.createError(table.header, membershipColumn, message);
  }
  return columns;
}

/** Maps a normalised column title, such as VCPUS, to its resource class. */
export function parseResourceClass(key: string): string | undefined {
  const name = CLASS_ALIASES.get(key) ?? key;
  return STANDARD_NAMES.resourceClass.has(name) || isCustomName(name) ? name : undefined;
}

/** Parses "VCPU", "VCPU:reserved" and "vcpu allocation ratio". A custom class can end in any word, so it needs ":". */
function parseInventoryTitle(title: string): { resourceClass: string; field: InventoryField } | undefined {
  if (title.startsWith('#')) return undefined;
  const [prefix = '', suffix] = title.split(/[:.]/, 2).map(normalizeTitle);
  const resourceClass = parseResourceClass(prefix);
  if (resourceClass && suffix === undefined) return { resourceClass, field: 'total' };
  for (const [key, field] of Object.entries(INVENTORY_FIELDS)) {
    if (resourceClass && suffix?.replaceAll('_', '') === key.replaceAll('_', '')) return { resourceClass, field };
    const hasSuffix = suffix === undefined && prefix.endsWith(`_${key}`);
    const prefixClass = hasSuffix && parseResourceClass(prefix.slice(0, -key.length - 1));
    if (prefixClass) return { resourceClass: prefixClass, field };
  }
  return undefined;
}
