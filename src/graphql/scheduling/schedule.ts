import { scheduleConsumer } from '../../commands/schedule.ts';
import type { ErrorCode } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { Candidate } from '../../search/candidate.ts';
import { resolveSchedulingInputs } from '../../service/scheduling.ts';
import { AllocationCandidate } from '../claims/candidate.ts';
import { defineMutation } from '../mutation.ts';
import { computeExplanation, Explanation } from './explanation.ts';
import { PolicyInput } from './policy-input.ts';
import { buildPartialRequestFields, Placement } from './scheduling-request.ts';

const EXPLAINABLE_CODES: readonly ErrorCode[] = ['NO_VALID_HOST', 'QUOTA_EXCEEDED'];

defineMutation('schedule', {
  description:
    'Finds the best candidate under the applicable policies and claims it, as one step. For an existing consumer ' +
    'this is a resize: what it holds counts as free, and it stays on its host if it can.',
  access: 'consumers:schedule',
  input: (t) => ({
    ...buildPartialRequestFields(t),
    alternates: t.int({
      defaultValue: 0,
      description: `How many next best hosts to name, up to ${LIMITS.alternates}.`,
    }),
    maxRunSeconds: t.float({
      description: 'An upper bound on the run time. It sets `runDeadline`, and allows backfill of promised capacity.',
    }),
    ttlSeconds: t.float({
      description:
        'Makes it a hold, released after this time unless confirmed or renewed. If omitted, a hold keeps its expiry.',
    }),
    dryRun: t.boolean({ defaultValue: false, description: 'Return the result without committing.' }),
    policy: t.field({ type: PolicyInput, description: 'In a dry run, a policy to try as if it were saved.' }),
  }),
  async run(rawInput, execute, context) {
    const [input] = await resolveSchedulingInputs(context, [rawInput]);
    return execute(scheduleConsumer(input));
  },
  payload: (t) => ({
    placement: t.field({
      type: Placement,
      nullable: true,
      description: 'The placement.',
      resolve: ({ result }) => result?.consumer,
    }),
    alternates: t.field({
      type: [AllocationCandidate],
      description: 'The best candidate of each next best host, best first. They are not claimed.',
      resolve: ({ result }, _, { fleet }) =>
        result?.alternates.flatMap((allocations) => Candidate.fromAllocations(fleet, allocations) ?? []) ?? [],
    }),
    explanation: t.field({
      type: Explanation,
      nullable: true,
      authScopes: { access: 'explanations:read' },
      description:
        'Why it was placed there, or could not be placed. Computed after the mutation, and only if selected. Null for bad input.',
      async resolve({ input: rawInput, error }, _, context) {
        if (error && !EXPLAINABLE_CODES.includes(error.code)) return null;
        const [input] = await resolveSchedulingInputs(context, [rawInput]);
        return computeExplanation(context, input);
      },
    }),
  }),
});
