import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { loadDemoFleet } from '../../src/cli/serve/demo-fleet.ts';
import { DemoClock, loadDemo } from '../../src/cli/serve/demo-workload.ts';
import { grantPendingItems } from '../../src/commands/grants.ts';
import { createToken } from '../../src/commands/tokens.ts';
import { type Role, SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { sortParentsFirst } from '../../src/domain/provider.ts';
import { Planner } from '../../src/planning/planner.ts';
import { loadRegistry } from '../../src/planning/plugins.ts';
import { type RunningServer, type ServerOptions, startServer } from '../../src/server/server.ts';
import { AccessPolicy } from '../../src/service/access.ts';
import { createTokenAuthenticator, generateSecret, hashSecret } from '../../src/service/auth/token.ts';
import { EventLog } from '../../src/service/events/event-log.ts';
import { Store, type StoreOptions } from '../../src/store/store.ts';
import { createTestDatabase } from './database.ts';
import { getProviderId, parseAmounts, parseTrees } from './fleet.ts';
import { countStatements } from './statements.ts';

export { getProviderId, parseAmounts, parseTrees };

export interface BerthOptions {
  /** True loads the zones east and west of `--demo`, with no consumers. 'complete' loads all of `--demo`. */
  demo?: boolean | 'complete';
  accessRules?: unknown;
  /** Paths of plugin modules. */
  plugins?: string[];
  /** With `database`, several servers can share one, and the caller cleans it up. */
  store?: Partial<StoreOptions>;
  /** Tokens are required, unless `authenticate` is overridden. */
  server?: Partial<ServerOptions>;
}

export interface GraphqlReply {
  data?: any;
  errors?: any[];
}

/** A real server in this process, on a free port and its own database. Calls are the admin's, unless given a token. */
export class Berth {
  store!: Store;
  server!: RunningServer;
  adminToken!: string;
  /** The log lines so far. */
  readonly logs: string[] = [];
  #planner!: Planner;
  #cleanup: (() => Promise<void>) | undefined;

  get url(): string {
    return this.server.url;
  }

  async start(options: BerthOptions = {}): Promise<this> {
    const shared = options.store?.database;
    const { database, cleanup } = shared ? { database: shared, cleanup: undefined } : await createTestDatabase();
    this.#cleanup = cleanup;
    const logger = pino({ level: 'debug' }, { write: (line) => void this.logs.push(line) });
    const { plugins = [] } = options;
    const registry = await loadRegistry(plugins);
    const demoClock = options.demo === 'complete' ? new DemoClock() : undefined;
    this.store = await Store.open({
      now: demoClock?.now,
      database,
      logger,
      registry,
      afterCommands: grantPendingItems(),
      ...options.store,
    });
    this.adminToken = options.server?.authenticate === 'none' ? 'admin' : await this.createToken('admin');
    if (demoClock) await loadDemo(this.store, registry, demoClock);
    else if (options.demo) await loadDemoFleet(this.store);
    this.#planner = new Planner(plugins);
    this.server = await startServer({
      services: {
        store: this.store,
        eventLog: new EventLog(this.store),
        access: new AccessPolicy(options.accessRules),
        logger,
        registry,
        planner: this.#planner,
      },
      authenticate: createTokenAuthenticator(this.store),
      host: '127.0.0.1',
      port: 0,
      corsOrigins: [],
      placementPath: '/placement',
      randomizeCandidates: false,
      ...options.server,
    });
    return this;
  }

  async close(): Promise<void> {
    await Promise.all([this.server.close(), this.#planner.close()]);
    await this.store.close();
    await this.#cleanup?.();
  }

  /** Creates a token and returns its secret. */
  async createToken(role: Role, projectId?: string, expiresAt?: number): Promise<string> {
    const secret = generateSecret();
    const command = createToken({ name: role, role, projectId, expiresAt }, hashSecret(secret));
    await this.store.execute(command, { actor: SYSTEM_ACTOR });
    return secret;
  }

  /** Any request. A `body` that is not text is sent as JSON. */
  fetch(path: string, init: { method?: string; body?: unknown; headers?: object; token?: string | null } = {}) {
    const { body, token = this.adminToken, method = body === undefined ? 'GET' : 'POST' } = init;
    return fetch(`${this.url}${path}`, {
      method,
      body: typeof body === 'string' ? body : JSON.stringify(body),
      headers: {
        ...(token !== null && { 'x-auth-token': token }),
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...init.headers,
      },
    });
  }

  /** A call of the Placement API, at the latest microversion. */
  async rest(method: string, path: string, body?: unknown, token?: string): Promise<{ status: number; body: any }> {
    const headers = { 'openstack-api-version': 'placement latest' };
    const response = await this.fetch(`/placement${path}`, { method, body, token, headers });
    const text = await response.text();
    return { status: response.status, body: text && JSON.parse(text) };
  }

  /** Returns the whole reply, including `errors`. */
  async graphql(query: string, variables?: object, token?: string | null): Promise<GraphqlReply> {
    return (await this.fetch('/graphql', { body: { query, variables }, token })).json() as Promise<GraphqlReply>;
  }

  /** The reply's data. The test fails if there are GraphQL errors. */
  async queryData(query: string, variables?: object, token?: string): Promise<any> {
    const { data, errors } = await this.graphql(query, variables, token);
    expect(errors).toBeUndefined();
    return data;
  }

  /** Runs one mutation, and returns its payload: `errors` and the fields of `selection`. */
  async mutate(name: string, input: object, selection = '', token?: string): Promise<any> {
    const type = /^(finish|abort)Moves$/.test(name)
      ? 'MoveIdsInput!'
      : `${name[0]!.toUpperCase()}${name.slice(1)}Input!`;
    const query = `mutation($input: ${type}) { ${name}(input: $input) { errors { code message field } ${selection} } }`;
    return (await this.queryData(query, { input }, token))[name];
  }

  /** Like `mutate`, but the test fails if the payload has `errors`. */
  async mutateOrThrow(...call: Parameters<Berth['mutate']>): Promise<any> {
    const payload = await this.mutate(...call);
    expect(payload.errors).toEqual([]);
    return payload;
  }

  /** Adds or updates trees, written in the notation of `parseTrees`. */
  async syncTrees(notation: string): Promise<void> {
    await this.mutateOrThrow('syncProviderTrees', { trees: parseTrees(notation) });
  }

  readonly countStatements = countStatements;

  /** Deletes everything but tokens. */
  async deleteAll(): Promise<void> {
    const consumers = await this.store.reads.prisma.consumer.findMany({ select: { id: true } });
    const consumerIds = consumers.map(({ id }) => id);
    const kinds = ['queue', 'quota', 'serverGroup', 'policyRevision', 'policy', 'aggregate', 'trait', 'resourceClass'];
    await this.store.execute(
      {
        name: 'wipe',
        consumerIds,
        run(transaction) {
          const clear = (kind: any) =>
            [...transaction.fleet.getTable(kind).keys()].map((key) => transaction.remove(kind, key));
          clear('queueItem');
          for (const id of consumerIds) transaction.remove('consumer', id);
          const providers = sortParentsFirst(transaction.fleet.trees.providers.map(({ record }) => record));
          for (const { id } of providers.reverse()) transaction.remove('provider', id);
          kinds.forEach(clear);
          return null;
        },
      },
      { actor: SYSTEM_ACTOR },
    );
    await this.store.reads.prisma.releasedConsumer.deleteMany();
  }
}

/** The caller closes it. */
export function startBerth(options?: BerthOptions): Promise<Berth> {
  return new Berth().start(options);
}

/** One server for the tests of a file or a `describe`. Unless it has the demo fleet, each test finds it empty. */
export function useBerth(options: BerthOptions = {}): Berth {
  const berth = new Berth();
  beforeAll(async () => void (await berth.start(options)));
  if (!options.demo) afterEach(() => berth.deleteAll());
  afterAll(() => berth.close());
  return berth;
}

/** A ConsumerInput. */
export function buildConsumer(id: string, fields: object = {}) {
  return { id, projectId: 'project', userId: 'user', ...fields };
}

/** A ConsumerClaimInput, from amounts by provider name: `buildClaim('vm', { cn: 'VCPU:2' })`. */
export function buildClaim(id: string, byProvider: Record<string, string>, consumerFields?: object) {
  const allocations = Object.entries(byProvider).map(([name, text]) => ({
    providerId: getProviderId(name),
    resources: parseAmounts(text),
  }));
  return { consumer: buildConsumer(id, consumerFields), allocations };
}
