import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { listRequiredTraitResources, type PlacementRequest, sumRequestResources } from '../domain/request.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import { UsageTotals } from '../fleet/usage-index.ts';

/** Prefixes the ids of hypothetical consumers, because admission refuses the id of a waiting item. */
export const PLACEHOLDER_ID = '\0';

const CACHE_LIMITS = { max: 8192, maxSize: 1 << 24 };

/** A shape without its amounts, its user and its server group. Many different shapes usually have the same constraints. */
export interface Constraints {
  readonly key: string;
  /** The request of one of those shapes. */
  readonly request: SchedulingRequest;
}

/** An amount of a class, in total and as the most that must come from a single provider. */
export interface Requirement extends ResourceAmount {
  readonly largestPart: number;
}

/** All of an item that decides where it fits. */
export interface Shape {
  readonly key: string;
  /** For a hypothetical consumer. */
  readonly request: SchedulingRequest;
  readonly constraints: Constraints;
  readonly requirements: readonly Requirement[];
  /** See `Demand`. */
  readonly totals: UsageTotals;
  readonly traitTotals: UsageTotals | undefined;
  /** The size of the consumer, the request and the hints, as JSON. */
  readonly byteCount: number;
}

/** Interns recent shapes, so that equal items share cached results. A duplicate of an evicted shape only costs time. */
export class ShapeTable {
  readonly #shapes = new LRUCache<string, Shape>(CACHE_LIMITS);
  readonly #constraints = new LRUCache<string, Constraints>(CACHE_LIMITS);
  readonly #shapesByItem = new WeakMap<SchedulingRequest, Shape>();

  getShape(item: SchedulingRequest): Shape {
    return this.#shapesByItem.getOrInsertComputed(item, () => this.#internShape(item));
  }

  /** Spares `getShape` its work for an `item` that is known to have `shape`. */
  setShape(item: SchedulingRequest, shape: Shape): void {
    this.#shapesByItem.set(item, shape);
  }

  #internShape({ consumer, request, hints }: SchedulingRequest): Shape {
    const json = JSON.stringify([{ ...consumer, id: null, releasedGeneration: undefined }, request, hints]);
    const key = hash('sha256', json, 'base64');
    const cached = this.#shapes.get(key);
    if (cached) return cached;

    const placeholder = { consumer: { ...consumer, id: PLACEHOLDER_ID }, request, hints };
    const byteCount = Buffer.byteLength(json);
    const requirements = listRequirements(request);
    const traitResources = listRequiredTraitResources(request);
    const shape = {
      key,
      request: placeholder,
      constraints: this.#internConstraints(placeholder, byteCount),
      requirements,
      totals: createTotals(1, [requirements]),
      traitTotals: traitResources.length > 0 ? createTotals(0, [traitResources]) : undefined,
      byteCount,
    };
    this.#shapes.set(key, shape, { size: byteCount });
    return shape;
  }

  #internConstraints(placeholder: SchedulingRequest, byteCount: number): Constraints {
    const { consumer, request, hints } = placeholder;
    const groups = request.groups.map(({ name, resources, traits, aggregates, capabilities, inTree }) => [
      name === '',
      resources.map(({ resourceClass }) => resourceClass),
      [traits, aggregates, capabilities, inTree],
    ]);
    const json = JSON.stringify([
      consumer.projectId,
      { ...hints, serverGroup: null, unresolved: undefined },
      { ...request, groups },
    ]);
    const key = hash('sha256', json, 'base64');
    const constraints = this.#constraints.get(key) ?? { key, request: placeholder };
    this.#constraints.set(key, constraints, { size: byteCount });
    return constraints;
  }
}

export function createTotals(consumerCount: number, parts: readonly (readonly ResourceAmount[])[]): UsageTotals {
  const totals = new UsageTotals();
  totals.add(
    consumerCount,
    parts.map((resources) => ({ resources })),
  );
  return totals;
}

function listRequirements(request: PlacementRequest): Requirement[] {
  const largestParts = new Map<string, number>();
  for (const { resourceClass, amount } of request.groups.flatMap(({ resources }) => resources)) {
    largestParts.set(resourceClass, Math.max(amount, largestParts.get(resourceClass) ?? 0));
  }
  return sumRequestResources(request).map(({ resourceClass, amount }) => ({
    resourceClass,
    amount,
    largestPart: largestParts.get(resourceClass) as number,
  }));
}

/** The classes that every list has, each with its lowest amounts. A host that fits any of the lists fits this. */
export function intersectRequirements(lists: readonly (readonly Requirement[])[]): readonly Requirement[] {
  if (lists.length <= 1) return lists[0] ?? [];
  return (lists[0] as readonly Requirement[]).flatMap(({ resourceClass, amount, largestPart }) => {
    for (const list of lists) {
      const other = list.find((requirement) => requirement.resourceClass === resourceClass);
      if (!other) return [];
      amount = Math.min(amount, other.amount);
      largestPart = Math.min(largestPart, other.largestPart);
    }
    return { resourceClass, amount, largestPart };
  });
}
