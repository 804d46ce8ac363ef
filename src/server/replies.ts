import { randomUUID } from 'node:crypto';
import { type ServerResponse, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { LIMITS } from '../domain/limits.ts';
import { REQUEST_ID_HEADER } from '../rest/send.ts';

const JSON_HEADERS = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' };

export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, JSON_HEADERS).end(JSON.stringify(body));
}

/** An error that precedes routing, when the path may be unknown. It has the members of both APIs' errors. */
export function formatError(
  status: number,
  code: string,
  message: string,
): { headers: Record<string, string>; body: string } {
  const requestId = `req-${randomUUID()}`;
  const graphqlMembers = { message, extensions: { code } };
  const placementMembers = {
    status,
    title: STATUS_CODES[status],
    detail: message,
    code: 'placement.undefined_code',
    request_id: requestId,
  };
  return {
    headers: { ...JSON_HEADERS, [REQUEST_ID_HEADER]: requestId, ...(status === 503 && { 'Retry-After': '1' }) },
    body: JSON.stringify({ errors: [{ ...graphqlMembers, ...placementMembers }] }),
  };
}

export function sendError(response: ServerResponse, status: number, code: string, message: string): void {
  const { headers, body } = formatError(status, code, message);
  response.writeHead(status, headers).end(body);
}

/** Like `sendError`, for a connection without a `ServerResponse`. It closes the connection. */
export function sendErrorToSocket(socket: Duplex, status: number, code: string, message: string): void {
  const { headers, body } = formatError(status, code, message);
  const fields = Object.entries({ ...headers, 'Content-Length': Buffer.byteLength(body), Connection: 'close' });
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...fields.map(([name, value]) => `${name}: ${value}`)];
  socket.on('error', () => {}).end(`${head.join('\r\n')}\r\n\r\n${body}`, () => socket.destroy());
}

/** Returns the status, code and message for an error of Node's `clientError` event. */
export function describeClientError({ code }: NodeJS.ErrnoException): [status: number, code: string, message: string] {
  switch (code) {
    case 'HPE_HEADER_OVERFLOW':
      return [431, 'LIMIT_EXCEEDED', `The URL and headers pass the limit of ${LIMITS.headerBytes} bytes`];
    case 'HPE_CHUNK_EXTENSIONS_OVERFLOW':
      return [413, 'LIMIT_EXCEEDED', 'The chunk extensions of the body are too large'];
    case 'ERR_HTTP_REQUEST_TIMEOUT':
      return [408, 'BAD_REQUEST', 'The request was not received within the timeout'];
    default:
      return [400, 'BAD_REQUEST', `The request is not valid HTTP (${code})`];
  }
}
