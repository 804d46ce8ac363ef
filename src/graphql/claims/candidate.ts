import { encodeCandidate } from '../../domain/candidate-token.ts';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { Candidate } from '../../search/candidate.ts';
import { type CandidateSet, findCandidates } from '../../search/candidates.ts';
import { computeHeadroom } from '../../search/headroom.ts';
import {
  getCandidateHosts,
  type InventorySummary,
  type ProviderSummary as Summary,
  summarizeProvider,
} from '../../search/summary.ts';
import { builder } from '../builder.ts';
import { checkCount } from '../connection.ts';
import { ResourceProvider } from '../refs.ts';
import { ProviderAllocation, RequestGroupMapping } from './allocation.ts';
import { REQUEST_OPTIONS, withRequest } from './request.ts';

export const AllocationCandidate = builder.objectRef<Candidate>('AllocationCandidate').implement({
  description: 'One way to satisfy a request. It can be claimed for as long as nothing else changes.',
  fields: (t) => ({
    token: t.string({
      description: 'Pass it to `claim`.',
      resolve: (candidate) => encodeCandidate(candidate.allocations),
    }),
    host: t.field({
      type: ResourceProvider,
      description: 'The root of the tree that anchors the candidate.',
      resolve: (candidate) => candidate.host.root,
    }),
    allocations: t.field({
      type: [ProviderAllocation],
      description: 'Totals for each provider.',
      resolve: (candidate) => candidate.totals,
    }),
    mappings: t.field({
      type: [RequestGroupMapping],
      description: 'The allocations of each request group.',
      resolve: (candidate) => candidate.mappings,
    }),
  }),
});

const ResourceSummary = builder.objectRef<InventorySummary>('ResourceSummary').implement({
  description: 'A summary of one inventory.',
  fields: (t) => ({
    resourceClass: t.exposeString('resourceClass', { description: 'Its class.' }),
    capacity: t.expose('capacity', { type: 'Amount', description: '(total - reserved) * allocationRatio.' }),
    used: t.expose('used', { type: 'Amount', description: 'The allocated amount.' }),
  }),
});

const ProviderSummary = builder.objectRef<Summary>('ProviderSummary').implement({
  description: 'A provider at the time of the search.',
  fields: (t) => ({
    id: t.id({ description: "The provider's UUID.", resolve: ({ record }) => record.id }),
    parentId: t.id({ nullable: true, description: 'Null for a root.', resolve: ({ record }) => record.parentId }),
    rootId: t.exposeID('rootId', { description: 'The root of its tree.' }),
    traits: t.stringList({ description: 'Its traits, sorted.', resolve: ({ record }) => record.traits }),
    resources: t.field({
      type: [ResourceSummary],
      description: 'Its inventories.',
      resolve: ({ resources }) => resources,
    }),
  }),
});

const AllocationCandidateSet = builder.objectRef<CandidateSet>('AllocationCandidateSet').implement({
  description: 'The result of a search.',
  fields: (t) => ({
    candidates: t.field({
      type: [AllocationCandidate],
      description: 'In an order that is the same for the same fleet.',
      resolve({ candidates }, _, { budget }) {
        // Amounts have no resolver that would charge them to the budget.
        for (const { groupAllocations } of candidates)
          for (const { resources } of groupAllocations) budget.spend(resources.length);
        return candidates;
      },
    }),
    providerSummaries: t.field({
      type: [ProviderSummary],
      description: "Every provider in the candidates' trees, at the time of the search.",
      resolve: ({ candidates }) =>
        [...getCandidateHosts(candidates)].flatMap((host) => host.providers.map(summarizeProvider)),
    }),
    exhaustive: t.exposeBoolean('exhaustive', { description: 'True when no further candidate exists.' }),
  }),
});

builder.queryFields((t) => ({
  allocationCandidates: t.field({
    type: AllocationCandidateSet,
    description: 'The ways to satisfy a request now. Trees are visited round-robin, so that no host fills the page.',
    authScopes: { access: 'candidates:read' },
    extensions: { isBulky: true },
    args: {
      request: t.arg(REQUEST_OPTIONS),
      first: t.arg.int({ defaultValue: LIMITS.defaultPageSize, description: `How many, up to ${LIMITS.candidates}.` }),
      perTree: t.arg.int({ description: 'At most this many from one tree.' }),
      permutations: t.arg.boolean({
        defaultValue: false,
        description: 'Also return candidates that only swap the providers of interchangeable groups.',
      }),
    },
    resolve(_, { request, first, perTree, permutations }, { fleet }) {
      const limit = checkCount('first', first ?? LIMITS.defaultPageSize, LIMITS.candidates);
      if ((perTree ?? 1) < 1) throw new DomainError('INVALID', 'perTree must be at least 1', { field: ['perTree'] });
      return withRequest(fleet, request, ['request'], (parsed) =>
        findCandidates(fleet, parsed, { limit, perTree, permutations }),
      );
    },
  }),
  headroom: t.int({
    description:
      'How many more of a request would fit on enabled hosts, before any policy. That many can be claimed; where groups ' +
      "compete for a host's devices, an optimal packing may fit a few more.",
    authScopes: { access: 'candidates:read' },
    args: {
      request: t.arg(REQUEST_OPTIONS),
      most: t.arg.int({
        defaultValue: LIMITS.headroom,
        description: `Where to stop counting, up to ${LIMITS.headroom}.`,
      }),
    },
    resolve(_, { request, most }, { fleet, budget }) {
      const limit = checkCount('most', most ?? LIMITS.headroom, LIMITS.headroom);
      return budget.run(withRequest(fleet, request, ['request'], (parsed) => computeHeadroom(fleet, parsed, limit)));
    },
  }),
}));
