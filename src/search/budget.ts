import { DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';

/** The steps that one search may still take, over all its hosts. */
export class SearchBudget {
  steps: number = LIMITS.searchSteps;
  /** Set once the search of any host was abandoned. From then on, an empty result is inconclusive. */
  isExhausted = false;
}

export function createBudgetExceededError(): DomainError {
  return new DomainError(
    'LIMIT_EXCEEDED',
    `The search reached its limit of steps (${LIMITS.searchStepsPerHost} for a host, ${LIMITS.searchSteps} in all) ` +
      'before it could tell whether the request fits. Ask for fewer groups, or make them alike.',
  );
}
