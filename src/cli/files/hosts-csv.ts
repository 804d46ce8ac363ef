import { isIPv4 } from 'node:net';
import type { ProviderTreeInput } from '../../commands/sync-provider-trees.ts';
import type { CapabilityValue } from '../../domain/capability.ts';
import type { FieldPath } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { Row } from './csv-rows.ts';
import type { FileEntry, FleetDescription, ImpliedAggregate } from './description.ts';
import { classifyHostColumns, type HostColumns, type InventoryField, NAME_KEYS } from './host-columns.ts';
import { RangeExpander } from './host-ranges.ts';
import { interpretNumber, isNumericCode } from './numbers.ts';
import type { CsvOptions } from './options.ts';
import { type Column, Table } from './table.ts';
import type { FileError, TextFile } from './text.ts';
import { rejectTotalRows } from './total-rows.ts';

export function parseHostsCsv(file: TextFile, options: CsvOptions): FleetDescription {
  return new HostsParser(new Table(file, NAME_KEYS, options)).parse();
}

/** The name of the aggregate for one metadata value: "rack-7" for both "7" and "rack-7". */
export function formatAggregateName(key: string, value: string): string {
  return value.toLowerCase().startsWith(key.toLowerCase()) ? value : `${key}-${value}`;
}

/** One provider of a row. A row whose name has a range has several. */
interface NamedRow {
  readonly name: string;
  readonly parentName: string;
  readonly row: Row;
}

/** A field that has no column is undefined, so that the server keeps its value. */
class HostsParser {
  readonly #table: Table;
  readonly #columns: HostColumns;
  readonly #rowsByName = new Map<string, NamedRow>();
  /** The key of roots is empty. */
  readonly #rowsByParent = new Map<string, NamedRow[]>();
  readonly #visitedNames = new Set<string>();
  readonly #impliedAggregates = new Map<string, FileEntry<ImpliedAggregate>>();
  readonly #hasVersions = new Map<Column, boolean>();

  constructor(table: Table) {
    this.#table = table;
    this.#columns = classifyHostColumns(table);
  }

  parse(): FleetDescription {
    // Without a `providers` section, a truncated file does not make `--prune` delete every host.
    if (this.#table.rows.length === 0) return {};
    rejectTotalRows(this.#table, this.#columns.name);
    this.#indexRows();
    const roots = (this.#rowsByParent.get('') ?? []).map((root) => this.#parseProvider(root, 1));
    const orphan = this.#rowsByName.values().find(({ name }) => !this.#visitedNames.has(name));
    if (orphan) {
      const message = `"${orphan.parentName}" is not a host of this file, nor below one`;
      throw this.#table.createError(orphan.row, this.#columns.parent, message);
    }
    return {
      impliedAggregates: [...this.#impliedAggregates.values()],
      providers: roots.map((input) => ({ input, createError: this.#createError.bind(this, input) })),
    };
  }

  #indexRows(): void {
    const [table, columns] = [this.#table, this.#columns];
    const expander = new RangeExpander();
    for (const row of table.rows) {
      const createError = (message: string): FileError => table.createError(row, columns.name, message);
      const pattern = table.getText(row, columns.name);
      const parentPattern = table.getText(row, columns.parent);
      if (pattern === '') throw createError('is empty');
      const namedRows = table.getText(row, columns.id)
        ? [{ name: pattern, parentName: parentPattern, row }]
        : expander
            .expand(parentPattern, createError)
            .flatMap(({ name: parentName, bindings }) =>
              expander.expand(pattern, createError, bindings).map(({ name }) => ({ name, parentName, row })),
            );
      for (const namedRow of namedRows) {
        if (this.#rowsByName.has(namedRow.name)) throw createError(`"${namedRow.name}" is given more than once`);
        this.#rowsByName.set(namedRow.name, namedRow);
        this.#rowsByParent.getOrInsert(namedRow.parentName, []).push(namedRow);
      }
    }
  }

  #parseProvider({ name, row }: NamedRow, depth: number): ProviderTreeInput {
    const [table, columns] = [this.#table, this.#columns];
    if (depth > LIMITS.treeDepth) {
      throw table.createError(row, columns.parent, `A tree may be at most ${LIMITS.treeDepth} levels deep`);
    }
    this.#visitedNames.add(name);
    if (table.columns.length > 1 && row.cells.filter(Boolean).length === 1 && !this.#rowsByParent.has(name)) {
      const message = `"${name}" looks like a note, not a host. To skip the row, begin it with #`;
      throw table.createError(row, columns.name, message);
    }
    const splitCell = (column: Column, separator: RegExp): string[] =>
      table
        .getText(row, column)
        .split(separator)
        .flatMap((part) => part.trim() || []);
    // A device is in its host's zone and rack, whatever was copied down the column.
    const implied = depth === 1 ? this.#addImpliedAggregates(row) : [];
    return {
      id: table.getText(row, columns.id) || undefined,
      name,
      inventories: columns.inventories.size > 0 ? this.#parseInventories(row) : undefined,
      traits: columns.traits && splitCell(columns.traits, /[\s,;|]/).map((trait) => trait.toUpperCase()),
      aggregates: columns.aggregates && [...new Set([...splitCell(columns.aggregates, /[\n,;|]/), ...implied])],
      capabilities: columns.capabilities.size > 0 ? this.#parseCapabilities(row) : undefined,
      cordonReason: columns.cordonReason && (table.getText(row, columns.cordonReason) || null),
      children: this.#rowsByParent.get(name)?.map((child) => this.#parseProvider(child, depth + 1)),
    };
  }

  /** Returns the names of the aggregates. */
  #addImpliedAggregates(row: Row): string[] {
    const table = this.#table;
    return [[null, this.#columns.zone] as const, ...this.#columns.metadata].flatMap(([key, column]) => {
      const value = table.getText(row, column);
      if (value === '') return [];
      const input =
        key === null
          ? { name: value, zone: value }
          : { name: formatAggregateName(key, value), metadata: [{ key, value }] };
      const createError = (_: FieldPath, message: string): FileError => table.createError(row, column, message);
      this.#impliedAggregates.getOrInsert(JSON.stringify(input), { input, createError });
      return input.name;
    });
  }

  #parseInventories(row: Row): ProviderTreeInput['inventories'] {
    const table = this.#table;
    return [...this.#columns.inventories].flatMap(([resourceClass, fields]) => {
      if (!fields.total)
        throw table.createError(table.header, undefined, `${resourceClass} has no column for its total`);
      const total = table.getNumber(row, fields.total);
      const values = Object.entries(fields).map(([field, column]) => [field, table.getNumber(row, column)]);
      return total ? [{ resourceClass, ...Object.fromEntries(values), total }] : [];
    });
  }

  #parseCapabilities(row: Row): ProviderTreeInput['capabilities'] {
    return [...this.#columns.capabilities]
      .filter(([, column]) => this.#table.getText(row, column) !== '')
      .map(([key, column]) => ({ key, value: this.#parseCapability(row, column) }));
  }

  #parseCapability(row: Row, column: Column): CapabilityValue {
    const table = this.#table;
    const cell = table.getText(row, column);
    if (/^(true|false)$/i.test(cell)) return cell.toLowerCase() === 'true';
    const hasVersions = this.#hasVersions.getOrInsertComputed(column, () =>
      table.rows.some((other) => isVersion(table.getText(other, column))),
    );
    const marks = interpretNumber(cell).map(({ mark }) => mark);
    if (marks.length === 0 || (hasVersions && cell.includes('.'))) return cell;
    const isGrouped = cell.includes('.') && marks.includes(',') && table.getDecimalMark(column) === ',';
    return isNumericCode(cell) && !isGrouped ? cell : (table.getNumber(row, column) as number);
  }

  #createError(provider: ProviderTreeInput, [field, index, ...rest]: FieldPath, message: string): FileError {
    const child = field === 'children' && provider.children?.[Number(index)];
    if (child) return this.#createError(child, rest, message);
    const { inventories, capabilities, metadata: _, ...fieldColumns } = this.#columns;
    const inventory = inventories.get(provider.inventories?.[Number(index)]?.resourceClass ?? '');
    const columns: Record<string, Column | undefined> = {
      ...fieldColumns,
      inventories: inventory?.[rest[0] as InventoryField] ?? inventory?.total,
      capabilities: capabilities.get(provider.capabilities?.[Number(index)]?.key ?? ''),
    };
    const { row } = this.#rowsByName.get(provider.name) as NamedRow;
    return this.#table.createError(row, columns[String(field)], message);
  }
}

/** Whether `cell` is a version such as 1.2.3, or an IPv4 address, and not a number such as 1.048.576. */
function isVersion(cell: string): boolean {
  return isIPv4(cell) || (/^\d+(\.\d+){2,}$/.test(cell) && interpretNumber(cell).length === 0);
}
