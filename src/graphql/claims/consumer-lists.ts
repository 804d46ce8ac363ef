import { queryFromInfo } from '@pothos/plugin-prisma';
import { z } from 'zod';
import { consumerIdInput, labelsInput } from '../../domain/consumer.ts';
import { withFieldPath } from '../../domain/errors.ts';
import { labelInput, listInput, parseInput } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { Provider } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import { NameResolver } from '../../service/names.ts';
import { buildVisibilityWhere } from '../../service/visibility.ts';
import { Prisma } from '../../store/generated/client.ts';
import { builder } from '../builder.ts';
import { type Connection, defineConnection, Page, type PageArgs } from '../connection.ts';
import type { Context } from '../context.ts';
import { COUNT_COST, ID_KEYS, loadInChunks, ROW_COST, readPage, waitForSiblings } from '../database-page.ts';
import { ResourceProvider } from '../refs.ts';
import { defineOrderInput, orderByTime, type TimeKey } from '../sort-order.ts';
import { Consumer, type ConsumerShape, LabelInput } from './consumer.ts';

const ConsumerConnection = defineConnection(Consumer);

const ConsumerFilterInput = builder.inputType('ConsumerFilterInput', {
  description: 'Conditions that a consumer must all meet.',
  fields: (t) => ({
    projectId: t.id({ description: 'Its project.' }),
    userId: t.id({ description: 'Its user.' }),
    type: t.string({ description: 'Its type.' }),
    inTree: t.id({ description: 'It has an allocation in the tree of this provider, given by id or name.' }),
    serverGroup: t.string({ description: 'The name of its server group.' }),
    queue: t.string({ description: 'The name of the queue that granted it.' }),
    ids: t.idList({ description: `It has one of these ids, of which there may be ${LIMITS.consumersPerCall}.` }),
    labels: t.field({ type: [LabelInput], description: 'It has all of these labels.' }),
    moving: t.boolean({ description: 'Whether it has a move in progress.' }),
    evicting: t.boolean({ description: 'Whether it has an `eviction`.' }),
    overdue: t.boolean({ description: 'Whether its `runDeadline` has passed.' }),
    createdBefore: t.field({ type: 'DateTime', description: 'Its `createdAt` is earlier than this.' }),
    createdAfter: t.field({ type: 'DateTime', description: 'Its `createdAt` is later than this.' }),
  }),
});

const ConsumerOrderInput = defineOrderInput('Consumer', {
  ID: 'Its `id`.',
  CREATED_AT: 'Its `createdAt`.',
  UPDATED_AT: 'Its `updatedAt`.',
});

const TIME_COLUMNS = { ID: undefined, CREATED_AT: 'createdAt', UPDATED_AT: 'updatedAt' } as const;

/** Prisma ignores an undefined condition, and compares with a null one. */
const optionalLabel = labelInput.nullish().transform((value) => value ?? undefined);

const columnFilterInput = z.object({
  projectId: optionalLabel,
  userId: optionalLabel,
  type: optionalLabel,
  serverGroup: optionalLabel,
  queue: optionalLabel,
});

const listFilterInput = z.object({
  ids: listInput(consumerIdInput, LIMITS.consumersPerCall).nullish(),
  labels: labelsInput.nullish(),
});

/** A row is read whole, whichever fields are selected. At this rate, a query can read two pages of the largest rows. */
const STORED_BYTES_PER_FIELD = 128;

function buildWhere(context: Context, filter: typeof ConsumerFilterInput.$inferInput): Prisma.ConsumerWhereInput {
  const { fleet } = context;
  const columns = withFieldPath(['filter'], () => parseInput(columnFilterInput, { ...filter }));
  const { ids, labels } = withFieldPath(['filter'], () => parseInput(listFilterInput, { ...filter }));
  const { inTree, moving, evicting, overdue, createdBefore, createdAfter } = filter;
  const projectId = context.resolveProject('consumers:read', columns.projectId, ['filter', 'projectId']);
  const where: Prisma.ConsumerWhereInput = { ...columns, projectId: projectId ?? undefined };
  if (ids) where.id = { in: ids };
  if (labels) where.labels = { array_contains: labels.map((label) => ({ ...label })) };
  if (moving != null) where.move = moving ? { not: Prisma.DbNull } : { equals: Prisma.DbNull };
  if (evicting != null) where.eviction = evicting ? { not: Prisma.DbNull } : { equals: Prisma.DbNull };
  if (overdue != null) {
    const now = new Date(context.store.now());
    where.OR = overdue ? [{ runDeadline: { lt: now } }] : [{ runDeadline: null }, { runDeadline: { gte: now } }];
  }
  where.createdAt = {
    ...(createdBefore != null && { lt: new Date(createdBefore) }),
    ...(createdAfter != null && { gt: new Date(createdAfter) }),
  };
  if (inTree != null) {
    const providerId = new NameResolver(fleet).resolveProvider(inTree, ['filter', 'inTree']);
    const providerIds = fleet.trees.get(providerId)?.host.providers.map(({ id }) => id) ?? [];
    const isSource = { allocations: { some: { providerId: { in: providerIds } } } };
    const incomingIds = fleet.moves.getIncomingIds(providerIds);
    where.AND = incomingIds.length === 0 ? isSource : { OR: [isSource, { id: { in: incomingIds } }] };
  }
  return where;
}

builder.queryField('consumers', (t) =>
  t.field({
    type: ConsumerConnection,
    authScopes: { access: 'consumers:read' },
    description: "Consumers. A tenant sees only its own project's.",
    args: {
      filter: t.arg({ type: ConsumerFilterInput, description: 'Which consumers.' }),
      orderBy: t.arg({ type: ConsumerOrderInput, description: 'By id, if omitted.' }),
      ...t.arg.connectionArgs(),
    },
    resolve(_, args, context, info) {
      const timeColumn = TIME_COLUMNS[args.orderBy?.field ?? 'ID'];
      const keys = timeColumn ? orderByTime<ConsumerShape>(timeColumn, (row) => row[timeColumn]) : ID_KEYS;
      const page = new Page<ConsumerShape, string | TimeKey>(args, keys);
      const where = buildWhere(context, args.filter ?? {});
      const query = queryFromInfo({ context, info, typeName: 'Consumer', paths: [['nodes'], ['edges', 'node']] });
      const { consumer } = context.store.reads.prisma;
      const storedBytes = context.fleet.storedBytes.estimateBytes((where.projectId as string) ?? null, page.size);
      context.budget.spend(Math.floor(storedBytes / STORED_BYTES_PER_FIELD));
      const table = {
        findMany: (slice: object) => consumer.findMany({ ...query, ...slice }) as never,
        count: consumer.count,
      };
      return readPage(context, table, page, { where, timeColumn, isDescending: args.orderBy?.direction === 'DESC' });
    },
  }),
);

function estimateRows(subtree: readonly Provider[], pageSize: number): number {
  return Math.min(pageSize, sum(subtree.map(({ allocationCount }) => allocationCount)));
}

function getProviderIds(subtrees: readonly Provider[][]): string[][] {
  return subtrees.map((subtree) => subtree.map(({ id }) => id));
}

/** Loads one page for each of `subtrees` with one statement, and their counts with another if any is selected. */
async function loadConsumerPages(
  subtrees: Provider[][],
  context: Context,
  args: PageArgs,
): Promise<Connection<ConsumerShape>[]> {
  const { reads } = context.store;
  const page = new Page<ConsumerShape, string>(args, ID_KEYS);
  const { projectId } = buildVisibilityWhere(context, 'consumer');
  const range = { after: page.after, before: page.before, isBackward: page.isBackward, limit: page.size + 1 };
  const pages = await loadInChunks(
    subtrees,
    (subtree) => estimateRows(subtree, page.size),
    (chunk) => reads.findProviderConsumers(getProviderIds(chunk), range, projectId),
  );
  let counts: Promise<number[]> | undefined;
  return pages.map((consumers, index) =>
    page.toConnection(consumers, async () => {
      if (!counts) context.budget.spend(COUNT_COST);
      counts ??= reads.countProviderConsumers(getProviderIds(subtrees), projectId);
      return (await counts)[index] as number;
    }),
  );
}

builder.objectField(ResourceProvider, 'consumers', (t) =>
  t.loadable({
    type: ConsumerConnection,
    access: 'providers:read',
    description: 'The consumers that have an allocation on it or on a descendant, by id.',
    args: t.arg.connectionArgs(),
    byPath: true,
    // A subscription reuses its context, and so this loader, for every event.
    loaderOptions: { cache: false },
    load: loadConsumerPages,
    async resolve(provider, args, context) {
      const subtree = provider.getSubtree();
      context.budget.spend(subtree.length + ROW_COST * estimateRows(subtree, new Page(args, ID_KEYS).size));
      await waitForSiblings(context);
      return subtree;
    },
  }),
);
