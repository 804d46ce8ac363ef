import type { RequestInput } from '../../domain/request-input.ts';
import type { SchedulingRequest } from '../../domain/scheduling-request.ts';

/** One request of a trace. */
export interface Arrival {
  /** From 1, among the file's requests. */
  readonly row: number;
  /** From 1, among the file's lines. */
  readonly line: number;
  readonly atSeconds: number;
  /** Infinity if the consumer is never released. The scheduler never sees it. */
  readonly lifetimeSeconds: number;
  /** Arrivals with the same time and batch are planned together. */
  readonly batch: string;
  /** Null if the request is dropped when it does not fit. */
  readonly queue: string | null;
  readonly priority: number;
  readonly maxRunSeconds: number | null;
  readonly request: SchedulingRequest;
  /** `request.request` before parsing, for commands. */
  readonly requestInput: RequestInput;
}

export interface Trace {
  readonly path: string;
  /** In time order. */
  readonly arrivals: readonly Arrival[];
}

/** Where and when an arrival was placed. */
export interface Start {
  readonly arrival: Arrival;
  readonly atSeconds: number;
  readonly hostName: string;
}
