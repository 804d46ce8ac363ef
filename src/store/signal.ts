import type { Logger } from 'pino';

/** An event emitter that logs a listener's exception, and continues with the next listener. */
export class Signal<Value> {
  readonly #listeners = new Set<(value: Value) => void>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Returns a function that removes the listener. */
  listen(listener: (value: Value) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  emit(value: Value): void {
    for (const listener of this.#listeners) {
      try {
        listener(value);
      } catch (error) {
        this.#logger.error({ err: error }, 'A listener of the store failed');
      }
    }
  }
}
