import fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { tryLock } from 'fs-native-extensions';

/** Flushes a file, or a directory's entries, to the disk. */
export function syncPath(path: string): void {
  const isDirectory = fs.statSync(path).isDirectory();
  // Windows cannot sync a directory, and its file system journals directory entries.
  if (isDirectory && process.platform === 'win32') return;
  const descriptor = fs.openSync(path, isDirectory ? 'r' : 'r+');
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** The embedded database's directory, locked by one process at a time. */
export class DataDirectory {
  /** PostgreSQL's own files. */
  readonly clusterPath: string;
  readonly #path: string;
  /** Exists from before the cluster's first file is written until its last is synced. */
  readonly #unfinishedMarker: string;
  readonly #lockDescriptor: number;

  constructor(path: string) {
    this.#path = resolve(path);
    this.clusterPath = join(this.#path, 'postgres');
    this.#unfinishedMarker = join(this.#path, 'unfinished');
    fs.mkdirSync(this.#path, { recursive: true, mode: 0o700 });
    // The lock belongs to the open file, so the kernel releases it when the process exits or is killed.
    this.#lockDescriptor = fs.openSync(join(this.#path, 'lock'), 'a');
    if (!tryLock(this.#lockDescriptor)) {
      this.release();
      throw new Error(`Another Berth process is using ${this.#path}. To run several, give them a PostgreSQL server.`);
    }
  }

  /** Runs `open`, which creates the cluster if there is none. An interrupted creation is restarted. */
  async openCluster<T>(open: (clusterPath: string) => Promise<T>): Promise<T> {
    if (fs.existsSync(this.clusterPath) && !fs.existsSync(this.#unfinishedMarker)) {
      // Without this file, PGlite would write a new cluster over the remaining files.
      fs.accessSync(join(this.clusterPath, 'PG_VERSION'));
      return open(this.clusterPath);
    }
    fs.writeFileSync(this.#unfinishedMarker, '');
    syncPath(this.#path);
    fs.rmSync(this.clusterPath, { recursive: true, force: true });
    fs.mkdirSync(this.clusterPath, { mode: 0o700 });
    const opened = await open(this.clusterPath);
    for (const name of fs.readdirSync(this.#path, { recursive: true, encoding: 'utf8' })) {
      if (name.startsWith('postgres')) syncPath(join(this.#path, name));
    }
    fs.rmSync(this.#unfinishedMarker);
    syncPath(this.#path);
    syncPath(dirname(this.#path));
    return opened;
  }

  release(): void {
    fs.closeSync(this.#lockDescriptor);
  }
}
