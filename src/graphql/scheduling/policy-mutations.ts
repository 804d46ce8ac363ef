import { deletePolicy, rollbackPolicy, setPolicy } from '../../commands/policies.ts';
import { defineMutation } from '../mutation.ts';
import { Policy } from './policy.ts';
import { buildPolicyFields } from './policy-input.ts';

const access = 'policies:write';

defineMutation('setPolicy', {
  description: 'Creates a policy or replaces it whole. It applies from the next request, on every server.',
  access,
  input: (t) => ({
    ...buildPolicyFields(t),
    dryRun: t.boolean({ defaultValue: false, description: 'Return the result without committing.' }),
  }),
  run: (input, execute, { services }) => execute(setPolicy(input, services.registry)),
  payload: (t) => ({
    policy: t.expose('result', { type: Policy, nullable: true, description: 'The current version.' }),
  }),
});

defineMutation('rollbackPolicy', {
  description: 'Restores an earlier version of a policy, as a new version. This also undoes a deletion.',
  access,
  input: (t) => ({
    name: t.string({ required: true, description: 'Which policy.' }),
    version: t.int({ required: true, description: 'Which version, from `policyHistory`.' }),
  }),
  run: (input, execute, { services }) => execute(rollbackPolicy(input, services.registry)),
  payload: (t) => ({
    policy: t.expose('result', { type: Policy, nullable: true, description: 'The current version.' }),
  }),
});

defineMutation('deletePolicy', {
  description: 'Deletes a policy. Its history is kept.',
  access,
  input: (t) => ({ name: t.string({ required: true, description: 'Which policy.' }) }),
  run: (input, execute) => execute(deletePolicy(input)),
});
