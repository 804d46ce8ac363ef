import type { ResourceAmount as ResourceAmountShape } from '../../domain/resources.ts';
import type { Mapping, ProviderAllocation as ProviderAllocationShape } from '../../search/candidate.ts';
import { builder } from '../builder.ts';
import { ResourceProvider } from '../refs.ts';

// A reply may hold tens of thousands of these, so their fields are plain reads.

export const ResourceAmount = builder.objectRef<ResourceAmountShape>('ResourceAmount').implement({
  description: 'An amount of one class.',
  fields: (t) => ({
    resourceClass: t.exposeString('resourceClass', { description: 'Such as VCPU or CUSTOM_GOLD.' }),
    amount: t.expose('amount', { type: 'Amount', description: "In the class's unit." }),
  }),
});

export const ProviderAllocation = builder.objectRef<ProviderAllocationShape>('ProviderAllocation').implement({
  description: 'The resources allocated on one provider.',
  fields: (t) => ({
    provider: t.expose('provider', { type: ResourceProvider, description: 'The provider.' }),
    resources: t.expose('resources', { type: [ResourceAmount], description: 'The amount of each resource class.' }),
  }),
});

export const RequestGroupMapping = builder.objectRef<Mapping>('RequestGroupMapping').implement({
  description: 'The allocations of one request group.',
  fields: (t) => ({
    group: t.exposeString('group', { description: 'Empty for the unnamed group.' }),
    allocations: t.expose('allocations', {
      type: [ProviderAllocation],
      description: 'A group without resources has its provider here, with an empty list.',
    }),
  }),
});
