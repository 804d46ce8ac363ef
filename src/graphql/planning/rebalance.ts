import { z } from 'zod';
import { timeLimitInput } from '../../commands/schedule-batch.ts';
import { DomainError, withFieldPath } from '../../domain/errors.ts';
import { parseInput, setInput, withDefault } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { symbolicNameInput } from '../../domain/names.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { requireNames } from '../../fleet/lookup.ts';
import type { RebalanceObjective } from '../../planning/rebalance/rebalance.ts';
import { checkNames } from '../../search/compiled-request.ts';
import { builder } from '../builder.ts';
import { PlacementRequestInput, withRequest } from '../claims/request.ts';
import { parseProviderFilter, ResourceProviderFilterInput } from '../fleet/provider-lists.ts';
import { createPlannerClient, MovePlan } from './move-plan.ts';

const DEFAULT_MAX_MOVES = 50;

const limitsInput = z.object({
  maxMoves: withDefault(z.int().min(0).max(LIMITS.consumersPerCall), DEFAULT_MAX_MOVES),
  timeLimitMs: timeLimitInput,
});
const classesInput = setInput(symbolicNameInput).refine(({ length }) => length > 0, 'must name a resource class');

const RebalanceObjectiveInput = builder.inputType('RebalanceObjectiveInput', {
  description: 'What a rebalancing optimises. Give exactly one field.',
  isOneOf: true,
  fields: (t) => ({
    defragmentFor: t.field({
      type: PlacementRequestInput,
      description: 'Maximise the number of additional copies of this request that fit.',
    }),
    consolidate: t.boolean({ description: 'Minimise the number of hosts in use. It must be true.' }),
    balanceClasses: t.stringList({ description: 'Minimise the highest host utilisation in these resource classes.' }),
  }),
});

function parseObjective(fleet: Fleet, input: typeof RebalanceObjectiveInput.$inferInput): RebalanceObjective {
  const { defragmentFor, consolidate, balanceClasses } = input;
  if (defragmentFor) {
    return withRequest(fleet, defragmentFor, ['objective', 'defragmentFor'], (request) => {
      checkNames(fleet, request);
      return { defragmentFor: request };
    });
  }
  if (balanceClasses) {
    const field = ['objective', 'balanceClasses'];
    const classes = withFieldPath(field, () => parseInput(classesInput, balanceClasses));
    requireNames(fleet, 'resourceClass', classes, field);
    return { balanceClasses: classes };
  }
  if (consolidate) return { consolidate };
  throw new DomainError('INVALID', 'consolidate must be true', { field: ['objective', 'consolidate'] });
}

builder.queryField('planRebalance', (t) =>
  t.field({
    type: MovePlan,
    authScopes: { access: 'providers:read' },
    description: 'The moves that optimise an objective. Read-only.',
    args: {
      objective: t.arg({ type: RebalanceObjectiveInput, required: true, description: 'What to optimise.' }),
      providerFilter: t.arg({
        type: ResourceProviderFilterInput,
        description: 'Only hosts with a matching provider are measured, and are sources or destinations.',
      }),
      maxMoves: t.arg.int({
        defaultValue: DEFAULT_MAX_MOVES,
        description: `The most moves in the plan, up to ${LIMITS.consumersPerCall}.`,
      }),
      timeLimitMs: t.arg.int({
        defaultValue: 1000,
        description: `How long to plan, including the copy of the fleet, up to ${LIMITS.optimizeMs}.`,
      }),
    },
    resolve(_, args, context) {
      const client = createPlannerClient(context);
      const { maxMoves, timeLimitMs } = parseInput(limitsInput, args);
      const objective = parseObjective(context.fleet, args.objective);
      const providerFilter = parseProviderFilter(context.fleet, args.providerFilter, 'providerFilter');
      const task = { objective, providerFilter, maxMoves };
      return context.services.planner.runTask(client, 'planRebalance', task, timeLimitMs);
    },
  }),
);
