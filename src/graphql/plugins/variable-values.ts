import { type GraphQLResolveInfo, type GraphQLSchema, isObjectType, type VariableValues } from 'graphql';

const CONVERTED = Symbol('variableValues');

type FlatVariables = Record<string, unknown> & { [CONVERTED]?: VariableValues };

const adaptedSchemas = new WeakSet<GraphQLSchema>();

/**
 * graphql-jit 0.10 passes `info.variableValues` as a flat map. graphql 17, and through it Pothos's Prisma plugin,
 * expects `{ sources, coerced }`. This wraps each resolver of `schema` that declares the `info` parameter.
 */
export function adaptVariableValues(schema: GraphQLSchema): void {
  if (adaptedSchemas.has(schema)) return;
  adaptedSchemas.add(schema);
  for (const type of Object.values(schema.getTypeMap())) {
    if (!isObjectType(type) || type.name.startsWith('__')) continue;
    for (const field of Object.values(type.getFields())) {
      const { resolve } = field;
      if (!resolve || resolve.length < 4) continue;
      field.resolve = (source, args, context, info) => resolve(source, args, context, convertInfo(info));
    }
  }
}

function convertInfo(info: GraphQLResolveInfo): GraphQLResolveInfo {
  // Only graphql-jit omits `getAbortSignal`. It creates a new `info` for each call.
  if (info.getAbortSignal !== undefined) return info;
  const coerced = info.variableValues as unknown as FlatVariables;
  // Pothos keys its caches on this object, so there is one for each execution. `sources` is read only for a variable
  // inside a custom scalar's literal, and such an operation is not compiled.
  coerced[CONVERTED] ??= { sources: {}, coerced };
  (info as { variableValues: VariableValues }).variableValues = coerced[CONVERTED];
  return info;
}
