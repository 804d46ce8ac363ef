import type { z } from 'zod';
import { DomainError } from '../domain/errors.ts';

export function encodeCursor(key: unknown): string {
  return Buffer.from(JSON.stringify(key)).toString('base64url');
}

/** `argument` is the name of the argument that holds `cursor`, for the error. */
export function decodeCursor<Key>(cursor: string, keySchema: z.ZodType<Key>, argument: string): Key {
  try {
    return keySchema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw new DomainError('INVALID', `${argument} is not a cursor of this list and order`, { field: [argument] });
  }
}
