import { z } from 'zod';
import { labelInput, parseInput, withDefault } from '../../domain/input.ts';
import { LIMITS } from '../../domain/limits.ts';
import { requireDomainKind } from '../../packing/gang-search/topology.ts';
import type { FailureImpact as FailureImpactShape } from '../../planning/failure-impact.ts';
import { builder } from '../builder.ts';
import { createPlannerClient } from './move-plan.ts';

const impactInput = z.object({
  domain: withDefault(labelInput, 'host'),
  first: withDefault(z.int().min(0).max(LIMITS.pageSize), 10),
});

const FailureImpact = builder.objectRef<FailureImpactShape>('FailureImpact').implement({
  description: 'What the failure of one host, zone or other domain would do.',
  fields: (t) => ({
    name: t.exposeString('name', { description: "The host's name, the zone, or the metadata value." }),
    consumerCount: t.exposeInt('consumerCount', { description: 'The consumers with an allocation in it.' }),
    unplacedCount: t.exposeInt('unplacedCount', { description: 'How many of them could not be placed again.' }),
  }),
});

builder.queryField('failureImpact', (t) =>
  t.field({
    type: [FailureImpact],
    authScopes: { access: 'providers:read' },
    description:
      'For each host, zone or value of an aggregate metadata key: the consumers that could not be placed again if it failed now. Worst first.',
    args: {
      domain: t.arg.string({ defaultValue: 'host', description: '`host`, `zone`, or a metadata key such as `rack`.' }),
      first: t.arg.int({ defaultValue: 10, description: `How many domains to return, up to ${LIMITS.pageSize}.` }),
    },
    resolve(_, args, context) {
      const client = createPlannerClient(context);
      const input = parseInput(impactInput, args);
      requireDomainKind(context.fleet, input.domain, ['domain']);
      return context.services.planner.runTask(client, 'computeFailureImpact', input, 0);
    },
  }),
);
