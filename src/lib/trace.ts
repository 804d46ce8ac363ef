/** The metric labels that an API reports for one request. No field may hold text that a caller chose. */
export interface RequestTrace {
  /** When the request arrived, by `performance.now`. */
  readonly arrivedAt: number;
  /** The root field of the schema, or the method and pattern of the route. */
  operation: string;
  /** The code of the first error, if it is more specific than the HTTP status. */
  errorCode: string | undefined;
  /** Marks the reply as an event stream, whose duration is excluded from latency metrics. */
  markStreaming(): void;
}
