import { LIMITS } from '../domain/limits.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { sum } from '../lib/numbers.ts';
import { createBudgetExceededError, type SearchBudget } from './budget.ts';
import type { CompiledRequest, Demand } from './compiled-request.ts';
import { areInterchangeable, coversUnnamedGroup, matchesRoot } from './eligibility.ts';
import { buildSearchFrames, type Preference, type SearchFrame } from './search-frames.ts';

export interface HostSearchOptions {
  /** Return only one of the candidates that differ just in interchangeable providers. That suffices for scoring. */
  readonly skipSymmetric?: boolean;
  readonly prefer?: Preference;
}

/** Steps that a candidate may take for each of its slots at no cost to the budget. */
const FREE_STEPS_PER_SLOT = 8;
/** Demands that a host's providers are checked against at no cost to the budget. */
const FREE_DEMANDS = 8;

/** The cost of building the frames of some hosts. Demands are checked against providers, and against each other. */
function computeOpeningSteps({ demands }: CompiledRequest, hosts: number, providers: number): number {
  let chargedDemandCount = -FREE_DEMANDS;
  for (const { pin } of demands) if (!pin) chargedDemandCount++;
  if (chargedDemandCount <= 0) return 0;
  return chargedDemandCount * (providers + hosts * (chargedDemandCount >> 5));
}

/** Refuses a request with so many different groups that opening a search on every host would exceed the budget. */
export function checkRankable(compiled: CompiledRequest): void {
  const { trees } = compiled.fleet;
  if (computeOpeningSteps(compiled, trees.hosts.length, trees.size) <= LIMITS.searchSteps) return;
  const hosts = compiled.hosts.filter((host) => matchesRoot(host, compiled.request));
  const providers = sum(hosts.map((host) => host.providers.length));
  if (computeOpeningSteps(compiled, hosts.length, providers) > LIMITS.searchSteps) throw createBudgetExceededError();
}

/**
 * The candidates of one host, one at a time: a backtracking search that checks every partial choice.
 * Its stack is explicit, because thousands are open at once and generators cost several times more.
 */
export class HostSearch {
  /** After `next` has returned true, the provider for each slot of `compiled`. */
  readonly picks: Provider[];
  #depth = 0;
  /** Until the first candidate, every earlier option has failed, so an interchangeable one would fail too. */
  #skipsSymmetric = true;
  readonly compiled: CompiledRequest;
  readonly host: Host;
  readonly #frames: readonly SearchFrame[];
  readonly #budget: SearchBudget;
  readonly #options: HostSearchOptions | undefined;

  private constructor(
    compiled: CompiledRequest,
    host: Host,
    frames: readonly SearchFrame[],
    budget: SearchBudget,
    options: HostSearchOptions | undefined,
  ) {
    this.compiled = compiled;
    this.host = host;
    this.#frames = frames;
    this.#budget = budget;
    this.#options = options;
    this.picks = new Array(compiled.slotCount);
  }

  /** Returns undefined for a host that can be excluded without a search. */
  static open(
    compiled: CompiledRequest,
    host: Host,
    budget: SearchBudget,
    options?: HostSearchOptions,
  ): HostSearch | undefined {
    if (!matchesRoot(host, compiled.request)) return undefined;
    if (budget.steps < 0) {
      budget.isExhausted = true;
      return undefined;
    }
    budget.steps -= computeOpeningSteps(compiled, 1, host.providers.length);
    const frames = buildSearchFrames(compiled, host, options?.prefer);
    return frames && new HostSearch(compiled, host, frames, budget, options);
  }

  /** Advances to the next candidate, and returns whether there is one. */
  next(): boolean {
    const budget = this.#budget;
    const frames = this.#frames;
    const freeSteps = FREE_STEPS_PER_SLOT * frames.length;
    const maxSteps = freeSteps + Math.min(LIMITS.searchStepsPerHost, budget.steps);
    let steps = 0;
    let depth = this.#depth;
    while (depth >= 0) {
      const frame = frames[depth] as SearchFrame;
      // A step scans the earlier choices, so a deep one costs more.
      steps += 1 + (frame.runCountAbove >> 4);
      if (steps > maxSteps) {
        budget.isExhausted = true;
        depth = -1;
        break;
      }
      if (++frame.optionIndex >= frame.end) {
        depth--;
      } else if (this.#accepts(frame, depth)) {
        const below = frames[depth + 1];
        if (!below) break;
        below.start = below.copy === 0 ? 0 : frame.optionIndex;
        below.optionIndex = below.start - 1;
        below.runCountAbove = frame.runCountAbove + (frame.runLength === 1 ? 1 : 0);
        depth++;
      }
    }
    budget.steps -= Math.max(0, steps - freeSteps);
    this.#depth = depth;
    this.#skipsSymmetric = this.#options?.skipSymmetric === true;
    return depth >= 0;
  }

  #accepts(frame: SearchFrame, depth: number): boolean {
    const { compiled, picks } = this;
    const provider = frame.options[frame.optionIndex] as Provider;
    if (this.#skipsSymmetric && frame.optionIndex > frame.start && this.#hasTriedEquivalent(frame, depth, provider))
      return false;
    picks[frame.slot] = provider;
    frame.runLength =
      frame.copy > 0 && frame.optionIndex === frame.start ? (this.#frames[depth - 1] as SearchFrame).runLength + 1 : 1;
    if (!this.#isCompatibleWithEarlierPicks(frame.demand, depth, provider)) return false;
    if (depth + 1 === compiled.unnamed?.resources.length && !coversUnnamedGroup(picks, compiled.unnamed)) return false;
    for (const set of compiled.sameSubtree) {
      if (set.includes(frame.demand) && !this.#mayShareSubtree(set, depth)) return false;
    }
    return true;
  }

  #getPick(depth: number): Provider {
    return this.picks[(this.#frames[depth] as SearchFrame).slot] as Provider;
  }

  /** A scan of earlier choices skips a whole run of copies on one provider, or 256 would cost 256 times as much. */
  #getRunLength(depth: number): number {
    return (this.#frames[depth] as SearchFrame).runLength;
  }

  /** Whether an earlier choice or a pin uses `provider`. */
  #isTaken(provider: Provider, depth: number): boolean {
    for (let above = depth - 1; above >= 0; above -= this.#getRunLength(above)) {
      if (this.#getPick(above) === provider) return true;
    }
    return this.compiled.options.pins !== undefined && this.compiled.demands.some(({ pin }) => pin === provider);
  }

  #hasTriedEquivalent({ options, start, optionIndex }: SearchFrame, depth: number, provider: Provider): boolean {
    // Interchangeable providers are usually adjacent, and an unbounded scan would be quadratic under a wide parent.
    for (let earlier = optionIndex - 1; earlier >= start && earlier >= optionIndex - 16; earlier--) {
      const tried = options[earlier] as Provider;
      if (areInterchangeable(tried, provider) && !this.#isTaken(tried, depth)) return !this.#isTaken(provider, depth);
    }
    return false;
  }

  #isCompatibleWithEarlierPicks(demand: Demand, depth: number, provider: Provider): boolean {
    let isShared = false;
    for (let above = depth - 1; above >= 0; above -= this.#getRunLength(above)) {
      const earlier = this.#getPick(above);
      if (earlier === provider) {
        if (demand.isolatedFrom.size > 0 && demand.isolatedFrom.has((this.#frames[above] as SearchFrame).demand))
          return false;
        isShared = true;
      } else if (this.compiled.options.oneProviderPerTree && earlier.host === provider.host) {
        return false;
      }
    }
    const mayCollide = demand.names.length > 1 || this.compiled.competingDemands.size > 0;
    return !isShared || !mayCollide || this.#sumsFit(demand, depth, provider);
  }

  #sumsFit(demand: Demand, depth: number, provider: Provider): boolean {
    for (const { resourceClass } of demand.resources) {
      let total = 0;
      for (let above = depth; above >= 0; above -= this.#getRunLength(above)) {
        if (this.#getPick(above) !== provider) continue;
        for (const taken of (this.#frames[above] as SearchFrame).demand.resources) {
          if (taken.resourceClass === resourceClass) total += taken.amount * this.#getRunLength(above);
        }
      }
      if (!provider.inventories.get(resourceClass)?.fits(total)) return false;
    }
    return true;
  }

  /** Whether one of the set's providers is above all the others, or one that is still to be chosen could be. */
  #mayShareSubtree(set: readonly Demand[], depth: number): boolean {
    const frames = this.#frames;
    let top: Provider | null = this.#getPick(depth);
    let topIsChosen = true;
    for (let above = depth - 1; above >= 0; above -= this.#getRunLength(above)) {
      if (!set.includes((frames[above] as SearchFrame).demand)) continue;
      const pick = this.#getPick(above);
      while (top && !top.contains(pick)) {
        top = top.parent;
        topIsChosen = false;
      }
      if (top === pick) topIsChosen = true;
    }
    if (top === null || topIsChosen) return top !== null;
    for (let below = depth + 1; below < frames.length; below++) {
      const { demand, options } = frames[below] as SearchFrame;
      if (set.includes(demand)) for (const option of options) if (option.contains(top)) return true;
    }
    return false;
  }
}
