// biome-ignore-all lint/style/noNonNullAssertion: every index is a node, a host position or a dimension of the table
import type { Host } from '../fleet/provider.ts';

/** The columns of a `CapacityTable` that the tree reads. */
interface Rows {
  readonly hosts: readonly Host[];
  readonly classes: readonly string[];
  readonly capacities: Float64Array;
  readonly free: Float64Array;
  readonly shared: Float64Array;
}

export interface HostQuery {
  readonly sizes: readonly number[];
  /** 1 prefers the host that is fullest with `sizes` added, -1 the emptiest, 0 neither. The oldest host wins a tie. */
  readonly direction: 1 | -1 | 0;
  readonly minPosition?: number;
  /** Sets of nodes to skip, as built by `exclude`. */
  readonly exclusions: readonly ReadonlySet<number>[];
  /** The exact test. It is called only for a host that would be the best so far. */
  accepts(host: Host): boolean;
}

// A node stores the maximum of each field over its hosts. A minimum is stored as the maximum of the negated value.
const POSITION = 0;
const NEGATED_POSITION = 1;
const FULLNESS = 2;
const NEGATED_FULLNESS = 3;
const SCALAR_FIELDS = 4;
// For each dimension: the available amount, and the fullness that one unit adds.
const AVAILABLE = 0;
const UNIT_FULLNESS = 1;
const NEGATED_UNIT_FULLNESS = 2;
const FIELDS_PER_DIMENSION = 3;

/**
 * A segment tree over hosts, for branch and bound on capacity and fullness. Hosts of equal capacity are adjacent,
 * so that the bounds are tight and a query visits about log(hosts) nodes for each distinct capacity.
 */
export class HostTree {
  readonly #rows: Rows;
  /** A power of two. Node 1 is the root, and node `#leafCount + i` is the leaf of `#leafHosts[i]`. */
  readonly #leafCount: number;
  readonly #leafHosts: readonly Host[];
  readonly #leafByPosition: Int32Array;
  readonly #stride: number;
  readonly #fields: Float64Array;

  constructor(rows: Rows) {
    this.#rows = rows;
    const dimensions = rows.classes.length;
    const formatCapacity = ({ position }: Host): string =>
      rows.capacities.subarray(position * dimensions, (position + 1) * dimensions).join();
    this.#leafHosts = [...Map.groupBy(rows.hosts, formatCapacity).values()].flat();
    this.#leafCount = 2 ** Math.ceil(Math.log2(Math.max(1, rows.hosts.length)));
    this.#leafByPosition = new Int32Array(rows.hosts.length);
    this.#stride = SCALAR_FIELDS + FIELDS_PER_DIMENSION * dimensions;
    this.#fields = new Float64Array(2 * this.#leafCount * this.#stride).fill(-Infinity);
    for (const [index, host] of this.#leafHosts.entries()) {
      this.#leafByPosition[host.position] = this.#leafCount + index;
      this.#writeLeaf(host);
    }
    for (let node = this.#leafCount - 1; node > 0; node--) this.#mergeChildren(node);
  }

  update(host: Host): void {
    for (let node = this.#writeLeaf(host) >> 1; node > 0; node >>= 1) this.#mergeChildren(node);
  }

  /** Adds `host` to a set of nodes for `HostQuery.exclusions`. Two excluded siblings merge into their parent. */
  exclude(nodes: Set<number>, host: Host): void {
    let node = this.#leafByPosition[host.position]!;
    while (node > 1 && nodes.delete(node ^ 1)) node >>= 1;
    nodes.add(node);
  }

  findBest(query: HostQuery): Host | undefined {
    let best: Host | undefined;
    let bestScore = -Infinity;
    const getMinPosition = (node: number): number => -this.#fields[node * this.#stride + NEGATED_POSITION]!;
    const visitNode = (node: number, bound: number): void => {
      if (bound < bestScore || (bound === bestScore && (!best || getMinPosition(node) > best.position))) return;
      if (node >= this.#leafCount) {
        const host = this.#leafHosts[node - this.#leafCount]!;
        if (query.accepts(host)) [best, bestScore] = [host, bound];
        return;
      }
      const [left, right] = [2 * node, 2 * node + 1];
      const leftBound = this.#computeBound(left, query);
      const rightBound = this.#computeBound(right, query);
      const isLeftFirst =
        leftBound > rightBound || (leftBound === rightBound && getMinPosition(left) < getMinPosition(right));
      if (isLeftFirst) visitNode(left, leftBound);
      visitNode(right, rightBound);
      if (!isLeftFirst) visitNode(left, leftBound);
    };
    visitNode(1, this.#computeBound(1, query));
    return best;
  }

  /** An upper bound on the scores under `node`, exact for a leaf; -Infinity if no host there can fit. */
  #computeBound(node: number, { sizes, direction, minPosition = 0, exclusions }: HostQuery): number {
    const fields = this.#fields;
    let offset = node * this.#stride;
    if (fields[offset + POSITION]! < minPosition) return -Infinity;
    let bound = fields[offset + (direction > 0 ? FULLNESS : NEGATED_FULLNESS)]!;
    offset += SCALAR_FIELDS;
    for (let dimension = 0; dimension < sizes.length; dimension++, offset += FIELDS_PER_DIMENSION) {
      if (sizes[dimension]! > fields[offset + AVAILABLE]!) return -Infinity;
      bound += sizes[dimension]! * fields[offset + (direction > 0 ? UNIT_FULLNESS : NEGATED_UNIT_FULLNESS)]!;
    }
    if (exclusions.some((nodes) => nodes.has(node))) return -Infinity;
    return direction === 0 ? 0 : bound;
  }

  #writeLeaf({ position }: Host): number {
    const { classes, capacities, free, shared } = this.#rows;
    const fields = this.#fields;
    const node = this.#leafByPosition[position]!;
    const start = node * this.#stride;
    const row = position * classes.length;
    let classCount = 0;
    for (let dimension = 0; dimension < classes.length; dimension++) if (capacities[row + dimension]! > 0) classCount++;
    let fullness = 0;
    for (let dimension = 0; dimension < classes.length; dimension++) {
      const capacity = capacities[row + dimension]!;
      const unitFullness = capacity > 0 ? 1 / (capacity * classCount) : 0;
      const offset = start + SCALAR_FIELDS + FIELDS_PER_DIMENSION * dimension;
      fullness += (capacity - free[row + dimension]!) * unitFullness;
      fields[offset + AVAILABLE] = free[row + dimension]! + shared[row + dimension]!;
      fields[offset + UNIT_FULLNESS] = unitFullness;
      fields[offset + NEGATED_UNIT_FULLNESS] = -unitFullness;
    }
    fields[start + POSITION] = position;
    fields[start + NEGATED_POSITION] = -position;
    fields[start + FULLNESS] = fullness;
    fields[start + NEGATED_FULLNESS] = -fullness;
    return node;
  }

  #mergeChildren(node: number): void {
    const fields = this.#fields;
    const stride = this.#stride;
    for (let field = 0; field < stride; field++) {
      fields[node * stride + field] = Math.max(
        fields[2 * node * stride + field]!,
        fields[(2 * node + 1) * stride + field]!,
      );
    }
  }
}
