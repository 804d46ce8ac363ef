export type DecimalMark = '.' | ',';

const NUMBER_PATTERNS: Record<DecimalMark, RegExp> = {
  '.': /^[+-]?(?<whole>\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.(?<fraction>\d+))?(e(?<exponent>[+-]?\d+))?$/i,
  ',': /^[+-]?(?<whole>\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,(?<fraction>\d+))?(e(?<exponent>[+-]?\d+))?$/i,
};

/** Exceeds the length of any double, in any locale. */
const MAX_NUMBER_LENGTH = 40;

export interface NumberInterpretation {
  readonly mark: DecimalMark;
  readonly value: number;
  /** Significant digits are missing, as in 1.05E+06, which is how a narrow spreadsheet column shows 1048576. */
  readonly isRounded: boolean;
}

/** Parses `cell` under each decimal mark: "1,024" has two interpretations, "1,5" one, and "many" none. */
export function interpretNumber(cell: string): NumberInterpretation[] {
  if (cell.length > MAX_NUMBER_LENGTH) return [];
  const text = cell.replace(/\s/g, ' ');
  return (['.', ','] as const).flatMap((mark) => {
    const { whole = '', fraction = '', exponent = '0' } = NUMBER_PATTERNS[mark].exec(text)?.groups ?? {};
    if (whole + fraction === '') return [];
    const value = Number(`${text.startsWith('-') ? '-' : ''}${whole.replace(/\D/g, '')}.${fraction}e${exponent}`);
    return [{ mark, value, isRounded: Number(exponent) > fraction.length }];
  });
}

/** The decimal mark that unambiguous cells, such as "1,5" and "1.048.576", imply. Undefined if none or both. */
export function inferDecimalMark(cells: readonly string[]): DecimalMark | undefined {
  const unambiguous = cells.map(interpretNumber).filter(({ length }) => length === 1);
  const marks = new Set(unambiguous.flat().map(({ mark }) => mark));
  return marks.size === 1 ? [...marks][0] : undefined;
}

/** Whether `text` is a version or identifier that conversion to a number would alter: 1.10, 0123, 0x10de, 12e4. */
export function isNumericCode(text: string): boolean {
  return /^[+-]?(0[\dxo][\da-f]*|\d{16,}|\d+\.\d*0|\d+e\d+)$/i.test(text) && String(Number(text)) !== text;
}
