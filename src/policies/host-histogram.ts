import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';

export interface HistogramBin<Value> {
  readonly value: Value;
  readonly hostCount: number;
}

interface Bin<Value> extends HistogramBin<Value> {
  readonly key: string;
  hostCount: number;
}

/** Counts the hosts by a JSON value of their configuration. A refresh reads only the hosts that were reconfigured. */
export class HostHistogram<Value> {
  readonly #binsByKey = new Map<string, Bin<Value>>();
  readonly #binsByHost = new Map<Host, Bin<Value>>();
  #feedPosition = -Infinity;
  readonly #fleet: Fleet;
  readonly #computeValue: (host: Host) => Value;

  constructor(fleet: Fleet, computeValue: (host: Host) => Value) {
    this.#fleet = fleet;
    this.#computeValue = computeValue;
    this.refresh();
  }

  get bins(): HistogramBin<Value>[] {
    return [...this.#binsByKey.values()];
  }

  /** Returns whether any host moved to another bin. */
  refresh(): boolean {
    const { configurationChanges, trees } = this.#fleet;
    if (this.#feedPosition === configurationChanges.position) return false;
    const hosts = configurationChanges.getHostsSince(this.#feedPosition) ?? [
      ...this.#binsByHost.keys(),
      ...trees.hosts,
    ];
    this.#feedPosition = configurationChanges.position;
    let hasChanged = false;
    for (const host of hosts) if (this.#updateHost(host)) hasChanged = true;
    return hasChanged;
  }

  #updateHost(host: Host): boolean {
    const previousBin = this.#binsByHost.get(host);
    const bin = host.isRemoved ? undefined : this.#getBin(this.#computeValue(host));
    if (bin === previousBin) return false;
    if (previousBin && --previousBin.hostCount === 0) this.#binsByKey.delete(previousBin.key);
    if (bin) {
      bin.hostCount++;
      this.#binsByHost.set(host, bin);
    } else {
      this.#binsByHost.delete(host);
    }
    return true;
  }

  #getBin(value: Value): Bin<Value> {
    return this.#binsByKey.getOrInsertComputed(JSON.stringify(value), (key) => ({ key, value, hostCount: 0 }));
  }
}
