import { z } from 'zod';
import { DomainError } from './errors.ts';
import {
  asZodTransform,
  compareText,
  keyValueListInput,
  labelInput,
  listInput,
  textInput,
  withNullDefault,
} from './input.ts';
import { LIMITS } from './limits.ts';

export type CapabilityValue = number | string | boolean | readonly string[];

/** A typed attribute of a provider. It is matched, never consumed. */
export interface Capability {
  readonly key: string;
  readonly value: CapabilityValue;
}

const CAPABILITY_OPERATORS = [
  'EQ',
  'NE',
  'LT',
  'LTE',
  'GT',
  'GTE',
  'ONE_OF',
  'CONTAINS',
  'CONTAINS_ALL',
  'HAS_SUBSTRING',
  'EXISTS',
] as const;
export type CapabilityOperator = (typeof CAPABILITY_OPERATORS)[number];

export interface CapabilityFilter {
  readonly key: string;
  readonly operator: CapabilityOperator;
  readonly value: CapabilityValue | null;
}

const stringValueInput = textInput(4096, 0);
const capabilityValueInput: z.ZodType<CapabilityValue, CapabilityValue> = z.union(
  // JSON has no -0, so adding 0 keeps the index equal to what is stored.
  [z.number().transform((value) => value + 0), stringValueInput, z.boolean(), listInput(stringValueInput)],
  'must be a number, a boolean, text without NUL or a list of such texts',
);

export const capabilitiesInput = keyValueListInput(capabilityValueInput, LIMITS.capabilitiesPerProvider);

interface Operand {
  readonly description: string;
  accepts(value: CapabilityValue | null): boolean;
}
const ANY: Operand = { description: 'a value', accepts: (value) => value !== null };
const ORDERED: Operand = {
  description: 'a number or a string',
  accepts: (value) => typeof value === 'number' || typeof value === 'string',
};
const STRING: Operand = { description: 'a string', accepts: (value) => typeof value === 'string' };
const LIST: Operand = { description: 'a list of strings', accepts: Array.isArray };
const OPERANDS: Record<CapabilityOperator, Operand> = {
  EQ: ANY,
  NE: ANY,
  LT: ORDERED,
  LTE: ORDERED,
  GT: ORDERED,
  GTE: ORDERED,
  ONE_OF: LIST,
  CONTAINS: STRING,
  CONTAINS_ALL: LIST,
  HAS_SUBSTRING: STRING,
  EXISTS: { description: 'no value', accepts: (value) => value === null || value === true },
};

function checkOperand(filter: CapabilityFilter): CapabilityFilter {
  const { accepts, description } = OPERANDS[filter.operator];
  if (accepts(filter.value)) return filter;
  throw new DomainError('INVALID', `${filter.operator} on "${filter.key}" takes ${description}`, { field: ['value'] });
}

export const capabilityFiltersInput = listInput(
  z
    .object({ key: labelInput, operator: z.enum(CAPABILITY_OPERATORS), value: withNullDefault(capabilityValueInput) })
    .transform(asZodTransform(checkOperand)),
  LIMITS.capabilitiesPerProvider,
);

/** The numeric value, or NaN. Inventory tools often report numbers as text. */
export function parseCapabilityNumber(value: CapabilityValue | undefined): number {
  if (typeof value === 'number') return value;
  return typeof value === 'string' && /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(value) ? Number(value) : NaN;
}

/** The operand's type decides how to compare. NaN means that the two cannot be compared. */
function compareValues(actual: CapabilityValue, operand: CapabilityValue): number {
  if (typeof operand === 'number') return parseCapabilityNumber(actual) - operand;
  if (typeof operand === 'object' || typeof actual === 'object') {
    if (typeof operand !== typeof actual) return NaN;
    return compareText(JSON.stringify([actual].flat().sort()), JSON.stringify([operand].flat().sort()));
  }
  // Flavors use Python's capitalized booleans, so the comparison ignores case.
  const isBoolean = typeof actual === 'boolean' || typeof operand === 'boolean';
  if (isBoolean) return compareText(String(actual).toLowerCase(), String(operand).toLowerCase());
  return compareText(String(actual), operand);
}

function containsItem(actual: CapabilityValue, part: string): boolean {
  return (typeof actual === 'object' ? actual : String(actual)).includes(part);
}

/** A provider that lacks the key, or whose value cannot be compared, fails every comparison, NE included. */
export function matchesCapability(actual: CapabilityValue | undefined, { operator, value }: CapabilityFilter): boolean {
  if (actual === undefined) return false;
  if (operator === 'EXISTS' || value === null) return true;
  switch (operator) {
    case 'EQ':
      return compareValues(actual, value) === 0;
    case 'NE':
      return Math.abs(compareValues(actual, value)) > 0;
    case 'LT':
      return compareValues(actual, value) < 0;
    case 'LTE':
      return compareValues(actual, value) <= 0;
    case 'GT':
      return compareValues(actual, value) > 0;
    case 'GTE':
      return compareValues(actual, value) >= 0;
    case 'ONE_OF':
      return (value as readonly string[]).some((choice) => compareValues(actual, choice) === 0);
    case 'CONTAINS':
      return containsItem(actual, value as string);
    case 'CONTAINS_ALL':
      return (value as readonly string[]).every((part) => containsItem(actual, part));
    case 'HAS_SUBSTRING':
      return [actual].flat().some((element) => String(element).includes(value as string));
  }
}
