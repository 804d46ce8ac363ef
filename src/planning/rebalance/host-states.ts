import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import type { Objective } from './objectives.ts';

/** Past this many states, the cache starts again, so that a long search has bounded memory. */
const MAX_CACHED_STATES = 100_000;

/** One object for all hosts with equal configuration and usage, so that it can be the key of a cache. */
export interface HostState {
  readonly cost: number;
}

/** The state and cost of each host that a plan covers. It follows moves and usage overlays. */
export class HostStates {
  readonly objective: Objective;
  readonly #fleet: Fleet;
  readonly #hosts: readonly Host[];
  readonly #statesByKey = new Map<string, HostState>();
  /** By host position. Undefined for a host that the plan does not cover. */
  readonly #currentStates: (HostState | undefined)[];
  #totalCost = 0;
  #feedPosition: number;

  constructor(fleet: Fleet, hosts: readonly Host[], objective: Objective) {
    this.objective = objective;
    this.#fleet = fleet;
    this.#hosts = hosts;
    this.#currentStates = fleet.trees.hosts.map(() => undefined);
    this.#feedPosition = fleet.hostChanges.position;
    for (const host of hosts) this.#updateState(host);
  }

  get totalCost(): number {
    this.refresh();
    return this.#totalCost;
  }

  /** Reads the hosts that changed since the last call. */
  refresh(): void {
    const { hostChanges } = this.#fleet;
    for (const host of hostChanges.getHostsSince(this.#feedPosition) ?? this.#hosts) {
      if (this.#currentStates[host.position]) this.#updateState(host);
    }
    this.#feedPosition = hostChanges.position;
  }

  /** The state of a covered host at the last `refresh`. */
  getState(host: Host): HostState {
    return this.#currentStates[host.position] as HostState;
  }

  /** The state of `host` now, open overlays included. */
  readState(host: Host): HostState {
    if (this.#statesByKey.size > MAX_CACHED_STATES) this.#statesByKey.clear();
    const stateKey = this.#fleet.trees.getStateKey(host);
    const key = this.objective.dependsOnHost ? host.root.id + stateKey : stateKey;
    return this.#statesByKey.getOrInsertComputed(key, () => ({ cost: this.objective.computeHostCost(host) }));
  }

  #updateState(host: Host): void {
    const state = this.readState(host);
    this.#totalCost += state.cost - (this.#currentStates[host.position]?.cost ?? 0);
    this.#currentStates[host.position] = state;
  }
}
