import type { Command } from '../commands/command.ts';
import type { Actor } from '../domain/identity.ts';
import type { NameKind } from '../domain/names.ts';
import { type Query, splitQuery } from '../domain/query-string.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Provider } from '../fleet/provider.ts';
import type { Store } from '../store/store.ts';
import type { TreeSummaryCache } from './candidate-format.ts';
import { formatUnknownClass, formatUnknownProvider, formatUnknownTraits, HttpError } from './errors.ts';
import type { Schema, Validator } from './validator.ts';
import type { Version } from './versions.ts';

export interface Reply {
  /** 200 if left out. */
  readonly status?: number;
  /** JSON, unless the headers say otherwise. */
  readonly body?: string | Uint8Array;
  readonly headers?: Readonly<Record<string, string>>;
  /** A path below the mount point. */
  readonly location?: string;
  /** The value of Last-Modified. If it is set, the reply has cache headers. */
  readonly modifiedAt?: number;
}

export const NO_CONTENT: Reply = { status: 204 };

export function createJsonReply(value: unknown, modifiedAt?: number): Reply {
  return { body: JSON.stringify(value), modifiedAt };
}

/** The latest `updatedAt` of `records`, or the current time if there are none. */
export function getLastModified(records: readonly { readonly updatedAt: number }[]): number {
  return records.reduce((latest, { updatedAt }) => Math.max(latest, updatedAt), 0) || Date.now();
}

/** The dependencies and options that all calls share. */
export interface PlacementService {
  readonly store: Store;
  readonly validator: Validator;
  readonly summaries: TreeSummaryCache;
  /** The mount point, without a trailing slash. */
  readonly basePath: string;
  readonly randomize: boolean;
  readonly corsOrigins: readonly string[];
}

export interface CallInput {
  readonly version: Version;
  readonly actor: Actor;
  readonly url: string;
  readonly arrivedAt: number | undefined;
  /** Path parameters. Only those of the route's pattern are present. */
  readonly params: Readonly<Record<'uuid' | 'name', string>>;
  readonly bytes: Uint8Array | undefined;
}

export function parseUrlQuery(url: string): Query {
  const start = url.indexOf('?');
  return splitQuery(start < 0 ? '' : url.slice(start));
}

const UTF8 = new TextDecoder('utf-8', { fatal: true });

/** A request that has passed version negotiation and authorization. */
export class Call {
  readonly version: Version;
  readonly params: CallInput['params'];
  #query: Query | undefined;
  readonly service: PlacementService;
  readonly #input: CallInput;

  constructor(service: PlacementService, input: CallInput) {
    this.service = service;
    this.#input = input;
    this.version = input.version;
    this.params = input.params;
  }

  get query(): Query {
    this.#query ??= parseUrlQuery(this.#input.url);
    return this.#query;
  }

  /** Validates the query string, and returns the first or last value of each key. */
  parseQuery<T>(schema: Schema<T>, occurrence: 'first' | 'last' = 'last'): T {
    const index = occurrence === 'first' ? 0 : -1;
    const singleValues = Object.fromEntries(Array.from(this.query, ([key, values]) => [key, values.at(index)?.trim()]));
    return this.service.validator.validate(schema, this.version, singleValues, 'Invalid query string parameters');
  }

  parseBody<T>(schema: Schema<T>): T {
    let value: unknown;
    try {
      value = JSON.parse(UTF8.decode(this.#input.bytes));
    } catch (error) {
      throw new HttpError(400, `Malformed JSON: ${(error as Error).message}`);
    }
    return this.validateBody(schema, value);
  }

  validateBody<T>(schema: Schema<T>, value: unknown): T {
    return this.service.validator.validate(schema, this.version, value, 'JSON does not validate');
  }

  /** The index, with every write that was acknowledged before this request arrived. */
  getFleet(): Promise<Fleet> {
    return this.service.store.waitForLogHead(this.#input.arrivedAt);
  }

  /** Returns the provider in the path, or throws 404 with `preface` before the standard message. */
  async requirePathProvider(preface = ''): Promise<Provider> {
    const provider = (await this.getFleet()).trees.get(this.params.uuid.toLowerCase());
    if (provider) return provider;
    throw new HttpError(404, preface + formatUnknownProvider(this.params.uuid));
  }

  execute<T>(command: Command<T>): Promise<T> {
    return this.service.store.execute(command, { actor: this.#input.actor });
  }
}

export type Handler = (call: Call) => Promise<Reply>;

/** Checks that the path names a class or trait that exists, and returns its creation time. */
export async function requireName(call: Call, kind: NameKind): Promise<number> {
  const fleet = await call.getFleet();
  const { name } = call.params;
  if (fleet.hasName(kind, name)) return fleet.getTable(kind).get(name)?.updatedAt ?? Date.now();
  throw new HttpError(404, (kind === 'trait' ? formatUnknownTraits : formatUnknownClass)({ names: [name] }));
}
