import assert from 'node:assert/strict';

export interface ApiRequest {
  method: string;
  path: string;
  /** The N of microversion 1.N. */
  minor?: number;
  body?: unknown;
  token?: string;
}

export interface ApiReply {
  status: number;
  headers: Headers;
  body: any;
}

/** One Placement API: Berth's or the real one. */
export class Endpoint {
  readonly url: string;

  constructor(url: string) {
    this.url = url;
  }

  async send({ method, path, minor = 39, body, token = 'admin' }: ApiRequest): Promise<ApiReply> {
    const response = await fetch(this.url + path, {
      method,
      body: JSON.stringify(body),
      headers: {
        'x-auth-token': token,
        'openstack-api-version': `placement 1.${minor}`,
        ...(body !== undefined && { 'content-type': 'application/json' }),
      },
    });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
  }

  /** The body of a reply that must be a success. */
  async sendOrThrow(method: string, path: string, body?: unknown): Promise<any> {
    const reply = await this.send({ method, path, body });
    assert.ok(reply.status < 300, `${method} ${this.url}${path}: ${JSON.stringify(reply.body)}`);
    return reply.body;
  }

  async deleteAll(): Promise<void> {
    const providers = (await this.sendOrThrow('GET', '/resource_providers')).resource_providers;
    const parents = new Map<string, string>(
      providers.map((provider: any) => [provider.uuid, provider.parent_provider_uuid]),
    );
    const getDepth = (id: string | undefined): number => (id ? 1 + getDepth(parents.get(id)) : 0);
    for (const id of [...parents.keys()].sort((a, b) => getDepth(b) - getDepth(a))) {
      const { allocations } = await this.sendOrThrow('GET', `/resource_providers/${id}/allocations`);
      for (const consumer of Object.keys(allocations)) await this.sendOrThrow('DELETE', `/allocations/${consumer}`);
      await this.sendOrThrow('DELETE', `/resource_providers/${id}`);
    }
    for (const name of (await this.sendOrThrow('GET', '/traits?name=startswith:CUSTOM_')).traits) {
      await this.sendOrThrow('DELETE', `/traits/${name}`);
    }
    for (const { name } of (await this.sendOrThrow('GET', '/resource_classes')).resource_classes) {
      if (name.startsWith('CUSTOM_')) await this.sendOrThrow('DELETE', `/resource_classes/${name}`);
    }
  }
}

/** A value with its keys and lists sorted, because no order in a reply is part of the protocol. */
export function sortDeep(value: any): any {
  if (Array.isArray(value)) {
    const texts = value.map((item) => JSON.stringify(sortDeep(item)));
    return texts.sort().map((text) => JSON.parse(text));
  }
  if (value === null || typeof value !== 'object') return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, sortDeep(value[key])]));
}
