import type { QueueItemRecord } from '../domain/queue.ts';
import { countWhile } from '../lib/sorted-list.ts';

/** Amounts by resource class. */
export type Amounts = ReadonlyMap<string, number>;

/** The period in which a claimant would hold capacity, and the promises that it must respect. */
export interface TimelineView {
  /** -Infinity for a claim that starts now. */
  readonly startAt: number;
  /** Exclusive. Infinity for a claim without a run deadline. */
  readonly endAt: number;
  /** Consumers whose run deadline is before this time are overdue, and are assumed never to end. */
  readonly overdueAt?: number;
  /** Whether the promise to `owner` applies. If omitted, all do. */
  binds?(owner: QueueItemRecord): boolean;
}

/** The part of a set-aside or reservation that falls on one track. */
export interface CapacityPromise {
  readonly owner: QueueItemRecord;
  /** -Infinity if it is unknown. */
  readonly startAt: number;
  readonly endAt: number;
  readonly amounts: Amounts;
}

/** What one consumer frees at its run deadline. */
export interface ExpectedRelease {
  readonly consumerId: string;
  readonly time: number;
  readonly amounts: Amounts;
}

/** The expected future of one provider, project or queue. */
export class TimelineTrack {
  /** By the id of the owner. */
  readonly promises = new Map<string, CapacityPromise>();
  /** Ordered by time. */
  readonly #releases: ExpectedRelease[] = [];
  /** By class: element `i` is the sum of the first `i` releases. */
  readonly #prefixSums = new Map<string, Float64Array>();

  get isEmpty(): boolean {
    return this.promises.size + this.#releases.length === 0;
  }

  /** The times at which capacity becomes free: run deadlines, and the ends of the promises that `binds` selects. */
  listReleaseTimes(binds: (owner: QueueItemRecord) => boolean): number[] {
    const promises = this.promises.values().filter(({ owner }) => binds(owner));
    return [...this.#releases.map(({ time }) => time), ...promises.map(({ endAt }) => endAt)];
  }

  addRelease(release: ExpectedRelease): void {
    this.#releases.splice(this.#countReleasesUntil(release.time), 0, release);
    this.#prefixSums.clear();
  }

  removeRelease({ consumerId, time }: ExpectedRelease): void {
    let index = this.#countReleasesUntil(time) - 1;
    while (index >= 0 && this.#releases[index]?.consumerId !== consumerId) index--;
    if (index >= 0) this.#releases.splice(index, 1);
    this.#prefixSums.clear();
  }

  /**
   * The highest load during `view`, relative to the current usage: active promises less completed releases.
   * The load rises only when a promise starts, so only those instants are evaluated.
   */
  getPeakDelta(resourceClass: string, view: TimelineView): number {
    const promises: CapacityPromise[] = [];
    for (const promise of this.promises.values()) {
      const overlaps = promise.startAt < view.endAt && promise.endAt > view.startAt;
      if (overlaps && promise.amounts.has(resourceClass) && (view.binds?.(promise.owner) ?? true))
        promises.push(promise);
    }
    const getAmount = ({ amounts }: CapacityPromise): number => amounts.get(resourceClass) as number;
    const byEnd = promises.toSorted((a, b) => a.endAt - b.endAt || 0);
    let peak = -this.#sumReleases(resourceClass, view.startAt, view);
    let promised = 0;
    let endedCount = 0;
    for (const promise of promises.sort((a, b) => a.startAt - b.startAt || 0)) {
      const time = Math.max(promise.startAt, view.startAt);
      while ((byEnd[endedCount] as CapacityPromise).endAt <= time)
        promised -= getAmount(byEnd[endedCount++] as CapacityPromise);
      promised += getAmount(promise);
      peak = Math.max(peak, promised - this.#sumReleases(resourceClass, time, view));
    }
    return peak || 0;
  }

  #sumReleases(resourceClass: string, until: number, { overdueAt = -Infinity }: TimelineView): number {
    const releases = this.#releases;
    if (until < overdueAt || until < (releases[0]?.time ?? Infinity)) return 0;
    const sums = this.#prefixSums.getOrInsertComputed(resourceClass, () => {
      const prefixSums = new Float64Array(releases.length + 1);
      releases.forEach(({ amounts }, index) => {
        prefixSums[index + 1] = (prefixSums[index] as number) + (amounts.get(resourceClass) ?? 0);
      });
      return prefixSums;
    });
    const overdueCount = countWhile(releases, ({ time }) => time < overdueAt);
    return (sums[this.#countReleasesUntil(until)] as number) - (sums[overdueCount] as number);
  }

  #countReleasesUntil(until: number): number {
    return countWhile(this.#releases, ({ time }) => time <= until);
  }
}
