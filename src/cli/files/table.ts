import { parseCsv, type Row } from './csv-rows.ts';
import { type DecimalMark, inferDecimalMark, interpretNumber } from './numbers.ts';
import type { CsvOptions } from './options.ts';
import { normalizeTitle } from './spelling.ts';
import { FileError, type TextFile } from './text.ts';

/** Such as #REF!, #NAME?, #DIV/0! and #N/A. */
const FORMULA_ERROR = /^#([A-Z/0]+[!?]|N\/A)$/;

export interface Column {
  readonly index: number;
  /** As written in the file. */
  readonly title: string;
  /** `title` after `--map-column`. */
  readonly name: string;
  /** `name` after `normalizeTitle`. */
  readonly key: string;
}

/** A CSV file as a spreadsheet saves it, without its title, empty rows, comments and ignored columns. */
export class Table {
  readonly header: Row;
  readonly columns: readonly Column[];
  readonly rows: readonly Row[];
  readonly #marks = new Map<Column, DecimalMark | undefined>();
  readonly #path: string;
  readonly #options: CsvOptions;

  /** The header is the first row that has one of `headerKeys`. */
  constructor(file: TextFile, headerKeys: readonly string[], options: CsvOptions) {
    this.#path = file.path;
    this.#options = options;
    const getKey = (title: string): string => normalizeTitle(title) || title;
    const mappings = new Map(options.mapColumn?.map(([title, name]) => [getKey(title), name]));
    const ignoredKeys = new Set(options.ignoreColumn?.map(getKey));
    const createColumn = (title: string, index: number): Column => {
      const name = mappings.get(getKey(title)) ?? title;
      return { index, title, name, key: isComment(name) ? name : getKey(name) };
    };
    const parsed = parseCsv(file, ({ cells }) => cells.map(createColumn).some(({ key }) => headerKeys.includes(key)));
    if (!parsed) {
      const name = headerKeys[0]?.toLowerCase();
      const message = `has no header row with a column "${name}". If it has another title, give --map-column TITLE=${name}`;
      throw new FileError(file.path, null, null, message);
    }
    const { header, rows } = parsed;
    const titled = header.cells.map(createColumn).filter(({ title }) => title && !ignoredKeys.has(getKey(title)));
    const dataRows = rows.filter(({ cells }) => !cells.every((cell, index) => cell === (header.cells[index] ?? '')));
    this.header = header;
    this.columns = titled.filter((column) => !isCommentColumn(column, dataRows));
    this.rows = dataRows.filter((row) => !this.#isCommentRow(row));
    this.#checkShape();
  }

  findColumn(...keys: string[]): Column | undefined {
    return this.columns.find(({ key }) => keys.includes(key));
  }

  /** Empty if `column` is undefined. */
  getText(row: Row, column: Column | undefined): string {
    return (column && row.cells[column.index]) ?? '';
  }

  /** Undefined for an empty cell. An ambiguous cell takes the decimal mark of its column, or is an error. */
  getNumber(row: Row, column: Column | undefined): number | undefined {
    const cell = this.getText(row, column);
    if (!column || cell === '') return undefined;
    let results = interpretNumber(cell);
    const isAmbiguous = (): boolean => results.length > 1 && results[0]?.value !== results[1]?.value;
    const mark = isAmbiguous() ? this.getDecimalMark(column) : this.#options.decimalMark;
    if (mark) results = results.filter((result) => result.mark === mark);

    const [first, second] = results;
    if (!first) {
      throw this.createError(row, column, `"${cell}" is not a number${mark ? ` with "${mark}" as decimal mark` : ''}`);
    }
    if (isAmbiguous()) {
      const hint = 'Write it without separators, or give --decimal-mark . or --decimal-mark ,';
      throw this.createError(row, column, `"${cell}" may mean ${first.value} or ${second?.value}. ${hint}`);
    }
    if (first.isRounded) throw this.createError(row, column, `"${cell}" may have been rounded. Write all its digits`);
    return first.value;
  }

  getDecimalMark(column: Column): DecimalMark | undefined {
    const inferColumnMark = (): DecimalMark | undefined =>
      inferDecimalMark(this.rows.map((row) => this.getText(row, column)));
    return this.#options.decimalMark ?? this.#marks.getOrInsertComputed(column, inferColumnMark);
  }

  /** Unknown columns are errors: ignoring a misspelt resource class would silently drop its amounts. */
  rejectUnknownColumns(columns: readonly Column[], knownColumns: string): void {
    const [first] = columns;
    if (!first) return;
    const titles = columns.map(({ title }) => title).join(', ');
    const problem = columns.length === 1 ? 'is not a known column' : 'are not known columns';
    const hint = `Give --map-column "${first.title}=COLUMN" or --ignore-column "${first.title}"`;
    throw new FileError(this.#path, this.header.line, titles, `${problem}. ${hint}. A column is ${knownColumns}`);
  }

  createError(row: Row, column: Column | undefined, message: string): FileError {
    return new FileError(this.#path, row.line, column?.title ?? null, message);
  }

  #isCommentRow({ cells }: Row): boolean {
    const isSkipped = (index: number): boolean =>
      !!this.header.cells[index] && !this.columns.some((column) => column.index === index);
    const first = cells.find((cell, index) => cell !== '' && !isSkipped(index));
    return first === undefined || (isComment(first) && !FORMULA_ERROR.test(first));
  }

  #checkShape(): void {
    const keys = new Set<string>();
    for (const column of this.columns) {
      if (keys.has(column.key)) throw this.createError(this.header, column, 'two columns have this title');
      keys.add(column.key);
    }
    const cellCount = this.header.cells.findLastIndex(Boolean) + 1;
    for (const row of this.rows) {
      if (row.cells.length < cellCount) {
        const problem = `the row "${row.cells[0]}" has ${row.cells.length} of the header's ${cellCount} cells`;
        throw this.createError(row, undefined, `${problem}. Add the missing ones, or begin the row with # to skip it`);
      }
      const untitled = row.cells.find((cell, index) => cell !== '' && !this.header.cells[index]);
      if (untitled) throw this.createError(row, undefined, `"${untitled}" is in a column that has no title`);
      const invalid = this.columns.find((column) => FORMULA_ERROR.test(this.getText(row, column)));
      if (invalid) throw this.createError(row, invalid, `"${this.getText(row, invalid)}" is the error of a formula`);
    }
  }
}

function isComment(text: string): boolean {
  return text.startsWith('#');
}

/** "# Notes" is a comment and "#" a row number, but in "# Cores", above numbers, "#" means "number of". */
function isCommentColumn({ name, index }: Column, rows: readonly Row[]): boolean {
  if (!isComment(name)) return false;
  const cells = rows.flatMap((row) => row.cells[index] || []);
  const numberCount = cells.filter((cell) => /^\d[\d\s.,'’]*\p{L}*$/u.test(cell)).length;
  return name === '#' || numberCount === 0 || 2 * numberCount < cells.length;
}
