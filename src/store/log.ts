import { randomUUID } from 'node:crypto';
import type { Change } from '../domain/change.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Session } from './database.ts';
import { READ_ONLY_MESSAGE, UnavailableError } from './errors.ts';
import { MODELS } from './generated/tables.ts';
import { selectRows, toTimestamp } from './sql.ts';
import { TIMEOUTS_MS } from './timeouts.ts';
import { ROWS_PER_STATEMENT, type WriteBatch } from './write-batch.ts';

export interface LoggedCommand {
  readonly name: string;
  /** The actor's name. */
  readonly actor: string;
  readonly changes: readonly Change[];
}

/** A position in the log. The id distinguishes two logs that reach the same sequence, as after a restore or a failover. */
export interface LogPosition {
  readonly sequence: number;
  readonly id: string;
}

/** One commit, or a part of a bulk commit. Entries are numbered from 1, without gaps, in the order of their commits. */
export interface LogEntry extends LogPosition {
  readonly previousId: string | null;
  readonly at: number;
  readonly commands: readonly LoggedCommand[];
}

const PAGE_SIZE = 256;

export const SELECT_HEAD = 'SELECT sequence::float8, id FROM "LogEntry" head ORDER BY head.sequence DESC LIMIT 1';

export async function readHead(session: Session): Promise<LogPosition> {
  return (await session.query<LogPosition>(SELECT_HEAD))[0] as LogPosition;
}

/** Throws if the database is read-only: it may be a standby, whose head is behind the acknowledged commits. */
export async function readPrimaryHead(session: Session): Promise<LogPosition> {
  const sql = `SELECT * FROM (${SELECT_HEAD}) head WHERE current_setting('transaction_read_only') = 'off'`;
  const [head] = await session.query<LogPosition>(sql, [], TIMEOUTS_MS.headCheck);
  if (!head) throw new UnavailableError(READ_ONLY_MESSAGE);
  return head;
}

/** Parameters: the exclusive lower and upper sequence, and a count. A page ends early at `LIMITS.logPageBytes`. */
export function selectEntries(order: 'ASC' | 'DESC'): string {
  const page = `${selectRows(MODELS.LogEntry)} WHERE sequence > $1::int8 AND sequence < $2::int8
    ORDER BY sequence ${order} LIMIT $3::int8`;
  return `SELECT sequence::float8, id::text, "previousId"::text, at::float8, commands FROM (
      SELECT *, sum(octet_length(commands)) OVER (ORDER BY sequence ${order}) - octet_length(commands) AS bytes_before
      FROM (${page}) page
    ) sized WHERE bytes_before < ${LIMITS.logPageBytes} ORDER BY sized.sequence ${order}`;
}

export type LogRow = Omit<LogEntry, 'commands'> & { readonly commands: string };

export function toEntry(row: LogRow): LogEntry {
  return { ...row, commands: JSON.parse(row.commands) };
}

/** Returns the first entries after `sequence`, up to `last`. */
export async function readEntries(session: Session, sequence: number, last: number): Promise<LogEntry[]> {
  return (await session.query<LogRow>(selectEntries('ASC'), [sequence, last + 1, PAGE_SIZE])).map(toEntry);
}

/** Builds the entries that follow `head`. A bulk commit is split, since its changes may not fit in memory as one text. */
export function createEntries(
  head: LogPosition,
  at: number,
  commands: readonly LoggedCommand[],
  isBulk: boolean,
): LogEntry[] {
  if (commands.length === 0) return [];
  let previous = head;
  return (isBulk ? commands.flatMap(splitCommand) : [commands]).map((entryCommands) => {
    const entry = {
      sequence: previous.sequence + 1,
      id: randomUUID(),
      previousId: previous.id,
      at,
      commands: entryCommands,
    };
    previous = entry;
    return entry;
  });
}

/** Returns the commands of each entry. */
function splitCommand(command: LoggedCommand): LoggedCommand[][] {
  return Array.from({ length: Math.ceil(command.changes.length / ROWS_PER_STATEMENT) }, (_, index) => [
    { ...command, changes: command.changes.slice(index * ROWS_PER_STATEMENT, (index + 1) * ROWS_PER_STATEMENT) },
  ]);
}

export function appendEntry(batch: WriteBatch, { sequence, id, previousId, at, commands }: LogEntry): void {
  // An entry counts as a full statement: it may be large, and the next entry reads its totalBytes.
  batch.add(ROWS_PER_STATEMENT, (bind) => {
    const json = JSON.stringify(commands);
    const totalBytes = `${bind(Buffer.byteLength(json))} + (SELECT "totalBytes" FROM "LogEntry" WHERE sequence = ${bind(sequence - 1)})`;
    return `INSERT INTO "LogEntry" (sequence, id, "previousId", commands, at, "totalBytes")
      VALUES (${[sequence, id, previousId, json].map(bind).join()}, ${toTimestamp(`${bind(at)}::float8`)}, ${totalBytes})`;
  });
}
