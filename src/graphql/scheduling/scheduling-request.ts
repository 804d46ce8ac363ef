import type { InputFieldRef } from '@pothos/core';
import type { ConsumerRecord } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import { Candidate } from '../../search/candidate.ts';
import { type BerthTypes, builder, type InputFields } from '../builder.ts';
import { AllocationCandidate } from '../claims/candidate.ts';
import { Consumer, ConsumerInput } from '../claims/consumer.ts';
import { PlacementRequestInput, REQUEST_OPTIONS } from '../claims/request.ts';

export const HintsInput = builder.inputType('HintsInput', {
  description: 'Placement preferences. They restrict and reorder the hosts, and never bypass a filter.',
  fields: (t) => ({
    host: t.id({ description: 'Place on this host, by id or name, or not at all. Every check still applies.' }),
    avoidHosts: t.idList({ description: 'Not on these hosts, by id or name.' }),
    zone: t.string({ description: 'Only on the hosts of aggregates in this zone.' }),
    preferredZone: t.string({ description: 'Prefer this zone.' }),
    preferredAggregates: t.idList({ description: 'Prefer these aggregates, by id or name.' }),
    sameHostAs: t.idList({ description: 'On a host that runs one of these consumers.' }),
    differentHostFrom: t.idList({ description: 'On a host that runs none of these consumers.' }),
    serverGroup: t.string({ description: "Join this server group of the consumer's project, and keep its rule." }),
    topologyLevels: t.stringList({
      description:
        'Domain kinds, narrowest first, such as host, rack, pod. A gang or batch is placed in the narrowest domain that fits it.',
    }),
    serviceClass: t.string({ description: 'Use the policies of this service class, if the project may.' }),
  }),
});

type SchedulingRequestFields = {
  readonly consumer: InputFieldRef<BerthTypes, typeof ConsumerInput.$inferInput>;
  readonly request: InputFieldRef<BerthTypes, typeof PlacementRequestInput.$inferInput>;
  readonly hints: InputFieldRef<BerthTypes, typeof HintsInput.$inferInput | null | undefined>;
};

/** The input fields of one scheduling request. */
export function buildSchedulingRequestFields(t: InputFields): SchedulingRequestFields {
  return {
    consumer: t.field({ type: ConsumerInput, required: true, description: 'The consumer.' }),
    request: t.field(REQUEST_OPTIONS),
    hints: t.field({ type: HintsInput, description: 'Placement preferences.' }),
  };
}

/** The same fields for a consumer that may exist, and so have a stored request. */
export function buildPartialRequestFields(t: InputFields): Omit<SchedulingRequestFields, 'request'> & {
  readonly request: InputFieldRef<BerthTypes, typeof PlacementRequestInput.$inferInput | null | undefined>;
} {
  return {
    ...buildSchedulingRequestFields(t),
    request: t.field({
      type: PlacementRequestInput,
      description: 'The requested resources and constraints. If omitted, an existing consumer keeps its own.',
    }),
    hints: t.field({
      type: HintsInput,
      description: 'An existing consumer keeps each stored hint that is omitted, except `host`. Null clears one.',
    }),
  };
}

export const Placement = builder.objectRef<ConsumerRecord>('Placement').implement({
  description: 'A consumer that the scheduler has placed.',
  fields: (t) => ({
    consumerId: t.exposeID('id', { description: "The consumer's id." }),
    consumer: t.field({ type: Consumer, description: 'The consumer, as it was placed.', resolve: (placed) => placed }),
    candidate: t.field({
      type: AllocationCandidate,
      description: 'Its allocations.',
      resolve({ id, allocations }, _, { fleet }) {
        const candidate = Candidate.fromAllocations(fleet, allocations);
        if (candidate) return candidate;
        throw new DomainError('NOT_FOUND', `A provider on which ${id} was placed has been deleted since`);
      },
    }),
  }),
});
