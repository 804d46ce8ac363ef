import type { ServerResponse } from 'node:http';
import { LIMITS } from '../domain/limits.ts';
import { sendError } from './replies.ts';

const STARTS_PER_ITERATION = 64;
/** New connections have priority for at most this many consecutive iterations, so that they cannot starve requests. */
const MAX_CONSECUTIVE_ACCEPTS = 1024;

const TIMEOUT_MESSAGE = `The server is overloaded: the limit of ${LIMITS.waitToStartSeconds} seconds for a request to wait is reached`;

interface QueuedRequest {
  readonly queuedAt: number;
  readonly response: ServerResponse;
  start(): void;
}

/**
 * Queues requests that arrive faster than they are served. They would otherwise wait in the kernel without a timeout,
 * and new connections would be dropped, because libuv accepts one in each iteration of the event loop.
 * An iteration therefore starts at most `STARTS_PER_ITERATION` requests, and none while connections are arriving.
 */
export class RequestQueue {
  readonly #requests: QueuedRequest[] = [];
  #remainingStarts = STARTS_PER_ITERATION;
  #consecutiveAccepts = 0;
  #hasAccepted = false;
  #iterationEnd: NodeJS.Immediate | undefined;

  recordConnection(): void {
    this.#hasAccepted = true;
    this.#scheduleIterationEnd();
  }

  enqueue(response: ServerResponse, start: () => void): void {
    this.#scheduleIterationEnd();
    if (this.#requests.length === 0 && this.#remainingStarts-- > 0) start();
    else this.#requests.push({ queuedAt: performance.now(), response, start });
  }

  #scheduleIterationEnd(): void {
    this.#iterationEnd ??= setImmediate(() => this.#endIteration());
  }

  #endIteration(): void {
    this.#consecutiveAccepts = this.#hasAccepted ? (this.#consecutiveAccepts + 1) % MAX_CONSECUTIVE_ACCEPTS : 0;
    this.#hasAccepted = false;
    this.#iterationEnd = undefined;
    this.#remainingStarts = this.#consecutiveAccepts > 0 ? 0 : STARTS_PER_ITERATION;

    const cutoff = performance.now() - LIMITS.waitToStartSeconds * 1000;
    while ((this.#requests[0]?.queuedAt ?? Infinity) < cutoff) {
      const { response } = this.#requests.shift() as QueuedRequest;
      if (!response.headersSent) sendError(response, 503, 'UNAVAILABLE', TIMEOUT_MESSAGE);
    }
    for (const { response, start } of this.#requests.splice(0, this.#remainingStarts)) {
      this.#remainingStarts--;
      if (!response.req.socket.destroyed && !response.headersSent) start();
    }
    if (this.#remainingStarts < STARTS_PER_ITERATION) this.#scheduleIterationEnd();
  }
}
