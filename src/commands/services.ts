import type { Fleet } from '../fleet/fleet.ts';
import { CapacityTableCache } from '../packing/capacity-table.ts';
import { createRegistry } from '../packing/registry.ts';
import type { Registry } from '../policies/registry.ts';
import { QueueScheduler } from '../queues/queue-scheduler.ts';
import { Scheduler } from '../scheduler/scheduler.ts';

/**
 * The composition root of everything that is derived from one `Fleet`: secondary indexes, caches and schedulers.
 * Each gets its dependencies through its constructor. Reloading the index replaces all of them together.
 */
export class FleetServices {
  readonly fleet: Fleet;
  readonly registry: Registry;
  readonly scheduler: Scheduler;
  readonly queues: QueueScheduler;
  readonly capacityTables: CapacityTableCache;

  constructor(fleet: Fleet, registry = createRegistry()) {
    this.fleet = fleet;
    this.registry = registry;
    this.scheduler = new Scheduler(fleet, registry);
    this.queues = new QueueScheduler(fleet, this.scheduler);
    this.capacityTables = new CapacityTableCache(fleet);
  }
}
