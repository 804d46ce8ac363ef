import { formatTotalsKey } from '../domain/consumer.ts';
import type { Provider } from '../fleet/provider.ts';
import type { SearchBudget } from './budget.ts';
import { Candidate } from './candidate.ts';
import { matchesRoot } from './eligibility.ts';
import type { HostSearch } from './host-search.ts';
import { generatePermutations } from './permutations.ts';

/** The state that the iterators of one search share. */
export interface SearchContext {
  readonly budget: SearchBudget;
  /** Whether to return candidates that only map the same totals differently, after all the others. */
  readonly permutations: boolean;
  /** The keys of the candidates that use only sharing providers, which any number of hosts may reach. */
  readonly sharedOnly: Set<string>;
}

const FREE_DISCARDED_COUNT = 64;

/** One host's candidates, in the order in which they are returned. */
export class HostCandidateIterator {
  resultCount = 0;
  readonly #found: { readonly picks: readonly Provider[]; readonly deferred: Candidate | undefined }[] = [];
  #first: Candidate | undefined;
  #seenTotals: Set<string> | undefined;
  #discardedCount = 0;
  #variants: Generator<Candidate> | undefined;
  readonly #search: HostSearch;
  readonly #context: SearchContext;

  constructor(search: HostSearch, context: SearchContext) {
    this.#search = search;
    this.#context = context;
  }

  /** The next candidate of the first round: with `permutations`, the next whose totals are new. */
  next(): Candidate | undefined {
    const context = this.#context;
    const search = this.#search;
    while (search.next()) {
      if (this.#belongsToAnotherHost()) {
        if (this.#chargeDiscardedCandidate()) continue;
        break;
      }
      const candidate = Candidate.fromPicks(search.compiled, search.host, search.picks);
      if (!context.permutations) return candidate;
      const repeats = search.compiled.mayRepeatTotals && this.#repeatsTotals(candidate);
      this.#found.push({ picks: search.picks.slice(), deferred: repeats ? candidate : undefined });
      if (!repeats) return candidate;
      if (!this.#chargeDiscardedCandidate()) break;
    }
    return undefined;
  }

  /** The next candidate of the second round, whose totals the first round has already returned. */
  nextVariant(): Candidate | undefined {
    this.#variants ??= this.#generateVariants();
    return this.#variants.next().value;
  }

  *#generateVariants(): Generator<Candidate> {
    const { compiled, host } = this.#search;
    for (const { deferred } of this.#found) if (deferred) yield deferred;
    if (!compiled.hasInterchangeableGroups) return;
    for (const { picks } of this.#found) {
      for (const assignment of generatePermutations(compiled, picks))
        yield Candidate.fromPicks(compiled, host, assignment);
    }
  }

  /** In a large fleet most hosts are asked for one candidate, and then no totals need comparing. */
  #repeatsTotals(candidate: Candidate): boolean {
    this.#first ??= candidate;
    if (this.#first === candidate) return false;
    this.#seenTotals ??= new Set([formatTotalsKey(this.#first.allocations)]);
    return !addIfNew(this.#seenTotals, formatTotalsKey(candidate.allocations));
  }

  /** Charges the budget for a candidate that is found but not returned. Returns whether the search may continue. */
  #chargeDiscardedCandidate(): boolean {
    if (++this.#discardedCount <= FREE_DISCARDED_COUNT) return true;
    const { budget } = this.#context;
    budget.steps -= 8 * this.#search.picks.length;
    if (budget.steps < 0) budget.isExhausted = true;
    return budget.steps >= 0;
  }

  /** A candidate that uses only sharing providers counts once: for one of their trees, if one can anchor it. */
  #belongsToAnotherHost(): boolean {
    const { picks, host, compiled } = this.#search;
    for (const pick of picks) if (!pick.isSharing) return false;
    const canAnchor = ({ host: own }: Provider): boolean =>
      matchesRoot(own, compiled.request) &&
      picks.every((pick) => pick.host === own || compiled.fleet.trees.getSharingProviders(own).includes(pick));
    if (!picks.some((pick) => pick.host === host) && picks.some(canAnchor)) return true;
    // Hosts list their options in different orders, so the copies of a demand are sorted for the key.
    const key = compiled.demands
      .map(({ firstSlot, names }) =>
        picks
          .slice(firstSlot, firstSlot + names.length)
          .map(({ id }) => id)
          .sort(),
      )
      .join();
    return !addIfNew(this.#context.sharedOnly, key);
  }
}

function addIfNew(seen: Set<string>, key: string): boolean {
  return seen.size < seen.add(key).size;
}
