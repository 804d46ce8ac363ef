import {
  BatchError,
  parseBatch,
  type Unplaced as UnplacedShape,
  type Utilisation as UtilisationShape,
} from '../../commands/schedule-batch.ts';
import { completeItems } from '../../commands/stored-items.ts';
import { LIMITS } from '../../domain/limits.ts';
import { TimeSlicer } from '../../lib/time-slicer.ts';
import { resolveSchedulingInputs } from '../../service/scheduling.ts';
import { builder } from '../builder.ts';
import { defineMutation } from '../mutation.ts';
import { buildPartialRequestFields, Placement } from './scheduling-request.ts';

const BatchItemInput = builder.inputType('BatchItemInput', {
  description: 'One request of a batch.',
  fields: buildPartialRequestFields,
});

export const Unplaced = builder.objectRef<UnplacedShape>('Unplaced').implement({
  description: 'An item of a batch, or a consumer in a plan, that could not be placed.',
  fields: (t) => ({
    consumerId: t.exposeID('consumerId', { description: "The consumer's id." }),
    reason: t.exposeString('reason', { description: 'The human-readable reason.' }),
  }),
});

const Utilisation = builder.objectRef<UtilisationShape>('Utilisation').implement({
  description: 'The utilisation of a set of hosts in one resource class.',
  fields: (t) => ({
    resourceClass: t.exposeString('resourceClass', { description: 'Which class.' }),
    capacity: t.expose('capacity', { type: 'Amount', description: 'How much of it they have.' }),
    used: t.expose('used', { type: 'Amount', description: 'How much of it is allocated, to anyone.' }),
    ratio: t.float({ description: '`used` over `capacity`.', resolve: ({ used, capacity }) => used / capacity }),
  }),
});

defineMutation('scheduleBatch', {
  description:
    'Plans many different requests together and claims them in one step. The plan is checked again as it is ' +
    'committed, and repaired if the fleet has changed. To bring a plan of your own, give each item `hints.host`.',
  access: 'consumers:schedule',
  input: (t) => ({
    items: t.field({ type: [BatchItemInput], required: true, description: `Up to ${LIMITS.consumersPerCall}.` }),
    strategy: t.string({
      description:
        "first-fit, next-fit, spread, stack, weigh, subset-match, topology, optimize, or a plugin's. The policy's by default.",
    }),
    atomic: t.boolean({
      defaultValue: true,
      description: 'All or nothing. If false, what fits is placed and the rest is listed.',
    }),
    dryRun: t.boolean({ defaultValue: false, description: 'Return the result without committing.' }),
    timeLimitMs: t.int({
      defaultValue: 1000,
      description: `How long \`optimize\` or a plugin may search, up to ${LIMITS.optimizeMs}.`,
    }),
    seed: t.int({ defaultValue: 0, description: "Seeds the strategy's random choices." }),
    ttlSeconds: t.float({
      description:
        'Makes them holds, released after this time unless confirmed or renewed. If omitted, a hold keeps its expiry.',
    }),
  }),
  async run(input, execute, context) {
    const items = await resolveSchedulingInputs(context, input.items, 'items');
    const { store, planner } = context.services;
    const actor = context.authorize('consumers:schedule');
    const slicer = new TimeSlicer(actor.projectScope);
    const completed = await completeItems(items, slicer, (command) => store.preview(command, actor));
    const batch = await slicer.run(parseBatch({ ...input, items: completed }));
    return planner.scheduleBatch({ store, actor, signal: context.request.signal }, batch, execute);
  },
  payload: (t) => ({
    placements: t.field({
      type: [Placement],
      description: 'In the order of the items. Empty if the batch was refused.',
      resolve: ({ result }) => result?.consumers ?? [],
    }),
    unplaced: t.field({
      type: [Unplaced],
      description: 'The items that could not be placed, also when they made an atomic batch fail.',
      resolve: ({ result, error }) => (error instanceof BatchError ? error : result)?.unplaced ?? [],
    }),
    strategy: t.string({
      nullable: true,
      description: 'The strategy that made the plan.',
      resolve: ({ result }) => result?.strategy,
    }),
    hostsUsed: t.int({
      description: 'How many different hosts the placements are on.',
      resolve: ({ result }) => result?.hostsUsed ?? 0,
    }),
    lowerBound: t.int({
      description: 'No plan has the same items on fewer hosts. If `hostsUsed` equals it, the packing is optimal.',
      resolve: ({ result }) => result?.lowerBound ?? 0,
    }),
    utilisation: t.field({
      type: [Utilisation],
      nullable: true,
      authScopes: { access: 'providers:read' },
      description: 'Of the hosts used, with the batch on them, for each class that it asks for.',
      resolve: ({ result }) => result?.utilisation,
    }),
  }),
});
