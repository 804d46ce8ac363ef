import { DomainError, type ErrorCode } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { CliError, EXIT_CODES } from '../exit.ts';
import { runWithProgress } from '../terminal.ts';

export interface ClientOptions {
  readonly url: string;
  readonly token?: string | undefined;
  /** In seconds. */
  readonly timeout: number;
  readonly json?: boolean;
}

interface GraphqlResponse<Data> {
  readonly data?: Data;
  readonly errors?: readonly { readonly message: string; readonly extensions?: { readonly code?: string } }[];
}

export interface Page<Node> {
  readonly nodes: Node[];
  readonly pageInfo: { readonly hasNextPage: boolean; readonly endCursor: string | null };
}

/** The type of the `filter` argument of each connection of `Query` that a command filters. */
const FILTER_TYPES: Readonly<Record<string, string>> = {
  consumers: 'ConsumerFilterInput',
  history: 'HistoryFilterInput',
  resourceProviders: 'ResourceProviderFilterInput',
};

/** Concurrent mutations share a commit, which makes many small writes faster. */
export const WRITE_CONCURRENCY = 32;

/** Returns the nodes of successive pages, up to `limit`. */
export async function collectPages<Node>(
  fetchPage: (after: string | null) => Promise<Page<Node>>,
  limit: number,
): Promise<Node[]> {
  const nodes: Node[] = [];
  for (let page = await fetchPage(null); ; page = await fetchPage(page.pageInfo.endCursor)) {
    if (nodes.push(...page.nodes) >= limit || !page.pageInfo.hasNextPage) return nodes.slice(0, limit);
  }
}

interface Payload {
  readonly errors: readonly { readonly code: ErrorCode; readonly message: string; readonly field: string[] | null }[];
}

/** A client of the GraphQL API. It maps each failure to a message and an exit code. */
export class Client {
  readonly #endpoint: URL;
  readonly #token: string | undefined;
  readonly #timeout: number;

  /** `url` is the server's base URL, or the GraphiQL URL that it printed, including `#token=`. */
  constructor({ url, token, timeout }: ClientOptions) {
    const address = URL.parse(url);
    if (!address?.protocol.startsWith('http') || address.username || address.password) {
      throw new Error('--url or BERTH_URL must be an address such as http://127.0.0.1:8778');
    }
    this.#endpoint = new URL(`${address.origin}${address.pathname.replace(/(\/graphql)?\/?$/, '/graphql')}`);
    this.#token = (token || new URLSearchParams(address.hash.slice(1)).get('token'))?.trim();
    this.#timeout = timeout;
    // The error that `fetch` throws for an invalid header would disclose the token.
    if (/[^!-~]/.test(this.#token ?? ''))
      throw new CliError(EXIT_CODES.unauthorized, 'The token contains an invalid character');
  }

  get url(): string {
    return this.#endpoint.href;
  }

  /** The options of a client for the same server's Placement API, which is mounted at `path`. */
  getRestOptions(path: string): { url: string; token: string; tokenVariable: string } {
    const url = (this.#endpoint.href.replace(/\/graphql$/, '') + path).replace(/\/$/, '');
    return { url, token: this.#token ?? 'admin', tokenVariable: 'BERTH_TOKEN' };
  }

  async query<Data>(query: string, variables: object = {}): Promise<Data> {
    const { status, text } = await this.#post(JSON.stringify({ query, variables }));
    if (status === 401) {
      const problem = this.#token
        ? 'does not accept the token: it is wrong, revoked or expired'
        : 'needs a token. Set BERTH_TOKEN, or give --token';
      throw new CliError(EXIT_CODES.unauthorized, `${this.#endpoint.origin} ${problem}`);
    }
    const { data, errors } = parseResponse<Data>(text);
    const [error] = errors ?? [];
    if (error?.message) {
      if (error.extensions?.code === 'FORBIDDEN') throw new CliError(EXIT_CODES.unauthorized, error.message);
      throw new CliError(status === 503 ? EXIT_CODES.unavailable : EXIT_CODES.failure, error.message);
    }
    if (data) return data;
    const message = `${this.#endpoint} did not answer as Berth does (HTTP ${status}). Check --url or BERTH_URL`;
    throw new CliError(EXIT_CODES.unavailable, message);
  }

  /** Returns the payload's `selection`, or throws its first error, with the field path relative to `input`. */
  async mutate<Result>(
    name: string,
    input: object,
    selection = '',
    inputType = `${name.charAt(0).toUpperCase()}${name.slice(1)}Input`,
  ): Promise<Result> {
    const query = `mutation ($input: ${inputType}!) { payload: ${name}(input: $input) { errors { code message field } ${selection} } }`;
    const { payload } = await this.query<{ payload: Payload & Result }>(query, { input });
    const [error] = payload.errors;
    if (error) throw new DomainError(error.code, error.message, { field: error.field?.slice(1) ?? [] });
    return payload;
  }

  /** Returns up to `limit` nodes of the connection `field` of `Query`, and shows their count as it reads. */
  queryAllPages<Node>(field: string, selection: string, filter?: object, limit = Infinity): Promise<Node[]> {
    const [declaration, argument] = filter ? [`$filter: ${FILTER_TYPES[field]}`, 'filter: $filter'] : ['', ''];
    const query = `query ($first: Int, $after: String ${declaration}) {
      page: ${field}(first: $first, after: $after ${argument}) { nodes { ${selection} } pageInfo { hasNextPage endCursor } }
    }`;
    const first = Math.min(limit, LIMITS.pageSize);
    return runWithProgress(`Reading ${field.replace(/[A-Z]/g, ' $&').toLowerCase()}`, null, (advance) =>
      collectPages(async (after) => {
        const { page } = await this.query<{ page: Page<Node> }>(query, { first, filter, after });
        advance(page.nodes.length);
        return page;
      }, limit),
    );
  }

  async #post(body: string): Promise<{ status: number; text: string }> {
    const headers = {
      'Content-Type': 'application/json',
      ...(this.#token && { Authorization: `Bearer ${this.#token}` }),
    };
    const signal = AbortSignal.timeout(this.#timeout * 1000);
    try {
      const response = await fetch(this.#endpoint, { method: 'POST', headers, body, signal, redirect: 'manual' });
      return { status: response.status, text: await response.text() };
    } catch (error) {
      const { origin } = this.#endpoint;
      if (signal.aborted)
        throw new CliError(EXIT_CODES.unavailable, `${origin} did not answer within ${this.#timeout} s`);
      const { code, message } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
      const hint = 'Start one with "berth serve", or name another with --url or BERTH_URL';
      throw new CliError(EXIT_CODES.unavailable, `No answer from a server at ${origin} (${code ?? message}). ${hint}`);
    }
  }
}

/** `text` may be anything, if it comes from a proxy or another service. */
function parseResponse<Data>(text: string): GraphqlResponse<Data> {
  try {
    const { data, errors } = JSON.parse(text);
    return { data, errors: Array.isArray(errors) ? errors : [] };
  } catch {
    return {};
  }
}
