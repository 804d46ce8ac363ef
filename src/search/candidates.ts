import type { PlacementRequest } from '../domain/request.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';
import { createBudgetExceededError, SearchBudget } from './budget.ts';
import { Candidate } from './candidate.ts';
import { CompiledRequest, type Demand } from './compiled-request.ts';
import { canServe, coversUnnamedGroup, matchesRoot } from './eligibility.ts';
import { HostCandidateIterator, type SearchContext } from './host-candidate-iterator.ts';
import { HostSearch } from './host-search.ts';

export interface CandidateOptions {
  readonly limit: number;
  readonly perTree?: number | null | undefined;
  /** Also return candidates that only swap the providers of interchangeable groups, after all distinct totals. */
  readonly permutations?: boolean | null | undefined;
  /** Returns numbers in [0, 1). If given, hosts are visited in a random order. */
  readonly random?: (() => number) | undefined;
  readonly oneProviderPerTree?: boolean | undefined;
}

export interface CandidateSet {
  readonly candidates: Candidate[];
  /** True when no further candidate exists. */
  readonly exhaustive: boolean;
}

/** The cost of a candidate with 12 slots in 6 demands. */
const FREE_STEPS_PER_CANDIDATE = 114;

/** The ways to satisfy `request` now. Hosts are visited round-robin, and each is searched lazily. */
export function findCandidates(fleet: Fleet, request: PlacementRequest, options: CandidateOptions): CandidateSet {
  const { limit, perTree, random, oneProviderPerTree } = options;
  const compiled = new CompiledRequest(fleet, request, { oneProviderPerTree });
  const permutations = options.permutations === true && (compiled.hasInterchangeableGroups || compiled.mayRepeatTotals);
  const context: SearchContext = { budget: new SearchBudget(), permutations, sharedOnly: new Set() };
  const stepsPerCandidate = computeStepsPerCandidate(compiled);
  const candidates: Candidate[] = [];
  let isTruncated = false;

  const isFinished = (): boolean =>
    (isTruncated && candidates.length === limit) || (context.budget.isExhausted && context.budget.steps < 0);
  /** Returns whether `iterator` may have more. A candidate beyond a limit is omitted, but proves that more exist. */
  const addCandidate = (candidate: Candidate | undefined, iterator?: HostCandidateIterator): boolean => {
    if (!candidate) return false;
    if (candidates.length === limit || (iterator && iterator.resultCount === perTree)) {
      isTruncated = true;
      return false;
    }
    if (iterator) iterator.resultCount++;
    context.budget.steps -= stepsPerCandidate;
    context.budget.isExhausted ||= stepsPerCandidate > 0 && context.budget.steps < 0;
    candidates.push(candidate);
    return true;
  };
  const runRoundRobin = (
    initialIterators: readonly HostCandidateIterator[],
    next: (iterator: HostCandidateIterator) => Candidate | undefined,
  ): void => {
    let activeIterators = initialIterators;
    while (activeIterators.length > 0)
      activeIterators = activeIterators.filter((iterator) => !isFinished() && addCandidate(next(iterator), iterator));
  };

  const wholeRequest = request.groups.length === 1 ? mergeUnnamedDemands(compiled) : undefined;
  const iterators: HostCandidateIterator[] = [];
  for (const host of random ? shuffleLazily(compiled.hosts, random) : compiled.hosts) {
    if (isFinished()) break;
    const providers = fleet.trees.getReachableProviders(host);
    if (wholeRequest && providers.length === 1 && !host.root.isSharing) {
      addCandidate(findOnlyCandidate(compiled, wholeRequest, host));
      continue;
    }
    const search = HostSearch.open(compiled, host, context.budget);
    const iterator = search && new HostCandidateIterator(search, context);
    if (iterator && addCandidate(iterator.next(), iterator)) iterators.push(iterator);
  }
  runRoundRobin(iterators, (iterator) => iterator.next());
  if (permutations) runRoundRobin(iterators, (iterator) => iterator.nextVariant());

  if (candidates.length === 0 && context.budget.isExhausted) throw createBudgetExceededError();
  return { candidates, exhaustive: !isTruncated && !context.budget.isExhausted };
}

/** The demands of the unnamed group as one, for a provider that must serve all of them. */
function mergeUnnamedDemands({ unnamed, demands }: CompiledRequest): Demand | undefined {
  return unnamed && { ...(demands[0] as Demand), resources: unnamed.resources };
}

/** A host with a single provider needs no search, which would allocate several times as much as its result. */
function findOnlyCandidate(compiled: CompiledRequest, wholeRequest: Demand, host: Host): Candidate | undefined {
  const { root } = host;
  if (root.isCordoned || !matchesRoot(host, compiled.request) || !canServe(root, wholeRequest)) return undefined;
  const picks = wholeRequest.resources.map(() => root);
  return coversUnnamedGroup(picks, wholeRequest.group) ? Candidate.fromPicks(compiled, host, picks) : undefined;
}

/** The search blocks the thread, so a request with very many groups gets fewer candidates. */
function computeStepsPerCandidate({ slotCount, demands }: CompiledRequest): number {
  return Math.max(0, 8 * slotCount + demands.length ** 2 / 2 - FREE_STEPS_PER_CANDIDATE);
}

/** A Fisher-Yates shuffle. */
function* shuffleLazily(hosts: readonly Host[], random: () => number): Generator<Host> {
  const remaining = [...hosts];
  while (remaining.length > 0) {
    const index = Math.floor(random() * remaining.length);
    yield remaining[index] as Host;
    remaining[index] = remaining.at(-1) as Host;
    remaining.pop();
  }
}
