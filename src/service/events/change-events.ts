import type { Change, RecordKind, Records } from '../../domain/change.ts';
import type { FieldPath } from '../../domain/errors.ts';
import type { LoggedCommand } from '../../store/log.ts';
import type { Action } from '../access.ts';
import type { Principal } from '../principal.ts';
import { getOwnerProject, type PublicKind, redactEviction, VISIBILITY_RULES } from '../visibility.ts';
import type { EventSelector, LoggedChange } from './logged-change.ts';
import { toRecordView } from './record-views.ts';

/** A change as one caller sees it. */
export interface ChangeEvent<Kind extends PublicKind = PublicKind> extends Omit<LoggedChange, 'change'> {
  readonly change: Change<Kind>;
  /** Null if it is hidden from the caller. */
  readonly actor: string | null;
}

export function getChangeAction({ change }: ChangeEvent): 'CREATED' | 'UPDATED' | 'DELETED' {
  if (!change.before) return 'CREATED';
  return change.after ? 'UPDATED' : 'DELETED';
}

/**
 * Selects the changes of `kind` that `principal` can see, in `requestedProjectId` if that is given. A cursor reveals the
 * past, so this needs `history:read` too. `action` replaces the one that reading `kind` needs. Within one project, a
 * record that moves to another project is deleted, and one that arrives from another is created.
 */
export function createKindSelector<Kind extends PublicKind>(
  principal: Principal,
  kind: Kind,
  requestedProjectId: string | null | undefined,
  { field = ['projectId'], action = VISIBILITY_RULES[kind].action }: { field?: FieldPath; action?: Action } = {},
): EventSelector<ChangeEvent<Kind>> {
  const historyProjectId = principal.resolveProject('history:read', requestedProjectId, field);
  const projectId = principal.resolveProject(action, historyProjectId, field);
  const getActor = createActorReader(principal, projectId);
  return (logged) => {
    const { change } = logged;
    if (change.kind !== kind) return undefined;
    const [before = null, after = null] = [change.before, change.after].map((record) =>
      projectId === null || getOwnerProject(kind, record) === projectId ? redactRecord(principal, record) : null,
    );
    if (!before && !after) return undefined;
    const visible = { kind, before, after } as Change<Kind>;
    return isInternalUpdate({ ...logged, change: visible as Change<PublicKind> })
      ? undefined
      : { ...logged, change: visible, actor: getActor(logged.command) };
  };
}

function redactRecord(principal: Principal, record: Records[RecordKind] | null): Records[RecordKind] | null {
  const hasEviction = record && 'eviction' in record && record.eviction;
  return hasEviction ? { ...record, eviction: redactEviction(principal, record.eviction) } : record;
}

/** Granting updates a queue's counters and an item's set-aside. */
function isInternalUpdate(logged: LoggedChange): boolean {
  const { kind, before, after } = logged.change;
  if ((kind !== 'queue' && kind !== 'queueItem') || !before || !after || isReservationChange(logged)) return false;
  return JSON.stringify(toRecordView(kind, before)) === JSON.stringify(toRecordView(kind, after));
}

/** Whether a reservation lost or regained its guarantee. */
export function isReservationChange({ change: { kind, before, after }, command, entry }: LoggedChange): boolean {
  if (kind !== 'queueItem' || !before || after?.startAt == null) return false;
  const isInitial = command.name === 'enqueue' && after.createdAt === entry.at;
  return !isInitial && !before.setAside !== !after.setAside;
}

/** Hides from a tenant the actor of a command that changed another project, since that actor may belong to it. */
function createActorReader(principal: Principal, projectId: string | null): (command: LoggedCommand) => string | null {
  if (projectId === null || principal.hasFleetScope('history:read')) return ({ actor }) => actor;
  // Cached, because a command can have thousands of changes.
  const actors = new WeakMap<LoggedCommand, string | null>();
  return (command) =>
    actors.getOrInsertComputed(command, () => (changesOtherProject(command, projectId) ? null : command.actor));
}

function changesOtherProject({ changes }: LoggedCommand, projectId: string): boolean {
  return changes.some(({ kind, before, after }) =>
    [before, after].some((record) => (getOwnerProject(kind, record) ?? projectId) !== projectId),
  );
}
