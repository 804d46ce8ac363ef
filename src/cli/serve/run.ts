import { readFile } from 'node:fs/promises';
import { setFlagsFromString } from 'node:v8';
import { loadAll } from 'js-yaml';
import { pino } from 'pino';
import { grantPendingItems } from '../../commands/grants.ts';
import { Planner } from '../../planning/planner.ts';
import { loadRegistry } from '../../planning/plugins.ts';
import { checkUnverifiedMode, startServer } from '../../server/server.ts';
import { AccessPolicy } from '../../service/access.ts';
import { EventLog } from '../../service/events/event-log.ts';
import type { DatabaseOptions } from '../../store/database.ts';
import { Store } from '../../store/store.ts';
import { createDisplayedAdminToken, saveAdminToken } from './admin-token.ts';
import { createAuthenticator } from './authenticator.ts';
import { DemoClock, loadDemo } from './demo-workload.ts';
import type { ServeOptions } from './options.ts';
import { formatStartupMessage } from './startup-message.ts';

/** Runs a server until SIGTERM or SIGINT. */
export async function runServer(options: ServeOptions, database: DatabaseOptions): Promise<void> {
  if (options.auth === 'none' || options.auth === 'noauth2') checkUnverifiedMode(options.auth, options.host);
  // After one large request, V8 would pretenure input validation's objects into the old generation for every request,
  // which makes claims a sixth slower.
  setFlagsFromString('--no-allocation-site-pretenuring');
  const access = await readAccessPolicy(options.accessRules);
  const plugins = options.plugin ?? [];
  const registry = await loadRegistry(plugins);
  const planner = new Planner(plugins);
  const logger = pino({ level: options.logLevel }, process.stderr);
  const demoClock = options.demo ? new DemoClock() : undefined;
  const store = await Store.open({
    database,
    logger,
    registry,
    now: demoClock?.now,
    afterCommands: grantPendingItems(),
  });
  try {
    if (demoClock) await loadDemo(store, registry, demoClock);
    // Precedes listening, so that the file exists once /readyz succeeds.
    const tokenFile = await saveAdminToken(store, options);
    const server = await startServer({
      services: { store, eventLog: new EventLog(store), access, logger, registry, planner },
      authenticate: createAuthenticator(options, store, logger),
      host: options.host,
      port: options.port,
      corsOrigins: options.corsOrigin ?? [],
      placementPath: options.placementPath,
      randomizeCandidates: options.randomizeCandidates ?? false,
    });
    try {
      const stopped = waitForStopSignal();
      const secret = await createDisplayedAdminToken(store, options);
      console.log(formatStartupMessage(server.url, options, { file: tokenFile, secret }));
      logger.info({ signal: await stopped }, 'Finishing the requests in progress, then stopping');
    } finally {
      // Running plans are cancelled, because one may outlast the shutdown timeout.
      await Promise.all([server.close(), planner.close()]);
    }
  } finally {
    await store.close();
  }
}

async function readAccessPolicy(file: string | undefined): Promise<AccessPolicy> {
  if (file === undefined) return new AccessPolicy();
  try {
    const documents = loadAll(await readFile(file, 'utf8'));
    return new AccessPolicy(documents.length > 1 ? documents : (documents[0] ?? {}));
  } catch (error) {
    throw new Error(`--access-rules ${file}: ${(error as Error).message}`);
  }
}

/** Ignores repeated signals, because under npm one Ctrl-C arrives twice. Shutdown has its own timeout. */
function waitForStopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
}
