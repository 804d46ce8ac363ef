import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { buildClaim, buildConsumer } from '../berth.ts';
import { flattenTrees, generateArray, toResourceAmounts } from '../fleets.ts';
import type { Round, Scenario } from './scenario.ts';

/** Times a mutation, which is the first word of `name`. */
function createTimedMutator({ client, measure }: Round) {
  return (name: string, input: object, selection?: string) =>
    measure(name, () => client.mutateOrThrow(name.split(/[ ,]/)[0]!, input, selection));
}

const buildSchedulingRequest = (id: string, memory: number, hints?: object) => ({
  consumer: buildConsumer(id),
  request: { groups: [{ resources: toResourceAmounts({ VCPU: 1, MEMORY_MB: memory, DISK_GB: 10 }) }] },
  hints,
});

const mutateProviders: Scenario = async (round) => {
  const mutate = createTimedMutator(round);
  const { id } = round;
  const inventory = { resourceClass: 'VCPU', total: 8 };
  for (const noun of ['Trait', 'ResourceClass']) {
    await mutate(`create${noun}`, { name: 'CUSTOM_OLD' });
    await mutate(`rename${noun}`, { name: 'CUSTOM_OLD', newName: 'CUSTOM_NEW' });
    await mutate(`delete${noun}`, { name: 'CUSTOM_NEW' });
  }
  await mutate('createResourceProvider', { id, name: id });
  await mutate('updateResourceProvider', { id, traits: ['HW_CPU_X86_AVX2'] });
  await mutate('setInventory', { providerId: id, inventory });
  await mutate('setAggregate', { id, name: id, addProviderIds: [id] });
  await mutate('claim', { claims: [buildClaim({ id, providerId: id, amounts: { VCPU: 1 } })], idempotencyKey: id });
  const moved = buildClaim({ id, providerId: id, amounts: { PCPU: 1 } });
  await mutate('reshape', {
    providers: [{ id, inventories: [{ ...inventory, resourceClass: 'PCPU' }] }],
    claims: [{ ...moved, consumer: { ...moved.consumer, generation: 1 } }],
  });
  await mutate('release', { consumerIds: [id] });
  await mutate('deleteInventory', { providerId: id, resourceClass: 'PCPU' });
  await mutate('deleteResourceProvider', { id });
  await mutate('deleteAggregate', { id });
  const imported = { id, name: id, generation: 0, inventories: [], traits: [], aggregates: [] };
  await mutate('importChanges of one provider', { providers: [imported] });
  await round.client.mutateOrThrow('deleteResourceProvider', { id });
};

const syncUnchangedTrees: Scenario = async (round) => {
  const { trees } = round.fleet;
  await createTimedMutator(round)('syncProviderTrees, one unchanged host', { trees: [trees[round.roundIndex]] });
  await createTimedMutator(round)('syncProviderTrees, 1,000 unchanged hosts', { trees: trees.slice(0, 1000) });
};

const mutatePoliciesAndTokens: Scenario = async (round) => {
  const mutate = createTimedMutator(round);
  const { policy } = await mutate('setPolicy', { name: 'sweep', weighers: [{ name: 'stack' }] }, 'policy { version }');
  await mutate('deletePolicy', { name: 'sweep' });
  await mutate('rollbackPolicy', { name: 'sweep', version: policy.version });
  await round.client.mutateOrThrow('deletePolicy', { name: 'sweep' });
  const { token } = await mutate('createToken', { name: round.id, role: 'READER' }, 'token { id }');
  await mutate('revokeToken', { id: token.id });
};

const scheduleRequests: Scenario = async (round) => {
  const mutate = createTimedMutator(round);
  const { client, id, roundIndex: n } = round;
  const group = { name: id, projectId: 'project' };
  const ids = generateArray(4, () => randomUUID());
  await mutate('setServerGroup', { ...group, policy: 'SOFT_ANTI_AFFINITY' });
  await mutate('schedule a new shape', buildSchedulingRequest(ids[0]!, 256 + n));
  await mutate('schedule a known shape', buildSchedulingRequest(ids[1]!, 256 + n));
  await mutate('schedule in a server group', buildSchedulingRequest(ids[2]!, 256 + n, { serverGroup: id }));
  await round.measure('schedule what fits nowhere', () =>
    client.tryMutation('schedule', buildSchedulingRequest(ids[3]!, 900_000 + n)),
  );
  for (const ending of ['abortMoves', 'finishMoves']) {
    await mutate('startMoves', { moves: [{ consumerId: ids[0] }] });
    await mutate(ending, { consumerIds: [ids[0]] });
  }
  await client.mutateOrThrow('release', { consumerIds: ids });
  await mutate('deleteServerGroup', group);
};

const scheduleBatches: Scenario = async (round) => {
  for (const strategy of ['first-fit', 'spread', 'subset-match', 'optimize']) {
    const items = generateArray(Math.min(500, round.fleet.trees.length), (item) =>
      buildSchedulingRequest(randomUUID(), 256 + 100 * (item % 20) + round.roundIndex),
    );
    await createTimedMutator(round)(`scheduleBatch of 500, ${strategy}`, { items, strategy, timeLimitMs: 200 });
    await round.client.mutateOrThrow('release', { consumerIds: items.map(({ consumer }) => consumer.id) });
  }
};

const mutateQueues: Scenario = async (round) => {
  const mutate = createTimedMutator(round);
  const { client, id: queue, measure } = round;
  const timeQuery = (name: string, field: string) => measure(name, () => client.queryData(`{ ${field} }`));
  const items = generateArray(200, () => ({
    queue,
    ...buildSchedulingRequest(randomUUID(), 256 + round.roundIndex),
    ttlSeconds: 600,
  }));
  const ids = items.map(({ consumer }) => consumer.id);
  await mutate('setQuota', { projectId: 'project', maximum: { consumers: 1e9 } });
  await mutate('setQueue', { name: queue, maximum: { consumers: 100 } });
  const { granted } = await mutate('enqueue 200, of which 100 are granted', { items }, 'granted { consumerId }');
  const consumerIds = granted.map(({ consumerId }: any) => consumerId);
  await timeQuery(
    'queue',
    `queue(name: "${queue}") { share entitlement items { nodes { position blockedBy { message } } } }`,
  );
  await timeQuery('queues', 'queues { nodes { waitingCount share } }');
  await timeQuery('queueItem', `queueItem(consumerId: "${ids.find((id) => !consumerIds.includes(id))}") { position }`);
  await timeQuery('queueItems', 'queueItems { nodes { consumerId position } }');
  await mutate('updateQueueItems', { consumerIds: ids.filter((id) => !consumerIds.includes(id)), priority: 1 });
  await timeQuery('quota', 'quota(projectId: "project") { used { consumers } }');
  await timeQuery('quotas', 'quotas { nodes { projectId } }');
  await mutate('renewHolds', { consumerIds, ttlSeconds: 600 });
  await mutate('confirmHolds', { consumerIds });
  await mutate('cancelQueueItems', { consumerIds: ids });
  await client.mutateOrThrow('release', { consumerIds: ids });
  await mutate('deleteQueue', { name: queue });
  await mutate('deleteQuota', { projectId: 'project' });
};

const reserveCapacity: Scenario = async (round) => {
  const { client, id: queue, roundIndex } = round;
  const startAt = new Date(Date.now() + 3_600_000).toISOString();
  const items = generateArray(8, () => ({
    ...buildSchedulingRequest(randomUUID(), 256 + roundIndex),
    queue,
    gang: queue,
    startAt,
    maxRunSeconds: 600,
  }));
  const mutate = createTimedMutator(round);
  await mutate('enqueue a reservation for a gang of 8', { items });
  await mutate('schedule beside a reservation', buildSchedulingRequest(queue, 256 + roundIndex));
  await client.mutateOrThrow('release', { consumerIds: [queue, ...items.map(({ consumer }) => consumer.id)] });
  await client.mutateOrThrow('deleteQueue', { name: queue });
};

/** Preemptible consumers fill every network device, of which the fleet has one for each 20 hosts. */
const preemptConsumers: Scenario = async (round) => {
  const { client, fleet, id: queue } = round;
  const buildItem = (priority: number) => ({
    queue,
    priority,
    consumer: { ...buildConsumer(randomUUID()), preemptible: priority === 0 },
    request: { query: 'resources=SRIOV_NET_VF:8' },
  });
  const running = flattenTrees(fleet.trees).flatMap(({ name }) => (name.endsWith('-nic') ? buildItem(0) : []));
  const { granted } = await client.mutateOrThrow('enqueue', { items: running }, 'granted { consumerId }');
  assert.equal(granted.length, running.length);
  const urgent = buildItem(10);
  const mutate = createTimedMutator(round);
  await mutate('enqueue an item that pre-empts', { items: [urgent] });
  const { consumers } = await client.queryData('{ consumers(filter: { evicting: true }) { nodes { id } } }');
  assert.equal(consumers.nodes.length, 1);
  await mutate('release a victim, which grants its preemptor', { consumerIds: [consumers.nodes[0].id] });
  await client.mutateOrThrow('release', { consumerIds: [urgent, ...running].map(({ consumer }) => consumer.id) });
  await client.mutateOrThrow('deleteQueue', { name: queue });
};

export const MUTATION_SCENARIOS = [
  mutateProviders,
  syncUnchangedTrees,
  mutatePoliciesAndTokens,
  scheduleRequests,
  scheduleBatches,
  mutateQueues,
  reserveCapacity,
  preemptConsumers,
];
