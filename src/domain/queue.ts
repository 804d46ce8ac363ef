import type { Allocation, ConsumerSpec } from './consumer.ts';
import type { Hints } from './hints.ts';
import type { PlacementRequest } from './request.ts';
import type { ResourceLimit } from './resources.ts';

export interface QueueRecord {
  readonly name: string;
  /** The name of the queue within whose share it competes. */
  readonly parent: string | null;
  /** The only project that may use it. Null means any. */
  readonly projectId: string | null;
  readonly weight: number;
  readonly minimum: ResourceLimit;
  readonly maximum: ResourceLimit;
  /** The highest `sharedPriority` that a project-scoped caller can give an item. */
  readonly maxTenantPriority: number;
  /** From an eviction's creation to its deadline. */
  readonly gracePeriodSeconds: number;
  /** How long after its grant a consumer cannot be pre-empted. */
  readonly minRunSeconds: number;
  /** The sequence number, among all queues' grants, of its last grant. It breaks ties in round-robin order. */
  readonly lastTurn: number;
  /** The sequence number of the last grant before it became non-empty. */
  readonly waitingSince: number;
}

/** Capacity that is promised to a waiting item or gang. It may overlap current usage. */
export interface SetAside {
  /**
   * Among set-asides, the lower number takes precedence. Null for a reservation, and for a provisional
   * set-aside, which binds only `schedule` and `claim`.
   */
  readonly seniority: number | null;
  /** False while grants of the owner's queue occupy the capacity. It then does not bind other queues. */
  readonly bindsOthers: boolean;
  /** When the capacity will be free. Null if it depends on a consumer that has no run deadline. */
  readonly startAt: number | null;
  readonly places: readonly ItemPlacement[];
  /** Whether consumers are evicted to free the capacity. It then binds every other item. */
  readonly isPreemption?: boolean;
}

/** The planned allocations of one item. */
export interface ItemPlacement {
  readonly itemId: string;
  readonly hostId: string;
  /** Identifies the host's configuration at planning time. The placement is invalid once that changes. */
  readonly configurationKey?: string;
  readonly allocations: readonly Allocation[];
}

/** A waiting request. Its id is that of the consumer that it will become. */
export interface QueueItemRecord {
  readonly id: string;
  readonly queue: string;
  /** Its arrival order in its queue. The items of a gang share it, and all other ordering and timing fields. */
  readonly serial: number;
  /** Orders the items of one project. */
  readonly priority: number;
  /** Orders the items of different projects: `priority`, capped for a project-scoped caller. */
  readonly sharedPriority: number;
  /** Orders items of equal priority, ahead of `serial`. For an item with `maxRunSeconds`, its arrival plus a delay. */
  readonly orderKey: number;
  readonly gang: string | null;
  readonly consumer: ConsumerSpec;
  readonly request: PlacementRequest;
  readonly hints: Hints;
  /** The time to live of its grant. */
  readonly ttlSeconds: number | null;
  readonly maxRunSeconds: number | null;
  /** The start of its period, if it is a reservation. */
  readonly startAt: number | null;
  /** In a gang, only the item with the lowest id stores it. */
  readonly setAside: SetAside | null;
  /** When it is dropped, if it still waits. */
  readonly expiresAt: number | null;
  readonly createdAt: number;
}

export const NO_RESOURCE_LIMIT: ResourceLimit = { consumers: null, resources: [] };

export function createQueueRecord(name: string): QueueRecord {
  return {
    name,
    parent: null,
    projectId: null,
    weight: 1,
    minimum: NO_RESOURCE_LIMIT,
    maximum: NO_RESOURCE_LIMIT,
    maxTenantPriority: 0,
    gracePeriodSeconds: 30,
    minRunSeconds: 0,
    lastTurn: 0,
    waitingSince: 0,
  };
}

/** Whether `projectId` may use `queue`. Null stands for a caller with fleet scope. */
export function isOpenTo(queue: QueueRecord, projectId: string | null): boolean {
  return projectId === null || queue.projectId === null || queue.projectId === projectId;
}

/** In a queue that projects share, a project-scoped caller's priority counts against other projects only up to a cap. */
export function computeSharedPriority(queue: QueueRecord, priority: number, projectScope: string | null): number {
  return projectScope === null || queue.projectId !== null ? priority : Math.min(priority, queue.maxTenantPriority);
}

/** In milliseconds. Infinity without `maxRunSeconds`. */
export function getMaxRunMs({ maxRunSeconds }: Pick<QueueItemRecord, 'maxRunSeconds'>): number {
  return maxRunSeconds === null ? Infinity : Math.ceil(maxRunSeconds * 1000);
}
