import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** A COMMIT that the proxy has not forwarded, and whose transaction holds the write lock. */
export interface InterceptedCommit {
  /** Forwards it. */
  deliver(): void;
  /** Closes the server's connection, so that it receives no response. */
  disconnectServer(): void;
  /** Closes the database's connection, which rolls back unless the COMMIT was delivered. */
  disconnectDatabase(): void;
}

/** A TCP proxy between one server and PostgreSQL, on loopback. */
export class DatabaseProxy {
  /** While set, it drops all traffic and closes no connection. */
  dropsTraffic = false;
  readonly #listener = createServer({ noDelay: true }, (socket) => this.#relay(socket));
  readonly #sockets = new Set<Socket>();
  #onCommit: ((commit: InterceptedCommit) => void) | undefined;
  /** The database's URL. A change applies to new connections. */
  targetUrl: string;

  constructor(target: string) {
    this.targetUrl = target;
  }

  /** Returns the database's URL through the proxy. */
  async listen(): Promise<string> {
    await once(this.#listener.listen(0, '127.0.0.1').unref(), 'listening');
    return Object.assign(new URL(this.targetUrl), { port: (this.#listener.address() as AddressInfo).port }).href;
  }

  /** Intercepts the next COMMIT of a transaction that wrote to the log. */
  interceptNextCommit(): Promise<InterceptedCommit> {
    return new Promise((resolve) => {
      this.#onCommit = resolve;
    });
  }

  disconnectAll(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #relay(server: Socket): void {
    const database = connect({ port: Number(new URL(this.targetUrl).port), host: '127.0.0.1', noDelay: true });
    const state = { hasWritten: false, isLinked: true };
    for (const [socket, other] of [
      [server, database],
      [database, server],
    ] as const) {
      this.#sockets.add(socket.on('error', () => {}));
      socket.on('close', () => {
        this.#sockets.delete(socket);
        if (state.isLinked) other.end();
      });
    }
    database.on('data', (bytes) => this.dropsTraffic || server.write(bytes));
    server.on('data', (bytes) => {
      if (this.dropsTraffic) return;
      if (bytes.includes('BEGIN;')) state.hasWritten = false;
      if (bytes.includes('INSERT INTO "LogEntry"')) state.hasWritten = true;
      if (!(this.#onCommit && state.hasWritten && bytes.includes('COMMIT\0'))) return void database.write(bytes);
      this.#onCommit({
        deliver: () => void database.write(bytes),
        disconnectServer() {
          state.isLinked = false;
          server.destroy();
        },
        disconnectDatabase: () => void database.end(),
      });
      this.#onCommit = undefined;
    });
  }
}
