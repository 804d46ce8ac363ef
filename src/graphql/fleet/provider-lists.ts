import { z } from 'zod';
import { withFieldPath } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { requireClasses, requireTraits } from '../../fleet/lookup.ts';
import type { Provider } from '../../fleet/provider.ts';
import { filterProviders, type ProviderFilter, providerFilterInput } from '../../search/provider-filter.ts';
import { NameResolver } from '../../service/names.ts';
import { builder } from '../builder.ts';
import {
  AggregateFilterInput,
  CapabilityFilterInput,
  ResourceAmountInput,
  TraitFilterInput,
} from '../claims/request.ts';
import { paginate, paginateSorted } from '../connection.ts';
import { Aggregate, ResourceProviderConnection } from '../refs.ts';
import { defineOrderInput, orderByText, orderByTime, type SortOrder, selectOrder } from '../sort-order.ts';

const access = 'providers:read';

export const ResourceProviderFilterInput = builder.inputType('ResourceProviderFilterInput', {
  description: 'Conditions that a provider must all meet, regardless of its descendants.',
  fields: (t) => ({
    ids: t.idList({ description: 'It is one of these, by id or name.' }),
    name: t.string({ description: 'Its exact name.' }),
    nameContains: t.string({ description: 'A substring of its name, ignoring case.' }),
    rootsOnly: t.boolean({ description: 'It has no parent.' }),
    cordoned: t.boolean({ description: 'Whether it, or an ancestor, has a `cordonReason`.' }),
    inTree: t.id({ description: 'It is in the tree of this provider, given by id or name.' }),
    zone: t.string({ description: 'The root of its tree is in an aggregate of this zone.' }),
    traits: t.field({ type: TraitFilterInput, description: 'A condition on its traits.' }),
    aggregates: t.field({ type: AggregateFilterInput, description: 'A condition on its aggregates.' }),
    capabilities: t.field({ type: [CapabilityFilterInput], description: 'Conditions on its capabilities.' }),
    resources: t.field({ type: [ResourceAmountInput], description: 'It has free capacity for these amounts.' }),
  }),
});

/** Validates a filter argument of a query. Error paths start at `argumentName`. */
export function parseProviderFilter(
  fleet: Fleet,
  input: typeof ResourceProviderFilterInput.$inferInput | null | undefined,
  argumentName = 'filter',
): ProviderFilter {
  return withFieldPath([argumentName], () => {
    const filter = parseInput(providerFilterInput, new NameResolver(fleet).resolveFilter(input ?? {}));
    // `filterProviders` is lazy, and would report an unknown name outside this path.
    requireClasses(fleet, filter.resources, ['resources']);
    requireTraits(fleet, filter.traits, ['traits']);
    return filter;
  });
}

const CREATION_ORDER: SortOrder<Provider, number> = {
  keySchema: z.int(),
  getKey: ({ record }) => record.serial,
  compare: (a, b) => a - b,
};

const ORDERS = {
  CREATED_AT: CREATION_ORDER,
  NAME: orderByText<Provider>(({ name }) => name),
  UPDATED_AT: orderByTime<Provider>('updatedAt', ({ record }) => record.updatedAt),
};

const ORDER_BY_ARGUMENT = {
  type: defineOrderInput<keyof typeof ORDERS>('ResourceProvider', {
    CREATED_AT: 'The order of creation.',
    NAME: 'Its `name`.',
    UPDATED_AT: 'Its `updatedAt`.',
  }),
  description: 'Oldest first, if omitted.',
};

builder.queryField('resourceProviders', (t) =>
  t.field({
    type: ResourceProviderConnection,
    authScopes: { access },
    description: 'Providers.',
    args: {
      filter: t.arg({ type: ResourceProviderFilterInput, description: 'Which providers.' }),
      orderBy: t.arg(ORDER_BY_ARGUMENT),
      ...t.arg.connectionArgs(),
    },
    resolve(_, args, { fleet }) {
      const filter = parseProviderFilter(fleet, args.filter);
      const list = (afterSerial?: number): Iterable<Provider> => filterProviders(fleet, filter, afterSerial);
      return args.orderBy
        ? paginate(args, list(), selectOrder(ORDERS, args.orderBy))
        : paginateSorted(args, list, CREATION_ORDER);
    },
  }),
);

builder.objectField(Aggregate, 'providers', (t) =>
  t.field({
    type: ResourceProviderConnection,
    access,
    description: 'Its members.',
    args: { orderBy: t.arg(ORDER_BY_ARGUMENT), ...t.arg.connectionArgs() },
    resolve: ({ id }, args, context) =>
      context.budget.runOrEnqueue(() => {
        const members = context.fleet.trees.getAggregateMembers(id);
        context.budget.spend(members.size);
        return paginate(args, members, selectOrder(ORDERS, args.orderBy ?? { field: 'CREATED_AT' }));
      }),
  }),
);
