import fs from 'node:fs';
import { PGlite } from '@electric-sql/pglite';
import { NodeFS } from '@electric-sql/pglite/nodefs';
import { syncPath } from './data-directory.ts';

// This file depends on internals of PGlite and Emscripten, so package.json pins PGlite's version.

interface EmscriptenNodeFS {
  stream_ops: { fsync?(stream: { nfd?: number; node: unknown }): number };
  realPath(node: unknown): string;
  /** Converts Node.js errors to error numbers. */
  tryFSOperation(operation: () => void): void;
}

/** PGlite's NodeFS reports success for every fsync, and syncs nothing. */
class SyncingNodeFS extends NodeFS {
  override async init(...args: Parameters<NodeFS['init']>): ReturnType<NodeFS['init']> {
    const { emscriptenOpts } = await super.init(...args);
    const addFsync = (module: unknown): void => {
      const { NODEFS } = module as { NODEFS: EmscriptenNodeFS };
      NODEFS.stream_ops.fsync = ({ nfd, node }) => {
        // NODEFS keeps no descriptor for a directory.
        NODEFS.tryFSOperation(() => (nfd === undefined ? syncPath(NODEFS.realPath(node)) : fs.fsyncSync(nfd)));
        return 0;
      };
    };
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [...(emscriptenOpts.preRun ?? []), addFsync] } };
  }
}

const SETTINGS = [
  'fsync=on',
  // Emscripten implements fdatasync, the default method, as a no-op.
  'wal_sync_method=fsync',
  'max_wal_size=128MB',
  'default_toast_compression=lz4',
];
const START_PARAMETERS = [
  ...PGlite.defaultStartParams.filter((parameter) => parameter !== '-F'),
  ...SETTINGS.flatMap((setting) => ['-c', setting]),
];

/** The exit status with which PGlite unwinds the stack after an ordinary SQL error. */
const SQL_ERROR_STATUS = 100;

/** PGlite on a directory. A commit is on the disk before it is acknowledged, and a crashed instance runs nothing. */
export class DurablePGlite extends PGlite {
  #crash: Error | undefined;
  #fatalMessage: string | undefined;

  static async open(directory: string): Promise<DurablePGlite> {
    const pglite: DurablePGlite = new DurablePGlite({
      fs: new SyncingNodeFS(directory),
      startParams: START_PARAMETERS,
      onStderr(line) {
        pglite.#fatalMessage = /(?:PANIC|FATAL): +(.*)/.exec(line)?.[1] ?? pglite.#fatalMessage;
        return false;
      },
    });
    try {
      await pglite.waitReady;
    } catch (cause) {
      pglite.#closeFiles();
      throw pglite.#fatalMessage ? new Error(pglite.#fatalMessage, { cause }) : cause;
    }
    pglite.#detectCrashes();
    return pglite;
  }

  get hasCrashed(): boolean {
    return this.#crash !== undefined;
  }

  override execProtocolRawSync(message: Uint8Array): Uint8Array {
    const response = this.#crash ? undefined : super.execProtocolRawSync(message);
    if (!response || this.#crash) throw this.#crash;
    return response;
  }

  override async close(): Promise<void> {
    if (this.#crash) this.#closeFiles();
    else await super.close();
  }

  /**
   * PGlite discards every exception of PostgreSQL's main loop: a panic, a fatal error, a WebAssembly trap or a stack
   * overflow. It would continue with memory that no longer agrees with the disk.
   */
  #detectCrashes(): void {
    const module = this.Module;
    const runMainLoop = module._PostgresMainLoopOnce;
    module._PostgresMainLoopOnce = () => {
      try {
        runMainLoop();
      } catch (cause) {
        if ((cause as { status?: number }).status === SQL_ERROR_STATUS) throw cause;
        this.#crash ??= new Error(`The embedded database has stopped: ${this.#fatalMessage ?? cause}`, { cause });
      }
    };
  }

  /** Closes the files without the checkpoint of a clean shutdown. */
  #closeFiles(): void {
    const streams = (this.mod?.FS as { streams?: ({ nfd?: number } | null)[] } | undefined)?.streams ?? [];
    for (const descriptor of new Set(streams.splice(0).map((stream) => stream?.nfd))) {
      if (descriptor !== undefined) fs.closeSync(descriptor);
    }
  }
}
