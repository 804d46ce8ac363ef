import { RequestCache } from '@pothos/plugin-scope-auth';
import type { ExecutionResult, FieldNode } from 'graphql';
import type { Plugin, YogaInitialContext } from 'graphql-yoga';
import { JsonWriter } from '../../lib/json-writer.ts';
import type { RequestTrace } from '../../lib/trace.ts';
import type { Caller } from '../../service/auth/caller.ts';
import { QueryBudget } from '../budget.ts';
import { Context, type Services } from '../context.ts';
import { formatErrors } from './errors.ts';

/** What carries the results of one operation: an HTTP response, or one operation on a WebSocket. */
export interface ResponseChannel {
  readonly destroyed: boolean;
  readonly statusCode: number;
  /** True for a WebSocket, on which neither the request queue nor a graceful shutdown would cover other operations. */
  readonly subscriptionsOnly?: boolean;
  on(event: 'close', listener: () => void): unknown;
  /** Closes the underlying connection. */
  destroy(): unknown;
  setHeader?(name: string, value: string): unknown;
}

/** What the server passes to Yoga with each request. */
export interface ServerContext {
  readonly requestId: string;
  readonly trace: RequestTrace;
  readonly channel: ResponseChannel;
  caller?: Caller | null;
}

/** The resolvers' context, with the members that only plugins use. */
export class OperationContext extends Context {
  readonly requestId: string;
  readonly channel: ResponseChannel;

  constructor(services: Services, request: Request, { caller, trace, requestId, channel }: ServerContext) {
    super(services, caller as Caller, new QueryBudget(caller?.projectId ?? null), request, trace);
    this.requestId = requestId;
    this.channel = channel;
  }

  /** Gives the errors of `result` their codes and HTTP status, and masks the unexpected ones. */
  formatResult(result: ExecutionResult): ExecutionResult {
    if (!result.errors) return result;
    const { requestId, hasWritten, services, budget } = this;
    const fieldNodes: FieldNode[] = [...(budget.widths?.keys() ?? [])];
    const errors = formatErrors(result.errors, { logger: services.logger, requestId, hasWritten, fieldNodes });
    this.trace.errorCode ??= errors[0]?.extensions.code as string | undefined;
    return { ...result, errors };
  }

  /**
   * Drops the references to the request, once no resolver is running. scope-auth's WeakMap and a closure of graphql-jit
   * would otherwise keep all its objects until a major collection, which triples the time of each minor one.
   */
  release(): void {
    RequestCache.clearForContext(this);
    Object.assign(this, { request: undefined, params: undefined, channel: undefined, trace: undefined });
  }
}

export type BerthPlugin = Plugin<OperationContext, ServerContext>;

/** Above this many fields, a single `JSON.stringify` call would block other requests. */
const LARGE_RESULT_FIELDS = 50_000;

/** Makes an `OperationContext` the context of Envelop's hooks and of the resolvers, and formats the result. */
export function useOperationContext(services: Services): BerthPlugin {
  return {
    onParams({ paramsHandler, setParamsHandler }) {
      setParamsHandler(async ({ request, params, context: serverContext }) => {
        const context = new OperationContext(services, request, serverContext);
        if (params.operationName === '') params.operationName = undefined;
        const result = await paramsHandler({
          request,
          params,
          context: context as OperationContext & YogaInitialContext & typeof serverContext,
        });
        // `useSubscriptionLimits` formats each event of a stream.
        if (Symbol.asyncIterator in result) return result;
        if (!result.errors) context.release();
        if (result.errors || 'stringify' in result || context.budget.spent < LARGE_RESULT_FIELDS) {
          return context.formatResult(result);
        }
        const writer = new JsonWriter({ slicer: context.budget.slicer });
        await writer.writeLargeValue(result);
        // Yoga passes the return value of `stringify` to `Response`, which accepts a Buffer.
        return { ...result, stringify: () => writer.toBytes() as unknown as string };
      });
    },
  };
}
