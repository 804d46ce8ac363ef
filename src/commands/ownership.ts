import type { ConsumerSpec } from '../domain/consumer.ts';
import { DomainError, type FieldPath } from '../domain/errors.ts';
import { type Actor, canAccessProject } from '../domain/identity.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';

export function checkProjectAccess(actor: Actor, projectId: string, field: FieldPath): void {
  if (canAccessProject(actor, projectId)) return;
  throw new DomainError('FORBIDDEN', `You may act only in project "${actor.projectScope}"`, { field });
}

/** A project-scoped actor can neither write for another project nor take over another project's consumer. */
export function checkOwnership(transaction: IndexTransaction, { id, projectId }: ConsumerSpec): void {
  checkProjectAccess(transaction.actor, projectId, ['consumer', 'projectId']);
  const owner = transaction.getConsumer(id) ?? transaction.fleet.getTable('queueItem').get(id)?.consumer;
  if (owner && !canAccessProject(transaction.actor, owner.projectId)) {
    throw new DomainError('IN_USE', `The id ${id} is not available`, { field: ['consumer', 'id'] });
  }
}
