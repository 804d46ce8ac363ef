import { z } from 'zod';
import type { LogCursor, LoggedChange } from '../../service/events/logged-change.ts';
import type { LogPosition } from '../../store/log.ts';
import { decodeCursor, encodeCursor } from '../cursor.ts';

const MAX_SEQUENCE = 2 ** 52;
const keySchema = z.tuple([z.int().min(0).max(MAX_SEQUENCE), z.string(), z.int().min(0).nullable()]);
type LogKey = z.output<typeof keySchema>;

export const LOG_KEYS = {
  keySchema,
  getKey: ({ entry, index }: Pick<LoggedChange, 'entry' | 'index'>): LogKey => [entry.sequence, entry.id, index],
};

export function toLogCursor([sequence, id, index]: LogKey): LogCursor {
  return { sequence, id, index };
}

export function encodeLogCursor({ sequence, id }: LogPosition, index: number | null): string {
  return encodeCursor([sequence, id, index]);
}

export function decodeLogCursor(after: string): LogCursor {
  return toLogCursor(decodeCursor(after, keySchema, 'after'));
}
