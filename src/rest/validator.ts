import { Ajv, type ErrorObject, type SchemaObject, type ValidateFunction } from 'ajv';
import { normalizeUuid } from '../domain/query-values.ts';
import { HttpError } from './errors.ts';
import { formatPretty, formatRepr } from './python-text.ts';
import type { Version } from './versions.ts';

/** The JSON schema of a body or query at each version. Valid input has type `T`. */
export interface Schema<T> {
  (version: Version): SchemaObject;
  readonly outputType?: T;
}

const QUOTED_CHARACTERS = 16_000;

/** Checks input against schemas, each compiled when a version first needs it. */
export class Validator {
  readonly #ajv = new Ajv({
    strict: false,
    verbose: true,
    validateSchema: false,
    meta: false,
    formats: { uuid: (text: string) => normalizeUuid(text) !== undefined },
  });
  readonly #compiled = new Map<Schema<unknown>, Map<Version, ValidateFunction>>();

  validate<T>(schema: Schema<T>, version: Version, input: unknown, preface: string): T {
    const byVersion = this.#compiled.getOrInsertComputed(schema, () => new Map());
    const validate = byVersion.getOrInsertComputed(version, () => this.#ajv.compile(schema(version)));
    if (validate(input)) return input as T;
    // Only anyOf gives several errors, its own last. A branch whose type matched has the most specific one.
    const errors = validate.errors as ErrorObject[];
    const error = errors.find(({ keyword }) => keyword !== 'type') ?? (errors[0] as ErrorObject);
    throw new HttpError(400, `${preface}: ${formatSchemaError(error, input)}`);
  }
}

/** Formats `error` as Python's jsonschema does, whose messages Placement returns. */
function formatSchemaError(error: ErrorObject, input: unknown): string {
  // Within a branch of an anyOf, both paths start at that branch.
  const [, branch] = /\/anyOf\/(\d+)\//.exec(error.schemaPath) ?? [];
  const schemaSteps = parseJsonPointer(decodeURIComponent(error.schemaPath)).slice(0, -1);
  const schemaPath = (branch ? [branch] : schemaSteps.map(formatRepr)).map((step) => `[${step}]`);
  let value = input;
  const inputPath = parseJsonPointer(branch ? '' : error.instancePath).map((step) => {
    const index = Array.isArray(value) ? step : formatRepr(step);
    value = (value as Record<string, unknown>)[step];
    return `[${index}]`;
  });
  const formatBlock = (shown: unknown): string =>
    formatPretty(shown).slice(0, QUOTED_CHARACTERS).replace(/^/gm, '    ');
  return [
    formatKeywordError(error),
    `Failed validating '${error.keyword}' in schema${schemaPath.join('')}:\n${formatBlock(error.parentSchema)}`,
    `On instance${inputPath.join('')}:\n${formatBlock(error.data)}`,
  ].join('\n\n');
}

function parseJsonPointer(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

function formatKeywordError({ keyword, data, schema, params, parentSchema }: ErrorObject): string {
  if (keyword === 'required') return `${formatRepr(params.missingProperty)} is a required property`;
  if (keyword === 'additionalProperties')
    return formatAdditionalProperties(Object.keys(data as object), parentSchema as SchemaObject);
  const messages: Record<string, string> = {
    type: `is not of type ${[schema].flat().map(formatRepr).join(', ')}`,
    anyOf: 'is not valid under any of the given schemas',
    enum: `is not one of ${formatRepr(schema)}`,
    format: `is not a ${formatRepr(schema)}`,
    pattern: `does not match ${formatRepr(schema)}`,
    minimum: `is less than the minimum of ${formatRepr(schema)}`,
    maximum: `is greater than the maximum of ${formatRepr(schema)}`,
    minLength: 'is too short',
    maxLength: 'is too long',
    minItems: 'is too short',
    uniqueItems: 'has non-unique elements',
    minProperties: 'does not have enough properties',
  };
  return `${formatRepr(data).slice(0, QUOTED_CHARACTERS)} ${messages[keyword]}`;
}

function formatAdditionalProperties(
  keys: readonly string[],
  { properties = {}, patternProperties }: SchemaObject,
): string {
  const patterns = Object.keys(patternProperties ?? {}).sort();
  const expressions = patterns.map((pattern) => new RegExp(pattern));
  const extras = keys.filter(
    (key) => !Object.hasOwn(properties, key) && !expressions.some((expression) => expression.test(key)),
  );
  const isOne = extras.length === 1;
  const names = formatRepr(extras.sort()).slice(1, -1);
  return patternProperties
    ? `${names} ${isOne ? 'does' : 'do'} not match any of the regexes: ${patterns.map(formatRepr).join(', ')}`
    : `Additional properties are not allowed (${names} ${isOne ? 'was' : 'were'} unexpected)`;
}
