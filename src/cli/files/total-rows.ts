import type { Row } from './csv-rows.ts';
import { interpretNumber } from './numbers.ts';
import type { Column, Table } from './table.ts';

/** Matches "Total", "Summe:" and "Total (2 hosts)", but not the host names "total-1" and "sum01". */
const TOTAL_LABEL =
  /^((grand |sub-?)?tota(ls?|le|ux|al)|(zwischen|gesamt)?summe|(ins)?gesamt(ergebnis)?|sum|somme|suma|average|итого|合计|合計)($|[\s:(])/i;

/** Throws if a row is a spreadsheet's total, which would otherwise become a host or a request. */
export function rejectTotalRows(table: Table, nameColumn: Column | undefined): void {
  const createError = (row: Row, label: string): Error =>
    table.createError(row, nameColumn, `"${label}" looks like a sum. To skip the row, begin it with #`);
  for (const row of table.rows) {
    const name = table.getText(row, nameColumn);
    if (TOTAL_LABEL.test(name)) throw createError(row, name);
  }
  const lastRow = table.rows.at(-1);
  const rowsAbove = table.rows.slice(0, -1);
  if (!lastRow || rowsAbove.length === 0) return;
  const numericColumns = table.columns.filter((column) => interpretNumber(table.getText(lastRow, column))[0]?.value);
  const sumCount = numericColumns.filter((column) => isSum(table, lastRow, rowsAbove, column)).length;
  if (sumCount === 0) return;
  const isAllSums = sumCount === numericColumns.length && rowsAbove.length > 1;
  const label = lastRow.cells.find(
    (cell, index) =>
      (TOTAL_LABEL.test(cell) && rowsAbove.every(({ cells }) => cells[index] !== cell)) ||
      (isAllSums && index === (nameColumn?.index ?? 0) && isOutlier(cell, rowsAbove, index)),
  );
  if (label) throw createError(lastRow, label);
}

function isSum(table: Table, row: Row, rowsAbove: readonly Row[], column: Column): boolean {
  return interpretNumber(table.getText(row, column)).some(({ mark, value }) => {
    const getValue = (other: Row): number =>
      interpretNumber(table.getText(other, column)).find((result) => result.mark === mark)?.value ?? 0;
    return Math.abs(rowsAbove.reduce((sum, other) => sum + getValue(other), 0) - value) < 1e-6;
  });
}

/** Detects a total's label in any language: a word that is no host name, and is unlike the rest of its column. */
function isOutlier(label: string, rows: readonly Row[], columnIndex: number): boolean {
  const getPattern = (text: string): string =>
    text
      .replace(/\p{Lu}+/gu, 'A')
      .replace(/[\p{Ll}\p{Lo}]+/gu, 'a')
      .replace(/\d+/g, '0');
  if (/^([a-z._-]*|[\w.-]*\d[\w.-]*|[\d\s.,'’]+)$/.test(label)) return false;
  return rows.every(({ cells }) => getPattern(cells[columnIndex] ?? '') !== getPattern(label));
}
