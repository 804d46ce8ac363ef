import type { Prisma } from '../store/generated/client.ts';
import type PrismaTypes from '../store/generated/pothos.ts';

// A Prisma type is resolved from a row, or from the record that a command or the log provides: a payload shows what
// its commit wrote, without a database read. A record has numbers where a row has a Date or a bigint.

type ColumnValue<Value> = Value extends Date | bigint
  ? Value | number
  : Value extends string[]
    ? readonly string[]
    : Value;

export type RowOrRecord<Row> = {
  readonly [Column in keyof Row]: Prisma.JsonArray extends Row[Column] ? unknown : ColumnValue<Row[Column]>;
};

/** Pothos's generated model types, with each `Shape` widened to accept records. */
export type Models = {
  [Name in keyof PrismaTypes]: Omit<PrismaTypes[Name], 'Shape'> & { Shape: RowOrRecord<PrismaTypes[Name]['Shape']> };
};
