import type { FieldNode, GraphQLResolveInfo } from 'graphql';
import { DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import { type Resumable, TimeSlicer } from '../lib/time-slicer.ts';

export function createCostLimitError(): DomainError {
  return new DomainError(
    'LIMIT_EXCEEDED',
    `The query passes the cost limit of ${LIMITS.queryCost} fields in a reply. Ask for smaller pages or fewer fields.`,
  );
}

/** A list up to this length is completed without yielding. */
const MAX_UNSLICED_ITEMS = 16;

/** A JSON value costs as much as the fields that would produce text of the same length. */
const CHARACTERS_PER_FIELD = 16;

/** Counts the cost of a running operation, and divides its work into time slices so that it cannot block others. */
export class QueryBudget {
  /** Set by an executor that yields within long lists by itself. */
  executorSlicesLists = false;
  /** The number of fields selected below each field. Set before execution. */
  widths: ReadonlyMap<FieldNode, number> | undefined;
  #spent = 0;
  /** Shared by all fields that exceed the limit, so that the result reports it once. */
  #limitError: DomainError | undefined;
  readonly slicer: TimeSlicer;
  #queueTail: Promise<void> = Promise.resolve();
  #queuedTaskCount = 0;

  constructor(projectId: string | null) {
    this.slicer = new TimeSlicer(projectId);
  }

  get spent(): number {
    return this.#spent;
  }

  /** Throws if the total exceeds `LIMITS.queryCost`. */
  spend(cost: number): void {
    this.#spent += cost;
    if (this.#spent <= LIMITS.queryCost) return;
    this.#limitError ??= createCostLimitError();
    throw this.#limitError;
  }

  /** Spends the cost of a list field's `items`. For a long list, returns promises that resolve in time slices. */
  chargeList(items: readonly unknown[], { fieldNodes }: GraphQLResolveInfo): readonly unknown[] {
    const width = this.widths?.get(fieldNodes[0] as FieldNode);
    this.spend(items.length * (width || 1));
    return !width || items.length <= MAX_UNSLICED_ITEMS || this.executorSlicesLists
      ? items
      : items.map((item) => this.enqueueTask(() => item));
  }

  /** Spends the cost of a JSON field's `value`, and returns it. */
  chargeJson<Value>(value: Value): Value {
    this.spend(Math.floor(JSON.stringify(value ?? null).length / CHARACTERS_PER_FIELD));
    return value;
  }

  /** Prepares for the next event of a subscription, or for a repeated execution. */
  reset(): void {
    this.#spent = 0;
    this.executorSlicesLists = false;
  }

  /** Runs `task` synchronously, unless the current time slice has ended or other tasks are queued. */
  runOrEnqueue<T>(task: () => T): T | Promise<T> {
    if (this.#queuedTaskCount === 0 && !this.slicer.yieldIfDue()) return task();
    return this.enqueueTask(() => {
      this.spend(1);
      return task();
    });
  }

  run<T>(task: Resumable<T>): Promise<T> {
    return this.slicer.run(task);
  }

  /** Runs `task` after all queued tasks. */
  enqueueTask<T>(task: () => T): Promise<T> {
    this.#queuedTaskCount++;
    this.#queueTail = this.#queueTail.then(() => this.slicer.yieldIfDue());
    return this.#queueTail.then(() => {
      this.#queuedTaskCount--;
      return task();
    });
  }
}
