import { LIMITS } from '../domain/limits.ts';
import { getMaxRunMs, type ItemPlacement, type QueueItemRecord } from '../domain/queue.ts';
import type { UsageTotals } from '../fleet/usage-index.ts';
import { type Constraints, createTotals, intersectRequirements, type Requirement, type Shape } from './shapes.ts';

/** The value of `checkedAt` for an entry that must be tried on every host. */
export const UNCHECKED = -1;

export interface Member {
  readonly item: QueueItemRecord;
  readonly shape: Shape;
}

/** Necessary conditions for a host to take any part of an entry, or of any entry in a block. */
export interface Demand {
  readonly requirements: readonly Requirement[];
  /** The host must satisfy at least one. */
  readonly constraints: readonly Constraints[];
  readonly maxRunMs: number;
  /** What quotas and queue maxima count. */
  readonly totals: UsageTotals;
  /** What limits by trait are certain to count, because the requests require those traits. */
  readonly traitTotals?: UsageTotals | undefined;
}

/** The unit of granting: a single item, or a whole gang. */
export class Entry implements Demand {
  /** The member with the lowest id, as it was indexed. For its current `setAside`, read the fleet's table. */
  readonly item: QueueItemRecord;
  readonly members: readonly Member[];
  readonly shapes: readonly Shape[];
  readonly requirements: readonly Requirement[];
  readonly constraints: readonly Constraints[];
  readonly maxRunMs: number;
  readonly totals: UsageTotals;
  readonly traitTotals: UsageTotals | undefined;
  /** The `VacancyLog` time at which it was last known not to fit. Only hosts that improved later need a search. */
  checkedAt = UNCHECKED;
  /** The `VacancyLog.structuralVersion` at which no set-aside could be planned for it. */
  planFailedAt: number | undefined;
  /** The progress of interrupted gang searches, by purpose. */
  partialPlacements: Map<string, readonly ItemPlacement[]> | undefined;

  /** `members` are ordered by id. */
  constructor(members: readonly Member[]) {
    this.members = members;
    const { item, shape } = members[0] as Member;
    this.item = item;
    this.maxRunMs = getMaxRunMs(item);
    if (!this.isGang) {
      ({ requirements: this.requirements, totals: this.totals, traitTotals: this.traitTotals } = shape);
      this.shapes = [shape];
      this.constraints = [shape.constraints];
      return;
    }
    const shapes = members.map((member) => member.shape);
    this.shapes = [...new Set(shapes)];
    this.requirements = intersectRequirements(this.shapes.map(({ requirements }) => requirements));
    this.constraints = [...new Set(shapes.map(({ constraints }) => constraints))];
    this.totals = createTotals(
      shapes.length,
      shapes.map(({ requirements }) => requirements),
    );
    this.traitTotals = createTotals(
      0,
      shapes.map(({ traitTotals }) => traitTotals?.amounts ?? []),
    );
  }

  get isGang(): boolean {
    return this.members.length > 1;
  }

  /** Whether a search for it may take several commits. */
  get isLarge(): boolean {
    return this.members.length > LIMITS.gangChunkSize;
  }

  get projectId(): string {
    return this.item.consumer.projectId;
  }
}

export type OrderFields = Pick<QueueItemRecord, 'sharedPriority' | 'priority' | 'orderKey' | 'serial'>;

/** The order of one project's items in a queue. */
export function compareWithinProject(a: OrderFields, b: OrderFields): number {
  return (
    b.sharedPriority - a.sharedPriority || b.priority - a.priority || a.orderKey - b.orderKey || a.serial - b.serial
  );
}

/**
 * The order of two items in a queue. `priority` is ignored between projects, so it is not transitive:
 * use it to merge the projects' lists, and not to sort.
 */
export function compareItems(a: QueueItemRecord, b: QueueItemRecord): number {
  if (a.consumer.projectId === b.consumer.projectId) return compareWithinProject(a, b);
  return b.sharedPriority - a.sharedPriority || a.orderKey - b.orderKey || a.serial - b.serial;
}
