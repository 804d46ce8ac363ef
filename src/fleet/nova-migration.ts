import { formatTotalsKey } from '../domain/consumer.ts';
import { isUuid } from '../domain/input.ts';
import type { ConsumerTransition } from './admission-rules.ts';
import type { Fleet } from './fleet.ts';

// Nova migrates an instance in two writes. The first hands the instance's allocations to a new migration consumer.
// The second creates the instance again at its destination, and must pass even if the project is at its quota.

/** Recognizes the first write, and records the instance's id on the migration consumer. */
export function markMigration(transitions: ConsumerTransition[]): ConsumerTransition[] {
  if (transitions.length !== 2) return transitions;
  const instance = transitions.find(({ before, after }) => before && !after)?.before;
  const migration = transitions.find(({ before, after }) => after && !before)?.after;
  const isMigration =
    instance &&
    migration &&
    // Below microversion 1.38, Nova sends no consumer type.
    (migration.type === 'MIGRATION' || (migration.type === null && isUuid(migration.id))) &&
    instance.migratingInstanceId === null &&
    instance.projectId === migration.projectId &&
    formatTotalsKey(instance.allocations) === formatTotalsKey(migration.allocations);
  if (!isMigration) return transitions;
  return transitions.map((transition) =>
    transition.after ? { ...transition, after: { ...migration, migratingInstanceId: instance.id } } : transition,
  );
}

/** For the quota check, presents the second write as a resize of the migration consumer. */
export function creditMigrations(fleet: Fleet, transitions: readonly ConsumerTransition[]): ConsumerTransition[] {
  return transitions.map((transition) => {
    const { before, after } = transition;
    const migration = after && !before ? fleet.moves.findMigration(after.id) : undefined;
    const isCredited = migration && !transitions.some((other) => other.before?.id === migration.id);
    return isCredited ? { ...transition, before: migration } : transition;
  });
}
