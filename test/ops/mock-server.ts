import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pino } from 'pino';
import { onTestFinished } from 'vitest';

export interface MockReply {
  status?: number;
  headers?: Record<string, string>;
  body?: unknown;
}

/** An identity provider's web server on loopback, for one test. */
export async function startMockServer(handleRequest: (request: IncomingMessage) => MockReply | Promise<MockReply>) {
  const requests: IncomingMessage[] = [];
  const server = createServer(async (request, response) => {
    requests.push(request);
    const { status = 200, headers, body = {} } = await handleRequest(request);
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, close };
}

export function createRecordingLogger() {
  const lines: string[] = [];
  return { lines, logger: pino({ level: 'debug' }, { write: (line) => void lines.push(line) }) };
}

export function createBearerHeaders(token: string): Headers {
  return new Headers({ authorization: `Bearer ${token}` });
}
