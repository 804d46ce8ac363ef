import type { ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';

/** Tracks the unfinished responses of each socket. */
export class ConnectionTracker {
  /** A single long-lived Set of responses would retain removed ones through a young-generation collection. */
  readonly #responsesBySocket = new Map<Duplex, ServerResponse[]>();

  trackResponse(response: ServerResponse): void {
    const { socket } = response.req;
    const responses = this.#responsesBySocket.getOrInsertComputed(socket, () => {
      socket.on('close', () => this.#responsesBySocket.delete(socket));
      return [];
    });
    responses.push(response);
    response.on('close', () => responses.splice(responses.indexOf(response), 1));
  }

  /** Whether part of a response has been written to `socket`, so that nothing else may be. */
  isResponding(socket: Duplex): boolean {
    return this.#responsesBySocket.get(socket)?.[0]?.headersSent ?? false;
  }

  /** Closes each connection when its current response ends. */
  closeAfterResponses(): void {
    for (const response of [...this.#responsesBySocket.values()].flat()) {
      const { socket } = response.req;
      response.shouldKeepAlive = false;
      response.on('close', () => socket.destroySoon());
      // An event stream never ends. Its client resumes from its cursor on another server.
      if (response.headersSent && !response.writableEnded) socket.destroySoon();
    }
  }
}
