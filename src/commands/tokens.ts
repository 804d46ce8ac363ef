import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import { canAccessProject, ROLES, type TokenRecord } from '../domain/identity.ts';
import { labelInput, parseInput, uuidInput, withNullDefault } from '../domain/input.ts';
import type { Command } from './command.ts';

const expiryInput = z.int().max(Date.UTC(9999, 0), 'is too far in the future: omit it for a token that never expires');

const createInput = z
  .object({
    name: labelInput,
    role: z.enum(ROLES),
    projectId: withNullDefault(labelInput),
    expiresAt: withNullDefault(expiryInput),
  })
  .refine(({ role, projectId }) => role !== 'member' || projectId !== null, {
    path: ['projectId'],
    error: 'a member needs a project',
  })
  .refine(({ role, projectId }) => role === 'member' || role === 'reader' || projectId === null, {
    path: ['projectId'],
    error: 'an admin or a service acts for every project, and cannot be tied to one',
  });

/** Takes the hash of the secret, so that the secret reaches neither the database nor the change log. */
export function createToken(input: z.input<typeof createInput>, hash: string): Command<TokenRecord> {
  const fields = parseInput(createInput, input);
  return {
    name: 'createToken',
    run(transaction) {
      // An operator may let tenants manage tokens. They are limited to their own project, which prevents escalation.
      if (!canAccessProject(transaction.actor, fields.projectId)) {
        const message = `You may create tokens only for project "${transaction.actor.projectScope}"`;
        throw new DomainError('FORBIDDEN', message, { field: ['projectId'] });
      }
      if ((fields.expiresAt ?? Infinity) <= transaction.now) {
        throw new DomainError('INVALID', 'expiresAt is in the past', { field: ['expiresAt'] });
      }
      const token = { ...fields, id: transaction.generateId(), hash, createdAt: transaction.now };
      transaction.put('token', token);
      return token;
    },
  };
}

/** Creates an admin token if no token exists, and returns whether it did. Of concurrent servers, only one does. */
export function createFirstToken(hash: string): Command<boolean> {
  const create = createToken({ name: 'admin', role: 'admin' }, hash);
  return {
    name: create.name,
    run(transaction, services) {
      const isFirst = transaction.fleet.getTable('token').size === 0;
      if (isFirst) create.run(transaction, services);
      return isFirst;
    },
  };
}

const revokeInput = z.object({ id: uuidInput });

export function revokeToken(input: z.input<typeof revokeInput>): Command<null> {
  const { id } = parseInput(revokeInput, input);
  return {
    name: 'revokeToken',
    run(transaction) {
      const token = transaction.fleet.getTable('token').get(id);
      if (!token || !canAccessProject(transaction.actor, token.projectId)) {
        throw new DomainError('NOT_FOUND', `No token has the id ${id}`, { field: ['id'] });
      }
      transaction.remove('token', id);
      return null;
    },
  };
}
