import { compareText } from '../domain/input.ts';

// Placement's errors quote values as Python prints them, and clients show those errors to people.

const LINE_WIDTH = 72;
/** Quoted values are truncated at these limits, so that a large or deep body gives a small error. */
const MAX_ITEMS = 50;
const MAX_DEPTH = 16;
const MAX_CHARACTERS = 1000;

/** The items of a Python list or dict. */
interface Container {
  readonly brackets: '[]' | '{}';
  readonly items: (readonly [prefix: string, value: unknown])[];
  readonly isTruncated: boolean;
}

function toContainer(value: object, sorted: boolean): Container {
  const isList = Array.isArray(value);
  const keys = isList ? [] : Object.keys(value);
  if (sorted) keys.sort(compareText);
  const items = isList
    ? value.slice(0, MAX_ITEMS).map((item) => ['', item] as const)
    : keys
        .slice(0, MAX_ITEMS)
        .map((key) => [`${quoteString(key)}: `, (value as Record<string, unknown>)[key]] as const);
  return { brackets: isList ? '[]' : '{}', items, isTruncated: (isList ? value : keys).length > MAX_ITEMS };
}

function quoteString(text: string): string {
  const escaped = JSON.stringify(text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}...` : text);
  if (text.includes("'") && !text.includes('"')) return escaped;
  return `'${escaped.slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
}

function formatOneLine(value: unknown, sorted: boolean, depth: number): string {
  if (typeof value === 'string') return quoteString(value);
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value !== 'object' || value === null) return String(value ?? 'None');
  if (depth > MAX_DEPTH) return '...';
  const { brackets, items, isTruncated } = toContainer(value, sorted);
  const parts = items.map(([prefix, item]) => prefix + formatOneLine(item, sorted, depth + 1));
  return `${brackets[0]}${parts.join(', ')}${isTruncated ? ', ...' : ''}${brackets[1]}`;
}

/** As Python's `repr`. */
export function formatRepr(value: unknown): string {
  return formatOneLine(value, false, 0);
}

/** As Python's `pprint`: keys sorted, and one item per line if `value` and `suffixLength` exceed the width. */
export function formatPretty(value: unknown, column = 0, suffixLength = 0, depth = 0): string {
  const line = formatOneLine(value, true, depth);
  const fits = line.length <= LINE_WIDTH - column - suffixLength;
  if (fits || typeof value !== 'object' || value === null || depth > MAX_DEPTH) return line;
  const { brackets, items, isTruncated } = toContainer(value, true);
  const parts = items.map(([prefix, item], index) => {
    const isLast = index === items.length - 1;
    return prefix + formatPretty(item, column + 1 + prefix.length, isLast ? suffixLength + 1 : 1, depth + 1);
  });
  return `${brackets[0]}${parts.join(`,\n${' '.repeat(column + 1)}`)}${isTruncated ? ', ...' : ''}${brackets[1]}`;
}
