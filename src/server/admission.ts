import { IncomingMessage, type ServerResponse } from 'node:http';
import { LIMITS } from '../domain/limits.ts';
import type { ResponseChannel } from '../graphql/plugins/operation-context.ts';
import { sendError } from './replies.ts';

/** A body up to this size is always admitted, so that large uploads cannot block claims. */
const SMALL_BODY_BYTES = LIMITS.openBodyBytes / LIMITS.openRequests;

export const OPEN_REQUESTS_MESSAGE = `The server is at its limit of ${LIMITS.openRequests} open requests`;
const BODY_BYTES_MESSAGE = `The body passes the limit of ${LIMITS.bodyBytes} bytes`;
const OPEN_BODY_BYTES_MESSAGE = `The server is at its limit of ${LIMITS.openBodyBytes} bytes of requests`;

/** Reports body chunks as the HTTP parser pushes them. A `data` listener would take them from the request's reader. */
export class MeteredRequest extends IncomingMessage {
  onBodyChunk: ((byteCount: number) => void) | undefined;
  /** If set, the rest of the body and its end are discarded, so that no handler acts on a truncated body. */
  isRejected = false;

  override push(chunk: Buffer | null, encoding?: BufferEncoding): boolean {
    if (chunk && !this.isRejected) this.onBodyChunk?.(chunk.length);
    return this.isRejected || super.push(chunk, encoding);
  }
}

interface Upload {
  readonly request: MeteredRequest;
  readonly response: ServerResponse;
  receivedBytes: number;
}

/** Bounds the number of open requests and the memory of their bodies, so that overload cannot exhaust the heap. */
export class AdmissionController {
  #openRequestCount = 0;
  /** The bytes received by `#uploads`. Declared lengths do not count, since they occupy no memory. */
  #bodyBytes = 0;
  /** The open requests whose body is large, or of unknown length. */
  readonly #uploads = new Set<Upload>();
  readonly #releaseSlot = (): void => {
    this.#openRequestCount--;
  };

  /** Takes one of `LIMITS.openRequests` slots until `channel` closes. Returns false if none is free. */
  acquireSlot(channel: ResponseChannel): boolean {
    if (this.#openRequestCount >= LIMITS.openRequests) return false;
    this.#openRequestCount++;
    channel.on('close', this.#releaseSlot);
    return true;
  }

  /** Returns true if the request may proceed. Otherwise it has sent an error response. */
  admitRequest(request: MeteredRequest, response: ServerResponse): boolean {
    const declaredBytes = Number(request.headers['content-length'] ?? 0);
    if (declaredBytes > LIMITS.bodyBytes) sendError(response, 413, 'LIMIT_EXCEEDED', BODY_BYTES_MESSAGE);
    else if (!this.acquireSlot(response)) sendError(response, 503, 'UNAVAILABLE', OPEN_REQUESTS_MESSAGE);
    else if (declaredBytes > SMALL_BODY_BYTES || request.headers['transfer-encoding']) {
      this.#meterUpload({ request, response, receivedBytes: 0 });
    }
    return !response.headersSent;
  }

  #meterUpload(upload: Upload): void {
    this.#uploads.add(upload);
    upload.response.on('close', () => this.#releaseUpload(upload));
    upload.request.onBodyChunk = (byteCount) => {
      upload.receivedBytes += byteCount;
      this.#bodyBytes += byteCount;
      if (upload.receivedBytes > LIMITS.bodyBytes)
        this.#rejectUpload(upload, 413, 'LIMIT_EXCEEDED', BODY_BYTES_MESSAGE);
      else if (this.#bodyBytes > LIMITS.openBodyBytes) this.#evictLargestUpload();
    };
  }

  /** Rejecting the newest upload instead would let a few stalled ones block all others. */
  #evictLargestUpload(): void {
    let largest: Upload | undefined;
    for (const upload of this.#uploads) {
      const isLarger = upload.receivedBytes > (largest?.receivedBytes ?? SMALL_BODY_BYTES);
      if (isLarger && !upload.request.complete) largest = upload;
    }
    if (largest) this.#rejectUpload(largest, 503, 'UNAVAILABLE', OPEN_BODY_BYTES_MESSAGE);
  }

  #rejectUpload(upload: Upload, status: number, code: string, message: string): void {
    const { request, response } = upload;
    this.#releaseUpload(upload);
    request.isRejected = true;
    // Closing the connection frees the chunks that the request's reader holds.
    response.shouldKeepAlive = false;
    if (!response.headersSent) sendError(response, status, code, message);
    // A pipelined response has no socket until the earlier ones end, which a subscription never does.
    if (!response.socket) request.socket.destroy();
  }

  #releaseUpload(upload: Upload): void {
    upload.request.onBodyChunk = undefined;
    if (this.#uploads.delete(upload)) this.#bodyBytes -= upload.receivedBytes;
  }
}
