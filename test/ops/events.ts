import { type IncomingMessage, request } from 'node:http';
import { createInterface } from 'node:readline';
import { expect, onTestFinished } from 'vitest';
import type { Berth, GraphqlReply } from '../support/berth.ts';

/** Sends a subscription, and returns the unread response once the server has registered it. */
export function openStream(berth: Berth, query: string, token = berth.adminToken): Promise<IncomingMessage> {
  const headers = { accept: 'text/event-stream', 'content-type': 'application/json', authorization: `Bearer ${token}` };
  return new Promise((resolve, reject) => {
    const call = request(`${berth.url}/graphql`, { method: 'POST', headers, agent: false }, resolve);
    call.on('error', reject).end(JSON.stringify({ query: `subscription { event: ${query} }` }));
    onTestFinished(() => void call.destroy());
  });
}

async function* parseReplies(response: IncomingMessage): AsyncGenerator<GraphqlReply> {
  if (response.destroyed) return;
  const lines = createInterface({ input: response });
  try {
    for await (const line of lines) if (line.startsWith('data: ')) yield JSON.parse(line.slice('data: '.length));
  } catch (error: any) {
    // At shutdown, the server closes the connection without ending the response.
    if (error.code !== 'ECONNRESET') throw error;
  }
}

export class Subscriber {
  readonly #replies: AsyncGenerator<GraphqlReply>;
  readonly #response: IncomingMessage;

  constructor(response: IncomingMessage) {
    this.#response = response;
    this.#replies = parseReplies(response);
  }

  /** The next `count` events. */
  async take(count: number): Promise<any[]> {
    const events = [];
    while (events.length < count) {
      const { value } = await this.#replies.next();
      if (!value || value.errors) throw new Error(`After ${events.length} events, received ${JSON.stringify(value)}`);
      events.push(value.data.event);
    }
    return events;
  }

  /** The remaining results, until the server ends the stream. */
  async readRemaining(): Promise<GraphqlReply[]> {
    return Array.fromAsync(this.#replies);
  }

  close(): void {
    this.#response.destroy();
  }
}

export async function openSubscription(...call: Parameters<typeof openStream>): Promise<Subscriber> {
  return new Subscriber(await openStream(...call));
}

export function buildErrorResults(code: string, messagePart = '') {
  return [{ errors: [{ message: expect.stringContaining(messagePart), extensions: { code } }] }];
}
