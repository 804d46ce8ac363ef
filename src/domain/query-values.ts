import { DomainError } from './errors.ts';
import { isUuid } from './input.ts';
import type { ResourceAmount } from './resources.ts';

// The values of Placement's query strings. The messages are part of its protocol, so they keep its wording.

/** The grammar features that depend on the microversion. */
export interface QuerySyntax {
  readonly forbiddenTraits: boolean;
  readonly anyTraits: boolean;
  readonly repeatedMemberOf: boolean;
  readonly forbiddenAggregates: boolean;
  readonly sameSubtree: boolean;
}

/** An invalid query string. Placement has an error code for some cases. */
export class QueryStringError extends DomainError {
  readonly placementCode: 'duplicate_key' | 'bad_value' | 'missing_value' | undefined;

  constructor(message: string, placementCode?: 'duplicate_key' | 'bad_value' | 'missing_value') {
    super('INVALID', message);
    this.placementCode = placementCode;
  }
}

export interface NameFilter {
  readonly anyOf: string[][];
  readonly forbidden: string[];
}

function createParameterError(message: string): QueryStringError {
  return new QueryStringError(`Invalid query string parameters: ${message}`);
}

export function splitItems(value: string): string[] {
  return value.split(',').map((item) => item.trim());
}

/** The canonical form of a UUID that may be in upper case, in braces, as a URN or without hyphens. */
export function normalizeUuid(text: string): string | undefined {
  if (isUuid(text)) return text.toLowerCase();
  const digits = text.replace(/^(urn:)?(uuid:)?\{?|\}$|-/g, '').toLowerCase();
  return /^(\w{8})(\w{4})(\w{4})(\w{4})(\w{12})$/
    .exec(/^[0-9a-f]{32}$/.test(digits) ? digits : '')
    ?.slice(1)
    .join('-');
}

/** `VCPU:2,MEMORY_MB:1024` */
export function parseResources(value: string): ResourceAmount[] {
  const createFormatError = (actual: string): QueryStringError =>
    new QueryStringError(
      'Badly formed resources parameter. Expected resources query string parameter in form: ' +
        `?resources=VCPU:2,MEMORY_MB:1024. Got: ${actual}.`,
    );
  if (value.trim() === '') throw createFormatError('empty string');
  const seen = new Set<string>();
  return splitItems(value).map((item) => {
    const [resourceClass = '', digits, extra] = item.split(':').map((part) => part.trim());
    if (digits === undefined || extra !== undefined) throw createFormatError(item);
    const createResourceError = (cause: string): QueryStringError =>
      new QueryStringError(`Requested resource ${resourceClass} ${cause}.`);
    if (!/^[+-]?\d+$/.test(digits)) throw createResourceError(`expected positive integer amount. Got: ${digits}`);
    const amount = Number(digits);
    if (amount < 1) throw createResourceError(`requires amount >= 1. Got: ${amount}`);
    if (seen.size === seen.add(resourceClass).size) throw createResourceError('is given more than once');
    return { resourceClass, amount };
  });
}

/** `A,!B`, or `in:A,B`, for each time that the key is given. */
export function parseTraits(
  values: readonly string[],
  syntax: Pick<QuerySyntax, 'forbiddenTraits' | 'anyTraits'>,
): NameFilter {
  const parts = (syntax.anyTraits ? values : values.slice(-1)).map((value) => {
    const text = value.trim();
    return text.startsWith('in:')
      ? parseAnyTrait(text, syntax.anyTraits)
      : parseAllTraits(text, syntax.forbiddenTraits);
  });
  return mergeFilters(parts);
}

function mergeFilters(parts: readonly NameFilter[]): NameFilter {
  return { anyOf: parts.flatMap((part) => part.anyOf), forbidden: parts.flatMap((part) => part.forbidden) };
}

function createTraitError(form: string, actual: string): QueryStringError {
  return createParameterError(`Expected 'required' parameter value of the form: ${form}. ${actual}`);
}

function parseAnyTrait(value: string, isSupported: boolean): NameFilter {
  const form = 'in:HW_CPU_X86_VMX,CUSTOM_MAGIC';
  if (!isSupported)
    throw createParameterError(`The format '${form}' only supported since microversion 1.39. Got: ${value}`);
  const names = splitItems(value.slice('in:'.length));
  if (names.includes('')) throw createTraitError(form, `Got an empty trait in: ${value}`);
  if (names.some((name) => name.startsWith('!'))) {
    throw createParameterError(`The format '${form}' does not support forbidden traits. Got: ${value}`);
  }
  return { anyOf: [[...new Set(names)]], forbidden: [] };
}

function parseAllTraits(value: string, allowsForbidden: boolean): NameFilter {
  const form = `HW_CPU_X86_VMX,${allowsForbidden ? '!' : ''}CUSTOM_MAGIC`;
  const items = splitItems(value);
  const forbidden = items.filter((item) => item.startsWith('!')).map((item) => item.replace(/^!+/, ''));
  if (items.includes('') || forbidden.includes('')) throw createTraitError(form, `Got an empty trait in: ${value}`);
  if (forbidden.length > 0 && !allowsForbidden) throw createTraitError(form, `Got: ${value}`);
  return { anyOf: items.filter((item) => !item.startsWith('!')).map((name) => [name]), forbidden };
}

/** `ID`, `in:ID,ID`, `!ID` or `!in:ID,ID`, for each time that `key` is given. */
export function parseAggregates(key: string, values: readonly string[], syntax: QuerySyntax): NameFilter {
  if (values.length > 1 && !syntax.repeatedMemberOf) {
    throw new QueryStringError(`Multiple ${key} parameters are not supported`);
  }
  const parts = values.map((value): NameFilter => {
    const [, negation, inPrefix, items = ''] = /^(!)?(in:)?(.*)$/s.exec(value.trim()) ?? [];
    if (!inPrefix && items.includes(',')) {
      throw new QueryStringError(
        "Multiple values for 'member_of' must be prefixed with the 'in:' or '!in:' keyword " +
          `using the valid microversion. Got: ${value}`,
      );
    }
    const ids = splitItems(items).map((item) => parseUuidValue(item, "'member_of' parameter to contain valid UUID(s)"));
    if (!negation) return { anyOf: [ids], forbidden: [] };
    if (syntax.forbiddenAggregates) return { anyOf: [], forbidden: ids };
    throw new QueryStringError(`Forbidden ${key} parameters are not supported in the specified microversion`);
  });
  return mergeFilters(parts);
}

export function parseTree(value: string): string {
  return parseUuidValue(value, "'in_tree' parameter to be a format of uuid");
}

function parseUuidValue(value: string, expected: string): string {
  const id = normalizeUuid(value.trim());
  if (id === undefined) throw createParameterError(`Expected ${expected}. Got: ${value}`);
  return id;
}
