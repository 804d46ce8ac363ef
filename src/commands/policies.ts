import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { formatRevisionKey } from '../domain/change.ts';
import { DomainError, withFieldPath } from '../domain/errors.ts';
import { labelInput, parseInput } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { type PolicyRecord, type PolicySpec, policyInput } from '../domain/policy.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { getRevisions } from '../policies/policy-index.ts';
import type { Registry } from '../policies/registry.ts';
import type { Command } from './command.ts';
import { ensureAggregate } from './provider-edits.ts';

/** Creates or replaces a policy. Saving an unchanged policy creates no new version. */
export function setPolicy(input: z.input<typeof policyInput>, registry: Registry): Command<PolicyRecord> {
  const spec = parseInput(policyInput, input);
  return { name: 'setPolicy', run: (transaction) => savePolicy(transaction, spec, registry) };
}

const rollbackInput = z.object({ name: labelInput, version: z.int() });

/** Saves an earlier revision as a new version. This also restores a deleted policy. */
export function rollbackPolicy(input: z.input<typeof rollbackInput>, registry: Registry): Command<PolicyRecord> {
  const { name, version } = parseInput(rollbackInput, input);
  return {
    name: 'rollbackPolicy',
    run(transaction) {
      const revision = transaction.fleet.getTable('policyRevision').get(formatRevisionKey(name, version));
      if (revision) return savePolicy(transaction, revision, registry);
      throw new DomainError('NOT_FOUND', `Policy "${name}" has no version ${version}`, { field: ['version'] });
    },
  };
}

const deleteInput = z.object({ name: labelInput });

/** Deletes a policy and keeps its revisions. */
export function deletePolicy(input: z.input<typeof deleteInput>): Command<null> {
  const { name } = parseInput(deleteInput, input);
  return {
    name: 'deletePolicy',
    run(transaction) {
      if (!transaction.fleet.getTable('policy').has(name)) {
        throw new DomainError('NOT_FOUND', `No policy is named "${name}"`, { field: ['name'] });
      }
      transaction.remove('policy', name);
      return null;
    },
  };
}

export function savePolicy(transaction: IndexTransaction, spec: PolicySpec, registry: Registry): PolicyRecord {
  const { name, scope, filters, weighers, strategy } = spec;
  for (const [index, choice] of filters.entries())
    withFieldPath(['filters', index], () => registry.filters.resolve(choice));
  for (const [index, choice] of weighers.entries())
    withFieldPath(['weighers', index], () => registry.weighers.resolve(choice));
  if (strategy !== null) withFieldPath(['strategy'], () => registry.strategies.get(strategy));
  if (scope.aggregateId !== null) ensureAggregate(transaction, scope.aggregateId);

  const current = transaction.fleet.getTable('policy').get(name);
  if (current && isDeepStrictEqual(current, { ...spec, ...getVersionFields(current) })) return current;
  const version = (getRevisions(transaction.fleet, name)[0]?.version ?? 0) + 1;
  const record = { ...spec, version, updatedBy: transaction.actor.name, updatedAt: transaction.now };
  transaction.put('policy', record);
  transaction.put('policyRevision', record);
  transaction.remove('policyRevision', formatRevisionKey(name, version - LIMITS.revisionsPerPolicy));
  return record;
}

function getVersionFields({ version, updatedBy, updatedAt }: PolicyRecord): Omit<PolicyRecord, keyof PolicySpec> {
  return { version, updatedBy, updatedAt };
}
