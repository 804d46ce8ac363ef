import SchemaBuilder, { getTypeBrand, type MaybePromise } from '@pothos/core';
import DataloaderPlugin from '@pothos/plugin-dataloader';
import PrismaPlugin from '@pothos/plugin-prisma';
import RelayPlugin from '@pothos/plugin-relay';
import ScopeAuthPlugin from '@pothos/plugin-scope-auth';
import type { CapabilityValue } from '../domain/capability.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Json } from '../domain/policy.ts';
import { Provider } from '../fleet/provider.ts';
import type { Action } from '../service/access.ts';
import { getDatamodel } from '../store/generated/pothos.ts';
import type { Context } from './context.ts';
import { FIELD_RULES } from './field-rules.ts';
import type { Models } from './models.ts';

export interface Types {
  Context: Context;
  PrismaTypes: Models;
  AuthScopes: { authenticated: boolean; access: Action };
  Connection: { countAll: () => MaybePromise<number> };
  DefaultFieldNullability: false;
  DefaultEdgesNullability: false;
  DefaultNodeNullability: false;
  Scalars: {
    ID: { Input: string; Output: string };
    Amount: { Input: number; Output: number };
    CapabilityValue: { Input: CapabilityValue; Output: CapabilityValue };
    DateTime: { Input: number; Output: number | Date };
    JSON: { Input: Json; Output: unknown };
  };
}

export type BerthTypes = PothosSchemaTypes.ExtendDefaultTypes<Types>;

/** The field builder of an input type. */
export type InputFields = PothosSchemaTypes.InputFieldBuilder<BerthTypes, 'InputObject'>;

const PAGE_SIZES = `${LIMITS.defaultPageSize} by default, at most ${LIMITS.pageSize}`;

/** Each noun's file adds its types and root fields. By default, output fields are non-null and inputs are optional. */
export const builder = new SchemaBuilder<Types>({
  plugins: [ScopeAuthPlugin, FIELD_RULES, PrismaPlugin, RelayPlugin, DataloaderPlugin],
  defaultFieldNullability: false,
  scopeAuth: {
    authorizeOnSubscribe: true,
    // `authorize` throws the FORBIDDEN error that both APIs share.
    authScopes: (context) => ({ authenticated: true, access: (action) => Boolean(context.authorize(action)) }),
  },
  prisma: { client: ({ store }) => store.reads.prisma, dmmf: getDatamodel() },
  relay: {
    // `id` is the client's or Placement's identifier, which is unique only within its type.
    idFieldName: 'nodeId',
    idFieldOptions: { description: 'An opaque id that is unique across all types. Pass it to `node`.' },
    nodeTypeOptions: {
      description: 'An entity with a globally unique id.',
      resolveType: (node) => (node instanceof Provider ? 'ResourceProvider' : (getTypeBrand(node) as string)),
    },
    nodeQueryOptions: {
      description: "Any entity, or null. Requires the same permission as the entity's own query.",
      authScopes: { authenticated: true },
      args: { id: { description: 'Its `nodeId`.' } },
    },
    nodesQueryOptions: false,
    nodesOnConnection: { description: 'The items of the page.' },
    edgesFieldOptions: { nullable: false, description: 'The items of the page, with their cursors.' },
    nodeFieldOptions: { nullable: false, description: 'The item.' },
    cursorFieldOptions: { description: 'Pass it as `after` or `before`.' },
    pageInfoFieldOptions: { description: 'The bounds of the page.' },
    pageInfoTypeOptions: { description: 'The bounds of a page.' },
    hasNextPageFieldOptions: { description: 'Whether items follow. With `last`: whether `before` was given.' },
    hasPreviousPageFieldOptions: { description: 'Whether items precede. With `first`: whether `after` was given.' },
    startCursorFieldOptions: { description: 'Pass it as `before` for the previous page. Null on an empty page.' },
    endCursorFieldOptions: { description: 'Pass it as `after` for the next page. Null on an empty page.' },
    firstArgOptions: { description: `The page size, counted from the start of the range: ${PAGE_SIZES}.` },
    lastArgOptions: { description: `The page size, counted from the end of the range: at most ${LIMITS.pageSize}.` },
    afterArgOptions: { description: 'Only items after this cursor.' },
    beforeArgOptions: { description: 'Only items before this cursor.' },
  },
});

builder.queryType({ description: 'Reads. Each sees every write that was acknowledged before it began.' });
builder.mutationType({
  description: "Writes. An expected error is returned in the payload's `errors`, and then nothing has changed.",
});
builder.subscriptionType({ description: 'Changes made through any server, in commit order.' });
