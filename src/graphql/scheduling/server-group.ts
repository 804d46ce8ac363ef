import { deleteServerGroup, setServerGroup } from '../../commands/server-groups.ts';
import {
  formatServerGroupKey,
  type ServerGroupPolicy as GroupPolicy,
  type ServerGroupRecord,
} from '../../domain/server-group.ts';
import { findVisible, listVisible } from '../../service/visibility.ts';
import { builder } from '../builder.ts';
import { defineConnection, paginateByKey } from '../connection.ts';
import { defineEnum } from '../enums.ts';
import { defineMutation } from '../mutation.ts';

const access = 'serverGroups:read';

const ServerGroupPolicy = defineEnum<GroupPolicy>('ServerGroupPolicy', "A server group's rule.", {
  AFFINITY: 'All members run in one domain. It holds for every claim, however it is made.',
  ANTI_AFFINITY: 'Members run in different domains. It holds for every claim, however it is made.',
  SOFT_AFFINITY: 'The scheduler prefers the domains with the most members.',
  SOFT_ANTI_AFFINITY: 'The scheduler prefers the domains with the fewest members.',
});

const DOMAIN = 'The failure domain: "host", "zone", or a key of aggregate metadata such as "rack".';
const MAX_PER_DOMAIN = 'The most members in one domain. Null means 1 under ANTI_AFFINITY, and no bound otherwise.';

function getKey({ projectId, name }: ServerGroupRecord): string {
  return formatServerGroupKey(projectId, name);
}

const ServerGroup = builder.objectRef<ServerGroupRecord>('ServerGroup');

builder.node(ServerGroup, {
  description: 'Consumers of one project with an affinity or anti-affinity rule. `consumers` lists them.',
  id: { resolve: getKey },
  loadOne: (key, context) => findVisible(context, context.fleet, 'serverGroup', key),
  fields: (t) => ({
    name: t.exposeString('name', { description: 'Unique in its project.' }),
    projectId: t.exposeID('projectId', { description: 'The project that it belongs to.' }),
    policy: t.expose('policy', { type: ServerGroupPolicy, description: 'Its rule.' }),
    domain: t.exposeString('domain', { description: DOMAIN }),
    maxPerDomain: t.exposeInt('maxPerDomain', { nullable: true, description: MAX_PER_DOMAIN }),
    memberCount: t.int({
      description: 'How many consumers are in it.',
      resolve: (group, _, { fleet }) => fleet.serverGroups.getMembers(group).size,
    }),
  }),
});

const ServerGroupConnection = defineConnection(ServerGroup);

builder.queryFields((t) => ({
  serverGroup: t.field({
    type: ServerGroup,
    nullable: true,
    authScopes: { access },
    description: 'One server group, or null.',
    args: {
      projectId: t.arg.id({ required: true, description: 'Its project.' }),
      name: t.arg.string({ required: true, description: 'Its name.' }),
    },
    resolve: (_, { projectId, name }, context) =>
      findVisible(context, context.fleet, 'serverGroup', formatServerGroupKey(projectId, name)),
  }),
  serverGroups: t.field({
    type: ServerGroupConnection,
    authScopes: { access },
    description: 'Server groups, by project and name.',
    args: { projectId: t.arg.id({ description: "Only this project's." }), ...t.arg.connectionArgs() },
    resolve(_, args, context) {
      const projectId = context.resolveProject(access, args.projectId, ['projectId']);
      const groups = listVisible(context, context.fleet, 'serverGroup').filter(
        (group) => group.projectId === (projectId ?? group.projectId),
      );
      return paginateByKey(args, groups, getKey);
    },
  }),
}));

defineMutation('setServerGroup', {
  description: 'Creates a server group or replaces its rule, unless its members already violate the new one.',
  access: 'serverGroups:write',
  input: (t) => ({
    name: t.string({ required: true, description: 'Unique in its project.' }),
    projectId: t.id({ required: true, description: 'The project that it belongs to.' }),
    policy: t.field({ type: ServerGroupPolicy, required: true, description: 'Its rule.' }),
    domain: t.string({ defaultValue: 'host', description: DOMAIN }),
    maxPerDomain: t.int({ description: MAX_PER_DOMAIN }),
    dryRun: t.boolean({ description: 'If true, validates the input and changes nothing.' }),
  }),
  run: (input, execute) => execute(setServerGroup(input)),
  payload: (t) => ({
    serverGroup: t.expose('result', {
      type: ServerGroup,
      nullable: true,
      description: 'The group after the mutation.',
    }),
  }),
});

defineMutation('deleteServerGroup', {
  description: 'Deletes a server group that has no members.',
  access: 'serverGroups:write',
  input: (t) => ({
    name: t.string({ required: true, description: 'Its name.' }),
    projectId: t.id({ required: true, description: 'Its project.' }),
  }),
  run: (input, execute) => execute(deleteServerGroup(input)),
});
