import { hash } from 'node:crypto';
import { appendFileSync, closeSync, ftruncateSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { tryLock } from 'fs-native-extensions';
import type { Move } from './plan.ts';

/** "starting" precedes `startMoves`, "running" precedes the command, and the others record its exit status. */
export type MoveState = 'starting' | 'running' | 'succeeded' | 'failed';

interface JournalEntry {
  readonly consumerId: string;
  readonly destinationId: string;
  readonly state: MoveState;
}

/**
 * A write-ahead log of the moves that one operation started. The server knows which moves are in progress, but not
 * whose they are, nor whether the operator's command has already performed them.
 */
export class MoveJournal implements Disposable {
  readonly #descriptor: number;

  constructor(operationKey: string) {
    const directory = join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'berth');
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    const digest = hash('sha256', operationKey).slice(0, 16);
    this.#descriptor = openSync(join(directory, `moves-${digest}.jsonl`), 'a+');
    if (tryLock(this.#descriptor)) return;
    closeSync(this.#descriptor);
    throw new Error('Another berth process is executing the same operation');
  }

  /** The last entry of each consumer. Call it once, before any `append`. */
  read(): Map<string, JournalEntry> {
    const text = readFileSync(this.#descriptor, 'utf8');
    // A crash can leave a partial last line.
    const complete = text.slice(0, text.lastIndexOf('\n') + 1);
    ftruncateSync(this.#descriptor, Buffer.byteLength(complete));
    const entries = (complete.match(/[^\n]+/g) ?? []).map((line): JournalEntry => JSON.parse(line));
    return new Map(entries.map((entry) => [entry.consumerId, entry]));
  }

  append(moves: readonly Move[], state: MoveState): void {
    const entries = moves.map(({ consumerId, destination }) => ({ consumerId, destinationId: destination.id, state }));
    appendFileSync(this.#descriptor, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''), { flush: true });
  }

  /** Call it when none of the moves is in progress. */
  clear(): void {
    ftruncateSync(this.#descriptor);
  }

  [Symbol.dispose](): void {
    closeSync(this.#descriptor);
  }
}
