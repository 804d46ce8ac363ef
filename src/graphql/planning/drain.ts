import { z } from 'zod';
import { timeLimitInput } from '../../commands/schedule-batch.ts';
import { listInput, parseInput } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { requireProvider } from '../../fleet/lookup.ts';
import { NameResolver } from '../../service/names.ts';
import { builder } from '../builder.ts';
import { createPlannerClient, MovePlan } from './move-plan.ts';

const drainInput = z.object({
  providerIds: listInput(z.string(), LIMITS.providersPerSync),
  timeLimitMs: timeLimitInput,
});

builder.queryField('planDrain', (t) =>
  t.field({
    type: MovePlan,
    authScopes: { access: 'providers:read' },
    description: 'The moves that empty these providers and their descendants. Read-only.',
    args: {
      providerIds: t.arg.idList({ required: true, description: 'Hosts or devices, by id or name.' }),
      timeLimitMs: t.arg.int({
        defaultValue: 1000,
        description: `How long to look for moves that make space, including the copy of the fleet, up to ${LIMITS.optimizeMs}.`,
      }),
    },
    async resolve(_, args, context) {
      const client = createPlannerClient(context);
      const { providerIds: references, timeLimitMs } = parseInput(drainInput, args);
      const names = new NameResolver(context.fleet);
      const providerIds = references.map((reference, index) => {
        const field = ['providerIds', index];
        return requireProvider(context.fleet, names.resolveProvider(reference, field), field).id;
      });
      return context.services.planner.runTask(client, 'planDrain', { providerIds }, timeLimitMs);
    },
  }),
);
