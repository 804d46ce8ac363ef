import type { ConsumerRecord } from '../domain/consumer.ts';
import { DomainError } from '../domain/errors.ts';
import type { ItemPlacement, QueueRecord } from '../domain/queue.ts';
import type { Host } from '../fleet/provider.ts';
import { SortedList } from '../lib/sorted-list.ts';
import { findContender, listPartialVacancies, listShortagesAfter } from './contention.ts';
import { compareItems, type Entry, UNCHECKED } from './entry.ts';
import { compareFairShare, type FairShare, type FairShareKey } from './fair-share.ts';
import { HostPreference } from './host-preference.ts';
import type { HostSet } from './host-set.ts';
import { admitEntry, findPlacements } from './placement.ts';
import type { QueueCursor, ScanContext } from './queue-cursor.ts';
import type { RequeueTracker } from './requeue-tracker.ts';
import { createFitTest } from './set-aside-planner.ts';
import { createSetAside, getSetAside, listCompetingOwners } from './set-asides.ts';
import { type Binding, createBinding, createCurrentModel, createFirmBinding, getSeniority } from './usage-models.ts';

/** How many hosts with unused capacity one cycle considers for provisional set-asides. */
const MAX_PROVISIONAL_HOSTS = 16;

/** With this many hosts that may fit an entry, all eligible hosts are candidates. */
const MAX_CANDIDATE_HOSTS = 32;

/** A queue's next entry to try. */
interface Attempt {
  readonly cursor: QueueCursor;
  readonly entry: Entry;
  readonly eligible: HostSet;
  readonly key: FairShareKey;
  /** The entries behind the queue's head, once that has failed. */
  readonly candidates: Generator<Entry> | undefined;
}

function compareAttempts(a: Attempt, b: Attempt): number {
  return compareFairShare(a.key, b.key);
}

/**
 * One pass over the queues. It always tries the entry with the best fair-share key: a queue's head first and, if that
 * does not fit, the entries behind it. Capacity only shrinks during a cycle, so no entry is tried twice.
 */
export class SchedulingCycle {
  /** The queues whose head did not fit, best key first. */
  readonly blockedCursors: QueueCursor[] = [];
  readonly #preference: HostPreference;
  readonly #startTime: number;
  readonly #context: ScanContext;
  readonly #fairShare: FairShare;
  readonly #requeue: RequeueTracker;
  readonly #granted: ConsumerRecord[];

  /** The cycle appends its grants to `granted`. */
  constructor(context: ScanContext, fairShare: FairShare, requeue: RequeueTracker, granted: ConsumerRecord[]) {
    this.#context = context;
    this.#fairShare = fairShare;
    this.#requeue = requeue;
    this.#granted = granted;
    this.#preference = new HostPreference(context.fleet, context.slotArrays);
    this.#startTime = context.vacancies.time;
  }

  /** Each cursor has its `head` set. The cycle ends early if a host improves, as when a set-aside is lifted. */
  run(cursors: Iterable<QueueCursor>): void {
    const { fleet, transaction } = this.#context;
    try {
      let attempts = new SortedList(
        compareAttempts,
        Iterator.from(cursors).flatMap((cursor) => this.#startAtHead(cursor)),
      );
      for (let attempt = attempts.shift(); attempt; attempt = attempts.shift()) {
        const { cursor, candidates } = attempt;
        const outcome = this.#tryEntry(attempt);
        if (this.#hasImproved()) return;
        if (outcome === 'granted' && attempt.key.levels.length > 1) {
          // The grant changed the keys of the queues that share an ancestor with this one.
          attempts = new SortedList(
            compareAttempts,
            attempts.values.map((other) => this.#createAttempt(other.cursor, other.entry, other.candidates)),
          );
        }
        if (!candidates && outcome !== 'failed') cursor.findHead();
        const following =
          candidates || outcome === 'failed'
            ? this.#advance(cursor, candidates ?? cursor.scanCandidates())
            : this.#startAtHead(cursor);
        for (const next of following) attempts.add(next);
      }
    } finally {
      for (const [name, lastTurn] of this.#fairShare.lastTurns) {
        transaction.put('queue', { ...(fleet.getTable('queue').get(name) as QueueRecord), lastTurn });
      }
    }
  }

  /** Keeps `schedule` and `claim` from capacity on `hosts` that is free and that a blocked entry needs more of. */
  createProvisionalSetAsides(hosts: Iterable<Host>): void {
    const context = this.#context;
    const partlyFree = Iterator.from(hosts).filter((host) => listPartialVacancies(context, host).length > 0);
    for (const host of this.blockedCursors.length > 0 ? partlyFree.take(MAX_PROVISIONAL_HOSTS) : []) {
      const shortages = listPartialVacancies(context, host);
      this.blockedCursors.some((cursor) => {
        const entry = findContender(cursor, host, shortages);
        if (!entry || getSetAside(context.fleet, entry)) return false;
        return createSetAside(context, entry, cursor.getEligibleHosts(entry) as HostSet, { isProvisional: true });
      });
    }
  }

  #startAtHead(cursor: QueueCursor): Attempt[] {
    const attempt = cursor.head && this.#createAttempt(cursor, cursor.head, undefined);
    this.#preference.setHeadHosts(cursor.name, attempt?.eligible);
    return attempt ? [attempt] : [];
  }

  #advance(cursor: QueueCursor, candidates: Generator<Entry>): Attempt[] {
    const next = candidates.next();
    return next.done ? [] : [this.#createAttempt(cursor, next.value, candidates)];
  }

  #createAttempt(cursor: QueueCursor, entry: Entry, candidates: Attempt['candidates']): Attempt {
    const eligible = cursor.getEligibleHosts(entry) as HostSet;
    const key = this.#fairShare.getKey(
      cursor.name,
      eligible,
      getSeniority(this.#context.fleet, entry.item.id),
      entry === cursor.head,
    );
    return { cursor, entry, eligible, key, candidates };
  }

  #tryEntry(attempt: Attempt): 'granted' | 'failed' | 'limited' {
    const context = this.#context;
    const { cursor, entry, eligible } = attempt;
    // A grant to another queue may have used up the quota.
    if (!cursor.isWithinLimits(entry)) {
      context.pending.setCheckedAt(entry, UNCHECKED);
      return 'limited';
    }
    const candidates = cursor.findCandidateHosts(entry, MAX_CANDIDATE_HOSTS);
    const candidateHosts =
      candidates.length === MAX_CANDIDATE_HOSTS ? eligible.hosts : candidates.filter((host) => eligible.has(host));
    let placements = candidateHosts.length > 0 ? this.#findPlacements(attempt, candidateHosts) : undefined;
    while (placements && this.#protectBlockedEntries(attempt, placements)) {
      if (this.#hasImproved()) return 'limited';
      placements = this.#findPlacements(attempt, candidateHosts);
    }
    const consumers = placements && admitEntry(context, entry, placements);
    if (consumers && !(consumers instanceof DomainError)) {
      this.#fairShare.recordGrant(cursor.name);
      this.#granted.push(...consumers);
      context.budget.checkpoint();
      return 'granted';
    }

    const isNew = entry.checkedAt === UNCHECKED;
    cursor.markFailed(entry);
    if (consumers || entry.shapes.some(({ request }) => request.hints.serverGroup !== null))
      this.#requeue.addRefused(entry);
    if (entry === cursor.head) {
      this.blockedCursors.push(cursor);
      // A set-aside follows the head: an entry that was the head earlier gives its own up.
      const isDisplacing =
        getSeniority(context.fleet, entry.item.id) === Infinity &&
        listCompetingOwners(context, entry, eligible).some(
          ({ item }) => getSeniority(context.fleet, item.id) < Infinity,
        );
      if (isDisplacing) createSetAside(context, entry, eligible);
    }
    if (isNew || candidateHosts.length > 0) context.budget.checkpoint();
    return 'failed';
  }

  #findPlacements(
    { cursor, entry, eligible }: Attempt,
    candidateHosts: readonly Host[],
  ): readonly ItemPlacement[] | undefined {
    const { fleet } = this.#context;
    const hosts = entry.isGang ? eligible.hosts : candidateHosts;
    const placeEntry = (binds: Binding): readonly ItemPlacement[] | undefined =>
      findPlacements(this.#context, entry, {
        hosts,
        binds,
        selectCandidate: (selector, placed) => this.#preference.selectBest(cursor.name, eligible, selector, placed),
      });
    const placements = placeEntry(createBinding(fleet, entry.item));
    if (!placements || hosts.length === 1 || entry.isLarge || fleet.timeline.owners.size === 0) return placements;
    // Even a set-aside that does not bind the entry is avoided if the entry fits elsewhere.
    const bindsAll = createFirmBinding(entry.item);
    const isClear = createFitTest(fleet, placements)(createCurrentModel(this.#context.transaction, entry, bindsAll));
    return (isClear ? undefined : placeEntry(bindsAll)) ?? placements;
  }

  /** If `placements` would take what a blocked entry with a better key needs, sets capacity aside for that entry. */
  #protectBlockedEntries(attempt: Attempt, placements: readonly ItemPlacement[]): boolean {
    const context = this.#context;
    if (this.blockedCursors.length === 0) return false;
    for (const [host, shortages] of listShortagesAfter(context, placements)) {
      for (const cursor of this.blockedCursors) {
        const entry = findContender(cursor, host, shortages);
        if (!entry || getSeniority(context.fleet, entry.item.id) < Infinity) continue;
        const otherAttempt = this.#createAttempt(cursor, entry, undefined);
        const isAhead =
          cursor === attempt.cursor
            ? compareItems(entry.item, attempt.entry.item) < 0
            : entry === cursor.head || compareAttempts(otherAttempt, attempt) < 0;
        const isBlocked = context.pending.getCheckedAt(entry) === this.#startTime;
        if (isAhead && isBlocked && createSetAside(context, entry, otherAttempt.eligible)) return true;
      }
    }
    return false;
  }

  #hasImproved(): boolean {
    this.#context.vacancies.sync();
    return this.#context.vacancies.time !== this.#startTime;
  }
}
