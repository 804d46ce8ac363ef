import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { QueueRecord } from '../../domain/queue.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import { findExceededLimit } from '../../fleet/resource-limits.ts';
import { UsageTotals } from '../../fleet/usage-index.ts';
import type { GrantContext } from '../context.ts';
import type { Entry } from '../entry.ts';
import { computeMinimumMet, getSubtreeUsage } from '../shares.ts';

/** Consumers that are evicted together: a single one, or a whole gang. */
export type VictimUnit = readonly ConsumerRecord[];

function listEvicting({ preemptible }: Fleet): ConsumerRecord[] {
  return [...preemptible.byPreemptor.groups.values()].flatMap((victims) => [...victims.values()]);
}

/** Decides which consumers one entry may pre-empt. */
export class VictimPolicy {
  /** When the next consumer that only `minRunSeconds` protects can be pre-empted. */
  retryAt = Infinity;
  /** The entry's queue, or its nearest ancestor, whose minimum the entry would take back. */
  readonly reclaimingQueue: QueueRecord | undefined;
  readonly #context: GrantContext;
  readonly #entry: Entry;

  constructor(context: GrantContext, entry: Entry) {
    this.#context = context;
    this.#entry = entry;
    this.reclaimingQueue = context.fleet.queueTree
      .getPath(entry.item.queue)
      .findLast((queue) => this.#isWithinMinimum(queue));
  }

  /** False only if no consumer can be a victim. */
  get hasCandidates(): boolean {
    const { queue, priority } = this.#entry.item;
    const priorities = this.#context.fleet.preemptible.priorityCounts.get(queue)?.keys();
    return this.reclaimingQueue !== undefined || priorities?.some((other) => other < priority) === true;
  }

  /** The units that have a member on any of `hosts`, and that may each be evicted. */
  listUnits(hosts: readonly Host[]): VictimUnit[] {
    const { byAnchor, byGang, gangSizes } = this.#context.fleet.preemptible;
    const units = new Map<string, VictimUnit>();
    for (const { id } of hosts.flatMap(({ providers }) => providers)) {
      for (const consumer of byAnchor.get(id).values()) {
        const gangKey = consumer.grant?.gangKey;
        if (!gangKey) units.set(consumer.id, [consumer]);
        else if (byGang.get(gangKey).size === gangSizes.get(gangKey))
          units.getOrInsertComputed(`\0${gangKey}`, () => [...byGang.get(gangKey).values()]);
      }
    }
    return [...units.values()].filter(
      (unit) => unit.every((consumer) => this.#mayEvict(consumer)) && this.keepsMinimums(unit),
    );
  }

  /** Whether the queues of `victims` keep their minimums, apart from the entry's own queue and its ancestors. */
  keepsMinimums(victims: readonly ConsumerRecord[]): boolean {
    if (!this.reclaimingQueue) return true;
    const { fleet } = this.#context;
    const ownPath = fleet.queueTree.getPath(this.#entry.item.queue);
    const queues = new Set(victims.flatMap(({ queue }) => fleet.queueTree.getPath(queue)));
    return queues.values().every((queue) => {
      if (ownPath.includes(queue) || computeMinimumMet(fleet, queue, new UsageTotals()) === 1) return true;
      const remaining = new UsageTotals();
      const held = getSubtreeUsage(fleet, queue.name);
      remaining.add(held?.consumerCount ?? 0, [{ resources: held?.amounts ?? [] }]);
      for (const victim of [...victims, ...listEvicting(fleet)]) {
        if (fleet.queueTree.getPath(victim.queue).includes(queue)) remaining.add(1, victim.allocations, -1);
      }
      return computeMinimumMet(fleet, queue, remaining) === 1;
    });
  }

  #mayEvict({ queue, projectId, grant, eviction, move, createdAt }: ConsumerRecord): boolean {
    const { fleet, transaction } = this.#context;
    const { item } = this.#entry;
    if (eviction || move) return false;
    if (queue === item.queue) {
      const lead = item.sharedPriority - (grant?.sharedPriority ?? 0);
      const isOwnProject = projectId === item.consumer.projectId;
      if (!(lead > 0 || (lead === 0 && isOwnProject && item.priority > (grant?.priority ?? 0)))) return false;
    } else if (!this.reclaimingQueue || fleet.queueTree.getPath(queue).includes(this.reclaimingQueue)) {
      return false;
    }
    const protectedUntil = createdAt + 1000 * (fleet.queueTree.getPath(queue).at(-1)?.minRunSeconds ?? 0);
    if (protectedUntil > transaction.now) this.retryAt = Math.min(this.retryAt, protectedUntil);
    return protectedUntil <= transaction.now;
  }

  /** Whether the entry counts towards the minimum, and stays within it beside the queue's grants and other pre-emptors. */
  #isWithinMinimum(queue: QueueRecord): boolean {
    const { fleet, pending } = this.#context;
    const { totals } = this.#entry;
    if (computeMinimumMet(fleet, queue) === 1 || computeMinimumMet(fleet, queue, totals) === 0) return false;
    const ownerIds = fleet.queueTree
      .getSubtreeNames(queue.name)
      .flatMap((name) => [...fleet.timeline.getOwnerIds(name)]);
    const preemptors = ownerIds
      .filter((id) => fleet.timeline.owners.get(id)?.setAside?.isPreemption)
      .map((id) => pending.getEntry(id)?.totals);
    const minimum = {
      consumers: queue.minimum.consumers || null,
      resources: queue.minimum.resources.filter(({ amount }) => amount > 0),
    };
    return !findExceededLimit(minimum, totals, getSubtreeUsage(fleet, queue.name), ...preemptors);
  }
}
