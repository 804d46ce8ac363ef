import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { CLI, createTemporaryDirectory, type Postgres, type Server, serveBerth } from '../support/processes.ts';
import { Client } from './client.ts';
import { type ConsumerAllocation, type Fleet, flattenTrees, type Tree, toResourceAmounts } from './fleets.ts';

const ITEMS_PER_CALL = 10_000;

/** For each store, creates an empty database and returns the options that name it. */
export const STORES = {
  PostgreSQL: async (postgres: Postgres) => ['--database-url', await postgres.createDatabase()],
  Embedded: async (_: Postgres) => ['--data-dir', createTemporaryDirectory()],
};
export type StoreName = keyof typeof STORES;

/** A `berth serve` process with default settings, including token authentication. */
export class BenchServer {
  server!: Server;
  client!: Client;
  readonly args: string[];
  readonly #token: string;

  private constructor(args: string[], token: string) {
    this.args = args;
    this.#token = token;
  }

  static async start(args: string[], fleet?: Fleet): Promise<BenchServer> {
    const output = execFileSync(
      process.execPath,
      [CLI, 'token', 'create', '--name', 'bench', '--role', 'admin', ...args],
      { stdio: 'pipe' },
    );
    const server = await new BenchServer(args, /berth_[\w-]+/.exec(output.toString())![0]).resume();
    if (fleet) await server.load(fleet);
    return server;
  }

  /** Starts or restarts the process. BERTH_BENCH_NODE_FLAGS holds Node.js flags, such as --cpu-prof. */
  async resume(): Promise<this> {
    this.server = await serveBerth(this.args, undefined, process.env.BERTH_BENCH_NODE_FLAGS?.split(' '));
    this.client = new Client(this.server.url, this.#token, '/placement');
    return this;
  }

  get peakMebibytes(): number {
    return this.#readMebibytes('VmHWM');
  }

  get residentMebibytes(): number {
    return this.#readMebibytes('VmRSS');
  }

  #readMebibytes(field: string): number {
    const status = readFileSync(`/proc/${this.server.child.pid}/status`, 'utf8');
    return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
  }

  async load({ trees, consumers }: Fleet): Promise<void> {
    const treesPerCall = Math.floor(
      ITEMS_PER_CALL / trees.reduce((maximum, tree) => Math.max(maximum, countProviders(tree)), 1),
    );
    for (let offset = 0; offset < trees.length; offset += treesPerCall) {
      await this.client.mutateOrThrow('syncProviderTrees', { trees: trees.slice(offset, offset + treesPerCall) });
    }
    for (let offset = 0; offset < consumers.length; offset += ITEMS_PER_CALL) {
      await this.client.mutateOrThrow('claim', {
        claims: consumers.slice(offset, offset + ITEMS_PER_CALL).map(buildClaim),
      });
    }
  }

  async stop(signal?: NodeJS.Signals): Promise<void> {
    await this.client.close();
    await this.server.stop(signal);
  }
}

const countProviders = (tree: Tree) => flattenTrees([tree]).length;

export const buildConsumer = (id: string) => ({ id, projectId: 'project', userId: 'user', type: 'INSTANCE' });

export function buildClaim({ id, providerId, amounts }: ConsumerAllocation) {
  return { consumer: buildConsumer(id), allocations: [{ providerId, resources: toResourceAmounts(amounts) }] };
}

/** The same claim, as the body of Placement's PUT /allocations. */
export function buildRestClaim({ providerId, amounts }: Omit<ConsumerAllocation, 'id'>) {
  const allocations = { [providerId]: { resources: amounts } };
  return { allocations, project_id: 'project', user_id: 'user', consumer_generation: null, consumer_type: 'INSTANCE' };
}
