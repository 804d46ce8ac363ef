import SchemaBuilder, {
  BasePlugin,
  type FieldNullability,
  type InputFieldMap,
  type PothosOutputFieldConfig,
  type SchemaTypes,
  type TypeParam,
} from '@pothos/core';
import { defaultFieldResolver, type GraphQLFieldResolver } from 'graphql';
import type { Action } from '../service/access.ts';
import type { Context } from './context.ts';

export const FIELD_RULES = 'fieldRules';

declare global {
  export namespace PothosSchemaTypes {
    export interface Plugins<Types extends SchemaTypes> {
      fieldRules: FieldRules<Types>;
    }
    export interface FieldOptions<
      Types extends SchemaTypes,
      ParentShape,
      Type extends TypeParam<Types>,
      Nullable extends FieldNullability<Type>,
      Args extends InputFieldMap,
      ResolveShape,
      ResolveReturnShape,
    > {
      /**
       * Equivalent to `authScopes: { access }`, for a type that a reply holds thousands of. scope-auth makes such a
       * field several times slower; this is one map lookup.
       */
      access?: Action;
    }
  }
}

type Resolver = GraphQLFieldResolver<unknown, Context>;

const ROOT_KINDS: readonly string[] = ['Query', 'Mutation', 'Subscription'];

/** Applies the query budget and `access`, and leaves a field that needs neither without a resolver. */
class FieldRules<Types extends SchemaTypes> extends BasePlugin<Types> {
  /** Publishes the required action in the description, and as `extensions.access` for the check before a mutation. */
  override onOutputFieldConfig(field: PothosOutputFieldConfig<Types>): PothosOutputFieldConfig<Types> {
    const { authScopes } = field.pothosOptions;
    if (!authScopes && ROOT_KINDS.includes(field.kind)) throw new Error(`${field.kind}.${field.name} needs authScopes`);
    const access = field.pothosOptions.access ?? (authScopes as { access?: Action } | undefined)?.access;
    if (!access) return field;
    const description = field.description && `${field.description} Needs \`${access}\`.`;
    return { ...field, description, extensions: { ...field.extensions, access } };
  }

  override wrapResolve<Wrapped>(resolver: Wrapped, field: PothosOutputFieldConfig<Types>): Wrapped {
    const { access } = field.pothosOptions;
    let resolve = resolver as Resolver;
    if (field.type.kind === 'List' && resolve !== defaultFieldResolver) resolve = withListCost(resolve);
    if (field.kind === 'Query') resolve = withTimeSlicing(resolve);
    return (access ? withAuthorization(resolve, access) : resolve) as Wrapped;
  }
}

function withAuthorization(resolve: Resolver, action: Action): Resolver {
  return (parent, args, context, info) => {
    context.authorize(action);
    return resolve(parent, args, context, info);
  };
}

/** A list's length is not known before execution, so its items are charged once it is resolved. */
function withListCost(resolve: Resolver): Resolver {
  return (parent, args, context, info) => {
    const chargeIfList = (items: unknown): unknown =>
      Array.isArray(items) ? context.budget.chargeList(items, info) : items;
    const items = resolve(parent, args, context, info);
    return items instanceof Promise ? items.then(chargeIfList) : chargeIfList(items);
  };
}

function withTimeSlicing(resolve: Resolver): Resolver {
  return (parent, args, context, info) => context.budget.runOrEnqueue(() => resolve(parent, args, context, info));
}

SchemaBuilder.registerPlugin(FIELD_RULES, FieldRules);
