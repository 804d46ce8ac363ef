import type { Change } from '../domain/change.ts';
import { isFinishedRun } from '../queues/run-time-predictor.ts';
import type { Session } from './database.ts';
import { type LogPosition, type LogRow, selectEntries, toEntry } from './log.ts';

const PAGE_SIZE = 256;
/** With `LIMITS.logPageBytes`, this bounds the time that is added to a start. */
const MAX_PAGE_COUNT = 16;

/** The changes of one commit that `RunTimePredictor` learns from. */
export interface FinishedRuns {
  readonly changes: readonly Change[];
  readonly at: number;
}

/** Reads the end of the log, up to `head`, so that a server that starts knows recent run times. Oldest first. */
export async function readRecentRuns(session: Session, head: LogPosition): Promise<FinishedRuns[]> {
  const commits: FinishedRuns[] = [];
  for (let pageCount = 0, before = head.sequence + 1; pageCount < MAX_PAGE_COUNT; pageCount++) {
    const rows = await session.query<LogRow>(selectEntries('DESC'), [0, before, PAGE_SIZE]);
    if (rows.length === 0) break;
    for (const { sequence, at, commands } of rows.map(toEntry)) {
      const changes = commands.flatMap((command) => command.changes).filter((change) => isFinishedRun(change, at));
      commits.push({ changes, at });
      before = sequence;
    }
  }
  return commits.reverse();
}
