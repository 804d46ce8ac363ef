import { deleteQuota, setQuota } from '../../commands/quotas.ts';
import type { QuotaRecord } from '../../domain/resources.ts';
import { listTraitUsage } from '../../fleet/accounts.ts';
import { findVisible, listVisible } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { defineConnection, paginateByKey } from '../connection.ts';
import { defineMutation } from '../mutation.ts';
import { Allowance, AllowanceInput, toAllowance } from './allowance.ts';

const access = 'quotas:read';

const Quota = builder.objectRef<QuotaRecord>('Quota');

builder.node(Quota, {
  description: "The limit on a project's usage, for every kind of claim.",
  id: { resolve: ({ projectId }) => projectId },
  loadOne: (projectId, context) => findVisible(context, context.fleet, 'quota', projectId),
  fields: (t) => ({
    projectId: t.exposeID('projectId', { description: 'The project.' }),
    maximum: t.expose('maximum', { type: Allowance, description: 'What it omits is unlimited.' }),
    used: t.field({
      type: Allowance,
      description: 'What the project holds. It is above the maximum if that was lowered since.',
      resolve: ({ projectId }, _, { fleet }) =>
        toAllowance(fleet.usage.projects.get(projectId), listTraitUsage(fleet, 'project', projectId)),
    }),
  }),
});

const QuotaConnection = defineConnection(Quota);

builder.queryFields((t) => ({
  quota: t.field({
    type: Quota,
    nullable: true,
    authScopes: { access },
    description: "A project's quota, or null if it has none.",
    args: { projectId: t.arg.id({ required: true, description: 'The project.' }) },
    resolve(_, { projectId }, context) {
      context.resolveProject(access, projectId, ['projectId']);
      return context.fleet.getTable('quota').get(projectId);
    },
  }),
  quotas: t.field({
    type: QuotaConnection,
    authScopes: { access },
    description: 'Quotas, by project. A tenant sees only its own.',
    args: t.arg.connectionArgs(),
    resolve: (_, args, context) =>
      paginateByKey(args, listVisible(context, context.fleet, 'quota'), ({ projectId }) => projectId),
  }),
}));

defineMutation('setQuota', {
  description: "Replaces a project's quota. One that is below what the project holds blocks only growth.",
  access: 'quotas:write',
  input: (t) => ({
    projectId: t.id({ required: true, description: 'The project.' }),
    maximum: t.field({ type: AllowanceInput, required: true, description: 'The most that it may hold.' }),
    dryRun: t.boolean({ description: 'Validates the input, and changes nothing.' }),
  }),
  run: (input, execute) => execute(setQuota(input)),
  payload: (t) => ({
    quota: t.expose('result', { type: Quota, nullable: true, description: 'The quota after the mutation.' }),
  }),
});

defineMutation('deleteQuota', {
  description: "Deletes a project's quota, if it has one.",
  access: 'quotas:write',
  input: (t) => ({ projectId: t.id({ required: true, description: 'The project.' }) }),
  run: (input, execute) => execute(deleteQuota(input)),
});
