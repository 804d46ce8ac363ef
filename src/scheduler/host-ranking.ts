import type { PolicyRecord } from '../domain/policy.ts';
import type { Host } from '../fleet/provider.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import type { Candidate } from '../search/candidate.ts';
import {
  compareByAge,
  getTieSummary,
  type HostIndex,
  type Partition,
  type SizeClass,
  type StateGroup,
} from './host-index.ts';
import { type RequestScorer, ScoringBudget } from './request-scorer.ts';
import { type HostTerm, sumTerms, type WeigherSet } from './weigher-set.ts';

/** The part of a selection that depends on the consumer and its hints. The three tests are in order of cost. */
export interface RankingCriteria {
  /** False excludes every host that is in the same aggregates as `host`. */
  acceptsAggregates(host: Host): boolean;
  /** Called before a host is scored. */
  acceptsHost(host: Host): boolean;
  /** Called only for a host that would otherwise lead. */
  acceptsLeader(host: Host): boolean;
  createHostTerms(weighers: WeigherSet): readonly HostTerm[];
}

/** The best host so far among those that the weighers of one policy score. */
class Leader {
  host: Host | undefined;
  score = -Infinity;
  readonly weighers: WeigherSet;
  readonly aggregateTerms: readonly HostTerm[];
  readonly hostTerms: readonly HostTerm[];
  readonly maxHostTermSum: number;
  readonly maxTermSum: number;

  constructor(weighers: WeigherSet, terms: readonly HostTerm[]) {
    this.weighers = weighers;
    this.aggregateTerms = terms.filter(({ dependsOn }) => dependsOn === 'aggregates');
    this.hostTerms = terms.filter(({ dependsOn }) => dependsOn !== 'aggregates');
    this.maxHostTermSum = sumPositiveWeights(this.hostTerms);
    this.maxTermSum = sumPositiveWeights(this.aggregateTerms) + this.maxHostTermSum;
  }

  losesTo(host: Host, score: number): boolean {
    return score > this.score || (score === this.score && compareByAge(host, this.host as Host) < 0);
  }

  /** For a partition whose bound equals `score`: whether every host of it that could reach that is younger. */
  winsTieWith(partition: Partition, sizeBound: number): boolean {
    const { minSerial, nextHostBound } = getTieSummary(partition);
    return (
      minSerial > (this.host?.root.record.serial ?? Infinity) &&
      this.weighers.combineBounds(nextHostBound, sizeBound) + this.maxTermSum < this.score
    );
  }
}

/** In descending order of bound, because the best host of the first usually excludes the others. */
function sortSizeClasses(
  sizeClasses: Iterable<SizeClass>,
  weighers: WeigherSet,
): { partitions: readonly Partition[]; sizeBound: number }[] {
  const entries = [];
  for (const { partitions, capacities } of sizeClasses) {
    const sizeBound = weighers.getSizeBound(capacities);
    entries.push({
      partitions: partitions.values,
      sizeBound,
      bound: (partitions.first as Partition).hostBound + sizeBound,
    });
  }
  return entries.sort((a, b) => b.bound - a.bound);
}

function sumPositiveWeights(terms: readonly HostTerm[]): number {
  return terms.reduce((total, { weight }) => total + Math.max(0, weight), 0);
}

/**
 * Finds the best host by branch and bound: a host is searched only if an upper bound of its score beats the best
 * host so far. The result is that of scoring every host. A tie goes to the older host.
 */
export class HostRanking {
  scoredGroupCount = 0;
  /** Whether the search of some host reached its limit, so that finding no host proves nothing. */
  isUndecided = false;
  readonly #leaders = new Map<PolicyRecord | undefined, Leader>();
  readonly #aggregateTermSums = new Map<ReadonlySet<string>, number | null>();
  readonly #budget = new ScoringBudget();
  readonly #scorer: RequestScorer;
  readonly #criteria: RankingCriteria;

  constructor(scorer: RequestScorer, criteria: RankingCriteria) {
    this.#scorer = scorer;
    this.#criteria = criteria;
  }

  /** Ranks all hosts of `index`. With `isPausable`, it yields after each group; refresh the index before resuming. */
  *addIndex(index: HostIndex, isPausable = false): Resumable {
    for (const [policy, sizeClasses] of index.sizeClassesByPolicy) {
      const leader = this.#getLeader(policy);
      for (const { partitions, sizeBound } of sortSizeClasses(sizeClasses.values(), leader.weighers)) {
        for (const partition of partitions) {
          const bound = leader.weighers.combineBounds(partition.hostBound, sizeBound) + leader.maxTermSum;
          if (bound < leader.score) break;
          if (bound === leader.score && leader.winsTieWith(partition, sizeBound)) continue;
          const aggregateTermSum = this.#getAggregateTermSum(leader, partition);
          if (aggregateTermSum === null) continue;
          for (const group of partition.groups.values) {
            const groupBound = leader.weighers.combineBounds(group.hostBound, sizeBound);
            if (groupBound + (aggregateTermSum + leader.maxHostTermSum) < leader.score) break;
            if (!this.#scorer.mayFit(group)) continue;
            this.#addGroup(leader, aggregateTermSum, group, group.hosts.values, groupBound);
            if (isPausable) yield;
          }
        }
      }
    }
  }

  /** Ranks only `hosts`. */
  addHosts(index: HostIndex, hosts: Iterable<Host>): void {
    for (const host of hosts) {
      const group = index.getGroup(host);
      if (!group || !this.#scorer.mayFit(group)) continue;
      const { policy, capacities } = group.partition.sizeClass;
      const leader = this.#getLeader(policy);
      const aggregateTermSum = this.#getAggregateTermSum(leader, group.partition);
      if (aggregateTermSum === null) continue;
      const bound = leader.weighers.combineBounds(group.hostBound, leader.weighers.getSizeBound(capacities));
      this.#addGroup(leader, aggregateTermSum, group, [host], bound);
    }
  }

  /** The best candidate under each policy's weighers is a finalist, and the global weighers choose among those. */
  findWinner(): Candidate | undefined {
    const finalists = [...this.#leaders.values()].flatMap(
      ({ host }) => (host && this.#scorer.findBestCandidate(host, new ScoringBudget())?.candidate) ?? [],
    );
    if (finalists.length <= 1) return finalists[0];
    const weighers = this.#scorer.getWeighers();
    const terms = this.#criteria.createHostTerms(weighers);
    return finalists
      .map((candidate) => ({ candidate, score: weighers.scoreCandidate(candidate) + sumTerms(terms, candidate.host) }))
      .sort((a, b) => b.score - a.score || compareByAge(a.candidate.host, b.candidate.host))[0]?.candidate;
  }

  #getLeader(policy: PolicyRecord | undefined): Leader {
    return this.#leaders.getOrInsertComputed(policy, () => {
      const weighers = this.#scorer.getWeighers(policy);
      return new Leader(weighers, this.#criteria.createHostTerms(weighers));
    });
  }

  /** Null if the partition's aggregates fail a filter. */
  #getAggregateTermSum({ aggregateTerms }: Leader, { aggregates, groups }: Partition): number | null {
    return this.#aggregateTermSums.getOrInsertComputed(aggregates, () => {
      const host = groups.first?.hosts.first as Host;
      return this.#criteria.acceptsAggregates(host) ? sumTerms(aggregateTerms, host) : null;
    });
  }

  /** `hosts` are members of `group`, oldest first. `bound` is at least the score of their best candidate. */
  #addGroup(leader: Leader, aggregateTermSum: number, group: StateGroup, hosts: readonly Host[], bound: number): void {
    let candidateScore = bound;
    let isScored = false;
    for (const host of hosts) {
      if (!leader.losesTo(host, candidateScore + (aggregateTermSum + leader.maxHostTermSum))) return;
      if (!this.#criteria.acceptsHost(host)) continue;
      const termSum = aggregateTermSum + sumTerms(leader.hostTerms, host);
      if (!isScored && leader.losesTo(host, candidateScore + termSum)) {
        this.scoredGroupCount++;
        const score = this.#scorer.getScore(group, host, this.#budget);
        this.isUndecided ||= score === 'undecided';
        if (typeof score !== 'number') return;
        candidateScore = score;
        isScored = true;
      }
      if (!leader.losesTo(host, candidateScore + termSum) || !this.#criteria.acceptsLeader(host)) continue;
      leader.host = host;
      leader.score = candidateScore + termSum;
    }
  }
}
