import { setImmediate } from 'node:timers/promises';
import { type ExecutionArgs, type ExecutionResult, getNamedType, getVariableValues, isObjectType } from 'graphql';
import { memoizeByOperation, type Operation } from './documents.ts';
import type { BerthPlugin, OperationContext } from './operation-context.ts';
import { compilePrinter } from './printer.ts';
import { type SelectedField, walkFields } from './selections.ts';

/** Prints the result of a query without the executor if its only root field has the extension `isBulky`. */
export function useBytePrinter(): BerthPlugin {
  const getPrinter = memoizeByOperation((operation) => isPrintable(operation) && createQueryPrinter(operation));
  return {
    onExecute({ args, executeFn, setExecuteFn }) {
      const printQuery = getPrinter(args);
      if (!printQuery) return;
      setExecuteFn(async (executionArgs: ExecutionArgs) => {
        try {
          return new PrintedResult(await printQuery(executionArgs));
        } catch {
          // The printer handles neither errors nor promises. A query has no side effects, so the executor can repeat it.
          await setImmediate();
          (executionArgs.contextValue as OperationContext).reset();
          return executeFn(executionArgs);
        }
      });
    },
  };
}

/** The printer evaluates neither directives nor type conditions. */
function isPrintable({ fields }: Operation): boolean {
  if (fields.length !== 1 || !fields[0]?.definition?.extensions.isBulky) return false;
  return walkFields(fields).every(({ uses, definition, children }) => {
    const type = getNamedType(definition?.type);
    return (
      uses.every(({ directives }) => directives.length === 0) &&
      children.every((child) => isObjectType(type) && child.uses.every(({ parentType }) => parentType === type))
    );
  });
}

function createQueryPrinter({ schema, definition, fields }: Operation): (args: ExecutionArgs) => Promise<Buffer> {
  const print = compilePrinter(fields[0] as SelectedField);
  return ({ contextValue, variableValues }) => {
    const coercion = getVariableValues(schema, definition.variableDefinitions ?? [], variableValues ?? {}, {
      maxErrors: 1,
    });
    if (coercion.errors) throw coercion.errors[0];
    return print(contextValue as OperationContext, coercion.variableValues);
  };
}

/** Yoga sends `bytes` as they are, unless another plugin reads `data`, adds `extensions` or copies the result. */
class PrintedResult {
  /** One getter for all results. V8 would keep a getter's closure, and so the reply, until a major collection. */
  static readonly #DATA_PROPERTY = {
    enumerable: true,
    get(this: PrintedResult): ExecutionResult['data'] {
      this.#data ??= (JSON.parse(this.#bytes.toString()) as ExecutionResult).data;
      return this.#data;
    },
  };
  #data: ExecutionResult['data'];
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    Object.defineProperties(this, {
      data: PrintedResult.#DATA_PROPERTY,
      stringify: { value: (sent: ExecutionResult) => (this.#data || sent.extensions ? JSON.stringify(sent) : bytes) },
    });
  }
}
