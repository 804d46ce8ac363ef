import type { SetAside } from '../domain/queue.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { type Availability, getHostAvailability, PHYSICAL_USAGE } from './host-resources.ts';

/** Beyond this many improvements, a query filters all hosts. */
const MAX_LISTED_IMPROVEMENTS = 512;
/** With more changed hosts than this, `sync` records every improvement. */
const MAX_TESTED_HOSTS = 16;

/** Whether an improvement of a host can matter to a waiting entry. `free` is as in `Vacancy`. */
export type RelevanceTest = (host: Host, free: Availability | undefined, isReconfigured: boolean) => boolean;

/** The state of a host when the log last read it. */
export interface Vacancy {
  readonly host: Host;
  /** Free capacity, ignoring promises. Undefined if the host reaches sharing providers, whose usage changes separately. */
  readonly free: Availability | undefined;
  /** Whether capacity of the host's own providers is promised. */
  readonly hasPromises: boolean;
  readonly improvedAt: number;
  /** The time of its last improvement by a release. */
  readonly releasedAt: number;
}

interface Snapshot extends Vacancy {
  readonly configurationKey: string;
  /** Consumer counts, used amounts and promised amounts. A decrease of any is an improvement. */
  readonly loads: readonly number[];
  readonly setAsides: ReadonlySet<SetAside | null>;
  /** For each inventory of the host's sharing providers, the available amount. */
  readonly shared: readonly (readonly [resourceClass: string, available: number])[];
}

/**
 * Records when each host last improved: it gained free capacity, lost a promise, or was reconfigured. An entry that
 * did not fit at `time` can fit only on the hosts of `getImprovedSince(time)`. The fleet's feed is too coarse for
 * this: it also reports claims, and every change that is rolled back and reapplied.
 */
export class VacancyLog {
  /** A logical clock that counts improvements. */
  time = 0;
  /** Counts the improvements other than releases. */
  structuralVersion = 0;
  readonly #snapshots = new Map<Host, Snapshot>();
  /** The hosts of the most recent improvements. The last one happened at `time`. */
  readonly #improvements: Host[] = [];
  readonly #queryCache = new Map<number, readonly Vacancy[]>();
  #feedPosition = -Infinity;
  readonly #fleet: Fleet;
  readonly #maxAmounts: ReadonlyMap<string, number>;

  /** `maxAmounts` bounds, by class, what any waiting entry requests. */
  constructor(fleet: Fleet, maxAmounts: ReadonlyMap<string, number>) {
    this.#fleet = fleet;
    this.#maxAmounts = maxAmounts;
  }

  /**
   * Reads the hosts that changed since the last call. No usage overlay may be open.
   * An improvement that `isRelevant` rejects is not recorded: an entry that arrives later is tried on every host anyway.
   */
  sync(isRelevant?: RelevanceTest): void {
    const { hostChanges, trees } = this.#fleet;
    if (this.#feedPosition === hostChanges.position) return;
    const changed =
      hostChanges.getHostsSince(this.#feedPosition) ?? new Set([...this.#snapshots.keys(), ...trees.hosts]);
    this.#feedPosition = hostChanges.position;
    this.#queryCache.clear();
    const relievedHosts = new Set<Host>();
    for (const host of changed) {
      if (host.isRemoved) this.#snapshots.delete(host);
      else if (this.#readHost(host, false, changed.size > MAX_TESTED_HOSTS ? undefined : isRelevant))
        relievedHosts.add(host);
    }
    if (relievedHosts.size === 0) return;
    const isRelieved = ({ host }: Provider): boolean => relievedHosts.has(host);
    this.markImproved(trees.hosts.filter((host) => trees.getSharingProviders(host).some(isRelieved)));
  }

  /** Records an improvement that the state of `hosts` does not show, such as a change of policy. */
  markImproved(hosts: Iterable<Host>): void {
    this.#queryCache.clear();
    for (const host of hosts) this.#readHost(host, true);
  }

  /** A long result is computed as it is iterated. */
  getImprovedSince(time: number): Iterable<Vacancy> {
    const startIndex = this.#improvements.length - (this.time - time);
    if (startIndex < 0 || this.time - time > MAX_LISTED_IMPROVEMENTS)
      return this.#snapshots.values().filter(({ improvedAt }) => improvedAt > time);
    return this.#queryCache.getOrInsertComputed(time, () =>
      [...new Set(this.#improvements.slice(startIndex))].flatMap((host) => this.#snapshots.get(host) ?? []),
    );
  }

  /** Returns whether the host improved, and has a sharing provider that may have been too full for some entry. */
  #readHost(host: Host, isForced: boolean, isRelevant?: RelevanceTest): boolean {
    const { trees, timeline } = this.#fleet;
    const loads: number[] = [];
    const setAsides = new Set<SetAside | null>();
    const shared: [string, number][] = [];
    for (const { id, inventories, anchoredConsumerCount, isSharing } of host.providers) {
      loads.push(anchoredConsumerCount);
      for (const [resourceClass, { used, promised, available }] of inventories) {
        loads.push(used, promised);
        if (isSharing) shared.push([resourceClass, available]);
      }
      for (const { owner } of timeline.getTrack(id)?.promises.values() ?? []) setAsides.add(owner.setAside);
    }
    const configurationKey = trees.getConfigurationKey(host);
    const previous = this.#snapshots.get(host);
    const free =
      trees.getSharingProviders(host).length > 0 ? undefined : getHostAvailability(trees, host, PHYSICAL_USAGE);
    const isReconfigured = previous?.configurationKey !== configurationKey;
    const isStructural = isForced || isReconfigured || !previous.setAsides.isSubsetOf(setAsides);
    const isImproved =
      (isStructural || loads.some((load, index) => load < (previous.loads[index] as number))) &&
      (shared.length > 0 || !previous || isRelevant?.(host, free, isReconfigured) !== false);
    if (isImproved) {
      this.time++;
      if (this.#improvements.push(host) > 2 * MAX_LISTED_IMPROVEMENTS)
        this.#improvements.splice(0, MAX_LISTED_IMPROVEMENTS);
    }
    if (isStructural) this.structuralVersion++;
    this.#snapshots.set(host, {
      host,
      free,
      hasPromises: setAsides.size > 0,
      improvedAt: isImproved ? this.time : (previous?.improvedAt ?? 0),
      releasedAt: isImproved && !isStructural ? this.time : (previous?.releasedAt ?? 0),
      configurationKey,
      loads,
      setAsides,
      shared,
    });
    const wasTight = previous?.shared.some(
      ([resourceClass, available]) => available < (this.#maxAmounts.get(resourceClass) ?? 0),
    );
    return isImproved && wasTight === true;
  }
}
