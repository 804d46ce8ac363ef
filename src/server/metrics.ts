import type { IncomingMessage, ServerResponse } from 'node:http';
import { performance } from 'node:perf_hooks';
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from '@prometheus-io/client';
import { LRUCache } from 'lru-cache';
import { ERROR_CODES } from '../domain/errors.ts';
import type { ResponseChannel } from '../graphql/plugins/operation-context.ts';
import type { RequestTrace } from '../lib/trace.ts';
import type { AccessPolicy } from '../service/access.ts';
import type { Authenticator } from '../service/auth/caller.ts';
import { getPresentedToken, hashSecret } from '../service/auth/token.ts';
import type { Store } from '../store/store.ts';
import { measureFleet, measureQueueWaits } from './metrics-fleet.ts';
import { sendError } from './replies.ts';

const LATENCY_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30];

const REASONS_BY_STATUS: Readonly<Record<number, string>> = {
  401: 'UNAUTHENTICATED',
  403: 'FORBIDDEN',
  404: 'NOT_FOUND',
  409: 'CONFLICT',
  413: 'LIMIT_EXCEEDED',
  503: 'UNAVAILABLE',
};

/** Each series starts at 0, because Prometheus's `rate` misses the increment that creates a series. */
const REASONS = [
  ...ERROR_CODES,
  ...Object.values(REASONS_BY_STATUS),
  'BAD_REQUEST',
  'GRAPHQL_PARSE_FAILED',
  'GRAPHQL_VALIDATION_FAILED',
  'INTERNAL_SERVER_ERROR',
  'OPERATION_RESOLUTION_FAILURE',
  'OUTCOME_UNKNOWN',
  'SLOW_READER',
];

function getReasonForStatus(status: number): string | undefined {
  if (status < 400) return undefined;
  return REASONS_BY_STATUS[status] ?? (status < 500 ? 'INVALID' : 'INTERNAL_SERVER_ERROR');
}

/** One server's Prometheus metrics. A request costs one observation; the other values are computed at each scrape. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #latencyHistogram = new Histogram({
    name: 'berth_request_duration_seconds',
    help: 'Time to answer a request, by GraphQL root field or REST route.',
    labelNames: ['operation'],
    buckets: LATENCY_BUCKETS,
    registers: [this.#registry],
  });
  readonly #refusalCounter = new Counter({
    name: 'berth_refusals_total',
    help: 'Requests that were refused or failed, by reason.',
    labelNames: ['reason'],
    registers: [this.#registry],
  });
  /** Hashes of the tokens that were authorized at their last scrape. They remain authorized during an outage. */
  readonly #authorizedTokenHashes = new LRUCache<string, true>({ max: 16 });
  readonly #listenerRemovers: (() => void)[];
  #openRequestCount = 0;
  #subscriptionCount = 0;

  constructor(store: Store) {
    const registry = this.#registry;
    for (const reason of REASONS) this.#refusalCounter.inc({ reason }, 0);
    const addGauge = (name: string, help: string, getValue: () => number): Gauge =>
      new Gauge({
        name,
        help,
        registers: [registry],
        collect() {
          this.set(getValue());
        },
      });
    addGauge('berth_ready', 'Whether the server can answer: 1 or 0.', () => Number(store.getStatus().ready));
    addGauge('berth_log_sequence', 'The last commit that the index has.', () => store.getStatus().sequence);
    addGauge('berth_log_lag_entries', 'Commits known of and not yet in the index.', () => store.getStatus().logLag);
    addGauge('berth_waiting_writes', 'Writes that wait for a commit.', () => store.getStatus().waitingWrites);
    addGauge('berth_open_requests', 'Requests in progress, subscriptions included.', () => this.#openRequestCount);
    addGauge('berth_subscriptions', 'Open subscriptions.', () => this.#subscriptionCount);
    addGauge('berth_providers', 'Resource providers.', () => store.fleet.trees.providers.length);
    // The library's default metrics break Prometheus's naming rules, and leave timers behind when a server closes.
    addGauge('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss());
    new Counter({
      name: 'berth_event_loop_busy_seconds_total',
      help: 'Time that the main thread was at work. At a rate near 1, the server is saturated.',
      registers: [registry],
      collect() {
        this.reset();
        this.inc(performance.eventLoopUtilization().active / 1000);
      },
    });
    const groupSizes = new Histogram({
      name: 'berth_commit_group_size',
      help: 'Commands in each commit of this server.',
      buckets: exponentialBuckets(1, 2, 9),
      registers: [registry],
    });
    measureFleet(registry, store);
    this.#listenerRemovers = [
      store.onGroup((size) => groupSizes.observe(size)),
      store.onCommit(measureQueueWaits(registry)),
    ];
  }

  /** Measures a request until `response` closes. The API that handles the request fills in the trace. */
  startTrace(response: ResponseChannel): RequestTrace {
    let isStream = false;
    const trace: RequestTrace = {
      arrivedAt: performance.now(),
      operation: 'other',
      errorCode: undefined,
      markStreaming: () => {
        isStream = true;
        this.#subscriptionCount++;
      },
    };
    this.#openRequestCount++;
    response.on('close', () => {
      this.#openRequestCount--;
      if (isStream) this.#subscriptionCount--;
      else this.#latencyHistogram.observe({ operation: trace.operation }, (performance.now() - trace.arrivedAt) / 1000);
      const reason = trace.errorCode ?? getReasonForStatus(response.statusCode);
      if (reason) this.#refusalCounter.inc({ reason });
    });
    return trace;
  }

  /** A scrape needs a token, because queue names and usage are confidential. */
  async serveScrape(
    request: IncomingMessage,
    response: ServerResponse,
    authenticate: Authenticator,
    access: AccessPolicy,
  ): Promise<void> {
    const headers = { get: (name: string): string | null => request.headers[name]?.toString() ?? null };
    const tokenHash = hashSecret(getPresentedToken(headers) ?? '');
    try {
      const caller = await authenticate(headers);
      this.#authorizedTokenHashes.delete(tokenHash);
      if (!caller) {
        response.setHeader('WWW-Authenticate', 'Bearer');
        return sendError(
          response,
          401,
          'UNAUTHENTICATED',
          'This needs a valid token, as "Authorization: Bearer TOKEN"',
        );
      }
      if (access.getScope(caller, 'metrics:read') !== 'fleet') {
        return sendError(response, 403, 'FORBIDDEN', 'This needs the right to metrics:read, for every project');
      }
      this.#authorizedTokenHashes.set(tokenHash, true);
    } catch {
      if (!this.#authorizedTokenHashes.has(tokenHash))
        return sendError(response, 503, 'UNAVAILABLE', 'The token cannot be checked now');
    }
    const text = await this.#registry.metrics();
    response.writeHead(200, { 'Content-Type': this.#registry.contentType, 'Cache-Control': 'no-store' }).end(text);
  }

  close(): void {
    for (const removeListener of this.#listenerRemovers) removeListener();
  }
}
