import { DomainError } from '../../domain/errors.ts';
import type { MovePlan as MovePlanShape } from '../../planning/moves/move-plan.ts';
import type { PlannerClient } from '../../planning/planner.ts';
import { builder } from '../builder.ts';
import { Move } from '../claims/move.ts';
import type { Context } from '../context.ts';
import { Unplaced } from '../scheduling/batch.ts';

/** A plan covers every project's consumers, so besides `providers:read` it needs `consumers:read` for the fleet. */
export function createPlannerClient(context: Context): PlannerClient {
  if (!context.hasFleetScope('consumers:read')) {
    throw new DomainError('FORBIDDEN', 'This needs the right to consumers:read in all projects');
  }
  return { store: context.store, actor: context.authorize('consumers:read'), signal: context.request.signal };
}

export const MovePlan = builder.objectRef<MovePlanShape>('MovePlan').implement({
  description: 'Moves in an order in which they can be executed. Planning changes nothing.',
  fields: (t) => ({
    stages: t.expose('stages', {
      type: t.listRef(t.listRef(Move)),
      description: 'The moves of one stage can run concurrently, once the earlier stages have finished.',
    }),
    unplaced: t.expose('unplaced', {
      type: [Unplaced],
      description: 'Consumers that must move and cannot, each with the reason.',
    }),
    objectiveBefore: t.exposeFloat('objectiveBefore', {
      description: "The objective's value now. For a drain, the number of consumers on the providers.",
    }),
    objectiveAfter: t.exposeFloat('objectiveAfter', { description: "The objective's value after the plan." }),
  }),
});
