import {
  type GraphQLField,
  GraphQLID,
  type GraphQLOutputType,
  type GraphQLResolveInfo,
  GraphQLString,
  getArgumentValues,
  getNullableType,
  isLeafType,
  isListType,
  type VariableValues,
} from 'graphql';
import { JsonWriter } from '../../lib/json-writer.ts';
import type { Context } from '../context.ts';
import type { SelectedField } from './selections.ts';

// An executor builds the result as objects, which JSON.stringify then traverses. For 1,000 candidates, the two cost
// several times as much as the search. A printer builds JSON text directly from the source objects, and reuses the text
// of a source that recurs. It throws on any error or promise.

/** The number of sources that a `TextCache` holds. A candidate's parts recur within it, or in the next candidate. */
const TEXT_CACHE_SIZE = 8;
/** A cache that begins with more misses than this is not used for the rest of the reply. */
const MAX_INITIAL_MISSES = 64;
/** A string that needs no escaping. Testing for one is faster than JSON.stringify. */
const PLAIN_STRING = /^[ !#-[\]-~]*$/;

/** A ring buffer of the last sources that one printer printed, with their texts. */
class TextCache {
  readonly sources: unknown[] = [];
  readonly texts: string[] = [];
  insertCount = 0;
  hasHit = false;
}

interface PrintState {
  readonly context: Context;
  readonly variables: VariableValues;
  readonly textCaches: readonly TextCache[];
}

type Printer = (source: unknown, state: PrintState) => string;

interface FieldPrinter {
  /** The quoted response key, with the preceding brace or comma. */
  readonly prefix: string;
  /** Defined if the field has no resolver, so that `resolve` only reads this property. */
  readonly property?: string | undefined;
  readonly resolve: (source: unknown, state: PrintState) => unknown;
  readonly print: Printer;
  /** Defined if the field is a list. */
  readonly printItem?: Printer | undefined;
}

/** Returns a function that prints the whole response to a query whose only root field is `rootField`. */
export function compilePrinter(
  rootField: SelectedField,
): (context: Context, variables: VariableValues) => Promise<Buffer> {
  const compiler = new PrinterCompiler();
  const resolveRoot = createResolver(rootField);
  const fields = compiler.compileFields(rootField.children);
  let previousLength = 0;
  return async (context, variables) => {
    const writer = new JsonWriter({ expectedLength: previousLength, slicer: context.budget.slicer });
    const textCaches = Array.from({ length: compiler.cacheCount }, () => new TextCache());
    const state = { context, variables, textCaches };
    context.budget.executorSlicesLists = true;
    const root = resolveRoot({}, state);
    // These are resolved before the first `await`, so that all of them see the same commit.
    const values = fields.map((field) => field.resolve(root, state));
    writer.write(`{"data":${formatPrefix(rootField, 0)}`);
    for (const [index, { prefix, print, printItem }] of fields.entries()) {
      if (printItem) {
        await writer.write(`${prefix}[`).writeItems(values[index] as unknown[], (item) => printItem(item, state));
        writer.write(']');
      } else writer.write(prefix + print(values[index], state));
    }
    const bytes = writer.write('}}}').toBytes();
    previousLength = bytes.length;
    return bytes;
  };
}

class PrinterCompiler {
  cacheCount = 0;
  /** Equal selections share a printer, and therefore its `TextCache`. */
  readonly #printers = new Map<string, Printer>();

  compileFields(fields: readonly SelectedField[]): FieldPrinter[] {
    return fields.map((field, index): FieldPrinter => {
      const { definition, parentType, children } = field;
      const prefix = formatPrefix(field, index);
      // Below the root, the only valid field without a definition is __typename.
      if (!definition) {
        return { prefix, resolve: () => parentType?.name, print: printLeaf };
      }
      const nullableType = getNullableType(definition.type);
      const printItem = isListType(nullableType) ? this.#compileType(nullableType.ofType, children) : undefined;
      const property = definition.resolve ? undefined : definition.name;
      const print = this.#compileType(definition.type, children);
      return { prefix, property, resolve: createResolver(field), print, printItem };
    });
  }

  #compileType(type: GraphQLOutputType, fields: readonly SelectedField[]): Printer {
    return this.#printers.getOrInsertComputed(`${type} ${getSelectionKey(fields)}`, (): Printer => {
      const nullableType = getNullableType(type);
      const printNull = (): string => {
        if (nullableType !== type) throw new Error(`A value of type ${type} is null`);
        return 'null';
      };
      if (isLeafType(nullableType)) {
        const coerce = nullableType.coerceOutputValue.bind(nullableType);
        const isText = nullableType === GraphQLString || nullableType === GraphQLID;
        return (value) =>
          value == null ? printNull() : printLeaf(isText && typeof value === 'string' ? value : coerce(value));
      }
      const print = isListType(nullableType)
        ? createListPrinter(this.#compileType(nullableType.ofType, fields), fields)
        : createObjectPrinter(this.compileFields(fields));
      const cacheIndex = this.cacheCount++;
      return (source, state) => (source == null ? printNull() : printOrReuse(print, source, state, cacheIndex));
    });
  }
}

function formatPrefix({ node: { alias, name } }: SelectedField, index: number): string {
  return `${index === 0 ? '{' : ','}"${(alias ?? name).value}":`;
}

function printLeaf(value: unknown): string {
  if (Number.isFinite(value)) return `${value}`;
  return typeof value === 'string' && PLAIN_STRING.test(value) ? `"${value}"` : JSON.stringify(value);
}

function printOrReuse(print: Printer, source: unknown, state: PrintState, cacheIndex: number): string {
  const cache = state.textCaches[cacheIndex] as TextCache;
  if (!cache.hasHit && cache.insertCount > MAX_INITIAL_MISSES) return print(source, state);
  const { sources, texts } = cache;
  const cachedIndex = sources.indexOf(source);
  if (cachedIndex >= 0) {
    cache.hasHit = true;
    return texts[cachedIndex] as string;
  }
  const text = print(source, state);
  const index = cache.insertCount++ % TEXT_CACHE_SIZE;
  sources[index] = source;
  texts[index] = text;
  return text;
}

/**
 * Generates code, because a loop over `fields` would make every property read and call megamorphic. The code has only
 * indexes and JSON string literals.
 */
function createObjectPrinter(fields: readonly FieldPrinter[]): Printer {
  const declarations = fields.map((_, index) => `{ print: print${index}, resolve: resolve${index} }`);
  const terms = fields.map(({ prefix, property }, index) => {
    const value = property ? `source[${JSON.stringify(property)}]` : `resolve${index}(source, state)`;
    return `${JSON.stringify(prefix)} + print${index}(${value}, state)`;
  });
  return new Function('fields', `const [${declarations}] = fields; return (source, state) => ${terms.join('+')} + '}'`)(
    fields,
  );
}

function createListPrinter(printItem: Printer, fields: readonly SelectedField[]): Printer {
  // `join` copies, and returns a flat string that is cheap to reuse. At outer levels it would copy that text again.
  if (fields.every(({ children }) => children.length === 0)) {
    return (items, state) => `[${(items as readonly unknown[]).map((item) => printItem(item, state)).join()}]`;
  }
  return (items, state) => {
    let text = '';
    for (const item of items as readonly unknown[])
      text += text ? `,${printItem(item, state)}` : printItem(item, state);
    return `[${text}]`;
  };
}

function createResolver({ node, definition, parentType }: SelectedField): FieldPrinter['resolve'] {
  const field = definition as GraphQLField<unknown, unknown>;
  const { name, resolve, args } = field;
  if (!resolve) return (source) => (source as Record<string, unknown>)[name];
  // A resolver that needs more of `info`, such as a Prisma field's, throws, and the executor runs the query.
  const partialInfo = { fieldName: name, fieldNodes: [node], parentType, getAbortSignal: () => undefined };
  const info = partialInfo as unknown as GraphQLResolveInfo;
  return (source, { context, variables }) => {
    const value = resolve(source, args.length > 0 ? getArgumentValues(field, node, variables) : {}, context, info);
    if (!(value instanceof Promise)) return value;
    value.catch(() => {});
    throw new Error(`The resolver of ${name} is asynchronous`);
  };
}

/** Fields with arguments are distinguished by their offset in the query text. */
function getSelectionKey(fields: readonly SelectedField[]): string {
  const getFieldKey = ({ node: { alias, name, arguments: args }, children }: SelectedField): string =>
    `${alias?.value}:${name.value}@${args?.[0]?.loc?.start}{${getSelectionKey(children)}}`;
  return fields.map(getFieldKey).join();
}
