import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import pg from 'pg';

// Server processes on loopback, for what cannot be tested in one process. Each is stopped when its parent exits.

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));
/** External test data and the peer's start script. Nothing under `npm test` may need it. */
export const SHARED = fileURLToPath(new URL('../../../shared', import.meta.url));

export async function findFreePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

export function createTemporaryDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'berth-'));
  process.once('exit', () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
  return directory;
}

export class Server {
  readonly child: ChildProcess;
  /** Standard output and standard error so far. */
  output = '';
  readonly #exited: Promise<unknown>;
  readonly url: string;

  constructor(url: string, command: string, args: string[], options: object = {}) {
    this.url = url;
    this.child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
    for (const stream of [this.child.stdout, this.child.stderr])
      stream?.on('data', (text) => {
        this.output += text;
      });
    const terminate = () => void this.child.kill('SIGTERM');
    process.setMaxListeners(0).prependOnceListener('exit', terminate);
    this.#exited = once(this.child, 'exit').then(() => process.off('exit', terminate));
  }

  /** Waits until `probe` neither throws nor returns false. */
  async ready(probe: () => Promise<unknown>, timeoutSeconds = 120): Promise<this> {
    for (
      const deadline = Date.now() + timeoutSeconds * 1000;
      (await probe().catch(() => false)) === false;
      await sleep(25)
    ) {
      const hasExited = this.child.exitCode !== null || this.child.signalCode !== null;
      if (hasExited || Date.now() > deadline) throw new Error(`${this.url} did not start:\n${this.output}`);
    }
    return this;
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    this.child.kill(signal);
    await this.#exited;
  }
}

/** Starts `berth serve`, and waits until it is ready. */
export async function serveBerth(args: string[], port?: number, nodeArgs: string[] = []): Promise<Server> {
  const url = `http://127.0.0.1:${port ?? (await findFreePort())}`;
  const { DATABASE_URL: _, ...env } = process.env;
  const server = new Server(url, process.execPath, [...nodeArgs, CLI, 'serve', '--port', new URL(url).port, ...args], {
    env,
  });
  return server.ready(async () => (await fetch(`${url}/readyz`)).ok);
}

/** Runs `sql` on a connection of its own. */
export async function runSql(url: string, sql: string, values?: unknown[]): Promise<any[]> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql, values).finally(() => client.end())).rows;
}

const DEBIAN_POSTGRES_HOME = '/usr/lib/postgresql';
export const hasPostgres = Boolean(process.env.BERTH_TEST_POSTGRES_BIN) || existsSync(DEBIAN_POSTGRES_HOME);

/** The path of a PostgreSQL program: in BERTH_TEST_POSTGRES_BIN if that is set, or else in Debian's newest package. */
export function getPostgresProgram(name: string): string {
  if (process.env.BERTH_TEST_POSTGRES_BIN) return join(process.env.BERTH_TEST_POSTGRES_BIN, name);
  return join(DEBIAN_POSTGRES_HOME, String(Math.max(...readdirSync(DEBIAN_POSTGRES_HOME).map(Number))), 'bin', name);
}

/** The user and directory of PostgreSQL's processes. PostgreSQL refuses to run as root. */
function createPostgresSpawnOptions(): { cwd: string; uid?: number; gid?: number } {
  const cwd = createTemporaryDirectory();
  if (process.getuid?.() !== 0) return { cwd };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody']))) as [number, number];
  chownSync(cwd, uid, gid);
  return { cwd, uid, gid };
}

/** A temporary PostgreSQL server with default settings, so with fsync on. */
export class Postgres {
  server!: Server;
  readonly port: number;
  #databaseCount = 0;
  readonly #spawnOptions = createPostgresSpawnOptions();

  private constructor(port: number) {
    this.port = port;
  }

  static async start(): Promise<Postgres> {
    const postgres = new Postgres(await findFreePort());
    const args = ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-sync'];
    postgres.runAsOwner(getPostgresProgram('initdb'), args);
    return postgres.resume();
  }

  /** Starts a streaming replica of this server, with the `application_name` "standby". */
  async startStandby(): Promise<Postgres> {
    const standby = new Postgres(await findFreePort());
    const args = ['-d', `${this.getUrl()}?application_name=standby`, '-D', 'data', '-R', '-c', 'fast', '--no-sync'];
    standby.runAsOwner(getPostgresProgram('pg_basebackup'), args);
    return standby.resume();
  }

  /** Runs a program as the server's user, in the directory whose subdirectory "data" holds the server's files. */
  runAsOwner(program: string, args: string[]): string {
    const env = { ...process.env, HOME: this.#spawnOptions.cwd };
    return execFileSync(program, args, { ...this.#spawnOptions, env, encoding: 'utf8', stdio: 'pipe' });
  }

  getUrl(database = 'postgres'): string {
    return `postgresql://postgres@127.0.0.1:${this.port}/${database}`;
  }

  /** Starts it again after `stop`, on the same port and data. */
  async resume(): Promise<this> {
    const args = ['-D', 'data', '-p', String(this.port), '-h', '127.0.0.1', '-k', this.#spawnOptions.cwd];
    this.server = new Server(this.getUrl(), getPostgresProgram('postgres'), args, this.#spawnOptions);
    await this.server.ready(() => this.sql('SELECT 1'));
    return this;
  }

  /** SIGINT is a fast shutdown. SIGQUIT is an immediate one, which needs crash recovery. */
  stop(signal: NodeJS.Signals = 'SIGINT'): Promise<void> {
    return this.server.stop(signal);
  }

  /** Returns the URL of a new, empty database. */
  async createDatabase(): Promise<string> {
    const name = `db${++this.#databaseCount}`;
    await this.sql(`CREATE DATABASE ${name}`);
    return this.getUrl(name);
  }

  sql(text: string, values?: unknown[], url = this.getUrl()): Promise<any[]> {
    return runSql(url, text, values);
  }
}

const PLACEMENT_SCRIPT = join(SHARED, 'peer/placement');
export const hasPlacement = existsSync(PLACEMENT_SCRIPT) && existsSync('/usr/bin/placement-manage');

/** Debian's OpenStack Placement, which takes "X-Auth-Token: admin". */
export async function servePlacement(databaseUrl: string): Promise<Server> {
  const port = await findFreePort();
  const url = `http://127.0.0.1:${port}`;
  const server = new Server(url, 'bash', [PLACEMENT_SCRIPT, String(port), databaseUrl]);
  return server.ready(async () => (await fetch(url)).ok);
}
