import { type GraphQLField, type GraphQLObjectType, getNamedType, isObjectType } from 'graphql';
import { describe, expect, it } from 'vitest';
import { schema } from '../../src/graphql/schema.ts';
import { useBerth } from '../support/berth.ts';
import { openSubscription } from './events.ts';
import { buildMinimalOperation, isAllowedForMember, ROOT_FIELDS } from './schema-walk.ts';

/**
 * All that a project's member can reach without a rule in its way. A field that joins this list shows to tenants:
 * give it `authScopes` instead, unless it holds nothing of other projects or of the fleet.
 */
const OPEN_TO_MEMBERS = {
  Allocation: 'group provider providerId resources',
  AllocationCandidate: 'allocations host mappings token',
  AllocationEvent: 'action actor at before command commit consumer consumerId cursor',
  Allowance: 'consumers resources traitResources',
  TraitAmount: 'amount resourceClass trait',
  Caller: 'allowedActions name projectId roles',
  CancelQueueItemsPayload: 'cancelledIds errors',
  Change: 'action actor after at before command commit cursor key kind',
  Commit: 'at sequence',
  ConfirmHoldsPayload: 'consumers errors',
  Consumer:
    'allocations createdAt eviction expiresAt generation groupAllocations hints host id isOverdue labels mappings movable move nodeId preemptible projectId queue request runDeadline serverGroup type updatedAt userId',
  ConsumerTypeUsage: 'consumerCount resources type',
  DeleteServerGroupPayload: 'errors',
  EnqueuePayload: 'errors granted',
  Eviction: 'deadline preemptorId',
  Explanation: 'steps summary',
  ExplanationStep: 'constraint hostsRemaining policy',
  Label: 'key value',
  Move: 'candidate consumerId destination source',
  Placement: 'candidate consumer consumerId',
  ProjectUsage: 'byConsumerType consumerCount projectId resources',
  ProviderAllocation: 'provider resources',
  Queue:
    'belowMinimum entitlement gracePeriodSeconds grantedCount held items longestWaitSeconds maxTenantPriority maximum minRunSeconds minimum name nodeId parent projectId share waitingCount weight',
  QueueBlocker: 'kind message',
  QueueEvent: 'action actor at command commit consumerId cursor queue',
  QueueItem:
    'blockedBy consumerId createdAt estimatedStartAt expiresAt gang maxRunSeconds nodeId position priority projectId queue resources startAt ttlSeconds userId',
  Quota: 'maximum nodeId projectId used',
  ReleasePayload: 'errors releasedIds',
  RenewHoldsPayload: 'consumers errors expiredIds',
  RequestGroupMapping: 'allocations group',
  ResourceAmount: 'amount resourceClass',
  ResourceProvider: 'id name nodeId',
  ScheduleBatchPayload: 'errors hostsUsed lowerBound placements strategy unplaced',
  SchedulePayload: 'alternates errors placement',
  ServerGroup: 'domain maxPerDomain memberCount name nodeId policy projectId',
  SetServerGroupPayload: 'errors serverGroup',
  Unplaced: 'consumerId reason',
  UpdateQueueItemsPayload: 'errors updatedIds',
  UsageRow: 'endTime key resourceClass resourceHours startTime',
  UserError: 'code field message',
};

function listMemberReachableFields(): Record<string, string> {
  const reached: Record<string, string> = {};
  const visitType = (field: GraphQLField<unknown, unknown>) => {
    const type = getNamedType(field.type);
    if (!isAllowedForMember(field) || !isObjectType(type) || type.name in reached) return;
    const fields = Object.values((type as GraphQLObjectType).getFields());
    reached[type.name] = fields
      .filter(({ extensions }) => !extensions.access)
      .map(({ name }) => name)
      .sort()
      .join(' ');
    fields.forEach(visitType);
  };
  for (const { field } of ROOT_FIELDS) visitType(field);
  return Object.fromEntries(Object.entries(reached).filter(([name]) => !/(Connection|Edge|PageInfo)$/.test(name)));
}

describe('the schema', () => {
  const berth = useBerth();

  it('has an access rule on every root field', () => {
    expect(new Set(ROOT_FIELDS.map(({ operation }) => operation)).size).toBe(3);
    const open = ROOT_FIELDS.filter(({ field }) => !field.extensions.access);
    expect(open.map(({ field }) => field.name)).toEqual(['caller', 'node']);
  });

  it('has one on every other field that members reach, or lists it as open to them', () => {
    // The walk skips abstract types. test/api/connections.test.ts checks the authorization of each Node type.
    expect(
      Object.values(schema.getTypeMap())
        .filter((type) => 'resolveType' in type)
        .map(String),
    ).toEqual(['Node']);
    expect(listMemberReachableFields()).toEqual(OPEN_TO_MEMBERS);
  });

  it('refuses a mutation before it writes, if its reply would need a right that the caller lacks', async () => {
    await berth.syncTrees('cn{VCPU:1}');
    const token = await berth.createToken('member', 'a');
    const input = '{ consumer: { id: "vm", projectId: "a", userId: "u" }, request: { query: "resources=VCPU:1" } }';
    const call = (field: string) =>
      berth.graphql(
        `mutation { schedule(input: ${input}) { placement { candidate { host { name ${field} } } } } }`,
        {},
        token,
      );
    expect((await call('traits')).errors).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
    expect(await berth.queryData('{ consumer(id: "vm") { id } }')).toEqual({ consumer: null });
    expect(await call('traits @skip(if: true)')).toEqual({
      data: { schedule: { placement: { candidate: { host: { name: 'cn' } } } } },
    });
  });

  it('enforces the rule of each root field', async () => {
    const token = await berth.createToken('member', 'a');
    const barred = ROOT_FIELDS.filter(({ field }) => !isAllowedForMember(field));
    expect(barred.map(({ field }) => field.name)).toEqual(
      expect.arrayContaining(['claim', 'reshape', 'providerChanged']),
    );
    for (const { operation, field } of barred) {
      const call = buildMinimalOperation(field);
      const [reply] =
        operation === 'subscription'
          ? await (await openSubscription(berth, call, token)).readRemaining()
          : [await berth.graphql(`${operation} { ${call} }`, {}, token)];
      expect(reply!.errors, field.name).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
    }
  });
});
