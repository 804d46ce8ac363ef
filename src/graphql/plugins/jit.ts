import {
  type ArgumentNode,
  type ExecutionArgs,
  execute,
  type GraphQLSchema,
  getNamedType,
  isScalarType,
  isSpecifiedScalarType,
  Kind,
  type ObjectFieldNode,
  subscribe,
  TypeInfo,
  visit,
  visitWithTypeInfo,
} from 'graphql';
import { type CompiledQuery, compileQuery, isCompiledQuery } from 'graphql-jit';
import { memoizeByOperation, type Operation } from './documents.ts';
import type { BerthPlugin } from './operation-context.ts';
import { walkFields } from './selections.ts';
import { adaptVariableValues } from './variable-values.ts';

/** Compilation is synchronous, and for more fields than this it would block other requests. */
const MAX_COMPILED_FIELDS = 200;

/**
 * Executes queries and mutations with graphql-jit, and whatever that cannot compile with graphql-js.
 * `@envelop/graphql-jit` compiles every operation, including those that `compileOperation` must exclude.
 */
export function useJit(schema: GraphQLSchema): BerthPlugin {
  adaptVariableValues(schema);
  const getCompiledQuery = memoizeByOperation(compileOperation);
  const executeCompiled = (args: ExecutionArgs): ReturnType<typeof execute> =>
    getCompiledQuery(args)?.query(args.rootValue, args.contextValue, args.variableValues) ?? execute(args);
  return {
    onExecute: ({ setExecuteFn }) => setExecuteFn(executeCompiled),
    onSubscribe: ({ setSubscribeFn }) => setSubscribeFn(subscribe),
  };
}

function compileOperation(operation: Operation): CompiledQuery | undefined {
  const { schema, document, definition, fields } = operation;
  if (walkFields(fields).toArray().length > MAX_COMPILED_FIELDS || hasVariableInsideScalar(operation)) return undefined;
  const compiled = compileQuery(schema, document, definition.name?.value, { disablingCapturingStackErrors: true });
  if (!isCompiledQuery(compiled)) throw new AggregateError(compiled.errors ?? []);
  return compiled;
}

/** graphql-jit evaluates a literal such as `options: { key: $key }` at compile time, without the variable. */
function hasVariableInsideScalar({ schema, document }: Operation): boolean {
  const typeInfo = new TypeInfo(schema);
  let isFound = false;
  const inspectValue = ({ value }: ArgumentNode | ObjectFieldNode): false | undefined => {
    const type = getNamedType(typeInfo.getInputType());
    if (!isScalarType(type) || isSpecifiedScalarType(type) || value.kind === Kind.VARIABLE) return undefined;
    visit(value, {
      Variable() {
        isFound = true;
      },
    });
    return false;
  };
  visit(document, visitWithTypeInfo(typeInfo, { Argument: inspectValue, ObjectField: inspectValue }));
  return isFound;
}
