import type { Fleet } from '../fleet/fleet.ts';
import { addToCount } from '../lib/maps.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import type { Candidate } from '../search/candidate.ts';
import type { HostSet } from './host-set.ts';
import type { SlotArrayCache } from './slot-arrays.ts';

/** More than the consumers of any host, so that scarcity outranks spread. */
const SCARCITY_WEIGHT = 2 ** 24;
/** Outranks scarcity, so that a tier never puts work on devices that the default weighers would keep it off. */
const DEVICE_PENALTY = 2 ** 50;

type SlotTier = (slot: number) => number;

/** Ranks hosts ahead of the weighers, during one scheduling cycle. */
export class HostPreference {
  readonly #headHosts = new Map<string, HostSet>();
  /** How many queue heads have each set of eligible hosts. */
  readonly #headCounts = new Map<HostSet, number>();
  /** By host slot, the size of the smallest of those sets that contains the host. 0 until it is computed. */
  #smallestSizes: Float64Array | undefined;
  readonly #fleet: Fleet;
  readonly #slotArrays: SlotArrayCache;

  constructor(fleet: Fleet, slotArrays: SlotArrayCache) {
    this.#fleet = fleet;
    this.#slotArrays = slotArrays;
  }

  /** Records the eligible hosts of a queue's head. Undefined if the queue has no head. */
  setHeadHosts(queueName: string, hosts: HostSet | undefined): void {
    const previous = this.#headHosts.get(queueName);
    if (previous === hosts) return;
    if (previous) addToCount(this.#headCounts, previous, -1);
    if (hosts) addToCount(this.#headCounts, hosts, 1);
    if (hosts) this.#headHosts.set(queueName, hosts);
    else this.#headHosts.delete(queueName);
    if ((previous && !this.#headCounts.has(previous)) || (hosts && this.#headCounts.get(hosts) === 1))
      this.#smallestSizes = undefined;
  }

  /** `placed` has the earlier members of a gang. */
  selectBest(
    queueName: string,
    eligible: HostSet,
    selector: HostSelector,
    placed: readonly Candidate[],
  ): Candidate | undefined {
    const getTier = this.#createTier(queueName, eligible, selector, placed);
    if (!getTier) return selector.selectBest();
    const { mask, size } = eligible;
    let maxTier = -Infinity;
    for (let slot = 0; slot < mask.length && maxTier < SCARCITY_WEIGHT * size; slot++) {
      if (mask[slot]) maxTier = Math.max(maxTier, getTier(slot));
    }
    return selector.selectBest(({ slot }) => getTier(slot), maxTier);
  }

  /**
   * Prefers hosts that no head with fewer eligible hosts can use and then, for plain work without a policy, hosts with
   * the fewest grants of the queue. Undefined if the weighers decide alone.
   */
  #createTier(
    queueName: string,
    { size }: HostSet,
    selector: HostSelector,
    placed: readonly Candidate[],
  ): SlotTier | undefined {
    const hasScarceHosts = this.#headCounts.keys().some((hosts) => hosts.size < size);
    const { usesDefaultRanking, statistics, compiledRequest } = selector;
    const isSpread = usesDefaultRanking && !selector.requestsDevices;
    if (!hasScarceHosts && !isSpread) return undefined;

    let grantCounts = isSpread ? this.#slotArrays.getGrantCounts(queueName) : undefined;
    if (isSpread && placed.length > 0) {
      grantCounts = grantCounts?.slice() ?? new Int32Array(this.#fleet.trees.slotCount);
      for (const { host } of placed) (grantCounts[host.slot] as number)++;
    }
    const unrequested = usesDefaultRanking
      ? [...statistics.deviceClasses].filter((name) => !compiledRequest.totals.has(name))
      : [];
    const deviceFlags = unrequested.length > 0 ? this.#slotArrays.getClassFlags(unrequested) : undefined;
    return (slot) =>
      SCARCITY_WEIGHT * (hasScarceHosts ? Math.min(this.#getSmallestSize(slot), size) : size) -
      (grantCounts?.[slot] ?? 0) -
      DEVICE_PENALTY * (deviceFlags?.[slot] ?? 0);
  }

  #getSmallestSize(slot: number): number {
    this.#smallestSizes ??= new Float64Array(this.#fleet.trees.slotCount);
    this.#smallestSizes[slot] ||= this.#headCounts
      .keys()
      .reduce((smallest, { size, mask }) => (mask[slot] ? Math.min(smallest, size) : smallest), Infinity);
    return this.#smallestSizes[slot] as number;
  }
}
