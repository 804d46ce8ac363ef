import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { PolicyRecord } from '../domain/policy.ts';
import { admit } from '../fleet/admission.ts';
import type { Host } from '../fleet/provider.ts';
import { SearchBudget } from '../search/budget.ts';
import { CompiledRequest } from '../search/compiled-request.ts';
import { HostSearch } from '../search/host-search.ts';
import { type EliminationStep, eliminateHosts } from './elimination.ts';
import { ENABLED_FILTER } from './host-filters.ts';
import type { HostSelector } from './host-selector.ts';
import { suggestGroupCount } from './nearest-miss.ts';
import { RequestDiagnosis } from './request-diagnosis.ts';
import type { WeightedTerm } from './weigher-set.ts';

export interface Step {
  readonly constraint: string;
  readonly policy: string | null;
  readonly hostsRemaining: number;
}

export interface Explanation {
  readonly summary: string;
  readonly steps: readonly Step[];
}

export interface Score {
  readonly weigher: string;
  readonly weight: number;
  readonly score: number;
}

export interface HostEvaluation {
  readonly hostId: string;
  /** The first constraint that the host fails, or null if the request fits. */
  readonly failure: string | null;
  /** The policy of that constraint or, if the request fits, of the weighers. */
  readonly policy: string | null;
  readonly scores: readonly Score[];
}

/** A tenant is told which of its own constraints failed, but no host's name or usage and no other policy. */
export interface Audience {
  readonly forTenant: boolean;
}

const CAPACITY_CONSTRAINT = 'enough capacity when empty';

/** Explains where a request fits. `warmDiagnosis` saves work if it is for the same request. */
export function explainRequest(
  selector: HostSelector,
  audience: Audience,
  warmDiagnosis?: RequestDiagnosis,
): Explanation {
  const { fleet, request } = selector.context;
  const { compiledRequest, transaction } = selector;
  const diagnosis = warmDiagnosis ?? new RequestDiagnosis(compiledRequest);
  const { steps, failure, winner, disabledHostCount } = selector.runWithoutConsumer(() => {
    const { hosts } = fleet.trees;
    const result = summarizeSteps(eliminateHosts(selector, diagnosis, hosts), hosts.length, audience);
    const winner = result.failure ? undefined : catchDomainError(() => selector.selectBest());
    return { ...result, winner, disabledHostCount: winner ? 0 : countFittingDisabledHosts(selector) };
  });
  if (winner instanceof DomainError) return { summary: winner.message, steps };
  if (!winner) {
    const suggestion =
      disabledHostCount > 0
        ? ` But for being cordoned or disabled, ${formatHostCount(disabledHostCount)} could take it.`
        : suggestGroupCount(request, selector.statistics);
    return { summary: (failure ?? 'No host meets all the constraints together.') + suggestion, steps };
  }

  const fit = `${steps.at(-1)?.hostsRemaining} of ${formatHostCount(fleet.trees.hosts.length)} can take the request`;
  const admission = transaction.runAndRollback(() =>
    catchDomainError(() => admit(transaction, [selector.createClaim(winner)])),
  );
  if (admission instanceof DomainError && admission.code === 'QUOTA_EXCEEDED') {
    return { summary: `${fit}, but it would be refused. ${admission.message}.`, steps };
  }
  return { summary: audience.forTenant ? `${fit}.` : `${fit}, and "${winner.host.root.name}" is the best.`, steps };
}

/** Why one host fails, or how it scores. Without `givenHost`, evaluates the winner if there is one. */
export function evaluateHost(selector: HostSelector, givenHost: Host | undefined): HostEvaluation | null {
  return selector.runWithoutConsumer(() => {
    const host = givenHost ?? selector.selectBest()?.host;
    if (!host) return null;
    const hostId = host.root.id;
    const candidate = selector.selectOnHost(host);
    if (candidate) {
      const { scorer } = selector;
      const policy = scorer.findPolicy(host);
      const weighers = scorer.getWeighers(policy);
      const scores = [
        ...scoreTerms(weighers.candidateTerms, candidate),
        ...scoreTerms(weighers.createHostTerms(selector.context), host),
      ];
      return { hostId, failure: null, policy: (policy ?? scorer.basePolicy)?.name ?? null, scores };
    }
    const steps = eliminateHosts(selector, new RequestDiagnosis(selector.compiledRequest), [host]);
    const step = steps.find(({ failedHosts }) => failedHosts.length > 0);
    const nearestMiss = step?.describeNearestMiss();
    const failure = (step?.constraint ?? 'all the constraints together') + (nearestMiss ? `: ${nearestMiss}` : '');
    return { hostId, failure, policy: step?.policy?.name ?? null, scores: [] };
  });
}

/** `failure` is the sentence about the step that excludes the last hosts, if one does. */
function summarizeSteps(
  eliminationSteps: readonly EliminationStep[],
  hostCount: number,
  { forTenant }: Audience,
): { steps: Step[]; failure: string | undefined } {
  const steps: Step[] = [{ constraint: 'all hosts', policy: null, hostsRemaining: hostCount }];
  let failure = hostCount === 0 ? 'The fleet has no hosts.' : undefined;
  let hostsRemaining = hostCount;
  const excludedCount = eliminationSteps.reduce((count, { failedHosts }) => count + failedHosts.length, 0);
  const lastStep = eliminationSteps.findLast(({ failedHosts }) => failedHosts.length > 0);
  // The amounts are listed once: without usage if no host is large enough, and otherwise with it.
  const isTooLarge = excludedCount === hostCount && lastStep?.ignoresUsage === true;

  for (const step of eliminationSteps) {
    const failedCount = step.failedHosts.length;
    const isMerged = step.ignoresUsage && !isTooLarge;
    if (failedCount === 0 && (step.isImplicit || isMerged)) continue;
    const isHidden = forTenant && step.policy !== undefined && !isClientPolicy(step.policy);
    const constraint = isHidden ? "the operator's policies" : isMerged ? CAPACITY_CONSTRAINT : step.constraint;
    const policy = isHidden ? null : (step.policy?.name ?? null);
    hostsRemaining -= failedCount;
    // Even the number of the operator's policies is hidden from a tenant.
    if ((isHidden || isMerged) && steps.at(-1)?.constraint === constraint) steps.pop();
    steps.push({ constraint, policy, hostsRemaining });
    if (hostsRemaining > 0 || failure) continue;

    const subject = failedCount === 1 ? 'The last host fails' : `The last ${failedCount} hosts fail`;
    const cause = policy === null ? constraint : `${constraint} of policy "${policy}"`;
    const nearestMiss = forTenant ? undefined : step.describeNearestMiss();
    failure = `${subject} on ${cause}${isTooLarge ? ', even when empty' : ''}${nearestMiss ? `; at best, ${nearestMiss}` : ''}.`;
    if (isTooLarge) break;
  }
  return { steps, failure };
}

/** Counts the hosts that only a cordon or the disabled trait excludes. Both are usually temporary. */
function countFittingDisabledHosts(selector: HostSelector): number {
  const { fleet, request } = selector.context;
  const compiled = new CompiledRequest(fleet, request, { honourCordons: false });
  const budget = new SearchBudget();
  const filters = selector.filters.filter((filter) => filter !== ENABLED_FILTER);
  const passesFilters = (host: Host): boolean =>
    filters.every(({ policy, passes }) => {
      const aggregateId = policy?.scope.aggregateId;
      return (aggregateId && !host.root.aggregates.has(aggregateId)) || passes(host);
    });
  const disabledHosts = fleet.trees.hosts.filter(
    (host) => !host.isEnabled || host.providers.some(({ record }) => record.cordonReason !== null),
  );
  return selector
    .runGuarded(() => disabledHosts.filter(passesFilters))
    .filter((host) => HostSearch.open(compiled, host, budget)?.next()).length;
}

function scoreTerms<Subject>(terms: readonly WeightedTerm<Subject>[], subject: Subject): Score[] {
  return terms.map((term) => ({ weigher: term.name, weight: term.weight, score: term.score(subject) }));
}

function isClientPolicy({ scope }: PolicyRecord): boolean {
  return scope.projectId !== null || scope.serviceClass !== null;
}

function formatHostCount(count: number): string {
  return count === 1 ? '1 host' : `${count} hosts`;
}
