import { catchDomainError, DomainError } from '../domain/errors.ts';
import type { PolicyRecord } from '../domain/policy.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { Host } from '../fleet/provider.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import { hasMatchingProviders } from '../packing/host-finder.ts';
import type { HostSelector } from '../scheduler/host-selector.ts';
import type { GrantContext } from './context.ts';
import type { Demand } from './entry.ts';
import type { Constraints } from './shapes.ts';

/** A selector for `request` without its server group, whose verdict on a host changes with every member. */
export function createUngroupedSelector(
  { scheduler, transaction }: GrantContext,
  request: SchedulingRequest,
): HostSelector {
  return scheduler.createSelector(transaction, { ...request, hints: { ...request.hints, serverGroup: null } });
}

/** Rules hosts out by traits, aggregates, hints and policies, for all shapes with equal constraints at once. */
export class ConstraintFilter {
  readonly #predicates = new Map<Constraints, (host: Host) => boolean>();
  readonly #context: GrantContext;

  /** It is valid while only usage changes. */
  constructor(context: GrantContext) {
    this.#context = context;
  }

  /** False only if `host` can take no part of `demand`. */
  allows({ constraints }: Pick<Demand, 'constraints'>, host: Host): boolean {
    return constraints.some((constraint) =>
      this.#predicates.getOrInsertComputed(constraint, () => this.#createPredicate(constraint))(host),
    );
  }

  #createPredicate({ request }: Constraints): (host: Host) => boolean {
    const { fleet, budget } = this.#context;
    budget.spend(STEP_COSTS.selector);
    // A plugin's filter counts as depending on usage. It may also read the amounts or the user, which `Constraints` omits.
    const filters = catchDomainError(() =>
      createUngroupedSelector(this.#context, request).filters.filter(({ dependsOn }) => dependsOn !== 'usage'),
    );
    if (filters instanceof DomainError) return () => true;
    const evaluateHost = (host: Host): boolean =>
      hasMatchingProviders(fleet, request.request, host) &&
      filters.every(({ policy, passes }) => !appliesTo(policy, host) || passes(host));
    const verdicts = new Map<Host, boolean>();
    return (host) => verdicts.getOrInsertComputed(host, evaluateHost);
  }
}

function appliesTo(policy: PolicyRecord | undefined, { root }: Host): boolean {
  return !policy?.scope.aggregateId || root.aggregates.has(policy.scope.aggregateId);
}
