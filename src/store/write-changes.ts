import { isDeepStrictEqual } from 'node:util';
import { type Change, getChangeKey, type RecordKind } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import { writeReleasedConsumers } from './released-consumers.ts';
import { POSITION, type RecordTable, type Row, TABLES, type Table } from './tables.ts';
import { type CommitTime, writeUsageIntervals } from './usage-intervals.ts';
import type { Operation, WriteBatch } from './write-batch.ts';

/** A record before and after a commit. */
interface Transition<Record = object> {
  before: Record | null;
  after: Record | null;
}

/** Reduces all the changes of one record to one. A provider's generation changes merge into its other changes, if it has any. */
function coalesceChanges(changes: Iterable<Change>): Map<RecordKind, Map<string, Transition>> {
  const stamps = new Map<string, Transition>();
  const providers = new Map<string, Transition>();
  const byKind = new Map<RecordKind, Map<string, Transition>>().set('stamp', stamps).set('provider', providers);
  for (const change of changes) {
    const { kind, before, after } = change;
    const key = getChangeKey(change);
    const providerTransition = kind === 'stamp' && providers.get(key);
    if (providerTransition) {
      providerTransition.after = { ...providerTransition.after, ...after };
      continue;
    }
    const transitions = byKind.getOrInsertComputed(kind, () => new Map());
    transitions.getOrInsertComputed(key, () => ({ before, after })).after = after;
    if (kind === 'provider') stamps.delete(key);
  }
  return byKind;
}

/** The rows to write to one table. */
class RowChanges {
  readonly #rows: Record<Operation, Row[]> = { insert: [], update: [], delete: [] };
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  add(before: Row | null | undefined, after: Row | null | undefined): void {
    if (after) this.#rows[before ? 'update' : 'insert'].push(after);
    else if (before) this.#rows.delete.push(Object.fromEntries(this.#table.key.map((name) => [name, before[name]])));
  }

  writeTo(batch: WriteBatch): void {
    for (const [operation, rows] of Object.entries(this.#rows)) {
      batch.addRows(operation as Operation, this.#table, rows);
    }
  }
}

type List = NonNullable<RecordTable['list']>;

/** The rows of a record's list, by the second column of their key. */
function getListRows({ field, key }: List, record: Row | null): Map<unknown, Row> {
  const [owner, order] = key as [string, string];
  const rows = new Map<unknown, Row>();
  for (const item of (record?.[field] ?? []) as Row[]) {
    const row: Record<string, unknown> = { [owner]: record?.id, ...item };
    if (order === POSITION) row[POSITION] = rows.size;
    rows.set(row[order], row);
  }
  return rows;
}

function writeLists(batch: WriteBatch, list: List, transitions: Iterable<Transition>): void {
  const rows = new RowChanges(list);
  for (const { before, after } of transitions) {
    const stored = getListRows(list, before as Row | null);
    for (const [key, item] of getListRows(list, after as Row | null)) {
      if (!isDeepStrictEqual(stored.get(key), item)) rows.add(stored.get(key), item);
      stored.delete(key);
    }
    for (const item of stored.values()) rows.add(item, null);
  }
  rows.writeTo(batch);
}

/** Adds to `batch` the writes that apply `changes` to the tables. */
export function writeChanges(batch: WriteBatch, changes: readonly Change[], commit: CommitTime): void {
  writeReleasedConsumers(batch, changes);
  for (const [kind, transitions] of coalesceChanges(changes)) {
    const table = TABLES[kind];
    const { list } = table;
    const rows = new RowChanges(table);
    for (const { before, after } of transitions.values()) {
      rows.add(before as Row | null, (after && list ? { ...after, [list.field]: undefined } : after) as Row | null);
    }
    rows.writeTo(batch);
    if (list) writeLists(batch, list, transitions.values());
    if (kind === 'consumer')
      writeUsageIntervals(batch, transitions.values() as Iterable<Transition<ConsumerRecord>>, commit);
  }
}
