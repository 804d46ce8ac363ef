import type { MaybePromise, ObjectRef } from '@pothos/core';
import type { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import { type BerthTypes, builder } from './builder.ts';
import { decodeCursor, encodeCursor } from './cursor.ts';
import { orderByText, type SortOrder } from './sort-order.ts';

// Keyset pagination for the relay plugin's connections. The plugin's own helpers use offsets, and Prisma's cursors
// need the cursor's row to exist, so both skip or repeat items when the list changes between pages.

export type PageArgs = PothosSchemaTypes.DefaultConnectionArguments;

export interface Connection<Node> {
  readonly edges: { readonly node: Node; readonly cursor: string }[];
  readonly pageInfo: {
    readonly hasNextPage: boolean;
    readonly hasPreviousPage: boolean;
    readonly startCursor: string | null;
    readonly endCursor: string | null;
  };
  readonly countAll: () => MaybePromise<number>;
}

builder.globalConnectionField('totalCount', (t) =>
  t.int({
    description: 'The number of items on all pages. Computed only if selected.',
    resolve: ({ countAll }, _, { budget }) => Promise.resolve(budget.runOrEnqueue(countAll)) as Promise<number>,
  }),
);

/** Adds the types `NodeConnection` and `NodeEdge`. */
export function defineConnection<Node>(type: ObjectRef<BerthTypes, Node>): ObjectRef<BerthTypes, Connection<Node>> {
  return builder.connectionObject(
    { type, name: `${type.name}Connection`, description: `One page of a list of \`${type.name}\`.` },
    { name: `${type.name}Edge`, description: `One \`${type.name}\` and its cursor.` },
  ) as never;
}

export function checkCount(name: string, count: number, limit: number): number {
  if (count < 0) throw new DomainError('INVALID', `${name} must not be negative`, { field: [name] });
  if (count > limit)
    throw new DomainError('LIMIT_EXCEEDED', `${name} exceeds the limit of ${limit}`, { field: [name] });
  return count;
}

/** Encodes its cursor only if it is selected. */
class Edge<Node, Key> {
  readonly node: Node;
  readonly key: Key;

  constructor(node: Node, key: Key) {
    this.node = node;
    this.key = key;
  }

  get cursor(): string {
    return encodeCursor(this.key);
  }
}

/** Validated connection arguments. A backward page is scanned from `before` toward the start of the list. */
export class Page<Node, Key> {
  readonly size: number;
  readonly isBackward: boolean;
  readonly after: Key | undefined;
  readonly before: Key | undefined;
  readonly #getKey: (node: Node) => Key;

  constructor({ first, last, after, before }: PageArgs, order: { keySchema: z.ZodType<Key>; getKey(node: Node): Key }) {
    if (first != null && last != null)
      throw new DomainError('INVALID', 'Give either first or last, not both', { field: ['last'] });
    this.size = checkCount(last == null ? 'first' : 'last', first ?? last ?? LIMITS.defaultPageSize, LIMITS.pageSize);
    this.isBackward = first == null && (last ?? before) != null;
    this.after = after == null ? undefined : decodeCursor(after, order.keySchema, 'after');
    this.before = before == null ? undefined : decodeCursor(before, order.keySchema, 'before');
    this.#getKey = order.getKey;
  }

  /** `scanned` is the first `size + 1` items of the range, in scan order. */
  toConnection(
    scanned: readonly Node[],
    countAll: Connection<Node>['countAll'],
    hasMore = scanned.length > this.size,
  ): Connection<Node> {
    const edges = scanned.slice(0, this.size).map((node) => new Edge(node, this.#getKey(node)));
    if (this.isBackward) edges.reverse();
    const pageInfo = {
      hasNextPage: this.isBackward ? this.before !== undefined : hasMore,
      hasPreviousPage: this.isBackward ? hasMore : this.after !== undefined,
      startCursor: edges[0]?.cursor ?? null,
      endCursor: edges.at(-1)?.cursor ?? null,
    };
    return { edges, pageInfo, countAll };
  }
}

/** Pages through `nodes`, which may be in any order, in one pass. */
export function paginate<Node, Key>(
  args: PageArgs,
  nodes: Iterable<Node>,
  order: SortOrder<Node, Key>,
): Connection<Node> {
  const page = new Page(args, order);
  const sign = page.isBackward ? -1 : 1;
  const limit = page.size + 1;
  const kept: { node: Node; key: Key }[] = [];
  let cutoff: Key | undefined;
  const truncateToPage = (): void => {
    kept.sort((a, b) => sign * order.compare(a.key, b.key)).splice(limit);
    cutoff = kept[limit - 1]?.key;
  };
  let totalCount = 0;
  for (const node of nodes) {
    totalCount++;
    const key = order.getKey(node);
    if (!isInRange(page, order, key) || (cutoff !== undefined && sign * order.compare(key, cutoff) > 0)) continue;
    if (kept.push({ node, key }) >= 2 * limit) truncateToPage();
  }
  truncateToPage();
  return page.toConnection(
    kept.map(({ node }) => node),
    () => totalCount,
  );
}

/** Like `paginate`, in the order of a unique string. */
export function paginateByKey<Node>(
  args: PageArgs,
  nodes: Iterable<Node>,
  getKey: (node: Node) => string,
): Connection<Node> {
  return paginate(args, nodes, orderByText(getKey));
}

/** Like `paginate`, for a list that is already in `order`: a forward page stops early. `list` may seek to `after`. */
export function paginateSorted<Node, Key>(
  args: PageArgs,
  list: (after?: Key) => Iterable<Node>,
  order: SortOrder<Node, Key>,
): Connection<Node> {
  const page = new Page(args, order);
  if (page.isBackward) return paginate(args, list(), order);
  const inRange = Iterator.from(list(page.after)).filter((node) => isInRange(page, order, order.getKey(node)));
  const countAll = (): number => Iterator.from(list()).reduce((count) => count + 1, 0);
  return page.toConnection(inRange.take(page.size + 1).toArray(), countAll);
}

function isInRange<Node, Key>({ after, before }: Page<Node, Key>, order: SortOrder<Node, Key>, key: Key): boolean {
  return (
    (after === undefined || order.compare(key, after) > 0) && (before === undefined || order.compare(key, before) < 0)
  );
}
