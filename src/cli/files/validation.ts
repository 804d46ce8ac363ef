import { catchDomainError, DomainError, type FieldPath } from '../../domain/errors.ts';
import { type FileEntry, toFileError } from './description.ts';

/** Calls `validate`, and rethrows its `DomainError` with the source location. */
export function validateEntry<Input>(
  entry: FileEntry<Input>,
  validate: (input: Input) => unknown,
  prefixLength = 0,
): void {
  const result = catchDomainError(() => validate(entry.input));
  if (result instanceof DomainError) throw toFileError(entry, result, prefixLength);
}

type UniquenessCheck = (
  entry: FileEntry<unknown>,
  keys: Record<string, string | null | undefined>,
  field?: FieldPath,
) => void;

/** Returns a function that throws on a key's value that it has seen before. */
export function createUniquenessCheck(): UniquenessCheck {
  const seen = new Set<string>();
  return (entry, keys, field = []) => {
    for (const [key, value] of Object.entries(keys)) {
      if (value && seen.has(`${key} ${value}`))
        throw entry.createError([...field, key], `"${value}" is given more than once`);
      if (value) seen.add(`${key} ${value}`);
    }
  };
}
