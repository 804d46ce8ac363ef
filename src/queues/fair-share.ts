import { compareText } from '../domain/input.ts';
import type { QueueRecord } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { addToCount } from '../lib/maps.ts';
import type { HostSet } from './host-set.ts';
import type { PendingIndex } from './pending-index.ts';
import { computeDominantShare, computePathMinimumMet, getSubtreeUsage, type ShareCache } from './shares.ts';

/** A queue below its entitlement is overdue after this many grants to others for each waiting queue. */
const STARVATION_THRESHOLD_GRANTS = 2;

/** A queue's standing among its siblings. */
interface Level {
  readonly name: string;
  /** Its dominant share, divided by its weight. */
  readonly weightedShare: number;
  readonly lastTurn: number;
}

/** Determines which queue's set-aside binds another queue. */
export interface Precedence {
  /** From 0 to 1. Below 1, the queue or an ancestor is below its minimum. */
  readonly minimumMet: number;
  /** Of the entry's set-aside. Infinity without one. */
  readonly seniority: number;
}

/** The sort key of an entry among those of other queues. */
export interface FairShareKey extends Precedence {
  /** The turn since which the queue has waited, if it is overdue. Otherwise Infinity. */
  readonly overdueSince: number;
  /** The queue's ancestors, root first, and then the queue. */
  readonly levels: readonly Level[];
}

/** Queues below their minimum come first, then the older set-aside. */
export function comparePrecedence(a: Precedence, b: Precedence): number {
  // Infinity - Infinity is NaN, which is falsy like 0.
  return Number(b.minimumMet < 1) - Number(a.minimumMet < 1) || a.seniority - b.seniority || 0;
}

/** The order in which queues are served. All of fairness between queues is here. */
export function compareFairShare(a: FairShareKey, b: FairShareKey): number {
  const order = comparePrecedence(a, b) || a.minimumMet - b.minimumMet || a.overdueSince - b.overdueSince;
  if (order) return order;
  const depth = a.levels.findIndex(({ name }, index) => name !== b.levels[index]?.name);
  const [x, y] = [a.levels[depth], b.levels[depth]];
  return x && y ? x.weightedShare - y.weightedShare || x.lastTurn - y.lastTurn || compareText(x.name, y.name) : 0;
}

/** The sequence number of the latest grant. */
export function getLatestTurn(fleet: Fleet): number {
  return fleet
    .getTable('queue')
    .values()
    .reduce((turn, { lastTurn, waitingSince }) => Math.max(turn, lastTurn, waitingSince), 0);
}

/** Computes fair-share keys during one scheduling cycle. */
export class FairShare {
  /** The queues that were served in this cycle, and their ancestors, each with its new `lastTurn`. */
  readonly lastTurns = new Map<string, number>();
  readonly #initialTurn: number;
  #turn: number;
  readonly #waitingQueueCount: number;
  /** The queues that hold or wait for anything, and their ancestors. */
  readonly #activeNames = new Set<string>();
  /** By parent, the total weight of its active children. */
  readonly #activeWeights = new Map<string | null, number>();
  readonly #ancestorLevels = new Map<string, Level>();
  readonly #fleet: Fleet;
  readonly #shares: ShareCache;
  readonly #allHosts: HostSet;

  constructor(fleet: Fleet, pending: PendingIndex, shares: ShareCache, allHosts: HostSet) {
    this.#fleet = fleet;
    this.#shares = shares;
    this.#allHosts = allHosts;
    this.#initialTurn = getLatestTurn(fleet);
    this.#turn = this.#initialTurn;
    this.#waitingQueueCount = pending.queues.size;
    for (const activeName of [...pending.queues.keys(), ...fleet.usage.queues.keys()]) {
      if (this.#activeNames.has(activeName)) continue;
      for (const { name, parent, weight } of fleet.queueTree.getPath(activeName)) {
        if (!this.#activeNames.has(name)) addToCount(this.#activeWeights, parent, weight);
        this.#activeNames.add(name);
      }
    }
  }

  /** The share that the weights give a queue: its fraction among its active siblings, times its parent's entitlement. */
  getEntitlement(queueName: string): number {
    return this.#fleet.queueTree.getPath(queueName).reduce((entitlement, { name, parent, weight }) => {
      const totalWeight = (this.#activeWeights.get(parent) ?? 0) + (this.#activeNames.has(name) ? 0 : weight);
      return (entitlement * weight) / totalWeight;
    }, 1);
  }

  /** The key of an entry with these eligible `hosts`. Only a queue's head can be overdue. */
  getKey(queueName: string, hosts: HostSet, seniority: number, isHead: boolean): FairShareKey {
    const { queueTree } = this.#fleet;
    const path = queueTree.getPath(queueName);
    const queue = path.at(-1) as QueueRecord;
    const share = this.#shares.getShare(queueName, hosts, this.#allHosts);
    // A parent's own items compete with its children, as one more child.
    const ancestors = queueTree.getChildNames(queueName).size > 0 ? path : path.slice(0, -1);
    return {
      minimumMet: computePathMinimumMet(this.#fleet, queueName),
      seniority,
      overdueSince: isHead ? this.#getOverdueSince(queue, share) : Infinity,
      levels: [...ancestors.map((ancestor) => this.#getAncestorLevel(ancestor)), this.#createLevel(queue, share)],
    };
  }

  recordGrant(queueName: string): void {
    this.#turn++;
    for (const { name } of this.#fleet.queueTree.getPath(queueName)) {
      this.lastTurns.set(name, this.#turn);
      this.#ancestorLevels.delete(name);
    }
  }

  #getAncestorLevel(queue: QueueRecord): Level {
    return this.#ancestorLevels.getOrInsertComputed(queue.name, () =>
      this.#createLevel(
        queue,
        computeDominantShare(getSubtreeUsage(this.#fleet, queue.name)?.resources, this.#allHosts),
      ),
    );
  }

  #createLevel({ name, weight, lastTurn }: QueueRecord, share: number): Level {
    // Rounded, so that shares that differ only by floating-point error are equal.
    return { name, weightedShare: Math.fround(share / weight), lastTurn: this.lastTurns.get(name) ?? lastTurn };
  }

  /**
   * Lowest share first can starve a queue: one with a still lower share, whose grants end at once, would take the
   * same slot repeatedly while the queue that is above its entitlement releases nothing.
   */
  #getOverdueSince({ name, lastTurn, waitingSince }: QueueRecord, share: number): number {
    const since = Math.max(lastTurn, waitingSince);
    if (this.lastTurns.has(name) || this.#initialTurn - since < STARVATION_THRESHOLD_GRANTS * this.#waitingQueueCount)
      return Infinity;
    return Math.fround(share) < Math.fround(this.getEntitlement(name)) ? since : Infinity;
  }
}
