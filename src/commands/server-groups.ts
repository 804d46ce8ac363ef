import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import { labelInput, parseInput, withDefault, withNullDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { formatServerGroupKey, SERVER_GROUP_POLICIES, type ServerGroupRecord } from '../domain/server-group.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { requireServerGroup } from '../fleet/lookup.ts';
import type { Command } from './command.ts';
import { checkProjectAccess } from './ownership.ts';

const keyInput = z.object({ projectId: labelInput, name: labelInput });

const setServerGroupInput = keyInput.extend({
  policy: z.enum(SERVER_GROUP_POLICIES),
  domain: withDefault(labelInput, 'host'),
  maxPerDomain: withNullDefault(z.int32().min(1)),
});

/** Creates a server group or replaces its rule, unless its members already violate the new one. */
export function setServerGroup(input: z.input<typeof setServerGroupInput>): Command<ServerGroupRecord> {
  const group = parseInput(setServerGroupInput, input);
  return {
    name: 'setServerGroup',
    run(transaction) {
      const { fleet } = transaction;
      checkProjectAccess(transaction.actor, group.projectId, ['projectId']);
      const existing = fleet.getTable('serverGroup').get(formatServerGroupKey(group.projectId, group.name));
      if (isDeepStrictEqual(existing, group)) return group;
      if (!existing) checkGroupCount(fleet, group.projectId);
      if (!fleet.serverGroups.isSatisfied(group)) {
        const message = `The members of "${group.name}" already violate ${group.policy} by ${group.domain}`;
        throw new DomainError('POLICY_VIOLATION', message, { field: ['policy'] });
      }
      transaction.put('serverGroup', group);
      return group;
    },
  };
}

function checkGroupCount(fleet: Fleet, projectId: string): void {
  if (fleet.serverGroups.getGroupNames(projectId).size < LIMITS.serverGroupsPerProject) return;
  throw new DomainError('LIMIT_EXCEEDED', `A project may have at most ${LIMITS.serverGroupsPerProject} server groups`);
}

export function deleteServerGroup(input: z.input<typeof keyInput>): Command<null> {
  const { projectId, name } = parseInput(keyInput, input);
  return {
    name: 'deleteServerGroup',
    run(transaction) {
      checkProjectAccess(transaction.actor, projectId, ['projectId']);
      const [member] = transaction.fleet.serverGroups
        .getMembers(requireServerGroup(transaction.fleet, projectId, name, ['name']))
        .keys();
      if (member !== undefined) {
        throw new DomainError('IN_USE', `Server group "${name}" still has members, such as ${member}`, {
          field: ['name'],
        });
      }
      transaction.remove('serverGroup', formatServerGroupKey(projectId, name));
      return null;
    },
  };
}
