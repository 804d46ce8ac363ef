import type { Host, Provider } from '../fleet/provider.ts';
import type { CompiledRequest, Demand } from './compiled-request.ts';
import { canServe, countFittingCopies } from './eligibility.ts';

/** One choice that a host's search has to make: the provider for one copy of one demand. */
export interface SearchFrame {
  readonly demand: Demand;
  readonly copy: number;
  readonly slot: number;
  /** The providers that could serve the demand if it were alone. */
  readonly options: readonly Provider[];
  /** Options from this index on leave too little capacity for the remaining copies. */
  readonly end: number;
  /** The index of the first option to try. `optionIndex` is the current one. */
  start: number;
  optionIndex: number;
  /** How many copies in a row, up to this one, have taken that option. */
  runLength: number;
  runCountAbove: number;
}

/** Returns the options of `demand` to try, in order. */
export type Preference = (options: readonly Provider[], demand: Demand) => readonly Provider[];

/** Returns the frames for `host`, or undefined if counting alone shows that the request cannot fit. */
export function buildSearchFrames(
  compiled: CompiledRequest,
  host: Host,
  prefer: Preference | undefined,
): SearchFrame[] | undefined {
  const reachable = compiled.fleet.trees.getReachableProviders(host);
  const frames = new Array<SearchFrame>(compiled.slotCount);
  for (const demand of compiled.demands) {
    const options = findEligibleProviders(demand.pin ? [demand.pin] : reachable, demand, compiled);
    if (!addFrames(frames, demand, prefer?.(options, demand) ?? options)) return undefined;
  }
  if (compiled.demands.length - (compiled.unnamed?.resources.length ?? 0) > 1) sortByOptionCount(frames, compiled);
  return (compiled.competingDemands.size === 0 && compiled.isolate.length === 0) || hasEnoughInTotal(compiled, frames)
    ? frames
    : undefined;
}

/** If all are eligible, as on a flat host, returns `providers` itself and allocates nothing. */
function findEligibleProviders(
  providers: readonly Provider[],
  demand: Demand,
  { options }: CompiledRequest,
): readonly Provider[] {
  let eligible: Provider[] | undefined;
  for (let index = 0; index < providers.length; index++) {
    const provider = providers[index] as Provider;
    if (canServe(provider, demand) && (options.honourCordons === false || !provider.isCordoned))
      eligible?.push(provider);
    else eligible ??= index === 0 ? [] : providers.slice(0, index);
  }
  return eligible ?? providers;
}

/**
 * Copies take their options in a fixed order, so 6 of 8 GPUs is 28 ways and not 20,160. Then the first
 * of 6 copies must take one of the first 3 GPUs, the second one of the first 4, and 9 of 8 has no start.
 */
function addFrames(frames: SearchFrame[], demand: Demand, options: readonly Provider[]): boolean {
  const copies = demand.names.length;
  let end = options.length;
  let available = end === 0 ? 0 : 1;
  if (copies > 1 && end > 0) available = countFittingCopies(options[end - 1] as Provider, demand);
  for (let copy = copies - 1; copy >= 0; copy--) {
    while (available < copies - copy) {
      if (--end <= 0) return false;
      available += countFittingCopies(options[end - 1] as Provider, demand);
    }
    const slot = demand.firstSlot + copy;
    frames[slot] = { demand, copy, slot, options, end, start: 0, optionIndex: -1, runLength: 1, runCountAbove: 0 };
  }
  return true;
}

/** Puts demands with few options first: one that fails late is retried under every earlier choice. */
function sortByOptionCount(frames: SearchFrame[], compiled: CompiledRequest): void {
  // An insertion sort: it is stable, and the few frames are usually in order already.
  const firstNamed = compiled.unnamed?.resources.length ?? 0;
  for (let index = firstNamed + 1; index < frames.length; index++) {
    const frame = frames[index] as SearchFrame;
    let position = index;
    for (
      ;
      position > firstNamed && (frames[position - 1] as SearchFrame).options.length > frame.options.length;
      position--
    ) {
      frames[position] = frames[position - 1] as SearchFrame;
    }
    frames[position] = frame;
  }
}

/** Up to this length, scanning an array is faster than building a set. */
const MAX_LINEAR_SCAN_LENGTH = 16;

/** Counts across demands: 17 different groups do not fit on 16 devices in any order. */
function hasEnoughInTotal(compiled: CompiledRequest, frames: readonly SearchFrame[]): boolean {
  const collectOptions = (demands: readonly Demand[]): Set<Provider> => {
    const all = new Set<Provider>();
    const demandSet = demands.length > MAX_LINEAR_SCAN_LENGTH ? new Set(demands) : undefined;
    for (const { demand, copy, options } of frames) {
      if (copy === 0 && (demandSet?.has(demand) ?? demands.includes(demand)))
        for (const option of options) all.add(option);
    }
    return all;
  };
  for (const [resourceClass, demands] of compiled.competingDemands) {
    let available = 0;
    for (const provider of collectOptions(demands))
      available += provider.inventories.get(resourceClass)?.maxAllocatable ?? 0;
    if (available < (compiled.totals.get(resourceClass) ?? 0)) return false;
  }
  return compiled.isolate.every(
    (set) => set.length < 2 || collectOptions(set).size >= set.reduce((copies, { names }) => copies + names.length, 0),
  );
}
