import './scalars.ts';
import './token.ts';
import './fleet/aggregate.ts';
import './fleet/inventory.ts';
import './fleet/names.ts';
import './fleet/provider.ts';
import './fleet/provider-mutations.ts';
import './fleet/usage.ts';
import './claims/candidate.ts';
import './claims/claim.ts';
import './claims/consumer.ts';
import './scheduling/batch.ts';
import './scheduling/explanation.ts';
import './scheduling/policy.ts';
import './scheduling/policy-mutations.ts';
import './scheduling/rule.ts';
import './scheduling/schedule.ts';
import './scheduling/server-group.ts';
import './queues/enqueue.ts';
import './queues/hold.ts';
import './queues/item.ts';
import './queues/queue.ts';
import './queues/quota.ts';
import './changes/history.ts';
import './changes/subscriptions.ts';
import { builder } from './builder.ts';

/** It holds no state, so the servers of one process share it. */
export const schema = builder.toSchema();
