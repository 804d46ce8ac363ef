import { html } from 'hono/html';
import Negotiator from 'negotiator';
import type { Reply } from './call.ts';
import type { ErrorStatus, HttpError } from './errors.ts';
import type { Version } from './versions.ts';

export const JSON_TYPE = 'application/json';

export interface Exchange {
  readonly request: Request;
  readonly requestId: string;
  /** Undefined before negotiation. */
  readonly version: Version | undefined;
}

/** Each status has a title, and a sentence that goes before the cause. Both are part of the protocol. */
const PREAMBLES: Record<ErrorStatus, readonly [title: string, preamble: string | ((request: Request) => string)]> = {
  400: [
    'Bad Request',
    'The server could not comply with the request since it is either malformed or otherwise incorrect.',
  ],
  401: ['Unauthorized', 'This server could not verify that you are authorized to access the document you requested.'],
  403: ['Forbidden', 'Access was denied to this resource.'],
  404: ['Not Found', 'The resource could not be found.'],
  405: ['Method Not Allowed', ({ method }) => `The method ${method} is not allowed for this resource. `],
  406: [
    'Not Acceptable',
    (request) =>
      `The resource could not be generated that was acceptable to your browser (content of type ${getAcceptHeader(request)}. `,
  ],
  409: ['Conflict', 'There was a conflict when trying to complete your request.'],
  415: [
    'Unsupported Media Type',
    ({ headers }) =>
      `The request media type ${headers.get('content-type') ?? 'None'} is not supported by this server. `,
  ],
  500: ['Internal Server Error', 'The server has either erred or is incapable of performing the requested operation.'],
  503: ['Service Unavailable', 'The server is currently unavailable. Please try again at a later time.'],
};

function getAcceptHeader({ headers }: Request): string {
  const accept = headers.get('accept');
  return !accept || accept === '*/*' ? JSON_TYPE : accept;
}

/** The element of `mediaTypes` that the Accept header prefers, if it accepts any. */
export function negotiateMediaType(request: Request, mediaTypes: string[]): string | undefined {
  const accept = getAcceptHeader(request);
  return accept === JSON_TYPE ? JSON_TYPE : new Negotiator({ headers: { accept } }).mediaType(mediaTypes);
}

export function createErrorReply(error: HttpError, { request, requestId, version }: Exchange): Reply {
  const { status, message, extras } = error;
  const [title, preamble] = PREAMBLES[status];
  const isFixed = typeof preamble === 'string';
  const opening = isFixed ? preamble : preamble(request);
  // The openstack command prints the last line, so `message` must be a single line.
  const detail = `${opening}\n\n ${message.replaceAll('\n', ' ')}${isFixed ? '  ' : ''}`;
  const createReply = (type: string, body: string): Reply => ({
    status,
    body,
    headers: { 'content-type': type, 'x-content-type-options': 'nosniff', ...extras.headers },
  });

  switch (negotiateMediaType(request, ['text/html', JSON_TYPE])) {
    case JSON_TYPE: {
      const code = version?.errorCodes ? `placement.${extras.code ?? 'undefined_code'}` : undefined;
      const errors = [{ status, title, detail, code, request_id: requestId, ...extras.fields }];
      return createReply(JSON_TYPE, JSON.stringify({ errors }));
    }
    case 'text/html': {
      const page = html`<title>${status} ${title}</title><h1>${status} ${title}</h1><p>${opening}</p><p>${message}</p>`;
      return createReply('text/html; charset=UTF-8', String(page));
    }
    default:
      return createReply('text/plain; charset=UTF-8', `${status} ${title}\n\n${detail}`);
  }
}
