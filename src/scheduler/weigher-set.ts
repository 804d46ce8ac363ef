import type { WeigherChoice } from '../domain/policy.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import { sum } from '../lib/numbers.ts';
import type { Registry } from '../policies/registry.ts';
import type {
  CandidateScorer,
  CapacityRange,
  Dependency,
  HostWeigher,
  RequestContext,
  SchedulingContext,
} from '../policies/rules.ts';
import { hasCapabilityLowerBound, smallestSufficient } from '../policies/weighers/smallest-sufficient.ts';
import { preferredAggregate, softAffinity } from '../policies/weighers/soft-constraints.ts';
import type { Candidate } from '../search/candidate.ts';

/** Among whole machines, which every other weigher finds equally full, this keeps the large ones free. */
const TIE_BREAKER: WeigherChoice = { name: smallestSufficient.name, weight: 1e-6, options: null };
/** Soft hints outweigh the policy's weighers by this factor, unless the policy gives them a weight. */
const SOFT_HINT_FACTOR = 1000;
const SOFT_HINT_WEIGHERS = [softAffinity, preferredAggregate].map(({ name }) => ({ name, weight: 0, options: null }));
/** Scores are rounded to this fraction of the total weight, so that rounding errors do not break ties. */
const SCORE_RESOLUTION = 2 ** -42;
/** More than the rounding error of a score, as a fraction of the resolution. */
const BOUND_MARGIN = 1 / 32;

export interface WeightedTerm<Subject> {
  readonly name: string;
  readonly weight: number;
  score(subject: Subject): number;
}

export interface HostTerm extends WeightedTerm<Host> {
  readonly dependsOn: Dependency;
}

export function sumTerms<Subject>(terms: readonly WeightedTerm<Subject>[], subject: Subject): number {
  let total = 0;
  for (const term of terms) total += term.weight * term.score(subject);
  return total;
}

/** One list of weighers, prepared for one request. A host's score is its best candidate's plus its host terms. */
export class WeigherSet {
  readonly candidateTerms: (CandidateScorer & WeightedTerm<Candidate>)[] = [];
  /** A plugin may score by name or id, so hosts in the same state cannot share a score. */
  readonly dependsOnHostIdentity: boolean = false;
  readonly #hostWeighers: { rule: HostWeigher; options: unknown; weight: number }[] = [];
  readonly #resolution: number;

  constructor(choices: readonly WeigherChoice[], context: RequestContext, registry: Registry) {
    const implicitChoices = [
      ...SOFT_HINT_WEIGHERS,
      ...(hasCapabilityLowerBound(context.request) ? [TIE_BREAKER] : []),
    ].filter(({ name }) => !choices.some((choice) => choice.name === name));
    for (const choice of [...choices, ...implicitChoices]) {
      const { rule, options } = registry.weighers.resolve(choice);
      const isSoftHint = SOFT_HINT_WEIGHERS.some((softHintWeigher) => softHintWeigher === choice);
      const weight = isSoftHint ? SOFT_HINT_FACTOR * sumWeights(choices) : choice.weight;
      if (rule.weighs === 'hosts') {
        this.#hostWeighers.push({ rule, options, weight });
        continue;
      }
      const scorer = rule.prepare(context, options);
      if (scorer) this.candidateTerms.push({ name: rule.name, weight, ...scorer });
      this.dependsOnHostIdentity ||= registry.pluginGuard.hasRuleNamed(rule.name);
    }
    this.#resolution = SCORE_RESOLUTION * sumWeights(this.candidateTerms);
  }

  createHostTerms(context: SchedulingContext): HostTerm[] {
    const terms: HostTerm[] = [];
    for (const { rule, options, weight } of this.#hostWeighers) {
      const score = rule.prepare(context, options);
      if (score) terms.push({ name: rule.name, weight, score, dependsOn: rule.dependsOn });
    }
    return terms;
  }

  scoreCandidate(candidate: Candidate): number {
    return Math.round(sumTerms(this.candidateTerms, candidate) / this.#resolution) * this.#resolution;
  }

  /** The part of the upper bound that is the same for all requests for the same resource classes. */
  getHostBound(host: Host, reachableProviders: readonly Provider[]): number {
    let bound = 0;
    for (const { weight, getHostBound } of this.candidateTerms) {
      if (weight > 0 && getHostBound) bound += weight * getHostBound(host, reachableProviders);
    }
    return bound;
  }

  /** The rest of the upper bound, which is the same for all hosts with capacities in these ranges. */
  getSizeBound(capacities: ReadonlyMap<string, CapacityRange>): number {
    let bound = 0;
    for (const { weight, getHostBound, getSizeBound } of this.candidateTerms) {
      if (weight > 0) bound += weight * (getSizeBound?.(capacities) ?? (getHostBound ? 0 : 1));
    }
    return bound;
  }

  /** At least `scoreCandidate` of every candidate within both bounds. */
  combineBounds(hostBound: number, sizeBound: number): number {
    return Math.round((hostBound + sizeBound) / this.#resolution + BOUND_MARGIN) * this.#resolution;
  }
}

function sumWeights(terms: readonly { readonly weight: number }[]): number {
  return sum(terms.map(({ weight }) => Math.abs(weight))) || 1;
}
