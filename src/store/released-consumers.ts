import type { Change } from '../domain/change.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Session } from './database.ts';
import type { WriteBatch } from './write-batch.ts';

// A consumer continues from the last generation of an earlier one with the same id, so that a stale generation never
// matches it. The table has a row for each released id, and a floor that stands for all the rows that were pruned.

/** The id of the row whose generation is the floor. No consumer has this id. */
export const FLOOR_ID = '';

export interface ReleasedConsumer {
  readonly id: string;
  readonly generation: number;
}

const RAISE_FLOOR = `INSERT INTO "ReleasedConsumer" (id, generation)
  SELECT '${FLOOR_ID}', 1 WHERE EXISTS (SELECT FROM "ReleasedConsumer" OFFSET $1::int)
  ON CONFLICT (id) DO UPDATE SET generation = "ReleasedConsumer".generation + 1 RETURNING generation::float8`;

/**
 * Increments and returns the floor, if the table exceeds its limit. The rows up to the floor can then be pruned.
 * It rises by one at a time, so that no client can push other consumers' generations towards overflow.
 */
export async function raiseGenerationFloor(session: Session): Promise<number | undefined> {
  const [floor] = await session.query<ReleasedConsumer>(RAISE_FLOOR, [LIMITS.releasedGenerations]);
  return floor?.generation;
}

/** Adds the last generation of each consumer that `changes` release to `generations`. */
export function addReleasedGenerations(generations: Map<string, number>, changes: Iterable<Change>): void {
  for (const { kind, before, after } of changes) {
    if (kind === 'consumer' && before && !after) generations.set(before.id, before.generation);
  }
}

export function writeReleasedConsumers(batch: WriteBatch, changes: Iterable<Change>): void {
  const generations = new Map<string, number>();
  addReleasedGenerations(generations, changes);
  const rows = Array.from(generations, ([id, generation]) => ({ id, generation }));
  batch.addJsonRows(
    rows,
    (placeholder) => `INSERT INTO "ReleasedConsumer" (id, generation)
    SELECT * FROM json_to_recordset(${placeholder}::json) AS released(id text, generation int8)
    ON CONFLICT (id) DO UPDATE SET generation = greatest("ReleasedConsumer".generation, excluded.generation)`,
  );
}
