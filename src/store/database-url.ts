import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type ConnectionOptions, getCACertificates } from 'node:tls';
import type pg from 'pg';
import { z } from 'zod';
import { TIMEOUTS_MS } from './timeouts.ts';

// node-postgres's own parser ignores unknown parameters, and gives `sslmode` other meanings than libpq does.

const URL_PATTERN =
  /^postgres(?:ql)?:\/\/(?:(?<user>[^:/]*)(?::(?<password>[^/]*))?@)?(?<address>[^/?]*)(?:\/(?<dbname>[^?]*))?(?:\?(?<query>.*))?$/;
const ADDRESS_PATTERN = /^(?:\[(?<ipv6>.*)\]|(?<host>[^:]*))(?::(?<port>.*))?$/;

/** One each for the writer, the head check, a reload and maintenance. */
export const STORE_CONNECTIONS = 4;
const MAX_CONNECTIONS = 10;

const count = z.coerce.number().int().min(0);

/** libpq's parameters, then Prisma's. One that is not listed, or not with that value, is refused. */
const parametersSchema = z
  .strictObject({
    host: z.string(),
    port: count.max(65_535),
    dbname: z.string(),
    user: z.string(),
    password: z.string(),
    options: z.string(),
    application_name: z.string(),
    fallback_application_name: z.string(),
    connect_timeout: count,
    keepalives: count,
    keepalives_idle: count,
    client_encoding: z.string().regex(/^(utf-?8|auto)$/i, 'It must be UTF8'),
    target_session_attrs: z.enum(['any', 'read-write', 'primary']),
    gssencmode: z.enum(['disable', 'prefer']),
    channel_binding: z.enum(['disable', 'prefer']),
    ssl: z.literal('true'),
    sslmode: z.enum(['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full']),
    sslnegotiation: z.enum(['postgres', 'direct']),
    sslrootcert: z.string(),
    sslcert: z.string(),
    sslkey: z.string(),
    sslpassword: z.string(),

    // Prisma does not escape the name.
    schema: z.string().regex(/^[^"]*$/, 'It must not contain a double quote'),
    connection_limit: count.min(STORE_CONNECTIONS + 1),
    pool_timeout: count,
    // Berth prepares no named statements on a server, so it satisfies any value of these two.
    pgbouncer: z.stringbool(),
    statement_cache_size: count,
  })
  .partial();
type Parameters = z.output<typeof parametersSchema>;

export interface ConnectionSettings {
  readonly poolConfig: pg.PoolConfig;
  /** The values of `ssl` to try, in order. */
  readonly tlsAttempts: readonly (ConnectionOptions | false)[];
  readonly schema: string | undefined;
  readonly maxConnections: number;
}

/** The message never includes a value, which may be a part of the password. */
function throwInvalidUrl(reason: string): never {
  throw new Error(`The database URL is invalid: ${reason}`);
}

function decodeComponent(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return throwInvalidUrl('"%" must start a percent-encoded character. Write "%25" for "%" itself.');
  }
}

function parseParameters(url: string, environment: NodeJS.ProcessEnv): Parameters {
  const {
    address = '',
    query = '',
    ...parts
  } = URL_PATTERN.exec(url)?.groups ?? throwInvalidUrl('it must start with postgresql:// or postgres://');
  const { ipv6, host = ipv6, port } = ADDRESS_PATTERN.exec(address)?.groups ?? {};
  // Unlike in URLSearchParams, "+" is not a space.
  const queryEntries = query.split('&').map((pair) => pair.split(/=(.*)/s, 2));
  const given = Object.fromEntries(
    [...Object.entries({ ...parts, host, port }), ...queryEntries].flatMap(([name = '', value]) =>
      value ? [[decodeComponent(name), decodeComponent(value)]] : [],
    ),
  );
  if (`${address}${given.host}`.includes(',')) {
    throwInvalidUrl('several hosts are not supported. Use one name or proxy that leads to the primary.');
  }
  const { data, error } = parametersSchema.safeParse({
    sslmode: given.ssl ? 'require' : environment.PGSSLMODE || undefined,
    sslrootcert: environment.PGSSLROOTCERT,
    sslcert: environment.PGSSLCERT,
    sslkey: environment.PGSSLKEY,
    options: environment.PGOPTIONS,
    ...given,
  });
  if (data) return data;
  const [issue] = error.issues;
  return throwInvalidUrl(
    issue?.code === 'unrecognized_keys'
      ? `the parameter "${issue.keys[0]}" is not supported`
      : `the value of "${issue?.path.join()}" is not supported. ${issue?.message}`,
  );
}

/** Reads `path`, or else libpq's default file if that exists. */
function readTlsFile(path: string | undefined, defaultName: string): string | undefined {
  const defaultPath = join(homedir(), '.postgresql', defaultName);
  return path || existsSync(defaultPath) ? readFileSync(path || defaultPath, 'utf8') : undefined;
}

function getTlsAttempts(parameters: Parameters): ConnectionSettings['tlsAttempts'] {
  const usesSystemRoots = parameters.sslrootcert === 'system';
  const { sslmode = usesSystemRoots ? 'verify-full' : 'prefer', host = process.env.PGHOST } = parameters;
  if (usesSystemRoots && sslmode !== 'verify-full') throwInvalidUrl('sslrootcert=system requires sslmode=verify-full');
  if (sslmode === 'disable' || host?.startsWith('/')) return [false];
  const ca = usesSystemRoots ? getCACertificates('system') : readTlsFile(parameters.sslrootcert, 'root.crt');
  if (sslmode === 'verify-ca' && !ca) throwInvalidUrl('sslmode=verify-ca requires sslrootcert');
  const tls: ConnectionOptions = {
    ca,
    cert: readTlsFile(parameters.sslcert, 'postgresql.crt'),
    key: readTlsFile(parameters.sslkey, 'postgresql.key'),
    passphrase: parameters.sslpassword,
    // With a root certificate, libpq verifies the chain in every mode. Only verify-full checks the host name.
    rejectUnauthorized: sslmode === 'verify-full' || ca !== undefined,
    ...(sslmode !== 'verify-full' && { checkServerIdentity: () => undefined }),
  };
  if (sslmode === 'allow') return [false, tls];
  return sslmode === 'prefer' ? [tls, false] : [tls];
}

/** Interprets `url` as libpq does, with Prisma's parameters. Throws an error that names any unsupported part. */
export function parseDatabaseUrl(url: string, environment = process.env): ConnectionSettings {
  const parameters = parseParameters(url, environment);
  const { host, port, user, password, application_name, sslnegotiation, schema } = parameters;
  // node-postgres has one timeout for connecting and for waiting in the pool. 0 means none.
  const timeoutSeconds = parameters.connect_timeout ?? parameters.pool_timeout;
  const poolConfig = {
    host,
    port,
    user,
    password,
    application_name,
    sslnegotiation,
    database: parameters.dbname,
    options: parameters.options,
    fallback_application_name: parameters.fallback_application_name ?? 'berth',
    enableChannelBinding: parameters.channel_binding !== 'disable',
    keepAlive: parameters.keepalives !== 0,
    keepAliveInitialDelayMillis: (parameters.keepalives_idle ?? 0) * 1000,
    connectionTimeoutMillis: timeoutSeconds === undefined ? TIMEOUTS_MS.connect : timeoutSeconds * 1000,
  };
  const maxConnections = Math.min(parameters.connection_limit ?? Infinity, MAX_CONNECTIONS);
  return { poolConfig, tlsAttempts: getTlsAttempts(parameters), schema, maxConnections };
}
