import Papa from 'papaparse';
import { FileError, type TextFile } from './text.ts';

const DELIMITERS = [',', ';', '\t', '|'];
/** The header must be within this many rows. Rows above it are a title. */
const HEADER_SEARCH_ROWS = 50;

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

/** Returns the header and the non-empty rows below it, split by the delimiter that gives the header the most cells. */
export function parseCsv(file: TextFile, isHeader: (row: Row) => boolean): { header: Row; rows: Row[] } | undefined {
  const countCells = ({ cells }: Row): number => cells.filter(Boolean).length;
  const [best] = DELIMITERS.flatMap((delimiter) =>
    splitRows(file, delimiter, HEADER_SEARCH_ROWS)
      .filter(isHeader)
      .map((header) => ({ delimiter, header })),
  ).sort((a, b) => countCells(b.header) - countCells(a.header));
  if (!best) return undefined;
  return { header: best.header, rows: splitRows(file, best.delimiter).filter(({ line }) => line > best.header.line) };
}

/** With `preview`, parses only that many rows, and ignores quoting errors, because `delimiter` may be wrong. */
function splitRows({ path, text }: TextFile, delimiter: string, preview = 0): Row[] {
  const rows: Row[] = [];
  let line = 1;
  let offset = 0;
  Papa.parse<string[]>(text, {
    delimiter,
    newline: '\n',
    preview,
    step({ data, errors: [error], meta: { cursor } }) {
      if (error && !preview) throw new FileError(path, line, null, `${error.message}. Check the quotes in this row`);
      const cells = data.map((cell) => cell.trim());
      if (cells.some(Boolean)) rows.push({ line, cells });
      line += text.slice(offset, cursor).split('\n').length - 1;
      offset = cursor;
    },
  });
  return rows;
}
