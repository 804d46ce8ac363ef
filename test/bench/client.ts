import { Pool } from 'undici';

export interface Reply {
  status: number;
  headers: Record<string, unknown>;
  body: Buffer;
}

/** A low-overhead HTTP client, because it shares its cores with the server that it measures. */
export class Client {
  readonly #pool: Pool;
  readonly #headers: Record<string, string>;
  readonly url: string;
  readonly token: string;
  /** Where the Placement API is mounted. */
  readonly basePath: string;

  constructor(
    url: string,
    token = 'admin',
    basePath = '',
    /** The size of the connection pool. Null means unlimited. */
    connections: number | null = 64,
  ) {
    this.url = url;
    this.token = token;
    this.basePath = basePath;
    this.#pool = new Pool(url, { connections });
    this.#headers = {
      'x-auth-token': token,
      'content-type': 'application/json',
      accept: 'application/json',
      'openstack-api-version': 'placement 1.39',
    };
  }

  send(method: string, path: string, json?: unknown): Promise<Reply> {
    return this.sendText(method, path, json === undefined ? undefined : JSON.stringify(json));
  }

  /** Resolves at the last byte. */
  sendText(method: string, path: string, body: string | undefined): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let status = 0;
      let headers = {};
      this.#pool.dispatch(
        { method, path, body, headers: this.#headers },
        {
          onRequestStart() {},
          onResponseStart(_, code, responseHeaders) {
            status = code;
            headers = responseHeaders;
          },
          onResponseData: (_, chunk) => void chunks.push(chunk),
          onResponseEnd: () =>
            resolve({
              status,
              headers,
              get body() {
                return Buffer.concat(chunks);
              },
            }),
          onResponseError: (_, error) => reject(error),
        },
      );
    });
  }

  /** Throws unless the status is 2xx. */
  async callRest(method: string, path: string, json?: unknown): Promise<Reply> {
    const reply = await this.send(method, this.basePath + path, json);
    if (reply.status >= 300) throw new Error(`${method} ${path}: ${reply.status} ${reply.body}`);
    return reply;
  }

  callGraphql(query: string, variables?: object): Promise<Reply> {
    return this.send('POST', '/graphql', { query, variables });
  }

  async queryData(query: string, variables?: object): Promise<any> {
    return parseData(await this.callGraphql(query, variables));
  }

  /** Returns the payload, which may contain `errors`. */
  async tryMutation(name: string, input: object, selection = ''): Promise<any> {
    const type = /^(finish|abort)Moves$/.test(name)
      ? 'MoveIdsInput!'
      : `${name[0]!.toUpperCase()}${name.slice(1)}Input!`;
    const query = `mutation($input: ${type}) { ${name}(input: $input) { errors { code message } ${selection} } }`;
    return (await this.queryData(query, { input }))[name];
  }

  /** Throws if the payload contains `errors`. */
  async mutateOrThrow(name: string, input: object, selection = ''): Promise<any> {
    const payload = await this.tryMutation(name, input, selection);
    if (payload.errors.length > 0) throw new Error(`${name}: ${JSON.stringify(payload.errors)}`);
    return payload;
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}

export function parseData({ body }: Reply): any {
  const { data, errors } = JSON.parse(body.toString());
  if (errors) throw new Error(JSON.stringify(errors).slice(0, 1000));
  return data;
}
