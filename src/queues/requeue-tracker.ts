import { type Change, getChangeKey } from '../domain/change.ts';
import type { ConsumerRecord } from '../domain/consumer.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { MultiMap } from '../lib/maps.ts';
import { type Entry, UNCHECKED } from './entry.ts';
import type { PendingIndex } from './pending-index.ts';

const MAX_TRACKED_CHANGES = 50_000;

/** What the changes since the last cycle amount to, besides what the `VacancyLog` shows. */
export interface ChangeSummary {
  /** A limit, a share or a server group may have changed. */
  readonly needsCycle: boolean;
  /** A policy, an aggregate or a name changed, which may affect any entry on any host. */
  readonly isGlobal: boolean;
}

/** Tracks the net changes that can unblock an entry although no host improves. */
export class RequeueTracker {
  /** By record, the first `before` and the last `after`. Undefined after an overflow, and initially. */
  #netChanges: Map<string, Change> | undefined;
  /** By project: entries that a server group or admission refused. */
  readonly #refused = new MultiMap<string, Entry>();
  readonly #fleet: Fleet;
  readonly #pending: PendingIndex;

  constructor(fleet: Fleet, pending: PendingIndex) {
    this.#fleet = fleet;
    this.#pending = pending;
    fleet.observe((change) => {
      if (this.#netChanges && this.#isRelevant(change)) this.#record(this.#netChanges, change);
    });
  }

  /** `entry` is tried on every host again after the next relevant change in its project or in any queue. */
  addRefused(entry: Entry): void {
    this.#refused.add(entry.projectId, entry);
  }

  /** Forgets the recorded changes: those of a cycle itself, or all while nothing waits. */
  clear(): void {
    this.#netChanges = new Map();
  }

  /** Marks the refused entries that the recorded changes may help as unchecked. */
  drain(): ChangeSummary {
    const changes = this.#netChanges && [...this.#netChanges.values()];
    this.clear();
    const isGlobal =
      changes?.some(
        ({ kind }) => kind === 'policy' || kind === 'aggregate' || kind === 'trait' || kind === 'resourceClass',
      ) ?? true;
    const projectIds = new Set(changes?.flatMap((change) => this.#listAffectedProjects(change)));
    for (const projectId of projectIds) {
      for (const entry of [...this.#refused.get(projectId)]) {
        this.#refused.delete(projectId, entry);
        if (this.#pending.getEntry(entry.item.id) === entry) this.#pending.setCheckedAt(entry, UNCHECKED);
      }
    }
    return { needsCycle: changes?.length !== 0, isGlobal };
  }

  #listAffectedProjects({ kind, before, after }: Change): string[] {
    if (kind === 'quota' || kind === 'serverGroup') return [(before ?? after)?.projectId as string];
    if (kind === 'consumer' && !before) return [];
    const queueName =
      kind === 'queue' ? getChangeKey({ kind, before, after }) : kind === 'consumer' ? before?.queue : null;
    const { queueTree } = this.#fleet;
    const limited = queueTree
      .getPath(queueName ?? null)
      .find(({ maximum }) => kind === 'queue' || maximum.resources.length > 0);
    const sharers = limited
      ? queueTree
          .getSubtreeNames(limited.name)
          .flatMap((name) => [...(this.#pending.queues.get(name)?.lists.keys() ?? [])])
      : [];
    return kind === 'consumer' && before ? [before.projectId, ...sharers] : sharers;
  }

  #isRelevant({ kind, before, after }: Change): boolean {
    if (kind === 'consumer') return this.#affectsQueues(before) || this.#affectsQueues(after);
    return kind !== 'stamp' && kind !== 'provider' && kind !== 'queueItem' && kind !== 'token';
  }

  #affectsQueues(consumer: ConsumerRecord | null): boolean {
    if (!consumer) return false;
    const { projectId, serverGroup, queue, preemptible } = consumer;
    if (queue !== null || preemptible) return true;
    return (
      this.#pending.itemCountByProject.has(projectId) &&
      (serverGroup !== null || this.#fleet.getTable('quota').has(projectId))
    );
  }

  #record(netChanges: Map<string, Change>, change: Change): void {
    const key = `${change.kind} ${getChangeKey(change)}`;
    const { before } = netChanges.get(key) ?? change;
    if (before === change.after) netChanges.delete(key);
    else netChanges.set(key, { ...change, before } as Change);
    if (netChanges.size > MAX_TRACKED_CHANGES) this.#netChanges = undefined;
  }
}
