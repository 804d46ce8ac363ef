import type { RecordKind, Records } from '../domain/change.ts';
import type { Allocation } from '../domain/consumer.ts';
import type { Inventory } from '../domain/inventory.ts';
import type { Prisma } from './generated/client.ts';
import { MODELS } from './generated/tables.ts';

/** An SQL type, or "time": milliseconds in a record and timestamptz in a row. */
export type ColumnType = 'text' | 'text[]' | 'uuid' | 'int8' | 'float8' | 'bool' | 'json' | 'jsonb' | 'time';

export type Row = Readonly<Record<string, unknown>>;

export interface Table {
  readonly name: string;
  readonly key: readonly string[];
  readonly columns: Readonly<Record<string, ColumnType>>;
}

/** The table of a kind of record. One list in the record may have a table of its own, with a row for each item. */
export interface RecordTable extends Table {
  /** The first column of the key holds the record's id, and the second orders the items. */
  readonly list?: Table & { readonly field: string };
}

type ToJson<Value> = Value extends Date | bigint ? number : Value;
type Scalars<Model extends Prisma.ModelName> = Prisma.TypeMap['model'][Model]['payload']['scalars'];
/** A row of `Model` as the store reads and writes it: times and big integers are numbers. */
export type TableRow<Model extends Prisma.ModelName> = {
  readonly [Column in keyof Scalars<Model>]: ToJson<Scalars<Model>[Column]>;
};

/** The column that numbers the items of a list that has no order of its own. */
export const POSITION = 'position';

/** Compiles only if the record `Fields` and the model have the same fields. The error names any other. */
function mapRecord<Fields>() {
  return <Model extends Table>(
    model: Model & {
      columns: Record<keyof Fields, unknown> & Record<Exclude<keyof Model['columns'], keyof Fields>, never>;
    },
  ): Table => model;
}

const INVENTORIES = mapRecord<Inventory & { providerId: string }>()(MODELS.Inventory);
const ALLOCATIONS = mapRecord<Allocation & { consumerId: string; position: number }>()(MODELS.Allocation);
const { id, generation, updatedAt } = MODELS.Provider.columns;

export const TABLES: Readonly<Record<RecordKind, RecordTable>> = {
  resourceClass: mapRecord<Records['resourceClass']>()(MODELS.ResourceClass),
  trait: mapRecord<Records['trait']>()(MODELS.Trait),
  aggregate: mapRecord<Records['aggregate']>()(MODELS.Aggregate),
  provider: {
    ...mapRecord<Omit<Records['provider'], 'inventories'>>()(MODELS.Provider),
    list: { ...INVENTORIES, field: 'inventories' },
  },
  stamp: mapRecord<Records['stamp']>()({ ...MODELS.Provider, columns: { id, generation, updatedAt } }),
  consumer: {
    ...mapRecord<Omit<Records['consumer'], 'allocations'>>()(MODELS.Consumer),
    list: { ...ALLOCATIONS, field: 'allocations' },
  },
  policy: mapRecord<Records['policy']>()(MODELS.Policy),
  policyRevision: mapRecord<Records['policyRevision']>()(MODELS.PolicyRevision),
  serverGroup: mapRecord<Records['serverGroup']>()(MODELS.ServerGroup),
  quota: mapRecord<Records['quota']>()(MODELS.Quota),
  queue: mapRecord<Records['queue']>()(MODELS.Queue),
  queueItem: mapRecord<Records['queueItem']>()(MODELS.QueueItem),
  token: mapRecord<Records['token']>()(MODELS.Token),
};
