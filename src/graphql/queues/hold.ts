import { confirmHolds, renewHolds } from '../../commands/holds.ts';
import { consumerIdInput } from '../../domain/consumer.ts';
import { Consumer } from '../claims/consumer.ts';
import { defineMutation } from '../mutation.ts';

const access = 'consumers:schedule';
const CONSUMERS = 'The consumers after the mutation, in the order given.';

defineMutation('confirmHolds', {
  description: 'Makes holds permanent, all or none. One that has expired is NOT_FOUND.',
  access,
  input: (t) => ({ consumerIds: t.idList({ required: true, description: 'Which consumers.' }) }),
  run: (input, execute) => execute(confirmHolds(input)),
  payload: (t) => ({ consumers: t.expose('result', { type: [Consumer], nullable: true, description: CONSUMERS }) }),
});

defineMutation('renewHolds', {
  description: 'Sets the time to live of the holds that have not expired. A permanent consumer stays permanent.',
  access,
  input: (t) => ({
    consumerIds: t.idList({ required: true, description: 'Which consumers.' }),
    ttlSeconds: t.float({ required: true, description: 'Counted from now.' }),
  }),
  run: (input, execute) => execute(renewHolds(input)),
  payload: (t) => ({
    consumers: t.expose('result', {
      type: [Consumer],
      nullable: true,
      description: 'The consumers that have not expired, in the order given.',
    }),
    expiredIds: t.idList({
      nullable: true,
      description: 'The ids that were not renewed, because their holds have expired or been released.',
      resolve({ input, result }) {
        const renewedIds = new Set(result?.map(({ id }) => id));
        return result && input.consumerIds.filter((id) => !renewedIds.has(consumerIdInput.parse(id)));
      },
    }),
  }),
});
