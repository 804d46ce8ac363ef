import { createHash } from 'node:crypto';
import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import type { Actor } from '../domain/identity.ts';
import { compareText, labelInput, parseInput } from '../domain/input.ts';
import { toTimestamp } from './sql.ts';
import type { WriteBatch } from './write-batch.ts';

export interface Idempotency {
  readonly key: string;
  /** What the caller sent, as JSON. A retry must send the same. */
  readonly input: unknown;
}

export interface HashedIdempotencyKey {
  readonly id: string;
  readonly fingerprint: string;
}

/** The stored result of a command that succeeded. */
export interface IdempotencyRecord extends HashedIdempotencyKey {
  /** Null once `pruneTables` has discarded it. */
  readonly result: string | null;
  readonly createdAt: number;
}

const keyInput = z.object({ idempotencyKey: labelInput });

function sortObjectKeys(_key: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b)));
}

function hashValues(...values: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(values, sortObjectKeys)).digest('base64url');
}

/** The hash includes the caller, so that no caller can read another's result by guessing its key. */
export function hashIdempotencyKey(
  commandName: string,
  actor: Actor,
  { key, input }: Idempotency,
): HashedIdempotencyKey {
  parseInput(keyInput, { idempotencyKey: key });
  return { id: hashValues(actor.name, actor.projectScope, key), fingerprint: hashValues(commandName, input) };
}

export function createIdempotencyRecord(key: HashedIdempotencyKey, result: unknown, now: number): IdempotencyRecord {
  return { result: JSON.stringify(result ?? null), createdAt: now, ...key };
}

export function replayResult(record: IdempotencyRecord, { fingerprint }: HashedIdempotencyKey): unknown {
  const details = { field: ['idempotencyKey'] };
  if (record.fingerprint !== fingerprint) {
    throw new DomainError('INVALID', 'idempotencyKey: was already used for a different request', details);
  }
  if (record.result !== null) return JSON.parse(record.result);
  throw new DomainError(
    'LIMIT_EXCEEDED',
    'idempotencyKey: this request has already succeeded, but the limit on stored results has discarded its result',
    details,
  );
}

export const SELECT_TOTAL_RESULT_BYTES = 'SELECT coalesce(max("totalBytes"), 0) FROM "Receipt"';

export function writeIdempotencyRecords(batch: WriteBatch, records: readonly IdempotencyRecord[]): void {
  batch.addJsonRows(
    records,
    (placeholder) => `INSERT INTO "Receipt" (id, fingerprint, result, "createdAt", "totalBytes")
      SELECT id, fingerprint, result, ${toTimestamp('"createdAt"')},
        (${SELECT_TOTAL_RESULT_BYTES}) + sum(octet_length(result)) OVER (ROWS UNBOUNDED PRECEDING)
      FROM json_to_recordset(${placeholder}::json) AS input(id text, fingerprint text, result text, "createdAt" float8)`,
  );
}
