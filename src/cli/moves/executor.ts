import { spawn } from 'node:child_process';
import { once } from 'node:events';
import pMap from 'p-map';
import { DomainError } from '../../domain/errors.ts';
import type { Client } from '../client/client.ts';
import { hasErrorCode } from '../exit.ts';
import { printWarnings, runWithProgress } from '../terminal.ts';
import type { MoveJournal, MoveState } from './journal.ts';
import { MOVE_SELECTION, type Move } from './plan.ts';

const STOP_SIGNALS = ['SIGINT', 'SIGTERM'] as const;

interface StartedMove {
  readonly move: Move;
  readonly state: MoveState;
}

/** Starts moves, runs the operator's command for each, and finishes or aborts it by the exit status. */
export class MoveExecutor implements Disposable {
  readonly finishedIds: string[] = [];
  readonly failedIds = new Set<string>();
  isInterrupted = false;
  readonly #client: Client;
  readonly #journal: MoveJournal;
  readonly #command: string;
  readonly #concurrency: number;

  constructor(client: Client, journal: MoveJournal, command: string, concurrency: number) {
    this.#client = client;
    this.#journal = journal;
    this.#command = command;
    this.#concurrency = concurrency;
    for (const signal of STOP_SIGNALS) process.on(signal, this.#interrupt);
  }

  [Symbol.dispose](): void {
    for (const signal of STOP_SIGNALS) process.off(signal, this.#interrupt);
  }

  /** Ends the moves that an earlier run left in progress. Moves that others started are not touched. */
  async resume(): Promise<void> {
    const entries = this.#journal.read();
    if (entries.size === 0) return;
    const selection = `move { ${MOVE_SELECTION} }`;
    const consumers = await this.#client.queryAllPages<{ move: Move | null }>('consumers', selection, { moving: true });
    const moves = consumers.flatMap(({ move }) => {
      const entry = move && entries.get(move.consumerId);
      return entry && entry.destinationId === move.destination.id ? { move, state: entry.state } : [];
    });
    await runWithProgress('Resuming', moves.length, (advance) => this.#completeMoves(moves, advance));
  }

  /** Returns the server's error if a stage is stale. That stage and the later ones are then not started. */
  executeStages(stages: readonly (readonly Move[])[]): Promise<DomainError | undefined> {
    return runWithProgress('Moving', stages.flat().length, async (advance) => {
      for (const stage of stages) {
        // A consumer may move in several stages.
        const moves = stage.filter(({ consumerId }) => !this.failedIds.has(consumerId));
        if (this.isInterrupted || moves.length === 0) continue;
        const error = await this.#startMoves(moves);
        if (error) return error;
        const started = moves.map((move): StartedMove => ({ move, state: 'starting' }));
        await this.#completeMoves(started, advance);
      }
      return undefined;
    });
  }

  /** A stage starts atomically, because the members of an affinity group can only move together. */
  async #startMoves(moves: readonly Move[]): Promise<DomainError | undefined> {
    this.#journal.append(moves, 'starting');
    try {
      const inputs = moves.map(({ consumerId, candidate }) => ({ consumerId, candidate: candidate.token }));
      await this.#client.mutate('startMoves', { moves: inputs });
      return undefined;
    } catch (error) {
      if (!(error instanceof DomainError) || error.code === 'FORBIDDEN') throw error;
      this.#journal.clear();
      return error;
    }
  }

  async #completeMoves(moves: readonly StartedMove[], advance: (count: number) => void): Promise<void> {
    const errors: unknown[] = [];
    // After an error, running commands are still awaited, so that the journal has their exit status.
    const completeMove = async (started: StartedMove): Promise<void> => {
      if (errors.length === 0) await this.#completeMove(started).catch((error) => errors.push(error));
      advance(1);
    };
    await pMap(moves, completeMove, { concurrency: this.#concurrency });
    if (errors.length > 0) throw errors[0];
    if (!this.isInterrupted) this.#journal.clear();
  }

  async #completeMove({ move, state: initialState }: StartedMove): Promise<void> {
    let state = initialState;
    if (state === 'running' && this.isInterrupted) return;
    if (state === 'running' || (state === 'starting' && !this.isInterrupted)) {
      this.#journal.append([move], 'running');
      state = await this.#runCommand(move, initialState === 'running');
      this.#journal.append([move], state);
    }
    const { consumerId } = move;
    try {
      const mutation = state === 'succeeded' ? 'finishMoves' : 'abortMoves';
      await this.#client.mutate(mutation, { consumerIds: [consumerId] }, '', 'MoveIdsInput');
      if (state === 'succeeded') this.finishedIds.push(consumerId);
    } catch (error) {
      if (!hasErrorCode(error, 'NOT_FOUND')) throw error;
      printWarnings([`The move of ${consumerId} was ended by another client: ${error.message}`]);
    }
    if (state === 'failed') this.failedIds.add(consumerId);
  }

  async #runCommand({ consumerId, source, destination, candidate }: Move, isResumed: boolean): Promise<MoveState> {
    const env = {
      ...process.env,
      BERTH_CONSUMER_ID: consumerId,
      BERTH_SOURCE_HOST: source.name,
      BERTH_SOURCE_ID: source.id,
      BERTH_DESTINATION_HOST: destination.name,
      BERTH_DESTINATION_ID: destination.id,
      BERTH_ALLOCATIONS: JSON.stringify(candidate.allocations),
      BERTH_RESUMED: isResumed ? '1' : '',
    };
    // In its own process group, Ctrl-C does not kill it in mid-migration. Standard output is reserved for the result.
    const child = spawn(this.#command, { shell: true, env, detached: true, stdio: ['ignore', 2, 2] });
    const [exitCode, signal] = await once(child, 'exit');
    if (exitCode === 0) return 'succeeded';
    printWarnings([
      `Aborting the move of ${consumerId}: the command ended with ${signal ?? `exit status ${exitCode}`}`,
    ]);
    return 'failed';
  }

  /** Restores the default handlers, so that a second signal terminates the process. */
  readonly #interrupt = (): void => {
    this.isInterrupted = true;
    this[Symbol.dispose]();
    printWarnings(['Waiting for the running commands. Interrupt again to exit now, and resume later']);
  };
}
