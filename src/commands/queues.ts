import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import { labelInput, parseInput } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { createQueueRecord, NO_RESOURCE_LIMIT, type QueueRecord } from '../domain/queue.ts';
import { resourceLimitInput } from '../domain/resources.ts';
import { requireLimitNames } from '../fleet/lookup.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { QueueScheduler } from '../queues/queue-scheduler.ts';
import type { Command } from './command.ts';

export function createUnknownQueueError(name: string, field: string): DomainError {
  return new DomainError('NOT_FOUND', `No queue is named "${name}"`, { field: [field] });
}

const optionalLimitInput = resourceLimitInput
  .nullable()
  .transform((limit) => limit ?? NO_RESOURCE_LIMIT)
  .optional();

const secondsInput = z.number().min(0).max(LIMITS.holdSeconds).nullish();

const setQueueInput = z.object({
  name: labelInput,
  projectId: labelInput.nullish(),
  parent: labelInput.nullish(),
  maxTenantPriority: z.int().nullish(),
  gracePeriodSeconds: secondsInput,
  minRunSeconds: secondsInput,
  weight: z.number().min(1e-6).max(1e6).nullish(),
  minimum: optionalLimitInput,
  maximum: optionalLimitInput,
});

/** Creates or updates a queue. An omitted field is unchanged. */
export function setQueue(input: z.input<typeof setQueueInput>): Command<QueueRecord> {
  const { name, projectId, parent, weight, minimum, maximum, maxTenantPriority, gracePeriodSeconds, minRunSeconds } =
    parseInput(setQueueInput, input);
  return {
    name: 'setQueue',
    run(transaction, { queues }) {
      checkFleetScope(transaction);
      if (minimum) requireLimitNames(transaction.fleet, minimum, ['minimum']);
      if (maximum) requireLimitNames(transaction.fleet, maximum, ['maximum']);
      const stored = transaction.fleet.getTable('queue').get(name) ?? createQueueRecord(name);
      const queue = {
        ...stored,
        projectId: projectId === undefined ? stored.projectId : projectId,
        parent: parent === undefined ? stored.parent : parent,
        maxTenantPriority: maxTenantPriority ?? stored.maxTenantPriority,
        gracePeriodSeconds: gracePeriodSeconds ?? stored.gracePeriodSeconds,
        minRunSeconds: minRunSeconds ?? stored.minRunSeconds,
        weight: weight ?? stored.weight,
        minimum: minimum ?? stored.minimum,
        maximum: maximum ?? stored.maximum,
      };
      checkMinimum(queue);
      checkParent(transaction, queue);
      if (
        queue.projectId !== stored.projectId &&
        listProjects(transaction, queues, name).some((id) => id !== (queue.projectId ?? id))
      ) {
        throw new DomainError('IN_USE', `Queue "${name}" has items or grants of other projects`, {
          field: ['projectId'],
        });
      }
      transaction.put('queue', queue);
      return queue;
    },
  };
}

const deleteQueueInput = z.object({ name: labelInput });

export function deleteQueue(input: z.input<typeof deleteQueueInput>): Command<null> {
  const { name } = parseInput(deleteQueueInput, input);
  return {
    name: 'deleteQueue',
    run(transaction, { queues }) {
      checkFleetScope(transaction);
      if (!transaction.fleet.getTable('queue').has(name)) throw createUnknownQueueError(name, 'name');
      if (listProjects(transaction, queues, name).length > 0) {
        throw new DomainError('IN_USE', `Queue "${name}" still has waiting items or grants`, { field: ['name'] });
      }
      if (transaction.fleet.queueTree.getChildNames(name).size > 0) {
        throw new DomainError('IN_USE', `Queue "${name}" is the parent of other queues`, { field: ['name'] });
      }
      transaction.remove('queue', name);
      return null;
    },
  };
}

/** A queue's weight and minimum reduce the share of every other queue, so a project-scoped caller cannot set them. */
function checkFleetScope({ actor }: IndexTransaction): void {
  if (actor.projectScope !== null)
    throw new DomainError('FORBIDDEN', 'This needs the right to queues:write for all projects');
}

/** The projects that have items or grants in a queue. */
function listProjects({ fleet }: IndexTransaction, { pending }: QueueScheduler, name: string): string[] {
  const { lists, reservations = [] } = pending.queues.get(name) ?? {};
  return [
    ...(lists?.keys() ?? []),
    ...Array.from(reservations, ({ projectId }) => projectId),
    ...(fleet.usage.queues.get(name)?.byProject.keys() ?? []),
  ];
}

function checkParent({ fleet: { queueTree } }: IndexTransaction, { name, parent }: QueueRecord): void {
  if (parent === null) return;
  const ancestors = queueTree.getPath(parent);
  if (parent === name || ancestors.some((ancestor) => ancestor.name === name)) {
    throw new DomainError('INVALID', `Queue "${name}" cannot be its own ancestor`, { field: ['parent'] });
  }
  if (ancestors.length === 0) throw createUnknownQueueError(parent, 'parent');
  const getHeight = (root: string): number =>
    1 +
    queueTree
      .getChildNames(root)
      .values()
      .reduce((max, child) => Math.max(max, getHeight(child)), 0);
  if (ancestors.length + getHeight(name) > LIMITS.queueDepth) {
    throw new DomainError('LIMIT_EXCEEDED', `Queues would nest deeper than the limit of ${LIMITS.queueDepth}`, {
      field: ['parent'],
    });
  }
}

function checkMinimum({ minimum, maximum }: QueueRecord): void {
  if (minimum.traitResources?.length) {
    throw new DomainError('INVALID', 'Only a maximum can name a trait', { field: ['minimum', 'traitResources'] });
  }
  const maxAmounts = new Map(maximum.resources.map(({ resourceClass, amount }) => [resourceClass, amount]));
  const exceededName =
    (minimum.consumers ?? 0) > (maximum.consumers ?? Infinity)
      ? 'consumers'
      : minimum.resources.find(({ resourceClass, amount }) => amount > (maxAmounts.get(resourceClass) ?? Infinity))
          ?.resourceClass;
  if (exceededName)
    throw new DomainError('INVALID', `The minimum of ${exceededName} is above the maximum`, { field: ['minimum'] });
}
