import { randomUUID } from 'node:crypto';
import type { RequestWithPolicy } from '../../commands/scheduling-request.ts';
import type { Explanation as BaseExplanation, HostEvaluation, Score, Step } from '../../scheduler/explain.ts';
import { createExplanationQuery, createHostEvaluationQuery } from '../../service/explanations.ts';
import { resolveSchedulingInputs } from '../../service/scheduling.ts';
import { builder } from '../builder.ts';
import { REQUEST_OPTIONS } from '../claims/request.ts';
import type { Context } from '../context.ts';
import { ResourceProvider } from '../refs.ts';
import { PolicyInput } from './policy-input.ts';
import { HintsInput } from './scheduling-request.ts';

const access = 'explanations:read';

const ExplanationStep = builder.objectRef<Step>('ExplanationStep').implement({
  description: 'One constraint, and the hosts that remain after it.',
  fields: (t) => ({
    constraint: t.exposeString('constraint', { description: 'The constraint, in words.' }),
    policy: t.exposeString('policy', { nullable: true, description: 'The name of the policy that it came from.' }),
    hostsRemaining: t.exposeInt('hostsRemaining', { description: 'The hosts that meet it and all before it.' }),
  }),
});

const WeigherScore = builder.objectRef<Score>('WeigherScore').implement({
  description: "One weigher's score for a host.",
  fields: (t) => ({
    weigher: t.exposeString('weigher', { description: "The weigher's name." }),
    weight: t.exposeFloat('weight', { description: 'What its score is multiplied by.' }),
    score: t.exposeFloat('score', { description: 'From 0 to 1.' }),
  }),
});

const HostVerdict = builder.objectRef<HostEvaluation>('HostVerdict').implement({
  description: 'The evaluation of one host.',
  fields: (t) => ({
    host: t.field({
      type: ResourceProvider,
      nullable: true,
      description: 'Its root. Null if that has been deleted since.',
      resolve: ({ hostId }, _, { fleet }) => fleet.trees.get(hostId),
    }),
    failure: t.exposeString('failure', {
      nullable: true,
      description: 'The first constraint that it fails. Null if it fits.',
    }),
    policy: t.exposeString('policy', {
      nullable: true,
      description: 'The name of the policy behind that failure or, if it fits, behind the weighers.',
    }),
    scores: t.expose('scores', { type: [WeigherScore], description: 'Empty if it fails.' }),
  }),
});

interface ExplanationShape extends BaseExplanation {
  readonly input: RequestWithPolicy;
}

function previewHostEvaluation(
  context: Context,
  { input }: ExplanationShape,
  host: string | null,
): Promise<HostEvaluation | null> {
  const query = createHostEvaluationQuery(input, host);
  return Promise.resolve(context.budget.runOrEnqueue(() => context.store.preview(query, context.authorize(access))));
}

export const Explanation = builder.objectRef<ExplanationShape>('Explanation').implement({
  description: "Why a request fits where it does. A project's member is shown no host and no one else's policy.",
  fields: (t) => ({
    summary: t.exposeString('summary', { description: 'One sentence: what is lacking, and the nearest miss.' }),
    steps: t.expose('steps', {
      type: [ExplanationStep],
      description: 'The constraints in the order applied, with the hosts that remain after each.',
    }),
    winner: t.field({
      type: HostVerdict,
      nullable: true,
      authScopes: { access: 'providers:read' },
      description: 'How the best host scores. Null if none fits.',
      resolve: (explanation, _, context) => previewHostEvaluation(context, explanation, null),
    }),
    host: t.field({
      type: HostVerdict,
      nullable: true,
      authScopes: { access: 'providers:read' },
      description: 'Why one host fails, or how it scores.',
      args: { id: t.arg.id({ required: true, description: 'Its id or name.' }) },
      resolve: (explanation, { id }, context) => previewHostEvaluation(context, explanation, id),
    }),
  }),
});

export async function computeExplanation(context: Context, input: RequestWithPolicy): Promise<ExplanationShape> {
  const query = createExplanationQuery(input);
  return { ...(await context.store.preview(query, context.authorize(access))), input };
}

builder.queryField('explain', (t) =>
  t.field({
    type: Explanation,
    authScopes: { access },
    description: 'Why a request fits where it does, and not elsewhere.',
    args: {
      request: t.arg(REQUEST_OPTIONS),
      projectId: t.arg.id({ description: "Whose policies and quota apply. A member's own by default, else nobody's." }),
      hints: t.arg({ type: HintsInput, description: 'Placement preferences.' }),
      policy: t.arg({ type: PolicyInput, description: 'A policy to try as if it were saved.' }),
    },
    async resolve(_, { projectId, ...args }, context) {
      const [input] = await resolveSchedulingInputs(context, [args]);
      // A random id matches no existing consumer, user or project.
      const placeholderId = randomUUID();
      const consumer = {
        id: placeholderId,
        userId: placeholderId,
        projectId: context.resolveProject(access, projectId, ['projectId']) ?? placeholderId,
      };
      return computeExplanation(context, { ...input, consumer });
    },
  }),
);
