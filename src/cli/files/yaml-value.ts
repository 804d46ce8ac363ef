import * as yaml from 'js-yaml';
import type { FieldPath } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { Json } from '../../domain/policy.ts';
import { type FieldErrorFactory, FileError, type TextFile } from './text.ts';
import { createFieldError, toSyntaxError } from './yaml-location.ts';

/** A number or boolean with its source text: where text is expected, 007 must not become 7. */
class Literal {
  readonly value: number | boolean;
  readonly text: string;

  constructor(value: number | boolean, text: string) {
    this.value = value;
    this.text = text;
  }
}

function preserveSourceText(tag: yaml.ScalarTagDefinition<number | boolean>): yaml.ScalarTagDefinition {
  return {
    ...tag,
    resolve(text, ...rest) {
      const value = tag.resolve(text, ...rest);
      return value === yaml.NOT_RESOLVED ? value : new Literal(value, text);
    },
  };
}

const toSourceText = (key: unknown): unknown => (key instanceof Literal ? key.text : key);

const OPTIONS: yaml.LoadOptions = {
  maxDepth: LIMITS.inputDepth,
  maxTotalMergeKeys: LIMITS.fileValues,
  schema: yaml.CORE_SCHEMA.withTags(
    yaml.mergeTag,
    [yaml.boolCoreTag, yaml.intCoreTag, yaml.floatCoreTag].map(preserveSourceText),
    {
      ...yaml.mapTag,
      addPair: (map, key, value) => yaml.mapTag.addPair(map, toSourceText(key), value),
      has: (map, key) => yaml.mapTag.has(map, toSourceText(key)),
    } satisfies typeof yaml.mapTag,
  ),
};

interface ParseContext {
  readonly file: TextFile;
  /** Bounds alias expansion, which can be exponential in the file size. */
  remainingValueCount: number;
}

/** A node of a YAML or JSON document, with its source location. */
export class YamlValue {
  readonly #node: unknown;
  readonly #context: ParseContext;
  /** The first segment is the index of the document. */
  readonly #path: FieldPath;

  private constructor(node: unknown, context: ParseContext, path: FieldPath) {
    this.#node = node;
    this.#context = context;
    this.#path = path;
  }

  /** Returns the non-empty documents of `file`. JSON is parsed as a subset of YAML. */
  static parseDocuments(file: TextFile): YamlValue[] {
    const context = { file, remainingValueCount: LIMITS.fileValues };
    try {
      const documents = yaml.loadAll(file.text, OPTIONS);
      return documents.flatMap((node, index) => (node === null ? [] : new YamlValue(node, context, [index])));
    } catch (error) {
      throw toSyntaxError(file, error);
    }
  }

  /** Undefined if the field is omitted. */
  get value(): unknown {
    return this.#node instanceof Literal ? this.#node.value : this.#node;
  }

  get createError(): FieldErrorFactory {
    return (rest, message) => createFieldError(this.#context.file, OPTIONS, [...this.#path, ...rest], message);
  }

  get isMap(): boolean {
    const { value } = this;
    return typeof value === 'object' && value !== null && !Array.isArray(value);
  }

  /** The source text of a scalar. */
  asText(): string {
    const text = toSourceText(this.#node);
    if (typeof text === 'string') return text;
    throw this.createError([], text === undefined ? 'is missing' : 'must be text');
  }

  asJson(): Json {
    if (this.isMap) return Object.fromEntries(this.asEntries().map(([key, value]) => [key, value.asJson()]));
    return Array.isArray(this.#node) ? this.asList().map((item) => item.asJson()) : (this.value as Json);
  }

  /** Calls `read`, unless the value is null or omitted. */
  readOptional<T>(read: (value: YamlValue) => T): T | null | undefined {
    return this.#node === undefined || this.#node === null ? this.#node : read(this);
  }

  asList(): YamlValue[] {
    if (!Array.isArray(this.#node)) throw this.createError([], 'must be a list');
    return this.#node.map((item, index) => this.#createChild(index, item));
  }

  asEntries(): [string, YamlValue][] {
    if (!this.isMap) throw this.createError([], 'must be a map of "key: value"');
    return Object.entries(this.#node as object).map(([key, value]) => [key, this.#createChild(key, value)]);
  }

  /** Returns the fields `keys` of a map. Any other field is an error, unless it begins with "x-". */
  asFields<const Key extends string>(...keys: Key[]): Record<Key, YamlValue> {
    const fields = new Map(this.asEntries());
    const [unknownKey, ...otherKeys] = fields
      .keys()
      .filter((key) => !keys.includes(key as Key) && !key.startsWith('x-'));
    if (unknownKey !== undefined) {
      const others = otherKeys.length > 0 ? `, nor is ${otherKeys.join(' or ')}` : '';
      throw this.createError([unknownKey], `is not a field here${others}. The fields are: ${keys.join(', ')}`);
    }
    return Object.fromEntries(keys.map((key) => [key, fields.get(key) ?? this.#createChild(key, undefined)])) as never;
  }

  #createChild(segment: string | number, node: unknown): YamlValue {
    const createLimitError = (limit: string): FileError =>
      new FileError(this.#context.file.path, null, null, `exceeds the limit of ${limit} after alias expansion`);
    if (--this.#context.remainingValueCount < 0) throw createLimitError(`${LIMITS.fileValues} values`);
    if (this.#path.length > LIMITS.inputDepth) throw createLimitError(`${LIMITS.inputDepth} levels of nesting`);
    return new YamlValue(node, this.#context, [...this.#path, segment]);
  }
}
