import { extname, join } from 'node:path';
import { MessageChannel } from 'node:worker_threads';
import PQueue from 'p-queue';
import { Piscina } from 'piscina';
import { DomainError } from '../domain/errors.ts';
import type { Actor } from '../domain/identity.ts';
import { LIMITS } from '../domain/limits.ts';
import type { TaskName, TaskResult, WorkerRequest, WorkerResponse } from './tasks.ts';

/** An idle thread keeps its copy of the providers for this long. */
const IDLE_TIMEOUT_MS = 600_000;

export interface Requester {
  readonly actor: Actor;
  /** Aborts when no caller is waiting for the result. */
  readonly signal: AbortSignal;
}

/** A task threw something other than a `DomainError`, or its thread ended. */
export class WorkerError extends Error {}

/** A task exceeded its grace period, or the memory of its thread. */
export class WorkerLimitError extends WorkerError {}

/** Runs tasks on a bounded number of threads. A project has one at a time, so that none can occupy them all. */
export class WorkerPool {
  readonly #piscina: Piscina;
  readonly #threadQueue = new PQueue({ concurrency: LIMITS.planners });
  /** By project scope: null for operators. */
  readonly #queuesByScope = new Map<string | null, PQueue>();
  readonly #closing = new AbortController();

  /** Each thread loads the plugin files `plugins`. */
  constructor(plugins: readonly string[]) {
    this.#piscina = new Piscina({
      filename: join(import.meta.dirname, `worker${extname(import.meta.filename)}`),
      workerData: plugins,
      execArgv: [],
      minThreads: 0,
      maxThreads: LIMITS.planners,
      idleTimeout: IDLE_TIMEOUT_MS,
      resourceLimits: { maxOldGenerationSizeMb: LIMITS.plannerHeapMb },
    });
  }

  /**
   * Calls `createRequest` once a thread is free, so that its snapshot is current, and runs the request there.
   * The thread is terminated on abort, or `graceMs` after the request's time limit.
   */
  async run<Name extends TaskName>(
    { actor: { projectScope }, signal: clientSignal }: Requester,
    graceMs: number,
    createRequest: () => Promise<WorkerRequest<Name>>,
  ): Promise<TaskResult<Name>> {
    const concurrency = projectScope === null ? LIMITS.planners : 1;
    const queue = this.#queuesByScope.getOrInsertComputed(projectScope, () => new PQueue({ concurrency }));
    if (queue.size >= LIMITS.waitingBatches) {
      throw new DomainError(
        'LIMIT_EXCEEDED',
        `${LIMITS.waitingBatches} batches and plans are already waiting for a thread. Try again later.`,
      );
    }
    // Yoga's request signal is not a native `AbortSignal`, so `AbortSignal.any` rejects it.
    const disconnect = new AbortController();
    if (clientSignal.aborted) disconnect.abort();
    clientSignal.addEventListener('abort', () => disconnect.abort());
    const signal = AbortSignal.any([disconnect.signal, this.#closing.signal]);
    const runOnThread = async (): Promise<TaskResult<Name>> => this.#runRequest(await createRequest(), graceMs, signal);
    try {
      return await queue.add(() => this.#threadQueue.add(runOnThread, { signal }), { signal });
    } catch (error) {
      if (!signal.aborted) throw error;
      throw new DomainError(
        'LIMIT_EXCEEDED',
        'Planning was stopped, because the client disconnected or the server is shutting down',
      );
    } finally {
      void queue
        .onIdle()
        .then(() => this.#queuesByScope.get(projectScope) === queue && this.#queuesByScope.delete(projectScope));
    }
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#piscina.destroy();
  }

  async #runRequest<Name extends TaskName>(
    request: WorkerRequest<Name>,
    graceMs: number,
    signal: AbortSignal,
  ): Promise<TaskResult<Name>> {
    const { port1: startReceiver, port2: startPort } = new MessageChannel();
    const overrun = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    // Starting the thread and restoring the snapshot do not count as an overrun.
    startReceiver.once('message', () => {
      timer = setTimeout(() => overrun.abort(), request.timeLimitMs + graceMs);
    });
    // Piscina's type for `transferList` picks the wrong overload of Node.js 26's `postMessage`.
    const response: WorkerResponse<Name> = await this.#piscina
      .run(
        { request, startPort },
        { transferList: [startPort] as never, signal: AbortSignal.any([signal, overrun.signal]) },
      )
      .catch((cause: NodeJS.ErrnoException) => {
        if (overrun.signal.aborted)
          throw new WorkerLimitError(`it was still running ${graceMs} ms after its time limit`);
        throw new (cause.code === 'ERR_WORKER_OUT_OF_MEMORY' ? WorkerLimitError : WorkerError)(cause.message, {
          cause,
        });
      })
      .finally(() => {
        clearTimeout(timer);
        startReceiver.close();
      });
    if ('result' in response) return response.result;
    throw new DomainError(response.code, response.message, { field: response.field });
  }
}
