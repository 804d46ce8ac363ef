import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type AggregateRecord, metadataInput } from '../domain/aggregate.ts';
import { DomainError } from '../domain/errors.ts';
import { labelInput, listInput, parseInput, uuidInput, withDefault } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import { requireProvider } from '../fleet/lookup.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Command } from './command.ts';
import { editProvider } from './provider-edits.ts';

const providerIdsInput = withDefault(listInput(uuidInput, LIMITS.providersPerSync), []);

const setAggregateInput = z.object({
  id: uuidInput.nullish(),
  name: labelInput.nullish(),
  zone: labelInput.nullish(),
  metadata: metadataInput.nullish(),
  addProviderIds: providerIdsInput,
  removeProviderIds: providerIdsInput,
});

/** Creates or updates the aggregate with this id or, with no id, this name. An omitted field is kept; null clears it. */
export function setAggregate(input: z.input<typeof setAggregateInput>): Command<AggregateRecord> {
  const { id, name, zone, metadata, ...members } = parseInput(setAggregateInput, input);
  if (!id && !name) throw new DomainError('INVALID', 'Give the id or the name of the aggregate', { field: ['id'] });
  return {
    name: 'setAggregate',
    run(transaction) {
      const aggregates = transaction.fleet.getTable('aggregate');
      const sameName = name ? [...aggregates.values()].find((other) => other.name === name) : undefined;
      const existing = id ? aggregates.get(id) : sameName;
      if (sameName && sameName !== existing) {
        throw new DomainError('INVALID', `Another aggregate is named "${name}"`, { field: ['name'] });
      }
      const record: AggregateRecord = {
        id: id ?? existing?.id ?? transaction.generateId(),
        name: name === undefined ? (existing?.name ?? null) : name,
        zone: zone === undefined ? (existing?.zone ?? null) : zone,
        metadata: metadata === undefined ? (existing?.metadata ?? []) : (metadata ?? []),
      };
      if (!isDeepStrictEqual(record, existing)) transaction.put('aggregate', record);
      updateMembers(transaction, record.id, members);
      return record;
    },
  };
}

function updateMembers(
  transaction: IndexTransaction,
  aggregateId: string,
  members: Record<'addProviderIds' | 'removeProviderIds', string[]>,
): void {
  for (const [field, ids] of Object.entries(members)) {
    ids.forEach((id, index) => {
      const provider = requireProvider(transaction.fleet, id, [field, index]);
      const others = provider.record.aggregates.filter((other) => other !== aggregateId);
      editProvider(transaction, provider, {
        aggregates: field === 'addProviderIds' ? [...others, aggregateId].sort() : others,
      });
    });
  }
}

const deleteInput = z.object({ id: uuidInput });

export function deleteAggregate(input: z.input<typeof deleteInput>): Command<null> {
  const { id } = parseInput(deleteInput, input);
  const field = ['id'];
  return {
    name: 'deleteAggregate',
    run(transaction) {
      const { fleet } = transaction;
      if (!fleet.getTable('aggregate').has(id))
        throw new DomainError('NOT_FOUND', `No aggregate has the id ${id}`, { field });
      const [member] = fleet.trees.getAggregateMembers(id);
      if (member) throw new DomainError('IN_USE', `"${member.name}" is still in the aggregate`, { field });
      const policy = [...fleet.getTable('policy').values()].find(({ scope }) => scope.aggregateId === id);
      if (policy) throw new DomainError('IN_USE', `Policy "${policy.name}" applies to the aggregate`, { field });
      transaction.remove('aggregate', id);
      return null;
    },
  };
}
