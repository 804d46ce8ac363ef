import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import { parseInput } from '../domain/input.ts';
import { isCustomName, NAME_KIND_LABELS, type NameKind, symbolicNameInput } from '../domain/names.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import type { Command } from './command.ts';

const COMMAND_NOUNS: Record<NameKind, string> = { resourceClass: 'ResourceClass', trait: 'Trait' };

const nameInput = z.object({ name: symbolicNameInput });

/** Returns whether the name is new. Creating one that exists changes nothing. */
export function createName(kind: NameKind, input: z.input<typeof nameInput>): Command<boolean> {
  const { name } = parseInput(nameInput, input);
  checkIsCustom(kind, name, 'name');
  return { name: `create${COMMAND_NOUNS[kind]}`, run: (transaction) => ensureName(transaction, kind, name) };
}

export function deleteName(kind: NameKind, input: z.input<typeof nameInput>): Command<null> {
  const { name } = parseInput(nameInput, input);
  return {
    name: `delete${COMMAND_NOUNS[kind]}`,
    run(transaction) {
      removeName(transaction, kind, name);
      return null;
    },
  };
}

const renameInput = z.object({ name: symbolicNameInput, newName: symbolicNameInput });

/** Only an unused name can be renamed, because its clients would keep requesting the old one. */
export function renameName(kind: NameKind, input: z.input<typeof renameInput>): Command<null> {
  const { name, newName } = parseInput(renameInput, input);
  checkIsCustom(kind, newName, 'newName');
  return {
    name: `rename${COMMAND_NOUNS[kind]}`,
    run(transaction) {
      removeName(transaction, kind, name);
      if (ensureName(transaction, kind, newName)) return null;
      throw new DomainError('INVALID', `The ${NAME_KIND_LABELS[kind]} ${newName} exists already`, {
        field: ['newName'],
        reason: { is: 'duplicateName', name: newName },
      });
    },
  };
}

/** Creates the name if it is custom and new, and returns whether it did. */
export function ensureName(transaction: IndexTransaction, kind: NameKind, name: string): boolean {
  if (transaction.fleet.hasName(kind, name) || !isCustomName(name)) return false;
  transaction.put(kind, { name, updatedAt: transaction.now });
  return true;
}

function removeName(transaction: IndexTransaction, kind: NameKind, name: string): void {
  const { fleet } = transaction;
  const field = ['name'];
  if (!fleet.hasName(kind, name)) {
    const reason = { is: kind === 'trait' ? 'unknownTrait' : 'unknownClass', names: [name] } as const;
    throw new DomainError('NOT_FOUND', `Unknown ${NAME_KIND_LABELS[kind]}: ${name}`, { field, reason });
  }
  checkIsCustom(kind, name, 'name');
  const provider = fleet.trees.providers.find(({ traits, inventories }) =>
    (kind === 'trait' ? traits : inventories).has(name),
  );
  if (provider)
    throw new DomainError('IN_USE', `"${provider.name}" has ${name}`, { field, reason: { is: 'nameInUse', name } });
  transaction.remove(kind, name);
}

function checkIsCustom(kind: NameKind, name: string, field: string): void {
  if (isCustomName(name)) return;
  throw new DomainError('INVALID', `${name} is not a custom ${NAME_KIND_LABELS[kind]}: those begin with CUSTOM_`, {
    field: [field],
    reason: { is: 'notCustom', name },
  });
}
