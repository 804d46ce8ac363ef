import type { Change } from '../../domain/change.ts';
import { DomainError } from '../../domain/errors.ts';
import type { LogEntry, LoggedCommand, LogPosition } from '../../store/log.ts';

/** A position in the log: at change `index` of an entry or, if `index` is null, at the entry's end. */
export interface LogCursor extends LogPosition {
  readonly index: number | null;
}

/** One change, with the entry and the command that contain it. */
export interface LoggedChange {
  readonly entry: LogEntry;
  readonly command: LoggedCommand;
  /** Counted across all commands of `entry`. */
  readonly index: number;
  readonly change: Change;
}

/** Maps a change to the event that one caller receives, or to undefined if it receives none. */
export type EventSelector<Event> = (logged: LoggedChange) => Event | undefined;

export const ENTRIES_PER_READ = 64;

/** Lazy, because a thousand subscribers can each be partway through one large entry. */
export function* iterateChanges(entry: LogEntry, afterIndex = -1): Generator<LoggedChange> {
  let index = -1;
  for (const command of entry.commands) {
    for (const change of command.changes) if (++index > afterIndex) yield { entry, command, index, change };
  }
}

export function createCursorExpiredError(argument = 'after'): DomainError {
  return new DomainError(
    'NOT_FOUND',
    'The log no longer continues from this cursor: it has been pruned, or the database was restored. ' +
      'Take a new `changeCursor`, read the state again, and resume from that cursor.',
    { field: [argument] },
  );
}
