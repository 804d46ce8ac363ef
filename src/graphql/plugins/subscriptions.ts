import { isDeepStrictEqual } from 'node:util';
import type { ExecutionResult } from 'graphql';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { addToCount } from '../../lib/maps.ts';
import { TimeSlicer } from '../../lib/time-slicer.ts';
import type { Authenticator } from '../../service/auth/caller.ts';
import type { Services } from '../context.ts';
import { createHttpError, toGraphQLError } from './errors.ts';
import type { BerthPlugin, OperationContext } from './operation-context.ts';

type EventStream = AsyncIterableIterator<ExecutionResult>;

/** The interval at which each subscription's token and reader are checked. */
const CHECK_INTERVAL_MS = 1000;

const DONE = { done: true, value: undefined } as const;

/** Bounds the number of subscriptions and their share of the event loop, and ends those whose token is invalid. */
export function useSubscriptionLimits(services: Services, authenticate: Authenticator): BerthPlugin {
  const registry = new SubscriptionRegistry(services, authenticate);
  return {
    onSubscribe: ({ args }) => ({
      onSubscribeResult({ result, setResult }) {
        if (Symbol.asyncIterator in result) setResult(registry.register(result as EventStream, args.contextValue));
      },
    }),
  };
}

class SubscriptionRegistry {
  /** Shared by all subscriptions. A backlog of events needs no I/O, so it would otherwise block the event loop. */
  readonly #slicer = new TimeSlicer();
  readonly #subscriptions = new Set<Subscription>();
  readonly #countsByProject = new Map<string | null, number>();
  readonly #services: Services;
  readonly #authenticate: Authenticator;
  #stopChecks: (() => void) | undefined;

  constructor(services: Services, authenticate: Authenticator) {
    this.#services = services;
    this.#authenticate = authenticate;
  }

  /** Returns the stream to send in place of `events`, or a result with the error of an exceeded limit. */
  register(events: EventStream, context: OperationContext): EventStream | ExecutionResult {
    const { caller, channel, trace } = context;
    const error = this.#findLimitError(caller.projectId);
    if (error || channel.destroyed) {
      void events.return?.();
      return { errors: error ? [toGraphQLError(error)] : [] };
    }
    const subscription = new Subscription(events, context, this.#authenticate, this.#slicer);
    if (this.#subscriptions.size === 0) this.#stopChecks = this.#startChecks();
    this.#subscriptions.add(subscription);
    addToCount(this.#countsByProject, caller.projectId, 1);
    channel.on('close', () => {
      this.#subscriptions.delete(subscription);
      addToCount(this.#countsByProject, caller.projectId, -1);
      if (this.#subscriptions.size === 0) this.#stopChecks?.();
      void subscription.return();
    });
    // Disables nginx's response buffering, which would delay events.
    channel.setHeader?.('X-Accel-Buffering', 'no');
    trace.markStreaming();
    return subscription;
  }

  /** All tokens are checked in the same tick, so that the checks share one database read. */
  #startChecks(): () => void {
    const timer = setInterval(() => {
      for (const subscription of this.#subscriptions) subscription.runPeriodicCheck();
    }, CHECK_INTERVAL_MS).unref();
    // No event that is committed after a revocation may be sent, even before the next interval.
    const removeListener = this.#services.store.onCommit(({ commands }) => {
      if (!commands.some(({ changes: [first] }) => first?.kind === 'token' && first.before)) return;
      for (const subscription of this.#subscriptions) subscription.checkToken();
    });
    return () => {
      clearInterval(timer);
      removeListener();
    };
  }

  #findLimitError(projectId: string | null): DomainError | undefined {
    const createError = (limit: string): DomainError =>
      new DomainError('LIMIT_EXCEEDED', `The server is at its limit of ${limit}`);
    if (this.#subscriptions.size >= LIMITS.subscriptions) return createError(`${LIMITS.subscriptions} subscriptions`);
    const projectCount = projectId === null ? 0 : (this.#countsByProject.get(projectId) ?? 0);
    if (projectCount < LIMITS.subscriptionsPerProject) return undefined;
    return createError(`${LIMITS.subscriptionsPerProject} subscriptions for one project`);
  }
}

/** Not a generator, whose `return` would not take effect until a pending `next` had settled. */
class Subscription implements EventStream {
  readonly #events: EventStream;
  readonly #context: OperationContext;
  readonly #authenticate: Authenticator;
  readonly #slicer: TimeSlicer;
  /** When the reader received the last event, or null while it waits for the next. */
  #deliveredAt: number | null = null;
  #tokenCheck: Promise<void> = Promise.resolve();
  #pendingCheckCount = 0;
  #finalResult: ExecutionResult | undefined;
  #hasEnded = false;

  constructor(events: EventStream, context: OperationContext, authenticate: Authenticator, slicer: TimeSlicer) {
    this.#events = events;
    this.#context = context;
    this.#authenticate = authenticate;
    this.#slicer = slicer;
  }

  async next(): Promise<IteratorResult<ExecutionResult>> {
    this.#deliveredAt = null;
    const event = this.#hasEnded ? undefined : await this.#readEvent().catch((error) => this.#endWithError(error));
    this.#deliveredAt = this.#context.store.now();
    const result = this.#hasEnded ? this.#finalResult : event;
    this.#finalResult = undefined;
    return result ? { value: this.#context.formatResult(result) } : DONE;
  }

  async return(): Promise<IteratorResult<ExecutionResult>> {
    this.#hasEnded = true;
    await this.#events.return?.();
    return DONE;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  runPeriodicCheck(): void {
    const { store, services, requestId, trace, channel } = this.#context;
    if (store.now() - (this.#deliveredAt ?? Infinity) > LIMITS.stalledReaderSeconds * 1000) {
      services.logger.warn({ requestId }, 'Disconnecting a subscriber that has stopped reading');
      trace.errorCode = 'SLOW_READER';
      channel.destroy();
    } else if (this.#pendingCheckCount === 0) this.checkToken();
  }

  /** No event is delivered until the check has completed. */
  checkToken(): void {
    this.#pendingCheckCount++;
    this.#tokenCheck = this.#tokenCheck.then(async () => {
      try {
        const { request, caller } = this.#context;
        if (this.#hasEnded || isDeepStrictEqual(await this.#authenticate(request.headers), caller)) return;
        throw createHttpError(401, 'UNAUTHENTICATED', 'The token has expired, or has been revoked or changed');
      } catch (error) {
        await this.#endWithError(error);
      } finally {
        this.#pendingCheckCount--;
      }
    });
  }

  async #readEvent(): Promise<ExecutionResult | undefined> {
    await this.#slicer.yieldIfDue();
    const { done, value } = await this.#events.next();
    this.#context.reset();
    await this.#tokenCheck;
    return done ? undefined : value;
  }

  async #endWithError(error: unknown): Promise<undefined> {
    this.#finalResult ??= { errors: [toGraphQLError(error)] };
    await this.return();
  }
}
